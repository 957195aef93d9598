//! Decides what happens next to each bundle of one cluster. It does no I/O and reads no clock.
//!
//! # Flow
//!
//! A driver [declares](Coordinator::declare) what it wants of each bundle, asks for the bundle's
//! [next action](Coordinator::advance), carries that out, and [records](Coordinator::record) what came of it. A bundle is
//! rendered, which tells the objects that it claims, and then applied or removed. [`State`] names where a bundle stands,
//! and [`State::action`] is the one table from that to what is done. `deploy` drives a coordinator until nothing is left
//! to do, and the controller drives one for ever.
//!
//! # Guarantees
//!
//! - A bundle is applied only from a render that was made while its dependencies were met.
//! - Nothing is deleted until the whole commit is known to have arrived and all of its bundles have rendered, since a
//!   dropped object may have moved to any of them.
//! - A bundle is removed after its siblings have been applied, and after its dependents that are going too are gone.
//! - What was learnt on the way to an earlier goal is void.
//! - In [`Mode::Forever`] every failure is retried. In [`Mode::Once`] every bundle comes to an end, unless it waits for
//!   objects to become ready, which the driver's deadline bounds.
//!
//! # Caveats
//!
//! - After any call that changes it, a driver must advance the bundles that were [woken](Coordinator::take_woken).
//! - A bundle that waits for another is woken only by that one, so its state may not name the first of several causes.
//! - A bundle of another source postpones a deletion only during its first attempt, so that its failure stays its own.

mod claims;
mod dependency;
mod failure;
mod hold;
mod spec;
mod state;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::sync::Mutex;

use kubernetes::{Backoff, ObjectKey, kinds};
use release::{Claims, Lingering, ReleaseId};
use tokio::time::Instant;

pub(crate) use self::claims::Deployer;
pub(crate) use self::failure::{Cure, DRIFT_BACKOFF, Failure};
pub(crate) use self::hold::{Hold, absence};
pub(crate) use self::spec::{Commit, Id, Intent, Source, Spec};
pub(crate) use self::state::{Action, Apply, State};
use self::waits::{Awaited, Waits};

/// For how long a coordinator is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Until every bundle has been applied or has failed.
    Once,
    /// Until they are ready, too.
    OnceUntilReady,
    Forever,
}

pub(crate) struct Coordinator {
    mode: Mode,
    entries: BTreeMap<Id, Entry>,
    /// As last learnt.
    claims: Claims,
    /// The releases that this cluster's BundleDeployments have made.
    releases: BTreeMap<ReleaseId, Deployer>,
    progress: Progress,
    waits: Waits,
    /// The bundles whose claims may not be those of their newest revision. No other can postpone a deletion.
    unrendered: BTreeSet<Id>,
    /// Each source's, until one of its bundles changes.
    digests: Mutex<BTreeMap<Source, String>>,
}

/// Counts events that may cure another bundle's failure.
#[derive(Clone, Copy, Default)]
struct Progress {
    /// A bundle may have let go of an object or a release.
    claims: u64,
    applies: u64,
}

struct Entry {
    spec: Spec,
    phase: Phase,
    /// Its claims under this goal are known.
    has_claimed: bool,
    /// An attempt at this goal has ended.
    has_tried: bool,
    /// The last render found its revision in the cluster, so `dependsOn` has nothing to hold back.
    is_deployed: bool,
    /// The last attempt left some objects as they should not be.
    needs_repair: bool,
    /// It is uninstalled, but for objects that may need its dependencies in order to go.
    is_lingering: bool,
    objects: Objects,
    health: Option<Health>,
    /// The coordinator's, when the last attempt began.
    progress: Progress,
    retries: Backoff,
    corrections: Backoff,
    next_correction: Option<Instant>,
    rechecks: Backoff,
}

/// What last happened to a bundle. Its [`State`] follows from this, from the other bundles, and from the time.
#[derive(Clone, Copy, Debug)]
enum Phase {
    Stale,
    Rendering {
        was_blocked: bool,
    },
    Rendered,
    Applying,
    /// A render ended while its dependencies were not met, and is not to be used.
    /// One that failed is retried all the same: a dependency may need an object that this bundle has dropped.
    Blocked {
        retry_at: Option<Instant>,
    },
    Paused,
    Applied {
        has_dropped: bool,
        recheck_at: Instant,
    },
    Removed {
        recheck_at: Instant,
    },
    Failed {
        cure: Cure,
        retry_at: Instant,
    },
    /// It has failed, and this run does not try again.
    Abandoned,
}

/// What an action came to.
pub(crate) enum Outcome {
    Rendered {
        /// What the bundle's releases want from now on; `None` if it has nothing to render yet.
        claims: Option<Vec<(ReleaseId, BTreeSet<ObjectKey>)>>,
        /// The cluster has this revision already.
        is_deployed: bool,
    },
    Applied {
        /// Something is left that was not to be deleted yet.
        has_dropped: bool,
    },
    Removed,
    /// It is removed, but for objects that may need its dependencies in order to go.
    Lingering,
    Failed(Failure),
}

impl Outcome {
    /// A custom resource that is held will need its operator once it is approved.
    pub(crate) fn of_removal(left: &[Lingering]) -> Self {
        let has_needs = left.iter().any(|it| it.hold.is_none() || !kinds::is_built_in(&it.key.group));
        if has_needs { Self::Lingering } else { Self::Removed }
    }
}

/// What a bundle's live objects call for.
#[derive(Default)]
pub(crate) struct Objects {
    pub(crate) have_drifted: bool,
    /// Another release has one of them, and may have let go of it since.
    pub(crate) are_taken: bool,
    pub(crate) held: Vec<ObjectKey>,
}

/// How a bundle is doing under its present goal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Health {
    pub(crate) state: api::State,
    /// An object has failed for good, or the objects cannot be seen.
    pub(crate) has_failed: bool,
}

impl Coordinator {
    pub(crate) fn new(mode: Mode) -> Self {
        let (entries, claims, releases, progress, waits, unrendered, digests) = Default::default();
        Self { mode, entries, claims, releases, progress, waits, unrendered, digests }
    }

    /// Takes what is wanted of a bundle now.
    pub(crate) fn declare(&mut self, id: Id, spec: Spec, now: Instant) {
        let old = self.entries.get(&id).map(|entry| &entry.spec);
        if old == Some(&spec) {
            return;
        }
        if old.is_none_or(|old| old.part_of_digest() != spec.part_of_digest()) {
            self.digests = Mutex::default();
        }
        match self.entries.get_mut(&id).filter(|entry| entry.spec.goal == spec.goal) {
            Some(entry) => {
                if entry.spec.is_paused != spec.is_paused {
                    entry.phase = Phase::Stale;
                }
                entry.spec = spec;
            }
            None => _ = self.entries.insert(id.clone(), Entry::new(spec, now)),
        }
        self.changed(&id);
        self.waits.woken.insert(id);
    }

    /// Nothing is wanted of a bundle any more. Whatever it left running keeps its claims.
    pub(crate) fn forget(&mut self, id: &Id) {
        self.entries.remove(id);
        self.digests = Mutex::default();
        self.drop_unused_claims();
        self.progress.claims += 1;
        self.changed(id);
    }

    /// The bundles whose state may have changed since they were last advanced, other than by time or by their own actions.
    pub(crate) fn take_woken(&mut self) -> BTreeSet<Id> {
        std::mem::take(&mut self.waits.woken)
    }

    /// Wakes the bundles that wait for this one.
    pub(crate) fn changed(&mut self, id: &Id) {
        match self.entries.get(id).is_some_and(|entry| !entry.has_claimed || entry.spec.is_held_back) {
            true => self.unrendered.insert(id.clone()),
            false => self.unrendered.remove(id),
        };
        self.waits.changed(id);
    }

    /// Has a bundle rendered again, because an input has changed or an action was cut short.
    pub(crate) fn invalidate(&mut self, id: &Id, goal: &str) {
        if let Some(entry) = self.entry_mut(id, goal) {
            entry.phase = Phase::Stale;
        }
    }

    /// Gives a bundle's state, and takes it that the driver starts on that state's action.
    pub(crate) fn advance(&mut self, id: &Id, goal: &str, now: Instant) -> State {
        let Some(entry) = self.entries.get(id).filter(|entry| entry.spec.goal == goal) else { return State::Busy };
        let (state, progress) = (self.state(id, entry, now), self.progress);
        let was_blocked = state == State::Stale && self.hold_on_deploy(id, entry).is_some();
        let Some(entry) = self.entries.get_mut(id) else { return state };
        let standing = |entry: &Entry| (discriminant(&entry.phase), entry.has_tried);
        let before = standing(entry);
        let cycle =
            if let State::AwaitingDependency { hold: Hold::Cycle(names), .. } = &state { &names[..] } else { &[] };
        match state.action() {
            Action::Render => (entry.phase, entry.progress) = (Phase::Rendering { was_blocked }, progress),
            Action::Apply(_) | Action::Remove => {
                entry.next_correction = entry.wants_attempt().then(|| now + entry.corrections.next(DRIFT_BACKOFF));
                entry.phase = Phase::Applying;
                // A single run follows the objects anew after each write. A controller reports on them all along.
                entry.health = entry.health.filter(|_| self.mode == Mode::Forever);
            }
            Action::Finish if matches!(state, State::Abandoned(_)) => entry.phase = Phase::Abandoned,
            // A render is used at once or not at all.
            Action::Wait(retry_at) if matches!(state, State::AwaitingDependency { .. }) => {
                entry.phase = Phase::Blocked { retry_at }
            }
            Action::Wait(_) | Action::Finish => {}
        }
        entry.has_tried |= entry.is_between_attempts();
        if standing(entry) != before {
            self.changed(id);
        }
        // Only the last bundle to be blocked finds a cycle. The others still wait for the next one on it.
        cycle.iter().for_each(|name| self.waits.wake(&Awaited::Bundle(name.clone())));
        let is_leaving = self.entries.get(id).is_some_and(|entry| entry.spec.is_leaving);
        // One that is leaving reports whether the others have taken over its objects.
        if let Some(awaited) = if is_leaving { Some(Awaited::Anything) } else { state.awaited() } {
            self.waits.add(id, awaited);
        }
        state
    }

    /// Takes the outcome of the action that [`Self::advance`] gave, unless the bundle has been invalidated since.
    pub(crate) fn record(&mut self, id: &Id, goal: &str, outcome: Outcome, now: Instant) {
        let is_blocked = self.entries.get(id).is_some_and(|entry| self.hold_on_deploy(id, entry).is_some());
        let Self { mode, entries, claims: all_claims, progress, .. } = self;
        let Some(entry) = entries.get_mut(id).filter(|entry| entry.spec.goal == goal) else { return };
        let is_blocked = matches!(entry.phase, Phase::Rendering { was_blocked } if was_blocked || is_blocked);
        entry.phase = match (entry.phase, outcome) {
            (Phase::Rendering { .. }, Outcome::Rendered { claims, is_deployed }) => {
                if let Some(claims) = claims {
                    // Once a goal: a chart that makes up names claims something new with every render.
                    progress.claims += u64::from(!std::mem::replace(&mut entry.has_claimed, true));
                    claims.into_iter().for_each(|(release, objects)| all_claims.insert_mut(release, objects));
                }
                match (&entry.spec.intent, is_deployed) {
                    (Intent::Remove, _) => Phase::Rendered,
                    (_, true) if entry.spec.is_paused => {
                        Phase::Applied { has_dropped: false, recheck_at: entry.succeed(now) }
                    }
                    _ if entry.spec.is_paused => Phase::Paused,
                    (_, false) if is_blocked => Phase::Blocked { retry_at: None },
                    _ => {
                        entry.is_deployed = is_deployed;
                        Phase::Rendered
                    }
                }
            }
            (Phase::Applying, Outcome::Applied { has_dropped }) => {
                progress.applies += 1;
                Phase::Applied { has_dropped, recheck_at: entry.succeed(now) }
            }
            (Phase::Applying, outcome @ (Outcome::Removed | Outcome::Lingering)) => {
                entry.is_lingering = matches!(outcome, Outcome::Lingering);
                Phase::Removed { recheck_at: entry.succeed(now) }
            }
            (Phase::Stale, _) => return,
            // Until its dependencies are there, a bundle may well lack its values or fail to render.
            (_, Outcome::Failed(failure))
                if is_blocked && !entry.spec.is_paused && failure.cure.may_lie_with_a_dependency() =>
            {
                let is_retried = *mode == Mode::Forever && !entry.has_claimed;
                Phase::Blocked { retry_at: is_retried.then(|| now + entry.retries.next(failure.backoff)) }
            }
            (_, Outcome::Failed(failure)) => {
                entry.needs_repair |= failure.needs_repair;
                Phase::Failed { cure: failure.cure, retry_at: now + entry.retries.next(failure.backoff(*mode)) }
            }
            _ => return,
        };
        entry.has_tried |= entry.is_between_attempts();
        self.changed(id);
    }

    pub(crate) fn observe(&mut self, id: &Id, goal: &str, objects: Objects) {
        let Some(entry) = self.entry_mut(id, goal) else { return };
        if objects.held.is_empty() {
            entry.rechecks.reset();
        }
        if !objects.have_drifted && !objects.are_taken {
            entry.corrections.reset();
            entry.next_correction = None;
        }
        entry.objects = objects;
    }

    pub(crate) fn set_health(&mut self, id: &Id, goal: &str, health: Health) {
        if self.entry_mut(id, goal).is_some_and(|entry| entry.health.replace(health) != Some(health)) {
            self.changed(id);
        }
    }

    pub(crate) fn has_failed(&self, id: &Id) -> bool {
        self.entries.get(id).is_some_and(|entry| matches!(entry.phase, Phase::Failed { .. }))
    }

    fn entry_mut(&mut self, id: &Id, goal: &str) -> Option<&mut Entry> {
        self.entries.get_mut(id).filter(|entry| entry.spec.goal == goal)
    }

    fn others<'a>(&'a self, id: &Id) -> impl Iterator<Item = (&'a Id, &'a Entry)> {
        self.entries.iter().filter(move |(other, _)| *other != id)
    }
}

impl Entry {
    fn new(spec: Spec, now: Instant) -> Self {
        let phase = match spec.intent {
            Intent::Deploy(_) | Intent::Remove => Phase::Stale,
            Intent::Unreadable => Phase::Abandoned,
            Intent::Follow => Phase::Applied { has_dropped: false, recheck_at: now },
        };
        Self {
            has_claimed: spec.intent == Intent::Follow,
            has_tried: !matches!(phase, Phase::Stale),
            spec,
            phase,
            is_deployed: false,
            needs_repair: false,
            is_lingering: false,
            objects: Objects::default(),
            health: None,
            progress: Progress::default(),
            retries: Backoff::default(),
            corrections: Backoff::default(),
            next_correction: None,
            rechecks: Backoff::default(),
        }
    }

    /// Gives the time to look again at any objects that are held.
    fn succeed(&mut self, now: Instant) -> Instant {
        self.retries.reset();
        self.needs_repair = false;
        now + self.rechecks.next(failure::HELD_BACKOFF)
    }

    fn is_between_attempts(&self) -> bool {
        !matches!(self.phase, Phase::Stale | Phase::Rendering { .. } | Phase::Rendered | Phase::Applying)
    }

    /// Whether its objects call for another attempt, though its goal is the same.
    fn wants_attempt(&self) -> bool {
        self.wants_correction() || (self.objects.are_taken && !self.spec.is_paused)
    }

    fn wants_correction(&self) -> bool {
        self.spec.corrects_drift && self.objects.have_drifted
    }
}
