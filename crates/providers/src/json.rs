//! Reading and writing objects, whatever shape they turn out to have.

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

/// The string at a JSON pointer, or an empty one.
pub(crate) fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The items of the list at a JSON pointer, if there is one.
pub(crate) fn items_mut<'a>(value: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// Sets a nested field, making maps on the way where there are none.
pub(crate) fn put(target: &mut Value, keys: &[&str], value: impl Into<Value>) {
    let place = keys.iter().fold(target, |place, key| {
        if !place.is_object() {
            *place = Map::new().into();
        }
        &mut place[*key]
    });
    *place = value.into();
}

/// An object's API group and version.
pub(crate) fn group_and_version(object: &Value) -> (&str, &str) {
    let api_version = text(object, "/apiVersion");
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// Tells one value from another.
pub(crate) fn digest(value: &Value) -> String {
    hex::encode(Sha256::digest(value.to_string()))
}
