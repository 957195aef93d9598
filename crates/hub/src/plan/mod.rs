//! Decides from the index what each BundleDeployment needs. A plan holds typed changes, and makes no request.

mod delivery;
mod deploy;
mod gates;
mod intent;
mod losses;
mod neighbours;
mod relocation;
mod removal;
mod requests;
mod sequence;
mod target;
#[cfg(test)]
mod tests;
mod wait;

use std::sync::Arc;
use std::time::Duration;

use api::{Delivery, HeldRemoval, History, ObjectMeta, Removal, RolloutState};

pub(crate) use self::intent::Intent;
pub(crate) use self::removal::Retirement;
use crate::id::Key;
use crate::model::deployment::Pointer;
use crate::model::desired::Desired;
use crate::model::targeting::Revision;

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) steps: Vec<Step>,
    /// Removal orders and holds, to be written once all the steps have been taken.
    pub(crate) orders: Vec<Step>,
    /// Some deployment that is no longer wanted still waits for its order.
    pub(crate) withholds: bool,
    /// When time alone changes the plan.
    pub(crate) again: Option<Duration>,
}

/// What one deployment needs.
pub(crate) struct Step {
    pub(crate) key: Key,
    /// The revision whose files and values must be in the store before anything points at them.
    pub(crate) revision: Option<Arc<Revision>>,
    pub(crate) change: Option<Change>,
}

pub(crate) enum Change {
    Create(Box<Desired>),
    /// It replaces the annotations, so it must not follow a request or an answer that the plan has not seen.
    Update {
        desired: Box<Desired>,
        version: u64,
    },
    /// Stops or starts it, and leaves its revision as it is.
    Freeze {
        paused: bool,
        off_schedule: bool,
    },
    Answer(Box<Answer>),
    /// Notes a gate on one that is leaving.
    Note(Box<RolloutState>),
    Deliver(Delivery),
    OrderRemoval {
        order: Removal,
        keep_resources: bool,
        sequence: u64,
    },
    /// Notes why it is not removed yet, or takes that note away.
    Hold(Option<HeldRemoval>),
    /// Says again, on fresh knowledge, that its removal order stands.
    Confirm {
        sequence: u64,
    },
    /// Lets go of one that is being deleted and waits for Fleet's finalizers.
    Unblock(Box<ObjectMeta>),
    Delete {
        version: u64,
    },
}

/// Carries out a deployment's requests, and takes them away.
pub(crate) struct Answer {
    /// The version that they were read at. A later one may have more.
    pub(crate) version: u64,
    pub(crate) rollout: RolloutState,
    pub(crate) history: History,
    pub(crate) paused: bool,
    pub(crate) off_schedule: bool,
    /// The revision to return to, and the sequence number of that order.
    pub(crate) rollback: Option<(Pointer, u64)>,
}

impl Plan {
    fn look_again(&mut self, wait: Duration) {
        self.again = Some(self.again.map_or(wait, |sooner| sooner.min(wait)));
    }
}

impl Step {
    fn new(key: &Key, change: Change) -> Self {
        Self { key: key.clone(), revision: None, change: Some(change) }
    }
}
