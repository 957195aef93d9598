//! Finds out, by dry runs alone, which dropped objects stand in the way of a write that was refused.

use std::collections::BTreeSet;

use kubernetes::kinds::{JOB, SERVICE};
use kubernetes::{Client, Commit, Fields, ObjectKey, Outcome, Resource};
use serde_json::{Value, json};

use super::Executor;
use super::rehearse::stand_in_for;
use super::write::release_reservations;
use crate::Problem;
use crate::manifest::Object;
use crate::object::{as_new, quantity};
use crate::plan::{Intent, Leftover, Refused, Step, counts, host_names, is_over_a_limit, with_other_hosts};

type Leftovers<'a> = Vec<&'a Leftover<'a>>;

impl<'a> Executor<'a> {
    /// Each is due for deletion, and could be put back.
    pub(crate) async fn obstacles(&self, step: &Step<'_>, problem: &Problem) -> Leftovers<'a> {
        let Some(refused) = Refused::of(step, problem).filter(|_| is_refusal(problem)) else { return Vec::new() };
        let dropped = self.plan.leftovers.iter().filter(|it| self.planner.may_go_first(it));
        let (peers, mut rules): (Vec<_>, Vec<_>) =
            dropped.partition(|it| it.entry.key.type_name() == step.object.key.type_name());
        rules.retain(|it| refused.may_be_by(it.live));

        let mut found = self.restorable(peers.iter().copied().filter(|it| it.has_reserved_for(step)).collect()).await;
        if found.is_empty() {
            found = self.filling_a_quota(refused, &peers).await;
        }
        if found.is_empty() {
            found = self.having_its_hosts(step, &peers).await;
        }
        if found.is_empty() {
            found.extend(self.predecessor(step, &peers).await);
        }
        if found.is_empty() { self.restorable(rules).await } else { found }
    }

    async fn filling_a_quota(&self, refused: Refused<'_>, peers: &[&'a Leftover<'a>]) -> Leftovers<'a> {
        let near: Vec<_> = peers.iter().copied().filter(|it| it.entry.key.namespace == refused.namespace).collect();
        let is_limited = !near.is_empty()
            && matches!(refused.problem, Some(Problem::Api(error)) if is_over_a_limit(error))
            && quota_would_have_room(self.cluster, refused.resource, refused.namespace, near.len()).await;
        if is_limited { self.restorable(near).await } else { Vec::new() }
    }

    /// Those that share host names with the object, if the server takes it with other names.
    async fn having_its_hosts(&self, step: &Step<'_>, peers: &[&'a Leftover<'a>]) -> Leftovers<'a> {
        let wanted = host_names(step.decision.body.outline());
        let sharing: Vec<_> = peers.iter().copied().filter(|it| !host_names(it.live).is_disjoint(&wanted)).collect();
        let shared: BTreeSet<_> = sharing.iter().flat_map(|it| host_names(it.live)).collect();
        let mut body = step.decision.body.to_value();
        body.get_mut("spec").into_iter().for_each(|spec| with_other_hosts(spec, &shared));
        if sharing.is_empty() || !self.takes(step.object, body).await {
            return Vec::new();
        }
        // A host that is banned, and not merely taken, could not be put back.
        for Leftover { entry, .. } in &sharing {
            let Some(resource) = entry.resource_in(&self.planner.facts.discovery) else { return Vec::new() };
            let at = resource.at(&entry.key.namespace, &entry.key.name);
            if self.cluster.json_patch(&at, &json!([]), Commit::DryRun).await.is_err() {
                return Vec::new();
            }
        }
        sharing
    }

    /// The one in whose place the server takes a new object, and beside which it does not.
    async fn predecessor(&self, step: &Step<'_>, peers: &[&'a Leftover<'a>]) -> Option<&'a Leftover<'a>> {
        if !matches!(step.intent, Intent::Create) {
            return None;
        }
        for &peer in peers {
            let key = &peer.entry.key;
            // Without the second trial, a mistake in the new name would look the same.
            if self.takes_as(step, key.clone()).await
                && !self.takes_as(step, ObjectKey { name: stand_in_for(&key.name), ..key.clone() }).await
                && !self.restorable(vec![peer]).await.is_empty()
            {
                return Some(peer);
            }
        }
        None
    }

    async fn takes_as(&self, step: &Step<'_>, key: ObjectKey) -> bool {
        let (mut renamed, mut body) = (step.object.clone(), step.decision.body.to_value());
        body.put(&["metadata", "name"], key.name.as_str().into());
        if !key.namespace.is_empty() {
            body.put(&["metadata", "namespace"], key.namespace.as_str().into());
        }
        renamed.key = key;
        self.takes(&renamed, body).await
    }

    async fn takes(&self, object: &Object, body: Value) -> bool {
        self.apply(object, &body.into(), None, Commit::DryRun, &mut Vec::new()).await.is_ok()
    }

    /// Those that the server would create again. One that predates a policy, or the loss of a right, has to stay.
    async fn restorable(&self, leftovers: Leftovers<'a>) -> Leftovers<'a> {
        let (count, mut restorable) = (leftovers.len(), Vec::new());
        for leftover in leftovers {
            let key = &leftover.entry.key;
            let Some(resource) = leftover.entry.resource_in(&self.planner.facts.discovery) else { continue };
            let mut copy = as_new(leftover.live.clone());
            if key.type_name() == SERVICE {
                release_reservations(&mut copy, leftover.live);
            }
            let is_restorable = key.type_name() == JOB
                || match self.cluster.create(&resource.at(&key.namespace, &key.name), &copy, Commit::DryRun).await {
                    // A quota is the last to be asked.
                    Err(error) if is_over_a_limit(&error) => {
                        quota_would_have_room(self.cluster, resource, &key.namespace, count).await
                    }
                    answer => answer.is_err_and(|error| error.outcome() == Outcome::AlreadyExists),
                };
            restorable.extend(is_restorable.then_some(leftover));
        }
        restorable
    }
}

/// Whether the server judged the write and said no.
pub(super) fn is_refusal(problem: &Problem) -> bool {
    match problem {
        Problem::Api(error) => {
            matches!(error.outcome(), Outcome::Denied | Outcome::InvalidFields | Outcome::BadRequest)
        }
        problem => matches!(problem, Problem::Invalid(_) | Problem::Immutable { .. }),
    }
}

/// Whether the server gave no answer, or failed before it had judged the write.
pub(super) fn is_undecided(problem: &Problem) -> bool {
    matches!(problem, Problem::Api(_)) && !is_refusal(problem)
}

/// Whether a quota counts the kind, and every such quota would take another object once this many have gone.
pub(crate) async fn quota_would_have_room(cluster: &Client, resource: &Resource, namespace: &str, gone: usize) -> bool {
    let quotas = cluster.list(&Resource::stable(("", "ResourceQuota")).at(namespace, ""), "").await.unwrap_or_default();
    let mut spare = Vec::new();
    for status in quotas.iter().map(|quota| &quota["status"]) {
        let limits = status["hard"].as_object().into_iter().flatten().filter(|(entry, _)| counts(entry, resource));
        spare.extend(limits.filter_map(|(entry, hard)| Some(quantity(hard)? - quantity(&status["used"][entry])?)));
    }
    !spare.is_empty() && spare.iter().all(|spare| spare + gone as f64 >= 1.0)
}
