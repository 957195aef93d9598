//! Values: reading them, overriding them, and filling them up with a chart's defaults.

mod merge;
mod set;

use serde_json::Value;
use yaml::{Budget, Node};

pub(crate) use merge::{Merger, Nulls};
pub use set::{Overrides, SetError, SetKind};

use crate::Error;
use crate::error::Fault;
use crate::fields::{Fields, read_file};

/// Reads a values file, where each document overrides those before it. `name` is for errors.
pub fn parse_values(name: &str, bytes: &[u8]) -> Result<Value, Error> {
    parse_values_within(name, bytes, &Budget::default())
}

pub(crate) fn parse_values_within(name: &str, bytes: &[u8], budget: &Budget) -> Result<Value, Error> {
    read_file(name, bytes, |text| {
        // Helm reads by lines, so a block scalar on the last one ends with a line break whether or not the file does.
        if text.ends_with('\n') { merge_documents(text, budget) } else { merge_documents(&format!("{text}\n"), budget) }
    })
}

fn merge_documents(text: &str, budget: &Budget) -> Result<Value, Fault> {
    let mut values = Value::Object(serde_json::Map::new());
    let mut start = 0;
    for end in memchr::memmem::find_iter(text.as_bytes(), "\n---").map(|at| at + 1).chain([text.len()]) {
        let document = document(&text[start..end], budget).map_err(|fault| fault.after(&text[..start]))?;
        if !document.is_null() {
            merge_values(&mut values, document);
        }
        start = end;
    }
    Ok(values)
}

fn document(text: &str, budget: &Budget) -> Result<Value, Fault> {
    let node = Node::parse_within(text, usize::MAX, budget)?;
    Fields::of(&node, "the values")?;
    Ok(node.into_json())
}

/// Overrides values as a later values file does: mappings merge, and anything else, `null` included, replaces.
pub fn merge_values(base: &mut Value, overrides: Value) {
    match (base, overrides) {
        (Value::Object(base), Value::Object(overrides)) if !base.is_empty() => {
            for (key, value) in overrides {
                merge_values(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, overrides) => *base = overrides,
    }
}

/// The mapping at a dotted path.
pub(crate) fn table(values: &template::Map, path: &str) -> Option<template::Map> {
    path.split('.').try_fold(values.clone(), |table, key| table.get(key)?.as_map().cloned())
}

/// The value at a dotted path, unless it is a mapping.
pub(crate) fn leaf(values: &template::Map, path: &str) -> Option<template::Value> {
    let value = match path.rsplit_once('.') {
        Some((parent, key)) => table(values, parent)?.get(key),
        None => values.get(path),
    };
    value.filter(|value| value.as_map().is_none())
}
