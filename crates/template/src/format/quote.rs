//! Go's quoted strings.

use std::io::Write;

use crate::literal::CONTROL_ESCAPES;
use crate::text::{characters, is_printable, push_char};

/// Writes `text` between `quote`s, escaping what is not printable, or with `ascii` all that is not ASCII.
pub(crate) fn write_quoted(out: &mut Vec<u8>, text: &[u8], quote: u8, ascii: bool) {
    out.reserve(text.len() + 2);
    out.push(quote);
    let plain = text.iter().take_while(|&&byte| matches!(byte, b' '..=b'~') && byte != quote && byte != b'\\').count();
    out.extend_from_slice(&text[..plain]);
    for (character, bytes) in characters(&text[plain..]) {
        match *bytes {
            [byte] if byte == quote || byte == b'\\' => out.extend([b'\\', byte]),
            [byte @ b' '..=b'~'] => out.push(byte),
            [byte @ 7..=13] => out.extend([b'\\', CONTROL_ESCAPES[usize::from(byte - 7)]]),
            [byte] => _ = write!(out, "\\x{byte:02x}"),
            _ if !ascii && is_printable(character) => push_char(out, character),
            [_, _, _, _] => _ = write!(out, "\\U{:08x}", u32::from(character)),
            _ => _ = write!(out, "\\u{:04x}", u32::from(character)),
        }
    }
    out.push(quote);
}

/// Whether `text` can stand between backquotes as it is.
pub(super) fn can_backquote(text: &[u8]) -> bool {
    let needs_escape =
        |character: char| character.is_ascii_control() && character != '\t' || matches!(character, '`' | '\u{feff}');
    std::str::from_utf8(text).is_ok_and(|text| !text.contains(needs_escape))
}
