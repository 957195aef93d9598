//! Runs some work in one replica at a time, with health checks in all of them.

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Elector, overdue};
use crate::{Client, Error};

/// One of the processes that may do the work.
pub struct Replica<'a> {
    /// The cluster that holds the Lease.
    pub client: &'a Client,
    pub namespace: &'a str,
    pub lease: &'a str,
    /// Where `/healthz` and `/readyz` are served.
    pub probes: TcpListener,
}

impl Replica<'_> {
    /// Runs `work` whenever this process leads, until `stop`. Work is dropped once the Lease is in doubt.
    pub async fn lead(self, stop: &CancellationToken, work: impl AsyncFn()) -> Result<(), Error> {
        if let Ok(address) = self.probes.local_addr() {
            tracing::info!("listening on http://{address}");
        }
        let (role, current) = watch::channel((StatusCode::SERVICE_UNAVAILABLE, "reaching the cluster\n"));
        let ready = move || std::future::ready(*current.borrow());
        let router = Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready));
        let _probes = AbortOnDropHandle::new(tokio::spawn(axum::serve(self.probes, router).into_future()));
        stop.run_until_cancelled(self.client.reach()).await.transpose()?;

        let mut elector = Elector::new(self.client, self.namespace, self.lease);
        loop {
            role.send_replace((StatusCode::OK, "standing by\n"));
            if stop.run_until_cancelled(elector.acquire()).await.is_none() {
                tracing::info!("stopped");
                return Ok(());
            }
            tracing::info!("leading");
            role.send_replace((StatusCode::OK, "leading\n"));
            let cut_off = async {
                stop.cancelled().await;
                tracing::info!("stopping");
                overdue(stop).await;
            };
            let is_deposed = tokio::select! {
                () = work() => false,
                () = cut_off => false,
                () = elector.hold() => true,
            };
            if is_deposed {
                tracing::warn!("stepping down: the lease was not renewed in time");
            } else {
                elector.release().await;
            }
        }
    }
}
