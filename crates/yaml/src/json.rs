//! Conversions to and from `serde_json`.

use serde_json::Value;

use crate::{Data, Emit, EmitError, Emitter, Node};

impl Node<'_> {
    /// The value as JSON. A whole number is an integer however it was written, as it is once Go has printed it.
    pub fn into_json(self) -> Value {
        match self.data {
            Data::Null => Value::Null,
            Data::Bool(value) => value.into(),
            Data::Int(value) => value.into(),
            Data::Uint(value) => value.into(),
            Data::Float(value) if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => (value as i64).into(),
            Data::Float(value) => value.into(),
            Data::String(text) => text.into_owned().into(),
            Data::List(items) => items.into_iter().map(Node::into_json).collect(),
            Data::Map(entries) => entries.into_iter().map(|(key, value)| (key, value.into_json())).collect(),
        }
    }
}

impl Emit for Value {
    fn emit(&self, out: &mut Emitter) -> Result<(), EmitError> {
        match self {
            Self::Null => out.null(),
            Self::Bool(value) => out.bool(*value),
            Self::Number(number) => match number.as_i128() {
                Some(integer) => out.integer(integer),
                None => out.float(number.as_f64().unwrap_or_default()),
            },
            Self::String(text) => out.string(text),
            Self::Array(items) => out.list(items.iter()),
            Self::Object(entries) => out.map(entries.iter().map(|(key, value)| (key.into(), value))),
        }
    }
}
