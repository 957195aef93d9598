//! The two pattern dialects of charts. Neither is `.gitignore`'s, so the usual crates would match other files.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;

use crate::limits::MAX_PATH_BYTES;

/// A compiled pattern. Matching takes time in proportion to the pattern's length times the path's.
pub(crate) struct Glob(Vec<Token>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// `.helmignore` and `--show-only`: `*`, `?` and `[^a-z]`.
    Shell,
    /// `.Files.Glob`: also `**` and `{a,b}`, and a class is negated with `!`.
    Files,
}

enum Token {
    Literal(char),
    AnyCharacter,
    Class { negated: bool, ranges: Vec<RangeInclusive<char>> },
    Run { crosses_folders: bool },
    Either(Vec<Glob>),
}

const MAX_BRACE_DEPTH: usize = 16;

impl Glob {
    /// `None` if the pattern is malformed, or longer than any path.
    pub(crate) fn new(pattern: &str, dialect: Dialect) -> Option<Self> {
        (pattern.len() <= MAX_PATH_BYTES).then(|| Self::sequence(&mut pattern.chars().peekable(), dialect, 0))?
    }

    fn sequence(chars: &mut Peekable<Chars>, dialect: Dialect, depth: usize) -> Option<Self> {
        let mut tokens = Vec::new();
        while let Some(c) = chars.next_if(|c| depth == 0 || !matches!(c, ',' | '}')) {
            tokens.push(match c {
                '*' => Token::Run { crosses_folders: dialect == Dialect::Files && chars.next_if_eq(&'*').is_some() },
                '?' => Token::AnyCharacter,
                '[' => class(chars, dialect)?,
                '{' if dialect == Dialect::Files => Self::alternatives(chars, depth + 1)?,
                '\\' => Token::Literal(chars.next()?),
                _ => Token::Literal(c),
            });
        }
        Some(Self(tokens))
    }

    fn alternatives(chars: &mut Peekable<Chars>, depth: usize) -> Option<Token> {
        if depth > MAX_BRACE_DEPTH {
            return None;
        }
        let mut alternatives = Vec::new();
        loop {
            alternatives.push(Self::sequence(chars, Dialect::Files, depth)?);
            if chars.next() != Some(',') {
                return Some(Token::Either(alternatives));
            }
        }
    }

    pub(crate) fn matches(&self, path: &str) -> bool {
        self.advance(path, vec![0]).last() == Some(&path.len())
    }

    /// From the ascending offsets at which the pattern may start, those at which it may end.
    fn advance(&self, path: &str, mut offsets: Vec<usize>) -> Vec<usize> {
        for token in &self.0 {
            match token {
                _ if offsets.is_empty() => break,
                Token::Run { crosses_folders } => offsets = run(path, &offsets, *crosses_folders),
                Token::Either(alternatives) => {
                    offsets = alternatives.iter().flat_map(|glob| glob.advance(path, offsets.clone())).collect();
                    offsets.sort_unstable();
                    offsets.dedup();
                }
                single => offsets.retain_mut(|at| {
                    let accepted = path[*at..].chars().next().filter(|&c| single.accepts(c));
                    accepted.inspect(|c| *at += c.len_utf8()).is_some()
                }),
            }
        }
        offsets
    }
}

impl Token {
    fn accepts(&self, c: char) -> bool {
        match self {
            Self::Literal(literal) => c == *literal,
            Self::Class { negated, ranges } => ranges.iter().any(|range| range.contains(&c)) != *negated,
            _ => c != '/',
        }
    }
}

fn run(path: &str, starts: &[usize], crosses_folders: bool) -> Vec<usize> {
    let mut ends = Vec::new();
    for &start in starts {
        if ends.last().is_none_or(|&end| end < start) {
            let limit = path[start..].find('/').filter(|_| !crosses_folders).map_or(path.len(), |at| start + at);
            ends.extend((start..=limit).filter(|&at| path.is_char_boundary(at)));
        }
    }
    ends
}

fn class(chars: &mut Peekable<Chars>, dialect: Dialect) -> Option<Token> {
    let negated = chars.next_if_eq(if dialect == Dialect::Shell { &'^' } else { &'!' }).is_some();
    let member = |chars: &mut Peekable<Chars>| match chars.next()? {
        '\\' => chars.next(),
        ']' => None,
        c => Some(c),
    };
    let mut ranges = Vec::new();
    while ranges.is_empty() || chars.next_if_eq(&']').is_none() {
        let first = member(chars)?;
        ranges.push(first..=if chars.next_if_eq(&'-').is_some() { member(chars)? } else { first });
    }
    Some(Token::Class { negated, ranges })
}
