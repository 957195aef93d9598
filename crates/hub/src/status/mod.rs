//! The status that each resource should have, built from the index's totals.

mod bundle;
mod cluster;

mod resources;
mod source;
mod summary;

use api::{Condition, Conditions, ObjectMeta, Reason, State};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::id::{Id, Kind, version};
use crate::index::Index;

/// A status that differs from the stored one.
pub(crate) struct Update {
    pub(crate) version: u64,
    pub(crate) uid: Option<String>,
    pub(crate) status: Value,
    pub(crate) ready: Option<Condition>,
}

impl Update {
    fn new<S: PartialEq + Serialize>(metadata: &ObjectMeta, old: &S, new: &S, conditions: &Conditions) -> Option<Self> {
        (old != new).then(|| Self {
            version: version(metadata),
            uid: metadata.uid.clone(),
            status: json!(new),
            ready: conditions.get(Condition::READY).cloned(),
        })
    }
}

/// The status that an object should have, if it has another and this hub is the one to say so.
pub(crate) fn update(index: &Index, id: &Id, now: Timestamp) -> Option<Update> {
    let update = match id.kind {
        Kind::Cluster => cluster::update(index, id, now),
        _ if !index.share.has_namespace(&id.key.namespace) => None,
        // Until its bundles have been planned, a rollout that is under way would look finished.
        Kind::GitRepo | Kind::HelmOp if index.inherited_of(id).next().is_some() => None,
        Kind::ClusterGroup if !index.knows_bundles_in(&id.key.namespace) => None,
        Kind::GitRepo | Kind::HelmOp => source::update(index, id, now),
        Kind::Bundle => bundle::update(index, id, now),
        Kind::ClusterGroup => cluster::update_group(index, id, now),
        Kind::Schedule => cluster::update_schedule(index, id, now),
        _ => None,
    };
    update.map(|update| Update { ready: update.ready.map(|ready| as_news(index, id, ready)), ..update })
}

/// A Ready condition as Events tell it: under the reason of what fails, or else of what is waited for.
fn as_news(index: &Index, id: &Id, mut ready: Condition) -> Condition {
    let roll_up = summary::RollUp::of(index, id);
    let Ok(worst @ (State::ErrApplied | State::NotReady)) = ready.reason.parse() else { return ready };
    let waiting = if worst == State::ErrApplied { Reason::WaitingForDependency } else { Reason::Progressing };
    let failing = State::STORED.into_iter().rev().find(|state| roll_up.failing(*state).is_some());
    ready.reason = failing.map_or_else(|| waiting.to_string(), |state| state.to_string());
    if worst == State::ErrApplied && failing != Some(worst) {
        ready.message = ready.message.replacen(&worst.to_string(), &State::WaitApplied.to_string(), 1);
    }
    ready
}
