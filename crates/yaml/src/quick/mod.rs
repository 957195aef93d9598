//! A fast path for the block YAML that nearly all manifests and values are written in.
//!
//! It reads line by line, several times faster than the parser. It never reports an error: at anything unusual
//! (anchors, tags, tabs, a mistake) it gives up with `None`, and the parser reads the whole text instead.

mod scalars;

use std::borrow::Cow;

use crate::{Budget, Data, Node, Position, reader};

/// Leaves room below the limit on nesting for the flow collections that the parser reads for us.
const DEEPEST: usize = crate::MAX_DEPTH / 2;
const LONGEST_KEY: usize = 1000;

/// Reads every document. Collections more than `levels` deep are checked, but may be left empty.
pub(crate) fn documents<'a>(text: &'a str, levels: usize, budget: &Budget) -> Option<Vec<Node<'a>>> {
    if memchr::memchr2(b'\t', b'\r', text.as_bytes()).is_some() {
        return None;
    }
    let mut lines = Lines { text, at: 0, line_start: 0, line: 1, indent: None, depth: 0, levels, budget };
    let mut documents = Vec::new();
    lines.find_content();
    while lines.at < text.len() {
        if lines.indent.is_none() {
            lines.rest().starts_with(b"---").then(|| lines.at += 3)?;
            lines.rest().starts_with(b"\n").then(|| lines.finish_line())?;
        }
        lines.indent?;
        budget.count_value().ok()?;
        documents.push(lines.block(None)?);
        lines.indent.is_none().then_some(())?;
    }
    Some(documents)
}

struct Lines<'a, 'b> {
    text: &'a str,
    at: usize,
    line_start: usize,
    line: usize,
    /// That of the current line. `None` at the end of a document.
    indent: Option<usize>,
    depth: usize,
    levels: usize,
    budget: &'b Budget,
}

impl<'a> Lines<'a, '_> {
    /// Reads the value that starts here, inside a collection at the indentation `parent`.
    fn block(&mut self, parent: Option<usize>) -> Option<Node<'a>> {
        let position = self.position();
        let data = if self.at_item() {
            self.nested(Self::list)?
        } else if self.key_length().is_some() {
            self.nested(Self::map)?
        } else {
            self.scalar(parent?)?
        };
        Some(Node { position, data })
    }

    fn nested(&mut self, read: fn(&mut Self, usize) -> Option<Data<'a>>) -> Option<Data<'a>> {
        (self.depth < DEEPEST).then(|| self.depth += 1)?;
        let data = read(self, self.at - self.line_start);
        self.depth -= 1;
        data
    }

    fn list(&mut self, indent: usize) -> Option<Data<'a>> {
        let mut items = Vec::new();
        loop {
            self.at += 1;
            if self.finish_line() && self.indent <= Some(indent) {
                return None;
            }
            let item = self.block(Some(indent))?;
            if self.keeps() {
                self.budget.count_value().ok()?;
                items.push(item);
            }
            if self.indent != Some(indent) || !self.at_item() {
                return Some(Data::List(items));
            }
        }
    }

    fn map(&mut self, indent: usize) -> Option<Data<'a>> {
        let mut entries = Vec::new();
        loop {
            let position = self.position();
            let key = self.key()?;
            let data = if !self.finish_line() {
                self.scalar(indent)?
            } else if self.indent > Some(indent) || self.indent == Some(indent) && self.at_item() {
                self.block(Some(indent))?.data
            } else {
                Data::Null
            };
            if self.keeps() {
                self.budget.count_value().ok()?;
                entries.push((key, Node { position, data }));
            }
            if self.indent != Some(indent) {
                return (self.indent < Some(indent)).then_some(Data::Map(entries));
            }
        }
    }

    /// The length of the key that starts here, if one does, up to its colon.
    fn key_length(&self) -> Option<usize> {
        let rest = self.rest();
        let length = match rest.first()? {
            b'"' | b'\'' => scalars::quoted_length(rest).filter(|&length| !rest[..length].contains(&b'\n'))?,
            _ => scalars::starts_plain(rest).then(|| scalars::plain_length(rest))?,
        };
        (length < LONGEST_KEY && matches!(rest[length..], [b':'] | [b':', b' ' | b'\n', ..])).then_some(length)
    }

    fn key(&mut self) -> Option<Cow<'a, str>> {
        let length = self.key_length()?;
        let text = self.text[self.at..self.at + length].trim_end_matches(' ');
        self.at += length + 1;
        match text.as_bytes() {
            b"<<" => None,
            [b'"' | b'\'', ..] => reader::key(self.quoted(text)?),
            _ => crate::scalar::infer(text).map_or(Some(text.into()), reader::key),
        }
    }

    /// Whether what is read at this depth is wanted.
    fn keeps(&self) -> bool {
        self.depth <= self.levels
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn position(&self) -> Position {
        Position { line: self.line, column: self.at - self.line_start + 1 }
    }

    fn at_item(&self) -> bool {
        matches!(self.rest(), [b'-'] | [b'-', b' ' | b'\n', ..])
    }

    /// Skips spaces and, if nothing but a comment follows them, moves on to the next line with content.
    fn finish_line(&mut self) -> bool {
        let spaces = count_spaces(self.rest());
        self.at += spaces;
        let is_finished = matches!((self.rest(), spaces), ([] | [b'\n', ..], _) | ([b'#', ..], 1..));
        if is_finished {
            self.next_line();
            self.find_content();
        }
        is_finished
    }

    fn next_line(&mut self) {
        self.at += line_length(self.rest());
        self.line_start = self.at;
        self.line += 1;
    }

    /// From the start of a line, skips empty lines and comments.
    fn find_content(&mut self) {
        self.indent = loop {
            let indent = count_spaces(self.rest());
            self.at += indent;
            match self.rest() {
                [b'\n' | b'#', ..] => self.next_line(),
                [] => break None,
                [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] if indent == 0 => break None,
                _ => break Some(indent),
            }
        };
    }
}

fn count_spaces(bytes: &[u8]) -> usize {
    // Eight at a time, since a CRD is mostly indentation.
    let whole = bytes.as_chunks::<8>().0.iter().take_while(|&chunk| chunk == b"        ").count() * 8;
    whole + bytes[whole..].iter().take_while(|&&byte| byte == b' ').count()
}

/// With the line break, if there is one.
fn line_length(bytes: &[u8]) -> usize {
    if bytes.starts_with(b"\n") { 1 } else { memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    use crate::reader::{Extent, read_slowly};
    use crate::{Budget, Data, Node, Position};

    /// The parser places a block scalar at its first line of text, and the fast path at its `|`.
    fn forget_string_items_positions(node: &mut Node) {
        match &mut node.data {
            Data::String(_) => node.position = Position::START,
            Data::List(items) => items.iter_mut().for_each(forget_string_items_positions),
            Data::Map(entries) => {
                let values = entries.iter_mut().map(|(_, value)| value);
                values.filter(|value| !matches!(value.data, Data::String(_))).for_each(forget_string_items_positions);
            }
            _ => {}
        }
    }

    #[test]
    fn whatever_is_read_quickly_the_parser_reads_the_same() {
        const INDENTS: &[&str] = &["", "", "", "", "  ", "  ", "    ", " "];
        #[rustfmt::skip]
        const STARTS: &[&str] = &[
            "a: ", "a: ", "b: ", "é : ", "on: ", "'q''': ", "\"\\t\": ", "- ", "- ", "- - ", "- d: ", "", "", "<<: ", "? ", "e:", "~: ",
        ];
        #[rustfmt::skip]
        const VALUES: &[&str] = &[
            "", "", "", "", "1", "x y", "x:y", "x: y", "-x", ":x", "?x", "x#y", "\"s\"", "'it''s'", "\"\\\"\"", "\"open", "closed\"", "'",
            "|", "|", "|-", "|+", ">", ">-", "|2", "[]", "{}", "[1, {k: v}]", "[", "]", "&n x", "*n", "!!str", "%x", "-", ".inf", "---",
            "...", "# c", "\u{FEFF}x",
        ];
        const ENDS: &[&str] =
            &["\n", "\n", "\n", "\n", "\n", "\n", "\n\n", " \n", " # c\n", "#c\n", "\n  \n", "\n     \n", "", " "];
        let line = (select(INDENTS), select(STARTS), select(VALUES), select(ENDS))
            .prop_map(|(a, b, c, d)| [a, b, c, d].concat());
        let texts = prop::collection::vec(line, 1..5).prop_map(|lines| lines.concat());

        let mut runner = TestRunner::deterministic();
        let count = ProptestConfig::default().cases * 200;
        let mut read_quickly = 0;
        for _ in 0..count {
            let text = texts.new_tree(&mut runner).unwrap().current();
            let quickly = super::documents(&text, usize::MAX, &Budget::default());
            assert_eq!(super::documents(&text, 0, &Budget::default()).is_some(), quickly.is_some(), "{text:?}");
            if let Some(documents) = quickly {
                let mut both = [documents, read_slowly(&text, Extent::All, &Budget::default()).expect(&text).documents];
                both.iter_mut().flatten().for_each(forget_string_items_positions);
                assert_eq!(both[0], both[1], "{text:?}");
                read_quickly += 1;
            }
        }
        assert!(read_quickly > count / 20, "only {read_quickly} took the fast path");
    }
}
