//! The agents that run inside the hub, one for each cluster that it can reach itself.

use std::collections::HashMap;
use std::sync::Mutex;

use agent::Destination;
use kubernetes::leader::{Grant, overdue};
use kubernetes::{Client, Limits};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::hub::lock;
use crate::id::Key;

/// For all agents together. Hundreds start at once when a replica takes over, and must not crowd its Leases out.
const HUB_LIMITS: Limits = Limits { in_flight: Some(32), ..Limits::UNQUEUED };

pub(crate) struct Agents {
    /// Their way to the hub's API server.
    pub(super) hub: Client,
    running: Mutex<HashMap<Key, Agent>>,
}

/// What an agent cannot take a change of while it runs.
#[derive(PartialEq)]
pub(super) struct Setup {
    /// With another address or another CA, it may be another cluster.
    pub(super) server: (String, Option<Vec<Vec<u8>>>),
    pub(super) agent_namespace: String,
    pub(super) generation: i64,
}

struct Agent {
    setup: Setup,
    /// A digest of the kubeconfig that it uses now.
    kubeconfig: String,
    destination: Destination,
    orphans: watch::Receiver<Option<Vec<String>>>,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Agents {
    pub(super) fn new(hub: &Client) -> Self {
        Self { hub: hub.limited(HUB_LIMITS), running: Mutex::default() }
    }

    /// The cluster of an agent that is running with this set-up, once that has this kubeconfig.
    pub(super) fn update(
        &self,
        cluster: &Key,
        setup: &Setup,
        kubeconfig: &str,
        config: &kube::Config,
    ) -> Result<Option<Destination>, agent::Error> {
        let mut agents = lock(&self.running);
        let running = agents.get_mut(cluster).filter(|agent| agent.setup == *setup && !agent.task.is_finished());
        let Some(agent) = running else { return Ok(None) };
        if agent.kubeconfig != kubeconfig {
            agent.destination.reconnect(config.clone())?;
            agent.kubeconfig = kubeconfig.into();
            tracing::info!(%cluster, "took new credentials");
        }
        Ok(Some(agent.destination.clone()))
    }

    /// None until an agent has looked.
    pub(super) fn orphans(&self, cluster: &Key) -> Option<Vec<String>> {
        lock(&self.running).get(cluster)?.orphans.borrow().clone()
    }

    /// Starts a cluster's agent in place of the one it has. It stops by itself when its grant is revoked.
    pub(super) async fn start(
        &self,
        cluster: &Key,
        grant: Grant,
        setup: Setup,
        kubeconfig: String,
        config: agent::Config,
    ) {
        self.remove(cluster).await;
        let (orphans, destination) = (config.orphans.subscribe(), config.destination.clone());
        let stop = grant.revoked.child_token();
        let task = AbortOnDropHandle::new(tokio::spawn(serve(config, grant, stop.clone())));
        lock(&self.running).insert(cluster.clone(), Agent { setup, kubeconfig, destination, orphans, stop, task });
    }

    pub(super) async fn remove(&self, cluster: &Key) {
        let Some(agent) = lock(&self.running).remove(cluster) else { return };
        agent.stop.cancel();
        agent.task.await.ok();
    }

    /// Ends every agent at once, because another hub may be about to start its own.
    pub(crate) fn abort(&self) {
        lock(&self.running).clear();
    }
}

/// No other replica serves the cluster before this has ended.
async fn serve(config: agent::Config, _grant: Grant, stop: CancellationToken) {
    tokio::select! {
        () = agent::serve(config, stop.clone()) => {}
        () = overdue(&stop) => {}
    }
}
