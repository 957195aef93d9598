//! Writes strings in each style, folding long ones.

use std::fmt::Write;

use crate::style::{Style, is_break, is_printable};

/// The output so far.
#[derive(Default)]
pub(crate) struct Writer {
    pub(crate) out: String,
    /// Characters on the current line.
    column: usize,
}

/// Where a string's further lines start, and the column after which a space becomes a line break.
#[derive(Clone, Copy)]
pub(crate) struct Margins {
    pub(crate) indent: usize,
    pub(crate) fold_after: usize,
}

impl Writer {
    /// Appends text that holds no line break.
    pub(crate) fn push(&mut self, text: &str) {
        self.out.push_str(text);
        self.column += if text.is_ascii() { text.len() } else { text.chars().count() };
    }

    /// Moves to `indent` on a new line, or on this one if it is still empty.
    pub(crate) fn start_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.out.push('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', indent));
        self.column = indent;
    }

    pub(crate) fn string(&mut self, text: &str, style: Style, margins: Margins) {
        match style {
            Style::Plain if self.column + text.len() <= margins.fold_after => self.push(text),
            Style::Plain => self.folded(text, margins),
            Style::Single => {
                self.push("'");
                self.folded(&text.replace('\'', "''"), margins);
                self.push("'");
            }
            Style::Double => self.double_quoted(text, margins),
            Style::Literal => self.literal(text, margins.indent),
        }
    }

    fn push_char(&mut self, c: char) {
        self.out.push(c);
        self.column = if is_break(c) { 0 } else { self.column + 1 };
    }

    /// Whether the space at `at` may end the line: it is past the margin, inside the text and the first of its run.
    fn folds_at(&self, text: &str, at: usize, margins: Margins) -> bool {
        self.column > margins.fold_after && at > 0 && at + 1 < text.len() && !text[..at].ends_with(' ')
    }

    fn folded(&mut self, text: &str, margins: Margins) {
        for (at, c) in text.char_indices() {
            if c == ' ' && self.folds_at(text, at, margins) && !text[at + 1..].starts_with(' ') {
                self.start_line(margins.indent);
                continue;
            }
            if at > 0 && self.column == 0 && !is_break(c) {
                self.start_line(margins.indent);
            }
            self.push_char(c);
        }
    }

    fn double_quoted(&mut self, text: &str, margins: Margins) {
        // Helm escapes every character of a string that starts with a byte order mark, and checksums depend on it.
        let escape_all = text.starts_with('\u{FEFF}');
        self.push("\"");
        for (at, c) in text.char_indices() {
            if escape_all || !is_printable(c) || is_break(c) || matches!(c, '"' | '\\') {
                self.escape(c);
            } else if c == ' ' && self.folds_at(text, at, margins) {
                self.start_line(margins.indent);
                if text[at + 1..].starts_with(' ') {
                    self.push("\\");
                }
            } else {
                self.push_char(c);
            }
        }
        self.push("\"");
    }

    fn escape(&mut self, c: char) {
        let start = self.out.len();
        let _ = match (short_escape(c), u32::from(c)) {
            (Some(letter), _) => write!(self.out, "\\{letter}"),
            (None, code @ ..=0xFF) => write!(self.out, "\\x{code:02X}"),
            (None, code @ ..=0xFFFF) => write!(self.out, "\\u{code:04X}"),
            (None, code) => write!(self.out, "\\U{code:08X}"),
        };
        self.column += self.out.len() - start;
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.push(if text.starts_with(|c| c == ' ' || is_break(c)) { "|2" } else { "|" });
        match text.strip_suffix(is_break) {
            None => self.push("-"),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.push("+"),
            Some(_) => {}
        }
        self.push_char('\n');
        for line in text.split_inclusive(is_break) {
            if !line.starts_with(is_break) {
                self.start_line(indent);
            }
            self.push(line);
            if line.ends_with(is_break) {
                self.column = 0;
            }
        }
    }
}

fn short_escape(c: char) -> Option<char> {
    Some(match c {
        '\0' => '0',
        '\u{7}' => 'a',
        '\u{8}' => 'b',
        '\t' => 't',
        '\n' => 'n',
        '\u{B}' => 'v',
        '\u{C}' => 'f',
        '\r' => 'r',
        '\u{1B}' => 'e',
        '"' | '\\' => c,
        '\u{85}' => 'N',
        '\u{A0}' => '_',
        '\u{2028}' => 'L',
        '\u{2029}' => 'P',
        _ => return None,
    })
}
