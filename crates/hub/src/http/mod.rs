//! The hub's listeners. One has health checks, metrics, and push webhooks on any other path. The second is fit to be
//! exposed, and has only the webhooks. A standby serves them too.

mod metrics;
mod push;
mod webhook;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use prometheus_client::encoding::prometheus_text;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::hub::Hub;
use crate::share::Role;
use crate::{Error, Settings};

/// The hub of the current term.
type Current = watch::Receiver<Arc<Hub>>;

pub(crate) async fn listen(settings: &Settings, current: &Current, tasks: &mut JoinSet<()>) -> Result<(), Error> {
    let webhooks = Router::new().fallback(post(webhook::receive));
    let all =
        webhooks.clone().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics));
    let listeners = [("listening", Some(settings.listen), all), ("taking webhooks", settings.webhook_listen, webhooks)];
    for (purpose, address, router) in listeners {
        let Some(address) = address else { continue };
        let listener = TcpListener::bind(address).await.map_err(|error| Error::Listen(address, error))?;
        tracing::info!("{purpose} on http://{}", listener.local_addr().unwrap_or(address));
        let router = router.with_state(current.clone());
        tasks.spawn(async {
            if let Err(error) = axum::serve(listener, router).await {
                tracing::error!("the listener stopped: {error}");
            }
        });
    }
    Ok(())
}

async fn ready(State(current): State<Current>) -> (StatusCode, &'static str) {
    let hub = current.borrow().clone();
    match hub.role() {
        Role::Starting => (StatusCode::SERVICE_UNAVAILABLE, "reading the cluster\n"),
        Role::Standby => (StatusCode::OK, "standing by\n"),
        Role::Leader => (StatusCode::OK, "leading\n"),
    }
}

async fn metrics(State(current): State<Current>) -> impl IntoResponse {
    let hub = current.borrow().clone();
    let mut snapshot = hub.with(|index| metrics::Snapshot::of(index));
    crate::hub::lock(&hub.notifiers).iter().for_each(|(key, notifier)| snapshot.add_notifier(key, notifier));
    ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], snapshot.encode())
}
