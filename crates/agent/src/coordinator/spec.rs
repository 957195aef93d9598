//! What a driver wants of one bundle.

use api::{Dependency, StringMap};
use release::ReleaseId;

/// A bundle's name, and for one of several releases with that name, which.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id {
    pub(crate) name: String,
    pub(crate) release: Option<ReleaseId>,
}

impl Id {
    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.into(), release: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spec {
    /// Changes with each revision or removal that is asked for.
    pub(crate) goal: String,
    /// Its `deploymentID`, for [`Commit::Delivered`].
    pub(crate) revision: String,
    pub(crate) intent: Intent,
    pub(crate) source: Source,
    pub(crate) commit: Commit,
    /// What another bundle's `dependsOn` selector sees.
    pub(crate) labels: StringMap,
    pub(crate) depends_on: Vec<Dependency>,
    pub(crate) is_paused: bool,
    /// A pause or a rollout keeps a newer revision from it, whose objects cannot be seen from here.
    pub(crate) is_held_back: bool,
    pub(crate) corrects_drift: bool,
    /// It is no longer wanted, and goes on running while its removal is held.
    pub(crate) is_leaving: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Intent {
    Deploy(ReleaseId),
    Remove,
    /// It is to be deployed, and not even its options can be read.
    Unreadable,
    /// An earlier run deployed it, and a bundle of this run depends on it.
    Follow,
}

/// Bundles with the same source are siblings: one commit may move objects between them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Source {
    /// The namespace of the Bundle on a hub.
    pub(crate) namespace: String,
    /// The GitRepo or HelmOp; empty for a bundle that has neither.
    pub(crate) repo: String,
}

/// Whether all the siblings that the cluster is to have at a bundle's commit have been declared.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Commit {
    /// More may be on their way.
    Arriving,
    /// Some are late, for this reason.
    Incomplete(String),
    /// They have, for as long as their revisions have this [digest](api::Delivery::digest).
    Delivered(String),
    /// They have, and no later commit can come.
    Complete,
}

impl Commit {
    /// A part of the repository could not be read, and may be where a dropped object has gone.
    pub(crate) fn unreadable() -> Self {
        Self::Incomplete("a part of the repository cannot be read".into())
    }
}

impl Spec {
    /// A bundle with no labels, dependencies or options, whose commit is complete.
    pub(crate) fn new(intent: Intent, source: Source) -> Self {
        let (goal, revision, labels, depends_on, is_paused, is_held_back, corrects_drift) = Default::default();
        Self {
            goal,
            revision,
            intent,
            source,
            commit: Commit::Complete,
            labels,
            depends_on,
            is_paused,
            is_held_back,
            corrects_drift,
            is_leaving: false,
        }
    }

    pub(super) fn part_of_digest(&self) -> Option<(&Source, &str)> {
        (self.intent != Intent::Remove).then_some((&self.source, &self.revision))
    }

    pub(super) fn release(&self) -> Option<&ReleaseId> {
        if let Intent::Deploy(release) = &self.intent { Some(release) } else { None }
    }
}
