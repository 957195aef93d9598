//! Why a text could not be read, and where.

use crate::budget::{MAX_DEPTH, MAX_REPEATED_BYTES, MAX_VALUES};

/// A place in a text. Lines and columns count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column, in characters.
    pub column: usize,
}

impl Position {
    pub(crate) const START: Self = Self { line: 1, column: 1 };

    /// The place of whatever follows `prefix`.
    pub(crate) fn after(prefix: &str) -> Self {
        let last_line = prefix.rsplit('\n').next().unwrap_or_default();
        Self { line: prefix.matches('\n').count() + 1, column: last_line.chars().count() + 1 }
    }
}

/// A text that is not YAML, or not YAML that JSON can express.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {}, column {}: {kind}", position.line, position.column)]
pub struct Error {
    /// Where reading stopped.
    pub position: Position,
    /// What is wrong there.
    pub kind: ErrorKind,
}

/// What is wrong with a text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ErrorKind {
    /// The text breaks YAML's grammar.
    #[error("{0}")]
    Syntax(String),
    /// The bytes are not text.
    #[error("the text is not valid UTF-8 or UTF-16")]
    Encoding,
    /// YAML allows this character only as an escape.
    #[error("the control character U+{:04X} is not allowed", u32::from(*.0))]
    ControlCharacter(char),
    /// A key has no spelling as a JSON key.
    #[error("a key must be a string, a number or a boolean")]
    UnsupportedKey,
    /// `<<` was given something other than mappings.
    #[error("`<<` takes a mapping or a list of mappings")]
    InvalidMerge,
    /// A scalar is not of the type that its tag names.
    #[error("the value is not a valid !!{0}")]
    TagMismatch(String),
    /// `.inf` or `.nan`.
    #[error("JSON has no infinite or undefined numbers; quote the value to make it a string")]
    NotFinite,
    /// An alias is used inside the node that it names.
    #[error("an alias refers to a node that contains it")]
    RecursiveAlias,
    /// Collections nest past the limit.
    #[error("nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    /// The number of values is past the limit.
    #[error("there are more than {MAX_VALUES} values")]
    TooManyValues,
    /// Aliases expand past the limit.
    #[error("aliases expand to more than {} MiB", MAX_REPEATED_BYTES >> 20)]
    TooManyAliases,
}

impl ErrorKind {
    /// Whether the text may well be valid, but is past a limit.
    pub fn is_limit(&self) -> bool {
        matches!(self, Self::TooDeep | Self::TooManyValues | Self::TooManyAliases)
    }

    pub(crate) fn at(self, position: Position) -> Error {
        Error { position, kind: self }
    }
}
