//! The fast path's scalars. The rarer kinds are only delimited here, and handed to the parser one at a time.

use std::borrow::Cow;

use super::{DEEPEST, Lines, count_spaces, line_length};
use crate::{Data, Position, reader, scalar};

impl<'a> Lines<'a, '_> {
    /// Reads a scalar or a flow collection, and moves on to the next line with content.
    pub(super) fn scalar(&mut self, parent: usize) -> Option<Data<'a>> {
        let rest = self.rest();
        let data = match rest {
            [b'|' | b'>', ..] => return self.block_scalar(parent),
            [b'"' | b'\'', ..] => {
                let token = self.take(quoted_length(rest)?);
                self.quoted(token)?
            }
            [b'[' | b'{', ..] => self.flow()?,
            _ => return starts_plain(rest).then(|| self.plain(parent))?,
        };
        self.finish_line().then_some(data)
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken = &self.text[self.at..self.at + length];
        self.at += length;
        self.line += memchr::memchr_iter(b'\n', taken.as_bytes()).count();
        taken
    }

    pub(super) fn quoted(&self, token: &'a str) -> Option<Data<'a>> {
        let inner = &token[1..token.len() - 1];
        match memchr::memchr3(b'\n', b'\\', token.as_bytes()[0], inner.as_bytes()) {
            None => Some(Data::String(inner.into())),
            Some(_) => reader::fragment(token, 0, self.budget),
        }
    }

    fn plain(&mut self, parent: usize) -> Option<Data<'a>> {
        let mut text = Cow::Borrowed("");
        loop {
            let start = self.at;
            let part = self.text[start..start + plain_length(self.rest())].trim_end_matches(' ');
            text += part;
            self.at += part.len();
            self.finish_line().then_some(())?;
            if self.indent <= Some(parent) {
                break;
            }
            let gap = &self.text.as_bytes()[start + part.len()..self.at];
            if gap.contains(&b'#') || plain_length(self.rest()) == 0 {
                return None;
            }
            let empty_lines = gap.iter().filter(|&&byte| byte == b'\n').count() - 1;
            text.to_mut().extend(std::iter::repeat_n('\n', empty_lines).chain((empty_lines == 0).then_some(' ')));
        }
        match scalar::infer(&text) {
            Some(Data::Float(number)) if !number.is_finite() => None,
            inferred => Some(inferred.unwrap_or(Data::String(text))),
        }
    }

    /// A flow collection that ends on its line.
    fn flow(&mut self) -> Option<Data<'a>> {
        let line = self.text[self.at..self.at + line_length(self.rest())].trim_end_matches('\n');
        let before = &self.text[self.line_start..self.at];
        self.at += line.len();
        match line {
            "[]" => Some(Data::List(Vec::new())),
            "{}" => Some(Data::Map(Vec::new())),
            // An anchor could be used further on.
            _ if line.contains('&') => None,
            _ => {
                let mut data = reader::fragment(line, DEEPEST, self.budget)?;
                place(&mut data, self.line, before.chars().count());
                Some(data)
            }
        }
    }

    fn block_scalar(&mut self, parent: usize) -> Option<Data<'a>> {
        let start = self.at;
        let header = self.text[start..start + line_length(self.rest())].trim_end_matches([' ', '\n']);
        matches!(header, "|" | "|-" | "|+" | ">" | ">-" | ">+").then(|| self.next_line())?;
        let body_start = self.at;
        let indent = self.block_lines().filter(|&indent| indent > parent)?;
        let data = match header {
            _ if !self.keeps() => Data::Null,
            "|" | "|-" | "|+" => Data::String(literal(&self.text[body_start..self.at], indent, header).into()),
            _ => reader::fragment(&self.text[start..self.at], 0, self.budget)?,
        };
        self.find_content();
        Some(data)
    }

    /// Moves past the lines of a block scalar, and returns their indentation.
    fn block_lines(&mut self) -> Option<usize> {
        let (mut indent, mut longest_empty) = (None, 0);
        while !self.rest().is_empty() {
            let spaces = count_spaces(self.rest());
            if matches!(self.rest()[spaces..], [] | [b'\n', ..]) {
                longest_empty = longest_empty.max(spaces);
            } else if indent.is_none() && longest_empty > spaces {
                return None;
            } else if spaces < *indent.get_or_insert(spaces) {
                break;
            }
            self.at += spaces;
            self.next_line();
        }
        indent
    }
}

fn literal(body: &str, indent: usize, header: &str) -> String {
    let mut text = String::with_capacity(body.len());
    text.extend(body.split_inclusive('\n').map(|line| &line[count_spaces(line.as_bytes()).min(indent)..]));
    let content = text.trim_end_matches('\n').len();
    match header {
        "|-" => text.truncate(content),
        "|" => text.truncate(content + 1),
        _ => {}
    }
    text
}

pub(super) fn starts_plain(text: &[u8]) -> bool {
    match text {
        [] | [b'-' | b'?' | b':'] | [b'-' | b'?' | b':', b' ' | b'\n', ..] | [0xEF, 0xBB, 0xBF, ..] => false,
        [first, ..] => first.is_ascii_alphanumeric() || !b"#,[]{}&*!|>'\"%@`".contains(first),
    }
}

/// The length of the unquoted text before the end of the line, a comment or a key's colon.
pub(super) fn plain_length(text: &[u8]) -> usize {
    let ends_it = |&at: &usize| match text[at] {
        b':' => matches!(text.get(at + 1), None | Some(b' ' | b'\n')),
        b'#' => text[..at].ends_with(b" "),
        _ => true,
    };
    memchr::memchr3_iter(b'\n', b':', b'#', text).find(ends_it).unwrap_or(text.len())
}

/// The length of the quoted scalar that starts a text, with its quotes.
pub(super) fn quoted_length(text: &[u8]) -> Option<usize> {
    let quote = *text.first()?;
    let mut at = 1;
    loop {
        at += memchr::memchr2(quote, b'\\', text.get(at..)?)?;
        match (quote, &text[at..]) {
            (b'"', [b'\\', ..]) | (b'\'', [b'\'', b'\'', ..]) => at += 2,
            (_, [b'\\', ..]) => at += 1,
            _ => return Some(at + 1),
        }
    }
}

/// Moves the positions in a collection from the start of a text to where it stands.
fn place(data: &mut Data, line: usize, columns_before: usize) {
    let shift = |node: &mut crate::Node| {
        node.position = Position { line, column: columns_before + node.position.column };
        place(&mut node.data, line, columns_before);
    };
    match data {
        Data::List(items) => items.iter_mut().for_each(shift),
        Data::Map(entries) => entries.iter_mut().map(|(_, value)| value).for_each(shift),
        _ => {}
    }
}
