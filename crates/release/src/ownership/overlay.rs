//! A change as one plain update, for when apply cannot express it.
//!
//! Apply only removes what we own. It cannot clear a default, or another manager's field, that a new value rules out:
//! `rollingUpdate` under `Recreate`, a probe's old handler, a port's old number under the same name.

use serde_json::Value;

use super::Decision;
use super::compare::{differences, removals};
use super::managers::Managers;
use super::path::{Path, Step};
use crate::Policy;
use crate::object::is_empty;

/// Fields of which a map may have only one.
const ALTERNATIVES: [&[&str]; 5] = [
    &["exec", "grpc", "httpGet", "sleep", "tcpSocket"],
    &["value", "valueFrom"],
    &["configMapKeyRef", "fieldRef", "resourceFieldRef", "secretKeyRef"],
    &["service", "url"],
    &["maxUnavailable", "minAvailable"],
];

/// The live object with the decided body written over it, less what git removed and what the new values rule out.
pub(crate) fn overlay(decision: &Decision, last: Option<&Value>, live: &Value) -> Value {
    let (body, managers) = (&*decision.body.whole(), Managers::of(live, &Policy::default()));
    let mut result = live.clone();
    let removed = last.map(|last| removals(last, body, live, &managers.shape)).unwrap_or_default();
    for path in removed.iter().chain(&decision.seized) {
        if !decision.spared.iter().any(|kept| kept.contains(path)) {
            remove_with_empty_parents(path, &mut result, body);
        }
    }
    for difference in differences(body, live, &managers) {
        let path = difference.path;
        let Some(((parent, step), value)) = path.parent().zip(path.get(body)) else { continue };
        if let Some((siblings, wanted)) = parent.get_mut(&mut result).zip(parent.get(body)) {
            clear_rivals(siblings, wanted, &parent, step, value);
        }
        path.set(&mut result, value.clone());
    }
    result
}

/// An empty map that git does not ask for may be invalid, where none at all is not.
fn remove_with_empty_parents(path: &Path, object: &mut Value, body: &Value) {
    path.remove(object);
    if let Some((parent, _)) = path.parent()
        && parent.get(object).is_some_and(is_empty)
        && parent.get(body).is_none()
    {
        remove_with_empty_parents(&parent, object, body);
    }
}

fn clear_rivals(siblings: &mut Value, wanted: &Value, parent: &Path, step: &Step, value: &Value) {
    match (siblings, step.field()) {
        (Value::Array(items), None) if value["name"].is_string() => items.retain(|item| item["name"] != value["name"]),
        (Value::Object(fields), Some(changed)) => {
            let is_volume = parent.0.iter().rev().nth(1).and_then(Step::field) == Some("volumes");
            let picks_a_sibling = matches!(changed, "strategy" | "type") && value.is_string() && parent.0.len() > 1;
            let alternatives = ALTERNATIVES.into_iter().find(|names| names.contains(&changed)).unwrap_or_default();
            fields.retain(|name, field| {
                let is_rival =
                    is_volume || (picks_a_sibling && field.is_object()) || alternatives.contains(&name.as_str());
                !is_rival || wanted.get(name).is_some()
            });
        }
        _ => {}
    }
}
