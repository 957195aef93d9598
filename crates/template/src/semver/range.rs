//! Ranges such as `>=1.20-0, <2 || ^3.1`.

use super::{Error, Parts, Version, excerpt, parse_number};

const MAX_RANGE_LENGTH: usize = 512;
const MAX_ALTERNATIVES: usize = 32;

/// A set of versions. It has prereleases only where one of its bounds is a prerelease.
#[derive(Clone, Debug)]
pub struct Range {
    alternatives: Vec<Vec<Bound>>,
}

#[derive(Clone, Debug)]
struct Bound {
    operator: Operator,
    version: Version,
    /// How many numbers were given before a wildcard or the end. The others are zero.
    given: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    Below,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings come first.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::NotEqual),
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("~>", Operator::Tilde),
    ("=", Operator::Equal),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

impl Range {
    /// Reads alternatives separated by `||`, each made of bounds separated by commas or spaces.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let within_limits = text.len() <= MAX_RANGE_LENGTH && text.split("||").count() <= MAX_ALTERNATIVES;
        let alternatives = within_limits.then(|| text.split("||").map(read_bounds).collect()).flatten();
        alternatives.map(|alternatives| Self { alternatives }).ok_or_else(|| Error::Range(excerpt(text)))
    }

    /// Whether the version is in the range.
    pub fn matches(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|bounds| {
            let may_match = version.prerelease.is_empty() || bounds.iter().any(|b| !b.version.prerelease.is_empty());
            may_match && bounds.iter().all(|bound| bound.admits(version))
        })
    }
}

fn read_bounds(text: &str) -> Option<Vec<Bound>> {
    let mut bounds = Vec::new();
    let mut rest = text.trim_ascii();
    loop {
        let operator = OPERATORS.iter().find(|(spelling, _)| rest.starts_with(spelling));
        rest = &rest[operator.map_or(0, |(spelling, _)| spelling.len())..];
        let version = take_version(&mut rest);
        match rest.trim_ascii_start().strip_prefix('-') {
            Some(upper) if operator.is_none() && upper.starts_with(|c: char| c.is_ascii_whitespace()) => {
                rest = upper;
                bounds.push(Bound::read(Operator::AtLeast, version)?);
                bounds.push(Bound::read(Operator::AtMost, take_version(&mut rest))?);
            }
            _ => bounds.push(Bound::read(operator.map_or(Operator::Equal, |&(_, operator)| operator), version)?),
        }
        if rest.is_empty() {
            return Some(bounds);
        }
        rest = rest.trim_ascii_start();
        rest = rest.strip_prefix(',').unwrap_or(rest).trim_ascii_start();
    }
}

fn take_version<'a>(rest: &mut &'a str) -> &'a str {
    let text = rest.trim_ascii_start();
    let (version, after) =
        text.split_at(text.find(|c: char| c == ',' || c.is_ascii_whitespace()).unwrap_or(text.len()));
    *rest = after;
    version
}

impl Bound {
    fn read(operator: Operator, text: &str) -> Option<Self> {
        let parts = Parts::split(text)?;
        let is_number = |text: &&str| !text.is_empty() && text.bytes().all(|byte| b"0123456789xX*|".contains(&byte));
        if !parts.numbers.iter().flatten().all(is_number) {
            return None;
        }
        let (mut numbers, mut given) = ([0; 3], 0);
        for number in parts.numbers.into_iter().flatten().take_while(|number| !matches!(*number, "x" | "X" | "*")) {
            numbers[given] = parse_number(number)?;
            given += 1;
        }
        Some(Self { operator, version: Version::new(numbers, parts.prerelease)?, given })
    }

    fn admits(&self, version: &Version) -> bool {
        let bound = &self.version;
        let by_first = |count: usize| version.numbers()[..count].cmp(&bound.numbers()[..count]);
        match (self.operator, self.given) {
            (Operator::Below, _) => version < bound,
            (Operator::AtLeast, _) => version >= bound,
            (Operator::Above, 0 | 3) => version > bound,
            (Operator::Above, given) => by_first(given).is_gt(),
            (Operator::AtMost, 3) => version <= bound,
            (Operator::AtMost, 1) => by_first(1).is_le(),
            (Operator::AtMost, _) => by_first(2).is_le(),
            (Operator::NotEqual, 1) => by_first(1).is_ne(),
            (Operator::NotEqual, 2) => by_first(2).is_ne() || version.prerelease != bound.prerelease,
            (Operator::NotEqual, _) => version != bound,
            (Operator::Equal, 3) => version == bound,
            (Operator::Equal | Operator::Tilde | Operator::Caret, _) => {
                version >= bound && by_first(self.fixed_numbers()).is_eq()
            }
        }
    }

    /// How many of the bound's numbers a later version must share under `~`, `^` or a wildcard.
    fn fixed_numbers(&self) -> usize {
        match (self.operator, self.given, self.version.numbers()) {
            (_, 1, _) | (Operator::Caret, _, [1..=u64::MAX, _, _]) => 1,
            (_, 2, _) | (Operator::Caret, _, [0, 1..=u64::MAX, _]) => 2,
            (Operator::Caret, _, _) => 3,
            (_, _, [0, 0, 0]) => 0,
            _ => 2,
        }
    }
}
