//! A survey that keeps itself up to date.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::select_all;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use release::{Cluster, Held, Release, ReleaseId};
use tokio::time::{Instant, sleep_until, timeout};

use super::hub::HubView;
use super::{Diagnosis, Observer, Query, Survey, SurveyError, Tracker};
use crate::Context;

/// How often the cluster is asked whether it still answers.
const PULSE: Duration = Duration::from_secs(5);
/// Releases and hub resources are listed again when a watch says that one has changed, and at least this often.
const LONGEST_UNLISTED: Duration = Duration::from_secs(60);
/// Listing takes at most one part in this many of the time, however busy the hub is.
const REST_FACTOR: u32 = 4;

/// Follows the bundles that a query admits.
pub struct Follower {
    cluster: Cluster,
    observer: Observer,
    query: Query,
    hub: HubView,
    own: BTreeMap<ReleaseId, Followed>,
    changes: BoxStream<'static, ()>,
    next_list: Instant,
    earliest_list: Instant,
    next_pulse: Instant,
    /// When the cluster stopped answering, and how.
    outage: Option<(Timestamp, String)>,
}

struct Followed {
    context: Context,
    version: Version,
    tracker: Tracker,
}

/// What tells that a release has been written since it was last opened.
#[derive(PartialEq)]
struct Version(Option<(u32, release::Status, Option<Timestamp>)>, Vec<Held>);

impl Version {
    fn of(release: &Release) -> Self {
        Self(release.head().map(|head| (head.number, head.status, head.updated)), release.held())
    }
}

impl Follower {
    /// Takes the first survey.
    pub async fn start(cluster: Cluster, query: Query) -> Result<Self, SurveyError> {
        let now = Instant::now();
        let mut follower = Self {
            observer: Observer::new(&cluster),
            changes: changes(&cluster.client(), &query),
            cluster,
            query,
            hub: HubView::default(),
            own: BTreeMap::new(),
            next_list: now,
            earliest_list: now,
            next_pulse: now + PULSE,
            outage: None,
        };
        follower.list().await?;
        Ok(follower)
    }

    /// The survey as it stands.
    pub fn survey(&self) -> Survey {
        let own = self.own.values().filter_map(|it| Some((it.context.clone(), it.tracker.latest()?))).collect();
        let mut survey = Survey::of(&self.hub, own, &self.query, Timestamp::now());
        if let Some((since, problem)) = &self.outage {
            let cause = Diagnosis::offline(Some(*since), problem);
            survey = Survey {
                bundles: survey.bundles.into_iter().map(|it| it.unseen(cause.clone())).collect(),
                problems: Vec::new(),
            };
        }
        survey
    }

    /// Returns when the survey may have changed, and every few seconds besides.
    pub async fn changed(&mut self) {
        loop {
            let trackers = self.own.values_mut().map(|it| it.tracker.next().map(drop).boxed());
            tokio::select! {
                _ = select_all(trackers.chain([std::future::pending().boxed()])) => return,
                Some(()) = self.changes.next() => self.next_list = self.earliest_list,
                () = sleep_until(self.next_list.min(self.next_pulse)) => break,
            }
        }
        let result = if self.outage.is_some() || self.next_list <= Instant::now() {
            self.list().await.map_err(|error| error.to_string())
        } else {
            match timeout(PULSE, self.cluster.client().apiserver_version()).await {
                Ok(Ok(_)) => Ok(()),
                _ => Err("its API server does not answer".into()),
            }
        };
        let since = self.outage.take().map_or_else(Timestamp::now, |(since, _)| since);
        self.outage = result.err().map(|problem| (since, problem));
        self.next_pulse = Instant::now() + PULSE;
    }

    async fn list(&mut self) -> Result<(), SurveyError> {
        let started = Instant::now();
        (self.next_list, self.earliest_list) = (started + LONGEST_UNLISTED, started + PULSE);
        let (hub, releases) = self.query.read(&self.cluster).await?;
        self.hub = hub;
        self.own.retain(|id, _| releases.iter().any(|release| release.id() == id));
        let mut fresh = Vec::new();
        for release in &releases {
            let version = Version::of(release);
            if self.own.get(release.id()).is_none_or(|followed| followed.version != version) {
                let (context, tracker) =
                    (Context::of(release).unwrap_or_default(), self.observer.track(release).await?);
                fresh.push((release.id().clone(), Followed { context, version, tracker }));
            }
        }
        for (id, mut followed) in fresh {
            followed.tracker.next().await;
            self.own.insert(id, followed);
        }
        self.earliest_list = started + (started.elapsed() * REST_FACTOR).min(PULSE);
        Ok(())
    }
}

/// Ticks when a release record or one of a hub's resources changes. A kind that cannot be watched stays silent.
fn changes(client: &kube::Client, query: &Query) -> BoxStream<'static, ()> {
    let watch = |group, version, kind, namespace: Option<&str>, labels: &str| {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let api: kube::Api<PartialObjectMeta<DynamicObject>> = match namespace {
            Some(namespace) => kube::Api::namespaced_with(client.clone(), namespace, &resource),
            None => kube::Api::all_with(client.clone(), &resource),
        };
        let events = watcher(api, watcher::Config::default().labels(labels).timeout(30)).default_backoff();
        events
            .filter_map(|event| async move { event.ok().filter(|it| !matches!(it, watcher::Event::Init)).map(drop) })
            .boxed()
    };
    let namespace = query.namespace.as_deref();
    let kinds = [("GitRepo", namespace), ("Bundle", namespace), ("BundleDeployment", None), ("Cluster", None)];
    let hub = kinds.map(|(kind, namespace)| watch(api::GROUP, api::VERSION, kind, namespace, ""));
    let records = watch("", "v1", "Secret", namespace, &query.record_selector());
    stream::select_all(hub.into_iter().chain([records])).boxed()
}
