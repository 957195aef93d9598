//! The words, literals and delimiters inside an action.

use bstr::ByteSlice;

use super::Parser;
use crate::literal::{parse_float, parse_integer, unescape_char, unescape_string};
use crate::program::{Notation, Number, TermKind};
use crate::{Error, Result, Str, text};

#[inline]
pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

impl<'a> Parser<'a> {
    #[inline]
    pub(super) fn rest(&self) -> &'a [u8] {
        &self.source[self.at..]
    }

    /// The next byte, or zero at the end.
    #[inline]
    pub(super) fn peek(&self) -> u8 {
        self.source.get(self.at).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected.as_bytes());
        self.at += if found { expected.len() } else { 0 };
        found
    }

    fn eat_one_of(&mut self, bytes: &[u8]) -> bool {
        let found = bytes.contains(&self.peek());
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn is_closing(&self, text: &[u8]) -> bool {
        let close = self.syntax.close.as_bytes();
        text.first() == close.first() && text.len() >= close.len() && text.iter().zip(close).all(|(a, b)| a == b)
    }

    /// The length of the closing delimiter, with its trim marker, if that comes next.
    #[inline]
    pub(super) fn closing_length(&self) -> Option<usize> {
        match self.rest() {
            [space, b'-', rest @ ..] if is_space(*space) && self.is_closing(rest) => Some(self.syntax.close.len() + 2),
            rest => self.is_closing(rest).then_some(self.syntax.close.len()),
        }
    }

    /// Skips white space, except that of a trim marker, and tells whether there was any.
    #[inline]
    pub(super) fn skip_space(&mut self) -> bool {
        let start = self.at;
        while is_space(self.peek()) && self.closing_length().is_none() {
            self.at += 1;
        }
        self.at > start
    }

    pub(super) fn close_action(&mut self, context: &str) -> Result<()> {
        self.skip_space();
        let length = self.closing_length().ok_or_else(|| self.unexpected(context))?;
        self.at += length;
        if length > self.syntax.close.len() {
            self.at += self.rest().iter().take_while(|&&byte| is_space(byte)).count();
        }
        Ok(())
    }

    #[cold]
    pub(super) fn unexpected(&self, context: &str) -> Error {
        match self.rest().chars().next() {
            None => self.error("unclosed action"),
            Some(_) if self.closing_length().is_some() => self.error(format!("unexpected end of {context}")),
            Some(character) => self.error(format!("unexpected {character:?} in {context}")),
        }
    }

    /// Takes letters, digits and underscores, of which there may be none.
    #[inline]
    pub(super) fn word(&mut self) -> &'a [u8] {
        let rest = self.rest();
        let mut length = rest.iter().take_while(|&&byte| IS_WORD_BYTE[usize::from(byte)]).count();
        if rest.get(length).is_some_and(|byte| !byte.is_ascii()) {
            let letters =
                text::characters(rest).take_while(|&(c, _)| c == '_' || text::is_letter(c) || text::is_digit(c));
            length = letters.map(|(_, bytes)| bytes.len()).sum();
        }
        self.at += length;
        &rest[..length]
    }

    /// Whether what follows may end a word.
    #[inline]
    pub(super) fn is_at_word_end(&self) -> bool {
        let next = self.peek();
        is_space(next) || matches!(next, b'.' | b',' | b'|' | b':' | b')' | b'(') || self.is_closing(self.rest())
    }

    /// Not for looking ahead: an error counts every line before it.
    #[inline]
    pub(super) fn end_word(&self) -> Result<()> {
        if self.is_at_word_end() { Ok(()) } else { Err(self.unexpected("a name")) }
    }

    /// Takes `$` and the name after it.
    pub(super) fn variable_name(&mut self) -> Result<&'a [u8]> {
        let start = self.at;
        self.at += 1;
        self.word();
        self.end_word()?;
        Ok(&self.source[start..self.at])
    }

    /// Takes a string in double quotes or backquotes.
    pub(super) fn string(&mut self) -> Result<TermKind> {
        let start = self.at;
        let raw = self.peek() == b'`';
        let (body, escaped) = if raw { self.raw_string()? } else { self.quoted()? };
        let value = match (raw, escaped) {
            (_, false) if body.len() <= Str::INLINE => return Ok(TermKind::ShortString),
            (_, false) => body.into(),
            (true, _) => body.replace("\r", "").into(),
            (false, _) => {
                unescape_string(body).ok_or_else(|| self.error_since(start, "invalid escape in a string"))?.into()
            }
        };
        self.program.strings.push(value);
        Ok(TermKind::StoredString(self.program.strings.len() as u32 - 1))
    }

    /// What stands between backquotes, and whether it has carriage returns, which Go drops.
    fn raw_string(&mut self) -> Result<(&'a [u8], bool)> {
        let rest = &self.rest()[1..];
        let length = rest.find_byte(b'`').ok_or_else(|| self.error("unterminated raw quoted string"))?;
        self.at += length + 2;
        Ok((&rest[..length], rest[..length].contains(&b'\r')))
    }

    /// What stands between quotes, and whether it needs decoding.
    fn quoted(&mut self) -> Result<(&'a [u8], bool)> {
        let (quote, rest) = (self.peek(), &self.rest()[1..]);
        let (mut length, mut escaped) = (0, false);
        loop {
            match rest.get(length) {
                None | Some(b'\n') => return Err(self.error("unterminated quoted string")),
                Some(&byte) if byte == quote => break,
                Some(b'\\') => (length, escaped) = (length + 2, true),
                Some(byte) => (length, escaped) = (length + 1, escaped || !byte.is_ascii()),
            }
        }
        self.at += length + 2;
        Ok((&rest[..length], escaped))
    }

    pub(super) fn character(&mut self) -> Result<TermKind> {
        let start = self.at;
        let code = unescape_char(self.quoted()?.0);
        code.map(|code| TermKind::SmallInt(code as i32))
            .ok_or_else(|| self.error_since(start, "malformed character constant"))
    }

    pub(super) fn number(&mut self) -> Result<TermKind> {
        let start = self.at;
        self.skip_number();
        let split = self.at - start;
        if matches!(self.peek(), b'+' | b'-') {
            self.skip_number();
        }
        self.word();
        let text = self.source[start..self.at].to_str_lossy();
        let number =
            read_number(&text, split).ok_or_else(|| self.error_since(start, format!("bad number {text:?}")))?;
        if let (Notation::Integer, Some(Ok(small))) = (number.notation, number.integer.map(i32::try_from)) {
            return Ok(TermKind::SmallInt(small));
        }
        self.program.numbers.push(number);
        Ok(TermKind::Number(self.program.numbers.len() as u32 - 1))
    }

    fn skip_number(&mut self) {
        const DECIMAL: &[u8] = b"0123456789_";
        self.eat_one_of(b"+-");
        let prefix = if self.eat("0") && self.eat_one_of(b"xXoObB") { self.source[self.at - 1] } else { 0 };
        let (digits, exponent): (&[u8], &[u8]) =
            if matches!(prefix, b'x' | b'X') { (b"0123456789abcdefABCDEF_", b"pP") } else { (DECIMAL, b"eE") };
        while self.eat_one_of(digits) {}
        if self.eat(".") {
            while self.eat_one_of(digits) {}
        }
        if self.eat_one_of(exponent) {
            self.eat_one_of(b"+-");
            while self.eat_one_of(DECIMAL) {}
        }
        self.eat("i");
    }
}

static IS_WORD_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
        byte += 1;
    }
    table
};

/// Reads a constant whose second part, if it is a sum such as `1+2i`, begins at `split`.
fn read_number(text: &str, split: usize) -> Option<Number> {
    let finite = |text: &str| parse_float(text).filter(|number| number.is_finite());
    let whole = |real: f64| (real.fract() == 0.0 && real.abs() < i64::MAX as f64).then_some(real as i64);
    if let Some(parts) = text.strip_suffix('i') {
        let (real, imaginary) = match parts.split_at_checked(split) {
            Some((real, imaginary)) => (finite(real)?, finite(imaginary)?),
            None => (0.0, finite(parts)?),
        };
        let integer = whole(real).filter(|_| imaginary == 0.0);
        return Some(Number { real, imaginary, integer, notation: Notation::Complex });
    }
    if let Some(integer) = parse_integer(text).filter(|&integer| integer >= i64::MIN.into()) {
        let (real, integer) = (integer as f64, integer.try_into().ok());
        return Some(Number { real, imaginary: 0.0, integer, notation: Notation::Integer });
    }
    let real = finite(text).filter(|_| text.contains(['.', 'e', 'E', 'p', 'P']))?;
    Some(Number { real, imaginary: 0.0, integer: whole(real), notation: Notation::Float })
}
