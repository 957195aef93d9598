//! One refresh of one source: all that a [`Source`] may ask of the hub, and how what it finds is recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use api::{Time, labels};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use source::{SecretData, Sources};
use tokio::sync::watch;
use work::{Owner, Priority};

use super::remotes::Remotes;
use crate::clock;
use crate::explain::{join, shorten};
use crate::hub::Hub;
use crate::id::{Id, Key, Kind};
use crate::index::{Failure, Progress, Retry, Scan, Setback, SourceEntry, SourceObject, Stage, Timer, Timings};
use crate::model::after;
use crate::model::definition::Definition;
use crate::model::policies::Rules;
use crate::settings::{KEPT_KNOWN_HOSTS, KNOWN_HOSTS};
use crate::{Error, content};

const RETRY_DELAYS: RangeInclusive<Duration> = Duration::from_millis(500)..=Duration::from_secs(30);
/// Something that was not found may yet be published, but seldom within seconds.
const SLOW_RETRY: Duration = Duration::from_secs(60);
/// A fetch or scan that takes this long and fails is a [`Setback`]. It then rests for as long as it took, up to the cap.
const LONG_FAILURE: Duration = Duration::from_secs(10);
const LONGEST_REST: Duration = Duration::from_mins(10);

/// A kind of resource that gives bundles.
pub(super) trait Source {
    /// Looks at the remote and, if anything has changed, scans it and [records](Job::record) the bundles.
    async fn refresh(&self, job: &Job<'_>) -> Refreshed;
}

/// How long it is until the next poll, if there is one.
pub(crate) type Refreshed = Result<Option<Duration>, Failed>;

pub(crate) struct Failed {
    pub(crate) stage: Stage,
    pub(crate) error: Error,
}

impl Failed {
    pub(crate) fn failure(&self) -> Failure {
        Failure { stage: self.stage, message: shorten(self.error.to_string()) }
    }
}

pub(crate) struct Job<'a> {
    hub: &'a Hub,
    pub(super) remotes: &'a Remotes,
    pub(super) id: &'a Id,
    pub(super) rules: Rules,
    pub(super) progress: Progress,
    pub(super) asked_at: Option<Timestamp>,
    pub(crate) object: SourceObject,
    scan: Option<Arc<Scan>>,
    setback: Option<Setback>,
    changes: watch::Receiver<()>,
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) bundles: BTreeMap<String, Arc<Definition>>,
    /// Every bundle is among `bundles`.
    pub(super) complete: bool,
    pub(super) emptied: BTreeSet<String>,
    /// Why each broken bundle is not among `bundles`, unless that may pass.
    pub(super) refused: BTreeMap<String, String>,
    pub(super) errors: Vec<String>,
    pub(super) warnings: Vec<String>,
    pub(super) unfetched: Option<Unfetched>,
    /// Who signed the revision, as a sentence; empty if nobody asked.
    pub(super) verified: String,
}

/// Why something could not be fetched. Of several reasons, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unfetched {
    NotFound,
    Transient,
}

impl<'a> Job<'a> {
    /// None if the source no longer exists.
    pub(crate) fn new(hub: &'a Hub, remotes: &'a Remotes, id: &'a Id) -> Option<Self> {
        hub.with(|index| {
            let entry = index.sources.get(id)?;
            Some(Self {
                hub,
                remotes,
                id,
                rules: index.rules(&id.key.namespace),
                progress: entry.progress.clone(),
                asked_at: entry.asked_at,
                object: entry.object.clone(),
                scan: entry.scan.clone(),
                setback: entry.setback.clone(),
                changes: entry.changes.subscribe(),
            })
        })
    }

    /// The same job with what the hub knows now.
    pub(super) fn renewed(&self) -> Option<Self> {
        Self::new(self.hub, self.remotes, self.id)
    }

    /// Returns once the source has gone, or has changed so that this job's result would be of no use.
    pub(crate) async fn outdated(&self) {
        let inputs = |object: &SourceObject| {
            (object.metadata().uid.clone(), object.generation(), object.metadata().labels.clone(), object.is_deleted())
        };
        self.until(|entry| inputs(&entry.object) != inputs(&self.object)).await;
    }

    /// Returns once a user or a webhook has asked for another look at the remote.
    pub(super) async fn asked_again(&self) {
        self.until(|entry| entry.asked_at.is_some() && entry.asked_at != self.asked_at).await;
    }

    async fn until(&self, holds: impl Fn(&SourceEntry) -> bool) {
        let mut changes = self.changes.clone();
        let holds = || self.hub.with(|index| index.sources.get(self.id).is_none_or(&holds));
        while !holds() && changes.changed().await.is_ok() {}
    }

    pub(crate) fn update(&self, update: impl FnOnce(&mut SourceEntry)) {
        self.hub.with(|index| index.update_source(self.id, &self.object, update));
    }

    /// A Secret of the source's namespace. The source is refreshed when that changes, appears or goes.
    pub(super) async fn secret(&self, name: &str) -> Result<Option<Arc<SecretData>>, Error> {
        self.secret_at(&self.id.key.sibling(name)).await
    }

    /// As [`Self::secret`], in a namespace that no tenant has chosen.
    pub(super) async fn secret_at(&self, key: &Key) -> Result<Option<Arc<SecretData>>, Error> {
        self.hub.secret(key, Some(self.id)).await
    }

    pub(super) fn in_system_namespace(&self, name: &str) -> Key {
        Key::new(&self.hub.settings.system_namespace, name)
    }

    /// As [`Self::secret`], for one that the source names in `field` and that must exist.
    pub(super) async fn named_secret(&self, field: &str, name: &str) -> Result<Arc<SecretData>, Error> {
        self.hub.named_secret(self.id, field, name).await
    }

    /// The SSH host keys for a source that names none.
    pub(super) async fn shared_known_hosts(&self) -> Result<Option<String>, Error> {
        for name in [KNOWN_HOSTS, KEPT_KNOWN_HOSTS] {
            let id = Kind::ConfigMap.named(&self.hub.settings.system_namespace, name);
            if let Some(map) = self.hub.server.get::<ConfigMap>(&id).await? {
                return Ok(map.data.and_then(|mut data| data.remove("known_hosts")));
            }
        }
        Ok(None)
    }

    /// Records how long some work takes, and whether it succeeds.
    pub(super) async fn timed<T, E>(
        &self,
        which: fn(&mut Timings) -> &mut Timer,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let started = std::time::Instant::now();
        let result = work.await;
        self.update(|entry| which(&mut entry.timings).record(started.elapsed(), &result));
        result
    }

    pub(super) fn sources(&self) -> Sources {
        self.remotes.sources(&self.hub.settings, &self.id.key.namespace)
    }

    /// Certificates that Rancher has its components trust, for a source that names none.
    pub(super) async fn shared_ca(&self) -> Result<Vec<u8>, Error> {
        let mut bundle = Vec::new();
        for (name, key) in [("tls-ca", "cacerts.pem"), ("tls-ca-additional", "ca-additional.pem")] {
            let secret = self.secret_at(&Key::new("cattle-system", name)).await?;
            secret.iter().filter_map(|data| data.get(key)).for_each(|pem| bundle.extend(pem.iter().chain(b"\n")));
        }
        Ok(bundle)
    }

    /// Records the newest revision that the remote has.
    pub(super) fn saw(&self, revision: &str) {
        self.update(|entry| {
            let progress = &mut entry.progress;
            let is_new = progress.polled != revision;
            progress.scanning |= is_new || progress.generation != self.object.generation();
            if is_new || self.asked_at.is_some() {
                progress.polled = revision.into();
                progress.polled_at = Timestamp::from_second(Timestamp::now().as_second()).ok().map(Time);
            }
            entry.asked_at = entry.asked_at.filter(|at| Some(*at) != self.asked_at);
        });
    }

    /// Names the inputs of this source's bundles: the source as it stands, and `rest`.
    pub(super) fn origin(&self, rest: &[&str]) -> String {
        let metadata = self.object.metadata();
        let inputs = serde_json::json!([metadata.uid, metadata.generation, metadata.labels, rest]);
        api::store::digest(inputs.to_string().as_bytes())
    }

    /// A source that had a setback goes behind the others, since it may well have another.
    pub(super) fn owner(&self) -> Owner {
        let is_behind = self.setback.as_ref().is_some_and(|setback| setback.generation == self.object.generation());
        let priority = if is_behind { Priority::Low } else { Priority::Normal };
        Owner { priority, ..Owner::new(&self.id.key.namespace, &self.id.key.name) }
    }

    /// Fetches or scans, unless a [`Setback`] with the same inputs is resting. `lacks` tells a partial result.
    pub(super) async fn attempt<T>(
        &self,
        inputs: &str,
        work: impl Future<Output = Result<T, Failed>>,
        lacks: fn(&T) -> bool,
    ) -> Result<T, Failed> {
        if let Some(Failure { stage, message }) = self.resting(inputs).and_then(|setback| setback.failure.clone()) {
            return Err(Failed { stage, error: Error::Invalid(message) });
        }
        let started = tokio::time::Instant::now();
        let result = work.await;
        let setback = (started.elapsed() >= LONG_FAILURE && result.as_ref().map_or(true, lacks)).then(|| Setback {
            generation: self.object.generation(),
            inputs: inputs.into(),
            until: after(clock::steady(), started.elapsed().min(LONGEST_REST)),
            failure: result.as_ref().err().map(Failed::failure),
        });
        self.update(|entry| entry.setback = setback);
        result
    }

    fn resting(&self, inputs: &str) -> Option<&Setback> {
        self.setback.as_ref().filter(|setback| setback.inputs == inputs && setback.until > clock::steady())
    }

    pub(super) fn needs_scan(&self, inputs: &str) -> bool {
        let is_due = |scan: &Scan| scan.retry.is_some_and(|retry| retry.at <= clock::steady());
        self.scan.as_ref().is_none_or(|scan| scan.inputs != inputs || is_due(scan))
    }

    /// Puts a scan into force. The bundles' own reconciles do the rest.
    pub(super) async fn record(&self, inputs: String, revision: &str, mut found: Findings) -> Result<(), Failed> {
        for (name, definition) in &mut found.bundles {
            if let Some(earlier) = self.earlier(name, definition).await? {
                *definition = earlier;
            }
        }
        let complete = found.complete && found.errors.is_empty();
        for (name, definition) in self.scan.iter().filter(|_| !complete).flat_map(|scan| &scan.bundles) {
            found.bundles.entry(name.clone()).or_insert_with(|| definition.clone());
        }
        let last = self.scan.as_ref().filter(|scan| scan.inputs == inputs).and_then(|scan| scan.retry);
        let mut backoff = last.map(|retry| retry.backoff).unwrap_or_default();
        let retry = found.unfetched.map(|why| match why {
            Unfetched::Transient => backoff.next(RETRY_DELAYS),
            Unfetched::NotFound => SLOW_RETRY,
        });
        let mut scan = Scan {
            inputs,
            generation: self.object.generation(),
            bundles: found.bundles,
            complete,
            emptied: found.emptied,
            refused: found.refused,
            errors: join(&found.errors),
            retry: retry.map(|wait| Retry { at: after(clock::steady(), wait), backoff }),
        };
        tracing::info!(object = %self.id, revision, bundles = scan.bundles.len(), errors = found.errors.len(), "scanned");
        self.update(|entry| {
            if let Some((retry, setback)) = scan.retry.as_mut().zip(entry.setback.as_ref()) {
                retry.at = retry.at.max(setback.until);
            }
            let progress = &mut entry.progress;
            progress.restored = entry.scan.is_none() && !progress.scanning && progress.revision == revision;
            (progress.revision, progress.warning) = (revision.into(), join(&found.warnings));
            progress.verified = found.verified;
            entry.scan = Some(Arc::new(scan));
        });
        Ok(())
    }

    /// What the same inputs gave before. A restart or a retry must not move a range of chart versions on.
    pub(super) async fn earlier(&self, name: &str, fresh: &Definition) -> Result<Option<Arc<Definition>>, Failed> {
        if fresh.origin.is_empty() {
            return Ok(None);
        }
        if let Some(known) = self.scan.as_ref().and_then(|scan| scan.bundles.get(name)) {
            return Ok((known.origin == fresh.origin).then(|| known.clone()));
        }
        let id = Kind::Bundle.id(&self.id.key.sibling(name));
        let stored = self.hub.with(|index| {
            let entry = index.bundles.get(&id.key).filter(|entry| entry.is_sealed() && entry.digest != fresh.digest)?;
            let object = entry.object.clone()?;
            (labels::annotation(&object.metadata, labels::ORIGIN) == fresh.origin)
                .then(|| (object, entry.digest.clone()))
        });
        let Some((object, digest)) = stored else { return Ok(None) };
        content::load_if_intact(self.hub, &id, &object, digest).await.map_err(at(Stage::Scan))
    }
}

/// Reads `pollingInterval`. Zero counts as unset.
pub(super) fn interval(text: &str) -> Result<Option<Duration>, Error> {
    let interval = api::parse_duration(text).map_err(|error| Error::Invalid(format!("pollingInterval: {error}")))?;
    Ok(interval.filter(|interval| !interval.is_zero()).map(|interval| interval.max(Duration::from_secs(1))))
}

/// Says at which stage an error arose.
pub(super) fn at<E: Into<Error>>(stage: Stage) -> impl Fn(E) -> Failed {
    move |error| Failed { stage, error: error.into() }
}
