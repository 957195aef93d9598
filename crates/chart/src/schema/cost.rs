//! Bounds the work of checking values before the validator, which cannot be interrupted, starts on them.
//!
//! A few references can make that work endless or exponential. This walk visits every pair of a schema and a value
//! that the validator could, and gives up past the limit.

use std::collections::HashMap;

use serde_json::Value;

use super::dialect::PATTERN;
use super::references::{KEYWORDS, last_segment, named_parts};
use crate::Limit;
use crate::limits::MAX_SCHEMA_STEPS;

/// How many schemas may apply within one another. The validator needs stack for each.
const MAX_DEPTH: usize = 256;
/// Reading this many bytes of a string, or choices of an `enum`, counts as one step.
const BYTES_PER_STEP: usize = 32;

#[derive(Default)]
pub(super) struct Cost {
    steps: usize,
}

impl Cost {
    pub(super) fn add(&mut self, schema: &Value, values: &Value) -> Result<(), Limit> {
        let mut walk =
            Walk { root: schema, named: named_parts(schema), targets: HashMap::new(), steps: &mut self.steps };
        walk.visit(schema, values, 0)
    }
}

struct Walk<'a> {
    root: &'a Value,
    named: Vec<(&'a str, &'a Value)>,
    targets: HashMap<&'a str, Vec<&'a Value>>,
    steps: &'a mut usize,
}

impl<'a> Walk<'a> {
    fn charge(&mut self, steps: usize) -> Result<(), Limit> {
        *self.steps += steps;
        if *self.steps > MAX_SCHEMA_STEPS { Err(Limit::SchemaSteps) } else { Ok(()) }
    }

    fn visit(&mut self, schema: &'a Value, value: &Value, depth: usize) -> Result<(), Limit> {
        self.charge(1)?;
        if depth > MAX_DEPTH {
            return Err(Limit::SchemaSteps);
        }
        match schema {
            Value::Array(schemas) => schemas.iter().try_for_each(|schema| self.visit(schema, value, depth + 1)),
            Value::Object(keywords) => {
                keywords.iter().try_for_each(|(keyword, inner)| self.apply(keyword, inner, value, depth + 1))
            }
            _ => Ok(()),
        }
    }

    fn apply(&mut self, keyword: &str, inner: &'a Value, value: &Value, depth: usize) -> Result<(), Limit> {
        let schemas = || inner.as_object().into_iter().flat_map(|schemas| schemas.values());
        let mut members = value.as_object().into_iter().flatten();
        match keyword {
            "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => self.visit(inner, value, depth),
            "dependencies" | "dependentSchemas" => schemas().try_for_each(|schema| self.visit(schema, value, depth)),
            "properties" => members.try_for_each(|(key, member)| self.visit(&inner[key], member, depth)),
            "patternProperties" => {
                members.try_for_each(|(_, member)| schemas().try_for_each(|schema| self.visit(schema, member, depth)))
            }
            "additionalProperties" | "unevaluatedProperties" => {
                members.try_for_each(|(_, member)| self.visit(inner, member, depth))
            }
            PATTERN | "format" | "minLength" | "maxLength" => {
                self.charge(value.as_str().map_or(0, str::len) / BYTES_PER_STEP)
            }
            "enum" => self.charge(inner.as_array().map_or(0, Vec::len) / BYTES_PER_STEP),
            "uniqueItems" => self.charge(value.as_array().map_or(0, Vec::len)),
            "propertyNames" => members.try_for_each(|_| self.visit(inner, &Value::Null, depth)),
            "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "contains" => {
                value.as_array().into_iter().flatten().try_for_each(|item| self.visit(inner, item, depth))
            }
            _ => match inner.as_str().filter(|_| KEYWORDS.contains(&keyword)) {
                Some(reference) => {
                    self.targets(reference).into_iter().try_for_each(|target| self.visit(target, value, depth))
                }
                None => Ok(()),
            },
        }
    }

    /// Every part of the schema that a reference could mean.
    fn targets(&mut self, reference: &'a str) -> Vec<&'a Value> {
        let targets = self.targets.entry(reference).or_insert_with(|| {
            *self.steps += self.named.len();
            let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
            let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
            let called = |wanted: &str| -> Vec<_> {
                self.named.iter().filter(|(name, _)| last_segment(name) == wanted).map(|&(_, part)| part).collect()
            };
            let mut documents = match (document, &*fragment) {
                (_, anchor) if !anchor.is_empty() && !anchor.starts_with('/') => return called(anchor),
                ("", "") => vec![self.root],
                // Inside a part with an identifier, a pointer starts from that part.
                ("", _) => self.named.iter().map(|&(_, part)| part).chain([self.root]).collect(),
                _ => called(last_segment(document)),
            };
            documents.sort_by_key(|&part| std::ptr::from_ref(part));
            documents.dedup_by_key(|&mut part| std::ptr::from_ref(part));
            documents.into_iter().filter_map(|document| document.pointer(&fragment)).collect()
        });
        targets.clone()
    }
}
