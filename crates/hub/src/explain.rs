//! Why a deployment waits or goes, as types for those who decide, and the words that users read for each.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use crate::id::{Id, Key};

const MESSAGE_CHARS: usize = 1500;

/// Why a cluster does not get the wanted revision yet.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wait {
    RolledBack {
        failed_on: Key,
    },
    /// This person has rolled it back.
    Pinned(String),
    Gate(String),
    Namespace(Arc<str>),
    Paused,
    Schedule,
    /// It comes with the next batch of new deployments.
    Turn,
    Approval(api::Brake),
    /// It would change its namespace, and this replica has not read the source yet.
    Scan,
    MaxUnavailableIsZero,
    MaxUnavailable {
        cluster: Key,
    },
    Partition {
        name: String,
        cluster: Key,
    },
    Soak {
        partition: String,
        until: Timestamp,
    },
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RolledBack { failed_on } => {
                write!(f, "rolled back: the new revision did not become ready on Cluster {failed_on}")
            }
            Self::Pinned(by) => write!(f, "rolled back by {by}, until a commit changes it or `moorline resume`"),
            Self::Gate(partition) => write!(f, "waiting at the gate of partition {partition:?} for `moorline promote`"),
            Self::Namespace(name) => write!(f, "waiting for the namespace {name}"),
            Self::Paused => write!(f, "paused"),
            Self::Schedule => write!(f, "waiting for its Schedule to open"),
            Self::Approval(brake) => write!(f, "it is held, since {brake}; undo that, or run `moorline approve`"),
            Self::Scan => write!(f, "it changes its namespace, which waits until the hub has read the source"),
            Self::Turn => write!(f, "waiting for its turn"),
            Self::MaxUnavailableIsZero => {
                write!(f, "maxUnavailable is 0, so no ready cluster is ever updated; raise it")
            }
            Self::MaxUnavailable { cluster } => write!(f, "maxUnavailable is reached; waiting for Cluster {cluster}"),
            Self::Partition { name, cluster } => write!(f, "waiting for Cluster {cluster} in partition {name:?}"),
            Self::Soak { partition, until } => write!(f, "partition {partition:?} soaks until {until:.0}"),
        }
    }
}

/// What the user did that calls for a removal.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cause {
    /// Deleted this source, or this hand-written Bundle.
    Deleted(Id),
    /// Took the bundle out of this source.
    Dropped(Id),
    Untargeted,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted(id) => write!(f, "{id} was deleted"),
            Self::Dropped(source) => write!(f, "{source} no longer has this bundle"),
            Self::Untargeted => write!(f, "the bundle no longer targets this cluster"),
        }
    }
}

/// What a removal waits for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Obstacle {
    GracePeriod,
    FirstScan(Id),
    OtherBundles(Id),
    Pause,
    Schedule,
    /// A bundle of this name has not reached the cluster, and may be the same one renamed.
    Successor(Arc<str>),
    Held(api::Brake),
    Rollout(Wait),
    /// Only the write of its order.
    Order,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::GracePeriod => write!(f, "a moment, in case more changes follow"),
            Self::FirstScan(source) => write!(f, "the first scan of {source}"),
            Self::OtherBundles(source) => write!(f, "the other bundles of {source}"),
            Self::Pause => write!(f, "the end of the pause"),
            Self::Schedule => write!(f, "its Schedule to open"),
            Self::Successor(name) => write!(f, "Bundle {name} to reach the cluster and render"),
            Self::Held(brake) => write!(f, "an approval, since {brake}"),
            Self::Rollout(wait) => write!(f, "its turn in the rollout: {wait}"),
            Self::Order => write!(f, "its order"),
        }
    }
}

/// Why a cluster lacks one bundle's part of a commit.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Late {
    NameTaken,
    BundleFails,
    TargetingFails,
    Waits(Wait),
    Unreadable,
}

impl fmt::Display for Late {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NameTaken => write!(f, "its name is taken on the hub"),
            Self::BundleFails => write!(f, "the hub cannot deploy it, and the Bundle's status says why"),
            Self::TargetingFails => write!(f, "its values or options fail here, and the Bundle's status says why"),
            Self::Waits(wait) => wait.fmt(f),
            Self::Unreadable => write!(f, "the source has a mistake, so the hub cannot tell what is to become of it"),
        }
    }
}

/// Cuts a message to what a status can afford.
pub(crate) fn shorten(mut message: String) -> String {
    if let Some((end, _)) = message.char_indices().nth(MESSAGE_CHARS) {
        message.truncate(end);
        message.push('…');
    }
    message
}

/// The first few of some messages, and how many more there are.
pub(crate) fn join(messages: impl IntoIterator<Item = impl ToString>) -> String {
    status::abridged(messages.into_iter().map(|message| shorten(message.to_string())), 3).join("; ")
}
