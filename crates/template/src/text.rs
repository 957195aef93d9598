//! Go's view of text: bytes read as UTF-8, in which each stray byte is one character.

use std::iter;

use unicode_general_category::{GeneralCategory as Category, get_general_category};

/// Each character with the bytes it came from.
pub(crate) fn characters(mut text: &[u8]) -> impl Iterator<Item = (char, &[u8])> {
    iter::from_fn(move || {
        let (character, length) = match (*text.first()?, bstr::decode_utf8(text)) {
            (byte, _) if byte.is_ascii() => (char::from(byte), 1),
            (_, (Some(character), length)) => (character, length),
            (_, (None, _)) => (char::REPLACEMENT_CHARACTER, 1),
        };
        let (bytes, rest) = text.split_at(length);
        text = rest;
        Some((character, bytes))
    })
}

pub(crate) fn chars(text: &[u8]) -> impl Iterator<Item = char> {
    characters(text).map(|(character, _)| character)
}

#[inline]
pub(crate) fn push_char(out: &mut Vec<u8>, character: char) {
    if character.is_ascii() {
        out.push(character as u8);
    } else {
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

pub(crate) fn is_letter(character: char) -> bool {
    get_general_category(character).abbreviation().starts_with('L')
}

pub(crate) fn is_digit(character: char) -> bool {
    get_general_category(character) == Category::DecimalNumber
}

pub(crate) fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~') || !get_general_category(character).abbreviation().starts_with(['C', 'Z'])
}

/// Go maps one character to one, so `ß` has no upper case.
pub(crate) fn to_upper(character: char) -> char {
    let mut upper = character.to_uppercase();
    if upper.len() == 1 { upper.next().unwrap_or(character) } else { character }
}

pub(crate) fn to_lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

/// Removes the `<no value>` that missing values print, as Helm does from whatever it renders.
pub fn erase_no_value(text: Vec<u8>) -> Vec<u8> {
    use bstr::ByteSlice;
    if memchr::memchr(b'<', &text).is_some() { text.replace(NO_VALUE, "") } else { text }
}

pub(crate) const NO_VALUE: &str = "<no value>";
