//! Text, branches, loops and template calls.

use std::sync::Arc;

use super::{Frame, Renderer};
use crate::program::{Instruction, Slot, Span};
use crate::text::NO_VALUE;
use crate::{Error, List, Map, Result, Str, Value, format};

/// A running `range`.
struct Loop {
    over: Sequence,
    round: usize,
    rounds: usize,
}

enum Sequence {
    List(List),
    Bytes(Arc<[u8]>),
    /// The entries as they were when the loop began, since its body may change the map.
    Entries(Vec<(Str, Value)>),
    /// Whole numbers of the same type as this one.
    Count(Value),
}

impl Loop {
    fn next(&mut self) -> Option<(Value, Value)> {
        let round = self.round;
        if round == self.rounds {
            return None;
        }
        self.round += 1;
        let index = Value::Int(round as i64);
        Some(match &mut self.over {
            Sequence::List(list) => (index, list[round].clone()),
            Sequence::Bytes(bytes) => (index, Value::Byte(bytes[round])),
            Sequence::Entries(entries) => {
                let (key, item) = std::mem::take(&mut entries[round]);
                (key.into(), item)
            }
            Sequence::Count(Value::Int(_)) => (Value::Missing, index),
            Sequence::Count(Value::Uint64(_)) => (Value::Missing, Value::Uint64(round as u64)),
            Sequence::Count(Value::Byte(_)) => (Value::Missing, Value::Byte(round as u8)),
            Sequence::Count(_) => (Value::Missing, Value::Int64(round as i64)),
        })
    }
}

impl Renderer<'_> {
    pub(super) fn run(&mut self, frame: &Frame<'_>, code: Span) -> Result<()> {
        let mut loops = Vec::new();
        let mut at = code.start;
        while at < code.end {
            let instruction = frame.program.code[at as usize];
            at += 1;
            match instruction {
                Instruction::Text(text) => self.write(&frame.source[text.range()]).map_err(|e| frame.blame(e, text))?,
                Instruction::Print(terms) => {
                    let value = self.pipeline(frame, terms)?;
                    self.print(&value).map_err(|error| frame.blame_pipeline(error, terms))?;
                }
                Instruction::Run(terms) => _ = self.pipeline(frame, terms)?,
                Instruction::Branch { condition, dot, otherwise } => match self.pipeline(frame, condition)? {
                    value if value.is_true() => self.set(frame, dot, value),
                    _ => at = otherwise,
                },
                Instruction::Jump(target) => {
                    self.budget.charge(1)?;
                    at = target;
                }
                Instruction::Range { over, wants_keys, otherwise } => {
                    let value = self.pipeline(frame, over)?;
                    match self.start_loop(value, wants_keys).map_err(|error| frame.blame_pipeline(error, over))? {
                        Loop { rounds: 0, .. } => at = otherwise,
                        started => loops.push(started),
                    }
                }
                Instruction::Next { dot, key, item, done } => match loops.last_mut().and_then(Loop::next) {
                    Some((next_key, next_item)) => {
                        self.set(frame, key, next_key);
                        self.set(frame, item, next_item.clone());
                        self.set(frame, Some(dot), next_item);
                    }
                    None => {
                        loops.pop();
                        at = done;
                    }
                },
                Instruction::Break { next, in_loop } => {
                    loops.pop_if(|_| in_loop);
                    if let Instruction::Next { done, .. } = frame.program.code[next as usize] {
                        at = done;
                    }
                }
                Instruction::Call(terms) => self.call_template(frame, terms)?,
            }
        }
        Ok(())
    }

    #[inline]
    fn set(&mut self, frame: &Frame<'_>, slot: Option<Slot>, value: Value) {
        if let Some(slot) = slot {
            *self.variable(frame, slot) = value;
        }
    }

    fn print(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::Str(text) => self.write(text),
            Value::Missing | Value::Nil => self.write(NO_VALUE.as_bytes()),
            Value::Object(object) if let Some(text) = object.printed() => self.write(text.as_bytes()),
            _ => {
                self.admit_printing(std::slice::from_ref(value))?;
                format::write_value(&mut self.output, value);
                self.budget.allow_string(self.delivered + self.output.len())
            }
        }
    }

    fn start_loop(&mut self, value: Value, wants_keys: bool) -> Result<Loop> {
        let (rounds, over) = match value {
            Value::Missing | Value::Nil => (0, Sequence::Count(value)),
            Value::Map(map) => {
                self.budget.allocate(map.len() * Map::ENTRY_SIZE)?;
                (map.len(), Sequence::Entries(map.to_vec()))
            }
            Value::List(list) => (list.len(), Sequence::List(list)),
            Value::Bytes(bytes) => (bytes.len(), Sequence::Bytes(bytes)),
            _ => match value.as_integer() {
                Some(_) if wants_keys => return Err(Error::new("a range over an integer has only one variable")),
                Some(count) => (usize::try_from(count).unwrap_or(0), Sequence::Count(value)),
                None => return Err(Error::new(format!("range can't iterate over a {}", value.type_name()))),
            },
        };
        Ok(Loop { over, round: 0, rounds })
    }

    fn call_template(&mut self, frame: &Frame<'_>, terms: Span) -> Result<()> {
        let name = &frame.program.terms[terms.start as usize];
        let dot = self.pipeline(frame, Span { start: terms.start + 1, ..terms })?;
        self.call_by_name(frame.string(name), &dot).map_err(|error| frame.blame(error, name.source))
    }
}
