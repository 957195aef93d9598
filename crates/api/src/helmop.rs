//! HelmOp: a chart to follow, with no git repository.

use crate::{BundleSpec, SourceStatus, StringMap, Time};

resource! {
    /// A chart in a Helm repository or a registry, deployed as one bundle.
    pub struct HelmOp("helmops", NamespaceResourceScope) {
        /// The chart, and where it goes.
        pub spec: HelmOpSpec,
        /// The version, and how its deployments are doing.
        pub status: HelmOpStatus,
    }
}

records! {
    /// The chart, and where it goes.
    pub struct HelmOpSpec [bundle: BundleSpec] {
        /// The bundle's labels.
        pub labels: StringMap,
        /// The Secret with credentials for the chart's repository.
        pub helm_secret_name: String,
        /// Accept any certificate from that repository.
        #[serde(rename = "insecureSkipTLSVerify")]
        pub insecure_skip_tls_verify: bool,
        /// How often to look for a newer version in range. Never unless set.
        pub polling_interval: String,
    }

    /// The version, and how its deployments are doing.
    pub struct HelmOpStatus [deployments: SourceStatus] {
        /// The chart's version in force.
        pub version: String,
        /// When polling last found a new version.
        pub last_polling_triggered: Option<Time>,
    }
}
