//! Functions on letters and words: case, wrapping and abbreviation.

use bstr::ByteSlice;
use unicode_general_category::get_general_category;

use crate::Param::{Int, Str};
use crate::text::{chars, is_digit, is_letter, to_lower, to_upper};
use crate::{Args, Function, Renderer, Result, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("upper", &[Str], |r, args| map_letters(r, args, |_, letter| to_upper(letter))),
    Function::new("lower", &[Str], |r, args| map_letters(r, args, |_, letter| to_lower(letter))),
    Function::new("title", &[Str], |r, args| {
        map_letters(r, args, |before, letter| if is_separator(before) { to_upper(letter) } else { letter })
    }),
    Function::new("untitle", &[Str], |r, args| {
        map_letters(r, args, |before, letter| if before.is_whitespace() { to_lower(letter) } else { letter })
    }),
    Function::new("swapcase", &[Str], |r, args| {
        map_letters(r, args, |_, letter| if letter.is_lowercase() { to_upper(letter) } else { to_lower(letter) })
    }),
    Function::new("camelcase", &[Str], |r, args| Ok(pascal_case(&letters(r, args)?).into())),
    Function::new("snakecase", &[Str], |r, args| Ok(connected_case(&letters(r, args)?, '_').into())),
    Function::new("kebabcase", &[Str], |r, args| Ok(connected_case(&letters(r, args)?, '-').into())),
    // These two take each byte for a character, as Sprig does.
    Function::new("nospace", &[Str], |_, args| {
        let has_space = args.str(0).iter().any(is_space_byte);
        Ok(if has_space { latin1(args.str(0).iter().filter(|byte| !is_space_byte(byte))) } else { args[0].clone() })
    }),
    Function::new("initials", &[Str], |_, args| Ok(latin1(args.str(0).split(is_space_byte).filter_map(<[u8]>::first)))),
    Function::new("abbrev", &[Int, Str], |_, args| Ok(abbreviate(args.str(1), 0, args.int(0)).into())),
    Function::new("abbrevboth", &[Int, Int, Str], |_, args| {
        Ok(abbreviate(args.str(2), args.int(0), args.int(1)).into())
    }),
    Function::new("wrap", &[Int, Str], |r, args| wrap(r, args.str(1), args.int(0), b"\n", false)),
    Function::new("wrapWith", &[Int, Str, Str], |r, args| wrap(r, args.str(2), args.int(0), args.str(1), true)),
];

pub(super) fn letters(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Vec<char>> {
    renderer.charge(args.str(0).len())?;
    Ok(chars(args.str(0)).collect())
}

/// Replaces each character, given the one before it.
fn map_letters(renderer: &mut Renderer<'_>, args: Args<'_>, map: fn(char, char) -> char) -> Result<Value> {
    renderer.charge(args.str(0).len() / 4)?;
    let mut before = ' ';
    Ok(chars(args.str(0)).map(|letter| map(std::mem::replace(&mut before, letter), letter)).collect::<String>().into())
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || character.is_ascii() && !character.is_ascii_alphanumeric() && character != '_'
}

fn is_space_byte(byte: &u8) -> bool {
    char::from(*byte).is_whitespace()
}

fn latin1<'a>(bytes: impl Iterator<Item = &'a u8>) -> Value {
    bytes.copied().map(char::from).collect::<String>().into()
}

fn is_connector(character: char) -> bool {
    matches!(character, '-' | '_') || character.is_whitespace()
}

/// Capitalises each word, lowers the capitals that follow a first one, and drops one connector between words.
fn pascal_case(text: &[char]) -> String {
    let mut out = String::new();
    for run in text.chunk_by(|&a, &b| is_connector(a) == is_connector(b)) {
        if is_connector(run[0]) {
            out.extend(run);
            continue;
        }
        if !out.chars().all(is_connector) {
            out.pop();
        }
        let capitals = run.iter().take_while(|letter| letter.is_uppercase()).count().max(1);
        out.push(to_upper(run[0]));
        out.extend(run[1..capitals].iter().copied().map(to_lower).chain(run[capitals..].iter().copied()));
    }
    // Sprig repeats the last character of a text that has no word.
    out.extend(text.last().filter(|_| text.iter().copied().all(is_connector)));
    out
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Connector,
    Punctuation,
    Capital,
    Small,
    Number,
    Other,
}

impl Class {
    fn of(character: char) -> Self {
        let is_ideograph =
            matches!(character, '\u{3400}'..='\u{4d85}' | '\u{4e00}'..='\u{9fcc}' | '\u{20000}'..='\u{2b81d}');
        match character {
            _ if is_connector(character) => Self::Connector,
            _ if get_general_category(character).abbreviation().starts_with('P') => Self::Punctuation,
            _ if character.is_uppercase() => Self::Capital,
            _ if is_letter(character) && !is_ideograph => Self::Small,
            _ if is_digit(character) || character.is_numeric() => Self::Number,
            _ => Self::Other,
        }
    }
}

/// Splits into words such as `HTTP`, `Server`, `2` and `xx`, each with the class of its first character.
fn words(mut text: &[char]) -> Vec<(Class, &[char])> {
    let mut words = Vec::new();
    while let [first, rest @ ..] = text {
        let class = Class::of(*first);
        let run = |from: &[char], class| from.iter().take_while(|&&character| Class::of(character) == class).count();
        let length = match (class, run(text, class)) {
            (Class::Capital, 1) => 1 + run(rest, Class::Small),
            (Class::Capital, capitals) => capitals - run(&text[capitals..], Class::Small).min(1),
            (Class::Punctuation, _) => {
                text.iter().take_while(|&&c| Class::of(c) == class || matches!(c, '-' | '_')).count()
            }
            (_, length) => length,
        };
        words.push((class, &text[..length]));
        text = &text[length..];
    }
    words
}

/// Lower-case words with a connector between them. A number joins the small letters after it, or else the word before.
fn connected_case(text: &[char], connector: char) -> String {
    let words = words(text);
    let class_at = |index: usize| words.get(index).map(|&(class, _)| class);
    let (mut out, mut in_number) = (String::new(), false);
    for (index, &(class, word)) in words.iter().enumerate() {
        let is_word = |class| !matches!(class, None | Some(Class::Connector | Class::Punctuation));
        let continues_number = in_number && matches!(class, Class::Small | Class::Number);
        let joins_previous = class == Class::Number && class_at(index + 1) != Some(Class::Small);
        if is_word(class_at(index.wrapping_sub(1))) && is_word(Some(class)) && !continues_number && !joins_previous {
            out.push(connector);
        }
        in_number = continues_number || class == Class::Number;
        out.extend(word.iter().map(|&letter| if class == Class::Connector { connector } else { to_lower(letter) }));
    }
    out
}

/// At most `width` bytes that include the one at `offset`, with `...` for what is left out.
fn abbreviate(text: &[u8], offset: i64, width: i64) -> Vec<u8> {
    const MARK: &[u8] = b"...";
    if width < if offset > 0 { 7 } else { 4 } || text.len() as i64 <= width {
        return text.to_vec();
    }
    let room = width as usize - MARK.len();
    match &text[offset.clamp(0, (text.len() - room) as i64) as usize..] {
        rest if text.len() - rest.len() <= 4 => [&text[..room], MARK].concat(),
        rest if rest.len() > room => [MARK, &rest[..room - MARK.len()], MARK].concat(),
        rest => [MARK, rest].concat(),
    }
}

fn wrap(renderer: &mut Renderer<'_>, mut text: &[u8], width: i64, newline: &[u8], cuts_words: bool) -> Result<Value> {
    let (width, newline) = (width.max(1) as usize, if newline.is_empty() { b"\n" } else { newline });
    let mut out = Vec::new();
    while text.len() > width {
        let (line, skipped) = match text[..=width].rfind_byte(b' ') {
            _ if text[0] == b' ' => (0, 1),
            Some(space) => (space, 1),
            None if cuts_words => (width, 0),
            None if let Some(space) = text.find_byte(b' ') => (space, 1),
            None => break,
        };
        if line > 0 {
            out.extend_from_slice(&text[..line]);
            out.extend_from_slice(newline);
        }
        renderer.charge(1)?;
        renderer.budget.allow_string(out.len())?;
        text = &text[line + skipped..];
    }
    out.extend_from_slice(text);
    Ok(out.into())
}
