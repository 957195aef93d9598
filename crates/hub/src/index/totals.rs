//! Running totals. Each deployment has one row, which is taken out of its totals and put back when it changes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use api::{Departure, Reason, ResourceCounts, State, Summary};
use jiff::Timestamp;

use super::Index;
use crate::explain::{Obstacle, Wait};
use crate::id::{Id, Key, Kind};
use crate::model::deployment::{AgentReport, Observed};
use crate::model::targeting::Outcome;

/// An object, or one partition of a Bundle.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    id: Id,
    partition: Option<usize>,
}

/// One bundle on one cluster.
#[derive(Default)]
pub(crate) struct DeploymentEntry {
    pub(crate) observed: Option<Box<Observed>>,
    /// What the last plan wants here.
    pub(crate) want: Option<Want>,
    pub(crate) leaving: Option<Box<Leaving>>,
    pub(crate) row: Option<Row>,
    /// The bundle whose list of deployments this is on.
    listed: Option<Key>,
}

pub(crate) struct Want {
    pub(crate) bundle: Key,
    pub(crate) outcome: Outcome,
    pub(crate) partitions: Vec<usize>,
    /// Why the cluster does not get it yet.
    pub(crate) hold: Option<Box<Wait>>,
}

impl Want {
    fn is_same(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|want| want.outcome.as_ref().map(|revision| &revision.id));
        (&self.bundle, own, &self.partitions, &self.hold) == (&other.bundle, others, &other.partitions, &other.hold)
    }
}

/// A deployment that is no longer wanted and has no removal order yet.
pub(crate) struct Leaving {
    pub(crate) since: Timestamp,
    /// `None` if somebody has asked for it in so many words.
    pub(crate) departure: Option<Departure>,
    pub(crate) obstacle: Obstacle,
}

/// A removal that nobody had asked for in so many words, and that counts against those that follow it soon.
pub(crate) struct Removed {
    pub(crate) at: Timestamp,
    pub(crate) bundle: Key,
    pub(crate) source: Option<Id>,
    pub(crate) departure: Departure,
    pub(crate) is_approved: bool,
    pub(crate) objects: Arc<Vec<api::ObjectRef>>,
}

/// How a deployment is counted.
#[derive(PartialEq)]
pub(crate) struct Row {
    /// None once its removal has been ordered.
    pub(crate) state: Option<State>,
    is_leaving: bool,
    pub(crate) counts: ResourceCounts,
    pub(crate) cluster: Key,
    source: Option<Id>,
    /// Its cluster's groups are read from here.
    view: Arc<bundle::Cluster>,
    bundle: Key,
    /// It exists, and its label names a namespace other than its cluster's. Every replica sees that alike.
    crosses_from: Option<Arc<str>>,
    partitions: Vec<usize>,
    unavailable: bool,
    lagging: bool,
    is_failing: bool,
    awaits_dependency: bool,
}

#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) summary: Summary,
    pub(crate) counts: ResourceCounts,
    pub(crate) unavailable: i64,
    /// Out of date or unavailable.
    pub(crate) lagging: i64,
    /// The deployments that are not ready, worst first.
    pub(crate) troubled: BTreeSet<(Reverse<State>, Key)>,
    /// Those of them that do more than wait. Fleet's states do not tell the two apart.
    pub(crate) failing: BTreeSet<(Reverse<State>, Key)>,
    /// How many of them wait for a dependency.
    pub(crate) awaiting_dependency: i64,
    pub(crate) leaving: BTreeSet<Key>,
    /// A source's clusters, or a cluster's sources.
    pub(crate) members: BTreeMap<Id, Box<Member>>,
    pub(crate) unready_members: i64,
}

#[derive(Default)]
pub(crate) struct Member {
    rows: i64,
    pub(crate) unready: i64,
    pub(crate) counts: ResourceCounts,
}

impl DeploymentEntry {
    pub(crate) fn bundle(&self) -> Option<&Key> {
        self.want.as_ref().map(|want| &want.bundle).or(self.observed.as_ref().map(|observed| &observed.bundle))
    }

    /// It is no longer wanted. A new leader knows that from the note on it, until it has read the source.
    pub(crate) fn is_leaving(&self) -> bool {
        let is_noted = self.observed.as_ref().is_some_and(|it| it.held.is_some() || it.removal.is_some());
        self.want.is_none() && (is_noted || self.leaving.is_some())
    }

    /// It has been applied, and has no objects.
    pub(crate) fn is_empty(&self) -> bool {
        self.observed.as_ref().is_some_and(|it| it.live.id == it.applied && it.objects.is_empty())
    }

    /// It has the wanted revision, or nothing says that it has not.
    fn is_current(&self) -> bool {
        let live = self.observed.as_ref().map(|observed| &observed.live.id);
        self.want.as_ref().is_none_or(|want| want.outcome.as_ref().is_ok_and(|revision| Some(&revision.id) == live))
    }

    fn report(&self) -> Option<&AgentReport> {
        self.observed.as_ref()?.trouble.as_deref()
    }

    /// Its agent is getting on, or waits for something else.
    fn only_waits(&self) -> bool {
        self.want.as_ref().is_none_or(|want| want.outcome.is_ok()) && self.report().is_some_and(AgentReport::only_waits)
    }

    fn state(&self, offline: bool) -> Option<State> {
        let state = match (&self.want, &self.observed) {
            (None, Some(observed)) if observed.removal.is_some() => return None,
            (None, Some(observed)) if self.is_leaving() => observed.state.max(State::OutOfSync),
            (Some(Want { outcome: Err(_), .. }), _) => return Some(State::ErrApplied),
            (_, None) => return Some(State::Pending),
            (Some(Want { hold: None, .. }), _) if !self.is_current() => State::WaitApplied,
            (_, Some(observed)) if !self.is_current() && observed.available_since.is_some() => State::OutOfSync,
            (_, Some(observed)) => observed.state,
        };
        Some(match state {
            State::ErrApplied if offline => State::WaitApplied,
            State::Ready | State::Modified | State::OutOfSync if offline => State::NotReady,
            state => state,
        })
    }
}

impl Row {
    /// Each total that it counts toward, and as which of that total's members.
    fn scopes(&self) -> Vec<(Scope, Option<Id>)> {
        let (bundle, cluster) = (Kind::Bundle.id(&self.bundle), Kind::Cluster.id(&self.cluster));
        let whole = |id: &Id| Scope { id: id.clone(), partition: None };
        let mut scopes = vec![(whole(&bundle), None), (whole(&cluster), self.source.clone())];
        scopes.extend(self.source.iter().map(|source| (whole(source), Some(cluster.clone()))));
        scopes.extend(self.partitions.iter().map(|at| (Scope { id: bundle.clone(), partition: Some(*at) }, None)));
        let groups = self.view.groups.keys().map(|name| Kind::ClusterGroup.id(&self.cluster.sibling(name)));
        scopes.extend(groups.map(|id| (Scope { id, partition: None }, None)));
        scopes
    }
}

impl Totals {
    /// Adds a row, or with `times` -1 takes it out.
    fn add(&mut self, deployment: &Key, row: &Row, member: Option<Id>, times: i64) {
        if row.is_leaving {
            toggle(&mut self.leaving, deployment.clone(), times);
        }
        let Some(state) = row.state else { return };
        self.summary.add(state, times);
        self.counts.add(&row.counts, times);
        self.unavailable += times * i64::from(row.unavailable);
        self.lagging += times * i64::from(row.lagging);
        if state != State::Ready {
            toggle(&mut self.troubled, (Reverse(state), deployment.clone()), times);
            self.awaiting_dependency += times * i64::from(row.awaits_dependency);
        }
        if row.is_failing {
            toggle(&mut self.failing, (Reverse(state), deployment.clone()), times);
        }
        let Some(id) = member else { return };
        let member = self.members.entry(id.clone()).or_default();
        self.unready_members -= i64::from(member.unready > 0);
        member.rows += times;
        member.unready += times * i64::from(state != State::Ready);
        member.counts.add(&row.counts, times);
        self.unready_members += i64::from(member.unready > 0);
        if member.rows == 0 {
            self.members.remove(&id);
        }
    }
}

fn toggle<T: Ord>(set: &mut BTreeSet<T>, item: T, times: i64) {
    if times > 0 {
        set.insert(item);
    } else if set.remove(&item) && set.is_empty() {
        // An emptied set keeps its last node, and every cluster has one.
        set.clear();
    }
}

impl Index {
    pub(crate) fn totals(&self, id: &Id) -> &Totals {
        self.partition_totals(id, None)
    }

    pub(crate) fn partition_totals(&self, id: &Id, partition: Option<usize>) -> &Totals {
        static EMPTY: LazyLock<Totals> = LazyLock::new(Totals::default);
        self.totals.get(&Scope { id: id.clone(), partition }).unwrap_or(&EMPTY)
    }

    /// Records what a plan wants of a deployment. A rollout is planned again for each batch, and most deployments are unchanged.
    pub(crate) fn want(&mut self, key: &Key, want: Want) {
        let deployment = self.deployments.entry(key.clone()).or_default();
        let has_changed =
            deployment.leaving.take().is_some() || !deployment.want.as_ref().is_some_and(|old| old.is_same(&want));
        deployment.want = Some(want);
        if has_changed
            || self.deployments.get(key).is_some_and(|deployment| self.row(key, deployment) != deployment.row)
        {
            self.recount(key);
        }
    }

    /// Brings the totals up to date with one deployment, and drops its entry if nothing is left of it.
    pub(crate) fn recount(&mut self, key: &Key) {
        let Some(mut deployment) = self.deployments.remove(key) else { return };
        let bundle = deployment.bundle().cloned();
        if deployment.listed != bundle {
            deployment
                .listed
                .take()
                .and_then(|old| self.bundles.get_mut(&old))
                .map(|entry| entry.deployments.remove(key));
            bundle.clone().map(|new| self.bundles.entry(new).or_default().deployments.insert(key.clone()));
            deployment.listed = bundle;
        }
        let row = self.row(key, &deployment);
        // The same state may have a new cause.
        if row != deployment.row || row.as_ref().is_some_and(|row| row.state != Some(State::Ready)) {
            let old = std::mem::replace(&mut deployment.row, row);
            for (row, times) in [(&old, -1), (&deployment.row, 1)] {
                row.iter().for_each(|row| self.count(key, row, times));
            }
            deployment.row.iter().chain(&old).take(1).for_each(|row| self.update_groups_of(&row.cluster));
        }
        if deployment.listed.is_some() {
            self.deployments.insert(key.clone(), deployment);
        }
    }

    fn count(&mut self, deployment: &Key, row: &Row, times: i64) {
        if let Some(from) = &row.crosses_from {
            *self.crossings.entry((from.clone(), row.cluster.namespace.clone())).or_default() += times;
            self.crossings.retain(|_, count| *count > 0);
        }
        for (scope, member) in row.scopes() {
            let totals = self.totals.entry(scope.clone()).or_default();
            totals.add(deployment, row, member, times);
            if totals.summary.desired_ready == 0 && totals.leaving.is_empty() {
                self.totals.remove(&scope);
            }
            self.stale.insert(scope.id);
        }
    }

    fn row(&self, key: &Key, deployment: &DeploymentEntry) -> Option<Row> {
        let (bundle, (cluster_key, cluster)) = (deployment.bundle()?, self.cluster_of(key)?);
        let observed = deployment.observed.as_deref();
        let offline = cluster.outage().is_some();
        let state = deployment.state(offline);
        let reported = observed.map(|observed| observed.counts).unwrap_or_default();
        let all = ResourceCounts { desired_ready: reported.desired_ready, ..ResourceCounts::default() };
        let available = observed.is_some_and(|observed| observed.available_since.is_some());
        let source = self.bundles.get(bundle).and_then(|entry| entry.source.clone());
        Some(Row {
            state,
            is_leaving: deployment.is_leaving(),
            counts: match state {
                _ if offline => ResourceCounts { unknown: all.desired_ready, ..all },
                Some(State::WaitApplied) => ResourceCounts { wait_applied: all.desired_ready, ..all },
                _ => reported,
            },
            cluster: cluster_key.clone(),
            source: source.or_else(|| observed?.source.clone()),
            view: cluster.view.clone(),
            bundle: bundle.clone(),
            crosses_from: observed
                .map(|observed| observed.bundle.namespace.clone())
                .filter(|from| !from.is_empty() && *from != cluster_key.namespace),
            partitions: deployment.want.as_ref().map(|want| want.partitions.clone()).unwrap_or_default(),
            unavailable: observed.is_some_and(|observed| !observed.is_blank()) && !available,
            lagging: !available || !deployment.is_current(),
            is_failing: matches!(state, Some(State::ErrApplied | State::NotReady | State::Modified))
                && (offline || !deployment.only_waits()),
            awaits_dependency: deployment.report().is_some_and(|it| it.reason == Reason::WaitingForDependency),
        })
    }
}
