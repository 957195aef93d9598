//! Beside a running Fleet, the hub is a guest.
//!
//! It reaches every cluster itself, keeps its deployments in namespaces that Fleet's agents do not watch, and keeps
//! what it would write on a Cluster in memory.

use std::sync::Arc;

use api::{ClusterStatus, ObjectMeta, labels};

use super::{BundleEntry, Index, Step};
use crate::id::Key;
use crate::server::Write;

/// The namespace in which a hub beside Fleet keeps a cluster's BundleDeployments.
pub fn guest_namespace(namespace: &str, cluster: &str) -> String {
    bundle::names::concat(&[labels::GUEST_SHARD, &bundle::names::cluster_namespace(namespace, cluster)])
}

impl Index {
    pub(crate) fn is_guest(&self) -> bool {
        self.shard == labels::GUEST_SHARD
    }

    /// The namespace for a cluster's deployments.
    pub(crate) fn home(&self, cluster: &Key) -> String {
        let name = if self.is_guest() { guest_namespace } else { bundle::names::cluster_namespace };
        name(&cluster.namespace, &cluster.name)
    }

    pub(crate) fn serves_cluster(&self, metadata: &ObjectMeta) -> bool {
        self.is_guest() || self.serves(metadata)
    }

    /// Judged by its place, since its labels may have been edited.
    pub(super) fn is_fleets_deployment(&self, key: &Key) -> bool {
        self.is_guest() && !key.namespace.starts_with(labels::GUEST_SHARD)
    }

    pub(crate) fn is_fleets_bundle(&self, entry: &BundleEntry) -> bool {
        self.is_guest() && entry.object.as_ref().is_some_and(|object| !self.serves(&object.metadata))
    }

    /// Stands in for a write of a Cluster's status.
    pub(crate) fn keep_cluster_status(&mut self, key: &Key, status: ClusterStatus) {
        let Some(entry) = self.clusters.get(key) else { return };
        let object = api::Cluster { status, ..api::Cluster::clone(&entry.object) };
        self.update_cluster(key, Some(Arc::new(object)));
    }

    /// Lets go of a bundle whose Bundle Fleet has taken back. No removal is ordered, so its workloads stay.
    pub(crate) fn handback(&self, bundle: &Key) -> Vec<Step> {
        let entry = self.bundles.get(bundle).filter(|entry| self.is_fleets_bundle(entry));
        let delete = |key: &Key| {
            let version = self.slots.get(key)?.observed.as_ref()?.version;
            Some(Step { key: key.clone(), revision: None, write: Some(Write::Delete(version)) })
        };
        entry.into_iter().flat_map(|entry| &entry.slots).filter_map(delete).collect()
    }
}
