//! Reading and writing the JSON of an object, whatever shape it turns out to have.

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

pub(crate) trait Fields {
    /// The string at a JSON pointer, or an empty one.
    fn text(&self, pointer: &str) -> &str;
    /// The list at a JSON pointer, or an empty one.
    fn items(&self, pointer: &str) -> &[Value];
    fn annotation(&self, key: &str) -> Option<&str>;
    fn is_terminating(&self) -> bool;
    /// Sets a nested field, making maps on the way where there are none.
    fn put(&mut self, keys: &[&str], value: Value);
    /// Removes a field from the map at a JSON pointer.
    fn discard(&mut self, pointer: &str, key: &str) -> Option<Value>;
}

impl Fields for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn is_terminating(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }

    fn put(&mut self, keys: &[&str], value: Value) {
        let Some((key, rest)) = keys.split_first() else {
            *self = value;
            return;
        };
        if !self.is_object() {
            *self = Value::Object(Map::new());
        }
        self[*key].put(rest, value);
    }

    fn discard(&mut self, pointer: &str, key: &str) -> Option<Value> {
        self.pointer_mut(pointer)?.as_object_mut()?.remove(key)
    }
}

/// Whether a value says nothing: null, or an empty string, list or map.
pub(crate) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Whether two versions of an object differ in more than their status and the server's bookkeeping.
pub(crate) fn differ_in_content(one: &Value, other: &Value) -> bool {
    let fields = [one, other].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    let mut content = fields.filter(|name| !matches!(name.as_str(), "metadata" | "status"));
    let metadata = ["annotations", "finalizers", "labels", "ownerReferences"];
    content.any(|name| one[name] != other[name])
        || metadata.iter().any(|name| one["metadata"][name] != other["metadata"][name])
}

/// A short digest: it tells versions of one thing apart, and guards nothing.
pub(crate) fn fingerprint(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}
