//! Keeps one cluster at its BundleDeployments.
//!
//! # Flow
//!
//! A watch declares each BundleDeployment to the cluster's [coordinator](crate::coordinator), and starts a [`worker`]
//! for it. The worker asks the coordinator what to do, has [`reconcile`] do it, looks at the objects, and hands a status
//! to its [`status_writer`]. Then it waits for an order, an input, an object, another bundle or a timer.
//!
//! # Guarantees
//!
//! - One bundle's trouble stays its own, but for what the coordinator makes others wait for.
//! - A newer revision cancels the one under way, and no worker ends without freeing its release's lock.
//! - Only a removal order uninstalls. A BundleDeployment that vanishes leaves an orphan, which [`releases`] reports.
//! - A release of another hub is left alone, and so is one that has had a newer order than the hub now gives.
//! - A hub that is away delays neither a deployment that has its files nor drift correction. Until the hub first
//!   answers, [`offline`] corrects drift from the stored manifests.
//!
//! # Caveats
//!
//! - Deletions and bundles with `dependsOn` need the hub's word that their commit has arrived, and wait without it.
//! - Only one controller may serve a cluster for one hub. Its caller holds the Lease that sees to that.

mod copies;
mod inputs;
mod offline;
mod permits;
mod reconcile;
mod releases;
mod removed_api;
mod report;
mod shared;
mod status_writer;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use api::BundleDeployment;
use futures::StreamExt;
use kube::ResourceExt;
use kubernetes::watch::{Update, Watch};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

pub(crate) use self::offline::CorrectedRelease;
use self::shared::Shared;
use crate::Destination;

/// Which cluster to serve, and where its orders are.
pub struct Config {
    /// The hub.
    pub hub: kubernetes::Client,
    /// The cluster's namespace on the hub.
    pub namespace: String,
    pub destination: Destination,
    /// Is told the bundles that run in the cluster and have no BundleDeployment, sorted, once it knows.
    pub orphans: watch::Sender<Option<Vec<String>>>,
}

/// Serves the cluster until `stop`, whatever fails meanwhile.
pub async fn serve(config: Config, stop: CancellationToken) {
    serve_with(config, watch::Sender::default(), stop).await;
}

/// As [`serve`]. Until the hub answers it corrects the drift of `corrected`, and from then on it keeps that list current.
pub(crate) async fn serve_with(
    config: Config,
    corrected: watch::Sender<Vec<CorrectedRelease>>,
    stop: CancellationToken,
) {
    let Config { hub, namespace, destination, orphans } = config;
    let shared = Arc::new(Shared::new(hub, namespace, destination));
    let (stop_offline, remembered) = (stop.child_token(), corrected.borrow().clone());
    let tasks =
        remembered.into_iter().map(|it| offline::correct_drift(shared.clone(), it, stop_offline.clone())).collect();
    let mut workers = Workers {
        shared: shared.clone(),
        stop: stop.clone(),
        handles: BTreeMap::new(),
        tasks,
        stop_offline,
        corrected,
    };
    stop.run_until_cancelled(async { tokio::join!(workers.watch(), releases::report_orphans(&shared, &orphans)) })
        .await;
    while workers.tasks.join_next().await.is_some() {}
}

/// One for each BundleDeployment.
struct Workers {
    shared: Arc<Shared>,
    stop: CancellationToken,
    handles: BTreeMap<String, WorkerHandle>,
    /// Offline drift correction at first, and then the workers.
    tasks: JoinSet<()>,
    stop_offline: CancellationToken,
    corrected: watch::Sender<Vec<CorrectedRelease>>,
}

/// Dropping it stops the worker, which leaves the cluster as it is.
struct WorkerHandle {
    deployment: watch::Sender<Arc<BundleDeployment>>,
    _stop: DropGuard,
}

impl Workers {
    async fn watch(&mut self) {
        // A hub that comes back from a backup counts its versions from there, and a resumed watch would miss them.
        let mut updates =
            Watch::<BundleDeployment>::new(self.shared.hub.api(&self.shared.namespace)).relisting().updates();
        while let Some(update) = updates.next().await {
            match update {
                Update::Listed(listed) => {
                    self.end_offline_correction().await;
                    self.replace(listed);
                }
                Update::Applied(deployment) => self.update([deployment]),
                Update::Deleted(deployment) => self.remove(&deployment.name_any()),
                Update::Failed(error) => {
                    tracing::warn!(%error, namespace = self.shared.namespace, "cannot watch BundleDeployments")
                }
            }
            while self.tasks.try_join_next().is_some() {}
            self.publish_corrected();
        }
    }

    async fn end_offline_correction(&mut self) {
        if !self.stop_offline.is_cancelled() {
            self.stop_offline.cancel();
            while self.tasks.join_next().await.is_some() {}
        }
    }

    fn publish_corrected(&self) {
        let bundles = self.shared.bundles.borrow();
        if bundles.are_listed && !self.corrected.is_closed() {
            let corrected: Vec<_> = bundles.deployments.values().filter_map(|it| CorrectedRelease::of(it)).collect();
            self.corrected.send_if_modified(|known| std::mem::replace(known, corrected) != *known);
        }
    }

    fn replace(&mut self, listed: Vec<BundleDeployment>) {
        let names: BTreeSet<_> = listed.iter().map(ResourceExt::name_any).collect();
        let gone: Vec<_> = self.handles.keys().filter(|name| !names.contains(*name)).cloned().collect();
        gone.iter().for_each(|name| self.remove(name));
        self.update(listed);
        self.shared.modify(|bundles| bundles.are_listed = true);
    }

    /// The coordinator has all of them before any worker hears of one, or a worker could think itself alone.
    fn update(&mut self, deployments: impl IntoIterator<Item = BundleDeployment>) {
        let (live, vanishing): (Vec<_>, Vec<_>) =
            deployments.into_iter().map(Arc::new).partition(|it| it.metadata.deletion_timestamp.is_none());
        vanishing.iter().for_each(|deployment| self.remove(&deployment.name_any()));
        let now = Instant::now();
        self.shared.modify(|bundles| live.iter().for_each(|it| bundles.put(it, now)));
        for deployment in live {
            match self.handles.get(&deployment.name_any()).map(|handle| &handle.deployment) {
                Some(known) if known.borrow().uid() == deployment.uid() && !known.is_closed() => {
                    known.send_replace(deployment);
                }
                _ => self.spawn(deployment),
            }
        }
    }

    fn spawn(&mut self, deployment: Arc<BundleDeployment>) {
        let (name, stop) = (deployment.name_any(), self.stop.child_token());
        let (deployment, latest) = watch::channel(deployment);
        let span = tracing::info_span!("deployment", namespace = self.shared.namespace, bundle = name);
        let waker = self.shared.waker(&name);
        self.tasks.spawn(worker::run(self.shared.clone(), latest, waker, stop.clone()).instrument(span));
        self.handles.insert(name, WorkerHandle { deployment, _stop: stop.drop_guard() });
    }

    fn remove(&mut self, name: &str) {
        if self.handles.remove(name).is_some() {
            self.shared.modify(|bundles| bundles.remove(name));
        }
    }
}
