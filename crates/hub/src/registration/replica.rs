//! Runs an agent the way a hub runs: one leader among replicas, with health checks.

use std::net::SocketAddr;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::sync::watch;
use tokio::time::{Duration, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::lease::Elector;
use crate::server::Server;
use crate::{Error, http};

const LEASE: &str = "moorline-agent";
/// How long the work may take to free its releases before it is cut off.
const GRACE: Duration = Duration::from_secs(10);
const REACH: Duration = Duration::from_secs(30);

/// One of the processes that may serve a cluster.
pub struct Replica {
    /// The cluster, which holds the Lease.
    pub config: kube::Config,
    /// The Lease's namespace.
    pub namespace: String,
    /// Where health checks are served.
    pub listen: SocketAddr,
}

impl Replica {
    /// Runs `work` whenever this process leads, until `stop`. Work is dropped once the Lease is in doubt.
    pub async fn lead(self, stop: &CancellationToken, work: impl AsyncFn(kube::Client)) -> Result<(), Error> {
        let reach = format!("reach the cluster at {}", self.config.cluster_url);
        let client = kube::Client::try_from(self.config).map_err(|cause| Error::request(&reach, cause))?;
        let (role, current) = watch::channel((StatusCode::SERVICE_UNAVAILABLE, "reaching the cluster\n"));
        let ready = move || std::future::ready(*current.borrow());
        let router = Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready));
        let _listener =
            AbortOnDropHandle::new(tokio::spawn(axum::serve(http::listen(self.listen).await?, router).into_future()));
        if let Some(answer) = stop.run_until_cancelled(timeout(REACH, client.apiserver_version())).await {
            answer.map_err(|_| Error::Timeout(reach.clone()))?.map_err(|cause| Error::request(&reach, cause))?;
        }

        let (server, mut elector) = (Server::new(client.clone()), Elector::named(&self.namespace, LEASE));
        loop {
            role.send_replace((StatusCode::OK, "standing by\n"));
            if stop.run_until_cancelled(elector.acquire(&server)).await.is_none() {
                tracing::info!("stopped");
                return Ok(());
            }
            tracing::info!("leading");
            role.send_replace((StatusCode::OK, "leading\n"));
            let overdue = async {
                stop.cancelled().await;
                tracing::info!("stopping");
                sleep(GRACE).await;
            };
            let is_deposed = tokio::select! {
                () = work(client.clone()) => false,
                () = overdue => false,
                () = elector.hold(&server) => true,
            };
            if is_deposed {
                tracing::warn!("stepping down: the lease was not renewed in time");
            } else {
                elector.release(&server).await;
            }
        }
    }
}
