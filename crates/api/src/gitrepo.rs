//! GitRepo: a repository to follow.

use std::collections::BTreeMap;

use crate::{ByteString, ClusterMatch, Conditions, CorrectDrift, ObjectRef, ResourceCounts, Summary, Time};

resource! {
    /// A git repository whose bundles are deployed.
    pub struct GitRepo("gitrepos", NamespaceResourceScope) {
        /// What to follow, and where it goes.
        pub spec: GitRepoSpec,
        /// The commit, and how its deployments are doing.
        pub status: GitRepoStatus,
    }
}

records! {
    /// What to follow, and where it goes.
    pub struct GitRepoSpec {
        /// The repository's URL.
        pub repo: String,
        /// The branch to follow. master unless set.
        pub branch: String,
        /// A commit or tag to stay at, in place of a branch.
        pub revision: String,
        /// Directories to search for bundles; globs are allowed. The root unless set.
        pub paths: Vec<String>,
        /// The bundles, listed one by one in place of `paths`.
        pub bundles: Vec<BundlePath>,
        /// The clusters to deploy to. The group named default unless set.
        pub targets: Vec<ClusterMatch>,
        /// The namespace forced on every object.
        pub target_namespace: String,
        /// The account to deploy as.
        pub service_account: String,
        /// Stage changes without deploying them.
        pub paused: bool,
        /// How often to look for a new commit. 15s unless set.
        pub polling_interval: String,
        /// Look for a new commit only when a webhook or a change to this resource says so.
        pub disable_polling: bool,
        /// Change it to fetch, render and apply again.
        pub force_sync_generation: i64,
        /// Leave the objects in place when a bundle is removed.
        pub keep_resources: bool,
        /// Delete the release's namespace when a bundle is removed.
        pub delete_namespace: bool,
        /// Whether to undo drift.
        pub correct_drift: Option<CorrectDrift>,
        /// The Secret with credentials for git. gitcredential, if there is one, unless set.
        pub client_secret_name: String,
        /// Certificates to trust, in PEM.
        #[schemars(with = "Option<String>", extend("format" = "byte"))]
        pub ca_bundle: ByteString,
        /// Accept any certificate from the git server.
        #[serde(rename = "insecureSkipTLSVerify")]
        pub insecure_skip_tls_verify: bool,
        /// The Secret with credentials for chart repositories.
        pub helm_secret_name: String,
        /// The Secret with credentials for chart repositories, bundle by bundle.
        pub helm_secret_name_for_paths: String,
        /// Chart credentials go only to URLs whose start matches this.
        #[serde(rename = "helmRepoURLRegex")]
        pub helm_repo_url_regex: String,
        /// The Secret that authenticates push webhooks.
        pub webhook_secret: String,
        /// Not supported: bundles are stored in the cluster.
        pub oci_registry_secret: String,
        /// Not supported: images are not scanned.
        pub image_scan_interval: String,
        /// Not supported: images are not scanned.
        pub image_scan_commit: ImageScanCommit,
    }

    /// One bundle of a repository.
    pub struct BundlePath {
        /// Its directory.
        pub base: String,
        /// The file that acts as its fleet.yaml, relative to `base`.
        pub options: String,
    }

    /// How Fleet commits the result of an image scan.
    pub struct ImageScanCommit {
        /// The author's name.
        pub author_name: String,
        /// The author's address.
        pub author_email: String,
        /// The message.
        pub message_template: String,
    }

    /// The commit, and how its deployments are doing.
    pub struct GitRepoStatus [deployments: SourceStatus] {
        /// The commit whose bundles are in force.
        pub commit: String,
        /// The newest commit seen.
        pub polling_commit: String,
        /// The commit that a webhook last announced.
        pub webhook_commit: String,
        /// When polling last found a new commit.
        pub last_polling_triggered: Option<Time>,
        /// When a webhook last arrived.
        pub last_webhook_time: Option<Time>,
        /// Current, InProgress or Failed.
        pub git_job_status: String,
        /// The generation last acted on.
        pub observed_generation: i64,
        /// The `forceSyncGeneration` last acted on.
        pub update_generation: i64,
        /// Written by Fleet only.
        pub last_synced_image_scan_time: Option<Time>,
    }

    /// How the deployments of a source's bundles are doing.
    pub struct SourceStatus {
        /// Ready, and the steps that lead to it.
        pub conditions: Conditions,
        /// Clusters on which every bundle is ready.
        pub ready_clusters: Option<i64>,
        /// Clusters with any of the bundles.
        pub desired_ready_clusters: Option<i64>,
        /// Deployments by state.
        pub summary: Summary,
        /// Text for tables.
        pub display: SourceDisplay,
        /// Objects by state.
        pub resource_counts: ResourceCounts,
        /// Objects by state, for each cluster.
        pub per_cluster_resource_counts: BTreeMap<String, ResourceCounts>,
        /// The objects.
        pub resources: Vec<SourceResource>,
    }

    /// A source in a table.
    pub struct SourceDisplay {
        /// Ready deployments out of all.
        pub ready_bundle_deployments: String,
        /// The worst state; empty when all is ready.
        pub state: String,
        /// Why.
        pub message: String,
        /// The source itself has failed.
        pub error: bool,
    }

    /// One object across the clusters.
    pub struct SourceResource [object: ObjectRef] {
        /// Its namespace and name.
        pub id: String,
        /// Its group and kind.
        #[serde(rename = "type")]
        pub type_name: String,
        /// Its worst state.
        pub state: String,
        /// Why.
        pub message: String,
        /// It has failed somewhere.
        pub error: bool,
        /// It is on its way somewhere.
        pub transitioning: bool,
        /// Some cluster did not report on every object.
        pub incomplete_state: bool,
        /// The clusters by the object's state there. Fleet's CRD requires it.
        pub per_cluster_state: Option<PerClusterState>,
    }

    /// Clusters by the state of one object.
    pub struct PerClusterState {
        /// It is ready.
        pub ready: Vec<String>,
        /// It is not ready.
        pub not_ready: Vec<String>,
        /// It has not been applied.
        pub wait_applied: Vec<String>,
        /// It has drifted.
        pub modified: Vec<String>,
        /// It is absent.
        pub missing: Vec<String>,
        /// It is no longer wanted.
        pub orphaned: Vec<String>,
        /// The cluster has no deployment yet.
        pub pending: Vec<String>,
        /// Nobody can see.
        pub unknown: Vec<String>,
    }
}
