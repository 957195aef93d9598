//! What the bundles of one cluster know of each other. Plain data and pure questions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use api::{BundleDeployment, Dependency, State, labels};
use kube::ResourceExt;
use release::{ObjectKey, ReleaseId};
use tokio::time::Instant;

use crate::dependency;
use crate::pipeline::release_id;

/// One commit reaches a cluster as several writes. Once none has come for this long, it is taken to be all there.
const QUIET: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Board {
    entries: BTreeMap<String, Entry>,
    /// What each release wants, as last learnt.
    pub(super) claims: Arc<BTreeMap<ReleaseId, BTreeSet<ObjectKey>>>,
    /// Rises whenever a bundle may have let go of something that another is waiting for.
    pub(super) epoch: u64,
    /// The releases that this cluster's BundleDeployments have made.
    pub(super) releases: BTreeMap<ReleaseId, Owner>,
    /// The BundleDeployments have been listed, so one that is not here does not exist.
    pub(super) is_listed: bool,
}

/// The BundleDeployment that made a release.
#[derive(Clone, PartialEq)]
pub(super) struct Owner {
    pub(super) bundle: String,
    pub(super) uid: String,
}

struct Entry {
    deployment: Arc<BundleDeployment>,
    goal: String,
    /// When it got this goal.
    since: Instant,
    /// The release it is to have; none under a removal order.
    release: Option<ReleaseId>,
    has_claimed: bool,
    /// Its state, once its worker has been through this goal.
    state: Option<State>,
}

/// Why something cannot be done yet.
#[derive(Debug, PartialEq)]
pub(super) enum Hold {
    /// More of the same commit may be on its way, until then.
    Quiet(Instant),
    /// Another bundle must act first, as this says.
    Bundle(String),
}

/// What a BundleDeployment is to reach: what `appliedDeploymentID` says once it has.
pub(super) fn goal(deployment: &BundleDeployment) -> String {
    deployment.removal().map_or_else(|| deployment.spec.deployment_id.clone(), |order| order.receipt())
}

impl Board {
    /// Takes a BundleDeployment as the hub has it now. Says whether anything but its status changed.
    pub(super) fn post(&mut self, deployment: &Arc<BundleDeployment>, now: Instant) -> bool {
        let (name, goal) = (deployment.name_any(), goal(deployment));
        match self.entries.get_mut(&name) {
            Some(entry) if entry.goal == goal && entry.deployment.uid() == deployment.uid() => {
                let old = std::mem::replace(&mut entry.deployment, deployment.clone());
                (&old.spec, old.labels(), old.annotations())
                    != (&deployment.spec, deployment.labels(), deployment.annotations())
            }
            _ => {
                let release = deployment.removal().is_none().then(|| release_id(&name, &deployment.spec.options));
                let deployment = deployment.clone();
                self.entries
                    .insert(name, Entry { deployment, goal, since: now, release, has_claimed: false, state: None });
                true
            }
        }
    }

    /// A BundleDeployment is gone. Whatever it left running keeps its claims.
    pub(super) fn forget(&mut self, name: &str) {
        self.entries.remove(name);
        let (claims, releases) = (Arc::make_mut(&mut self.claims), &self.releases);
        let is_wanted = |id: &ReleaseId| self.entries.values().any(|entry| entry.release.as_ref() == Some(id));
        claims.retain(|id, _| releases.contains_key(id) || is_wanted(id));
        self.epoch += 1;
    }

    /// A release has no record any more. Says whether that is news.
    pub(super) fn forget_release(&mut self, id: &ReleaseId) -> bool {
        if self.other_user_of(id, "").is_none() {
            Arc::make_mut(&mut self.claims).remove(id);
        }
        self.releases.remove(id).is_some()
    }

    /// Records what a bundle's releases want on the way to `goal`. A goal that has been superseded changes nothing.
    pub(super) fn claim(&mut self, name: &str, goal: &str, claims: Vec<(ReleaseId, BTreeSet<ObjectKey>)>) {
        let Some(entry) = self.entries.get_mut(name).filter(|entry| entry.goal == goal) else { return };
        // Once a goal: a chart that makes up names claims something new with every attempt.
        if !std::mem::replace(&mut entry.has_claimed, true) {
            self.epoch += 1;
        }
        Arc::make_mut(&mut self.claims).extend(claims);
    }

    /// Records a bundle's state, and says whether that is news.
    pub(super) fn set_state(&mut self, name: &str, goal: &str, state: State) -> bool {
        let entry = self.entries.get_mut(name).filter(|entry| entry.goal == goal);
        entry.is_some_and(|entry| entry.state.replace(state) != Some(state))
    }

    /// Another bundle that is to have this release.
    pub(super) fn other_user_of(&self, release: &ReleaseId, name: &str) -> Option<&str> {
        self.others(name).find(|(_, entry)| entry.release.as_ref() == Some(release)).map(|(other, _)| other)
    }

    /// The deployments of other bundles, but for those that are to be removed.
    pub(super) fn other_deployments<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a BundleDeployment> {
        self.others(name).filter(|(_, entry)| entry.release.is_some()).map(|(_, entry)| &*entry.deployment)
    }

    pub(super) fn is_claimed(&self, object: &ObjectKey) -> bool {
        self.claims.values().any(|claims| claims.contains(object))
    }

    /// The releases that run with no BundleDeployment, and their bundles.
    pub(super) fn orphans(&self) -> BTreeMap<ReleaseId, String> {
        let is_orphan = |id, owner: &Owner| match self.entries.get(&owner.bundle) {
            Some(entry) => entry.deployment.uid().as_ref() != Some(&owner.uid) && entry.state.is_some(),
            None => true,
        } && self.other_user_of(id, "").is_none();
        let orphans = self.releases.iter().filter(|(id, owner)| self.is_listed && is_orphan(id, owner));
        orphans.map(|(id, owner)| (id.clone(), owner.bundle.clone())).collect()
    }

    /// What keeps a bundle from deleting what it dropped: a bundle that may have gained it, and has not said so yet.
    pub(super) fn hold_on_deletes(&self, name: &str, now: Instant) -> Option<Hold> {
        let own = self.entries.get(name)?;
        let unknown = self.others(name).find(|(_, other)| {
            let from_same_commit = other.is_kin(own) && !own.deployment.label(labels::REPO_NAME).is_empty();
            let is_unknown = other.release.is_some() && !other.has_claimed;
            (is_unknown && other.state.is_none()) || (from_same_commit && (is_unknown || other.is_held_back()))
        });
        let waits_for =
            |(other, _)| Hold::Bundle(format!("waiting until the newest revision of bundle {other} has rendered"));
        let marks = [own.deployment.labels(), own.deployment.annotations()];
        let is_partial = own.release.is_some() && marks.iter().any(|marks| marks.contains_key(labels::INCOMPLETE));
        let partial = is_partial.then(|| Hold::Bundle("waiting until the whole repository can be read".into()));
        self.quiet(own, now).or(unknown.map(waits_for)).or(partial)
    }

    /// What keeps a bundle from being uninstalled: the above, its successors, and dependents that are going too.
    pub(super) fn hold_on_removal(&self, name: &str, now: Instant) -> Option<Hold> {
        let own = self.entries.get(name)?;
        self.hold_on_deletes(name, now).or_else(|| {
            let (first, _) = self.others(name).filter(|(_, other)| other.is_kin(own)).find(|(other_name, other)| {
                let is_going = other.release.is_none();
                let needs_us = || other.needs(own) && self.path(name, other_name).is_none();
                other.state.is_none() && (!is_going || needs_us())
            })?;
            Some(Hold::Bundle(format!("waiting for bundle {first} to finish")))
        })
    }

    /// What keeps a bundle with `dependsOn` from deploying.
    pub(super) fn hold_on_deploy(&self, name: &str, now: Instant) -> Option<Hold> {
        let own = self.entries.get(name).filter(|own| !own.deployment.spec.depends_on.is_empty())?;
        let Some(unmet) = own.deployment.spec.depends_on.iter().find_map(|entry| self.unmet(own, entry)) else {
            // A dependency that is Ready now may be about to get its part of the same commit.
            return self.quiet(own, now);
        };
        Some(Hold::Bundle(match self.path(name, name) {
            Some(cycle) => crate::Error::Cycle(cycle).to_string(),
            None => unmet,
        }))
    }

    fn unmet(&self, own: &Entry, entry: &Dependency) -> Option<String> {
        let mut meant = self.entries.iter().filter(|(_, other)| own.means(entry, other)).peekable();
        if meant.peek().is_none() {
            return Some(format!("waiting for a dependency: {}", dependency::absent(entry)));
        }
        meant.find_map(|(name, other)| match other.state {
            _ if other.release.is_none() => Some(format!("waiting for bundle {name}, which is being removed")),
            Some(state) if dependency::accepts(entry, state) => None,
            state => Some(format!("waiting for bundle {name}, which is {}", state.unwrap_or(State::WaitApplied))),
        })
    }

    /// A chain of `dependsOn` from one bundle to another, both included.
    fn path(&self, from: &str, to: &str) -> Option<Vec<String>> {
        let (mut chains, mut seen) = (vec![vec![from]], BTreeSet::new());
        while let Some(chain) = chains.pop() {
            let last = self.entries.get(*chain.last()?)?;
            for (name, _) in self.entries.iter().filter(|(_, other)| last.needs(other)) {
                let longer = [&chain[..], &[name.as_str()]].concat();
                if name == to {
                    return Some(longer.into_iter().map(String::from).collect());
                }
                chains.extend(seen.insert(name).then_some(longer));
            }
        }
        None
    }

    fn quiet(&self, own: &Entry, now: Instant) -> Option<Hold> {
        let last = self.entries.values().filter(|other| other.is_kin(own)).map(|other| other.since).max()?;
        (now < last + QUIET).then_some(Hold::Quiet(last + QUIET))
    }

    fn others<'a>(&'a self, name: &str) -> impl Iterator<Item = (&'a str, &'a Entry)> {
        self.entries.iter().map(|(other, entry)| (other.as_str(), entry)).filter(move |(other, _)| *other != name)
    }
}

impl Entry {
    /// Whether both come from one GitRepo, or both from none.
    fn is_kin(&self, other: &Self) -> bool {
        [labels::BUNDLE_NAMESPACE, labels::REPO_NAME]
            .iter()
            .all(|key| self.deployment.label(key) == other.deployment.label(key))
    }

    /// A pause or a rollout keeps a newer revision from it, whose objects cannot be seen from here.
    fn is_held_back(&self) -> bool {
        let spec = &self.deployment.spec;
        self.release.is_some()
            && !spec.staged_deployment_id.is_empty()
            && spec.staged_deployment_id != spec.deployment_id
    }

    fn needs(&self, other: &Self) -> bool {
        self.deployment.spec.depends_on.iter().any(|entry| self.means(entry, other))
    }

    /// A name means a Bundle in the same namespace; a selector alone looks at every deployment of the cluster.
    fn means(&self, entry: &Dependency, other: &Self) -> bool {
        let namespace = |it: &Self| it.deployment.label(labels::BUNDLE_NAMESPACE).to_owned();
        dependency::means(entry, &other.deployment.name_any(), other.deployment.labels())
            && (entry.name.is_empty() || namespace(self) == namespace(other))
    }
}

#[cfg(test)]
mod tests;
