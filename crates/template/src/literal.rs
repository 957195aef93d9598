//! Go's notation for numbers and quoted strings, in templates and in the strings that functions convert.

use std::borrow::Cow;

use crate::text::push_char;

/// An integer with an optional sign, a base prefix (`0x`, `0o`, `0b` or `0`) and underscores.
pub(crate) fn parse_integer(text: &str) -> Option<i128> {
    let text = without_underscores(text)?;
    let (negative, unsigned) = split_sign(&text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Some(if negative { -magnitude } else { magnitude })
}

/// A decimal or hexadecimal float, `inf` or `nan`. Numbers too large to hold are refused.
pub(crate) fn parse_float(text: &str) -> Option<f64> {
    let text = without_underscores(text)?;
    let (negative, unsigned) = split_sign(&text);
    match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => parse_hex_float(&unsigned[2..]).map(|n| if negative { -n } else { n }),
        [b'i' | b'I', ..] => return text.parse().ok(),
        [b'n' | b'N', ..] if unsigned.len() == text.len() => return text.parse().ok(),
        _ => text.parse().ok(),
    }
    .filter(|number| number.is_finite())
}

fn parse_hex_float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok().filter(|_| !whole.starts_with('+'))?;
    let exponent = f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64;
    // Two halves, because the whole power of two may be out of range when the product is not.
    let half = (exponent / 2.0).floor();
    Some(digits as f64 * half.exp2() * (exponent - half).exp2())
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

/// An underscore may stand between digits, or after a base prefix.
fn without_underscores(text: &str) -> Option<Cow<'_, str>> {
    if !text.contains('_') {
        return Some(text.into());
    }
    let bytes = split_sign(text).1.as_bytes();
    let prefix = if let [b'0', base, ..] = bytes { base.to_ascii_lowercase() } else { 0 };
    let is_digit =
        |at: usize| bytes.get(at).is_some_and(|&b| char::from(b).is_digit(if prefix == b'x' { 16 } else { 10 }));
    let follows_digit = |at: usize| at > 0 && (is_digit(at - 1) || at == 2 && b"box".contains(&prefix));
    memchr::memchr_iter(b'_', bytes)
        .all(|at| follows_digit(at) && is_digit(at + 1))
        .then(|| text.replace('_', "").into())
}

/// The string that the inside of a double-quoted literal stands for.
pub(crate) fn unescape_string(mut body: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(body.len());
    while !body.is_empty() {
        match next_unit(&mut body, b'"')? {
            Unit::Byte(byte) => out.push(byte),
            Unit::Char(character) => push_char(&mut out, character),
        }
    }
    Some(out)
}

/// The code point that the inside of a single-quoted literal stands for.
pub(crate) fn unescape_char(mut body: &[u8]) -> Option<u32> {
    let code = match next_unit(&mut body, b'\'')? {
        Unit::Byte(byte) => byte.into(),
        Unit::Char(character) => character.into(),
    };
    body.is_empty().then_some(code)
}

enum Unit {
    Byte(u8),
    Char(char),
}

fn next_unit(body: &mut &[u8], quote: u8) -> Option<Unit> {
    let text = *body;
    let number = |digits: std::ops::Range<usize>, radix| {
        text.get(digits)?.iter().try_fold(0, |sum: u32, &b| Some(sum * radix + char::from(b).to_digit(radix)?))
    };
    let (unit, length) = match *text {
        [b'\\', b'x', ..] => (Unit::Byte(number(2..4, 16)? as u8), 4),
        [b'\\', b'0'..=b'7', ..] => (Unit::Byte(number(1..4, 8)?.try_into().ok()?), 4),
        [b'\\', b'u', ..] => (Unit::Char(char::from_u32(number(2..6, 16)?)?), 6),
        [b'\\', b'U', ..] => (Unit::Char(char::from_u32(number(2..10, 16)?)?), 10),
        [b'\\', escaped, ..] if escaped == quote || escaped == b'\\' => (Unit::Byte(escaped), 2),
        [b'\\', letter, ..] => (Unit::Byte(7 + CONTROL_ESCAPES.iter().position(|&known| known == letter)? as u8), 2),
        _ => crate::text::characters(text).next().map(|(character, bytes)| (Unit::Char(character), bytes.len()))?,
    };
    *body = &text[length..];
    Some(unit)
}

/// The letters that stand for the bytes 7 to 13.
pub(crate) const CONTROL_ESCAPES: &[u8; 7] = b"abtnvfr";
