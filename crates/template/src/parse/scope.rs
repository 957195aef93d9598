//! Gives variables their slots while parsing.

use crate::Limit;
use crate::program::{Slot, TermKind};

const MAX_VARIABLES: usize = 2_000;

/// The variables in scope. A variable's slot is its position here.
pub(super) struct Scope<'a> {
    variables: Vec<Variable<'a>>,
    block: Mark,
    slots: usize,
}

struct Variable<'a> {
    name: &'a [u8],
    /// Go's parser also knows variables that have no value at run time, as in `$x := $x`.
    has_value: bool,
}

/// The state of a scope that a block changes.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    first_variable: usize,
    dot: Slot,
}

impl<'a> Scope<'a> {
    /// The slots that hold a definition's argument: one for dot, one for `$`, which can be assigned to.
    pub(super) fn new() -> Self {
        let mut variables = Vec::with_capacity(16);
        variables.extend([&b"."[..], b"$"].map(|name| Variable { name, has_value: true }));
        Self { slots: variables.len(), variables, block: Mark { first_variable: 0, dot: 0 } }
    }

    pub(super) fn slots(&self) -> Slot {
        self.slots as Slot
    }

    pub(super) fn dot(&self) -> Slot {
        self.block.dot
    }

    pub(super) fn resolve(&self, name: &[u8]) -> Option<TermKind> {
        match self.variables.iter().rposition(|variable| variable.has_value && variable.name == name) {
            Some(slot) => Some(TermKind::Variable(slot as Slot)),
            None => self.variables.iter().any(|variable| variable.name == name).then_some(TermKind::Undefined),
        }
    }

    /// Makes a name known without giving it a value. One that the block already has keeps its slot.
    pub(super) fn announce(&mut self, name: &'a [u8]) -> Result<Slot, Limit> {
        let first = self.block.first_variable;
        match self.variables[first..].iter().position(|variable| variable.name == name) {
            Some(offset) => Ok((first + offset) as Slot),
            None => self.push(name),
        }
    }

    pub(super) fn give_value(&mut self, slot: Slot) {
        self.variables[usize::from(slot)].has_value = true;
    }

    /// Gives dot a new slot for the rest of the block.
    pub(super) fn move_dot(&mut self) -> Result<Slot, Limit> {
        self.block.dot = self.push(b".")?;
        Ok(self.block.dot)
    }

    fn push(&mut self, name: &'a [u8]) -> Result<Slot, Limit> {
        if self.variables.len() >= MAX_VARIABLES {
            return Err(Limit::Variables(MAX_VARIABLES));
        }
        self.variables.push(Variable { name, has_value: false });
        self.slots = self.slots.max(self.variables.len());
        Ok((self.variables.len() - 1) as Slot)
    }

    /// Starts a block, and returns the state of the one around it.
    pub(super) fn enter(&mut self) -> Mark {
        let outer = self.block;
        self.block.first_variable = self.variables.len();
        outer
    }

    /// Starts an `else`, where what the first branch declared has no value and dot is the outer one again.
    pub(super) fn enter_else(&mut self, outer: Mark) {
        self.variables[self.block.first_variable..].iter_mut().for_each(|variable| variable.has_value = false);
        self.block.dot = outer.dot;
    }

    pub(super) fn leave(&mut self, outer: Mark) {
        self.variables.truncate(self.block.first_variable);
        self.block = outer;
    }
}
