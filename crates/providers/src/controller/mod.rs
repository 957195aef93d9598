//! Keeps each Cluster API provider at its resource's spec, and its status true.
//!
//! # Flow
//!
//! kube's [`applier`], the core of its `Controller`, queues, orders and requeues the runs of [`reconcile`]. A change to a
//! provider resource, or to a Secret or ConfigMap that one names, calls for one: [`converge`] deploys or repairs the
//! release, or [`removal`] uninstalls it. The [`reporter`] then follows the objects with the [`Observer`] that bundles
//! have, writes the status when it differs, and calls for a reconcile when they drift.
//!
//! The agent's coordinator is not used. It orders bundles by commits, claims and `dependsOn`, none of which a provider
//! has, and what providers do wait for is decided by [`preflight`](crate::preflight).
//!
//! # Guarantees
//!
//! - Nothing is reconciled until every kind has been listed, so no check passes for want of a resource.
//! - A provider has one reconcile at a time, and only one provider at a time makes a new revision.
//! - Drift, and a failure whose cause is not watched, are retried with backoff. Every spec is applied every ten minutes.
//! - While the Cluster API [`operator`] runs, nothing is written but one condition.
//! - Stopping cancels the deployments under way, and waits until they have freed their releases' locks. Dropping the
//!   controller ends them at once.
//!
//! # Caveats
//!
//! - A change to any provider's spec or readiness has every provider's spec applied. A settled one only reads.
//! - A newer spec does not cancel a deployment, and is applied after it.
//! - Only one controller may serve a cluster. Its caller holds the Lease that sees to that.

mod converge;
mod inputs;
mod operator;
mod reconcile;
mod removal;
mod reporter;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt, future, stream};
use kube::api::DynamicObject;
use kube::runtime::controller::{Action, Config, applier};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::reflector::store::{Store, Writer};
use kube::runtime::watcher::Event;
use kubernetes::Client;
use kubernetes::watch::Watch;
use source::Sources;
use status::Observer;
use strum::VariantArray;
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::definitions;
use crate::kind::ProviderKind;
use crate::preflight::Peers;
use crate::provider::{CLUSTERCTL_LABEL, Provider, ProviderId};

const INSTALL_RETRY: Duration = Duration::from_secs(5);

/// What all reconciles use.
struct Shared {
    cluster: Client,
    client: kube::Client,
    sources: Sources,
    observer: Observer,
    peers: watch::Sender<Peers>,
    /// Held for a new revision, which is decided by what the other providers have installed.
    deploying: Mutex<()>,
    /// The queue of each kind's applier.
    queues: BTreeMap<ProviderKind, mpsc::UnboundedSender<ObjectRef<DynamicObject>>>,
    /// A provider's entry is taken out while it is reconciled.
    progress: Mutex<BTreeMap<ProviderId, reconcile::Progress>>,
    stop: CancellationToken,
}

impl Shared {
    /// Calls for a reconcile of this provider each time it is called.
    fn trigger(&self, id: &ProviderId) -> impl Fn() + use<> {
        let request = ObjectRef::new_with(&id.name, id.kind.resource()).within(&id.namespace);
        let queue = self.queues.get(&id.kind).cloned();
        // An applier is gone only once the controller is stopping.
        move || _ = queue.as_ref().and_then(|queue| queue.unbounded_send(request.clone()).ok())
    }
}

/// Keeps the cluster's providers as their resources say, until `stop`. It outlasts whatever goes wrong.
pub async fn serve(config: kube::Config, stop: CancellationToken) {
    let cluster = match Client::new(config) {
        Ok(cluster) => cluster,
        Err(error) => return tracing::error!("cannot serve Cluster API providers: {error}"),
    };
    let (mut queues, mut writers, mut appliers) = (BTreeMap::new(), Vec::new(), Vec::new());
    for &kind in ProviderKind::VARIANTS {
        let ((queue, requests), writer) = (mpsc::unbounded(), Writer::new(kind.resource()));
        queues.insert(kind, queue);
        appliers.push((kind, writer.as_reader(), requests));
        writers.push((kind, writer));
    }
    let shared = Arc::new(Shared {
        client: cluster.kube(),
        sources: Sources::new(Sources::default_cache_dir()),
        observer: Observer::by_label(&cluster, CLUSTERCTL_LABEL),
        peers: watch::Sender::default(),
        deploying: Mutex::default(),
        queues,
        progress: Mutex::default(),
        stop: stop.clone(),
        cluster,
    });
    let appliers = appliers.into_iter().map(|(kind, store, requests)| run_applier(&shared, kind, store, requests));
    future::join(future::join_all(appliers), stop.run_until_cancelled(follow_resources(&shared, writers))).await;
}

/// Runs the reconciles of one kind, each as a task of its own. After `stop`, it ends with the last of them.
async fn run_applier(
    shared: &Arc<Shared>,
    kind: ProviderKind,
    store: Store<DynamicObject>,
    requests: mpsc::UnboundedReceiver<ObjectRef<DynamicObject>>,
) {
    let requests = requests.map(Ok::<_, Infallible>).take_until(shared.stop.clone().cancelled_owned());
    let reconcile = move |object: Arc<DynamicObject>, shared| {
        AbortOnDropHandle::new(tokio::spawn(reconcile::reconcile(shared, Provider::new(kind, &object).id)))
    };
    let after_panic = |_, _: &_, _| Action::requeue(*reconcile::BACKOFF.end());
    applier(reconcile, after_panic, shared.clone(), store, requests, Config::default()).count().await;
}

async fn follow_resources(shared: &Shared, writers: Vec<(ProviderKind, Writer<DynamicObject>)>) {
    let client = &shared.client;
    while let Err(problem) = definitions::install(client).await {
        tracing::warn!("{problem}");
        tokio::time::sleep(INSTALL_RETRY).await;
    }
    match operator::absent(&shared.cluster).await {
        Ok(()) => tracing::info!("serving Cluster API providers"),
        Err(problem) => tracing::warn!("{problem}"),
    }

    let mut stores = Vec::new();
    let mut events = stream::select_all(writers.into_iter().map(|(kind, mut writer)| {
        stores.push((kind, writer.as_reader()));
        let events = Watch::new(shared.cluster.dynamic(&kind.resource(), "")).events();
        events.inspect_ok(move |event| writer.apply_watcher_event(event)).map(move |event| (kind, event)).boxed()
    }));
    let mut unlisted = BTreeSet::from_iter(ProviderKind::VARIANTS);
    while let Some((kind, event)) = events.next().await {
        match event {
            Ok(Event::InitDone) => drop(unlisted.remove(&kind)),
            Ok(_) => {}
            Err(error) => {
                // Its CRD may have been deleted, or may not be established yet.
                let problem = definitions::install(client).await.err();
                tracing::warn!("cannot watch {kind}s: {}", problem.map_or(error.to_string(), |it| it.message));
            }
        }
        if unlisted.is_empty() {
            let all =
                stores.iter().flat_map(|(kind, store)| store.state().into_iter().map(|it| Provider::new(*kind, &it)));
            let now: Peers = all.map(|provider| (provider.id, provider.summary)).collect();
            if shared.peers.send_replace(now.clone()) != now {
                shared.progress.lock().await.retain(|id, _| now.contains_key(id));
                now.keys().for_each(|id| shared.trigger(id)());
            }
        }
    }
}
