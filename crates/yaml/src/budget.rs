//! The limits on reading, so that a small text cannot take much time or memory.

use std::cell::Cell;

use crate::{Data, ErrorKind, Node};

/// How deeply collections may nest, aliases included.
pub const MAX_DEPTH: usize = 256;
pub(crate) const MAX_VALUES: usize = 1_000_000;
pub(crate) const MAX_REPEATED_BYTES: usize = 64 << 20;

/// What reading has used so far. Texts that are read with one budget share its limits.
#[derive(Default)]
pub struct Budget {
    pub(crate) values: Cell<usize>,
    repeated_bytes: Cell<usize>,
}

impl Budget {
    /// The work done beyond one pass over the texts, for aliases and for repairs, in bytes.
    pub fn repeated_bytes(&self) -> usize {
        self.repeated_bytes.get()
    }

    /// Stops counting the values read so far, which the caller has dropped.
    pub fn release_values(&self) {
        self.values.set(0);
    }

    pub(crate) fn count_value(&self) -> Result<(), ErrorKind> {
        self.values.update(|values| values + 1);
        if self.values.get() > MAX_VALUES { Err(ErrorKind::TooManyValues) } else { Ok(()) }
    }

    pub(crate) fn repeat(&self, bytes: usize) -> Result<(), ErrorKind> {
        self.repeated_bytes.update(|repeated| repeated + bytes);
        if self.repeated_bytes() > MAX_REPEATED_BYTES { Err(ErrorKind::TooManyAliases) } else { Ok(()) }
    }

    /// Copies a value for use at `depth`, if the limits allow it.
    pub(crate) fn copy<'a>(&self, data: &Data<'a>, depth: usize) -> Result<Data<'a>, ErrorKind> {
        self.charge_copy(data, depth).map(|()| data.clone())
    }

    fn charge_copy(&self, data: &Data, depth: usize) -> Result<(), ErrorKind> {
        self.repeat(2 * size_of::<Node>())?;
        match data {
            Data::List(_) | Data::Map(_) if depth >= MAX_DEPTH => Err(ErrorKind::TooDeep),
            Data::List(items) => items.iter().try_for_each(|item| self.charge_copy(&item.data, depth + 1)),
            Data::Map(entries) => entries.iter().try_for_each(|(key, value)| {
                self.repeat(key.len())?;
                self.charge_copy(&value.data, depth + 1)
            }),
            Data::String(text) => self.repeat(text.len()),
            _ => Ok(()),
        }
    }
}
