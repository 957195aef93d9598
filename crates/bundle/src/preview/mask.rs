//! What a preview must not show: secrets, and values that are different on every render.

use serde_json::Value;
use similar::{DiffTag, TextDiff};

const GENERATED: &str = "(generated)";
/// Where a Secret holds its values. kubectl's annotation repeats them.
const SECRET_FIELDS: [&str; 3] =
    ["/data", "/stringData", "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration"];

/// Replaces whatever differs between two renders of the same input.
pub(super) fn generated(value: &mut Value, again: &Value) {
    match (value, again) {
        (value, again) if value == again => {}
        (Value::Object(fields), Value::Object(again)) => {
            let count = fields.len();
            fields.retain(|key, value| again.get(key).map(|again| generated(value, again)).is_some());
            if fields.len() < count {
                fields.insert(GENERATED.to_owned(), GENERATED.into());
            }
        }
        (Value::Array(items), Value::Array(again)) if items.len() == again.len() => {
            items.iter_mut().zip(again).for_each(|(value, again)| generated(value, again));
        }
        (Value::String(text), Value::String(again)) if text.contains('\n') => *text = generated_lines(text, again),
        (value, _) => *value = GENERATED.into(),
    }
}

/// Keeps the stable lines, so that a real change beside a generated password still shows.
fn generated_lines(text: &str, again: &str) -> String {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let again: Vec<&str> = again.split_inclusive('\n').collect();
    let diff = TextDiff::from_slices(&lines, &again);
    let runs = diff.ops().iter().map(|op| match op.tag() {
        DiffTag::Equal => lines.get(op.old_range()).unwrap_or_default().concat(),
        _ => format!("{GENERATED}\n"),
    });
    runs.collect()
}

/// Hides the values of both versions of a Secret, so that only which of them differ can be told.
pub(super) fn secrets(before: &mut Value, after: &mut Value) {
    if after["kind"] != "Secret" {
        return;
    }
    for pointer in SECRET_FIELDS {
        let (old, new) = (before.pointer(pointer).cloned(), after.pointer(pointer).cloned());
        before.pointer_mut(pointer).into_iter().for_each(|values| hide(values, new.as_ref(), "(hidden, old)"));
        after.pointer_mut(pointer).into_iter().for_each(|values| hide(values, old.as_ref(), "(hidden, new)"));
    }
}

fn hide(value: &mut Value, other: Option<&Value>, when_different: &str) {
    match value {
        Value::Object(entries) => {
            entries
                .iter_mut()
                .for_each(|(key, value)| hide(value, other.and_then(|other| other.get(key)), when_different));
        }
        Value::Null => {}
        _ if value == GENERATED => {}
        _ if other.is_none_or(|other| other == value) => *value = "(hidden)".into(),
        _ => *value = when_different.into(),
    }
}
