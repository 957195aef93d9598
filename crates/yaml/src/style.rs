//! Chooses how a string is quoted.

use crate::{Layout, scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    Single,
    Double,
    Literal,
}

pub(crate) fn choose(text: &str, layout: Layout) -> Style {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return if scalar::looks_typed(text) {
            Style::Double
        } else if is_safe_unquoted(text) {
            Style::Plain
        } else {
            Style::Single
        };
    }
    let tab_in_block = layout == Layout::Pretty && text.contains('\n');
    let mut space_before_break = false;
    let mut space_after_break = false;
    let mut previous = '\0';
    for c in text.chars() {
        if !(is_printable(c) || c == '\t' && tab_in_block) {
            return Style::Double;
        }
        space_before_break |= previous == ' ' && is_break(c);
        space_after_break |= c == ' ' && is_break(previous);
        previous = c;
    }
    if space_before_break {
        Style::Double
    } else if text.contains('\n') {
        if text.ends_with(' ') { Style::Double } else { Style::Literal }
    } else if space_after_break {
        Style::Double
    } else if is_safe_unquoted(text) && !text.contains(is_break) {
        Style::Plain
    } else {
        Style::Single
    }
}

/// Whether one line of printable text holds nothing that YAML would take for structure.
fn is_safe_unquoted(text: &str) -> bool {
    let bytes = text.as_bytes();
    let starts_badly = match bytes {
        [b'-' | b'?'] | [b'-' | b'?', b' ', ..] | [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
        [first, ..] => b" #,[]{}&*!|>'\"%@`".contains(first),
        [] => true,
    };
    !starts_badly && !text.ends_with([' ', ':']) && !bytes.windows(2).any(|pair| matches!(pair, b": " | b" #"))
}

/// Whether a character may be written without an escape. Emoji, being beyond U+FFFF, may not.
pub(crate) fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{A0}'..='\u{FEFE}' | '\u{FF00}'..='\u{FFFD}')
}

pub(crate) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}
