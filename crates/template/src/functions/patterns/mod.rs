//! Regular expressions.

mod dialect;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use bstr::ByteSlice;
use regex::bytes::{CaptureLocations, Regex, RegexBuilder};

pub use self::dialect::translate_pattern;
use crate::Param::{Int, Str as Text};
use crate::text::{characters, is_digit, is_letter};
use crate::{Args, Error, ErrorKind, Function, List, Renderer, Result, Str, Type, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("regexMatch", &[Text, Text], |r, args| match is_match(r, args) {
        Err(error) if !matches!(error.kind(), ErrorKind::Limit(_)) => Ok(false.into()),
        result => result,
    }),
    Function::new("mustRegexMatch", &[Text, Text], is_match),
    Function::new("regexFind", &[Text, Text], find),
    Function::new("mustRegexFind", &[Text, Text], find),
    Function::new("regexFindAll", &[Text, Text, Int], find_all),
    Function::new("mustRegexFindAll", &[Text, Text, Int], find_all),
    Function::new("regexReplaceAll", &[Text, Text, Text], |r, args| replace(r, args, true)),
    Function::new("mustRegexReplaceAll", &[Text, Text, Text], |r, args| replace(r, args, true)),
    Function::new("regexReplaceAllLiteral", &[Text, Text, Text], |r, args| replace(r, args, false)),
    Function::new("mustRegexReplaceAllLiteral", &[Text, Text, Text], |r, args| replace(r, args, false)),
    Function::new("regexSplit", &[Text, Text, Int], split),
    Function::new("mustRegexSplit", &[Text, Text, Int], split),
    Function::new("regexQuoteMeta", &[Text], quote_meta),
];

const MAX_PATTERN_LENGTH: usize = 64 << 10;
const MAX_COMPILED_SIZE: usize = 2 << 20;
const MAX_CACHED: usize = 64;
const COMPILE_STEPS: usize = 5_000;

/// The patterns that one renderer has compiled.
#[derive(Default)]
pub(crate) struct Patterns(HashMap<Str, Rc<Regex>>);

/// Compiles the first argument, and charges for searching the second with it.
fn compile(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Rc<Regex>> {
    let pattern = args.str(0);
    renderer.charge(args.str(1).len().saturating_mul(16 + pattern.len()) / 64)?;
    if let Some(regex) = renderer.patterns.0.get(pattern) {
        return Ok(Rc::clone(regex));
    }
    renderer.charge(COMPILE_STEPS + 50 * pattern.len())?;
    let invalid = |reason: &str| Error::new(format!("invalid regular expression {pattern:?}: {reason}"));
    if pattern.len() > MAX_PATTERN_LENGTH {
        return Err(Error::new(format!("a regular expression is longer than the limit of {MAX_PATTERN_LENGTH} bytes")));
    }
    let translated = translate_pattern(pattern.to_str().map_err(|_| invalid("invalid UTF-8"))?).map_err(invalid)?;
    let regex = RegexBuilder::new(&translated).size_limit(MAX_COMPILED_SIZE).build();
    let regex = Rc::new(regex.map_err(|error| invalid(error.to_string().lines().last().unwrap_or_default()))?);
    if renderer.patterns.0.len() == MAX_CACHED {
        renderer.patterns.0.clear();
    }
    renderer.patterns.0.insert(pattern.clone(), Rc::clone(&regex));
    Ok(regex)
}

/// The matches that do not overlap. An empty one never falls inside a character.
fn matches<'a>(regex: &'a Regex, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
    let is_boundary = |at: usize| text.get(at).is_none_or(|byte| !(0x80..0xc0).contains(byte));
    regex.find_iter(text).map(|found| found.range()).filter(move |found| !found.is_empty() || is_boundary(found.start))
}

fn limit(args: Args<'_>) -> usize {
    usize::try_from(args.int(2)).unwrap_or(usize::MAX)
}

fn is_match(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    Ok(compile(renderer, args)?.is_match(args.str(1)).into())
}

fn find(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    Ok(compile(renderer, args)?.find(args.str(1)).map_or(&b""[..], |found| found.as_bytes()).into())
}

fn find_all(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let (regex, text) = (compile(renderer, args)?, args.str(1));
    let mut found = Vec::new();
    for range in matches(&regex, text).take(limit(args)) {
        renderer.charge(8)?;
        found.push(text[range].into());
    }
    Ok(List::nil_if_empty(&Type::STRINGS, found).into())
}

fn split(renderer: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let (regex, text, limit) = (compile(renderer, args)?, args.str(1), limit(args));
    if limit == 0 {
        return Ok(List::nil_if_empty(&Type::STRINGS, Vec::new()).into());
    }
    let (mut pieces, mut start, mut last_match) = (Vec::new(), 0, 0);
    for range in matches(&regex, text).filter(|range| range.end > 0).take(limit - 1) {
        renderer.charge(8)?;
        pieces.push(&text[start..range.start]);
        (start, last_match) = (range.end, range.start);
    }
    if last_match < text.len() || text.is_empty() && !args.str(0).is_empty() {
        pieces.push(&text[start..]);
    }
    Ok(List::strings(pieces).into())
}

fn replace(renderer: &mut Renderer<'_>, args: Args<'_>, expands: bool) -> Result<Value> {
    let (regex, text, replacement) = (compile(renderer, args)?, args.str(1), args.str(2));
    let pieces = if expands { pieces(&regex, replacement) } else { vec![Piece::Text(replacement)] };
    let mut groups = pieces.iter().any(|piece| matches!(piece, Piece::Group(_))).then(|| regex.capture_locations());
    let (mut out, mut copied) = (Vec::new(), 0);
    for range in matches(&regex, text) {
        renderer.charge(4 + pieces.len())?;
        out.extend_from_slice(&text[copied..range.start]);
        copied = range.end;
        if let Some(groups) = &mut groups {
            regex.captures_read_at(groups, text, range.start);
        }
        for piece in &pieces {
            out.extend_from_slice(piece.text(text, groups.as_ref()));
            renderer.budget.allow_string(out.len())?;
        }
    }
    out.extend_from_slice(&text[copied..]);
    Ok(out.into())
}

/// A part of a replacement.
enum Piece<'a> {
    Text(&'a [u8]),
    Group(usize),
}

impl<'a> Piece<'a> {
    fn text(&self, searched: &'a [u8], groups: Option<&CaptureLocations>) -> &'a [u8] {
        match *self {
            Self::Text(text) => text,
            Self::Group(index) => {
                groups.and_then(|groups| groups.get(index)).map_or(b"", |(start, end)| &searched[start..end])
            }
        }
    }
}

/// Splits a replacement at `$1`, `$name`, `${name}` and `$$`. Groups that do not exist are left out.
fn pieces<'a>(regex: &Regex, mut rest: &'a [u8]) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = rest.split_once_str("$") {
        pieces.push(Piece::Text(before));
        if let Some((name, after)) = group_name(after) {
            pieces.extend(group_index(regex, &name.to_str_lossy()).map(Piece::Group));
            rest = after;
        } else {
            pieces.push(Piece::Text(b"$"));
            rest = after.strip_prefix(b"$").unwrap_or(after);
        }
    }
    pieces.push(Piece::Text(rest));
    pieces
}

fn group_name(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let inside = text.strip_prefix(b"{");
    let text = inside.unwrap_or(text);
    let letters = characters(text).take_while(|&(c, _)| c == '_' || is_letter(c) || is_digit(c));
    let (name, rest) = text.split_at(letters.map(|(_, bytes)| bytes.len()).sum());
    let rest = if inside.is_some() { rest.strip_prefix(b"}")? } else { rest };
    (!name.is_empty()).then_some((name, rest))
}

fn group_index(regex: &Regex, name: &str) -> Option<usize> {
    let number =
        name.parse().ok().filter(|&number| number < regex.captures_len() && (name == "0" || !name.starts_with('0')));
    number.or_else(|| {
        regex.capture_names().position(|known| known.and_then(|k| k.strip_prefix(dialect::NAME_PREFIX)) == Some(name))
    })
}

fn quote_meta(_: &mut Renderer<'_>, args: Args<'_>) -> Result<Value> {
    let escape = |&byte: &u8| br"\.+*?()|[]{}^$".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
    Ok(args.str(0).iter().flat_map(escape).collect::<Vec<u8>>().into())
}
