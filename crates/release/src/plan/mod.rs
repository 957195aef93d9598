//! Decides what to do with each object, from what was read. Nothing here makes a request.

mod admission;
mod forbidden;
mod obstacles;
mod order;
mod prune;
mod replace;
mod step;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use kubernetes::kinds::{self, CRD};
use kubernetes::{Discovery, ObjectKey, Reading};
use serde_json::Value;

pub(crate) use self::admission::{Refused, counts, intercepts_secrets, is_over_a_limit};
pub(crate) use self::obstacles::{host_names, with_other_hosts};
pub(crate) use self::order::{Tier, Wave, batches};
pub(crate) use self::prune::{Fate, Leftover, holds_data};
pub(crate) use self::step::{Intent, Step};
use crate::compact::Compact;
use crate::manifest::{Manifest, Object, Origin};
use crate::record::{Applied, Entry, Inventory, Keep, Operation, Standing, State};
use crate::{Failure, Problem, ReleaseId, Wait};

/// Why a plan is made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To apply a revision, new or unfinished.
    Revision,
    /// To restore a deployed one.
    Repair,
    Removal,
    /// To look again at some objects that linger, and touch nothing else.
    Sweep {
        concerned: BTreeSet<ObjectKey>,
        approved: BTreeSet<ObjectKey>,
    },
}

/// The objects whose deletion would cascade to a claim.
#[derive(Default)]
pub(crate) struct ClaimOwners {
    pub(crate) uids: BTreeSet<String>,
    pub(crate) search: Search,
}

/// Whether there may be more of them.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Search {
    Complete,
    /// A tenant's account may never be allowed to look, and must still be able to delete what seldom owns a claim.
    #[default]
    Forbidden,
    /// The next look will tell.
    Failed,
}

/// What was read from the cluster.
#[derive(Default)]
pub(crate) struct Facts {
    /// As it will be once the manifest's CRDs are written.
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) live: BTreeMap<ObjectKey, Reading<Compact>>,
    /// The manifests of the revisions that have failed since the last one was deployed.
    pub(crate) attempted: Vec<Manifest>,
    /// The targets of HorizontalPodAutoscalers.
    pub(crate) autoscaled: BTreeSet<ObjectKey>,
    /// What the other releases whose marks are on our objects still want.
    pub(crate) owners: BTreeMap<ReleaseId, BTreeSet<ObjectKey>>,
    pub(crate) claim_owners: ClaimOwners,
    /// What uses the objects that would otherwise be deleted.
    pub(crate) users: BTreeMap<ObjectKey, Wait>,
    /// The release's namespace, if a removal takes it along.
    pub(crate) doomed_home: Option<Value>,
    pub(crate) now: Timestamp,
}

/// All that a plan is made from.
pub(crate) struct Planner {
    pub(crate) release: ReleaseId,
    pub(crate) purpose: Purpose,
    /// The revision's options, and the inventory that it starts from.
    pub(crate) state: State,
    pub(crate) manifest: Manifest,
    /// Each object as an earlier revision had it.
    pub(crate) last: Manifest,
    pub(crate) facts: Facts,
    /// What the caller's other releases want.
    pub(crate) claims: crate::Claims,
    pub(crate) postpone_deletes: bool,
    pub(crate) force: bool,
}

pub(crate) struct Plan<'a> {
    /// One for each object of the manifest.
    pub(crate) steps: Vec<Step<'a>>,
    /// One for each object of the inventory that the manifest lacks.
    pub(crate) leftovers: Vec<Leftover<'a>>,
}

impl Planner {
    pub(crate) fn plan(&self) -> Plan<'_> {
        let steps = self.manifest.objects.values().map(|object| match self.facts.live.get(&object.key) {
            Some(Ok(Some(live))) => self.step(object, Cow::Borrowed(live)),
            Some(Err(_)) => Step { intent: Intent::Read, ..self.step(object, Cow::default()) },
            Some(Ok(None)) | None => self.step(object, Cow::default()),
        });
        Plan { steps: steps.collect(), leftovers: self.leftovers() }
    }

    /// An object that was read, and found to exist.
    pub(crate) fn live(&self, key: &ObjectKey) -> Option<&Compact> {
        self.facts.live.get(key)?.as_ref().ok()?.as_ref()
    }

    /// The inventory to store before the first write: all that may then exist, with nothing counted as applied that
    /// is about to change.
    pub(crate) fn inventory_during(&self, plan: &Plan) -> Inventory {
        let mut inventory = self.state.inventory.clone();
        for step in &plan.steps {
            let earlier = self.state.inventory.get(&step.object.key);
            let mut applied = earlier.and_then(|entry| entry.applied.clone());
            let mut contests = earlier.map(|entry| entry.contests.clone()).unwrap_or_default();
            match step.intent {
                Intent::Leave => contests = step.decision.contests.clone(),
                _ => applied = applied.map(|applied| Applied { digest: String::new(), ..applied }),
            }
            // A kind whose server is down is missing from discovery, and its objects must still be found later.
            let resource = step.object.resource.clone().or_else(|| earlier?.resource.clone());
            let (key, keep) = (step.object.key.clone(), self.keep(step.object));
            inventory.insert(Entry {
                key,
                resource,
                standing: Standing::Wanted,
                keep,
                applied,
                contests,
                wait: None,
                cost: None,
            });
        }
        for leftover in &plan.leftovers {
            if let Some(entry) = inventory.get_mut(&leftover.entry.key) {
                entry.applied = None;
                self.note(entry, leftover, &leftover.fate);
            }
        }
        inventory
    }

    fn keep(&self, object: &Object) -> Keep {
        match object.origin {
            Origin::ChartCrds => Keep::Always,
            _ if object.key.type_name() == CRD && self.state.default_keep.contains(&object.key.name) => {
                Keep::UntilApproved
            }
            _ => Keep::IfAnnotated,
        }
    }

    pub(crate) fn is_install(&self) -> bool {
        self.purpose == Purpose::Revision && self.state.operation == Operation::Install
    }
}

impl Plan<'_> {
    /// How many objects will be written or deleted.
    pub(crate) fn writes(&self) -> usize {
        self.steps.iter().filter(|step| step.intent.writes()).count()
            + self.leftovers.iter().filter(|leftover| matches!(leftover.fate, Fate::Delete | Fate::Unknown(_))).count()
    }

    /// What is known to stop a new revision, so that none of it is written.
    ///
    /// A kind that is missing from a custom group is not among these: the revision may bring what registers it.
    pub(crate) fn refusals(&self) -> Vec<Failure> {
        let refusals = self.steps.iter().filter_map(|step| match &step.intent {
            Intent::Refuse(Problem::UnknownKind(_)) if !kinds::is_built_in(&step.object.key.group) => None,
            Intent::Refuse(Problem::Immutable { .. }) => None,
            Intent::Refuse(problem) => Some(step.object.failure(problem.clone())),
            _ => None,
        });
        refusals.collect()
    }

    /// Whether something is turning into nothing, which is far more often a mistake than a wish.
    pub(crate) fn empties_the_release(&self) -> bool {
        let is_lost = |leftover: &Leftover| {
            leftover.entry.standing == Standing::Wanted
                && matches!(leftover.fate, Fate::Delete | Fate::Hold(_) | Fate::Wait(_) | Fate::Postpone)
        };
        self.steps.iter().all(|step| step.object.origin != Origin::Manifest) && self.leftovers.iter().any(is_lost)
    }
}
