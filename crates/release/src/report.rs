//! What an operation did or would do to each object. One list feeds status, logs and diffs, and holds no values.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use kubernetes::{Fields, ObjectKey};
use serde::{Deserialize, Serialize};

use crate::{FieldOwner, ReleaseId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub revision: u32,
    /// One entry for each object, changed or not.
    pub changes: Vec<Change>,
    /// What was wrong with the manifest or the namespace, yet no reason to stop.
    pub warnings: Vec<String>,
    /// Of its last write to the release's records, if it is a deploy, a repair or a rollback that made one.
    pub stamp: Option<Stamp>,
}

/// How far an operation came in a cluster's history, for [`Release::open_after`](crate::Release::open_after).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The version of the record.
    pub(crate) record: String,
    pub(crate) objects: BTreeMap<ObjectKey, String>,
}

impl Stamp {
    pub(crate) fn of(secret: &serde_json::Value) -> Self {
        Self { record: secret.text("/metadata/resourceVersion").into(), objects: BTreeMap::new() }
    }

    /// The `resourceVersion` at which the operation left an object.
    pub fn version_of(&self, object: &ObjectKey) -> Option<&str> {
        self.objects.get(object).map(String::as_str)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub key: ObjectKey,
    pub action: Action,
    /// Why, and what became of fields that others hold.
    pub notes: Vec<Note>,
}

impl Change {
    pub(crate) fn new(key: &ObjectKey, action: Action) -> Self {
        Self { key: key.clone(), action, notes: Vec::new() }
    }
}

/// The things that can happen to an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Created,
    /// It was updated in place.
    Changed,
    /// It was deleted and created again, because an immutable field changed.
    Replaced,
    Unchanged,
    /// It is no longer wanted.
    Deleted,
    /// It has been deleted, and is still there for this reason.
    Terminating(String),
    /// It was held or waiting, and turned out not to exist any more.
    Gone,
    /// It is no longer wanted, and is deleted once this has changed.
    Waiting(String),
    /// It is no longer wanted, and waits for approval.
    Held(HoldReason),
    /// It is no longer wanted, and is left in place for good.
    Kept,
    /// Another release wants it.
    HandedOver(ReleaseId),
    /// It is no longer wanted, and a later repair will delete it.
    Postponed,
    /// It could not be written.
    Failed(String),
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Created => f.write_str("created"),
            Self::Changed => f.write_str("changed"),
            Self::Replaced => f.write_str("replaced"),
            Self::Unchanged => f.write_str("unchanged"),
            Self::Deleted => f.write_str("deleted"),
            Self::Terminating(wait) => write!(f, "terminating: {wait}"),
            Self::Gone => f.write_str("gone"),
            Self::Waiting(wait) => write!(f, "deletion postponed: {wait}"),
            Self::Held(reason) => write!(f, "held: {reason}"),
            Self::Kept => f.write_str("kept"),
            Self::HandedOver(release) => write!(f, "handed over to release {release}"),
            Self::Postponed => f.write_str("deletion postponed"),
            Self::Failed(cause) => write!(f, "failed: {cause}"),
        }
    }
}

/// An object that is no longer wanted, and that only an approval deletes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    pub key: ObjectKey,
    /// The version in which it was written.
    pub api_version: String,
    /// What its deletion would cost.
    pub reason: HoldReason,
}

/// Why an object is not deleted unasked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HoldReason {
    Definition,
    Namespace,
    /// It is a claim or a volume.
    Storage,
    /// Its operator would delete data or machines.
    External,
    /// It is a Secret whose values were generated, or added in the cluster.
    Generated,
    /// The policy says so.
    Listed,
    /// The garbage collector would delete a claim after it.
    OwnsClaim,
    /// It might own a claim, and the search for those was refused or failed.
    MayOwnClaim,
    /// Git still has it, in a file that is left out for a mistake.
    LeftOut,
    /// It is a CRD or a Namespace that objects which are to stay still need. Not even an approval deletes it.
    InUse,
}

impl fmt::Display for HoldReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Definition => "deleting it deletes every resource of its kind",
            Self::Namespace => "deleting it deletes everything in it",
            Self::Storage => "it holds data",
            Self::External => "deleting it deletes the data or the machines that it stands for",
            Self::Generated => "git cannot give its values back",
            Self::Listed => "moorline.hold names it",
            Self::OwnsClaim => "deleting it deletes a PersistentVolumeClaim",
            Self::MayOwnClaim => "it may own a PersistentVolumeClaim, and that cannot be checked",
            Self::LeftOut => "its file is left out, for a document in it has no `kind`",
            Self::InUse => "objects that are to stay still need it",
        })
    }
}

/// A remark about an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    /// The field differs from git.
    Drifted(Field),
    /// The field differs from git, and is no longer restored because its manager keeps taking it back.
    Contested(Field),
    /// The field is the cluster's to fill in.
    Delegated(Field),
    /// Git changed a field that another manager held.
    Taken(Field),
    /// The field had drifted, and git's value was written again.
    Restored(Field),
    /// The object existed, unmanaged or as part of the named release.
    Adopted(Option<ReleaseId>),
    /// The kind has no field with this path, so it was left out.
    Unknown(String),
    Warning(String),
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drifted(field) => write!(f, "{} was changed{}", field.path, field.attribution()),
            Self::Contested(field) => write!(f, "{} is contested{}", field.path, field.attribution()),
            Self::Delegated(field) => write!(f, "left {} to {}", field.path, field.holder()),
            Self::Taken(field) => write!(f, "took {} from {}", field.path, field.holder()),
            Self::Restored(field) => write!(f, "restored {}, changed{}", field.path, field.attribution()),
            Self::Adopted(Some(release)) => write!(f, "adopted from release {release}"),
            Self::Adopted(None) => f.write_str("adopted"),
            Self::Unknown(path) => write!(f, "the unknown field {path} is left out"),
            Self::Warning(warning) => f.write_str(warning),
        }
    }
}

/// A field of a live object, and who last wrote it. Statuses store it, so it never holds the value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// For people: `.spec.containers[name=web].image`.
    pub path: String,
    /// For fleet.yaml: `/spec/containers/0/image`.
    pub pointer: String,
    /// Its holder. Kubernetes does not record who removed a field.
    pub manager: Option<String>,
    /// When that manager last wrote to the object.
    pub time: Option<Timestamp>,
}

impl Field {
    fn holder(&self) -> &str {
        self.manager.as_deref().unwrap_or("the cluster")
    }

    fn attribution(&self) -> String {
        match (&self.manager, self.time) {
            (Some(manager), Some(time)) => format!(" by {manager} at {time}"),
            (Some(manager), None) => format!(" by {manager}"),
            (None, _) => " by an unrecorded writer".into(),
        }
    }
}

/// The fleet.yaml lines that give a contested field to one side.
pub fn settle_contest(key: &ObjectKey, field: &Field, owner: FieldOwner) -> String {
    let owner = if owner == FieldOwner::Git { "git" } else { "cluster" };
    let rule = serde_json::json!({ "kind": key.kind, "name": key.name, "path": field.pointer, "owner": owner });
    yaml::to_string(&serde_json::json!({ "moorline": { "fields": [rule] } }))
}

/// What an operation says while it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The plan is made.
    Planned {
        /// How many objects will be written or deleted.
        writes: usize,
    },
    Changed(Change),
    Hook {
        key: ObjectKey,
        /// Such as `pre-install`.
        event: String,
    },
    Waiting(String),
}
