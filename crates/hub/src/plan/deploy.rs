//! From a bundle's targeting to the changes that its deployments need. Planned twice, the second plan changes nothing.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use api::{Action, ActionKind, Commit, History, Rollback, RolloutState, Soak};
use jiff::Timestamp;

use super::gates::{self, Waiting};
use super::relocation::{self, Relocation};
use super::removal::HELD_RECHECK;
use super::sequence::Knowledge;
use super::target::{Stop, TargetedCluster, standing_pin};
use super::wait::rollout_wait;
use super::{Change, Plan, Retirement, Step};
use crate::Error;
use crate::clock::Offset;
use crate::explain::{Cause, Wait};
use crate::id::Key;
use crate::index::{Index, Planned, Want};
use crate::model::definition::Definition;
use crate::model::deployment::{Observed, Pointer, Trial, fingerprint};
use crate::model::desired::Desired;
use crate::model::rollout::{Hold, Rollout};
use crate::model::targeting::{Revision, Targeting};
use crate::model::{after, until};

/// What one plan goes by.
struct Planner<'a> {
    key: &'a Key,
    definition: &'a Arc<Definition>,
    targets: Vec<TargetedCluster<'a>>,
    rollout: Rollout,
    /// The last partition that has a cluster without the wanted revision.
    last_waiting: Option<usize>,
    commit: Commit,
    /// The cluster on which the wanted revision failed its trial.
    failed_on: Option<&'a Key>,
    /// The source has been scanned, and every bundle of it could be read.
    is_scan_complete: bool,
    knowledge: Knowledge,
    /// As its annotation has it.
    owner: Arc<str>,
    now: Timestamp,
    clock: Offset,
}

impl Index {
    pub(crate) fn plan(&mut self, key: &Key, targeting: &Targeting, now: Timestamp) -> Result<Plan, Error> {
        self.answer_doubts(key, now);
        let planner = self.planner(key, targeting, now)?;

        let holds = planner.rollout.decide(
            planner.targets.iter().map(TargetedCluster::for_rollout).collect(),
            planner.definition.soak,
            now,
        );

        let mut plan = Plan::default();
        let mut wants = Vec::new();
        let mut rolling = false;
        for (target, hold) in planner.targets.iter().zip(holds) {
            let hold = if planner.failed_on.is_some() { Some(Hold::Itself) } else { hold };
            let soak = if let Some(Hold::Soak { until, .. }) = hold { Some(until) } else { None };
            soak.into_iter().chain(target.deadline()).for_each(|moment| plan.look_again(until(moment, now)));
            match target.relocation {
                Some(Relocation::Undecided) => plan.look_again(Duration::from_millis(200)),
                Some(Relocation::Held(_)) => plan.look_again(HELD_RECHECK),
                Some(Relocation::Unscanned) | None => {}
            }
            rolling |= hold.is_some_and(|hold| hold != Hold::Itself);
            rolling |= target.trial().is_some_and(|trial| trial.deadline.is_some());
            rolling |= target.is_rolling_back() || target.rollout().is_some_and(|it| it.freeze.is_some());
            plan.steps.extend(planner.step(target, hold));
            let hold = hold.map(|hold| Box::new(planner.wait(target, hold)));
            let want = Want { bundle: key.clone(), outcome: target.outcome.clone(), partitions: Vec::new(), hold };
            wants.push((target.key.clone(), want));
        }
        for (number, partition) in planner.rollout.partitions.iter().enumerate() {
            partition.targets.iter().for_each(|at| wants[*at].1.partitions.push(number));
        }
        let (digest, content) = (planner.definition.digest.clone(), planner.definition.content.root.sha256.clone());
        let planned = Planned { digest, content, rollout: planner.rollout, rolling };

        let wanted: HashSet<_> = wants.iter().map(|(deployment, _)| deployment.clone()).collect();
        wants.into_iter().for_each(|(deployment, want)| self.want(&deployment, want));
        let entry = self.bundles.entry(key.clone()).or_default();
        entry.planned = Some(planned);
        let mut unwanted: Vec<_> =
            entry.deployments.iter().filter(|deployment| !wanted.contains(deployment)).cloned().collect();
        // A cluster that changed while this plan was made has called for another.
        unwanted
            .retain(|it| !self.cluster_of(it).is_some_and(|(key, cluster)| targeting.is_behind(key, &cluster.view)));
        let retirement = Retirement { cause: &Cause::Untargeted, definition: Some(&targeting.definition) };
        self.retire(key, &unwanted, Some(retirement), now, &mut plan);
        self.adopt(key);
        Ok(plan)
    }

    fn planner<'a>(&'a self, key: &'a Key, targeting: &'a Targeting, now: Timestamp) -> Result<Planner<'a>, Error> {
        let definition = &targeting.definition;
        let spec = &definition.bundle.spec;
        let namespaces: BTreeSet<_> = targeting.answers().map(|(cluster, _)| &*cluster.namespace).collect();
        if let Some(problem) = self.broken_selector(&key.namespace, spec, &namespaces) {
            return Err(Error::Invalid(problem));
        }
        // A pause must not have to wait for git.
        let paused = spec.paused || self.source_of(key).is_some_and(|source| source.object.is_paused());
        let knowledge = self.knowledge(key, Some(definition));
        let serving_since = self.share.namespace_since(&key.namespace).unwrap_or(now);
        let mut targets = Vec::new();
        for (cluster_key, outcome) in targeting.answers() {
            let (Some(outcome), Some(cluster)) = (outcome, self.clusters.get(cluster_key)) else { continue };
            let deployment_key = Key { namespace: cluster.deployment_namespace.clone(), name: key.name.clone() };
            let deployment = self.deployments.get(&deployment_key);
            let is_rival =
                |other: &&Key| *other != key && self.bundles.get(other).is_some_and(|it| it.object.is_some());
            if let Some(rival) = deployment.and_then(|deployment| deployment.bundle()).filter(is_rival) {
                return Err(Error::Invalid(format!(
                    "Bundle {rival} already deploys to Cluster {cluster_key} under this name"
                )));
            }
            let observed = deployment.and_then(|deployment| deployment.observed.as_deref());
            let pin = observed.and_then(|observed| standing_pin(observed, outcome, targeting, knowledge));
            let is_frozen = observed.is_some_and(|observed| observed.rollout.freeze.is_some());
            targets.push(TargetedCluster {
                relocation: self.relocation(key, &deployment_key, outcome, now).filter(|_| pin.is_none()),
                key: deployment_key,
                cluster_key,
                cluster,
                outcome,
                observed,
                stop: Stop::of(paused, cluster, is_frozen, pin.as_ref()),
                pin,
                ready_since: observed.and_then(|observed| self.ready_since(observed, serving_since)),
                partition: 0,
                gated: false,
                has_namespace: self.namespaces.get(&cluster.deployment_namespace).is_some_and(|it| !it.terminating),
                earliest_deadline: definition
                    .rollback_after
                    .map(|limit| after(cluster.contact_since.max(serving_since), limit)),
            });
        }
        targets.sort_by_key(|target| (&target.cluster_key.name, &target.cluster_key.namespace));
        let clusters: Vec<_> = targets.iter().map(|target| &*target.cluster.view).collect();
        let rollout = Rollout::new(spec.rollout_strategy.as_ref(), &clusters)?;
        gates::close(&mut targets, &rollout, &definition.gates);
        let last_waiting = targets.iter().filter(|target| !target.is_current()).map(|target| target.partition).max();
        let failed_on = targets.iter().find(|target| target.has_failed(now)).map(|target| target.cluster_key);
        let is_scan_complete = self.source_of(key).is_none_or(|it| it.scan.as_ref().is_some_and(|scan| scan.complete));
        let repositories = self.source_of(key).map(|source| api::Owner::repository(&source.object.address()));
        let owner =
            api::Owner { hub: self.hub_id.clone(), repositories: Vec::from_iter(repositories), ..Default::default() };
        Ok(Planner {
            key,
            definition,
            targets,
            rollout,
            last_waiting,
            commit: definition.commit(),
            failed_on,
            is_scan_complete,
            knowledge,
            owner: owner.to_annotation().into(),
            now,
            clock: self.clock,
        })
    }

    /// Of a cluster that was ready before this replica had the bundle, the one of that time knew better since when.
    fn ready_since(&self, observed: &Observed, serving_since: Timestamp) -> Option<Timestamp> {
        let seen = observed.available_since?;
        let noted = observed.rollout.soak.as_ref().filter(|_| seen <= serving_since);
        Some(noted.map_or(seen, |soak| self.clock.steady(soak.since).min(serving_since)))
    }
}

impl Planner<'_> {
    fn step(&self, target: &TargetedCluster, hold: Option<Hold>) -> Option<Step> {
        let Ok(revision) = target.outcome else { return target.follow_pause() };
        if !target.has_namespace {
            return None;
        }
        let is_gated = matches!(hold, Some(Hold::Gate { .. }));
        let (live, trial) = match (target.observed, target.trial()) {
            (_, Some(trial)) if self.failed_on.is_some() && !target.is_frozen() => (trial.previous.clone(), None),
            (Some(observed), _) if hold.is_some() => (observed.live.clone(), observed.trial.as_deref().cloned()),
            (None, _) if is_gated => (Pointer::default(), None),
            (None, _) if hold.is_some() => return None,
            _ => self.advance(target, revision),
        };
        let incomplete =
            !self.is_scan_complete && target.observed.is_some_and(|it| it.incomplete || it.live.id != live.id);
        let sequence = match target.observed.filter(|it| it.live.id == live.id && it.removal.is_none()) {
            None => self.knowledge.next(target.observed, self.now),
            // A revision that the rollout keeps in place may be one that the cluster has long left behind.
            Some(observed) if live.id != revision.id && target.pin.is_none() => observed.sequence,
            observed => self.knowledge.confirmed(observed),
        };
        // `promote` shows what waits at a gate from the store.
        let needed = (live.id == revision.id || is_gated).then(|| revision.clone());
        let (rollout, history) = self.notes(target, hold, &live, revision);
        let desired = Desired {
            held: match &target.relocation {
                Some(Relocation::Held(held)) => Some(held.clone()),
                // An approval holds for as long as its hold is noted, and the rollout may take a while yet.
                _ => target
                    .observed
                    .filter(|it| hold.is_some() && it.is_released())
                    .and_then(|it| relocation::held(it).cloned()),
            },
            owner: self.owner.clone(),
            sequence,
            bundle: self.key.clone(),
            definition: self.definition.clone(),
            cluster: target.cluster_key.clone(),
            kept_notes: target.observed.map(|observed| observed.notes_kept_for(&live.id)).unwrap_or_default(),
            live,
            staged: revision.clone(),
            paused: target.stop.paused,
            off_schedule: target.stop.off_schedule,
            is_rolling_back: target.is_rolling_back(),
            rollout,
            history,
            trial,
            rejected: target.has_failed(self.now),
            incomplete,
        };
        let change = match target.observed {
            None => Some(Change::Create(Box::new(desired))),
            Some(observed) if observed.fingerprint == fingerprint(&desired.to_object()) => None,
            Some(observed) => Some(Change::Update { desired: Box::new(desired), version: observed.version }),
        };
        Some(Step { key: target.key.clone(), revision: needed, change })
    }

    /// What a deployment is to remember once it points at `live`.
    fn notes(
        &self,
        target: &TargetedCluster,
        hold: Option<Hold>,
        live: &Pointer,
        wanted: &Revision,
    ) -> (RolloutState, History) {
        let (mut state, now) = (target.rollout().cloned().unwrap_or_default(), self.clock.time_of_day(self.now));
        let values_hash = wanted.values.as_ref().map_or("", |values| &values.root.id);
        Waiting { revision: &wanted.id, values_hash, commit: &self.commit }.note(&mut state, hold, &self.rollout, now);
        state.pin = target.pin.clone().map(Box::new);
        state.rollback.take_if(|it| if it.by.is_some() { target.pin.is_none() } else { self.failed_on.is_none() });
        if let Some(observed) = target.observed.filter(|observed| observed.live.id == live.id) {
            state.soak = self.soak(target, state.soak.take());
            return (state, observed.history.clone());
        }

        let mut history = target.observed.map(Observed::history_with_live).unwrap_or_default();
        let earlier = history.revisions.iter().rfind(|it| *it.inputs.id == *live.id);
        let commit = if live.id == wanted.id { Some(&self.commit) } else { earlier.map(|it| &it.inputs.commit) };
        let Commit { author, subject, .. } = commit.cloned().unwrap_or_default();
        (state.since, state.author, state.subject) = ((!live.id.is_empty()).then_some(now), author, subject);
        state.soak = None;
        if let Some((observed, failed_on)) = target.observed.zip(self.failed_on) {
            let reason = format!("it did not become ready on Cluster {failed_on}");
            let detail = format!("from {}: {reason}", observed.current.name());
            history.note(Action { kind: ActionKind::Rollback, by: None, at: now, detail, request: String::new() });
            let (from_commit, from_revision) = (observed.live.commit.clone(), observed.current.number);
            state.rollback = Some(Box::new(Rollback { by: None, at: now, from_commit, from_revision, reason }));
        }
        (state, history)
    }

    /// A soak is noted only while later partitions wait for it, and is left as it is afterwards.
    fn soak(&self, target: &TargetedCluster, noted: Option<Box<Soak>>) -> Option<Box<Soak>> {
        let since = self.clock.time_of_day(target.ready_since.filter(|_| target.is_current())?);
        let is_awaited = self.last_waiting.is_some_and(|last| last > target.partition);
        let Some(soak) = self.definition.soak.filter(|soak| is_awaited && !soak.is_zero()) else { return noted };
        Some(Box::new(Soak {
            partition: self.rollout.partitions.get(target.partition)?.name.clone(),
            position: self.rollout.position(target.partition),
            since,
            until: after(since, soak),
            skipped: noted.is_some_and(|noted| noted.skipped),
        }))
    }

    /// Points at the wanted revision, and keeps the way back if the bundle asks for one.
    fn advance(&self, target: &TargetedCluster, revision: &Revision) -> (Pointer, Option<Trial>) {
        let commit = self.commit.id.as_str();
        let Some(observed) = target.observed.filter(|observed| !observed.is_blank()) else {
            return (Pointer::to(revision, commit), None);
        };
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
            // An earlier leader's clock may have been ahead of this one's.
            let deadline = trial.deadline.filter(|_| !available).min(fresh);
            Trial { previous: trial.previous.clone(), deadline: if resumes { deadline.and(fresh) } else { deadline } }
        });
        (pointer, trial)
    }

    fn wait(&self, target: &TargetedCluster, hold: Hold) -> Wait {
        match &target.relocation {
            Some(Relocation::Held(held)) => return Wait::Approval(held.brake.clone()),
            Some(Relocation::Unscanned) => return Wait::Scan,
            Some(Relocation::Undecided) | None => {}
        }
        let by = target.pin.as_ref().and_then(|_| target.rollout()?.rollback.as_ref()?.by.clone());
        if let Some(by) = by {
            return Wait::Pinned(by);
        }
        match (hold, self.failed_on) {
            (_, Some(failed_on)) => Wait::RolledBack { failed_on: failed_on.clone() },
            (Hold::Itself, _) if !target.has_namespace => Wait::Namespace(target.cluster.deployment_namespace.clone()),
            (Hold::Itself, _) if target.stop.paused => Wait::Paused,
            (Hold::Itself, _) if target.stop.off_schedule => Wait::Schedule,
            _ => rollout_wait(hold, &self.rollout, |at| self.targets[at].cluster_key.clone(), self.clock),
        }
    }
}
