//! Go's own functions for indexing, printing and escaping.

use std::io::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::Param::{Any, Str};
use crate::text::{NO_VALUE, characters, is_printable};
use crate::{Args, Error, Function, Renderer, Result, Value, format};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("len", &[Any], |_, args| length(&args[0])),
    Function::new("index", &[Any, Any], index).variadic(),
    Function::new("call", &[Any, Any], |_, args| {
        Err(Error::new(format!("non-function of type {}", args[0].type_name())))
    })
    .variadic(),
    Function::new("print", &[Any], |r, args| r.admit_printing(&args).map(|()| format::print(&args).into())).variadic(),
    Function::new("println", &[Any], println).variadic(),
    Function::new("printf", &[Str, Any], printf).variadic(),
    Function::new("html", &[Any], |r, args| Ok(html(&printed(r, args)?).into())).variadic(),
    Function::new("js", &[Any], |r, args| Ok(javascript(&printed(r, args)?).into())).variadic(),
    Function::new("urlquery", &[Any], |r, args| Ok(query(&printed(r, args)?).into())).variadic(),
];

/// Everything but what never needs escaping in a URL.
pub(super) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

fn length(value: &Value) -> Result<Value> {
    let length = match value {
        Value::Str(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(),
        _ => return Err(Error::new(format!("len of type {}", value.type_name()))),
    };
    Ok(Value::Int(length as i64))
}

fn index(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    if args[0].is_nil() {
        return Err(Error::new("index of untyped nil"));
    }
    args.rest(1).iter().try_fold(args[0].clone(), |value, key| match (&value, key) {
        (Value::Map(map), Value::Str(key)) => Ok(map.get(key).unwrap_or_else(|| map.go_type().element.zero())),
        (Value::Map(_), _) => Err(Error::new(format!("value has type {}; should be string", key.type_name()))),
        (Value::List(list), _) => item_at(list, key).cloned(),
        (Value::Str(text), _) => item_at(text, key).copied().map(Value::Byte),
        (Value::Bytes(bytes), _) => item_at(bytes, key).copied().map(Value::Byte),
        (Value::Nil, _) => Err(Error::new("index of nil pointer")),
        _ => Err(Error::new(format!("can't index item of type {}", value.type_name()))),
    })
}

fn item_at<'a, T>(items: &'a [T], key: &Value) -> Result<&'a T> {
    let position = key
        .as_integer()
        .ok_or_else(|| Error::new(format!("cannot index slice/array with type {}", key.type_name())))?;
    let item = usize::try_from(position).ok().and_then(|position| items.get(position));
    item.ok_or_else(|| Error::new(format!("index out of range: {position}")))
}

fn println(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    renderer.admit_printing(&args)?;
    let mut out = Vec::new();
    for value in args.iter() {
        format::write_value(&mut out, value);
        out.push(b' ');
    }
    out.pop();
    out.push(b'\n');
    Ok(out.into())
}

fn printf(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    renderer.admit_printing(args.rest(1))?;
    let text = format::printf(args.str(0), args.rest(1), renderer.budget.limits.output);
    renderer.budget.allow_string(text.len())?;
    Ok(text.into())
}

/// The text that the escaping functions work on.
fn printed(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Vec<u8>> {
    renderer.admit_printing(&args)?;
    let values: Vec<_> =
        args.iter().map(|value| if value.is_nil() { NO_VALUE.into() } else { value.clone() }).collect();
    let text = format::print(&values);
    renderer.charge(text.len() / 4)?;
    Ok(text)
}

fn html(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    for &byte in text {
        match byte {
            0 => out.extend("\u{fffd}".bytes()),
            b'"' => out.extend(b"&#34;"),
            b'\'' => out.extend(b"&#39;"),
            b'&' => out.extend(b"&amp;"),
            b'<' => out.extend(b"&lt;"),
            b'>' => out.extend(b"&gt;"),
            _ => out.push(byte),
        }
    }
    out
}

fn javascript(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    for (character, bytes) in characters(text) {
        match character {
            '\\' | '\'' | '"' => out.extend([b'\\', character as u8]),
            _ if "<>&=".contains(character) || !is_printable(character) && character != '\x7f' => {
                _ = write!(out, "\\u{:04X}", u32::from(character));
            }
            _ => out.extend(bytes),
        }
    }
    out
}

fn query(text: &[u8]) -> String {
    const ESCAPED: &AsciiSet = &RESERVED.remove(b' ');
    percent_encode(text, ESCAPED).to_string().replace(' ', "+")
}
