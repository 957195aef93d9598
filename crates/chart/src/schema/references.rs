//! Finds what the references in a schema point to.

use std::convert::Infallible;

use serde_json::Value;

pub(super) const KEYWORDS: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
const OWN_NAME: &str = "values.schema.json";

/// Removes the references to other documents, and returns their addresses.
pub(super) fn drop_remote(schema: &mut Value) -> Vec<String> {
    let embedded: Vec<_> = named_parts(schema).into_iter().map(|(name, _)| last_segment(name).to_owned()).collect();
    let mut dropped = Vec::new();
    let Ok(()) = super::each_part::<Infallible>(schema, |keywords| {
        let Some(Value::String(reference)) = keywords.get_mut("$ref") else { return Ok(()) };
        match reference.split('#').next().unwrap_or_default() {
            document if document.is_empty() || embedded.iter().any(|name| name == last_segment(document)) => {}
            OWN_NAME => *reference = format!("#{}", reference.split_once('#').unwrap_or_default().1),
            document => {
                dropped.push(document.to_owned());
                keywords.remove("$ref");
            }
        }
        Ok(())
    });
    dropped.sort();
    dropped.dedup();
    dropped
}

/// The parts of a schema that have an identifier or an anchor, by that name.
pub(super) fn named_parts(schema: &Value) -> Vec<(&str, &Value)> {
    let mut parts = Vec::new();
    let mut pending = vec![schema];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(keywords) => {
                let names = ["$id", "id", "$anchor", "$dynamicAnchor"]
                    .into_iter()
                    .filter_map(|key| keywords.get(key)?.as_str());
                parts.extend(names.map(|name| (name, value)));
                pending.extend(keywords.values());
            }
            _ => {}
        }
    }
    parts
}

/// What a relative and an absolute spelling of one address have in common.
pub(super) fn last_segment(address: &str) -> &str {
    address.trim_end_matches('#').rsplit(['/', '#']).next().unwrap_or_default()
}
