//! Which type a scalar's text stands for, by the YAML 1.1 rules that Kubernetes kept.

use std::borrow::Cow;

use base64::Engine;

use crate::events::{Scalar, Typing};
use crate::{Data, ErrorKind};

pub(crate) fn read(Scalar { text, typing }: Scalar<'_>) -> Result<Data<'_>, ErrorKind> {
    match typing {
        Typing::Inferred => Ok(infer(&text).unwrap_or(Data::String(text))),
        Typing::String => Ok(Data::String(text)),
        Typing::Tagged(tag) => read_tagged(text, &tag).ok_or_else(|| ErrorKind::TagMismatch(tag.into())),
    }
}

fn read_tagged<'a>(text: Cow<'a, str>, tag: &str) -> Option<Data<'a>> {
    match (tag, infer(&text)) {
        ("null", Some(data @ Data::Null))
        | ("bool", Some(data @ Data::Bool(_)))
        | ("int", Some(data @ (Data::Int(_) | Data::Uint(_))))
        | ("float", Some(data @ Data::Float(_))) => Some(data),
        ("float", Some(Data::Int(value))) => Some(Data::Float(value as f64)),
        ("null" | "bool" | "int" | "float", _) => None,
        ("timestamp", _) => is_timestamp(&text).then_some(Data::String(text)),
        ("binary", _) => {
            let bytes = base64::engine::general_purpose::STANDARD.decode(text.replace(['\n', '\r'], "")).ok()?;
            Some(Data::String(String::from_utf8_lossy(&bytes).into_owned().into()))
        }
        _ => Some(Data::String(text)),
    }
}

/// The value of an unquoted scalar, unless that is a string.
pub(crate) fn infer(text: &str) -> Option<Data<'static>> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Data::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Some(Data::Bool(true)),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Some(Data::Bool(false)),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) => number(text),
        _ => None,
    }
}

fn number(text: &str) -> Option<Data<'static>> {
    match text {
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => return Some(Data::Float(f64::INFINITY)),
        "-.inf" | "-.Inf" | "-.INF" => return Some(Data::Float(f64::NEG_INFINITY)),
        ".nan" | ".NaN" | ".NAN" => return Some(Data::Float(f64::NAN)),
        _ => {}
    }
    if !text.contains('_') {
        return integer(text).or_else(|| float(text));
    }
    // Underscores may stand anywhere, except in a number that starts with its point: there, only between digits.
    let between_digits = |(at, _): (usize, &str)| {
        text[..at].ends_with(|c: char| c.is_ascii_digit()) && text[at + 1..].starts_with(|c: char| c.is_ascii_digit())
    };
    if text.starts_with('.') && !text.match_indices('_').all(between_digits) {
        return None;
    }
    let digits = text.replace('_', "");
    integer(&digits).or_else(|| float(&digits))
}

fn integer(text: &str) -> Option<Data<'static>> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let signed = unsigned.len() < text.len();
    let (radix, digits) = match unsigned.as_bytes() {
        // Binary alone may carry its sign after the prefix.
        [b'0', b'b', b'+' | b'-', ..] if !signed => return i64::from_str_radix(&text[2..], 2).ok().map(Data::Int),
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    let value = if text.starts_with('-') { -i128::from(magnitude) } else { i128::from(magnitude) };
    i64::try_from(value).ok().map(Data::Int).or((!signed).then_some(Data::Uint(magnitude)))
}

fn float(text: &str) -> Option<Data<'static>> {
    // Rust's grammar is YAML's plus the words for infinity and NaN. Those, and overflow, leave a string.
    text.parse().ok().filter(|value: &f64| value.is_finite()).map(Data::Float)
}

/// Whether a reader could take this string for something else if it were not quoted.
pub(crate) fn looks_typed(text: &str) -> bool {
    infer(text).is_some() || is_timestamp(text) || is_sexagesimal(text)
}

/// YAML 1.1's base-60 numbers, such as `1:30`. They are read as strings but still written in quotes.
fn is_sexagesimal(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let Some((first, rest)) = whole.split_once(':') else { return false };
    let digits = |part: &str| part.bytes().all(|b| b.is_ascii_digit() || b == b'_');
    let below_sixty = |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    digits(first) && digits(fraction) && rest.split(':').all(below_sixty)
}

/// A date, alone or with a time: `T` before a time with a zone, spaces before one without.
fn is_timestamp(text: &str) -> bool {
    if text.as_bytes().get(4) != Some(&b'-') {
        return false;
    }
    let (date, rest) = text.split_at(text.find(['T', 't', ' ']).unwrap_or(text.len()));
    is_date(date)
        && match rest.strip_prefix(['T', 't']) {
            Some(zoned) => zoned.find(['Z', '+', '-']).is_some_and(|at| is_time(&zoned[..at]) && is_zone(&zoned[at..])),
            None => rest.is_empty() || is_time(rest.trim_start_matches(' ')),
        }
}

/// Exactly `N` numbers with a separator between them, each with a count of digits in its range.
fn fields<const N: usize>(text: &str, separator: char, widths: [(usize, usize); N]) -> Option<[u32; N]> {
    let mut parts = text.split(separator);
    let mut values = [0; N];
    for (value, (least, most)) in values.iter_mut().zip(widths) {
        let part = parts.next().filter(|part| (least..=most).contains(&part.len()) && !part.starts_with('+'))?;
        *value = part.parse().ok()?;
    }
    parts.next().is_none().then_some(values)
}

fn is_date(text: &str) -> bool {
    fields(text, '-', [(4, 4), (1, 2), (1, 2)]).is_some_and(|[year, month, day]| {
        let days = match month {
            2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
            2 => 28,
            4 | 6 | 9 | 11 => 30,
            1..=12 => 31,
            _ => 0,
        };
        (1..=days).contains(&day)
    })
}

fn is_time(text: &str) -> bool {
    let (clock, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    !fraction.is_empty()
        && fraction.bytes().all(|b| b.is_ascii_digit())
        && fields(clock, ':', [(1, 2); 3]).is_some_and(|[hour, minute, second]| hour < 24 && minute < 60 && second < 60)
}

fn is_zone(text: &str) -> bool {
    let offset = text.strip_prefix(['+', '-']).and_then(|offset| fields(offset, ':', [(2, 2); 2]));
    text == "Z" || offset.is_some_and(|[hours, minutes]| hours <= 24 && minutes <= 60)
}

/// A number in its shortest form, with an exponent from a million up and below a ten-thousandth.
pub fn format_float(value: f64) -> String {
    shortest(value, &value.to_string(), &format!("{value:e}"))
}

pub(crate) fn format_single(value: f32) -> String {
    shortest(value.into(), &value.to_string(), &format!("{value:e}"))
}

fn shortest(value: f64, decimal: &str, scientific: &str) -> String {
    let parts = scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    match parts {
        Some((_, -4..=5)) => decimal.into(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None if value.is_nan() => ".nan".into(),
        None if value > 0.0 => ".inf".into(),
        None => "-.inf".into(),
    }
}
