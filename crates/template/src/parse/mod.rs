//! Turns source into a [`Program`] in one pass, with no tokens in between.

mod blocks;
mod pipeline;
mod scan;
mod scope;

use std::ops::Range;

use bstr::ByteSlice;
use memchr::memmem::Finder;

use self::blocks::Block;
use self::scope::Scope;
use crate::program::{Body, Instruction, Program, Span};
use crate::{Error, ErrorKind, Limit, Location, Result, Str, Syntax};

const MAX_SOURCE: usize = 16 << 20;

pub(crate) fn parse(name: &str, source: Str, syntax: &Syntax) -> Result<Program> {
    let mut parser = Parser {
        name,
        source: &source,
        syntax,
        at: 0,
        parentheses: 0,
        blocks: Vec::new(),
        scope: Scope::new(),
        has_content: false,
        program: Program {
            source: source.clone(),
            host_functions: syntax.functions,
            code: Vec::new(),
            terms: Vec::new(),
            strings: Vec::new(),
            numbers: Vec::new(),
            main: Body::default(),
            definitions: Vec::new(),
        },
    };
    if source.len() > MAX_SOURCE {
        return Err(parser.error_at(Limit::Source(MAX_SOURCE), 0..0));
    }
    parser.file()?;
    Ok(parser.program)
}

struct Parser<'a> {
    name: &'a str,
    source: &'a [u8],
    syntax: &'a Syntax,
    at: usize,
    parentheses: usize,
    blocks: Vec<Block<'a>>,
    /// The variables of the definition being parsed.
    scope: Scope<'a>,
    /// Whether the definition being parsed has more than white space so far.
    has_content: bool,
    program: Program,
}

impl Parser<'_> {
    fn file(&mut self) -> Result<()> {
        let opening = Finder::new(self.syntax.open);
        while let Some(distance) = opening.find(self.rest()) {
            let (start, open) = (self.at, self.at + distance);
            self.at = open + self.syntax.open.len();
            let mut end = open;
            if matches!(self.rest(), [b'-', space, ..] if scan::is_space(*space)) {
                self.at += 2;
                end -= self.source[start..open].iter().rev().take_while(|&&byte| scan::is_space(byte)).count();
            }
            self.text(start..end);
            if self.rest().starts_with(b"/*") { self.comment()? } else { self.action()? }
        }
        self.text(self.at..self.source.len());
        self.check_all_closed()?;
        self.program.main = self.body_from(0);
        self.check_definitions_differ()
    }

    fn text(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.has_content = self.has_content || !self.source[range.clone()].chars().all(char::is_whitespace);
            self.emit(Instruction::Text(Span::new(range.start, range.end)));
        }
    }

    fn comment(&mut self) -> Result<()> {
        let Some(length) = self.rest()[2..].find("*/") else {
            return Err(self.error("unclosed comment"));
        };
        self.at += length + 4;
        if self.closing_length().is_none() {
            return Err(self.error("comment ends before closing delimiter"));
        }
        self.close_action("comment")
    }

    fn body_from(&self, start: usize) -> Body {
        let code = Span::new(start, self.program.code.len());
        Body { code, slots: self.scope.slots(), has_content: self.has_content }
    }

    fn check_definitions_differ(&self) -> Result<()> {
        let definitions = self.program.definitions.iter().filter(|(_, body)| body.has_content);
        let mut names: Vec<&[u8]> = definitions.map(|(name, _)| &**name).collect();
        names.extend(self.program.main.has_content.then_some(self.name.as_bytes()));
        names.sort_unstable();
        let Some(twice) = names.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]) else {
            return Ok(());
        };
        let at = self.source.rfind(twice).unwrap_or(0);
        let message = format!("multiple definition of template {:?}", twice.as_bstr());
        Err(self.error_at(ErrorKind::Syntax(message), at..at + twice.len()))
    }

    /// Adds an instruction and returns its address.
    fn emit(&mut self, instruction: Instruction) -> usize {
        self.program.code.push(instruction);
        self.program.code.len() - 1
    }

    #[cold]
    fn error(&self, message: impl Into<String>) -> Error {
        self.error_since(self.at, message)
    }

    #[cold]
    fn error_since(&self, start: usize, message: impl Into<String>) -> Error {
        self.error_at(ErrorKind::Syntax(message.into()), start..self.at)
    }

    #[cold]
    fn error_at(&self, error: impl Into<Error>, range: Range<usize>) -> Error {
        error.into().at(|| Location::new(self.name, self.source, range))
    }
}
