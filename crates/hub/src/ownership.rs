//! What is this hub's to read, write and delete. All that differs beside a running Fleet is decided here.

use api::{ObjectMeta, StringMap, labels};
use k8s_openapi::api::core::v1::Namespace;

use crate::id::Key;
use crate::kubeconfig::Route;

/// The namespace in which a hub beside Fleet keeps a cluster's BundleDeployments.
pub fn namespace_beside_fleet(namespace: &str, cluster: &str) -> String {
    bundle::names::concat(&[labels::BESIDE_FLEET_SHARD, &bundle::names::cluster_namespace(namespace, cluster)])
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Ownership {
    /// The resources that have no shard label.
    #[default]
    DefaultShard,
    Shard(String),
    /// The shard `moorline`. The CRDs, the Clusters, their agents and all other shards are Fleet's.
    BesideFleet,
}

impl Ownership {
    pub(crate) fn of_shard(shard: &str) -> Self {
        match shard {
            "" => Self::DefaultShard,
            labels::BESIDE_FLEET_SHARD => Self::BesideFleet,
            _ => Self::Shard(shard.into()),
        }
    }

    /// That of the hub which serves an object with these labels.
    pub(crate) fn of_labels(all: &StringMap) -> Self {
        Self::of_shard(all.get(labels::SHARD).map_or("", String::as_str))
    }

    fn shard(&self) -> &str {
        match self {
            Self::DefaultShard => "",
            Self::Shard(shard) => shard,
            Self::BesideFleet => labels::BESIDE_FLEET_SHARD,
        }
    }

    /// Whether an object belongs to this hub's shard. Every shard indexes everything, for the totals' sake.
    pub(crate) fn serves(&self, metadata: &ObjectMeta) -> bool {
        labels::get(metadata, labels::SHARD) == self.shard()
    }

    /// Beside Fleet, the hub reaches every cluster itself.
    pub(crate) fn serves_cluster(&self, metadata: &ObjectMeta) -> bool {
        *self == Self::BesideFleet || self.serves(metadata)
    }

    /// Fleet has no Notifiers, so beside it they need no shard label.
    pub(crate) fn serves_notifier(&self, metadata: &ObjectMeta) -> bool {
        self.serves_cluster(metadata)
    }

    /// A CRD that the hub installed would stand in the way of Fleet's next upgrade.
    pub(crate) fn installs_crds(&self) -> bool {
        *self != Self::BesideFleet
    }

    /// Otherwise what the hub would write on a Cluster is kept in memory.
    pub(crate) fn writes_clusters(&self) -> bool {
        *self != Self::BesideFleet
    }

    pub(crate) fn registers_agents(&self) -> bool {
        *self != Self::BesideFleet
    }

    /// Whether it is for the hub to reach this cluster, and not for an agent to dial in.
    pub(crate) fn reaches(&self, cluster: &api::Cluster) -> bool {
        !self.registers_agents() || !Route::is_agent(cluster)
    }

    /// Replicas tell each other of a cluster through its status, so where they cannot write that, one does everything.
    pub(crate) fn shares_work(&self) -> bool {
        self.writes_clusters()
    }

    /// A retry that Fleet has queued under a Bundle's name stops at a `valuesHash` that is not its own. Without one, it
    /// would deploy a bundle with no files.
    pub(crate) fn always_stores_values(&self) -> bool {
        *self == Self::BesideFleet
    }

    pub(crate) fn is_fleets_bundle(&self, metadata: &ObjectMeta) -> bool {
        *self == Self::BesideFleet && !self.serves(metadata)
    }

    /// Judged by its place, since its labels may have been edited.
    pub(crate) fn is_fleets_deployment(&self, key: &Key) -> bool {
        *self == Self::BesideFleet && !key.namespace.starts_with(labels::BESIDE_FLEET_SHARD)
    }

    /// The namespace for a cluster's deployments. Beside Fleet, it is one that Fleet's agents do not watch.
    pub(crate) fn cluster_namespace(&self, cluster: &Key) -> String {
        let name = if *self == Self::BesideFleet { namespace_beside_fleet } else { bundle::names::cluster_namespace };
        name(&cluster.namespace, &cluster.name)
    }

    /// Fleet's controllers act on a namespace that has the usual marks, so beside Fleet it has none of them.
    pub(crate) fn new_cluster_namespace(&self, cluster: &Key) -> Namespace {
        let mut metadata = ObjectMeta { name: Some(self.cluster_namespace(cluster)), ..ObjectMeta::default() };
        if *self == Self::BesideFleet {
            metadata.labels = Some([(labels::SHARD.into(), self.shard().into())].into());
        } else {
            let marks = [(labels::CLUSTER, &cluster.name), (labels::CLUSTER_NAMESPACE, &cluster.namespace)];
            metadata.annotations = Some(marks.map(|(key, value)| (key.into(), value.to_string())).into());
            metadata.labels = Some([(labels::MANAGED.into(), "true".into())].into());
        }
        Namespace { metadata, ..Namespace::default() }
    }

    /// Labels a part of the content store. Fleet deletes a Content of its own shard when it finds no deployment for it.
    pub(crate) fn mark_part(&self, metadata: &mut ObjectMeta) {
        if *self == Self::BesideFleet {
            metadata.labels.get_or_insert_default().insert(labels::SHARD.into(), self.shard().into());
        }
    }

    /// Whether this hub deletes a part once nothing points at it. Every shard knows every pointer, so the default one
    /// collects for all. Beside Fleet, the hub knows and collects only its own.
    pub(crate) fn collects(&self, part: &ObjectMeta) -> bool {
        match self {
            Self::DefaultShard => true,
            Self::Shard(_) => false,
            Self::BesideFleet => self.serves(part),
        }
    }
}
