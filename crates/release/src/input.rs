//! What a caller hands to an operation.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use health::Readiness;
use kubernetes::ObjectKey;
use secrets::{Collector, Secrets};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{Error, Policy, Progress, ReleaseId};

/// Rendered YAML, and where it came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Document {
    /// The template or file.
    pub source: String,
    /// The text, with no leading `---`.
    pub text: String,
}

/// A hook's document, and what the renderer has read from its annotations, in Helm's words.
#[derive(Clone)]
pub struct DeclaredHook {
    pub document: Document,
    pub kind: String,
    pub name: String,
    pub events: Vec<String>,
    pub weight: i64,
    pub delete_policies: Vec<String>,
    pub output_log_policies: Vec<String>,
}

/// Everything that makes a revision.
#[derive(Clone, Default)]
pub struct Rendered {
    /// A digest of all that the render and the policy came from.
    pub input: String,
    pub documents: Vec<Document>,
    pub hooks: Vec<DeclaredHook>,
    /// Store the hooks and run none for this revision, as when a release is taken over unchanged.
    pub skip_hooks: bool,
    /// The chart's `crds/` files: created and upgraded, never deleted.
    pub crds: Arc<[Document]>,
    /// The CRDs whose keep policy is a default and not their author's. These are held, so an approval deletes them.
    pub default_keep: BTreeSet<String>,
    /// The Secrets with values that another render would not give again.
    pub generated: BTreeSet<ObjectKey>,
    pub notes: String,
    /// The chart, as a Helm record stores it.
    pub chart: Value,
    /// The user's values.
    pub values: Value,
    pub policy: Policy,
    /// Labels for the record, by which [`Release::list`](crate::Release::list) finds it.
    pub labels: BTreeMap<String, String>,
    /// The caller's own data, stored with the revision and given back.
    pub context: Value,
    /// What the render read from Secrets. It is masked in all that is ever said of the revision.
    pub secrets: Secrets,
}

#[derive(Clone, Default)]
#[expect(clippy::type_complexity, reason = "an alias would only hide the two signatures")]
pub struct Run {
    /// What the caller's other releases want now. An object that one of them claims is handed over, not deleted,
    /// and an object whose owner no longer claims it may be taken.
    pub claims: Claims,
    /// Leave dropped objects for a later repair, because some release's claims are not known yet.
    pub postpone_deletes: bool,
    /// Write contested fields again, and do not wait for a pending record that Helm left.
    pub force: bool,
    /// For a removal: options that are newer than those stored with the revision.
    pub removal: Option<Removal>,
    /// Since when the operation has been due. If another has found its namespace since then, it is taken to exist.
    pub due: Option<Instant>,
    /// The caller's own warnings, to be recorded with the release's. They can change without a new revision.
    pub warnings: Vec<String>,
    /// Chart annotations that a new revision is stored without, even a rollback to one that another tool wrote.
    pub omit_annotations: &'static [&'static str],
    /// Stops the operation, marks its revision failed and frees the lock.
    pub cancel: CancellationToken,
    /// Judges readiness in place of Helm's rules.
    pub readiness: Option<Arc<dyn Fn(&Value) -> Readiness + Send + Sync>>,
    /// What to mask besides what the release knows itself. The operation adds what it reads to a copy of its own.
    pub secrets: Collector,
    pub progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

/// The parts of a [`Policy`] that decide what a removal deletes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Removal {
    pub keep_resources: bool,
    pub delete_namespace: bool,
    pub delete_crds: bool,
}

impl Run {
    pub(crate) fn tell(&self, progress: Progress) {
        if let Some(listener) = &self.progress {
            listener(self.secrets.mask(progress));
        }
    }

    pub(crate) fn judge(&self, object: &Value) -> Readiness {
        self.readiness
            .as_ref()
            .map_or_else(|| health::Rules::default().readiness_for_waiting(object), |judge| judge(object))
    }

    pub(crate) async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.cancel.run_until_cancelled(work).await.unwrap_or(Err(Error::Cancelled))
    }
}

/// What each release wants. Every operation keeps those of the moment at which it began, so copies share their structure.
pub type Claims = rpds::RedBlackTreeMapSync<ReleaseId, BTreeSet<ObjectKey>>;
