//! An agent that runs beside its cluster and dials the hub, which then needs no way in and holds no credentials.

mod check_in;
mod credentials;
mod enrol;
mod error;
mod identity;
mod link;
mod protocol;

use std::time::Duration;

use kubernetes::{Client, Limits};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::check_in::{CheckIn, Connection};
pub use self::enrol::join;
pub use self::error::Error;
use self::identity::IdentityStore;
pub use self::protocol::{Address, Assignment, Grant, Heartbeat, Invitation, PublicKey};
use crate::controller::{CorrectedRelease, serve_with};
use crate::{Config, Destination};

const RETRY: Duration = Duration::from_secs(2);

/// The agent of one cluster.
pub struct Agent {
    /// How the cluster is reached.
    pub target: kube::Config,
    /// A client made from that.
    pub client: Client,
    /// Where the agent's own Secrets are.
    pub namespace: String,
    /// The time between two heartbeats.
    pub interval: Duration,
    /// See [`Destination::with_sops_for`].
    pub sops_namespaces: Vec<String>,
}

impl Agent {
    /// Serves the cluster until `stop`, whatever fails meanwhile.
    pub async fn run(&self, stop: CancellationToken) {
        let store = IdentityStore::new(self.client.clone(), &self.namespace);
        let Some(corrected) = stop.run_until_cancelled(load_corrected(&store)).await else { return };
        let (corrected, orphans) = (watch::Sender::new(corrected), watch::Sender::default());
        let (connection, connections) = watch::channel(None);
        let check_in = CheckIn {
            store: &store,
            interval: self.interval,
            connection,
            orphans: orphans.subscribe(),
            identity: None,
        };
        tokio::select! {
            () = check_in.run() => {}
            () = save_corrected(&store, corrected.subscribe()) => {}
            () = self.work(connections, &corrected, &orphans, &stop) => {}
        }
    }

    /// Runs the controller, anew whenever the connection changes.
    async fn work(
        &self,
        mut connections: watch::Receiver<Connection>,
        corrected: &watch::Sender<Vec<CorrectedRelease>>,
        orphans: &watch::Sender<Option<Vec<String>>>,
        stop: &CancellationToken,
    ) {
        while !stop.is_cancelled() {
            let (connection, superseded) = (connections.borrow_and_update().clone(), stop.child_token());
            let serving = async {
                let Some((link, Assignment { cluster, home, agent_namespace, .. })) = connection else { return };
                tracing::info!("serving the Cluster {}/{cluster} of {}", link.hub.namespace, link.hub.url);
                let destination = match Destination::new(self.target.clone(), &agent_namespace) {
                    Ok(destination) => destination.with_sops_for(&self.sops_namespaces),
                    Err(error) => return tracing::error!("{error}"),
                };
                let hub = link.client.limited(Limits::UNQUEUED);
                let config = Config { hub, namespace: home, destination, orphans: orphans.clone() };
                serve_with(config, corrected.clone(), superseded.clone()).await;
            };
            let superseding = async {
                stop.run_until_cancelled(connections.changed()).await;
                superseded.cancel();
            };
            tokio::join!(serving, superseding);
        }
    }
}

async fn load_corrected(store: &IdentityStore) -> Vec<CorrectedRelease> {
    loop {
        match store.corrected().await {
            Ok(corrected) => return corrected,
            Err(error) => {
                tracing::warn!("{error}");
                if matches!(error, Error::Stored(..)) {
                    return Vec::new();
                }
            }
        }
        sleep(RETRY).await;
    }
}

/// Stores the corrected releases whenever they change.
async fn save_corrected(store: &IdentityStore, mut corrected: watch::Receiver<Vec<CorrectedRelease>>) {
    while corrected.changed().await.is_ok() {
        let latest = corrected.borrow_and_update().clone();
        if let Err(error) = store.save_corrected(latest).await {
            tracing::warn!("{error}");
            sleep(RETRY).await;
            corrected.mark_changed();
        }
    }
}
