//! A parsed template: flat arrays of instructions and terms that point into the source.
//!
//! Blocks become jumps. Variables, and the dot of each `with` and `range`, become numbered slots.

use std::ops::Range;

use crate::functions::FunctionId;
use crate::{Function, Str};

/// A variable's place in its definition's frame.
pub(crate) type Slot = u16;

/// A range of source bytes, terms or instructions.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

impl Span {
    /// The limit on a source's size keeps every offset within 32 bits.
    #[inline]
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

pub(crate) struct Program {
    pub(crate) source: Str,
    pub(crate) host_functions: &'static [Function],
    pub(crate) code: Vec<Instruction>,
    pub(crate) terms: Vec<Term>,
    pub(crate) strings: Vec<Str>,
    pub(crate) numbers: Vec<Number>,
    /// What is outside every `define`.
    pub(crate) main: Body,
    pub(crate) definitions: Vec<(Str, Body)>,
}

impl Program {
    /// The memory the program takes beyond its source.
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.code) + size_of_val(&*self.terms) + size_of_val(&*self.definitions)
    }
}

/// Code that can be called by name.
#[derive(Clone, Copy, Default)]
pub(crate) struct Body {
    pub(crate) code: Span,
    pub(crate) slots: Slot,
    /// A body of nothing but white space does not replace an earlier definition.
    pub(crate) has_content: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Instruction {
    Text(Span),
    Print(Span),
    /// A pipeline that ends by setting a variable.
    Run(Span),
    /// `if`, or `with` when it has a slot for the new dot.
    Branch {
        condition: Span,
        dot: Option<Slot>,
        otherwise: u32,
    },
    Jump(u32),
    /// Starts a loop, unless there is nothing to loop over. [`Instruction::Next`] follows.
    Range {
        over: Span,
        wants_keys: bool,
        otherwise: u32,
    },
    Next {
        dot: Slot,
        key: Option<Slot>,
        item: Option<Slot>,
        done: u32,
    },
    /// Goes where the [`Instruction::Next`] at this address goes when it is done.
    Break {
        next: u32,
        in_loop: bool,
    },
    /// The first term is the template's name; the others are the pipeline that gives its dot.
    Call(Span),
}

/// An operand. A pipeline is a run of commands, each being a term followed by its arguments.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub(crate) kind: TermKind,
    pub(crate) source: Span,
    /// Where in the source the `.a.b` after the operand begins; its end if there is none.
    pub(crate) fields: u32,
    pub(crate) arguments: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum TermKind {
    Nil,
    Bool(bool),
    SmallInt(i32),
    Number(u32),
    /// A short string that is just what stands between its quotes.
    ShortString,
    StoredString(u32),
    Variable(Slot),
    /// A variable that Go's parser lets pass, though it never gets a value.
    Undefined,
    Function(FunctionId),
    /// A pipeline in parentheses, made of the terms up to this index.
    Group(u32),
    /// A last stage that puts the pipeline's value into a variable.
    Store(Slot),
}

/// A constant that takes whichever type its parameter asks for, if it fits.
#[derive(Clone, Copy)]
pub(crate) struct Number {
    pub(crate) real: f64,
    pub(crate) imaginary: f64,
    pub(crate) integer: Option<i64>,
    pub(crate) notation: Notation,
}

/// How a constant is written, which gives its type where any would do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notation {
    Integer,
    Float,
    Complex,
}
