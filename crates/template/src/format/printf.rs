//! The directives of a format string, and Go's notes on those that are wrong.

use std::io::Write;

use super::{Printer, Spec};
use crate::Value;
use crate::text::{characters, push_char};

/// Go takes a larger width or precision for a mistake.
const MAX_NUMBER: usize = 1_000_000;

/// `fmt.Sprintf`. It stops early with a result longer than `max_length`.
pub(crate) fn printf(format: &[u8], arguments: &[Value], max_length: usize) -> Vec<u8> {
    let mut out = Vec::with_capacity(format.len() + 64);
    let printer = Printer::new(&mut out, max_length);
    Directives { printer, rest: format, arguments, next: 0, indexed: false, bad_index: false }.run();
    out
}

struct Directives<'a> {
    printer: Printer<'a>,
    rest: &'a [u8],
    arguments: &'a [Value],
    /// The argument that the next verb or `*` takes.
    next: usize,
    /// Whether a directive had an index such as `[2]`, after which arguments may go unused.
    indexed: bool,
    bad_index: bool,
}

impl Directives<'_> {
    fn run(&mut self) {
        while let Some(percent) = self.rest.iter().position(|&byte| byte == b'%') {
            if self.printer.out.len() > self.printer.max_length {
                return;
            }
            self.printer.out.extend_from_slice(&self.rest[..percent]);
            self.rest = &self.rest[percent + 1..];
            self.directive();
        }
        self.printer.out.extend_from_slice(self.rest);
        if !self.indexed && self.next < self.arguments.len() {
            self.extra_arguments();
        }
    }

    fn directive(&mut self) {
        self.bad_index = false;
        let mut spec = self.spec();
        let Some((verb, bytes)) = characters(self.rest).next() else {
            return self.printer.out.extend(b"%!(NOVERB)");
        };
        self.rest = &self.rest[bytes.len()..];
        spec.verb = verb;
        spec.zero &= !spec.minus;
        if matches!(verb, 'v' | 'w') {
            spec = Spec { go_syntax: spec.sharp, field_names: spec.plus, sharp: false, plus: false, ..spec };
        }
        match self.arguments.get(self.next) {
            _ if verb == '%' => self.printer.out.push(b'%'),
            _ if self.bad_index => self.complain(verb, "(BADINDEX)"),
            None => self.complain(verb, "(MISSING)"),
            Some(argument) => {
                self.next += 1;
                self.printer.spec = spec;
                self.printer.argument(argument);
            }
        }
    }

    /// Reads everything between the `%` and the verb.
    fn spec(&mut self) -> Spec {
        let mut spec = self.flags();
        let mut after_index = self.index();
        if self.eat(b'*') {
            let width = self.star("%!(BADWIDTH)", |_| true).unwrap_or(0);
            (spec.width, spec.minus, after_index) = (width.unsigned_abs() as usize, spec.minus || width < 0, false);
        } else if let Some(width) = take_number(&mut self.rest) {
            spec.width = width;
            self.bad_index |= after_index;
        }
        if self.rest.len() > 1 && self.eat(b'.') {
            self.bad_index |= after_index;
            after_index = self.index();
            if self.eat(b'*') {
                spec.precision =
                    self.star("%!(BADPREC)", |precision| precision >= 0).map(|precision| precision as usize);
                after_index = false;
            } else {
                spec.precision = take_number(&mut self.rest).or(Some(0));
            }
        }
        if !after_index {
            self.index();
        }
        spec
    }

    fn flags(&mut self) -> Spec {
        let mut spec = Spec::default();
        while let [flag, rest @ ..] = self.rest {
            match flag {
                b'#' => spec.sharp = true,
                b'0' => spec.zero = true,
                b'+' => spec.plus = true,
                b'-' => spec.minus = true,
                b' ' => spec.space = true,
                _ => break,
            }
            self.rest = rest;
        }
        spec
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.rest.split_off_first().is_some()
    }

    /// Reads an index such as `[2]`, and tells whether a well-formed one was there.
    fn index(&mut self) -> bool {
        if !self.eat(b'[') {
            return false;
        }
        self.indexed = true;
        let mut position = None;
        if let Some(length) = memchr::memchr(b']', self.rest).filter(|_| self.rest.len() > 1) {
            let mut digits = &self.rest[..length];
            position = take_number(&mut digits).filter(|_| digits.is_empty());
            self.rest = &self.rest[length + 1..];
        }
        match position.filter(|position| (1..=self.arguments.len()).contains(position)) {
            Some(position) => self.next = position - 1,
            None => self.bad_index = true,
        }
        position.is_some()
    }

    /// Takes a width or precision from the arguments.
    fn star(&mut self, complaint: &str, allowed: fn(i128) -> bool) -> Option<i128> {
        let argument = self.arguments.get(self.next);
        self.next += usize::from(argument.is_some());
        let number = argument.and_then(Value::as_integer).filter(|&n| n.abs() <= MAX_NUMBER as i128 && allowed(n));
        if number.is_none() {
            self.printer.out.extend(complaint.bytes());
        }
        number
    }

    fn complain(&mut self, verb: char, complaint: &str) {
        self.printer.out.extend(b"%!");
        push_char(self.printer.out, verb);
        self.printer.out.extend(complaint.bytes());
    }

    fn extra_arguments(&mut self) {
        self.printer.spec = Spec { verb: 'v', ..Spec::default() };
        for (index, argument) in self.arguments[self.next..].iter().enumerate() {
            _ = write!(self.printer.out, "{}{}", if index == 0 { "%!(EXTRA " } else { ", " }, argument.type_name());
            if !argument.is_nil() {
                self.printer.out.push(b'=');
                self.printer.argument(argument);
            }
        }
        self.printer.out.push(b')');
    }
}

/// Takes leading digits. A number that is far too large takes all the text with it.
fn take_number(text: &mut &[u8]) -> Option<usize> {
    let mut number = None;
    while let [digit @ b'0'..=b'9', rest @ ..] = *text {
        if number > Some(MAX_NUMBER) {
            *text = &[];
            return None;
        }
        number = Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0'));
        *text = rest;
    }
    number
}
