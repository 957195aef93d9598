//! What keeps a bundle from deleting objects, and from being removed.

use std::fmt;
use std::sync::PoisonError;

use super::{Commit, Coordinator, Entry, Id, Intent, Mode, Phase, Source};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hold {
    /// More of the commit may be on its way.
    Commit,
    /// Some of the commit is late, for this reason.
    Incomplete(String),
    /// This bundle may have gained what was dropped, and has not said so yet.
    Unrendered(Id),
    /// This bundle may be the successor of the one that is removed.
    Unapplied(Id),
    /// This bundle is removed too, and must go first.
    Dependent(Id),
    Dependency {
        id: Id,
        state: api::State,
    },
    DependencyRemoved(Id),
    /// This entry of `dependsOn` means no bundle.
    NoDependency(Box<api::Dependency>),
    Cycle(Vec<String>),
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit => f.write_str("waiting for the rest of the commit"),
            Self::Incomplete(reason) => write!(f, "waiting for the rest of the commit, since {reason}"),
            Self::Unrendered(id) => write!(f, "waiting until the newest revision of bundle {} has rendered", id.name),
            Self::Unapplied(id) | Self::Dependent(id) => write!(f, "waiting for bundle {} to finish", id.name),
            Self::Dependency { id, state } => write!(f, "waiting for bundle {}, which is {state}", id.name),
            Self::DependencyRemoved(id) => write!(f, "waiting for bundle {}, which is being removed", id.name),
            Self::NoDependency(dependency) => write!(f, "waiting for a dependency: {}", absence(dependency)),
            Self::Cycle(names) => write!(f, "dependsOn forms a cycle: {}", names.join(" -> ")),
        }
    }
}

/// Says that the entry means no bundle.
pub(crate) fn absence(dependency: &api::Dependency) -> String {
    match dependency.name.as_str() {
        "" => {
            let selector = serde_json::to_string(&dependency.selector).unwrap_or_default();
            format!("no bundle in this cluster matches the selector {selector}")
        }
        name => format!("bundle {name} is not deployed to this cluster"),
    }
}

impl Coordinator {
    /// Whether this bundle may delete what it has dropped, or be removed, for all that renders can tell.
    pub(crate) fn may_delete(&self, id: &Id) -> bool {
        self.entries.get(id).is_some_and(|entry| self.hold_on_deletes(id, entry).is_none())
    }

    pub(super) fn hold_on_deletes(&self, id: &Id, own: &Entry) -> Option<Hold> {
        let unrendered = || {
            let others = self.unrendered.iter().filter(|it| *it != id).filter_map(|it| self.entries.get_key_value(it));
            let (other, _) = others.filter(|(_, other)| other.spec.intent != Intent::Remove).find(|(_, other)| {
                other.is_new() || (other.spec.source == own.spec.source && !own.spec.source.repo.is_empty())
            })?;
            Some(Hold::Unrendered(other.clone()))
        };
        match &own.spec.commit {
            // An object that has moved to a sibling may be moving on, to one whose turn has not come.
            Commit::Delivered(given) if *given == self.digest_of(&own.spec.source) => unrendered(),
            Commit::Arriving | Commit::Delivered(_) => unrendered().or(Some(Hold::Commit)),
            Commit::Incomplete(reason) => Some(Hold::Incomplete(reason.clone())),
            Commit::Complete => unrendered(),
        }
    }

    pub(super) fn digest_of(&self, source: &Source) -> String {
        let parts = self.entries.iter().filter_map(|(id, entry)| Some((id, entry.spec.part_of_digest()?)));
        let given = parts.filter(|(_, (its, _))| *its == source).map(|(id, (_, revision))| (&*id.name, revision));
        let mut digests = self.digests.lock().unwrap_or_else(PoisonError::into_inner);
        digests.entry(source.clone()).or_insert_with(|| api::Delivery::digest(given)).clone()
    }

    pub(super) fn hold_on_removal(&self, id: &Id, own: &Entry) -> Option<Hold> {
        self.hold_on_deletes(id, own).or_else(|| {
            let mut unfinished =
                self.others(id).filter(|(_, other)| other.spec.source == own.spec.source && !self.has_finished(other));
            unfinished.find_map(|(other_id, other)| match other.spec.intent {
                Intent::Remove => {
                    let goes_first = other.needs(id, own) && self.path(id, other_id).is_none();
                    goes_first.then(|| Hold::Dependent(other_id.clone()))
                }
                _ => Some(Hold::Unapplied(other_id.clone())),
            })
        })
    }

    /// A controller will try a failed bundle again, and that must not keep the others waiting. A single run will not, so
    /// it leaves in place what the failed bundle may have been about to take over.
    fn has_finished(&self, entry: &Entry) -> bool {
        match (self.mode, entry.phase) {
            // Without its operator, a finalizer would never be cleared.
            (_, phase) if entry.spec.intent == Intent::Remove => {
                matches!(phase, Phase::Removed { .. }) && !entry.is_lingering
            }
            (Mode::Forever, _) => entry.has_tried,
            (_, Phase::Applied { .. }) => !self.is_starting(entry),
            (_, phase) => matches!(phase, Phase::Paused),
        }
    }

    /// Whether a run that changes no input can still get past this.
    pub(super) fn may_clear(&self, hold: &Hold) -> bool {
        match hold {
            Hold::Unrendered(id) | Hold::Unapplied(id) | Hold::Dependent(id) | Hold::Dependency { id, .. } => {
                self.entries.get(id).is_some_and(|other| match other.phase {
                    Phase::Abandoned | Phase::Removed { .. } => false,
                    Phase::Applied { .. } | Phase::Paused => other.may_become_ready(),
                    _ => true,
                })
            }
            Hold::Commit
            | Hold::Incomplete(_)
            | Hold::DependencyRemoved(_)
            | Hold::NoDependency(_)
            | Hold::Cycle(_) => false,
        }
    }
}
