//! Functions on maps, several of which change their argument.

use crate::Param::{Any, Map as Dict, Str};
use crate::{Args, Error, Function, Limit, List, MAX_VALUE_DEPTH, Map, Renderer, Result, Type, Value, format};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("dict", &[Any], dict).variadic(),
    Function::new("get", &[Dict, Str], |_, args| Ok(args.map(0).get(args.str(1)).unwrap_or_else(|| "".into()))),
    Function::new("hasKey", &[Dict, Str], |_, args| Ok(args.map(0).contains_key(args.str(1)).into())),
    Function::new("set", &[Dict, Str, Any], set),
    Function::new("unset", &[Dict, Str], |_, args| {
        args.map(0).remove(args.str(1));
        Ok(args[0].clone())
    }),
    Function::new("pluck", &[Str, Dict], |_, args| {
        Ok(maps(args.rest(1)).filter_map(|map| map.get(args.str(0))).collect::<List>().into())
    })
    .variadic(),
    Function::new("keys", &[Dict], keys).variadic(),
    Function::new("values", &[Dict], |_, args| Ok(args.map(0).entries().values().cloned().collect::<List>().into())),
    Function::new("pick", &[Dict, Str], pick).variadic(),
    Function::new("omit", &[Dict, Str], omit).variadic(),
    Function::new("dig", &[Any, Any, Any, Any], dig).variadic(),
    Function::new("merge", &[Dict, Dict], |r, args| merge(r, args, false)).variadic(),
    Function::new("mustMerge", &[Dict, Dict], |r, args| merge(r, args, false)).variadic(),
    Function::new("mergeOverwrite", &[Dict, Dict], |r, args| merge(r, args, true)).variadic(),
    Function::new("mustMergeOverwrite", &[Dict, Dict], |r, args| merge(r, args, true)).variadic(),
    Function::new("deepCopy", &[Any], deep_copy),
    Function::new("mustDeepCopy", &[Any], deep_copy),
];

fn maps(values: &[Value]) -> impl Iterator<Item = &Map> {
    values.iter().filter_map(Value::as_map)
}

fn dict(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let map = Map::new();
    for pair in args.chunks(2) {
        if pair[0].as_str().is_none() {
            renderer.admit_printing(&pair[..1])?;
        }
        map.insert(format::to_string(&pair[0]), pair.get(1).cloned().unwrap_or_else(|| "".into()));
    }
    Ok(map.into())
}

fn set(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let map = args.map(0);
    if map.is_nil() {
        return Err(Error::new("assignment to entry in nil map"));
    }
    store(renderer, &map, args.str(1).clone(), args[2].clone())?;
    Ok(map.into())
}

fn store(renderer: &mut Renderer<'_>, map: &Map, key: crate::Str, value: Value) -> Result<()> {
    renderer.cycles.watch(map, &value);
    if map.insert(key, value).is_none() { renderer.budget.allocate(Map::ENTRY_SIZE) } else { Ok(()) }
}

/// Helm gives the keys in no fixed order; sorting them makes renders repeatable.
fn keys(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    renderer.budget.allow_items(maps(&args).map(Map::len).sum())?;
    let mut keys = Vec::new();
    maps(&args).for_each(|map| keys.extend(map.entries().keys().cloned().map(Value::Str)));
    Ok(List::typed(&Type::STRINGS, keys).into())
}

fn pick(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let (map, keys) = (args.map(0), args.rest(1).iter().filter_map(Value::as_str));
    Ok(keys.filter_map(|key| Some((key.clone(), map.get(key)?))).collect::<Map>().into())
}

fn omit(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let rest = Map::from(args.map(0).entries().clone());
    for key in args.rest(1).iter().filter_map(Value::as_str) {
        rest.remove(key);
    }
    Ok(rest.into())
}

fn dig(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let (keys, last) = args.split_at(args.len() - 2);
    if let Some(key) = keys.iter().find(|key| key.as_str().is_none()) {
        return Err(Error::new(format!("a key is {}, not string", key.type_name())));
    }
    let mut value = last[1].clone();
    for key in keys.iter().filter_map(Value::as_str) {
        let Some(map) = value.as_map().filter(|map| map.go_type().name == Type::MAP.name) else {
            return Err(Error::new(format!(
                "cannot look for {key:?} in {}, only in {}",
                value.type_name(),
                Type::MAP.name
            )));
        };
        let Some(found) = map.get(key) else { return Ok(last[0].clone()) };
        value = found;
    }
    Ok(value)
}

fn merge(renderer: &mut Renderer<'_>, args: Args<'_>, overwrite: bool) -> Result<Value> {
    let mut target = args.map(0);
    for source in maps(args.rest(1)).filter(|source| !source.is_nil()) {
        if target.is_nil() {
            target = Map::new();
        }
        merge_into(renderer, &target, source, overwrite, 0)?;
    }
    Ok(target.into())
}

/// Maps merge key by key. Otherwise the source wins when overwriting, or where the target is empty, as `false`
/// and `0` are too. What the target takes from the source is shared, not copied.
fn merge_into(renderer: &mut Renderer<'_>, target: &Map, source: &Map, overwrite: bool, depth: usize) -> Result<()> {
    if depth > MAX_VALUE_DEPTH {
        return Err(Limit::ValueDepth(MAX_VALUE_DEPTH).into());
    }
    for (key, value) in source.to_vec() {
        renderer.charge(2 + key.len() / 32)?;
        let present = target.get(&key).unwrap_or_default();
        if let (Value::Map(inner_target), Value::Map(inner_source)) = (&present, &value)
            && !inner_target.is_nil()
        {
            merge_into(renderer, inner_target, inner_source, overwrite, depth + 1)?;
            if !inner_target.is_empty() {
                continue;
            }
        }
        if overwrite || !present.is_true() && !value.is_nil() {
            store(renderer, target, key, value)?;
        }
    }
    Ok(())
}

fn deep_copy(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    if args[0].is_nil() {
        return Err(Error::new("cannot copy nil"));
    }
    // Maps take far more memory than their weight, which is why it is their count that is checked.
    renderer.admit(&args[0])?;
    renderer.budget.allow_memory(count_maps(&args[0]) * Map::BASE_SIZE)?;
    Ok(args[0].copy_weighed())
}

fn count_maps(value: &Value) -> usize {
    match value {
        Value::List(list) => list.iter().map(count_maps).sum(),
        Value::Map(map) => 1 + map.entries().values().map(count_maps).sum::<usize>(),
        _ => 0,
    }
}
