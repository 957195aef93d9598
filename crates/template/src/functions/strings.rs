//! Functions that cut, join and search strings. Positions count bytes, as in Go.

use std::ops::Range;

use bstr::ByteSlice;

use crate::Param::{Any, Int, Str as Text};
use crate::text::{characters, chars};
use crate::{Args, Error, Function, List, Map, Renderer, Result, Str, Type, Value, format};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("hello", &[], |_, _| Ok("Hello!".into())),
    Function::new("toString", &[Any], |r, args| to_string(r, &args[0]).map(Value::Str)),
    Function::new("toStrings", &[Any], |r, args| Ok(List::strings(to_strings(r, &args[0])?).into())),
    Function::new("quote", &[Any], |r, args| {
        spaced(r, args, |out, value| format::write_quoted(out, &format::to_string(value), b'"', false))
    })
    .variadic(),
    Function::new("squote", &[Any], |r, args| {
        spaced(r, args, |out, value| {
            out.push(b'\'');
            format::write_value(out, value);
            out.push(b'\'');
        })
    })
    .variadic(),
    Function::new("cat", &[Any], |r, args| spaced(r, args, format::write_value)).variadic(),
    Function::new("indent", &[Int, Text], |r, args| indent(r, args, b"")),
    Function::new("nindent", &[Int, Text], |r, args| indent(r, args, b"\n")),
    Function::new("trim", &[Text], |_, args| Ok(part(args.str(0), args.str(0).trim_with(char::is_whitespace)))),
    Function::new("trimAll", &[Text, Text], trim_all),
    Function::new("trimall", &[Text, Text], trim_all),
    Function::new("trimPrefix", &[Text, Text], |_, args| {
        Ok(args.str(1).strip_prefix(&**args.str(0)).map_or_else(|| args[1].clone(), Value::from))
    }),
    Function::new("trimSuffix", &[Text, Text], |_, args| {
        Ok(args.str(1).strip_suffix(&**args.str(0)).map_or_else(|| args[1].clone(), Value::from))
    }),
    Function::new("contains", &[Text, Text], |_, args| Ok(args.str(1).contains_str(args.str(0)).into())),
    Function::new("hasPrefix", &[Text, Text], |_, args| Ok(args.str(1).starts_with(args.str(0)).into())),
    Function::new("hasSuffix", &[Text, Text], |_, args| Ok(args.str(1).ends_with(args.str(0)).into())),
    Function::new("trunc", &[Int, Text], truncate),
    Function::new("substr", &[Int, Int, Text], substring),
    Function::new("repeat", &[Int, Text], repeat),
    Function::new("replace", &[Text, Text, Text], replace),
    Function::new("plural", &[Text, Text, Int], |_, args| Ok(args[usize::from(args.int(2) != 1)].clone())),
    Function::new("join", &[Text, Any], join),
    Function::new("splitList", &[Text, Text], |r, args| {
        Ok(List::strings(split(r, args.str(1), args.str(0), -1)?).into())
    }),
    Function::new("split", &[Text, Text], |r, args| numbered(r, args.str(1), args.str(0), -1)),
    Function::new("splitn", &[Text, Int, Text], |r, args| numbered(r, args.str(2), args.str(0), args.int(1))),
];

fn to_string(renderer: &mut Renderer<'_>, value: &Value) -> Result<Str> {
    if value.as_str().is_none() {
        renderer.admit_printing(std::slice::from_ref(value))?;
    }
    Ok(format::to_string(value))
}

/// The items of a list that are not nil, or a single value, as strings.
pub(super) fn to_strings(renderer: &mut Renderer<'_>, value: &Value) -> Result<Vec<Str>> {
    let items =
        if value.kind() == "slice" { super::lists::items(renderer, value)? } else { vec![value.clone()].into() };
    renderer.admit_printing(&items)?;
    Ok(items.iter().filter(|item| !item.is_nil()).map(format::to_string).collect())
}

/// Writes the arguments that are not nil, with spaces between them.
fn spaced(renderer: &mut Renderer<'_>, args: Args<'_>, write: fn(&mut Vec<u8>, &Value)) -> Result<Value> {
    renderer.admit_printing(&args)?;
    let mut out = Vec::new();
    for (index, value) in args.iter().filter(|value| !value.is_nil()).enumerate() {
        if index > 0 {
            out.push(b' ');
        }
        write(&mut out, value);
    }
    Ok(out.into())
}

/// A part of `whole`, without copying when it is all of it.
fn part(whole: &Str, part: &[u8]) -> Value {
    if part.len() == whole.len() { whole.clone().into() } else { part.into() }
}

fn count(number: i64) -> Result<usize> {
    usize::try_from(number).map_err(|_| Error::new(format!("negative count {number}")))
}

pub(super) fn checked_range(start: i64, end: i64, length: usize) -> Result<Range<usize>> {
    match (usize::try_from(start), usize::try_from(end)) {
        (Ok(start), Ok(end)) if start <= end && end <= length => Ok(start..end),
        _ => Err(Error::new(format!("slice bounds out of range [{start}:{end}] with length {length}"))),
    }
}

fn indent(renderer: &mut Renderer<'_>, args: Args<'_>, lead: &[u8]) -> Result<Value> {
    let (width, text) = (count(args.int(0))?, &**args.str(1));
    let lines = memchr::memchr_iter(b'\n', text).count() + 1;
    let length = width.saturating_mul(lines).saturating_add(lead.len() + text.len());
    renderer.budget.allow_string(length)?;
    let mut out = Vec::with_capacity(length);
    out.extend_from_slice(lead);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).map(|at| at + 1).chain([text.len()]) {
        out.resize(out.len() + width, b' ');
        out.extend_from_slice(&text[start..end]);
        start = end;
    }
    Ok(out.into())
}

fn trim_all(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    renderer.charge(args.str(0).len() + args.str(1).len() / 4)?;
    let mut unwanted: Vec<char> = chars(args.str(0)).collect();
    unwanted.sort_unstable();
    Ok(part(args.str(1), args.str(1).trim_with(|character| unwanted.binary_search(&character).is_ok())))
}

fn truncate(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let text = args.str(1);
    let kept = args.int(0).unsigned_abs().min(text.len() as u64) as usize;
    Ok(part(text, if args.int(0) < 0 { &text[text.len() - kept..] } else { &text[..kept] }))
}

fn substring(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let (start, end, text) = (args.int(0), args.int(1), args.str(2));
    let length = text.len() as i64;
    let end = if start >= 0 && !(0..=length).contains(&end) { length } else { end };
    Ok(part(text, &text[checked_range(start.max(0), end, text.len())?]))
}

fn repeat(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let (times, text) = (count(args.int(0))?, args.str(1));
    renderer.budget.allow_string(times.saturating_mul(text.len()))?;
    Ok(text.repeat(times).into())
}

fn replace(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let (old, new, text) = (args.str(0), args.str(1), args.str(2));
    let mut pieces = split(renderer, text, old, -1)?;
    if old.is_empty() {
        pieces.insert(0, b"");
        pieces.push(b"");
    }
    if pieces.len() == 1 { Ok(args[2].clone()) } else { joined(renderer, &pieces, new) }
}

fn join(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let strings = to_strings(renderer, &args[1])?;
    joined(renderer, &strings, args.str(0))
}

fn joined(renderer: &mut Renderer<'_>, pieces: &[impl AsRef<[u8]>], separator: &[u8]) -> Result<Value> {
    renderer.budget.allow_string(separator.len().saturating_mul(pieces.len()))?;
    Ok(bstr::join(separator, pieces).into())
}

/// At most `limit` pieces, unless that is negative. An empty separator splits into characters.
fn split<'a>(renderer: &mut Renderer<'_>, text: &'a [u8], separator: &[u8], limit: i64) -> Result<Vec<&'a [u8]>> {
    let limit = usize::try_from(limit).unwrap_or(usize::MAX);
    if !separator.is_empty() {
        renderer.budget.allow_items(text.find_iter(separator).take(limit).count())?;
        return Ok(text.splitn_str(limit, separator).collect());
    }
    renderer.budget.allow_items(text.len().min(limit))?;
    let mut pieces: Vec<_> = characters(text).map(|(_, bytes)| bytes).take(limit.saturating_sub(1)).collect();
    let rest = &text[pieces.iter().map(|piece| piece.len()).sum()..];
    pieces.extend((limit > 0 && !rest.is_empty()).then_some(rest));
    Ok(pieces)
}

/// The pieces under the keys `_0`, `_1` and so on.
fn numbered(renderer: &mut Renderer<'_>, text: &[u8], separator: &[u8], limit: i64) -> Result<Value> {
    let pieces = split(renderer, text, separator, limit)?;
    renderer.budget.allow_items(pieces.len() * 6)?;
    let map: Map = pieces.into_iter().enumerate().map(|(index, piece)| (format!("_{index}"), piece.into())).collect();
    Ok(map.with_type(&Type::STRING_MAP).into())
}
