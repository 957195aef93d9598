//! The little that the hub remembers of a BundleDeployment.

use std::hash::{DefaultHasher, Hasher};
use std::sync::{Arc, Weak};

pub(crate) use api::source_of;
use api::store::{from_versioned, to_versioned};
use api::{
    BundleDeployment, Condition, DeployedObject, HeldRemoval, History, ModifiedStatus, NonReadyStatus, ObjectMeta,
    Options, PastRevision, Reason, Removal, ResourceCounts, RevisionInputs, RolloutState, State, labels,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::targeting::Revision;
use crate::explain::shorten;
use crate::id::{Id, Key, version};

/// What a BundleDeployment tells its agent to run. The default is nothing yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pointer {
    pub(crate) id: Arc<str>,
    pub(crate) options: Arc<Options>,
    pub(crate) values_hash: String,
    pub(crate) commit: String,
}

impl Pointer {
    pub(crate) fn to(revision: &Revision, commit: &str) -> Self {
        Self {
            id: revision.id.clone(),
            options: revision.options.clone(),
            values_hash: revision.values.as_ref().map(|values| values.root.id.clone()).unwrap_or_default(),
            commit: commit.into(),
        }
    }

    pub(crate) fn content_name(&self) -> &str {
        api::content_of(&self.id)
    }
}

/// The way back from a revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(crate) previous: Pointer,
    /// By when the revision must be ready; none once it has been.
    pub(crate) deadline: Option<Timestamp>,
}

/// Why a deployment is not ready, in its agent's words.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct AgentReport {
    pub(crate) reason: Reason,
    pub(crate) message: String,
    /// When the agent said so.
    pub(crate) since: String,
    pub(crate) modified: Vec<ModifiedStatus>,
    pub(crate) non_ready: Vec<NonReadyStatus>,
    pub(crate) incomplete: bool,
}

impl AgentReport {
    pub(crate) fn only_waits(&self) -> bool {
        let has_error = self.non_ready.iter().any(|object| object.summary.error);
        (self.reason == Reason::ObjectNotReady && !has_error) || self.reason.is_waiting()
    }
}

/// A BundleDeployment as last seen. The hub holds one of these for every bundle on every cluster.
#[derive(Debug)]
pub(crate) struct Observed {
    pub(crate) version: u64,
    /// The [`fingerprint`] of what the hub writes.
    pub(crate) fingerprint: u64,
    pub(crate) bundle: Key,
    pub(crate) source: Option<Id>,
    pub(crate) live: Pointer,
    pub(crate) applied: Arc<str>,
    pub(crate) frozen: bool,
    /// The newest revision that it knows of.
    pub(crate) staged: Arc<str>,
    pub(crate) rollout: RolloutState,
    pub(crate) history: History,
    /// `live`, as the history would have it.
    pub(crate) current: PastRevision,
    pub(crate) requests: Option<Box<str>>,
    pub(crate) has_dependencies: bool,
    pub(crate) state: State,
    pub(crate) available_since: Option<Timestamp>,
    pub(crate) counts: ResourceCounts,
    pub(crate) objects: Arc<Vec<api::ObjectRef>>,
    pub(crate) trouble: Option<Box<AgentReport>>,
    /// The commit that `trouble` is about, if that is known to be older than `live`'s.
    pub(crate) troubled_commit: Option<Box<str>>,
    /// Since when this hub has known it to have been applied at all.
    pub(crate) applied_since: Option<Timestamp>,
    pub(crate) sequence: u64,
    pub(crate) least_sequence: Option<u64>,
    pub(crate) held: Option<Box<HeldRemoval>>,
    pub(crate) is_superseded: bool,
    removal_approval: Option<Box<str>>,
    pub(crate) removal: Option<Box<Removal>>,
    /// Since when its removal has been carried out, but for any objects that wait for approval.
    pub(crate) removed_since: Option<Timestamp>,
    pub(crate) trial: Option<Box<Trial>>,
    /// The revision that was rolled back because of this cluster.
    pub(crate) rejected: Option<Box<str>>,
    pub(crate) incomplete: bool,
    /// Its metadata, while it is being deleted.
    pub(crate) terminating: Option<Box<ObjectMeta>>,
    approval: Option<Box<str>>,
    pub(crate) delivery: Option<Box<str>>,
}

/// Lets the deployments of one bundle share what is the same on every cluster.
#[derive(Default)]
pub(crate) struct Shared {
    /// The bundle and the source that the last of them named.
    origin: Option<(Key, Option<Id>)>,
    ids: Vec<Weak<str>>,
    options: Vec<Weak<Options>>,
    objects: Vec<Weak<Vec<api::ObjectRef>>>,
    inputs: Vec<Weak<RevisionInputs>>,
}

/// Enough for the revisions of a history, in a few variants.
const MOST_SHARED: usize = 32;

fn share<T: PartialEq + ?Sized>(recent: &mut Vec<Weak<T>>, value: impl Into<Arc<T>>) -> Arc<T> {
    let value = value.into();
    recent.iter().filter_map(Weak::upgrade).find(|known| *known == value).unwrap_or_else(|| {
        recent.insert(0, Arc::downgrade(&value));
        recent.truncate(MOST_SHARED);
        value
    })
}

/// The Bundle that a deployment's labels name.
pub(crate) fn bundle_of(object: &BundleDeployment) -> Key {
    Key::new(object.label(labels::BUNDLE_NAMESPACE), object.metadata.name.as_deref().unwrap_or_default())
}

impl Observed {
    pub(crate) fn new(object: BundleDeployment, earlier: Option<&Self>, shared: &mut Shared, now: Timestamp) -> Self {
        let (bundle, state, fingerprint) = (bundle_of(&object), object.state(), fingerprint(&object));
        let (removal, trouble) = (object.removal().map(Box::new), trouble(&object));
        let (sequence, least_sequence) = (object.sequence().unwrap_or_default(), object.status.least_sequence());
        let ready = object.status.conditions.failing(Condition::READY);
        let is_removed =
            object.is_removed() || (removal.is_some() && ready.is_some_and(|it| it.reason() == Reason::Held));
        let (rollout, mut history, mut current) = (object.rollout(), object.history(), object.current_revision());
        for revision in history.revisions.iter_mut().chain([&mut current]) {
            revision.inputs = share(&mut shared.inputs, revision.inputs.clone());
        }
        history.options.iter_mut().for_each(|options| *options = share(&mut shared.options, options.clone()));
        let BundleDeployment { metadata, spec, status, .. } = object;
        let first = |time: fn(&Self) -> Option<Timestamp>| earlier.and_then(time).unwrap_or(now);
        let applied_since = (!status.applied_deployment_id.is_empty()).then(|| first(|it| it.applied_since));
        let annotation = |key| Some(labels::annotation(&metadata, key)).filter(|text| !text.is_empty());
        let id = share(&mut shared.ids, spec.deployment_id);
        let source = source_of(&metadata, &bundle.namespace);
        let origin = (bundle, source);
        shared.origin.take_if(|last| *last != origin);
        let (bundle, source) = shared.origin.get_or_insert(origin).clone();
        let is_applied = *id == status.applied_deployment_id;
        let since = earlier.filter(|earlier| earlier.live.id == id).and_then(|earlier| earlier.available_since);
        let objects: Vec<_> = status.resources.into_iter().map(|DeployedObject { object, .. }| object).collect();
        let troubled_commit = earlier.filter(|it| trouble.is_some() && it.trouble == trouble).and_then(|earlier| {
            let superseded = (earlier.live.id != id).then(|| earlier.live.commit.as_str().into());
            earlier.troubled_commit.clone().or(superseded)
        });
        Self {
            version: version(&metadata),
            fingerprint,
            source,
            bundle,
            staged: if *id == spec.staged_deployment_id { id.clone() } else { spec.staged_deployment_id.into() },
            rollout,
            history,
            current,
            requests: annotation(labels::REQUESTS).map(Into::into),
            has_dependencies: !spec.depends_on.is_empty(),
            applied: if is_applied { id.clone() } else { status.applied_deployment_id.into() },
            live: Pointer {
                id,
                options: share(&mut shared.options, spec.options),
                values_hash: spec.values_hash,
                commit: labels::get(&metadata, labels::COMMIT).into(),
            },
            frozen: spec.paused || spec.off_schedule,
            state,
            available_since: (is_applied && status.ready).then(|| since.unwrap_or(now)),
            counts: status.resource_counts,
            objects: share(&mut shared.objects, objects),
            trouble,
            troubled_commit,
            applied_since,
            sequence,
            least_sequence,
            held: annotation(labels::HELD_REMOVAL).and_then(|text| from_versioned(text.as_bytes()).ok()),
            is_superseded: status.conditions.get(Condition::SUPERSEDED).is_some(),
            removal_approval: annotation(labels::REMOVAL_APPROVAL).map(Into::into),
            removal,
            removed_since: is_removed.then(|| first(|it| it.removed_since)),
            trial: annotation(labels::TRIAL).and_then(|text| from_versioned(text.as_bytes()).ok()),
            rejected: annotation(labels::REJECTED).map(Into::into),
            incomplete: annotation(labels::INCOMPLETE).is_some(),
            terminating: metadata.deletion_timestamp.is_some().then(|| Box::new(metadata.clone())),
            approval: annotation(labels::APPROVAL).map(Into::into),
            delivery: annotation(labels::DELIVERY).map(Into::into),
        }
    }

    /// It has not been given a revision. It exists so that it can be promoted.
    pub(crate) fn is_blank(&self) -> bool {
        self.live.id.is_empty()
    }

    /// Its history once `live` has been replaced.
    pub(crate) fn history_with_live(&self) -> History {
        let mut history = self.history.clone();
        if !self.is_blank() {
            history.push(self.current.clone(), &self.live.options);
        }
        history
    }

    /// See [`BundleDeployment::occasion`].
    pub(crate) fn occasion(&self) -> String {
        self.removal.as_ref().map_or_else(|| self.live.id.to_string(), |order| order.receipt())
    }

    /// The annotations that others have written, and that stay when it is pointed at this revision.
    pub(crate) fn notes_kept_for(&self, revision: &str) -> Vec<(&'static str, String)> {
        let of_occasion = [
            (labels::APPROVAL, &self.approval),
            (labels::DELIVERY, &self.delivery),
            (labels::REMOVAL_APPROVAL, &self.removal_approval),
        ];
        let is_same_occasion = *self.live.id == *revision && self.removal.is_none();
        let kept = of_occasion.into_iter().filter(|_| is_same_occasion).chain([(labels::REQUESTS, &self.requests)]);
        kept.filter_map(|(key, text)| Some((key, text.as_deref()?.into()))).collect()
    }

    /// Its agent has applied it, or has got far enough to know its objects.
    pub(crate) fn has_answered(&self) -> bool {
        use Reason::*;
        let has_rendered = |it: &AgentReport| {
            !matches!(
                it.reason,
                Applying | RenderFailed | ContentUnavailable | ValuesUnavailable | AccountMissing | NamespaceRefused
            )
        };
        !self.is_blank() && (self.applied_since.is_some() || self.trouble.as_deref().is_some_and(has_rendered))
    }

    /// It outlasts the hold, so it also tells of a removal that has been ordered since.
    pub(crate) fn has_removal_approval(&self) -> bool {
        self.removal_approval.is_some()
    }

    /// A person has approved its held removal.
    pub(crate) fn is_released(&self) -> bool {
        self.held.as_ref().zip(self.removal_approval.as_ref()).is_some_and(|(held, given)| held.is_released_by(given))
    }

    /// A person has approved that its removal does not wait for the rollout.
    pub(crate) fn goes_out_of_turn(&self) -> bool {
        let held = self.held.as_ref().filter(|held| held.brake == api::Brake::Rollout);
        held.is_some_and(|held| self.removal_approval.as_deref() == Some(&held.approval()))
    }

    /// The agent has carried out the order to remove it.
    pub(crate) fn is_removed(&self) -> bool {
        self.removal.as_ref().is_some_and(|order| order.receipt() == *self.applied)
    }
}

fn trouble(object: &BundleDeployment) -> Option<Box<AgentReport>> {
    let conditions = &object.status.conditions;
    let held = conditions.get(Condition::HELD).filter(|held| held.holds());
    let failing = [Condition::READY, Condition::DEPLOYED].into_iter().filter_map(|kind| conditions.failing(kind));
    let mut causes = held.filter(|_| object.removal().is_some()).into_iter().chain(failing).chain(held);
    let cause = causes.find(|cause| !cause.message.is_empty()).cloned().unwrap_or_default();
    let trouble = AgentReport {
        reason: cause.reason(),
        message: shorten(cause.message),
        since: cause.last_update_time,
        modified: object.status.modified_status.iter().take(10).cloned().collect(),
        non_ready: object.status.non_ready_status.iter().take(10).cloned().collect(),
        incomplete: object.status.incomplete_state,
    };
    (trouble != AgentReport::default()).then(|| Box::new(trouble))
}

/// Covers everything of a deployment that the hub decides.
pub(crate) fn fingerprint(object: &BundleDeployment) -> u64 {
    let notes = [
        labels::OWNER,
        labels::SEQUENCE,
        labels::HELD_REMOVAL,
        labels::REMOVAL_APPROVAL,
        labels::REMOVAL,
        labels::TRIAL,
        labels::REJECTED,
        labels::INCOMPLETE,
        labels::WARNINGS,
        labels::ROLLOUT,
        labels::HISTORY,
        labels::REQUESTS,
    ]
    .map(|key| labels::annotation(&object.metadata, key));
    let mut hasher = DefaultHasher::new();
    hasher.write(&serde_json::to_vec(&(&object.metadata.labels, notes, &object.spec)).unwrap_or_default());
    hasher.finish()
}

/// None if there is nothing to say.
pub(crate) fn annotation_of<T: Default + PartialEq + Serialize>(value: &T) -> Option<String> {
    (*value != T::default()).then(|| to_versioned(value))
}
