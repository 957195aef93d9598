//! Pipelines: declarations, commands and their operands.

use bstr::ByteSlice;
use smallvec::SmallVec;

use super::Parser;
use crate::functions::FunctionId;
use crate::program::{Slot, Span, Term, TermKind};
use crate::{Limit, Result};

const MAX_PARENTHESES: usize = 100;

/// A parsed pipeline and the variables it sets.
pub(super) struct Pipeline {
    pub(super) terms: Span,
    pub(super) variables: SmallVec<[Option<Slot>; 2]>,
}

/// The `$a, $b :=` or `$a =` at the start of a pipeline.
#[derive(Default)]
struct Declaration {
    variables: SmallVec<[(Span, Slot); 2]>,
    assigns: bool,
}

impl Parser<'_> {
    /// Parses up to, but not including, the closing delimiter or parenthesis.
    pub(super) fn pipeline(&mut self, context: &str) -> Result<Pipeline> {
        self.skip_space();
        let declaration = if self.peek() == b'$' { self.declaration(context)? } else { Declaration::default() };
        let first = self.program.terms.len();
        while !self.at_pipeline_end() {
            self.command(self.program.terms.len() > first)?;
        }
        if self.program.terms.len() == first {
            return Err(self.error(format!("missing value for {context}")));
        }
        let mut variables = SmallVec::new();
        for &(name, slot) in &declaration.variables {
            variables.push(self.store(name, slot, declaration.assigns));
        }
        Ok(Pipeline { terms: Span::new(first, self.program.terms.len()), variables })
    }

    fn at_pipeline_end(&mut self) -> bool {
        self.skip_space();
        self.peek() == b')' || self.closing_length().is_some()
    }

    fn declaration(&mut self, context: &str) -> Result<Declaration> {
        let mut declaration = Declaration::default();
        while self.peek() == b'$' {
            let start = self.at;
            let name = self.variable_name()?;
            let span = Span::new(start, self.at);
            self.skip_space();
            declaration.assigns = self.eat("=");
            let complete = declaration.assigns || self.eat(":=");
            if !complete && !self.eat(",") {
                self.at = start;
                return Ok(declaration);
            }
            let slot = self.scope.announce(name).map_err(|limit| self.error_at(limit, span.range()))?;
            declaration.variables.push((span, slot));
            if complete {
                return Ok(declaration);
            }
            if context != "range" || declaration.variables.len() > 1 {
                return Err(self.error_since(start, format!("too many declarations in {context}")));
            }
            self.skip_space();
        }
        Err(self.error("range can only initialize variables"))
    }

    /// Adds the stage that sets a variable, and returns the slot it sets.
    fn store(&mut self, name: Span, announced: Slot, assigns: bool) -> Option<Slot> {
        if !assigns {
            self.scope.give_value(announced);
        }
        let slot = match self.scope.resolve(&self.source[name.range()]) {
            Some(TermKind::Variable(slot)) => Some(slot),
            _ => None,
        };
        let kind = slot.map_or(TermKind::Undefined, TermKind::Store);
        self.program.terms.push(Term { kind, source: name, fields: name.end, arguments: 0 });
        slot
    }

    /// Parses operands up to the end of the pipeline, or up to and including a `|`.
    fn command(&mut self, piped: bool) -> Result<()> {
        let (start, head) = (self.at, self.program.terms.len());
        self.operand()?;
        if piped && (self.program.terms[head].kind.is_literal() || self.source[start..self.at] == *b".") {
            return Err(self.error_since(start, "a value cannot be piped into a constant"));
        }
        loop {
            let spaced = self.skip_space();
            if self.at_pipeline_end() || self.eat("|") {
                return Ok(());
            }
            if !spaced {
                return Err(self.unexpected("operand"));
            }
            self.operand()?;
            self.program.terms[head].arguments += 1;
        }
    }

    pub(super) fn operand(&mut self) -> Result<()> {
        let (start, index) = (self.at, self.program.terms.len());
        // A group's terms follow it, so its place is taken before they are parsed.
        self.program.terms.push(Term { kind: TermKind::Nil, source: Span::default(), fields: 0, arguments: 0 });
        let kind = match self.peek() {
            b'.' if self.at_field() => TermKind::Variable(self.scope.dot()),
            b'.' if !self.rest().get(1).is_some_and(u8::is_ascii_digit) => self.dot()?,
            b'.' | b'+' | b'-' | b'0'..=b'9' => self.number()?,
            b'"' | b'`' => self.string()?,
            b'\'' => self.character()?,
            b'$' => self.variable()?,
            b'(' => self.group()?,
            _ => self.name()?,
        };
        let fields = self.at as u32;
        while self.at_field() && !kind.is_literal() {
            self.at += 1;
            if self.word().is_empty() {
                return Err(self.unexpected("a name"));
            }
            self.end_word()?;
        }
        self.program.terms[index] = Term { kind, source: Span::new(start, self.at), fields, arguments: 0 };
        Ok(())
    }

    fn at_field(&self) -> bool {
        matches!(self.rest(), [b'.', b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.., ..])
    }

    fn dot(&mut self) -> Result<TermKind> {
        self.at += 1;
        self.end_word()?;
        if self.peek() == b'.' { Err(self.unexpected("operand")) } else { Ok(TermKind::Variable(self.scope.dot())) }
    }

    fn variable(&mut self) -> Result<TermKind> {
        let start = self.at;
        let name = self.variable_name()?;
        self.scope
            .resolve(name)
            .ok_or_else(|| self.error_since(start, format!("undefined variable {:?}", name.as_bstr())))
    }

    fn group(&mut self) -> Result<TermKind> {
        let start = self.at;
        if self.parentheses == MAX_PARENTHESES {
            return Err(self.error_at(Limit::Parentheses(MAX_PARENTHESES), start..start));
        }
        self.at += 1;
        self.parentheses += 1;
        let end = self.pipeline("parenthesized pipeline")?.terms.end;
        self.parentheses -= 1;
        if self.eat(")") { Ok(TermKind::Group(end)) } else { Err(self.error_since(start, "unclosed left paren")) }
    }

    fn name(&mut self) -> Result<TermKind> {
        let start = self.at;
        let name = self.word();
        if name.is_empty() {
            return Err(self.unexpected("command"));
        }
        self.end_word()?;
        match name {
            b"true" => Ok(TermKind::Bool(true)),
            b"false" => Ok(TermKind::Bool(false)),
            b"nil" => Ok(TermKind::Nil),
            _ => FunctionId::find(name, self.syntax.functions)
                .map(TermKind::Function)
                .ok_or_else(|| self.error_since(start, format!("function {:?} not defined", name.as_bstr()))),
        }
    }
}

impl TermKind {
    fn is_literal(self) -> bool {
        matches!(
            self,
            Self::Nil | Self::Bool(_) | Self::SmallInt(_) | Self::Number(_) | Self::ShortString | Self::StoredString(_)
        )
    }
}
