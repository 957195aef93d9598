//! What a namespace's tenants may deploy, and to whose clusters.

use crate::LabelSelector;

resource! {
    /// Lets this namespace's bundles target the clusters of other namespaces.
    pub struct BundleNamespaceMapping("bundlenamespacemappings", NamespaceResourceScope) {
        /// Which bundles. Required.
        pub bundle_selector: Option<LabelSelector>,
        /// Which namespaces. Required.
        pub namespace_selector: Option<LabelSelector>,
    }
}

resource! {
    /// Limits the GitRepos of its namespace. An empty list allows anything.
    pub struct GitRepoRestriction("gitreporestrictions", NamespaceResourceScope) {
        /// The account for GitRepos that name none.
        pub default_service_account: String,
        /// The accounts they may deploy as.
        pub allowed_service_accounts: Vec<String>,
        /// Regular expressions, one of which must occur in the repository's URL.
        pub allowed_repo_patterns: Vec<String>,
        /// The git Secret for GitRepos that name none.
        pub default_client_secret_name: String,
        /// The git Secrets they may use.
        pub allowed_client_secret_names: Vec<String>,
        /// The values that targetNamespace may take. Makes it mandatory.
        pub allowed_target_namespaces: Vec<String>,
        /// Selects the namespaces that targetNamespace may name. Makes it mandatory.
        pub allowed_target_namespace_selector: Option<LabelSelector>,
    }
}

resource! {
    /// Limits the GitRepos, HelmOps and Bundles of its namespace. An empty list allows anything.
    pub struct Policy("policies", NamespaceResourceScope) {
        /// Every deployment must name an account.
        pub require_service_account: bool,
        /// The accounts they may deploy as.
        pub allowed_service_accounts: Vec<String>,
        /// Deployments may create their release's namespace.
        pub allow_namespace_creation: bool,
        /// Limits for GitRepos.
        pub git_repo: GitRepoPolicy,
        /// Limits for HelmOps.
        pub helm_op: HelmOpPolicy,
    }
}

records! {
    /// Limits for GitRepos.
    pub struct GitRepoPolicy {
        /// The account for those that name none.
        pub default_service_account: String,
        /// The git Secret for those that name none.
        pub default_client_secret_name: String,
        /// The git Secrets they may use.
        pub allowed_client_secret_names: Vec<String>,
        /// Regular expressions, one of which must match the repository's whole URL.
        pub allowed_repo_patterns: Vec<String>,
    }

    /// Limits for HelmOps.
    pub struct HelmOpPolicy {
        /// The account for those that name none.
        pub default_service_account: String,
        /// The Helm Secret for those that name none.
        pub default_helm_secret_name: String,
        /// The Helm Secrets they may use.
        pub allowed_helm_secret_names: Vec<String>,
        /// Regular expressions, one of which must match the whole of helm.repo.
        pub allowed_helm_repo_patterns: Vec<String>,
        /// Regular expressions, one of which must match the whole of helm.chart.
        pub allowed_chart_patterns: Vec<String>,
    }
}
