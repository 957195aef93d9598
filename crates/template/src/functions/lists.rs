//! Functions on slices. Each `must` variant is the same function, since both kinds of failure stop a template.

use std::collections::HashSet;

use crate::Param::{Any, Int};
use crate::functions::numbers::to_int;
use crate::functions::strings::to_strings;
use crate::{Args, Element, Error, Function, List, Renderer, Result, Type, Value, format};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("list", &[Any], list).variadic(),
    Function::new("tuple", &[Any], list).variadic(),
    Function::new("append", &[Any, Any], append),
    Function::new("mustAppend", &[Any, Any], append),
    Function::new("push", &[Any, Any], append),
    Function::new("mustPush", &[Any, Any], append),
    Function::new("prepend", &[Any, Any], prepend),
    Function::new("mustPrepend", &[Any, Any], prepend),
    Function::new("first", &[Any], first),
    Function::new("mustFirst", &[Any], first),
    Function::new("last", &[Any], last),
    Function::new("mustLast", &[Any], last),
    Function::new("rest", &[Any], rest),
    Function::new("mustRest", &[Any], rest),
    Function::new("initial", &[Any], initial),
    Function::new("mustInitial", &[Any], initial),
    Function::new("reverse", &[Any], reverse),
    Function::new("mustReverse", &[Any], reverse),
    Function::new("compact", &[Any], compact),
    Function::new("mustCompact", &[Any], compact),
    Function::new("uniq", &[Any], unique),
    Function::new("mustUniq", &[Any], unique),
    Function::new("without", &[Any, Any], without).variadic(),
    Function::new("mustWithout", &[Any, Any], without).variadic(),
    Function::new("has", &[Any, Any], has),
    Function::new("mustHas", &[Any, Any], has),
    Function::new("slice", &[Any, Any], slice).variadic(),
    Function::new("mustSlice", &[Any, Any], slice).variadic(),
    Function::new("chunk", &[Int, Any], chunk),
    Function::new("mustChunk", &[Int, Any], chunk),
    Function::new("concat", &[Any], concat).variadic(),
    Function::new("sortAlpha", &[Any], sort_alpha),
];

pub(super) fn items(renderer: &mut Renderer<'_>, value: &Value) -> Result<List> {
    match value {
        Value::List(list) => Ok(list.clone()),
        Value::Bytes(bytes) => {
            renderer.budget.allow_items(bytes.len())?;
            Ok(bytes.iter().copied().map(Value::Byte).collect())
        }
        _ => Err(Error::new(format!("expected a list; got {}", value.type_name()))),
    }
}

fn list(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    Ok(args.to_vec().into())
}

fn append(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    Ok([&items(renderer, &args[0])?, args.rest(1)].concat().into())
}

fn prepend(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    Ok([args.rest(1), &items(renderer, &args[0])?].concat().into())
}

fn first(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    Ok(items(renderer, &args[0])?.first().cloned().unwrap_or_default())
}

fn last(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    Ok(items(renderer, &args[0])?.last().cloned().unwrap_or_default())
}

fn rest(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    Ok(remainder(items(renderer, &args[0])?.split_first()))
}

fn initial(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    Ok(remainder(items(renderer, &args[0])?.split_last()))
}

fn remainder(split: Option<(&Value, &[Value])>) -> Value {
    split.map_or_else(|| List::nil_if_empty(&Type::LIST, Vec::new()), |(_, others)| others.to_vec().into()).into()
}

fn reverse(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    Ok(items(renderer, &args[0])?.iter().rev().cloned().collect::<List>().into())
}

fn compact(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let items = items(renderer, &args[0])?;
    renderer.charge(items.len())?;
    Ok(items.iter().filter(|item| item.is_true()).cloned().collect::<List>().into())
}

fn contains(renderer: &mut Renderer<'_>, items: &[Value], wanted: &Value) -> Result<bool> {
    let weight = wanted.weigh()?;
    renderer.budget.charge_bytes(weight.saturating_mul(items.len() + 1))?;
    Ok(items.iter().any(|item| wanted.deep_equals(item)))
}

fn unique(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let items = items(renderer, &args[0])?;
    let (mut kept, mut strings) = (Vec::new(), HashSet::new());
    for item in items.iter() {
        let is_new = match item {
            Value::Str(text) => renderer.budget.charge_bytes(text.len()).map(|()| strings.insert(text))?,
            _ => !contains(renderer, &kept, item)?,
        };
        if is_new {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn without(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let mut kept = Vec::new();
    for item in items(renderer, &args[0])?.iter() {
        if !contains(renderer, args.rest(1), item)? {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn has(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    if args[1].is_nil() {
        return Ok(false.into());
    }
    let items = items(renderer, &args[1])?;
    contains(renderer, &items, &args[0]).map(Value::Bool)
}

/// Sprig's `slice`, which hides Go's and so takes no strings.
fn slice(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let items = items(renderer, &args[0])?;
    if items.is_empty() {
        return Ok(Value::Nil);
    }
    let (start, end) = (args.get(1).map_or(0, to_int), args.get(2).map_or(items.len() as i64, to_int));
    let range = super::strings::checked_range(start, end, items.len())?;
    Ok(match &args[0] {
        Value::Bytes(bytes) => renderer.budget.allocate(range.len()).map(|()| Value::Bytes(bytes[range].into()))?,
        _ => List::typed(items.go_type(), items[range].to_vec()).into(),
    })
}

fn chunk(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    const CHUNKS: Type = Type::plain("[][]interface {}", Element::Any);
    let size = usize::try_from(args.int(0)).ok().filter(|&size| size > 0);
    let size = size.ok_or_else(|| Error::new("the size of a chunk must be positive"))?;
    let items = items(renderer, &args[1])?;
    renderer.budget.allow_items(items.len() + 4 * (items.len() / size))?;
    Ok(List::typed(&CHUNKS, items.chunks(size).map(|chunk| chunk.to_vec().into()).collect()).into())
}

fn concat(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let mut all = Vec::new();
    for list in args.iter() {
        let items = items(renderer, list)?;
        renderer.budget.allow_memory(size_of::<Value>() * 2 * (all.len() + items.len()))?;
        all.extend_from_slice(&items);
    }
    Ok(List::nil_if_empty(&Type::LIST, all).into())
}

fn sort_alpha(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let mut strings =
        if args[0].is_nil() { vec![format::to_string(&args[0])] } else { to_strings(renderer, &args[0])? };
    renderer.charge(strings.len() * strings.len().max(1).ilog2() as usize)?;
    strings.sort_unstable();
    Ok(List::strings(strings).into())
}
