//! The text around the YAML: its encoding, its characters, and excerpts for errors.

use std::borrow::Cow;
use std::fmt::Write;

use crate::{Error, ErrorKind, Position};

const LINES_BEFORE: usize = 3;
const LINES_AFTER: usize = 2;
const EXCERPT_WIDTH: usize = 160;

/// A file's bytes as text. YAML is UTF-8 unless it starts with a UTF-16 byte order mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let (units, to_unit): (_, fn([u8; 2]) -> u16) = match bytes {
        [0xFF, 0xFE, rest @ ..] => (rest.as_chunks(), u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => (rest.as_chunks(), u16::from_be_bytes),
        _ => {
            return str::from_utf8(bytes).map(Cow::Borrowed).map_err(|error| {
                ErrorKind::Encoding.at(Position::after(&String::from_utf8_lossy(&bytes[..error.valid_up_to()])))
            });
        }
    };
    let text = char::decode_utf16(units.0.iter().copied().map(to_unit)).collect::<Result<String, _>>();
    text.ok().filter(|_| units.1.is_empty()).map(Cow::Owned).ok_or(ErrorKind::Encoding.at(Position::START))
}

/// Refuses the characters that YAML forbids everywhere, comments included.
pub(crate) fn check_characters(text: &str) -> Result<(), Error> {
    // Branch-free, so that it is vectorised. 0xC2 and 0xEF begin the forbidden characters beyond ASCII.
    let suspect =
        |b: u8| (b < 0x20) & (b != b'\n') & (b != b'\r') & (b != b'\t') | (b == 0x7F) | (b == 0xC2) | (b == 0xEF);
    if !text.bytes().fold(false, |found, byte| found | suspect(byte)) {
        return Ok(());
    }
    let forbidden =
        |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}') || matches!(c, '\u{FFFE}' | '\u{FFFF}');
    match text.char_indices().find(|&(_, c)| forbidden(c)) {
        Some((at, c)) => Err(ErrorKind::ControlCharacter(c).at(Position::after(&text[..at]))),
        None => Ok(()),
    }
}

/// The numbered lines around a position, with a caret under it and no final newline.
pub fn excerpt(text: &str, position: Position) -> String {
    let first = position.line.saturating_sub(LINES_BEFORE).max(1);
    let last = position.line.saturating_add(LINES_AFTER);
    let gutter = last.to_string().len();
    let column = position.column.saturating_sub(1);
    let hidden = column.saturating_sub(EXCERPT_WIDTH * 3 / 4);
    let mut out = String::new();
    for (number, line) in (1..=last).zip(text.lines()).skip(first - 1) {
        let visible = |c: char| if c.is_control() { ' ' } else { c };
        let shown: String = line.chars().skip(hidden).take(EXCERPT_WIDTH).map(visible).collect();
        let _ = writeln!(out, "{}", format!("{number:>gutter$} | {shown}").trim_end());
        if number == position.line {
            let _ = writeln!(out, "{:gutter$} | {:indent$}^", "", "", indent = column - hidden);
        }
    }
    out.pop();
    out
}
