//! Cluster and ClusterGroup.

use jiff::{SignedDuration, Timestamp};

use crate::{Condition, Conditions, LabelSelector, ResourceCounts, Summary, Time, Values};

resource! {
    /// A cluster to deploy to.
    pub struct Cluster("clusters", NamespaceResourceScope) {
        /// How to reach it.
        pub spec: ClusterSpec,
        /// When it was last seen, and how its deployments are doing.
        pub status: ClusterStatus,
    }
}

resource! {
    /// A name for some clusters.
    pub struct ClusterGroup("clustergroups", NamespaceResourceScope) {
        /// Which clusters.
        pub spec: ClusterGroupSpec,
        /// How they are doing.
        pub status: ClusterGroupStatus,
    }
}

records! {
    /// How to reach a cluster.
    pub struct ClusterSpec {
        /// Stage changes without deploying them.
        pub paused: bool,
        /// The Secret whose key `value` is the cluster's kubeconfig.
        pub kube_config_secret: String,
        /// That Secret's namespace. The Cluster's own unless set.
        pub kube_config_secret_namespace: String,
        /// What `${ }` templates see as .ClusterValues.
        #[schemars(schema_with = "crate::macros::any_map")]
        pub template_values: Values,
        /// The namespace, on the cluster, of the accounts that bundles deploy as.
        pub agent_namespace: String,
        /// Change it to restart the cluster's agent.
        pub redeploy_agent_generation: i64,
        /// Identifies the cluster when its agent registers.
        #[serde(rename = "clientID")]
        pub client_id: String,
        /// For an agent's pod.
        #[schemars(schema_with = "any_maps")]
        pub agent_env_vars: Vec<Values>,
        /// For an agent's pod.
        #[schemars(schema_with = "any_maps")]
        pub agent_tolerations: Vec<Values>,
        /// For an agent's pod.
        #[schemars(schema_with = "any_maps")]
        pub agent_pull_secrets: Vec<Values>,
        /// For an agent's pod.
        #[schemars(schema_with = "crate::macros::any_map")]
        pub agent_affinity: Values,
        /// For an agent's pod.
        #[schemars(schema_with = "crate::macros::any_map")]
        pub agent_resources: Values,
        /// For an agent's pod.
        #[schemars(schema_with = "crate::macros::any_map")]
        pub agent_scheduling_customization: Values,
        /// For an agent's pod.
        pub host_network: bool,
        /// For an agent's pod.
        #[serde(rename = "privateRepoURL")]
        pub private_repo_url: String,
    }

    /// When a cluster was last seen, and how its deployments are doing.
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub struct ClusterStatus {
        /// Ready and Processed.
        pub conditions: Conditions,
        /// The hub's namespace for this cluster's deployments.
        pub namespace: String,
        /// The last sign of life.
        pub agent: AgentStatus,
        /// Deployments by state.
        pub summary: Summary,
        /// Objects by state.
        pub resource_counts: ResourceCounts,
        /// GitRepos whose bundles are all ready here.
        pub ready_git_repos: Option<i64>,
        /// GitRepos with a bundle here.
        pub desired_ready_git_repos: Option<i64>,
        /// HelmOps that are ready here.
        pub ready_helm_ops: i64,
        /// HelmOps that deploy here.
        pub desired_ready_helm_ops: i64,
        /// A Schedule covers this cluster.
        pub scheduled: bool,
        /// That Schedule is open.
        pub active_schedule: bool,
        /// Text for tables.
        pub display: ClusterDisplay,
    }

    /// A cluster's last sign of life.
    pub struct AgentStatus {
        /// When the cluster last answered.
        pub last_seen: Option<Time>,
        /// The agent's namespace on the cluster.
        pub namespace: String,
    }

    /// A cluster in a table.
    pub struct ClusterDisplay {
        /// Ready deployments out of all.
        pub ready_bundles: String,
        /// The worst state, WaitCheckIn or Offline; empty when all is ready.
        pub state: String,
    }

    /// Which clusters belong to a group.
    pub struct ClusterGroupSpec {
        /// Selects them by their labels. Without it the group is empty.
        pub selector: Option<LabelSelector>,
    }

    /// How a group's clusters are doing.
    pub struct ClusterGroupStatus {
        /// Ready and Processed.
        pub conditions: Conditions,
        /// All members.
        pub cluster_count: Option<i64>,
        /// Members that are not ready.
        pub non_ready_cluster_count: Option<i64>,
        /// The first ten of those.
        pub non_ready_clusters: Vec<String>,
        /// Deployments by state.
        pub summary: Summary,
        /// Objects by state.
        pub resource_counts: ResourceCounts,
        /// Text for tables.
        pub display: ClusterGroupDisplay,
    }

    /// A group in a table.
    pub struct ClusterGroupDisplay {
        /// Ready members out of all.
        pub ready_clusters: String,
        /// Ready deployments out of all.
        pub ready_bundles: String,
        /// The worst state; empty when all is ready.
        pub state: String,
    }
}

impl Cluster {
    /// How far `lastSeen` may fall behind on a cluster that answers.
    pub const HEARTBEAT: SignedDuration = SignedDuration::from_secs(60);
    /// The same while its condition `Connected` has the reason `HeartbeatInLease`.
    pub const SELDOM_HEARTBEAT: SignedDuration = SignedDuration::from_secs(300);
    /// After this long without a heartbeat, either the cluster or the hub is away.
    pub const OFFLINE_AFTER: SignedDuration = SignedDuration::from_secs(180);

    /// Whether what its deployments report may be out of date. This holds even if no hub is left to say so.
    pub fn is_offline(&self, now: Timestamp) -> bool {
        let is_silent = |seen: &Time| now.duration_since(seen.0) > self.longest_silence();
        self.outage().is_some() || self.status.agent.last_seen.as_ref().is_some_and(is_silent)
    }

    /// For how long `lastSeen` vouches for it.
    pub fn longest_silence(&self) -> SignedDuration {
        match self.status.conditions.get(Condition::CONNECTED).map(Condition::reason) {
            Some(crate::Reason::HeartbeatInLease) => Self::SELDOM_HEARTBEAT + Self::OFFLINE_AFTER,
            _ => Self::OFFLINE_AFTER,
        }
    }

    /// Its latest heartbeat.
    pub fn last_seen(&self) -> Option<Timestamp> {
        self.status.agent.last_seen.as_ref().map(|time| time.0)
    }

    /// Why the hub cannot reach it. A cluster that has yet to check in has no reports to doubt.
    pub fn outage(&self) -> Option<&Condition> {
        self.status
            .conditions
            .failing(Condition::CONNECTED)
            .filter(|condition| condition.reason() != crate::Reason::WaitCheckIn)
    }
}

fn any_maps(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": "array", "items": crate::macros::any_map(generator) })
}
