//! Which part of a shard's work is this replica's.
//!
//! A cluster that the hub reaches itself is one piece of work, and so is a namespace with all its sources, bundles and
//! Notifiers. Sources are not divided further, because a plan must know the scans of all that may take over an object.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use kubernetes::leader::{POOL, Slot};

use crate::id::Key;

pub(crate) const POOLS: u16 = 2;
pub(crate) const NAMESPACE_SLOTS: Range<Slot> = 0..POOL;
pub(crate) const CLUSTER_SLOTS: Range<Slot> = POOL..POOLS * POOL;

pub(crate) fn slot_of_namespace(namespace: &str) -> Slot {
    NAMESPACE_SLOTS.start + hash(namespace) % POOL
}

pub(crate) fn slot_of_cluster(cluster: &Key) -> Slot {
    CLUSTER_SLOTS.start + hash(&format!("{}/{}", cluster.namespace, cluster.name)) % POOL
}

/// Replicas of different versions must agree on this.
fn hash(name: &str) -> Slot {
    api::store::digest(name.as_bytes()).get(..4).and_then(|hex| Slot::from_str_radix(hex, 16).ok()).unwrap_or_default()
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    /// The index does not yet hold everything that the API server does.
    #[default]
    Starting,
    /// It does its share of the work, but not the leader's.
    Standby,
    /// It also registers agents, keeps the clusters' namespaces, and deletes unused content.
    Leader,
}

#[derive(Default)]
pub(crate) struct Share {
    pub(crate) role: Role,
    /// Since when each slot has been this replica's.
    pub(crate) slots: BTreeMap<Slot, Timestamp>,
}

impl Share {
    pub(crate) fn namespace_since(&self, namespace: &str) -> Option<Timestamp> {
        self.slots.get(&slot_of_namespace(namespace)).copied()
    }

    pub(crate) fn has_namespace(&self, namespace: &str) -> bool {
        self.namespace_since(namespace).is_some()
    }

    pub(crate) fn has_cluster(&self, cluster: &Key) -> bool {
        self.slots.contains_key(&slot_of_cluster(cluster))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_never_change() {
        assert_eq!([slot_of_namespace("fleet-default"), slot_of_cluster(&Key::local_cluster())], [91, 245]);
    }
}
