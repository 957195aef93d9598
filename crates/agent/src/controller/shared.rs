//! What the workers of one cluster share.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use api::{BundleDeployment, labels};
use kube::ResourceExt;
use kubernetes::Client;
use kubernetes::cache::ObjectCache;
use release::Claims;
use tokio::sync::{Mutex, Notify, OnceCell, watch};
use tokio::time::Instant;

use super::permits::Permits;
use crate::coordinator::{Commit, Coordinator, Id, Intent, Mode, Outcome, Source, Spec, State};
use crate::pipeline::{InheritedNames, release_id};
use crate::{Destination, Error};

/// No object has this label, so each object that [`Watches`] is asked for is watched by its name.
const BY_NAME: &str = "moorline.dev/none";

pub(super) struct Shared {
    pub(super) hub: Client,
    pub(super) namespace: String,
    pub(super) destination: Destination,
    /// Change it through [`Self::modify`], which wakes the workers that it may concern.
    pub(super) bundles: watch::Sender<Bundles>,
    /// Set once the coordinator knows the releases that were there at the start.
    pub(super) has_existing_releases: OnceCell<()>,
    /// For what revisions are made from besides their files: in the cluster, and on the hub.
    pub(super) cluster_inputs: ObjectCache,
    pub(super) hub_inputs: ObjectCache,
    pub(super) permits: Permits,
    /// By namespace, with when their reading began.
    names: Mutex<HashMap<String, (Instant, Arc<InheritedNames>)>>,
}

pub(super) struct Bundles {
    pub(super) coordinator: Coordinator,
    pub(super) deployments: BTreeMap<String, Arc<BundleDeployment>>,
    /// What wakes each worker.
    wakers: BTreeMap<String, Arc<Notify>>,
    /// The BundleDeployments have been listed, so one that is not here does not exist.
    pub(super) are_listed: bool,
    /// The [hub](api::Owner::hub) that they come from, once one has said.
    pub(super) hub: Option<String>,
}

impl Shared {
    pub(super) fn new(hub: Client, namespace: String, destination: Destination) -> Self {
        let bundles = Bundles {
            coordinator: Coordinator::new(Mode::Forever),
            deployments: BTreeMap::new(),
            wakers: BTreeMap::new(),
            are_listed: false,
            hub: None,
        };
        Self {
            cluster_inputs: ObjectCache::new(destination.cluster().clone(), BY_NAME),
            hub_inputs: ObjectCache::new(hub.clone(), BY_NAME),
            hub,
            namespace,
            destination,
            bundles: watch::Sender::new(bundles),
            has_existing_releases: OnceCell::new(),
            permits: Permits::default(),
            names: Mutex::default(),
        }
    }

    pub(super) fn modify(&self, change: impl FnOnce(&mut Bundles)) {
        self.bundles.send_modify(|bundles| {
            change(bundles);
            let woken = bundles.coordinator.take_woken();
            woken.iter().filter_map(|id| bundles.wakers.get(&id.name)).for_each(|waker| waker.notify_one());
        });
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Coordinator)) {
        self.modify(|bundles| change(&mut bundles.coordinator));
    }

    /// Gives what wakes this bundle's worker from now on.
    pub(super) fn waker(&self, name: &str) -> Arc<Notify> {
        let waker = Arc::new(Notify::new());
        self.modify(|bundles| _ = bundles.wakers.insert(name.into(), waker.clone()));
        waker
    }

    pub(super) fn ask<T>(&self, question: impl FnOnce(&Coordinator) -> T) -> T {
        question(&self.bundles.borrow().coordinator)
    }

    /// Gives the claims of the same moment too. A moment later, a sibling's next commit may have let go of an object that
    /// the next commit of this bundle takes back.
    pub(super) fn advance(&self, Ticket { id, goal }: &Ticket) -> (State, Claims) {
        let mut advanced = (State::Busy, Claims::default());
        self.update(|coordinator| advanced = (coordinator.advance(id, goal, Instant::now()), coordinator.claims()));
        advanced
    }

    pub(super) fn record(&self, Ticket { id, goal }: &Ticket, outcome: Outcome) {
        self.update(|coordinator| coordinator.record(id, goal, outcome, Instant::now()));
    }

    pub(super) fn invalidate(&self, Ticket { id, goal }: &Ticket) {
        self.update(|coordinator| coordinator.invalidate(id, goal));
    }

    /// The cluster, as the account that the hub names sees it. A record's own word for it is not trusted: whoever can
    /// write Secrets in the release's namespace could change that.
    pub(super) async fn cluster_as(&self, account: &str) -> Result<Client, Error> {
        self.destination.cluster_as(&match account {
            "" => self.destination.hub_user_for("", Instant::now().into_std()).await?,
            account => self.destination.user_named(account),
        })
    }

    /// The inherited names of a namespace as they were at some time after `since`, which one reading can give to many.
    pub(super) async fn names(&self, namespace: &str, since: Instant) -> Result<Arc<InheritedNames>, Error> {
        let mut known = self.names.lock().await;
        if let Some((_, names)) = known.get(namespace).filter(|(read, _)| *read >= since) {
            return Ok(names.clone());
        }
        let (read, names) = (Instant::now(), InheritedNames::read(self.destination.cluster(), namespace).await?);
        Ok(known.entry(namespace.into()).insert_entry((read, Arc::new(names))).get().1.clone())
    }
}

impl Bundles {
    /// Takes a BundleDeployment as the hub has it now.
    pub(super) fn put(&mut self, deployment: &Arc<BundleDeployment>, now: Instant) {
        self.hub = deployment.owner().map(|owner| owner.hub).or(self.hub.take());
        self.deployments.insert(deployment.name_any(), deployment.clone());
        self.coordinator.declare(Id::new(&deployment.name_any()), spec(deployment), now);
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.wakers.remove(name);
        self.coordinator.forget(&Id::new(name));
        self.deployments.remove(name);
    }
}

/// One BundleDeployment's way to the coordinator, for as long as it has the same goal.
pub(super) struct Ticket {
    pub(super) id: Id,
    pub(super) goal: String,
}

impl Ticket {
    pub(super) fn of(deployment: &BundleDeployment) -> Self {
        let goal = format!("{} {}", deployment.uid().unwrap_or_default(), deployment.occasion());
        Self { id: Id::new(&deployment.name_any()), goal }
    }
}

fn spec(deployment: &BundleDeployment) -> Spec {
    let (spec, is_removed) = (&deployment.spec, deployment.removal().is_some());
    let is_unreadable = !is_removed && deployment.annotations().contains_key(labels::INCOMPLETE);
    let commit = deployment.delivery().map_or(Commit::Arriving, |delivery| match delivery.outstanding.first() {
        Some(first) => Commit::Incomplete(first.to_string()),
        None if is_unreadable => Commit::unreadable(),
        None => Commit::Delivered(delivery.given),
    });
    let repo = match [labels::REPO_NAME, labels::HELM_OP_NAME].map(|key| deployment.label(key)) {
        [repo, helm_op] if repo.is_empty() && !helm_op.is_empty() => format!("HelmOp {helm_op}"),
        [repo, _] => repo.into(),
    };
    Spec {
        goal: Ticket::of(deployment).goal,
        revision: spec.deployment_id.clone(),
        intent: if is_removed {
            Intent::Remove
        } else {
            Intent::Deploy(release_id(&deployment.name_any(), &spec.options))
        },
        source: Source { namespace: deployment.label(labels::BUNDLE_NAMESPACE).into(), repo },
        commit,
        labels: deployment.labels().clone(),
        depends_on: spec.depends_on.clone(),
        is_paused: is_paused(deployment),
        is_held_back: !spec.staged_deployment_id.is_empty() && spec.staged_deployment_id != spec.deployment_id,
        corrects_drift: corrects_drift(deployment),
        is_leaving: deployment.annotations().contains_key(labels::HELD_REMOVAL),
    }
}

/// One with no revision waits for its turn in a rollout.
pub(super) fn is_paused(deployment: &BundleDeployment) -> bool {
    deployment.spec.paused || deployment.spec.off_schedule || deployment.spec.deployment_id.is_empty()
}

pub(super) fn corrects_drift(deployment: &BundleDeployment) -> bool {
    deployment.spec.options.corrects_drift() && !is_paused(deployment) && deployment.removal().is_none()
}
