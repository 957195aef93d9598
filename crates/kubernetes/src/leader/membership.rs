//! Decides from the members' Leases what one member claims and what it serves. It does no I/O and reads no clock.
//!
//! A slot is served only after a list has shown this member's claim on it and nobody else's, and is claimed until its
//! work has ended. Of two members that claim the same slot, at least one therefore sees the other.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::slots::{Layout, Slots};

/// A member whose Lease stays unchanged for this long has stopped working, three seconds ago at the latest.
pub(super) const EXPIRY: Duration = Duration::from_secs(13);

/// A member's Lease.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) version: String,
    /// Empty once it has left.
    pub(super) identity: String,
    pub(super) claims: Slots,
}

/// The Leases at some moment between `asked` and `answered`.
pub(super) struct Listing {
    pub(super) asked: Instant,
    pub(super) answered: Instant,
    /// Who holds the leader's Lease, if anybody.
    pub(super) leader: String,
    /// By the names of their Leases.
    pub(super) members: BTreeMap<String, Entry>,
}

/// Where this member's work stands.
#[derive(Default)]
pub(super) struct Own {
    /// The claims that it last wrote; none if that write failed, since it may yet take effect.
    pub(super) written: Option<Slots>,
    pub(super) serving: Slots,
    /// No longer served, with work that has not ended yet.
    pub(super) draining: Slots,
    pub(super) is_leaving: bool,
}

pub(super) struct Decision {
    pub(super) serve: Slots,
    pub(super) claim: Slots,
    /// The Leases to delete, by name and version.
    pub(super) expired: Vec<(String, String)>,
}

pub(super) struct Membership {
    name: String,
    identity: String,
    /// Each as last listed, and since when. One whose Lease somebody has deleted is still at work, so it counts on.
    peers: BTreeMap<String, (Entry, Instant)>,
    /// The latest leader that was a member.
    known_leader: Option<String>,
}

impl Membership {
    pub(super) fn new(name: &str, identity: &str) -> Self {
        Self { name: name.into(), identity: identity.into(), peers: BTreeMap::new(), known_leader: None }
    }

    pub(super) fn decide(&mut self, listing: &Listing, layout: &Layout, own: &Own) -> Decision {
        let expired = self.follow(listing);
        let listed = listing.members.get(&self.name).map(|entry| entry.claims.clone()).unwrap_or_default();
        let peers = self.peers.iter().filter(|(_, (entry, _))| !entry.identity.is_empty());
        let mut claims: BTreeMap<_, _> = peers.map(|(name, (entry, _))| (name.as_str(), &entry.claims)).collect();
        let taken: Slots = claims.values().copied().flatten().copied().collect();
        claims.insert(&self.name, &listed);
        let assigned = layout.assign(&claims).remove(&*self.name).unwrap_or_default();
        // A leader that is no member serves everything itself, and the next one may be such a one.
        let wanted = match &listing.leader {
            _ if own.is_leaving => Slots::new(),
            leader if self.known_leader.as_ref() == Some(leader) => assigned,
            leader if leader.is_empty() => &assigned & &own.serving,
            _ => Slots::new(),
        };
        let is_won = |slot| {
            own.written.as_ref().is_some_and(|written| written.contains(slot) && listed.contains(slot))
                && !taken.contains(slot)
                && !own.draining.contains(slot)
        };
        let serve = wanted.iter().filter(|slot| own.serving.contains(slot) || is_won(slot)).copied().collect();
        Decision { serve, claim: &(&own.serving | &own.draining) | &(&wanted - &taken), expired }
    }

    /// Takes a list in, and gives the Leases in it that have run out.
    fn follow(&mut self, listing: &Listing) -> Vec<(String, String)> {
        for (name, entry) in listing.members.iter().filter(|(name, _)| **name != self.name) {
            if self.peers.get(name).is_none_or(|(known, _)| known.version != entry.version) {
                self.peers.insert(name.clone(), (entry.clone(), listing.answered));
            }
        }
        let mut identities = self.peers.values().map(|(entry, _)| &entry.identity).chain(Some(&self.identity));
        if !listing.leader.is_empty() && identities.any(|identity| *identity == listing.leader) {
            self.known_leader = Some(listing.leader.clone());
        }
        let mut expired = Vec::new();
        self.peers.retain(|name, (entry, since)| {
            if listing.asked < *since + EXPIRY {
                return true;
            }
            entry.identity.clear();
            let is_listed = listing.members.contains_key(name);
            expired.extend(is_listed.then(|| (name.clone(), entry.version.clone())));
            is_listed
        });
        expired
    }
}

#[cfg(test)]
mod tests;
