//! JSON as Go's `encoding/json` reads and writes it.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Map, Value};
use crate::format::{FloatStyle, write_float};
use crate::{Error, Result};

/// The layouts Go writes JSON in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonStyle {
    /// One line, with `<`, `>` and `&` escaped.
    Compact,
    /// Indented by two spaces, with `<`, `>` and `&` escaped.
    Pretty,
    /// One line, with `<`, `>` and `&` as they are.
    Raw,
}

impl Value {
    /// Converts as Go does when it decodes into `interface{}`: every number becomes a `float64`.
    pub fn from_json(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Nil,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => number.as_f64().map_or(Self::Nil, Self::Float),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Self::List(items.iter().map(Self::from_json).collect()),
            Json::Object(entries) => {
                entries.iter().map(|(key, item)| (key.as_str(), Self::from_json(item))).collect::<Map>().into()
            }
        }
    }

    /// Decodes JSON text, as [`Value::from_json`] converts it.
    pub fn parse_json(text: &[u8]) -> Result<Self> {
        serde_json::from_str(&String::from_utf8_lossy(text)).map(|json| Self::from_json(&json)).map_err(Error::new)
    }

    /// Encodes byte for byte as Go does.
    pub fn to_json(&self, style: JsonStyle) -> Result<Vec<u8>> {
        let mut encoder = Encoder { out: Vec::with_capacity(self.weigh()? / 2), style, depth: 0 };
        encoder.value(self)?;
        Ok(encoder.out)
    }

    /// What a reader of [`Value::to_json`] would get. Whole floats become integers.
    pub fn to_json_value(&self) -> Result<serde_json::Value> {
        serde_json::from_slice(&self.to_json(JsonStyle::Raw)?).map_err(Error::new)
    }
}

struct Encoder {
    out: Vec<u8>,
    style: JsonStyle,
    depth: usize,
}

impl Encoder {
    fn value(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::Missing | Value::Nil => self.out.extend(b"null"),
            Value::List(list) if list.is_nil() => self.out.extend(b"null"),
            Value::Map(map) if map.is_nil() => self.out.extend(b"null"),
            Value::Float(number) if number.is_finite() => self.float(*number),
            Value::Float(_) => return Err(Error::new(format!("json: unsupported value: {value}"))),
            Value::Complex(..) => return Err(Error::new("json: unsupported type: complex128")),
            Value::Str(text) => self.string(text),
            Value::Bytes(bytes) => self.string(STANDARD.encode(bytes).as_bytes()),
            Value::List(list) => self.sequence(*b"[]", list.iter().map(|item| (None, item)))?,
            Value::Map(map) => self.sequence(*b"{}", map.entries().iter().map(|(key, item)| (Some(&**key), item)))?,
            Value::Object(object) => match object.json().or_else(|| object.integer()) {
                Some(substitute) => self.value(&substitute)?,
                None => {
                    self.sequence(*b"{}", object.fields().iter().map(|(key, item)| (Some(key.as_bytes()), item)))?
                }
            },
            _ => crate::format::write_value(&mut self.out, value),
        }
        Ok(())
    }

    fn sequence<'a>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl ExactSizeIterator<Item = (Option<&'a [u8]>, &'a Value)>,
    ) -> Result<()> {
        let is_empty = items.len() == 0;
        self.out.push(open);
        self.depth += 1;
        for (index, (key, item)) in items.enumerate() {
            if index > 0 {
                self.out.push(b',');
            }
            self.new_line();
            if let Some(key) = key {
                self.string(key);
                self.out.extend(if self.style == JsonStyle::Pretty { ": " } else { ":" }.bytes());
            }
            self.value(item)?;
        }
        self.depth -= 1;
        if !is_empty {
            self.new_line();
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self) {
        if self.style == JsonStyle::Pretty {
            self.out.push(b'\n');
            self.out.resize(self.out.len() + 2 * self.depth, b' ');
        }
    }

    fn float(&mut self, number: f64) {
        if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
            return write_float(&mut self.out, number, FloatStyle::Fixed, None);
        }
        write_float(&mut self.out, number, FloatStyle::Exponent, None);
        if let [.., b'e', b'-', b'0', _] = self.out[..] {
            self.out.remove(self.out.len() - 2);
        }
    }

    fn string(&mut self, text: &[u8]) {
        self.out.push(b'"');
        for chunk in text.utf8_chunks() {
            chunk.valid().chars().for_each(|character| self.character(character));
            chunk.invalid().iter().for_each(|_| self.out.extend(br"\ufffd"));
        }
        self.out.push(b'"');
    }

    fn character(&mut self, character: char) {
        match character {
            '"' | '\\' => self.out.extend([b'\\', character as u8]),
            '\u{8}' => self.out.extend(br"\b"),
            '\u{c}' => self.out.extend(br"\f"),
            '\n' => self.out.extend(br"\n"),
            '\r' => self.out.extend(br"\r"),
            '\t' => self.out.extend(br"\t"),
            '<' | '>' | '&' if self.style == JsonStyle::Raw => self.out.push(character as u8),
            '\0'..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                _ = write!(self.out, "\\u{:04x}", u32::from(character));
            }
            _ => crate::text::push_char(&mut self.out, character),
        }
    }
}
