//! Schedule: when clusters may change.

use crate::{ClusterMatch, Conditions, Time};

resource! {
    /// A recurring window outside which some clusters are left alone.
    pub struct Schedule("schedules", NamespaceResourceScope) {
        /// The window and its clusters.
        pub spec: ScheduleSpec,
        /// Whether it is open.
        pub status: ScheduleStatus,
    }
}

records! {
    /// A window and its clusters.
    pub struct ScheduleSpec {
        /// When the window opens: a Quartz cron expression, seconds first.
        pub schedule: String,
        /// How long it stays open.
        pub duration: String,
        /// The expression's time zone. UTC unless set.
        pub location: String,
        /// The clusters.
        pub targets: ScheduleTargets,
    }

    /// The clusters that a Schedule covers.
    pub struct ScheduleTargets {
        /// Those that match any entry.
        pub clusters: Vec<ClusterMatch>,
    }

    /// Whether a window is open.
    pub struct ScheduleStatus {
        /// Ready.
        pub conditions: Conditions,
        /// It is open now.
        pub active: bool,
        /// When it opens next.
        pub next_start_time: Option<Time>,
        /// The clusters it covers.
        pub matching_clusters: Vec<String>,
    }
}
