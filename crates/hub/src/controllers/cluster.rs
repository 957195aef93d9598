//! Keeps a Cluster's namespace on the hub and its agent, and finds out whether it answers.
//!
//! # Flow
//!
//! The leader keeps the cluster namespace, and has [`registration`] look after an agent that dials in. If the hub can reach
//! the cluster, the replica whose share it is runs an [agent](Agents) for it and probes it every ten seconds.
//!
//! # Guarantees
//!
//! - New credentials are swapped into the running agent. It is started again only for another address or CA.
//! - An agent that dials in loses its rights with its Cluster.
//! - Deleting a Cluster deletes its namespace and orders no removal, so what runs there keeps running.
//!
//! # Caveats
//!
//! - A kubeconfig that would run a program or read a file on the hub is refused. Only [`Access`](crate::Access)
//!   names programs.

use std::time::Duration;

use api::Cluster;
use kubernetes::leader::Grant;
use kubernetes::{ApiError, Client, Request};

use super::agents::{Agents, Setup};
use crate::Error;
use crate::hub::Hub;
use crate::id::{Id, Kind};
use crate::index::{Contact, Probe};
use crate::kubeconfig::{self, Route};
use crate::model::digest_of;
use crate::queue::{Reconciled, Requeue};
use crate::registration::{self, Registrar};
use crate::server::Write;
use crate::share::{Role, slot_of_cluster};

const PROBE_EVERY: Duration = Duration::from_secs(10);
const PROBE_LIMIT: Duration = Duration::from_secs(5);

pub(super) async fn reconcile(hub: &Hub, agents: &Agents, registrar: &Registrar, id: &Id) -> Reconciled {
    let cluster = hub.with(|index| index.clusters.get(&id.key).map(|entry| entry.object.clone()));
    let reached =
        cluster.as_deref().filter(|it| hub.ownership.serves_cluster(&it.metadata) && hub.ownership.reaches(it));
    let granted = reached.zip(hub.grant(slot_of_cluster(&id.key)));
    if granted.is_none() {
        agents.remove(&id.key).await;
    }
    let mut requeue = Requeue::OnChange;
    if hub.role() == Role::Leader {
        requeue = administer(hub, registrar, id, cluster.as_deref()).await?;
    }
    match granted {
        Some((cluster, grant)) => serve(hub, agents, id, cluster, grant).await,
        None => Ok(requeue),
    }
}

/// The leader's part.
async fn administer(hub: &Hub, registrar: &Registrar, id: &Id, cluster: Option<&Cluster>) -> Reconciled {
    hub.server.caught_up(&[Kind::Namespace]).await?;
    let namespace = Kind::Namespace.named("", &hub.ownership.cluster_namespace(&id.key));
    let existing = hub.with(|index| index.namespaces.get(&namespace.key.name).cloned());
    if cluster.is_none_or(|it| hub.ownership.reaches(it)) {
        registration::agent::revoke(registrar, id, &namespace.key.name).await?;
    }
    let Some(cluster) = cluster.filter(|it| hub.ownership.serves_cluster(&it.metadata)) else {
        let abandoned = existing.filter(|it| cluster.is_none() && !it.terminating);
        hub.server.write_if(&namespace, abandoned.map(|it| Write::Delete(it.version))).await?;
        return Ok(Requeue::OnChange);
    };
    hub.server.write_if(id, Write::unblock(&cluster.metadata).filter(|_| hub.ownership.writes_clusters())).await?;
    if existing.is_none() {
        hub.server.write(&namespace, Write::create(&hub.ownership.new_cluster_namespace(&id.key))).await?;
    }
    match hub.ownership.reaches(cluster) {
        true => Ok(Requeue::OnChange),
        false => registration::agent::reconcile(registrar, id, cluster, &namespace.key.name).await,
    }
}

/// The part of the replica whose share the cluster is.
async fn serve(hub: &Hub, agents: &Agents, id: &Id, cluster: &Cluster, grant: Grant) -> Reconciled {
    let mut last_seen = hub.with(|index| index.clusters.get(&id.key)?.probe.as_ref()?.last_seen);
    let revoked = grant.revoked.clone();
    let contact = match connect(hub, agents, id, cluster, grant).await {
        Ok(target) => probe(&target)
            .await
            .inspect(|()| last_seen = Some(hub.client.now()))
            .map_or_else(Contact::Offline, |()| Contact::Online),
        Err(Error::Invalid(cause)) => Contact::Refused(cause),
        Err(error) => return Err(error),
    };
    if matches!(contact, Contact::Refused(_)) {
        agents.remove(&id.key).await;
    }
    let probe = Probe { contact, last_seen, orphans: agents.orphans(&id.key) };
    hub.with(|index| (!revoked.is_cancelled()).then(|| index.record_probe(&id.key, probe)));
    Ok(Requeue::After(PROBE_EVERY))
}

/// Keeps the cluster's agent running.
async fn connect(hub: &Hub, agents: &Agents, id: &Id, cluster: &Cluster, grant: Grant) -> Result<Client, Error> {
    let (spec, access) = (&cluster.spec, &hub.settings.access);
    let secret = match Route::to(cluster, access)? {
        Route::Local => None,
        Route::Secret(key) => Some(hub.required_secret(id, "kubeConfigSecret", &key).await?),
        Route::Agent => {
            return Err(Error::Invalid("beside Fleet, a cluster is reached only through its kubeConfigSecret".into()));
        }
    };
    let config = match &secret {
        Some(data) => kubeconfig::from_secret(cluster, data.get("value"), access)?,
        None => hub.config.clone(),
    };
    let (server, digest) = ((config.cluster_url.to_string(), config.root_cert.clone()), digest_of(&secret));
    let setup =
        Setup { server, agent_namespace: spec.agent_namespace.clone(), generation: spec.redeploy_agent_generation };
    let unusable = |error| kubeconfig::refusal(&spec.kube_config_secret, &format!("cannot be used: {error}"));
    if let Some(destination) = agents.update(&id.key, &setup, &digest, &config).map_err(unusable)? {
        return Ok(destination.cluster().clone());
    }
    let destination = agent::Destination::new(config, &spec.agent_namespace).map_err(unusable)?;
    let destination = destination.with_sops_for(&hub.settings.access.sops_namespaces);
    let (target, orphans) = (destination.cluster().clone(), tokio::sync::watch::Sender::default());
    let namespace = hub.ownership.cluster_namespace(&id.key);
    let config = agent::Config { hub: agents.hub.clone(), namespace, destination, orphans };
    agents.start(&id.key, grant, setup, digest, config).await;
    Ok(target)
}

/// Asks for something that needs credentials, twice, so that one lost connection is not an outage.
async fn probe(target: &Client) -> Result<(), String> {
    let once = || async {
        target.send(Request::get("/api").once(PROBE_LIMIT)).await.map(drop).map_err(|error| match error {
            // Whatever answers at a tenant's address does not get to write in a status.
            ApiError::Refused(status) => format!("its API server answers with status {}", status.code),
            error => error.summary(),
        })
    };
    if once().await.is_ok() {
        return Ok(());
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    once().await
}
