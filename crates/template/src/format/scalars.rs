//! The verbs for booleans, numbers and strings. Each method tells whether it knew the verb.

use std::io::Write;

use super::float::{write_binary, write_hexadecimal};
use super::quote::can_backquote;
use super::{FloatStyle, Printer, Spec, write_float, write_quoted};
use crate::text::{characters, is_printable};

impl Printer<'_> {
    pub(super) fn boolean(&mut self, value: bool) -> bool {
        let known = matches!(self.spec.verb, 't' | 'v');
        if known {
            self.padded(if value { b"true" } else { b"false" });
        }
        known
    }

    pub(super) fn unsigned(&mut self, number: u64) -> bool {
        if self.spec.go_syntax {
            self.digits(false, "0x", format!("{number:x}"));
            return true;
        }
        self.integer(false, number)
    }

    pub(super) fn integer(&mut self, negative: bool, magnitude: u64) -> bool {
        let Spec { verb, sharp, plus, .. } = self.spec;
        let bits = if negative { magnitude.wrapping_neg() } else { magnitude };
        let code_point = u32::try_from(bits).ok().and_then(char::from_u32);
        let character = || code_point.unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        let marked = |prefix| if sharp { prefix } else { "" };
        match verb {
            'v' | 'd' => self.digits(negative, "", magnitude.to_string()),
            'b' => self.digits(negative, marked("0b"), format!("{magnitude:b}")),
            'o' => self.digits(negative, "", format!("{magnitude:o}")),
            'O' => self.digits(negative, "0o", format!("{magnitude:o}")),
            'x' => self.digits(negative, marked("0x"), format!("{magnitude:x}")),
            'X' => self.digits(negative, marked("0X"), format!("{magnitude:X}")),
            'c' => self.padded(character().as_bytes()),
            'q' => self.quoted(character().as_bytes(), b'\'', plus),
            'U' => {
                let mut text = format!("U+{}", zero_filled(format!("{bits:04X}"), self.spec.precision.unwrap_or(0)));
                text.extend(code_point.filter(|&c| sharp && is_printable(c)).map(|c| format!(" '{c}'")));
                self.padded_with(b' ', text.as_bytes());
            }
            _ => return false,
        }
        true
    }

    fn digits(&mut self, negative: bool, prefix: &str, digits: String) {
        let sign = self.sign(negative);
        let digits = match self.spec.precision {
            Some(0) if digits == "0" => return self.padded_with(b' ', b""),
            Some(precision) => zero_filled(digits, precision),
            None if self.spec.zero => zero_filled(digits, self.spec.width.saturating_sub(sign.len())),
            None => digits,
        };
        let octal =
            if self.spec.sharp && matches!(self.spec.verb, 'o' | 'O') && !digits.starts_with('0') { "0" } else { "" };
        self.padded_with(b' ', [sign, prefix, octal, &digits].concat().as_bytes());
    }

    fn sign(&self, negative: bool) -> &'static str {
        match self.spec {
            _ if negative => "-",
            Spec { plus: true, .. } => "+",
            Spec { space: true, .. } => " ",
            _ => "",
        }
    }

    pub(super) fn float(&mut self, number: f64) -> bool {
        if !FLOAT_VERBS.contains(self.spec.verb) {
            return false;
        }
        let sign = self.sign(number.is_sign_negative() && !number.is_nan());
        if !number.is_finite() {
            let parts = if number.is_nan() { [sign, "NaN"] } else { [if sign.is_empty() { "+" } else { sign }, "Inf"] };
            self.padded_with(b' ', parts.concat().as_bytes());
            return true;
        }
        let digits = self.float_digits(number.abs());
        let zeros = if self.spec.zero { self.spec.width.saturating_sub(sign.len() + digits.len()) } else { 0 };
        self.padded_with(b' ', &[sign.as_bytes(), &b"0".repeat(zeros), &digits].concat());
        true
    }

    fn float_digits(&self, number: f64) -> Vec<u8> {
        let Spec { verb, precision, sharp, .. } = self.spec;
        let mut digits = Vec::new();
        match verb {
            'b' => write_binary(&mut digits, number),
            'x' | 'X' => write_hexadecimal(&mut digits, number, precision),
            'e' | 'E' => write_float(&mut digits, number, FloatStyle::Exponent, precision.or(Some(6))),
            'f' | 'F' => write_float(&mut digits, number, FloatStyle::Fixed, precision.or(Some(6))),
            _ => write_float(&mut digits, number, FloatStyle::General, precision),
        }
        if sharp && verb != 'b' {
            let wanted = if "vgGx".contains(verb) { precision.unwrap_or(6) } else { 0 };
            keep_point_and_zeros(&mut digits, if matches!(verb, 'x' | 'X') { b'p' } else { b'e' }, wanted);
        }
        if verb.is_ascii_uppercase() {
            digits.make_ascii_uppercase();
        }
        digits
    }

    pub(super) fn complex(&mut self, real: f64, imaginary: f64) -> bool {
        if !FLOAT_VERBS.contains(self.spec.verb) {
            return false;
        }
        self.out.push(b'(');
        self.float(real);
        let plus = std::mem::replace(&mut self.spec.plus, true);
        self.float(imaginary);
        self.spec.plus = plus;
        self.out.extend(b"i)");
        true
    }

    pub(super) fn string(&mut self, text: &[u8]) -> bool {
        match self.spec.verb {
            'v' if self.spec.go_syntax => self.quoted(self.truncated(text), b'"', false),
            'v' | 's' => self.plain_string(text),
            'q' if self.spec.sharp && can_backquote(self.truncated(text)) => {
                self.padded(&[b"`", self.truncated(text), b"`"].concat());
            }
            'q' => self.quoted(self.truncated(text), b'"', self.spec.plus),
            'x' | 'X' => self.hexadecimal(text),
            _ => return false,
        }
        true
    }

    pub(super) fn plain_string(&mut self, text: &[u8]) {
        self.padded(self.truncated(text));
    }

    fn truncated<'t>(&self, text: &'t [u8]) -> &'t [u8] {
        let length = |precision| characters(text).take(precision).map(|(_, bytes)| bytes.len()).sum();
        &text[..self.spec.precision.map_or(text.len(), length)]
    }

    fn quoted(&mut self, text: &[u8], quote: u8, ascii: bool) {
        let mut quoted = Vec::new();
        write_quoted(&mut quoted, text, quote, ascii);
        self.padded(&quoted);
    }

    fn hexadecimal(&mut self, bytes: &[u8]) {
        let Spec { sharp, space, precision, verb, .. } = self.spec;
        let mut text = Vec::new();
        for (index, byte) in bytes.iter().take(precision.unwrap_or(usize::MAX)).enumerate() {
            let gap = if space && index > 0 { " " } else { "" };
            let prefix = if sharp && (space || index == 0) { "0x" } else { "" };
            _ = write!(text, "{gap}{prefix}{byte:02x}");
        }
        if verb == 'X' {
            text.make_ascii_uppercase();
        }
        self.padded(&text);
    }
}

const FLOAT_VERBS: &str = "vbeEfFgGxX";

fn zero_filled(digits: String, length: usize) -> String {
    if digits.len() < length { "0".repeat(length - digits.len()) + &digits } else { digits }
}

/// The `#` flag: always a decimal point, and zeros up to `wanted` significant digits.
fn keep_point_and_zeros(number: &mut Vec<u8>, exponent_mark: u8, wanted: usize) {
    let exponent = number.split_off(memchr::memchr(exponent_mark, number).unwrap_or(number.len()));
    let significant = number.iter().filter(|&&byte| byte != b'.').skip_while(|&&byte| byte == b'0').count();
    let significant = significant + usize::from(number == b"0");
    if !number.contains(&b'.') {
        number.push(b'.');
    }
    number.resize(number.len() + wanted.saturating_sub(significant), b'0');
    number.extend(exponent);
}
