//! Tells a deployment when its cluster has been given all the bundles of a commit, or which it lacks.
//!
//! A commit reaches a cluster as one write for each bundle, and a rollout may keep some of them back for hours. An agent
//! must not delete an object that may have moved to such a bundle, nor judge a dependency by its old revision. So a
//! deployment that is about to do either [awaits](api::BundleDeployment::awaits_delivery) the hub's word. That comes once
//! no write for the cluster is under way, and lists the bundles that are late for a lasting reason.
//!
//! A wrong branch or a mistyped label takes away the bundle that an object was on its way to, and then nothing seems to be
//! late. So the word also lists the bundles whose removal the brake holds, or has yet to judge.

use std::collections::BTreeMap;
use std::time::Duration;

use api::{Brake, Delivery, Departure, Outstanding};
use jiff::Timestamp;

use super::{Change, Plan, Step};
use crate::explain::{Late, Obstacle, Wait};
use crate::id::{Id, Key, within};
use crate::index::{BundleEntry, DeploymentEntry, Index, SourceEntry};
use crate::model::after;
use crate::model::deployment::Observed;

/// Bundles with no source have no commit. Those that are written within this time of each other count as one change.
const SAME_CHANGE: Duration = Duration::from_secs(2);
/// Most changes wake a cluster's deliveries at once. This is for the rest, such as the passing of time.
const RECHECK: Duration = Duration::from_millis(500);
/// One would do, since any of them postpones a deletion. More tell people more.
const MAX_LISTED: usize = 3;

/// How far one bundle's part of a commit has come on one cluster.
enum Arrival {
    /// The cluster has it, or is not to have it.
    Delivered,
    /// The hub is about to write it.
    UnderWay,
    Late(Late),
    /// It is to be removed, has no order yet, and may depend on another bundle that is being removed.
    Leaving,
    /// It has been dropped, or has lost the cluster, in what may be a slip.
    Doubted,
    /// It has a Bundle, and is not in the scan, which is incomplete.
    Missed,
}

/// The bundles of one source on one cluster.
#[derive(Default)]
struct Commit {
    given: String,
    late: Vec<Outstanding>,
    leaving: Vec<Outstanding>,
    /// Those of which the hub is unsure. They count for their own deployments too.
    doubted: Vec<Outstanding>,
}

impl Commit {
    fn delivery_for(&self, observed: &Observed) -> Delivery {
        let is_own = |it: &&Outstanding| match it {
            Outstanding::Bundle { name, .. } | Outstanding::Removal { name } => *name == *observed.bundle.name,
            Outstanding::Scan => false,
        };
        let leaving = self.leaving.iter().take_while(|_| observed.removal.is_some());
        let others = self.late.iter().chain(leaving).filter(|it| !is_own(it));
        let doubted = self.doubted.iter().take_while(|_| !observed.has_removal_approval());
        let outstanding = others.chain(doubted).take(MAX_LISTED).cloned().collect();
        Delivery { occasion: observed.occasion(), given: self.given.clone(), outstanding }
    }
}

impl Index {
    /// The writes that the waiting deployments of one cluster's namespace are owed.
    pub(crate) fn plan_deliveries(&mut self, deployment_namespace: &str, now: Timestamp) -> Plan {
        let mut by_origin = BTreeMap::<_, Vec<_>>::new();
        for key in self.awaiting_delivery.get(deployment_namespace).into_iter().flatten() {
            if let Some(observed) = self.observed(key).filter(|observed| self.has_its_labels(observed)) {
                let origin = (observed.bundle.namespace.clone(), observed.source.clone());
                by_origin.entry(origin).or_default().push(key.clone());
            }
        }
        by_origin.retain(|(namespace, _), _| self.share.has_namespace(namespace));
        let mut plan = Plan::default();
        for ((_, source), mut awaiting) in by_origin {
            // One that has never been applied has nothing to delete.
            let may_delete = |index: &Self, key: &Key| index.observed(key).is_some_and(|it| it.applied_since.is_some());
            if let Some((key, source)) = awaiting.iter().find(|key| may_delete(self, key)).zip(source)
                && self.poll_neighbours(key, &source, now)
            {
                plan.look_again(RECHECK);
                awaiting.retain(|key| !may_delete(self, key));
            }
            self.deliver(&awaiting, now, &mut plan);
        }
        plan
    }

    /// These are of one source, on one cluster.
    fn deliver(&self, awaiting: &[Key], now: Timestamp, plan: &mut Plan) {
        let mut awaiting = awaiting.iter().filter_map(|key| Some((key, self.observed(key)?))).peekable();
        let Some((key, observed)) = awaiting.peek() else { return };
        let Some(commit) = self.commit(key, observed, now) else { return plan.look_again(RECHECK) };
        for (key, observed) in awaiting {
            let delivery = commit.delivery_for(observed);
            if observed.delivery.as_deref() != Some(&delivery.to_annotation()) {
                plan.steps.push(Step::new(key, Change::Deliver(delivery)));
            }
        }
    }

    /// Only its labels tell the hub and its agent which bundles a deployment goes with.
    fn has_its_labels(&self, observed: &Observed) -> bool {
        let needs_no_source = || observed.removal.is_some() || self.owning_source(&observed.bundle).is_none();
        !observed.bundle.namespace.is_empty() && (observed.source.is_some() || needs_no_source())
    }

    /// What the cluster of this deployment lacks of its source's bundles; `None` while some are under way.
    fn commit(&self, key: &Key, observed: &Observed, now: Timestamp) -> Option<Commit> {
        let source = observed.source.as_ref().and_then(|id| self.sources.get_key_value(id));
        if let Some((_, source)) = source.filter(|(_, it)| it.current_scan().is_none() && !it.object.is_deleted()) {
            let has_failed = source.attempted && source.progress.generation == source.object.generation();
            return has_failed.then(|| Commit { late: vec![Outstanding::Scan], ..Commit::default() });
        }
        let parts = match source {
            Some((id, source)) => self.parts_of_source(&key.namespace, id, source),
            None => self.parts_without_source(&key.namespace, observed, now),
        };
        let deployed =
            within(&self.deployments, &key.namespace).filter_map(|(_, deployment)| deployment.observed.as_deref());
        let given = deployed.filter(|other| {
            (&other.bundle.namespace, &other.source) == (&observed.bundle.namespace, &observed.source)
                && other.removal.is_none()
                && other.terminating.is_none()
        });
        let given = Delivery::digest(given.map(|other| (&*other.bundle.name, &*other.live.id)));
        let mut commit = Commit { given, ..Commit::default() };
        for (name, arrival) in parts {
            let outstanding = |late: Late| Outstanding::Bundle { name: name.to_owned(), reason: late.to_string() };
            match arrival {
                Arrival::Delivered => {}
                Arrival::UnderWay => return None,
                Arrival::Late(reason) => commit.late.push(outstanding(reason)),
                Arrival::Leaving => commit.leaving.push(Outstanding::Removal { name: name.to_owned() }),
                Arrival::Missed => commit.doubted.push(outstanding(Late::Unreadable)),
                Arrival::Doubted => commit.doubted.push(Outstanding::Removal { name: name.to_owned() }),
            }
        }
        Some(commit)
    }

    pub(super) fn has_parts_under_way(&self, deployment_namespace: &str, id: &Id, source: &SourceEntry) -> bool {
        self.parts_of_source(deployment_namespace, id, source).iter().any(|(_, it)| matches!(it, Arrival::UnderWay))
    }

    fn parts_of_source<'a>(
        &'a self,
        deployment_namespace: &'a str,
        id: &'a Id,
        source: &'a SourceEntry,
    ) -> Vec<(&'a str, Arrival)> {
        let scan = source.scan.as_ref().filter(|_| !source.object.is_deleted());
        let scanned = scan.into_iter().flat_map(|scan| &scan.bundles).map(|(name, definition)| {
            let arrival = match self.bundles.get(&id.key.sibling(name)) {
                None => Arrival::UnderWay,
                Some(entry) if entry.is_foreign_to(id) => Arrival::Late(Late::NameTaken),
                Some(entry) => self.arrival(deployment_namespace, &id.key.sibling(name), entry, &definition.digest),
            };
            (name.as_str(), arrival)
        });
        // A scan with a mistake may have missed the bundle that an object is on its way to.
        let is_missed = |key: &Key| scan.is_some_and(|scan| !scan.complete && !scan.bundles.contains_key(&*key.name));
        let missed = within(&self.bundles, &id.key.namespace)
            .filter(|(key, entry)| {
                is_missed(key) && entry.object.is_some() && self.owning_source(key).as_ref() == Some(id)
            })
            .map(|(key, _)| (&*key.name, Arrival::Missed));
        let deployed = within(&self.deployments, deployment_namespace)
            .filter_map(|(key, deployment)| Some((key, deployment, deployment.observed.as_ref()?)));
        let leaving = deployed.filter(|(key, deployment, observed)| {
            let is_unwanted =
                source.object.is_deleted() || source.has_dropped(&key.name) || deployment.leaving.is_some();
            observed.source.as_ref() == Some(id)
                && observed.has_dependencies
                && observed.removal.is_none()
                && is_unwanted
        });
        let doubted =
            within(&self.deployments, deployment_namespace).filter(|(key, it)| is_doubted(&key.name, it, id, source));
        let leaving = leaving.map(|(key, ..)| (&*key.name, Arrival::Leaving));
        scanned.chain(missed).chain(leaving).chain(doubted.map(|(key, _)| (&*key.name, Arrival::Doubted))).collect()
    }

    /// `moorline apply` labels its Bundles with a repository. Without that, one's trouble is nothing to another.
    fn parts_without_source<'a>(
        &'a self,
        deployment_namespace: &str,
        of: &'a Observed,
        now: Timestamp,
    ) -> Vec<(&'a str, Arrival)> {
        let part = |(key, entry): (&'a Key, &'a BundleEntry)| {
            let metadata = &entry.object.as_ref()?.metadata;
            let is_sibling = crate::model::deployment::source_of(metadata, &key.namespace) == of.source;
            let arrival = match self.arrival(deployment_namespace, key, entry, &entry.digest) {
                _ if !is_sibling || !self.ownership.serves(metadata) => return None,
                _ if now < after(entry.changed_at, SAME_CHANGE) => Arrival::UnderWay,
                _ if metadata.deletion_timestamp.is_some() => Arrival::Delivered,
                Arrival::Late(_) if of.source.is_none() => Arrival::Delivered,
                arrival => arrival,
            };
            Some((&*key.name, arrival))
        };
        within(&self.bundles, &of.bundle.namespace).filter_map(part).collect()
    }

    /// `digest` is that of the bundle's newest definition.
    fn arrival(&self, deployment_namespace: &str, bundle: &Key, entry: &BundleEntry, digest: &str) -> Arrival {
        let unwritten = || match entry.failure {
            Some(_) => Arrival::Late(Late::BundleFails),
            None => Arrival::UnderWay,
        };
        let key = Key::new(deployment_namespace, &bundle.name);
        let Some((cluster_key, cluster)) = self.cluster_of(&key) else { return Arrival::UnderWay };
        let is_planned = entry.planned.as_ref().is_some_and(|planned| planned.digest == digest)
            && entry.targeting.as_ref().is_some_and(|targeting| match targeting.view_of(cluster_key) {
                Some(view) => std::sync::Arc::ptr_eq(view, &cluster.view),
                None => cluster_key.namespace != bundle.namespace,
            });
        if !is_planned {
            return unwritten();
        }
        let deployment = self.deployments.get(&key).filter(|deployment| deployment.bundle() == Some(bundle));
        let Some((want, observed)) =
            deployment.and_then(|deployment| Some((deployment.want.as_ref()?, deployment.observed.as_deref())))
        else {
            return Arrival::Delivered;
        };
        let has_heard = observed.is_none_or(|observed| observed.staged != observed.live.id);
        let has = |it: &Observed, revision: &str| {
            *it.live.id == *revision && it.removal.is_none() && it.bundle == *bundle && self.has_its_labels(it)
        };
        match (&want.outcome, &want.hold) {
            (Err(_), _) => Arrival::Late(Late::TargetingFails),
            (Ok(revision), _) if observed.is_some_and(|it| has(it, &revision.id)) => Arrival::Delivered,
            (Ok(_), Some(hold)) if has_heard => Arrival::Late(Late::Waits(Wait::clone(hold))),
            (Ok(_), _) => unwritten(),
        }
    }
}

/// Whether a source's deployment is unwanted since a change that may be too much at once.
fn is_doubted(name: &str, deployment: &DeploymentEntry, id: &Id, source: &SourceEntry) -> bool {
    let is_running = |it: &Observed| it.source.as_ref() == Some(id) && it.removal.is_none();
    let is_undecided = deployment.leaving.as_ref().is_none_or(|leaving| match &leaving.obstacle {
        Obstacle::GracePeriod | Obstacle::FirstScan(_) | Obstacle::OtherBundles(_) => true,
        Obstacle::Held(brake) => matches!(brake, Brake::TooMany { .. } | Brake::EmptiesSource | Brake::EmptiesCluster),
        _ => false,
    });
    let is_dropped = !source.object.is_deleted() && source.has_dropped(name);
    let is_untargeted = deployment.leaving.as_ref().is_some_and(|it| it.departure == Some(Departure::Untargeted));
    deployment.observed.as_deref().is_some_and(is_running) && (is_dropped || is_untargeted) && is_undecided
}
