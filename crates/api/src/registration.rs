//! ClusterRegistrationToken and ClusterRegistration: how a cluster whose agent dials in comes to the hub.

use crate::{StringMap, Time};

resource! {
    /// Lets clusters join its namespace.
    pub struct ClusterRegistrationToken("clusterregistrationtokens", NamespaceResourceScope) {
        /// For how long.
        pub spec: RegistrationTokenSpec,
        /// Where the token is.
        pub status: RegistrationTokenStatus,
    }
}

resource! {
    /// An agent's request to join, and the hub's answer.
    pub struct ClusterRegistration("clusterregistrations", NamespaceResourceScope) {
        /// Who asks.
        pub spec: RegistrationSpec,
        /// The answer.
        pub status: RegistrationStatus,
    }
}

records! {
    /// How long a token lasts.
    pub struct RegistrationTokenSpec {
        /// The time from its creation to its deletion, such as 24h. Without it, or with 0s, it does not expire.
        pub ttl: String,
    }

    /// Where a token is.
    pub struct RegistrationTokenStatus {
        /// When it will be deleted.
        pub expires: Option<Time>,
        /// The Secret whose key `values` holds what `moorline join` needs.
        pub secret_name: String,
    }

    /// An agent that asks to join.
    pub struct RegistrationSpec {
        /// Tells its cluster from all others.
        #[serde(rename = "clientID")]
        pub client_id: String,
        /// Its public key, to which the hub encrypts its credentials.
        pub client_random: String,
        /// The labels of its Cluster, if that has to be created.
        pub cluster_labels: StringMap,
    }

    /// The answer to an agent.
    pub struct RegistrationStatus {
        /// Its Cluster.
        pub cluster_name: String,
        /// Its credentials have been issued.
        pub granted: bool,
    }
}

impl ClusterRegistration {
    /// The annotation with the agent's credentials, encrypted. It is the hub's word only once `granted` is set.
    pub const GRANT: &str = "moorline.dev/grant";
    /// The annotation that says why a request is not granted.
    pub const REFUSAL: &str = "moorline.dev/refusal";
    /// The annotation on a Cluster with the public key of the one agent that may serve it.
    pub const AGENT_KEY: &str = "moorline.dev/agent-key";
}
