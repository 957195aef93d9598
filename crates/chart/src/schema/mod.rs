//! `values.schema.json`. Nothing is ever fetched: a reference to another document accepts any value.

mod cost;
mod dialect;
mod references;

use std::sync::{Arc, OnceLock};

use jsonschema::{Draft, Validator};
use serde_json::Value;
use template::Map;

use crate::limits::MAX_SCHEMA_BYTES;
use crate::scope::Scope;
use crate::{Error, Limit};

const MAX_REPORTED: usize = 20;
/// The keywords that hold schemas under names, which may look like keywords themselves.
const BY_NAME: [&str; 6] =
    ["properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas"];

/// A chart's schema, compiled when first needed.
pub(crate) struct Schema {
    text: Arc<[u8]>,
    compiled: OnceLock<Result<Compiled, String>>,
}

struct Compiled {
    validator: Validator,
    schema: Value,
    /// References to other documents.
    dropped: Vec<String>,
}

/// Checks each chart's part of the values against its schema.
pub(crate) fn check(root: &Scope, values: &Map, warnings: &mut Vec<String>) -> Result<(), Error> {
    if !has_schema(root) {
        return Ok(());
    }
    let values = template::Value::from(values.clone()).to_json_value()?;
    let mut check = Check { faults: Vec::new(), warnings, cost: cost::Cost::default() };
    check.scope(root, &values, "")?;
    if check.faults.len() > MAX_REPORTED {
        check.faults.truncate(MAX_REPORTED);
        check.faults.push("and more".into());
    }
    if check.faults.is_empty() { Ok(()) } else { Err(Error::Schema(check.faults)) }
}

fn has_schema(scope: &Scope) -> bool {
    scope.chart.schema.is_some() || scope.children.iter().any(has_schema)
}

struct Check<'a> {
    faults: Vec<String>,
    warnings: &'a mut Vec<String>,
    cost: cost::Cost,
}

impl Check<'_> {
    /// `path` is that of this chart's values among the top chart's, such as `.redis`.
    fn scope(&mut self, scope: &Scope, values: &Value, path: &str) -> Result<(), Error> {
        if let Some(schema) = &scope.chart.schema {
            let file = || format!("{}/values.schema.json", scope.name);
            let compiled = schema.compiled.get_or_init(|| Compiled::new(&schema.text)).as_ref();
            let compiled = compiled.map_err(|problem| Error::Invalid { file: file(), problem: problem.clone() })?;
            let not_fetched = |address| format!("{}: {address} is not fetched, so any value passes there", file());
            self.warnings.extend(compiled.dropped.iter().map(not_fetched));
            self.values(compiled, values, path)?;
        }
        scope
            .children
            .iter()
            .try_for_each(|child| self.scope(child, &values[child.name], &format!("{path}.{}", child.name)))
    }

    fn values(&mut self, compiled: &Compiled, values: &Value, path: &str) -> Result<(), Limit> {
        self.cost.add(&compiled.schema, values)?;
        if !compiled.validator.is_valid(values) {
            // Masked, because a value may be a secret.
            self.faults.extend(compiled.validator.iter_errors(values).take(MAX_REPORTED + 1).map(|fault| {
                let inner: String = fault.instance_path().iter().map(|step| format!(".{step}")).collect();
                format!(".Values{path}{inner}: {}", fault.masked())
            }));
        }
        Ok(())
    }
}

impl Schema {
    pub(crate) fn new(text: Arc<[u8]>) -> Self {
        Self { text, compiled: OnceLock::new() }
    }

    pub(crate) fn text(&self) -> &[u8] {
        &self.text
    }
}

impl Compiled {
    fn new(text: &[u8]) -> Result<Self, String> {
        if text.len() > MAX_SCHEMA_BYTES {
            return Err(format!("the file is larger than {} MiB", MAX_SCHEMA_BYTES >> 20));
        }
        let mut schema: Value = serde_json::from_slice(text).map_err(|error| format!("invalid JSON: {error}"))?;
        let draft = draft(schema.as_object_mut().and_then(|keywords| keywords.remove("$schema")));
        let options = dialect::adapt(&mut schema)?.offline().with_draft(draft);
        let dropped = references::drop_remote(&mut schema);
        let validator = options.build(&schema).map_err(|error| format!("at #{}: {error}", error.instance_path()))?;
        Ok(Self { validator, schema, dropped })
    }
}

/// The draft that `$schema` names, however its address is spelled. Otherwise, as in Helm, the latest.
fn draft(address: Option<Value>) -> Draft {
    let address = address.as_ref().and_then(Value::as_str).unwrap_or_default();
    let drafts = [
        ("draft-04", Draft::Draft4),
        ("draft-06", Draft::Draft6),
        ("draft-07", Draft::Draft7),
        ("2019-09", Draft::Draft201909),
    ];
    drafts.into_iter().find(|(name, _)| address.contains(name)).map_or(Draft::Draft202012, |(_, draft)| draft)
}

/// Visits every object of a schema that may be a schema itself, leaving out those that are data.
fn each_part<E>(
    schema: &mut Value,
    mut visit: impl FnMut(&mut serde_json::Map<String, Value>) -> Result<(), E>,
) -> Result<(), E> {
    let mut pending = vec![schema];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(keywords) => {
                visit(keywords)?;
                for (keyword, inner) in keywords {
                    if BY_NAME.contains(&keyword.as_str()) {
                        pending.extend(inner.as_object_mut().into_iter().flat_map(|schemas| schemas.values_mut()));
                    } else if !matches!(keyword.as_str(), "const" | "default" | "enum" | "examples") {
                        pending.push(inner);
                    }
                }
            }
            _ => {}
        }
    }
    Ok(())
}
