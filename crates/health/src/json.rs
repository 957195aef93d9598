//! Reading objects whose fields may be absent or of any type.

use serde_json::Value;

/// The string at a JSON pointer, or the empty one.
pub(crate) fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The integer at a JSON pointer.
pub(crate) fn number(value: &Value, pointer: &str) -> Option<i64> {
    value.pointer(pointer).and_then(Value::as_i64)
}

/// The list at a JSON pointer, or the empty one.
pub(crate) fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// An object's API group and kind. The core group is empty.
pub(crate) fn group_and_kind(object: &Value) -> (&str, &str) {
    (text(object, "/apiVersion").split_once('/').map_or("", |(group, _)| group), text(object, "/kind"))
}
