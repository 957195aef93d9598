//! fleet.yaml.

use crate::{
    ClusterMatch, CustomizationMode, Dependency, Extensions, Options, RolloutStrategy, StringMap, Target, Values,
};

records! {
    /// The file that makes a directory a bundle.
    pub struct FleetYaml [options: Options] {
        /// The bundle's name. Derived from its path unless set.
        pub name: String,
        /// The bundle's labels.
        pub labels: StringMap,
        /// The bundle's annotations.
        pub annotations: StringMap,
        /// Stage changes without deploying them.
        pub paused: bool,
        /// How fast a change spreads over the clusters.
        pub rollout_strategy: Option<RolloutStrategy>,
        /// Bundles that must be ready first.
        pub depends_on: Vec<Dependency>,
        /// Customizations that come before `targetCustomizations`.
        pub targets: Vec<Target>,
        /// Options that differ for some clusters.
        pub target_customizations: Vec<Target>,
        /// Whether the first matching customization applies, or all of them.
        pub target_customization_mode: CustomizationMode,
        /// Replaces the GitRepo's targets.
        pub override_targets: Vec<ClusterMatch>,
        /// Fleet's image scans, read only so that they can be reported as unsupported.
        pub image_scans: Vec<Values>,
        /// Options that only moorline reads.
        pub moorline: Extensions,
    }
}
