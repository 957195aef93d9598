//! Go's `fmt`. Values must have been weighed before they come here.

mod float;
mod printf;
mod quote;
mod scalars;

use std::io::Write;

pub(crate) use self::float::{FloatStyle, significant_digits, write_float};
pub(crate) use self::printf::printf;
pub(crate) use self::quote::write_quoted;
use crate::text::{characters, push_char};
use crate::{Object, Str, Value};

/// `%v`
pub(crate) fn write_value(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Str(text) => out.extend_from_slice(text),
        Value::Int(number) | Value::Int64(number) => _ = write!(out, "{number}"),
        _ => Printer::new(out, usize::MAX).argument(value),
    }
}

/// `fmt.Sprint`, which puts a space between operands when neither is a string.
pub(crate) fn print(values: &[Value]) -> Vec<u8> {
    let mut out = Vec::new();
    for (index, value) in values.iter().enumerate() {
        if index > 0 && value.as_str().is_none() && values[index - 1].as_str().is_none() {
            out.push(b' ');
        }
        write_value(&mut out, value);
    }
    out
}

/// Sprig's `toString`: `%v`, except that bytes are text.
pub(crate) fn to_string(value: &Value) -> Str {
    match value {
        Value::Str(text) => text.clone(),
        Value::Bytes(bytes) => bytes.clone().into(),
        _ => print(std::slice::from_ref(value)).into(),
    }
}

/// One `%` directive.
#[derive(Clone, Copy, Default)]
struct Spec {
    verb: char,
    plus: bool,
    minus: bool,
    sharp: bool,
    space: bool,
    zero: bool,
    /// `%#v`
    go_syntax: bool,
    /// `%+v`
    field_names: bool,
    width: usize,
    precision: Option<usize>,
}

struct Printer<'a> {
    out: &'a mut Vec<u8>,
    spec: Spec,
    /// Once the output is longer than this, the rest is left out and the caller must refuse it.
    max_length: usize,
}

impl<'a> Printer<'a> {
    fn new(out: &'a mut Vec<u8>, max_length: usize) -> Self {
        Self { out, spec: Spec { verb: 'v', ..Spec::default() }, max_length }
    }

    fn argument(&mut self, value: &Value) {
        match (self.spec.verb, value) {
            ('T' | 'v', Value::Nil | Value::Missing) => self.padded(b"<nil>"),
            (_, Value::Nil | Value::Missing) | ('p' | 'w', _) => self.bad_verb(value),
            ('T', _) => self.plain_string(value.type_name().as_bytes()),
            _ => self.value(value),
        }
    }

    fn value(&mut self, value: &Value) {
        let understood = match value {
            _ if self.out.len() > self.max_length => true,
            Value::Bool(value) => self.boolean(*value),
            Value::Int(number) | Value::Int64(number) => self.integer(*number < 0, number.unsigned_abs()),
            Value::Uint64(number) => self.unsigned(*number),
            Value::Byte(number) => self.unsigned((*number).into()),
            Value::Float(number) => self.float(*number),
            Value::Complex(real, imaginary) => self.complex(*real, *imaginary),
            Value::Str(text) => self.string(text),
            Value::Bytes(bytes) if "sqxX".contains(self.spec.verb) => self.string(bytes),
            _ => return self.composite(value),
        };
        if !understood {
            self.bad_verb(value);
        }
    }

    fn composite(&mut self, value: &Value) {
        let name = value.type_name();
        match value {
            Value::Bytes(bytes) => self.items("[]byte", "[", bytes.iter(), |p, &byte| p.value(&Value::Byte(byte))),
            Value::List(list) if list.is_nil() && self.spec.go_syntax => _ = write!(self.out, "{name}(nil)"),
            Value::Map(map) if map.is_nil() && self.spec.go_syntax => _ = write!(self.out, "{name}(nil)"),
            Value::List(list) => self.items(name, "[", list.iter(), Self::value),
            Value::Map(map) => self.items(name, "map[", map.entries().iter(), |printer, (key, item)| {
                printer.value(&key.clone().into());
                printer.out.push(b':');
                printer.value(item);
            }),
            Value::Object(object) => self.object(&**object),
            _ => self.out.extend(if self.spec.go_syntax { "interface {}(nil)" } else { "<nil>" }.bytes()),
        }
    }

    fn object(&mut self, object: &dyn Object) {
        if let Some(text) = object.string().filter(|_| !self.spec.go_syntax && "vsqxX".contains(self.spec.verb)) {
            self.string(text.as_bytes());
        } else if let Some(number) = object.integer() {
            self.value(&number);
        } else {
            let name = object.type_name();
            self.out.extend(name.starts_with('*').then_some(b'&'));
            self.items(name.trim_start_matches('*'), "{", object.fields().iter(), |printer, (name, field)| {
                if printer.spec.go_syntax || printer.spec.field_names {
                    _ = write!(printer.out, "{name}:");
                }
                printer.value(field);
            });
        }
    }

    fn items<T>(&mut self, type_name: &str, open: &str, items: impl Iterator<Item = T>, write: impl Fn(&mut Self, T)) {
        let (prefix, open, separator) = if self.spec.go_syntax { (type_name, "{", ", ") } else { ("", open, " ") };
        self.out.extend(prefix.bytes().chain(open.bytes()));
        for (index, item) in items.enumerate() {
            if self.out.len() > self.max_length {
                return;
            }
            if index > 0 {
                self.out.extend(separator.bytes());
            }
            write(self, item);
        }
        self.out.push(if open == "{" { b'}' } else { b']' });
    }

    /// `%!d(string=text)`
    fn bad_verb(&mut self, value: &Value) {
        let verb = std::mem::replace(&mut self.spec.verb, 'v');
        self.out.extend(b"%!");
        push_char(self.out, verb);
        _ = write!(self.out, "({}", value.type_name());
        if !value.is_nil() {
            self.out.push(b'=');
            self.value(value);
        }
        self.out.push(b')');
        self.spec.verb = verb;
    }

    fn padded(&mut self, text: &[u8]) {
        self.padded_with(if self.spec.zero { b'0' } else { b' ' }, text);
    }

    fn padded_with(&mut self, fill: u8, text: &[u8]) {
        let missing = self.spec.width - characters(text).take(self.spec.width).count();
        let (before, after) = if self.spec.minus { (0, missing) } else { (missing, 0) };
        self.out.resize(self.out.len() + before, fill);
        self.out.extend_from_slice(text);
        self.out.resize(self.out.len() + after, b' ');
    }
}
