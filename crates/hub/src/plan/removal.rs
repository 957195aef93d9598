//! When a removal order may be written. Absence is never enough: each order follows from something that a user did.
//!
//! A deployment that is no longer wanted waits, in this order, for the change to arrive whole, for the brake, for its
//! cluster, and for its turn in the rollout. Deleting a source waits for none of these.

use std::time::Duration;

use api::{Brake, Departure, Gated, HeldRemoval, Removal};
use jiff::Timestamp;

use super::gates::Waiting;
use super::losses::Losses;
use super::sequence::Knowledge;
use super::wait::rollout_wait;
use super::{Change, Plan, Step};
use crate::explain::{Cause, Obstacle};
use crate::id::{Id, Key, within};
use crate::index::{BundleEntry, ClusterEntry, Index, Leaving, Removed, SourceEntry};
use crate::model::after;
use crate::model::definition::Definition;
use crate::model::deployment::Observed;
use crate::model::rollout::{Hold, Rollout, RolloutTarget};
use crate::model::targeting::Targeting;

/// Lets a change that spans several objects, such as a renamed group, arrive whole before anything is removed for it.
const GRACE: Duration = Duration::from_secs(2);
/// What releases a hold may happen to any other bundle, so a held removal is judged again this often.
pub(super) const HELD_RECHECK: Duration = Duration::from_secs(5);

/// Why some deployments of a bundle go, and by which definition.
#[derive(Clone, Copy)]
pub(crate) struct Retirement<'a> {
    pub(crate) cause: &'a Cause,
    /// The newest that the bundle has had, unless that cannot be read.
    pub(crate) definition: Option<&'a Definition>,
}

/// A deployment that is no longer wanted, on a cluster that is still ours to change.
struct Unwanted<'a> {
    key: &'a Key,
    cluster_key: &'a Key,
    cluster: &'a ClusterEntry,
    observed: &'a Observed,
    /// `None` once its removal has been ordered.
    leaving: Option<&'a Leaving>,
}

impl Index {
    /// Plans for a bundle that is not being deployed. Without a cause, only finished removals are tidied away.
    pub(crate) fn plan_removal(&mut self, key: &Key, retirement: Option<Retirement>, now: Timestamp) -> Plan {
        let deployments: Vec<_> =
            self.bundles.get(key).into_iter().flat_map(|entry| entry.deployments.iter().cloned()).collect();
        let mut plan = Plan::default();
        self.answer_doubts(key, now);
        self.retire(key, &deployments, retirement, now, &mut plan);
        // Even with no deployments, the Bundle itself stays while its source may yet turn out to want it.
        if retirement.is_some_and(|it| matches!(it.cause, Cause::Dropped(_))) && self.unsettled_source(key).is_some() {
            plan.withholds = true;
            plan.look_again(GRACE);
        }
        plan
    }

    pub(super) fn retire(
        &mut self,
        bundle: &Key,
        deployments: &[Key],
        retirement: Option<Retirement>,
        now: Timestamp,
        plan: &mut Plan,
    ) {
        deployments.iter().for_each(|key| self.note_departure(key, retirement, now));
        let mut awaits_rollout = false;
        if let Some(retirement) = retirement.filter(|_| !deployments.is_empty()) {
            self.recent_removals.retain(|_, removed| now < after(removed.at, api::REMOVAL_WINDOW));
            let deployed = retirement.definition.filter(|_| *retirement.cause == Cause::Untargeted);
            let knowledge = self.knowledge(bundle, deployed);
            for (key, obstacle) in self.obstacles(bundle, deployments, retirement, now, plan) {
                awaits_rollout |= matches!(obstacle, Obstacle::Rollout(_));
                self.act_on(bundle, &key, obstacle, (retirement.cause, knowledge), now, plan);
            }
            plan.steps.extend(deployments.iter().filter_map(|key| self.confirmation(key, knowledge)));
        }
        let observed = || deployments.iter().filter_map(|key| Some((key, self.observed(key)?)));
        // A finished removal is all that tells a new leader that the earlier partitions have not soaked yet.
        awaits_rollout |= observed().any(|(_, it)| it.held.as_ref().is_some_and(|held| held.brake == Brake::Rollout));
        for (key, observed) in observed().filter(|(_, observed)| observed.is_removed() && !awaits_rollout) {
            plan.steps.push(Step::new(key, Change::Delete { version: observed.version }));
        }
        deployments.iter().for_each(|key| self.recount(key));
    }

    fn note_departure(&mut self, key: &Key, retirement: Option<Retirement>, now: Timestamp) {
        let is_running = self.observed(key).is_some_and(|observed| observed.removal.is_none());
        // A cluster whose Cluster was deleted is no longer ours to change.
        let cluster = self.cluster_of(key).map(|(_, cluster)| cluster).filter(|_| is_running);
        let departure = retirement.zip(cluster).map(|(Retirement { cause, definition }, cluster)| match cause {
            Cause::Deleted(_) => None,
            _ if self.observed(key).is_some_and(|it| it.live.options.keep_resources) => None,
            Cause::Dropped(_) => Some(Departure::Dropped),
            Cause::Untargeted if definition.is_some_and(|it| it.bundle.excludes(&cluster.view)) => None,
            Cause::Untargeted => Some(Departure::Untargeted),
        });
        let Some(deployment) = self.deployments.get_mut(key) else { return };
        let since = deployment.leaving.as_ref().map_or(now, |leaving| leaving.since);
        let leaving = departure.map(|departure| Box::new(Leaving { since, departure, obstacle: Obstacle::Order }));
        (deployment.want, deployment.leaving) = (None, leaving);
    }

    /// What each of these deployments waits for, if it has no order yet.
    fn obstacles(
        &self,
        bundle: &Key,
        keys: &[Key],
        retirement: Retirement,
        now: Timestamp,
        plan: &mut Plan,
    ) -> Vec<(Key, Obstacle)> {
        let unwanted = |key| {
            let ((cluster_key, cluster), deployment) = (self.cluster_of(key)?, self.deployments.get(key)?);
            let (observed, leaving) = (deployment.observed.as_deref()?, deployment.leaving.as_deref());
            Some(Unwanted { key, cluster_key, cluster, observed, leaving })
        };
        let mut all: Vec<_> = keys.iter().filter_map(unwanted).collect();
        all.sort_by_key(|it| (&it.cluster_key.name, &it.cluster_key.namespace));

        let mut obstacles = vec![None; all.len()];
        if !matches!(retirement.cause, Cause::Deleted(_)) {
            let unsettled = self.unsettled_source(bundle);
            let first =
                all.iter().filter_map(|it| Some((it.leaving?.since, it.leaving?.departure?))).min_by_key(|it| it.0);
            let losses = first.map(|(since, how)| Losses::new(self, bundle, how, since));
            for (it, obstacle) in all.iter().zip(&mut obstacles) {
                let Some(leaving) = it.leaving else { continue };
                *obstacle = (now < after(leaving.since, GRACE) || self.is_being_retargeted(bundle, it.key))
                    .then_some(Obstacle::GracePeriod)
                    .or_else(|| unsettled.clone())
                    .or_else(|| brake(it, losses.as_ref().filter(|_| leaving.departure.is_some())?).map(Obstacle::Held))
                    .or_else(|| self.obstacle(bundle, it));
            }
            self.add_rollout(&all, &mut obstacles, retirement, now, plan);
        }
        let waiting = all.iter().zip(obstacles).filter(|(it, _)| it.leaving.is_some());
        waiting.map(|(it, obstacle)| (it.key.clone(), obstacle.unwrap_or(Obstacle::Order))).collect()
    }

    /// A removal goes from partition to partition as a revision does.
    fn add_rollout(
        &self,
        all: &[Unwanted],
        obstacles: &mut [Option<Obstacle>],
        Retirement { cause, definition }: Retirement,
        now: Timestamp,
        plan: &mut Plan,
    ) {
        let views: Vec<_> = all.iter().map(|it| &*it.cluster.view).collect();
        let Some(definition) = definition else { return };
        let Ok(rollout) = Rollout::new(definition.bundle.spec.rollout_strategy.as_ref(), &views) else { return };
        let partitions = rollout.first_partitions(all.len());
        let gated = match cause {
            // Only some clusters leave, so a partition that has none of them is no sign of a mistake.
            Cause::Untargeted => rollout.partitions.iter().map(|it| definition.gates.contains(&it.name)).collect(),
            _ => rollout.gated(&definition.gates, &partitions),
        };
        let target = |((it, obstacle), partition): ((&Unwanted, &Option<Obstacle>), usize)| RolloutTarget {
            exists: true,
            current: it.leaving.is_none(),
            available_since: if it.leaving.is_none() { it.observed.removed_since } else { Some(Timestamp::MIN) },
            stuck: obstacle.is_some(),
            gated: it.leaving.is_some()
                && gated[partition]
                && it.observed.rollout.promoted != Gated::REMOVAL
                && !(it.observed.is_blank() || it.observed.is_superseded || it.observed.goes_out_of_turn()),
        };
        let targets = all.iter().zip(&*obstacles).zip(partitions).map(target);
        let holds = rollout.decide(targets.collect(), definition.soak, now);
        let waiting = Waiting { revision: Gated::REMOVAL, values_hash: "", commit: &api::Commit::default() };
        for ((it, obstacle), hold) in all.iter().zip(obstacles).zip(holds) {
            let mut state = it.observed.rollout.clone();
            waiting.note(&mut state, hold.filter(|_| obstacle.is_none()), &rollout, self.clock.time_of_day(now));
            if state.gated != it.observed.rollout.gated {
                plan.steps.push(Step::new(it.key, Change::Note(Box::new(state))));
            }
            // The strategy of a bundle that is gone cannot be changed, so a limit of zero must not hold it for ever.
            let hold = hold.filter(|hold| *hold != Hold::Limit(None) && obstacle.is_none());
            if let Some(hold) = hold.filter(|_| !it.observed.is_superseded && !it.observed.goes_out_of_turn()) {
                let wait = rollout_wait(hold, &rollout, |at| all[at].cluster_key.clone(), self.clock);
                *obstacle = Some(Obstacle::Rollout(wait));
            }
        }
    }

    fn act_on(
        &mut self,
        bundle: &Key,
        key: &Key,
        obstacle: Obstacle,
        (cause, knowledge): (&Cause, Knowledge),
        now: Timestamp,
        plan: &mut Plan,
    ) {
        let Some(observed) = self.observed(key) else { return };
        let hold = |brake| {
            let id = observed.held.as_ref().map_or_else(|| now.to_string(), |held| held.id.clone());
            Some(HeldRemoval { id, cause: cause.to_string(), brake })
        };
        let earlier = observed.held.as_deref().cloned();
        let held = match &obstacle {
            Obstacle::Held(brake) => hold(brake.clone()),
            Obstacle::Rollout(_) => hold(Brake::Rollout),
            // The brake has let it go for good, unless that rests on the note itself.
            Obstacle::Pause | Obstacle::Schedule if !observed.is_superseded && !observed.is_released() => None,
            _ => earlier.clone(),
        };
        let departure = self.deployments.get(key).and_then(|it| it.leaving.as_ref()?.departure);
        if obstacle == Obstacle::Order {
            let sequence = knowledge.next(Some(observed), now);
            plan.orders.push(Step::new(key, self.order(bundle, cause, sequence, now)));
            let source = self.bundles.get(bundle).and_then(|entry| entry.source.clone());
            let removed = departure.filter(|_| !observed.is_superseded).map(|departure| Removed {
                at: now,
                bundle: bundle.clone(),
                source,
                departure,
                is_approved: observed.is_released(),
                objects: observed.objects.clone(),
            });
            self.recent_removals.extend(removed.map(|removed| (key.clone(), removed)));
        } else {
            plan.withholds = true;
            plan.look_again(if matches!(obstacle, Obstacle::Held(_)) { HELD_RECHECK } else { GRACE });
            plan.orders.extend((held != earlier).then(|| Step::new(key, Change::Hold(held))));
        }
        if let Some(leaving) = self.deployments.get_mut(key).and_then(|deployment| deployment.leaving.as_mut()) {
            leaving.obstacle = obstacle;
        }
    }

    fn confirmation(&self, key: &Key, knowledge: Knowledge) -> Option<Step> {
        let observed = self.observed(key).filter(|observed| observed.removal.is_some())?;
        let sequence = knowledge.confirmed(Some(observed));
        (sequence != observed.sequence).then(|| Step::new(key, Change::Confirm { sequence }))
    }

    /// Whether another bundle on its cluster has yet to be planned for the cluster as it is now, and may be leaving too.
    pub(super) fn is_being_retargeted(&self, bundle: &Key, deployment: &Key) -> bool {
        let Some((cluster_key, cluster)) = self.cluster_of(deployment) else { return false };
        let is_behind = |targeting: &Targeting| targeting.is_behind(cluster_key, &cluster.view);
        let is_unplanned = |entry: &BundleEntry| {
            entry.deploying && entry.failure.is_none() && entry.targeting.as_ref().is_none_or(is_behind)
        };
        within(&self.deployments, &deployment.namespace).any(|(_, other)| {
            let Some(its) = other.bundle().filter(|its| *its != bundle) else { return false };
            self.is_inherited(its) || (!other.is_leaving() && self.bundles.get(its).is_some_and(is_unplanned))
        })
    }

    /// Why it is too early to say that a bundle is not wanted under another name or by another source.
    fn unsettled_source(&self, bundle: &Key) -> Option<Obstacle> {
        let source = self.bundles.get(bundle)?.source.as_ref()?;
        let is_starting = |entry: &SourceEntry| !entry.attempted && self.ownership.serves(entry.object.metadata());
        if let Some((id, _)) = self.sources_in(&bundle.namespace).find(|(_, entry)| is_starting(entry)) {
            return Some(Obstacle::FirstScan(id.clone()));
        }
        let own = self.sources.get(source)?;
        if own.scan.is_none() {
            return Some(Obstacle::FirstScan(source.clone()));
        }
        let is_uncounted = |key: &Key| self.deployments.get(key).is_some_and(|it| it.row.is_some() && !it.is_leaving());
        let is_behind = within(&self.bundles, &bundle.namespace).any(|(key, entry)| {
            let is_sibling = key != bundle && entry.source.as_ref() == Some(source);
            match own.has_dropped(&key.name) {
                true => is_sibling && (entry.deploying || entry.deployments.iter().any(is_uncounted)),
                false => is_sibling && entry.deploying && entry.failure.is_some(),
            }
        });
        let is_unplanned = self.has_unplanned_bundles(source) || self.inherited_of(source).any(|other| other != bundle);
        (is_behind || is_unplanned).then(|| Obstacle::OtherBundles(source.clone()))
    }

    /// What stands in the way of a removal on one cluster.
    fn obstacle(&self, bundle: &Key, it: &Unwanted) -> Option<Obstacle> {
        let entry = self.bundles.get(bundle)?;
        let paused = entry.object.as_ref().is_some_and(|object| entry.deploying && object.spec.paused);
        if paused
            || it.cluster.object.spec.paused
            || it.observed.rollout.freeze.is_some()
            || self.source_of(bundle).is_some_and(|source| source.object.is_paused())
        {
            return Some(Obstacle::Pause);
        }
        if it.cluster.is_off_schedule() {
            return Some(Obstacle::Schedule);
        }
        // A bundle that has not answered yet may be this one under a new name: with its objects, or with none at all.
        let source = entry.source.as_ref()?;
        let silent = within(&self.deployments, &it.key.namespace)
            .filter(|(_, other)| other.want.is_some() && !other.observed.as_ref().is_some_and(|it| it.has_answered()));
        let mut silent = silent.filter_map(|(_, deployment)| deployment.bundle());
        let sibling =
            silent.find(|other| self.bundles.get(other).is_some_and(|it| it.source.as_ref() == Some(source)))?;
        Some(Obstacle::Successor(sibling.name.clone()))
    }

    fn order(&self, bundle: &Key, cause: &Cause, sequence: u64, now: Timestamp) -> Change {
        // Users set keepResources and delete at once, before a scan or a rollout can have carried it.
        let object = self.bundles.get(bundle).and_then(|entry| entry.object.as_ref());
        let kept = object.is_some_and(|object| object.spec.options.keep_resources);
        let keep_resources = kept || self.source_of(bundle).is_some_and(|source| source.object.keeps_resources());
        let order = Removal { id: now.to_string(), reason: cause.to_string() };
        Change::OrderRemoval { order, keep_resources, sequence }
    }

    /// Lets go of those of a bundle's deployments that are being deleted.
    pub(crate) fn plan_unblocking(&self, bundle: &Key) -> Vec<Step> {
        let unblock = |key| {
            let metadata = self.deployments.get(key)?.observed.as_ref()?.terminating.clone()?;
            Some(Step::new(key, Change::Unblock(metadata)))
        };
        self.bundles.get(bundle).into_iter().flat_map(|entry| &entry.deployments).filter_map(unblock).collect()
    }

    /// Lets go of a bundle whose Bundle Fleet has taken back. No removal is ordered, so its workloads stay.
    pub(crate) fn plan_handback(&self, bundle: &Key) -> Vec<Step> {
        let entry = self.bundles.get(bundle).filter(|entry| self.is_fleets_bundle(entry));
        let delete = |key| {
            let version = self.deployments.get(key)?.observed.as_ref()?.version;
            Some(Step::new(key, Change::Delete { version }))
        };
        entry.into_iter().flat_map(|entry| &entry.deployments).filter_map(delete).collect()
    }

    /// Whether every order that a deleted source calls for has been written, and its Bundles are gone.
    pub(crate) fn is_retired(&self, source: &Id) -> bool {
        let lacks_order = |key: &Key| {
            let observed = self.deployments.get(key).and_then(|deployment| deployment.observed.as_ref());
            observed.is_some_and(|observed| observed.removal.is_none()) && self.cluster_of(key).is_some()
        };
        let mut own = within(&self.bundles, &source.key.namespace)
            .filter(|(key, _)| self.owning_source(key).as_ref() == Some(source));
        own.all(|(_, entry)| {
            let remains = entry.object.as_ref().is_some_and(|object| object.metadata.deletion_timestamp.is_none());
            !entry.deploying && !remains && !entry.deployments.iter().any(lacks_order)
        })
    }
}

fn brake(it: &Unwanted, losses: &Losses) -> Option<Brake> {
    if it.observed.is_superseded || it.observed.is_released() {
        return None;
    }
    losses.brake(it.key, it.observed.held.as_ref().map(|held| &held.brake))
}
