//! GitRepos and HelmOps: what each last gave, and how far the work on it has come.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use api::{Condition, GitRepo, HelmOp, ObjectMeta, Reason, SourceStatus, Time};
use jiff::Timestamp;
use tokio::sync::watch;

use super::Index;
use super::timings::Timings;
use crate::id::{Id, Kind, within};
use crate::model::definition::Definition;

#[derive(Clone)]
pub(crate) enum SourceObject {
    Git(Arc<GitRepo>),
    Helm(Arc<HelmOp>),
}

impl SourceObject {
    pub(crate) fn metadata(&self) -> &ObjectMeta {
        match self {
            Self::Git(repo) => &repo.metadata,
            Self::Helm(op) => &op.metadata,
        }
    }

    pub(crate) fn status(&self) -> &SourceStatus {
        match self {
            Self::Git(repo) => &repo.status.deployments,
            Self::Helm(op) => &op.status.deployments,
        }
    }

    pub(crate) fn generation(&self) -> i64 {
        self.metadata().generation.unwrap_or_default()
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.metadata().deletion_timestamp.is_some()
    }

    pub(crate) fn is_paused(&self) -> bool {
        match self {
            Self::Git(repo) => repo.spec.paused,
            Self::Helm(op) => op.spec.bundle.paused,
        }
    }

    /// Whether it is a GitRepo that looks for new commits by itself.
    pub(crate) fn polls(&self) -> bool {
        matches!(self, Self::Git(repo) if !repo.spec.disable_polling)
    }

    /// Its repository or its chart, perhaps with a password.
    pub(crate) fn address(&self) -> String {
        match self {
            Self::Git(repo) => repo.spec.repo.clone(),
            Self::Helm(op) => {
                let parts = op.spec.bundle.options.helm.iter().flat_map(|helm| [&*helm.repo, &*helm.chart]);
                parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
            }
        }
    }

    pub(crate) fn keeps_resources(&self) -> bool {
        match self {
            Self::Git(repo) => repo.spec.keep_resources,
            Self::Helm(op) => op.spec.bundle.options.keep_resources,
        }
    }

    fn unanswered_poll(&self) -> Option<api::Poll> {
        if let Self::Git(repo) = self { repo.unanswered_poll() } else { None }
    }

    fn last_push(&self) -> Option<(&str, &Option<Time>)> {
        match self {
            Self::Git(repo) => Some((&repo.status.webhook_commit, &repo.status.last_webhook_time)),
            Self::Helm(_) => None,
        }
    }
}

pub(crate) struct SourceEntry {
    pub(crate) object: SourceObject,
    pub(crate) progress: Progress,
    /// The last scan that got as far as listing bundles.
    pub(crate) scan: Option<Arc<Scan>>,
    /// When a user or a webhook last asked for a look at the remote that has not happened yet.
    pub(crate) asked_at: Option<Timestamp>,
    /// It has been reconciled since the hub started.
    pub(crate) attempted: bool,
    pub(crate) timings: Timings,
    pub(crate) setback: Option<Setback>,
    /// Tells the refresh that is under way of each new form of the object.
    pub(crate) changes: watch::Sender<()>,
}

/// What a source's status says of the source itself.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Progress {
    /// The generation last acted on.
    pub(crate) generation: i64,
    /// The commit or version last scanned.
    pub(crate) revision: String,
    /// The newest commit seen, and since when.
    pub(crate) polled: String,
    pub(crate) polled_at: Option<Time>,
    pub(crate) scanning: bool,
    /// The scan only repeats what an earlier hub had already acted on.
    pub(crate) restored: bool,
    pub(crate) failure: Option<Failure>,
    pub(crate) warning: String,
    /// Who signed the revision that was last scanned, as a sentence.
    pub(crate) verified: String,
    /// To the last poll that somebody prompted, if this hub gave it.
    pub(crate) answer: Option<api::PollAnswer>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failure {
    pub(crate) stage: Stage,
    pub(crate) message: String,
}

/// The steps from a source to its bundles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    Accept,
    Fetch,
    Scan,
}

impl Stage {
    /// The reason that conditions give for a failure at this stage.
    pub(crate) fn reason(self) -> Reason {
        match self {
            Self::Accept => Reason::Rejected,
            Self::Fetch => Reason::FetchFailed,
            Self::Scan => Reason::ScanFailed,
        }
    }
}

#[derive(Default)]
pub(crate) struct Scan {
    /// Tells when to scan again: the origin of its bundles, and the credentials used.
    pub(crate) inputs: String,
    pub(crate) generation: i64,
    /// By name. While a scan is not complete, this keeps the bundles of earlier ones.
    pub(crate) bundles: BTreeMap<String, Arc<Definition>>,
    /// A bundle that is not listed is surely gone.
    pub(crate) complete: bool,
    /// The bundles that have lost all their files, and stay as they are stored.
    pub(crate) emptied: BTreeSet<String>,
    /// Why each broken bundle is not deployed, unless that may pass.
    pub(crate) refused: BTreeMap<String, String>,
    pub(crate) errors: String,
    pub(crate) retry: Option<Retry>,
}

/// When to scan the same inputs again, because something could not be fetched.
#[derive(Clone, Copy)]
pub(crate) struct Retry {
    pub(crate) at: Timestamp,
    pub(crate) backoff: kubernetes::Backoff,
}

/// The last fetch or scan took long, and did not get everything.
#[derive(Clone)]
pub(crate) struct Setback {
    pub(crate) generation: i64,
    pub(crate) inputs: String,
    /// The same inputs are not tried again before this.
    pub(crate) until: Timestamp,
    /// None if it gave some bundles.
    pub(crate) failure: Option<Failure>,
}

impl Progress {
    /// The newest commit or version, if it has not been scanned and no failure to fetch it says so already.
    pub(crate) fn unscanned(&self) -> Option<&str> {
        let is_stuck = !self.scanning && self.failure.as_ref().is_some_and(|failure| failure.stage != Stage::Scan);
        Some(self.polled.as_str()).filter(|polled| !polled.is_empty() && *polled != self.revision && !is_stuck)
    }

    /// Picks up where the status left off, so that a restart changes nothing that users see.
    fn recall(object: &SourceObject) -> Self {
        let conditions = &object.status().conditions;
        let failure = conditions.get("Stalled").and_then(|stalled| {
            let stage = [Stage::Accept, Stage::Fetch, Stage::Scan]
                .into_iter()
                .find(|stage| stage.reason() == stalled.reason())?;
            Some(Failure { stage, message: stalled.message.clone() })
        });
        let (generation, revision, polled, polled_at) = match object {
            SourceObject::Git(repo) => {
                let status = &repo.status;
                (status.observed_generation, &status.commit, &status.polling_commit, &status.last_polling_triggered)
            }
            // A HelmOp's status does not say which generation it describes.
            SourceObject::Helm(op) => {
                let generation = if conditions.0.is_empty() { 0 } else { object.generation() };
                (generation, &op.status.version, &op.status.version, &op.status.last_polling_triggered)
            }
        };
        Self {
            generation,
            revision: revision.clone(),
            polled: polled.clone(),
            polled_at: polled_at.clone(),
            scanning: conditions.get("Reconciling").is_some_and(Condition::holds),
            restored: false,
            answer: None,
            failure,
            verified: conditions.get(api::Condition::VERIFIED).map(|it| it.message.clone()).unwrap_or_default(),
            warning: conditions
                .get("Warning")
                .filter(|it| it.reason() == Reason::Suspect)
                .map(|it| it.message.clone())
                .unwrap_or_default(),
        }
    }
}

impl SourceEntry {
    pub(super) fn new(object: SourceObject, now: Timestamp) -> Self {
        let progress = Progress::recall(&object);
        let pushed = matches!(&object, SourceObject::Git(repo) if repo.status.last_webhook_time > progress.polled_at);
        let asked_at =
            (pushed || object.unanswered_poll().is_some() || progress.generation != object.generation()).then_some(now);
        let (timings, changes) = Default::default();
        Self { object, progress, scan: None, asked_at, attempted: false, timings, setback: None, changes }
    }

    /// The definition that this source gives to a bundle.
    pub(crate) fn definition(&self, name: &str) -> Option<&Arc<Definition>> {
        self.scan.as_ref().filter(|_| !self.object.is_deleted())?.bundles.get(name)
    }

    /// Its scan, unless that is of an earlier spec, such as one with a wrong branch.
    pub(crate) fn current_scan(&self) -> Option<&Scan> {
        self.scan.as_deref().filter(|scan| scan.generation == self.object.generation())
    }

    /// Whether its scan is of what the remote has told this hub. A GitRepo that does not poll starts from its status.
    pub(crate) fn has_been_read(&self) -> bool {
        let recalls = matches!(&self.object, SourceObject::Git(repo) if repo.spec.disable_polling);
        let has_polled = self.timings.polls.successes.get() > 0 && self.progress.revision == self.progress.polled;
        self.current_scan().is_some() && (has_polled || !recalls)
    }

    /// Whether a whole scan of the current spec found no such bundle.
    pub(crate) fn has_dropped(&self, name: &str) -> bool {
        let lacks = |scan: &Scan| !scan.bundles.contains_key(name) && !scan.emptied.contains(name);
        self.current_scan().is_some_and(|scan| scan.complete && lacks(scan))
    }
}

impl Index {
    pub(super) fn apply_source(&mut self, id: &Id, object: Option<SourceObject>, now: Timestamp) {
        let served = object.as_ref().is_some_and(|object| self.ownership.serves(object.metadata()));
        let identity =
            |object: &SourceObject| (object.metadata().uid.clone(), self.ownership.serves(object.metadata()));
        let continues = self.sources.get(id).map(|entry| identity(&entry.object)) == object.as_ref().map(identity);
        match (self.sources.get_mut(id), object) {
            (Some(entry), Some(object)) if continues => {
                let old = std::mem::replace(&mut entry.object, object);
                let (before, after) = (old.metadata(), entry.object.metadata());
                let is_prompted =
                    entry.object.unanswered_poll().is_some_and(|poll| Some(poll) != old.unanswered_poll());
                let asks =
                    is_prompted || before.generation != after.generation || old.last_push() != entry.object.last_push();
                entry.asked_at = asks.then_some(now).or(entry.asked_at);
                entry.changes.send_replace(());
                if asks || before.labels != after.labels || before.finalizers != after.finalizers {
                    self.due.insert(id.clone());
                }
                if before.generation != after.generation || old.is_deleted() != entry.object.is_deleted() {
                    self.due.insert(id.clone());
                    self.wake_bundles_of(id);
                }
            }
            (_, object) => {
                self.wake_bundles_of(id);
                match object {
                    Some(object) => self.sources.insert(id.clone(), SourceEntry::new(object, now)),
                    None => self.sources.remove(id),
                };
                self.due.insert(id.clone());
            }
        }
        if served {
            self.stale.insert(id.clone());
        }
    }

    /// Has a source look at its remote now, as a webhook would.
    pub(crate) fn ask(&mut self, id: &Id, now: Timestamp) {
        if let Some(entry) = self.sources.get_mut(id) {
            entry.asked_at = Some(now);
            entry.changes.send_replace(());
            self.due.insert(id.clone());
        }
    }

    pub(crate) fn sources_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (&'a Id, &'a SourceEntry)> {
        self.sources
            .range(Kind::GitRepo.named(namespace, "")..)
            .take_while(move |(id, _)| *id.key.namespace == *namespace)
    }

    /// Records the work on a source, unless the source has been replaced by another of its name meanwhile.
    pub(crate) fn update_source(&mut self, id: &Id, object: &SourceObject, update: impl FnOnce(&mut SourceEntry)) {
        let Some(entry) = self.sources.get_mut(id) else { return };
        if entry.object.metadata().uid != object.metadata().uid {
            return;
        }
        let (progress, scan) = (entry.progress.clone(), entry.scan.clone());
        update(entry);
        let rescanned = entry.scan.as_ref().map(Arc::as_ptr) != scan.as_ref().map(Arc::as_ptr);
        if rescanned || entry.progress != progress {
            self.stale.insert(id.clone());
        }
        if rescanned {
            self.wake_bundles_of(id);
        }
    }

    fn wake_bundles_of(&mut self, source: &Id) {
        let scan = self.sources.get(source).and_then(|entry| entry.scan.as_ref());
        let mut keys: Vec<_> =
            scan.iter().flat_map(|scan| scan.bundles.keys()).map(|name| source.key.sibling(name)).collect();
        let bundles = within(&self.bundles, &source.key.namespace);
        keys.extend(
            bundles.filter(|(key, _)| self.owning_source(key).as_ref() == Some(source)).map(|(key, _)| key.clone()),
        );
        self.due.extend(keys.iter().map(|key| Kind::Bundle.id(key)));
    }

    /// Whether a source's last scan has bundles that have not been planned yet.
    pub(crate) fn has_unplanned_bundles(&self, source: &Id) -> bool {
        let scan = self.sources.get(source).and_then(|entry| entry.scan.as_ref());
        scan.into_iter().flat_map(|scan| &scan.bundles).any(|(name, definition)| {
            self.bundles.get(&source.key.sibling(name)).is_none_or(|entry| {
                let is_planned = entry.planned.as_ref().is_some_and(|planned| planned.digest == definition.digest);
                !is_planned && entry.failure.is_none() && !entry.is_foreign_to(source)
            })
        })
    }
}
