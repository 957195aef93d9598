//! Floating-point numbers as Go's `strconv` writes them.

use std::io::Write;

/// A float has no more significant decimals than this, so any further ones are zeros.
const EXACT_DIGITS: usize = 1100;

/// The notations of `%e`, `%f` and `%g`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FloatStyle {
    Exponent,
    Fixed,
    General,
}

/// Writes a finite number. Without a precision it has the fewest digits that identify it.
pub(crate) fn write_float(out: &mut Vec<u8>, number: f64, style: FloatStyle, precision: Option<usize>) {
    if number.is_sign_negative() {
        out.push(b'-');
    }
    let number = number.abs();
    match (style, precision) {
        (FloatStyle::General | FloatStyle::Fixed, None) if number < 1e6 && number.fract() == 0.0 => {
            _ = write!(out, "{}", number as u32)
        }
        (FloatStyle::Fixed, None) => {
            let (digits, exponent) = significant_digits(number, None);
            write_positional(out, &digits, exponent);
        }
        (FloatStyle::Fixed, Some(decimals)) => {
            _ = write!(out, "{number:.*}", decimals.min(EXACT_DIGITS));
            out.resize(out.len() + decimals.saturating_sub(EXACT_DIGITS), b'0');
        }
        (FloatStyle::Exponent, _) => {
            let (mut digits, exponent) = significant_digits(number, precision);
            digits.resize(precision.map_or(digits.len(), |decimals| decimals + 1), b'0');
            write_scientific(out, &digits, exponent);
        }
        (FloatStyle::General, _) => {
            let precision = precision.map(|digits| digits.max(1));
            let (digits, exponent) = significant_digits(number, precision.map(|digits| digits - 1));
            if (-4..precision.unwrap_or(6) as i64).contains(&exponent) {
                write_positional(out, &digits, exponent);
            } else {
                write_scientific(out, &digits, exponent);
            }
        }
    }
}

/// The digits of a number that is not negative, without zeros at the end, and the power of ten of the first.
pub(crate) fn significant_digits(number: f64, decimals: Option<usize>) -> (Vec<u8>, i64) {
    let text = decimals.map_or_else(|| shortest(number), |count| format!("{number:.*e}", count.min(EXACT_DIGITS)));
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let mut digits: Vec<u8> = mantissa.trim_end_matches('0').bytes().filter(u8::is_ascii_digit).collect();
    digits.resize(digits.len().max(1), b'0');
    (digits, exponent.parse().unwrap_or(0))
}

/// Of two equally near shortest forms Rust takes the larger and Go the even one, as Rust does at a fixed precision.
fn shortest(number: f64) -> String {
    let text = format!("{number:e}");
    let decimals = text.find('e').unwrap_or(0).saturating_sub(2);
    let even = (decimals >= 14).then(|| format!("{number:.decimals$e}"));
    even.filter(|even| even.parse() == Ok(number)).unwrap_or(text)
}

fn write_scientific(out: &mut Vec<u8>, digits: &[u8], exponent: i64) {
    write_positional(out, digits, 0);
    _ = write!(out, "e{exponent:+03}");
}

fn write_positional(out: &mut Vec<u8>, digits: &[u8], exponent: i64) {
    let Ok(whole) = usize::try_from(exponent).map(|exponent| exponent + 1) else {
        out.extend(b"0.");
        out.resize(out.len() + exponent.unsigned_abs() as usize - 1, b'0');
        return out.extend(digits);
    };
    out.extend(digits.iter().chain(std::iter::repeat(&b'0')).take(whole));
    if digits.len() > whole {
        out.push(b'.');
        out.extend(&digits[whole..]);
    }
}

/// The integer and the power of two whose product is the number's magnitude.
fn binary_parts(number: f64) -> (u64, i64) {
    let (fraction, exponent) = (number.to_bits() & ((1 << 52) - 1), (number.abs().to_bits() >> 52) as i64);
    if exponent == 0 { (fraction, -1074) } else { (fraction | 1 << 52, exponent - 1075) }
}

/// `%b`, without the sign.
pub(super) fn write_binary(out: &mut Vec<u8>, number: f64) {
    let (mantissa, exponent) = binary_parts(number);
    _ = write!(out, "{mantissa}p{exponent:+}");
}

/// `%x`, without the sign.
pub(super) fn write_hexadecimal(out: &mut Vec<u8>, number: f64, precision: Option<usize>) {
    const DIGITS: usize = 13;
    let (mut mantissa, mut exponent) = binary_parts(number);
    let shift = mantissa.leading_zeros() - 11;
    (mantissa, exponent) = if mantissa == 0 { (0, 0) } else { (mantissa << shift, exponent + 52 - i64::from(shift)) };
    if let Some(kept) = precision.filter(|&kept| kept < DIGITS) {
        let unit = 1u64 << (4 * (DIGITS - kept));
        let to_even = u64::from(mantissa & unit != 0);
        mantissa = (mantissa + unit / 2 - 1 + to_even) & !(unit - 1);
        if mantissa >> 53 != 0 {
            (mantissa, exponent) = (mantissa >> 1, exponent + 1);
        }
    }
    let mut digits = format!("{mantissa:014x}").into_bytes();
    let shortest = digits.iter().rposition(|&digit| digit != b'0').unwrap_or(0);
    digits.resize(precision.unwrap_or(shortest) + 1, b'0');
    out.extend(b"0x");
    write_positional(out, &digits, 0);
    _ = write!(out, "p{exponent:+03}");
}
