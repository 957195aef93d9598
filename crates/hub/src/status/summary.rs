//! What every roll-up shares: the summary, the Ready message, and word of removals.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use api::{Brake, Condition, Conditions, HeldRemoval, NonReadyResource, Reason, State, Summary};
use jiff::Timestamp;
use status::{MAX_TARGETS, Standing, Targets};

use crate::explain::shorten;
use crate::id::{Id, Key, Kind};
use crate::index::{DeploymentEntry, Index, Totals};

/// How many troubled deployments a status lists.
pub(super) const LISTED: usize = 10;

pub(super) fn fraction(part: i64, whole: i64) -> String {
    format!("{part}/{whole}")
}

/// Why an object is not ready, whatever its deployments say.
#[derive(Clone, Default)]
pub(super) struct Problem {
    pub(super) reason: Reason,
    pub(super) message: String,
}

impl Problem {
    pub(super) fn new(reason: Reason, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }
}

/// Sets a condition that holds unless there is a problem.
pub(super) fn holds_unless(conditions: &mut Conditions, kind: &str, problem: Option<&Problem>, now: Timestamp) {
    let Problem { reason, message } = problem.cloned().unwrap_or_default();
    conditions.set(kind, problem.is_none(), reason.as_str(), &message, now);
}

/// One object's view of its deployments.
pub(super) struct RollUp<'a> {
    index: &'a Index,
    kind: Kind,
    pub(super) totals: &'a Totals,
}

impl<'a> RollUp<'a> {
    pub(super) fn of(index: &'a Index, id: &Id) -> Self {
        Self { index, kind: id.kind, totals: index.totals(id) }
    }

    pub(super) fn summary(&self) -> Summary {
        let worst = self.totals.troubled.iter().take(LISTED).filter_map(|(Reverse(state), key)| {
            let deployment = self.index.deployments.get(key)?;
            let trouble = deployment.observed.as_ref().and_then(|observed| observed.trouble.as_deref());
            let trouble = trouble.filter(|_| self.outage(key).is_none());
            Some(NonReadyResource {
                name: self.name(key).1,
                bundle_state: state.to_string(),
                message: self.cause(key, deployment, *state),
                modified_status: trouble.map(|trouble| trouble.modified.clone()).unwrap_or_default(),
                non_ready_status: trouble.map(|trouble| trouble.non_ready.clone()).unwrap_or_default(),
            })
        });
        Summary { non_ready_resources: worst.collect(), ..self.totals.summary.clone() }
    }

    /// How a Bundle with these deployments stands on each cluster.
    pub(super) fn targets(&self, deployments: &'a BTreeSet<Key>) -> Targets {
        let state_of = |key: &Key| self.index.deployments.get(key)?.row.as_ref()?.state;
        let ready = deployments.iter().filter(|key| state_of(key) == Some(State::Ready));
        let mut targets = Targets::default();
        for key in self.totals.troubled.iter().map(|(_, key)| key).chain(ready).take(MAX_TARGETS) {
            if let Some((cluster, standing)) = self.standing(key) {
                targets.add(cluster, standing);
            }
        }
        targets
    }

    fn standing(&self, key: &Key) -> Option<(&'a Key, Standing)> {
        let deployment = self.index.deployments.get(key)?;
        let (row, observed) = (deployment.row.as_ref()?, deployment.observed.as_deref());
        let state = row.state?;
        let trouble = observed.filter(|it| it.state == state).and_then(|it| it.trouble.as_deref());
        let reason = match (state, trouble) {
            (State::Ready, _) => Reason::None,
            _ if deployment.want.as_ref().is_some_and(|want| want.outcome.is_err()) => Reason::ApplyFailed,
            _ if self.outage(key).is_some() => Reason::ClusterOffline,
            _ if deployment.is_leaving() => Reason::RemovalHeld,
            (State::OutOfSync | State::Pending, _) => Reason::RolloutWaiting,
            (_, Some(trouble)) => trouble.reason.clone(),
            (_, None) => Reason::Applying,
        };
        let message = if state == State::Ready { String::new() } else { self.cause(key, deployment, state) };
        let commit = observed.map(|it| it.live.commit.clone()).unwrap_or_default();
        Some((&row.cluster, Standing { state, reason, message, commit }))
    }

    pub(super) fn ready_fraction(&self) -> String {
        fraction(self.totals.summary.ready, self.totals.summary.desired_ready)
    }

    /// Sets Ready and Removing, and returns the state to display.
    pub(super) fn conclude(&self, conditions: &mut Conditions, own: Option<&Problem>, now: Timestamp) -> String {
        let worst = Some(self.totals.summary.worst()).filter(|worst| *worst != State::Ready);
        let state = worst.map(|worst| worst.to_string()).unwrap_or_default();
        match own {
            Some(_) => holds_unless(conditions, Condition::READY, own, now),
            None => conditions.set(Condition::READY, worst.is_none(), &state, &self.message(), now),
        }
        note(conditions, "Removing", Reason::Removing, &self.removals(), now);
        state
    }

    /// One part for each state, worst first, with its first failing deployment: `NotReady(2) [Cluster ns/name: why]`.
    fn message(&self) -> String {
        let parts = State::STORED.into_iter().rev().filter_map(|state| {
            let key = self.failing(state).or(first_in(&self.totals.troubled, state))?;
            let ((kind, name), cause) = (self.name(key), self.cause(key, self.index.deployments.get(key)?, state));
            let separator = if cause.is_empty() { "" } else { ": " };
            Some(format!("{state}({}) [{kind} {name}{separator}{cause}]", self.totals.summary.count(state)))
        });
        parts.collect::<Vec<_>>().join("; ")
    }

    /// The first deployment in a state that does more than wait.
    pub(super) fn failing(&self, state: State) -> Option<&'a Key> {
        first_in(&self.totals.failing, state)
    }

    fn removals(&self) -> String {
        let is_done = |deployment: &DeploymentEntry| deployment.observed.as_ref().is_some_and(|it| it.is_removed());
        let leaving = self.totals.leaving.iter().filter_map(|key| self.index.deployments.get_key_value(key));
        let Some((key, deployment)) = leaving.into_iter().find(|(_, it)| !is_done(it)) else { return String::new() };
        let trouble = deployment.observed.as_ref().and_then(|observed| observed.trouble.as_ref());
        let wait = match (removal_wait(key, deployment), self.outage(key), trouble) {
            (Some(wait), ..) => wait,
            (_, Some(outage), _) => format!("waits: {}", outage.message),
            (_, _, Some(trouble)) => format!("is not done: {}", trouble.message),
            _ => "is under way".into(),
        };
        let cluster = self.index.cluster_of(key).map(|(cluster, _)| cluster.to_string()).unwrap_or_default();
        let more =
            Some(self.totals.leaving.len() - 1).filter(|more| *more > 0).map(|more| format!("; and {more} more"));
        format!("the removal of Bundle {} from Cluster {cluster} {wait}{}", key.name, more.unwrap_or_default())
    }

    /// A Bundle tells its deployments apart by their cluster, and everything else by their bundle.
    fn name(&self, deployment: &Key) -> (&'static str, String) {
        match self.index.cluster_of(deployment) {
            Some((cluster, _)) if self.kind == Kind::Bundle => ("Cluster", cluster.to_string()),
            _ => ("Bundle", deployment.name.to_string()),
        }
    }

    fn outage(&self, deployment: &Key) -> Option<&'a Condition> {
        self.index.cluster_of(deployment)?.1.outage()
    }

    fn cause(&self, key: &Key, deployment: &DeploymentEntry, state: State) -> String {
        let (want, observed) = (deployment.want.as_ref(), deployment.observed.as_deref());
        if let Some(error) = want.and_then(|want| want.outcome.as_ref().err()) {
            return shorten(error.to_string());
        }
        if let Some(wait) = removal_wait(key, deployment) {
            return format!("its removal {wait}");
        }
        let trouble = observed.and_then(|observed| observed.trouble.as_deref()).filter(|it| !it.message.is_empty());
        if let Some(outage) = self.outage(key) {
            let cluster = self.index.cluster_of(key).map(|(cluster, _)| cluster.to_string()).unwrap_or_default();
            let earlier =
                trouble.filter(|trouble| !matches!(trouble.reason, Reason::ClusterUnreachable | Reason::Applying));
            let commit = observed.and_then(|it| it.troubled_commit.as_deref()).filter(|commit| !commit.is_empty());
            let about = commit.map(|commit| format!(" and about the earlier commit {commit:.7}")).unwrap_or_default();
            let earlier = earlier.map(|it| format!("; its last report, of {}{about}, was: {}", it.since, it.message));
            return format!("Cluster {cluster} is {}{}", outage.message, earlier.unwrap_or_default());
        }
        let hold = want.and_then(|want| want.hold.as_deref());
        match (hold, trouble) {
            (Some(hold), _) if matches!(state, State::OutOfSync | State::Pending) => hold.to_string(),
            // What the agent said of the revision before is no longer the cause.
            (_, Some(trouble)) if observed.is_some_and(|observed| observed.state == state) => trouble.message.clone(),
            (hold, _) => hold.map(ToString::to_string).unwrap_or_default(),
        }
    }
}

fn first_in(deployments: &BTreeSet<(Reverse<State>, Key)>, state: State) -> Option<&Key> {
    let (its, key) = deployments.range((Reverse(state), Key::new("", ""))..).next()?;
    (*its == Reverse(state)).then_some(key)
}

/// What keeps a deployment that is no longer wanted from getting its removal order.
fn removal_wait(key: &Key, deployment: &DeploymentEntry) -> Option<String> {
    let observed = deployment.observed.as_ref().filter(|it| deployment.want.is_none() && it.removal.is_none())?;
    let held = observed.held.as_deref().filter(|held| held.brake != Brake::Rollout && !observed.is_released());
    match (held, &deployment.leaving) {
        (Some(HeldRemoval { cause, brake, .. }), _) => {
            let name = observed.source.as_ref().map_or(&key.name, |source| &source.key.name);
            Some(format!("is held: {cause}, and {brake}; undo that, or see what `moorline approve {name}` lists"))
        }
        (None, Some(leaving)) => Some(format!("waits for {}", leaving.obstacle)),
        (None, None) => observed.held.as_ref().map(|_| "waits for the hub to read the source".into()),
    }
}

/// A condition that is there only while it has something to say.
pub(super) fn note(conditions: &mut Conditions, kind: &str, reason: Reason, message: &str, now: Timestamp) {
    if message.is_empty() { conditions.remove(kind) } else { conditions.set(kind, true, reason.as_str(), message, now) }
}
