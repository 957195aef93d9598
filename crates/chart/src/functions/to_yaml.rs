//! `toYaml` and `toYamlPretty`.

use std::borrow::Cow;

use base64::Engine;
use template::{Object, Renderer, Result, Str, Value};
use yaml::{Emit, EmitError, Emitter, Layout};

use super::MAX_ENCODED_BYTES;

/// The text without its last line break. The outer error is a limit; the inner one, a value that has no such YAML.
pub(crate) fn to_yaml(renderer: &mut Renderer, value: &Value) -> Result<Result<String>> {
    encode(renderer, value, Layout::Kubernetes)
}

pub(super) fn pretty(renderer: &mut Renderer, value: &Value) -> Result<Result<String>> {
    encode(renderer, value, Layout::Pretty)
}

fn encode(renderer: &mut Renderer, value: &Value, layout: Layout) -> Result<Result<String>> {
    renderer.admit(value)?;
    match yaml::emit(&Yaml(value), layout, MAX_ENCODED_BYTES) {
        Ok(mut text) => {
            text.truncate(text.strip_suffix('\n').map_or(text.len(), str::len));
            Ok(Ok(text))
        }
        Err(error @ EmitError::Unsupported) => Ok(Err(template::Error::new(error.to_string()))),
        Err(limit) => Err(template::Error::new(limit.to_string())),
    }
}

struct Yaml<'a>(&'a Value);

impl Emit for Yaml<'_> {
    fn emit(&self, out: &mut Emitter) -> Result<(), EmitError> {
        // `toYaml` goes by way of JSON; `toYamlPretty` sees Go's values as they are.
        let via_json = out.layout() == Layout::Kubernetes;
        match self.0 {
            Value::Missing | Value::Nil => out.null(),
            Value::List(list) if via_json && list.is_nil() => out.null(),
            Value::Map(map) if via_json && map.is_nil() => out.null(),
            Value::Bool(value) => out.bool(*value),
            Value::Int(number) | Value::Int64(number) => out.integer((*number).into()),
            Value::Uint64(number) => out.integer((*number).into()),
            Value::Byte(number) => out.integer((*number).into()),
            Value::Float(number) => out.float(*number),
            Value::Complex(..) => Err(EmitError::Unsupported),
            Value::Str(text) if via_json => out.string(&after_json(text)?),
            Value::Str(text) => out.string(&text.text()),
            Value::Bytes(bytes) if via_json => out.string(&base64::engine::general_purpose::STANDARD.encode(bytes)),
            Value::Bytes(bytes) => Yaml(&Value::List(bytes.iter().copied().map(Value::Byte).collect())).emit(out),
            Value::List(list) => out.list(list.iter().map(Yaml)),
            Value::Map(map) => {
                let entries = map.entries();
                out.map(entries.iter().map(|(key, value)| (key.text(), Yaml(value))))
            }
            Value::Object(object) => emit_object(&**object, out),
        }
    }
}

fn emit_object(object: &dyn Object, out: &mut Emitter) -> Result<(), EmitError> {
    let fields = object.fields();
    match (out.layout(), object.json().or_else(|| object.integer())) {
        (Layout::Kubernetes, Some(json)) => Yaml(&json).emit(out),
        (Layout::Kubernetes, None) => out.map(fields.iter().map(|(name, value)| (Cow::from(*name), Yaml(value)))),
        (Layout::Pretty, Some(Value::Str(text))) => out.word(&text.text()),
        (Layout::Pretty, _) => {
            out.fields(&Vec::from_iter(fields.iter().map(|(name, value)| (name.to_lowercase(), Yaml(value)))))
        }
    }
}

/// A string after Helm has written it as JSON and read that as YAML, which refuses some characters that JSON leaves
/// unescaped and takes U+0085 for a line break to fold.
fn after_json(text: &Str) -> Result<Cow<'_, str>, EmitError> {
    if let Ok(ascii) = str::from_utf8(text)
        && ascii.bytes().all(|byte| byte < 0x7F)
    {
        return Ok(ascii.into());
    }
    let mut decoded = String::new();
    for chunk in text.utf8_chunks() {
        decoded.push_str(chunk.valid());
        decoded.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    if decoded.contains(|c| matches!(c, '\u{7F}'..='\u{84}' | '\u{86}'..='\u{9F}' | '\u{FFFE}' | '\u{FFFF}')) {
        return Err(EmitError::Unsupported);
    }
    let mut folded = String::new();
    let mut rest = decoded.as_str();
    while let Some((line, after)) = rest.split_once('\u{85}') {
        rest = after.trim_start_matches([' ', '\u{85}']);
        let empty_lines = after[..after.len() - rest.len()].matches('\u{85}').count();
        folded.push_str(line.trim_end_matches(' '));
        folded.push_str(&if empty_lines == 0 { " ".into() } else { "\n".repeat(empty_lines) });
    }
    Ok((folded + rest).into())
}
