//! Turns GitRepos and HelmOps into Bundles and BundleDeployments, and rolls their status up.
//!
//! `watch` feeds an in-memory `index`. `plan` decides from it what should change and `status` what should be reported;
//! both are synchronous and follow the rules in `model`. The `controllers` carry that out, with `sources` to fetch and
//! scan, `content` to store files and values, and `registration` for agents that dial in. Nothing is kept that the
//! cluster and the repositories cannot give again. Each replica does its `share` of all this.

mod access;
mod bootstrap;
mod clock;
mod content;
mod controllers;
mod error;
mod explain;
mod forecast;
mod http;
mod hub;
mod id;
mod index;
mod kubeconfig;
mod model;
mod notifications;
pub mod ops;
mod ownership;
mod plan;
mod queue;
mod registration;
mod server;
mod settings;
mod share;
mod sources;
mod status;
#[cfg(test)]
mod testing;
mod turns;
mod watch;

use std::sync::Arc;

use kubernetes::leader::{Departure, Elector, Member, overdue};
use kubernetes::{Client, Limits};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use crate::access::Access;
use crate::controllers::Controllers;
pub use crate::error::Error;
pub use crate::forecast::{Forecast, Forecaster, Targets};
use crate::hub::Hub;
pub use crate::ownership::namespace_beside_fleet;
pub use crate::settings::{KEPT_KNOWN_HOSTS, KNOWN_HOSTS, Settings};
use crate::share::Role;

/// Runs a hub until `stop`. It fails only while starting; from then on it outlasts whatever goes wrong.
pub async fn run(config: kube::Config, settings: Settings, stop: CancellationToken) -> Result<(), Error> {
    let client = Client::with_limits(config.clone(), Limits::UNQUEUED)?;
    let mut local = config;
    local.auth_info.impersonate = settings.deploy_as.clone().or(local.auth_info.impersonate);
    let new_term = || Arc::new(Hub::new(settings.clone(), local.clone(), client.clone()));
    let mut hub = new_term();
    let current = tokio::sync::watch::Sender::new(hub.clone());
    let mut tasks = JoinSet::new();
    http::listen(&settings, &current.subscribe(), &mut tasks).await?;

    let start = async {
        client.reach().await?;
        bootstrap::prepare(&hub.server, &hub.ownership, &settings.system_namespace).await
    };
    stop.run_until_cancelled(start).await.transpose()?;

    let lease = format!("moorline-hub-{}", settings.shard);
    let mut elector = Elector::new(&client, &settings.system_namespace, lease.trim_end_matches('-'));
    while !stop.is_cancelled() {
        serve_term(&hub, &mut elector, &stop).await;
        hub = new_term();
        current.send_replace(hub.clone());
    }
    tracing::info!("stopped");
    Ok(())
}

/// Reads the cluster, then does its share of the work until told to stop or no longer sure of a Lease.
async fn serve_term(hub: &Arc<Hub>, elector: &mut Elector, stop: &CancellationToken) {
    let (mut watches, mut member) = (JoinSet::new(), Member::of(elector));
    let joined = async {
        watch::start(hub, &mut watches).await;
        hub.set_role(Role::Standby);
        member.join().await;
    };
    if stop.run_until_cancelled(joined).await.is_none() {
        return;
    }

    let (controllers, mut workers) = (Arc::new(Controllers::new(hub.clone())), JoinSet::new());
    controllers.spawn(&mut workers);
    workers.spawn(notifications::run(hub.clone()));
    let providing = TaskTracker::new();
    providing.close();
    let lead = async {
        elector.acquire().await;
        tracing::info!("leading");
        hub.set_role(Role::Leader);
        controllers.spawn_leaders(&mut workers);
        if hub.settings.cluster_api {
            workers.spawn(providing.track_future(providers::serve(hub.config.clone(), stop.clone())));
        }
        elector.hold().await;
    };
    let announce_stop = async {
        stop.cancelled().await;
        tracing::info!("stopping");
        std::future::pending().await
    };
    let share = async {
        let departure = member.share(&**hub, stop).await;
        if departure == Departure::Left {
            tokio::select! {
                () = providing.wait() => {}
                () = overdue(stop) => {}
            }
        }
        departure
    };
    let departure = tokio::select! {
        biased;
        departure = announce_stop => departure,
        departure = share => departure,
        () = lead => Departure::Lapsed,
    };
    workers.abort_all();
    controllers.agents.abort();
    workers.shutdown().await;
    match departure {
        Departure::Left => elector.release().await,
        Departure::Lapsed => tracing::warn!("stepping down: the lease was not renewed in time"),
    }
}
