//! From a bundle's targeting to the writes that its deployments need. Planned twice, the second plan writes nothing.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::bundles::Planned;
use super::tally::Want;
use super::{Cause, ClusterEntry, Index};
use crate::Error;
use crate::decide::definition::Definition;
use crate::decide::deployment::{Desired, Observed, Pointer, Trial, fingerprint};
use crate::decide::rollout::{Hold, Layout, Seat};
use crate::decide::targeting::{Outcome, Revision, Targeting};
use crate::decide::{after, until};
use crate::id::Key;
use crate::server::Write;

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) steps: Vec<Step>,
    /// Removal orders, to be written once all the steps have been taken.
    pub(crate) orders: Vec<(Key, Write)>,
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
    pub(crate) write: Option<Write>,
}

impl Plan {
    pub(super) fn look_again(&mut self, wait: Duration) {
        self.again = Some(self.again.map_or(wait, |sooner| sooner.min(wait)));
    }
}

/// A targeted cluster.
struct Target<'a> {
    key: Key,
    cluster_key: &'a Key,
    cluster: &'a ClusterEntry,
    outcome: &'a Outcome,
    observed: Option<&'a Observed>,
    paused: bool,
    /// Its namespace on the hub can take a deployment.
    has_home: bool,
    /// No trial ends before this, so that one that the cluster or the hub was away for starts again.
    earliest_deadline: Option<Timestamp>,
}

impl Target<'_> {
    fn is_frozen(&self) -> bool {
        self.paused || self.cluster.is_off_schedule()
    }

    fn wants(&self, id: &str) -> bool {
        self.outcome.as_ref().is_ok_and(|revision| *revision.id == *id)
    }

    fn seat(&self) -> Seat {
        let Some(observed) = self.observed else {
            return Seat { stuck: self.outcome.is_err() || !self.has_home, ..Seat::default() };
        };
        Seat {
            exists: true,
            // If the cluster already runs the revision, pointing at it is a repair and no rollout.
            current: self.wants(&observed.live.id) || self.wants(&observed.applied),
            available_since: observed.available_since,
            stuck: self.outcome.is_err() || self.is_frozen(),
        }
    }

    /// The trial of the wanted revision, if it is under way here.
    fn trial(&self) -> Option<&Trial> {
        self.observed.filter(|observed| self.wants(&observed.live.id))?.trial.as_deref()
    }

    /// When the wanted revision fails here, unless it becomes ready. Time that it could not use does not count.
    fn deadline(&self) -> Option<Timestamp> {
        let observed = self.observed.filter(|observed| observed.available_since.is_none() && !observed.frozen)?;
        let can_deploy = !self.is_frozen() && self.cluster.outage().is_none() && observed.removal.is_none();
        let deadline = self.trial()?.deadline.filter(|_| can_deploy)?;
        Some(deadline.max(self.earliest_deadline?))
    }

    fn has_failed(&self, now: Timestamp) -> bool {
        let rejected = self.observed.and_then(|observed| observed.rejected.as_deref());
        rejected.is_some_and(|id| self.wants(id)) || self.deadline().is_some_and(|deadline| deadline <= now)
    }
}

/// What one plan goes by.
struct Round<'a> {
    key: &'a Key,
    definition: &'a Definition,
    targets: Vec<Target<'a>>,
    layout: Layout,
    /// The cluster on which the wanted revision failed its trial.
    culprit: Option<&'a Key>,
    /// Whether the source's last scan read every bundle; none until there has been one.
    complete: Option<bool>,
    now: Timestamp,
}

impl Index {
    pub(crate) fn plan(&mut self, key: &Key, targeting: &Targeting, now: Timestamp) -> Result<Plan, Error> {
        let round = self.round(key, targeting, now)?;
        let seats = round.targets.iter().map(Target::seat).collect();
        let holds = round.layout.decide(seats, round.definition.soak, now);

        let mut plan = Plan::default();
        let mut wants = Vec::new();
        let mut rolling = false;
        for (target, hold) in round.targets.iter().zip(holds) {
            let hold = if round.culprit.is_some() { Some(Hold::Itself) } else { hold };
            let soak = if let Some(Hold::Soak { until, .. }) = hold { Some(until) } else { None };
            soak.into_iter().chain(target.deadline()).for_each(|moment| plan.look_again(until(moment, now)));
            rolling |= hold.is_some_and(|hold| hold != Hold::Itself);
            rolling |= target.trial().is_some_and(|trial| trial.deadline.is_some());
            plan.steps.extend(round.step(target, hold.is_some()));
            let hold = hold.map(|hold| round.explain(target, hold).into());
            let want = Want { bundle: key.clone(), outcome: target.outcome.clone(), partitions: Vec::new(), hold };
            wants.push((target.key.clone(), want));
        }
        for (number, partition) in round.layout.partitions.iter().enumerate() {
            partition.seats.iter().for_each(|seat| wants[*seat].1.partitions.push(number));
        }
        let (digest, content) = (round.definition.digest.clone(), round.definition.content.root.sha256.clone());
        let planned = Planned { digest, content, layout: round.layout, rolling };

        let wanted: HashSet<_> = wants.iter().map(|(slot, _)| slot.clone()).collect();
        wants.into_iter().for_each(|(slot, want)| self.want(&slot, want));
        let entry = self.bundles.entry(key.clone()).or_default();
        entry.planned = Some(planned);
        let unwanted: Vec<_> = entry.slots.iter().filter(|slot| !wanted.contains(slot)).cloned().collect();
        self.retire(key, &unwanted, Some(&Cause::Untargeted), now, &mut plan);
        Ok(plan)
    }

    fn round<'a>(&'a self, key: &'a Key, targeting: &'a Targeting, now: Timestamp) -> Result<Round<'a>, Error> {
        let definition = &*targeting.definition;
        let spec = &definition.bundle.spec;
        let namespaces: BTreeSet<_> = targeting.answers().map(|(cluster, _)| &*cluster.namespace).collect();
        if let Some(problem) = self.broken_selector(&key.namespace, spec, &namespaces) {
            return Err(Error::Invalid(problem));
        }
        // A pause must not have to wait for git.
        let paused = spec.paused || self.source_of(key).is_some_and(|source| source.object.is_paused());
        let mut targets = Vec::new();
        for (cluster_key, outcome) in targeting.answers() {
            let (Some(outcome), Some(cluster)) = (outcome, self.clusters.get(cluster_key)) else { continue };
            let slot_key = Key { namespace: cluster.home.clone(), name: key.name.clone() };
            let slot = self.slots.get(&slot_key);
            let is_rival =
                |other: &&Key| *other != key && self.bundles.get(other).is_some_and(|it| it.object.is_some());
            if let Some(rival) = slot.and_then(|slot| slot.bundle()).filter(is_rival) {
                return Err(Error::Invalid(format!(
                    "Bundle {rival} already deploys to Cluster {cluster_key} under this name"
                )));
            }
            targets.push(Target {
                key: slot_key,
                cluster_key,
                cluster,
                outcome,
                observed: slot.and_then(|slot| slot.observed.as_deref()),
                paused: paused || cluster.object.spec.paused,
                has_home: self.namespaces.get(&cluster.home).is_some_and(|home| !home.terminating),
                earliest_deadline: definition
                    .rollback_after
                    .map(|limit| after(cluster.contact_since().unwrap_or_default().max(self.leading_since), limit)),
            });
        }
        targets.sort_by_key(|target| (&target.cluster_key.name, &target.cluster_key.namespace));
        let clusters: Vec<_> = targets.iter().map(|target| &*target.cluster.view).collect();
        let layout = Layout::new(spec.rollout_strategy.as_ref(), &clusters)?;
        let culprit = targets.iter().find(|target| target.has_failed(now)).map(|target| target.cluster_key);
        let complete = self.source_of(key).map_or(Some(true), |source| source.scan.as_ref().map(|scan| scan.complete));
        Ok(Round { key, definition, targets, layout, culprit, complete, now })
    }
}

impl Round<'_> {
    fn step(&self, target: &Target, held: bool) -> Option<Step> {
        let Ok(revision) = target.outcome else { return target.follow_pause() };
        if !target.has_home {
            return None;
        }
        let (live, trial) = match (target.observed, target.trial()) {
            (_, Some(trial)) if self.culprit.is_some() && !target.is_frozen() => (trial.previous.clone(), None),
            (Some(observed), _) if held => (observed.live.clone(), observed.trial.as_deref().cloned()),
            (None, _) if held => return None,
            _ => self.advance(target, revision),
        };
        let needed = (live.id == revision.id).then(|| revision.clone());
        let incomplete = target.observed.is_some_and(|observed| match self.complete {
            Some(true) => false,
            Some(false) => observed.incomplete || observed.live.id != live.id,
            None => observed.incomplete,
        });
        let desired = Desired {
            bundle_key: self.key,
            bundle: &self.definition.bundle,
            cluster: target.cluster_key,
            live,
            staged: revision,
            paused: target.paused,
            off_schedule: target.cluster.is_off_schedule(),
            trial,
            rejected: target.has_failed(self.now),
            incomplete,
        };
        let object = desired.into_object(target.observed);
        let write = match target.observed {
            None => Some(Write::Create(json!(object))),
            Some(observed) if observed.fingerprint == fingerprint(&object) => None,
            Some(_) => Some(Write::Set(vec![
                ("/metadata/labels", json!(object.metadata.labels)),
                ("/metadata/annotations", json!(object.metadata.annotations)),
                ("/spec", json!(object.spec)),
            ])),
        };
        Some(Step { key: target.key.clone(), revision: needed, write })
    }

    /// Points at the wanted revision, and keeps the way back if the bundle asks for one.
    fn advance(&self, target: &Target, revision: &Revision) -> (Pointer, Option<Trial>) {
        let commit = self.definition.bundle.labels.get(api::labels::COMMIT).map_or("", String::as_str);
        let Some(observed) = target.observed else { return (Pointer::to(revision, commit), None) };
        let fresh = self.definition.rollback_after.map(|limit| after(self.now, limit));
        let available = observed.available_since.is_some();
        let trial = observed.trial.as_deref();
        if observed.live.id != revision.id {
            let previous =
                trial.filter(|trial| !available && trial.deadline.is_some()).map_or(&observed.live, |it| &it.previous);
            return (
                Pointer::to(revision, commit),
                fresh.map(|_| Trial { previous: previous.clone(), deadline: fresh }),
            );
        }
        // A commit that changes nothing here costs no write.
        let pointer =
            Pointer::to(revision, if observed.live.commit.is_empty() { commit } else { &observed.live.commit });
        let resumes = observed.frozen && !target.is_frozen();
        let trial = trial.filter(|_| fresh.is_some()).map(|trial| {
            let deadline = trial.deadline.filter(|_| !available);
            Trial { previous: trial.previous.clone(), deadline: if resumes { deadline.and(fresh) } else { deadline } }
        });
        (pointer, trial)
    }

    fn explain(&self, target: &Target, hold: Hold) -> String {
        let cluster = |seat: usize| self.targets[seat].cluster_key;
        let partition = |number: usize| &self.layout.partitions[number].name;
        match (hold, self.culprit) {
            (_, Some(culprit)) => format!("rolled back: the new revision did not become ready on Cluster {culprit}"),
            (Hold::Itself, _) if !target.has_home => format!("waiting for the namespace {}", target.cluster.home),
            (Hold::Itself, _) if target.paused => "paused".into(),
            (Hold::Itself, _) if target.cluster.is_off_schedule() => "waiting for its Schedule to open".into(),
            (Hold::Itself, _) => "waiting for its turn".into(),
            (Hold::Limit(None), _) => "maxUnavailable is 0, so no ready cluster is ever updated; raise it".into(),
            (Hold::Limit(Some(seat)), _) => format!("maxUnavailable is reached; waiting for Cluster {}", cluster(seat)),
            (Hold::Partition { partition: number, seat }, _) => {
                format!("waiting for Cluster {} in partition {:?}", cluster(seat), partition(number))
            }
            (Hold::Soak { partition: number, until }, _) => {
                format!("partition {:?} soaks until {until:.0}", partition(number))
            }
        }
    }
}

impl Target<'_> {
    /// A cluster that has no new revision keeps its old one, but still stops and starts with the rest.
    fn follow_pause(&self) -> Option<Step> {
        self.observed.filter(|observed| observed.frozen != self.is_frozen())?;
        let patch = json!({ "spec": { "paused": self.paused, "offSchedule": self.cluster.is_off_schedule() } });
        Some(Step { key: self.key.clone(), revision: None, write: Some(Write::Merge(patch)) })
    }
}
