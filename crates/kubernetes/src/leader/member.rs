//! Shares work between the candidates for a Lease, each of which keeps a Lease of its own with the slots that it claims.
//!
//! # Flow
//!
//! Every second a member lists the Leases, and [decides](super::membership) what to claim and what to serve. It writes
//! its own when its claims change, and otherwise every three seconds. Each slot that it serves is a [`Grant`].
//!
//! # Guarantees
//!
//! - A slot is not granted elsewhere while a clone of its grant exists, for as long as this member renews its Lease.
//! - A member that cannot renew for ten seconds says so, and its caller must then drop all work at once.
//!
//! # Caveats
//!
//! - A process that was frozen for longer than that acts for a moment before it notices.
//! - A leader that is no member, such as one of an older version, is noticed only at the next list.

use std::collections::BTreeMap;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::task_tracker::{TaskTracker, TaskTrackerToken};

use super::leases::{Leases, holder, named};
use super::membership::{Decision, EXPIRY, Entry, Listing, Membership, Own};
use super::slots::{Layout, Slot, Slots};
use super::{Elector, RENEW, RETRY, Retries, STEP_DOWN, held_by};
use crate::Error;

/// The name of the Lease that a member is a candidate for.
const GROUP: &str = "moorline.dev/replica-of";
const CLAIMS: &str = "moorline.dev/slots";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Claims {
    version: u32,
    slots: Slots,
}

/// The right to work on one slot. Keep a clone for as long as any of that work runs.
#[derive(Clone)]
pub struct Grant {
    /// Cancelled when the work is to end.
    pub revoked: CancellationToken,
    _in_use: TaskTrackerToken,
}

pub type Grants = BTreeMap<Slot, Grant>;

/// What a [`Member`] shares.
pub trait Work {
    fn layout(&self) -> Layout;
    /// Takes all the grants that there are from now on.
    fn serve(&self, grants: Grants);
    /// Returns when there is reason to look at the Leases early.
    fn changed(&self) -> impl Future<Output = ()>;
}

#[derive(Debug, PartialEq)]
pub enum Departure {
    /// It was told to stop, and all its work has ended.
    Left,
    /// Others may be about to take its slots.
    Lapsed,
}

/// One candidate's part in the sharing.
pub struct Member {
    leases: Leases,
    group: String,
    name: String,
    identity: String,
    membership: Membership,
    written: Option<Slots>,
    /// When the last successful write was sent.
    renewed: Instant,
    /// Counts the grants of each slot that is served or draining.
    in_use: BTreeMap<Slot, TaskTracker>,
    serving: BTreeMap<Slot, (Grant, DropGuard)>,
}

/// When to look at the Leases again.
enum Next {
    Now,
    Soon,
}

impl Member {
    pub fn of(elector: &Elector) -> Self {
        let name = format!("moorline-replica-{}", elector.identity.rsplit('_').next().unwrap_or_default());
        Self {
            leases: elector.leases.clone(),
            group: elector.name.clone(),
            membership: Membership::new(&name, &elector.identity),
            name,
            identity: elector.identity.clone(),
            written: None,
            renewed: Instant::now(),
            in_use: BTreeMap::new(),
            serving: BTreeMap::new(),
        }
    }

    /// Returns once its Lease is written. Only then may it stand for election, or the others would not know their leader.
    pub async fn join(&mut self) {
        let mut retries = Retries::default();
        while let Err(error) = self.announce(self.identity.clone()).await {
            retries.wait(error.to_string()).await;
        }
    }

    /// Takes and gives up slots as members come and go, until `stop` or until its Lease is in doubt.
    pub async fn share(&mut self, work: &impl Work, stop: &CancellationToken) -> Departure {
        loop {
            let (is_leaving, deadline) = (stop.is_cancelled(), self.renewed + STEP_DOWN);
            if is_leaving {
                self.serve(&Slots::new(), work);
                if self.in_use.values().all(TaskTracker::is_empty) {
                    self.announce(String::new()).await.unwrap_or_else(|error| tracing::warn!("{error}"));
                    return Departure::Left;
                }
            }
            let round = async {
                match self.reconcile(work, is_leaving).await {
                    Ok(Next::Now) => return,
                    // A single failure is common, and is made up for in the next round.
                    Err(error) if self.renewed.elapsed() > 2 * RENEW => tracing::warn!("{error}"),
                    _ => {}
                }
                tokio::select! {
                    () = sleep(RETRY) => {}
                    () = work.changed() => {}
                    () = stop.cancelled(), if !is_leaving => {}
                    () = self.drained(), if self.in_use.len() > self.serving.len() => {}
                }
            };
            timeout_at(deadline, round).await.ok();
            if Instant::now() >= self.renewed + STEP_DOWN {
                return Departure::Lapsed;
            }
        }
    }

    async fn reconcile(&mut self, work: &impl Work, is_leaving: bool) -> Result<Next, Error> {
        self.in_use.retain(|_, grants| !grants.is_empty());
        let layout = work.layout();
        let listing = self.list(&layout).await?;
        let serving: Slots = self.serving.keys().copied().collect();
        let draining = self.in_use.keys().filter(|slot| !serving.contains(slot)).copied().collect();
        let own = Own { written: self.written.clone(), serving, draining, is_leaving };
        let Decision { serve, claim, expired } = self.membership.decide(&listing, &layout, &own);
        self.serve(&serve, work);

        let listed = listing.members.get(&self.name);
        let is_news = self.written.as_ref() != Some(&claim) || listed.is_none_or(|it| it.claims != claim);
        if is_news || self.renewed.elapsed() >= RENEW {
            self.write(listed.map(|it| it.version.clone()), self.identity.clone(), claim).await?;
        }
        if is_news {
            return Ok(Next::Now);
        }
        for (name, version) in expired {
            self.leases.delete(&name, &version).await?;
        }
        Ok(Next::Soon)
    }

    fn serve(&mut self, slots: &Slots, work: &impl Work) {
        if self.serving.keys().eq(slots) {
            return;
        }
        self.serving.retain(|slot, _| slots.contains(slot));
        for slot in slots {
            self.serving.entry(*slot).or_insert_with(|| {
                let (grants, revoked) = (self.in_use.entry(*slot).or_default(), CancellationToken::new());
                grants.close();
                (Grant { revoked: revoked.clone(), _in_use: grants.token() }, revoked.drop_guard())
            });
        }
        work.serve(self.serving.iter().map(|(slot, (grant, _))| (*slot, grant.clone())).collect());
    }

    /// Returns once the work of every slot that was given up has ended.
    async fn drained(&self) {
        for (_, grants) in self.in_use.iter().filter(|(slot, _)| !self.serving.contains_key(slot)) {
            grants.wait().await;
        }
    }

    async fn list(&self, layout: &Layout) -> Result<Listing, Error> {
        let asked = Instant::now();
        let leases = self.leases.list().await?;
        let entry = |lease: &Lease| {
            let claims = lease.annotations().get(CLAIMS).and_then(|text| serde_json::from_str::<Claims>(text).ok());
            // Claims that cannot be read may be on any slot.
            let claims =
                claims.filter(|it| it.version == FORMAT).map_or_else(|| layout.slots().collect(), |it| it.slots);
            let version = lease.resource_version().unwrap_or_default();
            (lease.name_any(), Entry { version, identity: holder(lease).into(), claims })
        };
        let is_member = |it: &&Lease| it.annotations().get(GROUP) == Some(&self.group) || it.name_any() == self.name;
        let leader = leases.iter().find(|lease| lease.name_any() == self.group).map_or("", holder).into();
        Ok(Listing {
            asked,
            answered: Instant::now(),
            leader,
            members: leases.iter().filter(is_member).map(entry).collect(),
        })
    }

    /// Writes its Lease with no claims. An empty `holder` says that it has left.
    async fn announce(&mut self, holder: String) -> Result<(), Error> {
        let seen = self.leases.read(&self.name).await?;
        self.write(seen.and_then(|lease| lease.metadata.resource_version), holder, Slots::new()).await
    }

    async fn write(&mut self, version: Option<String>, holder: String, slots: Slots) -> Result<(), Error> {
        let (started, claims) = (Instant::now(), Claims { version: FORMAT, slots });
        let mut lease = Lease { metadata: named(&self.name, version), spec: Some(held_by(&holder, EXPIRY)) };
        let notes = [(GROUP.into(), self.group.clone()), (CLAIMS.into(), serde_json::json!(claims).to_string())];
        lease.annotations_mut().extend(notes);
        self.written = None;
        self.leases.write(&lease).await?;
        (self.written, self.renewed) = (Some(claims.slots), started);
        Ok(())
    }
}
