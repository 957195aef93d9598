//! Respells the few things that Kubernetes reads but YAML 1.2, and so the parser, does not.

use std::ops::Range;

/// An edit within one line or scalar, after which the text means to the parser what it meant to Kubernetes.
pub(crate) struct Repair {
    range: Range<usize>,
    replacement: String,
}

impl Repair {
    /// For `"a"#comment`, and for a `|` that is not indented below its key.
    pub(crate) fn space_before(at: usize) -> Self {
        Self { range: at..at, replacement: " ".into() }
    }

    /// For `[-]` and `[key:]`, which hold strings.
    pub(crate) fn quote(text: &str, range: Range<usize>) -> Option<Self> {
        Some(Self { replacement: format!("'{}'", text.get(range.clone())?.replace('\'', "''")), range })
    }

    /// For `\'` in the double-quoted scalar that starts at `start`.
    pub(crate) fn unescape_apostrophes(text: &str, start: usize) -> Option<Self> {
        let mut chars = text.get(start..)?.strip_prefix('"')?.chars();
        let mut replacement = String::new();
        while let Some(c) = chars.next().filter(|&c| c != '"') {
            match (c, if c == '\\' { chars.next() } else { None }) {
                (_, Some('\'')) => replacement.push('\''),
                (c, escaped) => replacement.extend([c].into_iter().chain(escaped)),
            }
        }
        let range = start + 1..text.len() - chars.as_str().len() - 1;
        (text.get(range.clone())?.len() > replacement.len()).then_some(Self { range, replacement })
    }

    pub(crate) fn apply(self, text: &str) -> Option<String> {
        Some([text.get(..self.range.start)?, &self.replacement, text.get(self.range.end..)?].concat())
    }
}
