//! The agents that run inside the hub, one for each cluster that it can reach itself.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use agent::Destination;
use kubernetes::leader::Grant;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::hub::lock;
use crate::id::Key;

/// How long an agent may take to free its releases before it is cut off.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Agents(Mutex<HashMap<Key, Agent>>);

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
    orphans: watch::Receiver<Vec<String>>,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Agents {
    /// The cluster of an agent that is running with this set-up, once that has this kubeconfig.
    pub(super) fn update(
        &self,
        cluster: &Key,
        setup: &Setup,
        kubeconfig: &str,
        config: &kube::Config,
    ) -> Result<Option<Destination>, agent::Error> {
        let mut agents = lock(&self.0);
        let running = agents.get_mut(cluster).filter(|agent| agent.setup == *setup && !agent.task.is_finished());
        let Some(agent) = running else { return Ok(None) };
        if agent.kubeconfig != kubeconfig {
            agent.destination.reconnect(config.clone())?;
            agent.kubeconfig = kubeconfig.into();
            tracing::info!(%cluster, "took new credentials");
        }
        Ok(Some(agent.destination.clone()))
    }

    pub(super) fn orphans(&self, cluster: &Key) -> Vec<String> {
        lock(&self.0).get(cluster).map(|agent| agent.orphans.borrow().clone()).unwrap_or_default()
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
        lock(&self.0).insert(cluster.clone(), Agent { setup, kubeconfig, destination, orphans, stop, task });
    }

    pub(super) async fn remove(&self, cluster: &Key) {
        let Some(agent) = lock(&self.0).remove(cluster) else { return };
        agent.stop.cancel();
        agent.task.await.ok();
    }

    /// Ends every agent at once, because another hub may be about to start its own.
    pub(crate) fn abort(&self) {
        lock(&self.0).clear();
    }
}

/// No other replica serves the cluster before this has ended.
async fn serve(config: agent::Config, _grant: Grant, stop: CancellationToken) {
    let overdue = async {
        stop.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        () = agent::serve(config, stop.clone()) => {}
        () = overdue => {}
    }
}
