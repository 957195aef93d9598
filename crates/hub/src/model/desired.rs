//! A BundleDeployment as it should be. A plan holds thousands of these, so the whole object is made only to be written.

use std::sync::Arc;

use api::store::to_versioned;
use api::{
    BundleDeployment, DeploymentSpec, HeldRemoval, History, ObjectMeta, Options, RolloutState, StringMap, labels,
};

use super::definition::Definition;
use super::deployment::{Pointer, Trial, annotation_of};
use super::targeting::Revision;
use crate::id::Key;

pub(crate) struct Desired {
    pub(crate) bundle: Key,
    pub(crate) definition: Arc<Definition>,
    pub(crate) cluster: Key,
    pub(crate) owner: Arc<str>,
    pub(crate) sequence: u64,
    /// Why it keeps a revision whose objects the wanted one would delete.
    pub(crate) held: Option<HeldRemoval>,
    pub(crate) live: Pointer,
    pub(crate) staged: Arc<Revision>,
    pub(crate) paused: bool,
    pub(crate) off_schedule: bool,
    pub(crate) trial: Option<Trial>,
    pub(crate) rejected: bool,
    pub(crate) is_rolling_back: bool,
    pub(crate) rollout: RolloutState,
    pub(crate) history: History,
    /// What the revision dropped may have moved to a bundle that could not be read, so it must stay for now.
    pub(crate) incomplete: bool,
    /// Annotations that others have written.
    pub(crate) kept_notes: Vec<(&'static str, String)>,
}

impl Desired {
    pub(crate) fn to_object(&self) -> BundleDeployment {
        let metadata = ObjectMeta {
            name: Some(self.bundle.name.to_string()),
            labels: Some(self.labels()),
            annotations: Some(self.annotations()),
            ..ObjectMeta::default()
        };
        let held_back = self.live.id != self.staged.id;
        let spec = DeploymentSpec {
            deployment_id: self.live.id.to_string(),
            correct_drift: self.live.options.correct_drift.clone(),
            options: Options::clone(&self.live.options),
            values_hash: self.live.values_hash.clone(),
            staged_deployment_id: self.staged.id.to_string(),
            staged_options: if held_back { Options::clone(&self.staged.options) } else { Options::default() },
            // What it depends on may be broken or rolled back too, and that must not keep a rollback waiting.
            depends_on: if self.is_rolling_back { Vec::new() } else { self.definition.bundle.spec.depends_on.clone() },
            paused: self.paused,
            off_schedule: self.off_schedule,
            ..DeploymentSpec::default()
        };
        BundleDeployment { metadata, spec, ..BundleDeployment::default() }
    }

    fn annotations(&self) -> StringMap {
        let own = [
            (labels::HELD_REMOVAL, self.held.as_ref().map(HeldRemoval::to_annotation)),
            (labels::ROLLOUT, annotation_of(&self.rollout)),
            (labels::HISTORY, annotation_of(&self.history)),
            (labels::OWNER, Some(self.owner.to_string())),
            (labels::SEQUENCE, Some(self.sequence.to_string())),
            (labels::TRIAL, self.trial.as_ref().map(to_versioned)),
            (labels::REJECTED, self.rejected.then(|| self.staged.id.to_string())),
            (labels::INCOMPLETE, self.incomplete.then(|| "true".into())),
            (labels::WARNINGS, Some(self.staged.warnings.clone()).filter(|warnings| !warnings.is_empty())),
        ];
        let own = own.into_iter().filter_map(|(key, text)| Some((key, text?)));
        own.chain(self.kept_notes.clone()).map(|(key, text)| (key.into(), text)).collect()
    }

    /// Ours are set last: agents trust them, so no label of the bundle's may stand in for one.
    fn labels(&self) -> StringMap {
        let mut all = self.definition.bundle.labels.clone();
        all.retain(|key, _| {
            key != labels::COMMIT && (key.starts_with("fleet.cattle.io/") || !key.contains("cattle.io/"))
        });
        let ours = [
            (labels::BUNDLE_NAME, &*self.bundle.name),
            (labels::BUNDLE_NAMESPACE, &self.bundle.namespace),
            (labels::CLUSTER, &self.cluster.name),
            (labels::CLUSTER_NAMESPACE, &self.cluster.namespace),
            (labels::CONTENT_NAME, self.live.content_name()),
            (labels::COMMIT, &self.live.commit),
            (labels::MANAGED, "true"),
        ];
        all.extend(
            ours.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| (key.into(), value.into())),
        );
        all
    }
}
