//! Keeps one cluster at its BundleDeployments.
//!
//! Each BundleDeployment has a [worker](worker), so one bundle's trouble stays its own. What a bundle must know of the
//! others, for `dependsOn` and for objects that move between bundles, it reads from the [board](board).

mod board;
mod caretaker;
mod census;
mod copies;
mod inputs;
mod pass;
mod report;
mod turns;
mod worker;
mod writer;

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::Arc;

use api::BundleDeployment;
use futures::StreamExt;
use health::Watches;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use release::Cluster;
use tokio::sync::{Mutex, OnceCell, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use self::board::Board;
pub(crate) use self::caretaker::Charge;
use self::turns::Turns;
use crate::pipeline::InheritedNames;
use crate::{Destination, Error};

/// After this many seconds the hub ends a watch, which is how one that has gone silent is noticed.
const WATCH_SECONDS: u32 = 30;
/// No object has this label, so each object that [`Watches`] is asked for is watched by its name.
const BY_NAME: &str = "moorline.dev/none";

/// Which cluster to serve, and where its orders are.
pub struct Config {
    /// The hub.
    pub hub: kube::Client,
    /// The cluster's namespace on the hub.
    pub namespace: String,
    /// The cluster itself.
    pub target: kube::Config,
    /// The Cluster's `spec.agentNamespace`, which may be empty.
    pub agent_namespace: String,
    /// Is told the bundles that run in the cluster and have no BundleDeployment, sorted.
    pub orphans: watch::Sender<Vec<String>>,
}

/// What the workers of one cluster share.
struct Shared {
    hub: kube::Client,
    namespace: String,
    destination: Destination,
    board: watch::Sender<Board>,
    /// Set once the releases that were there at the start are on the board.
    census: OnceCell<()>,
    /// For what revisions are made from besides their files: in the cluster, and on the hub.
    cluster_inputs: Watches,
    hub_inputs: Watches,
    turns: Turns,
    /// By namespace, with when their reading began.
    names: Mutex<HashMap<String, (Instant, Arc<InheritedNames>)>>,
}

impl Shared {
    /// The cluster, as the account that the hub names sees it. A record's own word for it is not trusted: whoever can
    /// write Secrets in the release's namespace could change that.
    async fn cluster_as(&self, account: &str) -> Result<Cluster, Error> {
        self.destination.cluster_as(&match account {
            "" => self.destination.user_for("", true, Instant::now().into_std()).await?,
            account => self.destination.user_named(account),
        })
    }

    /// The inherited names of a namespace as they were at some time after `since`, which one reading can give to many.
    async fn names(&self, namespace: &str, since: Instant) -> Result<Arc<InheritedNames>, Error> {
        let mut known = self.names.lock().await;
        if let Some((_, names)) = known.get(namespace).filter(|(read, _)| *read >= since) {
            return Ok(names.clone());
        }
        let (read, names) = (Instant::now(), InheritedNames::read(self.destination.cluster(), namespace).await?);
        Ok(known.entry(namespace.into()).insert_entry((read, Arc::new(names))).get().1.clone())
    }
}

/// Serves the cluster until `stop`, whatever fails meanwhile. The only error is a `target` that makes no client.
pub async fn serve(config: Config, stop: CancellationToken) -> Result<(), Error> {
    serve_with(config, watch::Sender::default(), stop).await
}

/// As [`serve`]. Until the hub answers it looks after `charges`, and from then on it keeps them current.
pub(crate) async fn serve_with(
    config: Config,
    charges: watch::Sender<Vec<Charge>>,
    stop: CancellationToken,
) -> Result<(), Error> {
    let Config { hub, namespace, target, agent_namespace, orphans } = config;
    let destination = Destination::new(target, &agent_namespace)?;
    let shared = Arc::new(Shared {
        cluster_inputs: Watches::new(destination.cluster().client(), BY_NAME),
        hub_inputs: Watches::new(hub.clone(), BY_NAME),
        hub,
        namespace,
        destination,
        board: watch::Sender::default(),
        census: OnceCell::new(),
        turns: Turns::default(),
        names: Mutex::default(),
    });
    let (relief, remembered) = (stop.child_token(), charges.borrow().clone());
    let tasks = remembered.into_iter().map(|charge| caretaker::run(shared.clone(), charge, relief.clone())).collect();
    let mut crew = Crew { shared: shared.clone(), stop: stop.clone(), posts: BTreeMap::new(), tasks, relief, charges };
    stop.run_until_cancelled(async { tokio::join!(crew.follow(), census::report_orphans(&shared, &orphans)) }).await;
    while crew.tasks.join_next().await.is_some() {}
    Ok(())
}

/// The workers, one for each BundleDeployment.
struct Crew {
    shared: Arc<Shared>,
    stop: CancellationToken,
    posts: BTreeMap<String, Post>,
    /// The caretakers at first, and then the workers.
    tasks: JoinSet<()>,
    /// Ends the caretakers.
    relief: CancellationToken,
    charges: watch::Sender<Vec<Charge>>,
}

/// Dropping it dismisses the worker, which leaves the cluster as it is.
struct Post {
    inbox: watch::Sender<Arc<BundleDeployment>>,
    _dismissal: DropGuard,
}

impl Crew {
    async fn follow(&mut self) {
        let api = Api::<BundleDeployment>::namespaced(self.shared.hub.clone(), &self.shared.namespace);
        let events = watcher(api, watcher::Config::default().timeout(WATCH_SECONDS)).default_backoff();
        let mut events = pin!(events.modify(|deployment| deployment.metadata.managed_fields = None));
        let mut listed = Vec::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => listed.clear(),
                Ok(watcher::Event::InitApply(deployment)) => listed.push(deployment),
                Ok(watcher::Event::InitDone) => {
                    self.relieve_caretakers().await;
                    self.replace(std::mem::take(&mut listed));
                }
                Ok(watcher::Event::Apply(deployment)) => self.update([deployment]),
                Ok(watcher::Event::Delete(deployment)) => self.dismiss(&deployment.name_any()),
                Err(error) => {
                    tracing::warn!(%error, namespace = self.shared.namespace, "cannot watch BundleDeployments")
                }
            }
            while self.tasks.try_join_next().is_some() {}
            self.note_charges();
        }
    }

    async fn relieve_caretakers(&mut self) {
        if !self.relief.is_cancelled() {
            self.relief.cancel();
            while self.tasks.join_next().await.is_some() {}
        }
    }

    fn note_charges(&self) {
        if self.shared.board.borrow().is_listed && !self.charges.is_closed() {
            let charges: Vec<_> = self.posts.values().filter_map(|post| Charge::of(&post.inbox.borrow())).collect();
            if *self.charges.borrow() != charges {
                self.charges.send_replace(charges);
            }
        }
    }

    fn replace(&mut self, listed: Vec<BundleDeployment>) {
        let is_listed = |name: &&String| listed.iter().any(|it| it.metadata.name.as_ref() == Some(name));
        let gone: Vec<_> = self.posts.keys().filter(|name| !is_listed(name)).cloned().collect();
        gone.iter().for_each(|name| self.dismiss(name));
        self.update(listed);
        self.shared.board.send_modify(|board| board.is_listed = true);
    }

    /// All of them are on the board before any worker hears of one, or a worker could think itself alone.
    fn update(&mut self, deployments: impl IntoIterator<Item = BundleDeployment>) {
        let (live, vanishing): (Vec<_>, Vec<_>) =
            deployments.into_iter().map(Arc::new).partition(|it| it.metadata.deletion_timestamp.is_none());
        vanishing.iter().for_each(|deployment| self.dismiss(&deployment.name_any()));
        let now = Instant::now();
        self.shared.board.send_if_modified(|board| live.iter().filter(|it| board.post(it, now)).count() > 0);
        for deployment in live {
            match self.posts.get(&deployment.name_any()) {
                Some(post) if post.inbox.borrow().uid() == deployment.uid() && !post.inbox.is_closed() => {
                    post.inbox.send_replace(deployment);
                }
                _ => self.hire(deployment),
            }
        }
    }

    fn hire(&mut self, deployment: Arc<BundleDeployment>) {
        let (name, stop) = (deployment.name_any(), self.stop.child_token());
        let (inbox, orders) = watch::channel(deployment);
        let span = tracing::info_span!("deployment", namespace = self.shared.namespace, bundle = name);
        self.tasks.spawn(worker::run(self.shared.clone(), orders, stop.clone()).instrument(span));
        self.posts.insert(name, Post { inbox, _dismissal: stop.drop_guard() });
    }

    fn dismiss(&mut self, name: &str) {
        if self.posts.remove(name).is_some() {
            self.shared.board.send_modify(|board| board.forget(name));
        }
    }
}
