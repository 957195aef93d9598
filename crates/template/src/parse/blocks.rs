//! Actions, and the blocks that some of them open and close.

use std::mem;

use super::Parser;
use super::scope::{Mark, Scope};
use crate::program::{Instruction, Slot, Span, TermKind};
use crate::{ErrorKind, Limit, Result, Str};

const MAX_BLOCKS: usize = 2_000;

/// A block that waits for its `end`.
pub(super) struct Block<'a> {
    keyword: Span,
    /// The instruction that jumps to the block's next `else` or `end`.
    jump: usize,
    /// The `Next` of the loop that `continue` goes on with.
    in_loop: Option<u32>,
    /// What `break` does, which in a loop's `else` is to leave only that.
    on_break: Option<Instruction>,
    kind: BlockKind<'a>,
}

enum BlockKind<'a> {
    Control(Control),
    Definition { name: Str, outer_scope: Scope<'a>, outer_has_content: bool },
}

#[derive(Clone, Copy)]
struct Control {
    keyword: Keyword,
    /// The scopes around the block's pipeline and around its branches.
    scopes: [Mark; 2],
    in_else: bool,
    /// Opened by `else if` or `else with`, so its `end` closes the block around it too.
    chained: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Keyword {
    If,
    With,
    /// A loop, with the address of its `Next`.
    Range(usize),
}

impl<'a> Parser<'a> {
    /// Parses from after the opening delimiter to after the closing one.
    pub(super) fn action(&mut self) -> Result<()> {
        self.skip_space();
        let start = self.at;
        let word = self.word();
        let span = Span::new(start, self.at);
        let is_keyword = self.is_at_word_end();
        self.has_content |= !matches!(word, b"define" | b"end");
        match word {
            b"if" if is_keyword => self.open_branch(Keyword::If, span, false)?,
            b"with" if is_keyword => self.open_branch(Keyword::With, span, false)?,
            b"range" if is_keyword => self.open_loop(span)?,
            b"else" => self.otherwise(start)?,
            b"end" => self.end(start)?,
            b"break" => self.leave_round(start, self.blocks.last().and_then(|block| block.on_break))?,
            b"continue" => self.leave_round(start, self.current_loop().map(Instruction::Jump))?,
            b"template" if is_keyword => _ = self.call(false)?,
            b"block" if is_keyword => self.call(true).map(|name| self.open_definition(name, span))?,
            b"define" if is_keyword => self.define(span)?,
            _ => {
                self.at = start;
                let pipeline = self.pipeline("command")?;
                let instruction = if pipeline.variables.is_empty() { Instruction::Print } else { Instruction::Run };
                self.emit(instruction(pipeline.terms));
            }
        }
        if self.blocks.len() > MAX_BLOCKS {
            return Err(self.error_at(Limit::Blocks(MAX_BLOCKS), span.range()));
        }
        self.close_action("action")
    }

    pub(super) fn check_all_closed(&self) -> Result<()> {
        let Some(block) = self.blocks.last() else { return Ok(()) };
        let message = "unexpected end of file: this block has no end".to_owned();
        Err(self.error_at(ErrorKind::Syntax(message), block.keyword.range()))
    }

    fn current_loop(&self) -> Option<u32> {
        self.blocks.last()?.in_loop
    }

    fn open_branch(&mut self, keyword: Keyword, span: Span, chained: bool) -> Result<()> {
        let outer = self.scope.enter();
        let condition = self.pipeline(if keyword == Keyword::If { "if" } else { "with" })?.terms;
        let scopes = [outer, self.scope.enter()];
        let dot = if keyword == Keyword::With { Some(self.move_dot(span)?) } else { None };
        let jump = self.emit(Instruction::Branch { condition, dot, otherwise: 0 });
        let (in_loop, on_break) = self.blocks.last().map_or((None, None), |block| (block.in_loop, block.on_break));
        let kind = BlockKind::Control(Control { keyword, scopes, in_else: false, chained });
        self.blocks.push(Block { keyword: span, jump, in_loop, on_break, kind });
        Ok(())
    }

    fn open_loop(&mut self, span: Span) -> Result<()> {
        let outer = self.scope.enter();
        let pipeline = self.pipeline("range")?;
        let scopes = [outer, self.scope.enter()];
        let dot = self.move_dot(span)?;
        let (key, item) = match pipeline.variables[..] {
            [key, item] => (key, item),
            [item] => (None, item),
            _ => (None, None),
        };
        let jump = self.emit(Instruction::Range { over: pipeline.terms, wants_keys: key.is_some(), otherwise: 0 });
        let next = self.emit(Instruction::Next { dot, key, item, done: 0 });
        let kind =
            BlockKind::Control(Control { keyword: Keyword::Range(next), scopes, in_else: false, chained: false });
        let on_break = Some(Instruction::Break { next: next as u32, in_loop: true });
        self.blocks.push(Block { keyword: span, jump, in_loop: Some(next as u32), on_break, kind });
        Ok(())
    }

    fn move_dot(&mut self, span: Span) -> Result<Slot> {
        self.scope.move_dot().map_err(|limit| self.error_at(limit, span.range()))
    }

    fn leave_round(&mut self, start: usize, instruction: Option<Instruction>) -> Result<()> {
        let instruction = instruction.ok_or_else(|| self.error_since(start, "break or continue outside range"))?;
        self.emit(instruction);
        Ok(())
    }

    fn otherwise(&mut self, start: usize) -> Result<()> {
        let (mut block, control) = match self.blocks.pop() {
            Some(block @ Block { kind: BlockKind::Control(control), .. }) if !control.in_else => (block, control),
            _ => return Err(self.error_since(start, "unexpected else")),
        };
        let into_else = block.jump;
        if let Keyword::Range(next) = control.keyword {
            self.emit(Instruction::Jump(next as u32));
            block.jump = next;
            block.in_loop = self.current_loop();
            block.on_break = block.in_loop.map(|_| Instruction::Break { next: next as u32, in_loop: false });
        } else {
            block.jump = self.emit(Instruction::Jump(0));
        }
        self.land(into_else);
        self.scope.enter_else(control.scopes[1]);
        self.blocks.push(Block { kind: BlockKind::Control(Control { in_else: true, ..control }), ..block });

        self.skip_space();
        let start = self.at;
        match (self.word(), control.keyword) {
            (b"", _) => Ok(()),
            (b"if", Keyword::If) | (b"with", Keyword::With) => {
                self.end_word()?;
                self.open_branch(control.keyword, Span::new(start, self.at), true)
            }
            _ => Err(self.error_since(start, "else can only be followed by the if or with that opened its block")),
        }
    }

    fn end(&mut self, start: usize) -> Result<()> {
        loop {
            let block = self.blocks.pop().ok_or_else(|| self.error_since(start, "unexpected end"))?;
            let chained = match block.kind {
                BlockKind::Control(control) => {
                    self.close_control(control);
                    control.chained
                }
                BlockKind::Definition { name, outer_scope, outer_has_content } => {
                    let body = self.body_from(block.jump + 1);
                    self.program.definitions.push((name, body));
                    (self.scope, self.has_content) = (outer_scope, outer_has_content);
                    false
                }
            };
            self.land(block.jump);
            if !chained {
                return Ok(());
            }
        }
    }

    fn close_control(&mut self, control: Control) {
        if let (Keyword::Range(next), false) = (control.keyword, control.in_else) {
            self.emit(Instruction::Jump(next as u32));
            self.land(next);
        }
        control.scopes.into_iter().rev().for_each(|outer| self.scope.leave(outer));
    }

    /// Makes the instruction at `jump` go to the one that is emitted next.
    fn land(&mut self, jump: usize) {
        let here = self.program.code.len() as u32;
        if let Instruction::Jump(target)
        | Instruction::Branch { otherwise: target, .. }
        | Instruction::Range { otherwise: target, .. }
        | Instruction::Next { done: target, .. } = &mut self.program.code[jump]
        {
            *target = here;
        }
    }

    /// Parses what follows `template` or `block`, and returns the name that is called.
    fn call(&mut self, needs_pipeline: bool) -> Result<Str> {
        let first = self.program.terms.len();
        let name = self.template_name()?;
        self.skip_space();
        if needs_pipeline || self.closing_length().is_none() {
            self.pipeline("template clause")?;
        }
        self.emit(Instruction::Call(Span::new(first, self.program.terms.len())));
        Ok(name)
    }

    fn define(&mut self, span: Span) -> Result<()> {
        if !self.blocks.is_empty() {
            return Err(self.error_since(span.range().start, "define inside another block"));
        }
        self.template_name().map(|name| self.open_definition(name, span))
    }

    fn template_name(&mut self) -> Result<Str> {
        self.skip_space();
        if !matches!(self.peek(), b'"' | b'`') {
            return Err(self.unexpected("template name"));
        }
        let (start, index) = (self.at, self.program.terms.len());
        self.operand()?;
        Ok(match self.program.terms[index].kind {
            TermKind::StoredString(string) => self.program.strings[string as usize].clone(),
            _ => self.source[start + 1..self.at - 1].into(),
        })
    }

    fn open_definition(&mut self, name: Str, span: Span) {
        let outer_scope = mem::replace(&mut self.scope, Scope::new());
        let kind = BlockKind::Definition { name, outer_scope, outer_has_content: mem::take(&mut self.has_content) };
        let jump = self.emit(Instruction::Jump(0));
        self.blocks.push(Block { keyword: span, jump, in_loop: None, on_break: None, kind });
    }
}
