//! Fills values up with the defaults of a chart and its subcharts.
//!
//! This works in place on the maps that templates will see, because which of them are shared shows: what a subchart
//! adds deep inside `global` reaches its parent and its siblings, and charts have come to rely on it.

use template::{MAX_VALUE_DEPTH, Map, Str, Value};

use crate::limits::MAX_MERGE_STEPS;
use crate::scope::Scope;
use crate::{Error, Limit};

/// What `null` means in a merge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    /// It removes the default that it overrides, and is dropped where it is a default.
    Delete,
    /// It stays, for a later merge to act on.
    Keep,
}

/// Merges values, counting the work: aliases and imports let a small chart ask for a great deal.
#[derive(Default)]
pub(crate) struct Merger {
    steps: usize,
}

impl Merger {
    pub(crate) fn charge(&mut self, steps: usize) -> Result<(), Limit> {
        self.steps += steps;
        if self.steps > MAX_MERGE_STEPS { Err(Limit::MergeSteps) } else { Ok(()) }
    }

    fn descend(&mut self, entries: usize, depth: usize) -> Result<usize, Limit> {
        self.charge(entries + 1)?;
        if depth < MAX_VALUE_DEPTH { Ok(depth + 1) } else { Err(Limit::ValueDepth) }
    }

    /// Adds the defaults of `scope` to `values`, and those of each subchart under its name.
    pub(crate) fn add_defaults(&mut self, scope: &Scope, values: &Map, nulls: Nulls) -> Result<(), Error> {
        for (key, default) in self.defaults(scope)?.to_vec() {
            let is_subchart = || scope.children.iter().any(|child| child.name.as_bytes() == &*key);
            match (values.get(&key), &default) {
                (Some(Value::Nil), _) if nulls == Nulls::Delete => drop(values.remove(&key)),
                (Some(Value::Map(given)), Value::Map(default)) => {
                    // A subchart's nulls must survive until they meet the subchart's own defaults.
                    let nulls = if is_subchart() { Nulls::Keep } else { nulls };
                    drop_nulls(default, nulls);
                    self.fill(&given, default, nulls, 0)?;
                }
                (Some(_), _) => {}
                (None, Value::Nil) if nulls == Nulls::Delete => {}
                (None, _) => {
                    default.as_map().inspect(|default| drop_nulls(default, nulls));
                    values.insert(key, default);
                }
            }
        }
        for child in &scope.children {
            let child_values = section(values, child.name)
                .map_err(|other| Error::ValuesNotAMap { chart: child.name.into(), found: other.kind() })?;
            self.pass_globals(values, &child_values)?;
            self.add_defaults(child, &child_values, nulls)?;
        }
        Ok(())
    }

    /// A private copy of a chart's defaults.
    fn defaults(&mut self, scope: &Scope) -> Result<Map, Limit> {
        match &scope.merged_defaults {
            Some(merged) => self.copy(merged),
            None => self.import(&scope.chart.values, 0).map(|values| values.as_map().cloned().unwrap_or_default()),
        }
    }

    /// Gives `target` whatever it lacks of `source`, without copying it.
    pub(crate) fn fill(&mut self, target: &Map, source: &Map, nulls: Nulls, depth: usize) -> Result<(), Limit> {
        let depth = self.descend(source.len(), depth)?;
        for (key, value) in source.to_vec() {
            match (target.get(&key), &value) {
                (None, _) => drop(target.insert(key, value)),
                (Some(Value::Nil), _) if nulls == Nulls::Delete && !value.is_nil() => drop(target.remove(key)),
                (Some(Value::Map(target)), Value::Map(source)) => self.fill(&target, source, nulls, depth)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// The parent's globals override the child's, except that a mapping and a plain value never replace each other.
    fn pass_globals(&mut self, parent: &Map, child: &Map) -> Result<(), Limit> {
        let Value::Map(inherited) = parent.get("global").unwrap_or_else(|| Map::new().into()) else { return Ok(()) };
        let Ok(own) = section(child, "global") else { return Ok(()) };
        self.charge(inherited.len())?;
        for (key, value) in inherited.to_vec() {
            let existing = own.get(&key);
            match (&value, existing.as_ref().map(Value::as_map)) {
                (Value::Map(_), Some(None)) => {}
                (Value::Map(table), existing) => {
                    self.charge(table.len())?;
                    let top_level_copy = Map::from(table.entries().clone());
                    if let Some(Some(existing)) = existing {
                        self.fill(&top_level_copy, existing, Nulls::Keep, 0)?;
                    }
                    own.insert(key, top_level_copy);
                }
                (_, Some(Some(_))) => {}
                _ => drop(own.insert(key, value)),
            }
        }
        Ok(())
    }

    /// JSON as template values, in which every number is a float.
    pub(crate) fn import(&mut self, json: &serde_json::Value, depth: usize) -> Result<Value, Limit> {
        match json {
            serde_json::Value::Object(entries) => {
                let depth = self.descend(entries.len(), depth)?;
                let entry = |(key, value): (&String, _)| Ok((Str::from(key.as_str()), self.import(value, depth)?));
                entries.iter().map(entry).collect::<Result<Map, _>>().map(Value::Map)
            }
            serde_json::Value::Array(items) => {
                let depth = self.descend(items.len(), depth)?;
                items.iter().map(|item| self.import(item, depth)).collect::<Result<_, _>>().map(Value::List)
            }
            serde_json::Value::String(text) => {
                self.charge(text.len() / size_of::<[Value; 4]>()).map(|()| text.as_str().into())
            }
            scalar => Ok(Value::from_json(scalar)),
        }
    }

    /// A copy that shares no map with the original, and none within itself.
    pub(crate) fn copy(&mut self, values: &Map) -> Result<Map, Limit> {
        self.copy_map(values, 0)
    }

    fn copy_map(&mut self, map: &Map, depth: usize) -> Result<Map, Limit> {
        let depth = self.descend(map.len(), depth)?;
        let mut entries = map.entries().clone();
        entries.values_mut().try_for_each(|value| self.unshare(value, depth))?;
        Ok(entries.into())
    }

    fn unshare(&mut self, value: &mut Value, depth: usize) -> Result<(), Limit> {
        match value {
            Value::Map(map) => *map = self.copy_map(map, depth)?,
            Value::List(list) if !list.is_empty() => {
                let depth = self.descend(list.len(), depth)?;
                let mut items = list.to_vec();
                items.iter_mut().try_for_each(|item| self.unshare(item, depth))?;
                *list = items.into();
            }
            _ => {}
        }
        Ok(())
    }
}

/// The mapping under `key`, made if absent. The error is whatever else stands there.
fn section(values: &Map, key: &str) -> Result<Map, Value> {
    match values.get(key) {
        Some(Value::Map(map)) => Ok(map),
        Some(other) => Err(other),
        None => {
            let map = Map::new();
            values.insert(key, map.clone());
            Ok(map)
        }
    }
}

/// Only for fresh copies, whose size and depth have been counted.
fn drop_nulls(defaults: &Map, nulls: Nulls) {
    if nulls == Nulls::Keep {
        return;
    }
    let mut null_keys = Vec::new();
    for (key, value) in defaults.entries().iter() {
        match value {
            Value::Nil => null_keys.push(key.clone()),
            Value::Map(inner) => drop_nulls(inner, nulls),
            _ => {}
        }
    }
    for key in null_keys {
        defaults.remove(key);
    }
}
