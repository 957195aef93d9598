//! `toToml`. Charts hash its output, so the layout is that of Helm's TOML library and no other's.

use std::fmt::Write;

use template::{Renderer, Str, Value};

use super::MAX_ENCODED_BYTES;

/// Why a value has no TOML, in Helm's words: `toToml` returns them in place of the text.
type Refusal = &'static str;

/// The outer error is one that Helm does not swallow either.
pub(super) fn encode(renderer: &mut Renderer, value: &Value) -> template::Result<Result<String, Refusal>> {
    renderer.admit(value)?;
    let mut toml = Toml(String::new());
    let written = match Shape::of(value) {
        _ if value.is_nil() => return Err(template::Error::new("nil cannot be written as TOML")),
        Shape::Table => toml.table(&[], value),
        Shape::Tables => Err("toml: top-level values must be Go maps or structs"),
        Shape::Inline => toml.inline(value),
    };
    if toml.is_too_large() {
        return Err(template::Error::new(format!("the TOML would be larger than {MAX_ENCODED_BYTES} bytes")));
    }
    Ok(written.map(|()| toml.0))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Inline,
    Table,
    Tables,
}

impl Shape {
    fn of(value: &Value) -> Self {
        let is_table = |value: &Value| match value {
            Value::Object(object) => !object.fields().is_empty(),
            other => other.as_map().is_some(),
        };
        match value {
            Value::List(items) if !items.is_empty() && items.iter().all(is_table) => Self::Tables,
            _ if is_table(value) => Self::Table,
            _ => Self::Inline,
        }
    }
}

/// A table's entries without the nil ones: first plain values, then tables.
fn entries(table: &Value) -> Vec<(Str, Value)> {
    let mut entries = match table {
        Value::Object(object) => object.fields().into_iter().map(|(name, value)| (name.into(), value)).collect(),
        other => other.as_map().map(template::Map::to_vec).unwrap_or_default(),
    };
    entries.retain(|(_, value)| !value.is_nil());
    entries.sort_by_key(|(_, value)| Shape::of(value) != Shape::Inline);
    entries
}

struct Toml(String);

impl Toml {
    fn is_too_large(&self) -> bool {
        self.0.len() > MAX_ENCODED_BYTES
    }

    fn table(&mut self, path: &[&str], table: &Value) -> Result<(), Refusal> {
        for (key, value) in entries(table) {
            let key = quoted_key(&key);
            let inner = [path, &[&key]].concat();
            match Shape::of(&value) {
                Shape::Inline => {
                    let _ = write!(self.0, "{}{key} = ", "  ".repeat(path.len()));
                    self.inline(&value)?;
                    self.0.push('\n');
                }
                Shape::Table => self.section(&inner, path.is_empty(), ("[", "]"), &value)?,
                Shape::Tables => {
                    for item in value.as_list().into_iter().flat_map(|items| items.iter()) {
                        self.section(&inner, true, ("[[", "]]"), item)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn section(
        &mut self,
        path: &[&str],
        spaced: bool,
        (open, close): (&str, &str),
        table: &Value,
    ) -> Result<(), Refusal> {
        // Every heading repeats its whole path, so the text can outgrow the value.
        if self.is_too_large() {
            return Err("too large");
        }
        if spaced && !self.0.is_empty() {
            self.0.push('\n');
        }
        let _ = writeln!(self.0, "{}{open}{}{close}", "  ".repeat(path.len() - 1), path.join("."));
        self.table(path, table)
    }

    fn inline(&mut self, value: &Value) -> Result<(), Refusal> {
        match value {
            Value::Missing | Value::Nil => return Err("toml: cannot encode array with nil element"),
            Value::Complex(..) => return Err("unsupported type: complex128"),
            Value::Str(text) => self.0.push_str(&quoted(&text.text())),
            Value::Float(number) => self.0.push_str(&float(*number)),
            Value::Bytes(bytes) => self.inline(&Value::List(bytes.iter().copied().map(Value::Byte).collect()))?,
            Value::List(items) => self.joined(('[', ']'), items, Self::inline)?,
            _ if Shape::of(value) == Shape::Table => {
                self.joined(('{', '}'), &entries(value), |toml, (key, value)| {
                    let _ = write!(toml.0, "{} = ", quoted_key(key));
                    toml.inline(value)
                })?
            }
            Value::Object(object) => match object.json() {
                Some(Value::Str(time)) if object.type_name() == "time.Time" => self.0.push_str(&time.text()),
                _ => self.0.push_str(&quoted(&value.to_string())),
            },
            _ => self.0.push_str(&value.to_string()),
        }
        Ok(())
    }

    fn joined<T>(
        &mut self,
        (open, close): (char, char),
        items: &[T],
        write: fn(&mut Self, &T) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.0.push(open);
        for (index, item) in items.iter().enumerate() {
            self.0.push_str(if index == 0 { "" } else { ", " });
            write(self, item)?;
        }
        self.0.push(close);
        Ok(())
    }
}

fn float(number: f64) -> String {
    match yaml::format_float(number) {
        text if !number.is_finite() => text.replace('.', ""),
        text if text.contains(['.', 'e']) => text,
        whole => whole + ".0",
    }
}

fn quoted_key(key: &Str) -> String {
    let is_bare = !key.is_empty() && key.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    if is_bare { key.to_string() } else { quoted(&key.text()) }
}

/// TOML escapes as JSON does, and also the delete character.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7F}', "\\u007f")
}
