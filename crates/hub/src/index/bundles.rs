//! Bundles and their deployments, and the source that each bundle belongs to.

use std::collections::BTreeSet;
use std::sync::Arc;

use api::labels;
use jiff::Timestamp;

use super::Index;
use super::sources::SourceEntry;

use crate::id::{Id, Key, Kind};
use crate::model::definition::Definition;
use crate::model::deployment::{Observed, Shared, bundle_of, source_of};
use crate::model::rollout::Rollout;
use crate::model::targeting::Targeting;

#[derive(Default)]
pub(crate) struct BundleEntry {
    pub(crate) object: Option<Arc<api::Bundle>>,
    /// The digest of `object`.
    pub(crate) digest: String,
    /// When `object` last changed, other than in its status.
    pub(crate) changed_at: Timestamp,
    /// The deployments that it has or should have.
    pub(crate) deployments: BTreeSet<Key>,
    /// The source that the last reconcile found it to belong to.
    pub(crate) source: Option<Id>,
    /// The last reconcile set out to deploy it.
    pub(crate) deploying: bool,
    pub(crate) planned: Option<Planned>,
    /// Why the last reconcile failed.
    pub(crate) failure: Option<String>,
    /// Kept between reconciles.
    pub(crate) targeting: Option<Targeting>,
    /// What it was last deployed from, while it is being removed.
    pub(crate) last_definition: Option<Arc<Definition>>,
    shared: Shared,
}

/// What the last plan was made from, and what it left to do.
pub(crate) struct Planned {
    pub(crate) digest: String,
    /// The digest of its files.
    pub(crate) content: String,
    pub(crate) rollout: Rollout,
    /// Some cluster waits for another, or is on trial, so that a change in readiness calls for a new plan.
    pub(crate) rolling: bool,
}

impl BundleEntry {
    /// The Bundle is as the hub wrote it.
    pub(crate) fn is_sealed(&self) -> bool {
        self.object.as_ref().is_some_and(|object| labels::annotation(&object.metadata, labels::SEAL) == self.digest)
    }

    pub(super) fn is_rolling(&self) -> bool {
        self.planned.as_ref().is_some_and(|planned| planned.rolling)
    }

    /// The name is taken, by another source or by a hand-written Bundle.
    pub(crate) fn is_foreign_to(&self, source: &Id) -> bool {
        self.object.is_some() && self.source.as_ref() != Some(source)
    }
}

impl Index {
    pub(super) fn apply_bundle(&mut self, key: &Key, mut object: Option<(Arc<api::Bundle>, String)>, now: Timestamp) {
        if let Some((fleets, _)) = object.as_mut().filter(|(it, _)| self.ownership.is_fleets_bundle(&it.metadata)) {
            // Only the name matters, and the spec holds all its files.
            Arc::make_mut(fleets).spec = api::BundleSpec::default();
        }
        let entry = self.bundles.entry(key.clone()).or_default();
        let standing = |entry: &BundleEntry| {
            let metadata = entry.object.as_ref().map(|object| &object.metadata);
            let life = metadata.map(|metadata| (metadata.deletion_timestamp.is_some(), metadata.finalizers.clone()));
            (entry.digest.clone(), entry.is_sealed(), life)
        };
        let before = standing(entry);
        (entry.object, entry.digest) = object.map_or((None, String::new()), |(object, digest)| (Some(object), digest));
        if standing(entry) != before {
            entry.changed_at = now;
            self.due.insert(Kind::Bundle.id(key));
        }
        self.stale.insert(Kind::Bundle.id(key));
    }

    pub(super) fn apply_deployment(&mut self, key: &Key, object: Option<api::BundleDeployment>, now: Timestamp) {
        let awaits = object.as_ref().is_some_and(|it| self.ownership.serves(&it.metadata) && it.awaits_delivery());
        let has_begun_to_await = self.set_awaiting_delivery(key, awaits);
        let deployment = self.deployments.entry(key.clone()).or_default();
        let old = deployment.observed.take();
        deployment.observed = object.map(|object| {
            let shared = &mut self.bundles.entry(bundle_of(&object)).or_default().shared;
            Box::new(Observed::new(object, old.as_deref(), shared, now))
        });
        let (old, new) = (old.as_deref(), deployment.observed.as_deref());
        let standing = |it: &Observed| {
            let to_delete = (it.is_removed() || it.terminating.is_some()).then_some(it.version);
            (it.fingerprint, to_delete, it.least_sequence, it.is_superseded, it.removed_since)
        };
        let availability = |observed: &Observed| observed.available_since;
        if let Some(bundle) = deployment.bundle().or(old.map(|old| &old.bundle)) {
            let is_rolling = self.bundles.get(bundle).is_some_and(BundleEntry::is_rolling);
            let unblocks = is_rolling && old.map(availability) != new.map(availability);
            if unblocks || old.map(standing) != new.map(standing) {
                self.due.insert(Kind::Bundle.id(bundle));
            }
        }
        // Deliveries are planned over all of a cluster's deployments, so a mere report must not call for that.
        let as_delivered = |it: &Observed| {
            (it.fingerprint, it.delivery.clone(), it.terminating.is_some(), awaits && it.applied_since.is_some())
        };
        let is_news = has_begun_to_await || old.map(as_delivered) != new.map(as_delivered);
        if is_news && self.awaiting_delivery.contains_key(&key.namespace) {
            self.due.insert(Kind::Namespace.named("", &key.namespace));
        }
        // What a pulling agent may read on the hub follows from these.
        let copies =
            |it: Option<&Observed>| it.map(|it| it.live.options.downstream_resources.clone()).unwrap_or_default();
        if copies(old) != copies(new) {
            self.due.extend(self.cluster_by_namespace.get(&key.namespace).map(|cluster| Kind::Cluster.id(cluster)));
        }
        self.recount(key);
    }

    /// The existing source that a bundle is known to have come from.
    ///
    /// Any one record of that may have been lost or edited, so each is asked in turn.
    pub(crate) fn owning_source(&self, key: &Key) -> Option<Id> {
        let entry = self.bundles.get(key).filter(|entry| !self.is_fleets_bundle(entry))?;
        let exists = |source: &Id| self.sources.contains_key(source);
        let stated = entry.object.as_ref().and_then(|object| source_of(&object.metadata, &key.namespace));
        let deployed = || {
            let observed = entry.deployments.iter().find_map(|deployment| {
                self.deployments.get(deployment)?.observed.as_ref().filter(|it| it.removal.is_none())
            });
            observed.and_then(|observed| observed.source.clone()).filter(exists)
        };
        stated.filter(exists).or_else(|| entry.source.clone().filter(exists)).or_else(deployed)
    }

    pub(crate) fn observed(&self, deployment: &Key) -> Option<&Observed> {
        self.deployments.get(deployment)?.observed.as_deref()
    }

    pub(crate) fn is_fleets_bundle(&self, entry: &BundleEntry) -> bool {
        entry.object.as_ref().is_some_and(|object| self.ownership.is_fleets_bundle(&object.metadata))
    }

    pub(crate) fn source_of(&self, bundle: &Key) -> Option<&SourceEntry> {
        self.sources.get(self.bundles.get(bundle)?.source.as_ref()?)
    }

    /// Says whether it has only now begun to await one.
    fn set_awaiting_delivery(&mut self, key: &Key, awaits: bool) -> bool {
        let awaiting = self.awaiting_delivery.entry(key.namespace.clone()).or_default();
        if awaits {
            return awaiting.insert(key.clone());
        }
        awaiting.remove(key);
        if awaiting.is_empty() {
            self.awaiting_delivery.remove(&key.namespace);
        }
        false
    }

    pub(super) fn wake_deliveries(&mut self) {
        self.due.extend(
            self.awaiting_delivery.keys().map(|deployment_namespace| Kind::Namespace.named("", deployment_namespace)),
        );
    }

    /// Records how a reconcile ended, and forgets a bundle of which nothing is left.
    pub(crate) fn conclude(&mut self, key: &Key, failure: Option<String>) {
        self.adopt(key);
        self.wake_deliveries();
        let Some(entry) = self.bundles.get_mut(key) else { return };
        entry.failure = failure;
        self.stale.extend(entry.source.iter().cloned().chain([Kind::Bundle.id(key)]));
        if entry.object.is_none() && entry.deployments.is_empty() && !entry.deploying {
            self.bundles.remove(key);
        }
    }
}
