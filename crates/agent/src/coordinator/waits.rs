//! Who waits for what, so that a change to one bundle wakes only those that it may help.

use std::collections::{BTreeMap, BTreeSet};

use super::{Hold, Id, State};

/// What may end a bundle's wait, beside its own inputs and its timer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Awaited {
    /// A change to a bundle of this name, or its arrival.
    Bundle(String),
    Anything,
}

impl State {
    pub(super) fn awaited(&self) -> Option<Awaited> {
        match self {
            Self::AwaitingDependency { hold, .. }
            | Self::AwaitingRemoval(hold)
            | Self::Applied { pruning: Some(hold), due: None } => Some(hold.awaited()),
            Self::Applied { due: Some(_), .. }
            | Self::Removed { due: Some(_) }
            | Self::AwaitingHandover { .. }
            | Self::Failed { .. } => Some(Awaited::Anything),
            Self::Applied { .. } | Self::Removed { .. } | Self::Starting | Self::Paused | Self::Abandoned(_) => None,
            Self::Stale | Self::Busy | Self::Rendered(_) | Self::Removable => None,
        }
    }
}

impl Hold {
    fn awaited(&self) -> Awaited {
        match self {
            Self::Unrendered(id) | Self::Unapplied(id) | Self::Dependent(id) | Self::Dependency { id, .. } => {
                Awaited::Bundle(id.name.clone())
            }
            Self::NoDependency(dependency) if !dependency.name.is_empty() => Awaited::Bundle(dependency.name.clone()),
            Self::Commit
            | Self::Incomplete(_)
            | Self::DependencyRemoved(_)
            | Self::NoDependency(_)
            | Self::Cycle(_) => Awaited::Anything,
        }
    }
}

/// A bundle is woken once, and waits again only when it has been advanced.
#[derive(Default)]
pub(super) struct Waits {
    waiting: BTreeMap<Awaited, BTreeSet<Id>>,
    pub(super) woken: BTreeSet<Id>,
}

impl Waits {
    pub(super) fn add(&mut self, id: &Id, awaited: Awaited) {
        self.waiting.entry(awaited).or_default().insert(id.clone());
    }

    pub(super) fn wake(&mut self, awaited: &Awaited) {
        self.woken.extend(self.waiting.remove(awaited).into_iter().flatten());
    }

    /// Wakes those that a change to this bundle may help.
    pub(super) fn changed(&mut self, id: &Id) {
        self.wake(&Awaited::Bundle(id.name.clone()));
        self.wake(&Awaited::Anything);
    }
}
