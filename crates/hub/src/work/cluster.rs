//! One pass over one cluster: its namespace on the hub, its agent, and whether it answers.

use std::time::Duration;

use api::{Cluster, labels};
use jiff::Timestamp;
use serde_json::json;

use super::kubeconfig;
use super::source::digest_of;
use crate::Error;
use crate::error::explain;
use crate::hub::Hub;
use crate::id::{Id, Key, Kind};
use crate::index::{Contact, Probe};
use crate::scheduler::Pass;
use crate::server::Write;

const PROBE_EVERY: Duration = Duration::from_secs(10);
const PROBE_LIMIT: Duration = Duration::from_secs(5);

pub(super) async fn pass(hub: &Hub, id: &Id) -> Pass {
    hub.server.caught_up(&[Kind::Namespace]).await?;
    let home = Kind::Namespace.named("", &bundle::names::cluster_namespace(&id.key.namespace, &id.key.name));
    let (cluster, namespace) = hub.with(|index| {
        let cluster = index
            .clusters
            .get(&id.key)
            .map(|it| (it.object.clone(), index.serves(&it.object.metadata), it.probe.clone()));
        (cluster, index.namespaces.get(&home.key.name).map(|it| (it.version, it.terminating)))
    });
    let Some((cluster, true, earlier)) = cluster else {
        hub.agents.remove(&id.key).await;
        // Its deployments go with the namespace, and no removal is ordered: what runs there keeps running.
        if let (None, Some((version, false))) = (cluster, namespace) {
            hub.server.write(&home, Write::Delete(version)).await?;
        }
        return Ok(None);
    };
    if namespace.is_none() {
        let annotations = json!({ labels::CLUSTER: id.key.name, labels::CLUSTER_NAMESPACE: id.key.namespace });
        let metadata =
            json!({ "name": home.key.name, "labels": { labels::MANAGED: "true" }, "annotations": annotations });
        hub.server.write(&home, Write::Create(json!({ "metadata": metadata }))).await?;
    }

    let mut last_seen = earlier.and_then(|probe| probe.last_seen);
    let contact = match connect(hub, id, &cluster, &home.key.name).await {
        Ok(Some(target)) => probe(&target)
            .await
            .inspect(|()| last_seen = Some(Timestamp::now()))
            .map_or_else(Contact::Offline, |()| Contact::Online),
        Ok(None) => heard_from(&cluster, Timestamp::now()),
        Err(Error::Invalid(cause)) => Contact::Refused(cause),
        Err(error) => return Err(error),
    };
    if matches!(contact, Contact::Refused(_)) {
        hub.agents.remove(&id.key).await;
    }
    let probe = Probe { contact, last_seen, orphans: hub.agents.orphans(&id.key) };
    hub.with(|index| index.record_probe(&id.key, probe));
    Ok(Some(PROBE_EVERY))
}

/// Keeps the cluster's agent running, if the hub has a way to reach the cluster.
async fn connect(hub: &Hub, id: &Id, cluster: &Cluster, home: &str) -> Result<Option<kube::Client>, Error> {
    let (spec, name) = (&cluster.spec, &cluster.spec.kube_config_secret);
    if name.is_empty() && id.key != Key::local_cluster() {
        hub.agents.remove(&id.key).await;
        return Ok(None);
    }
    if !["", &*id.key.namespace].contains(&&*spec.kube_config_secret_namespace) {
        return Err(Error::Invalid(format!(
            "kubeConfigSecretNamespace must be {}: Secrets are not shared",
            id.key.namespace
        )));
    }
    let secret = if name.is_empty() { None } else { Some(hub.named_secret(id, "kubeConfigSecret", name).await?) };
    let setup = digest_of(&(&secret, &spec.agent_namespace, spec.redeploy_agent_generation));
    if let Some(target) = hub.agents.target(&id.key, &setup) {
        return Ok(Some(target));
    }
    let refuse = |problem: String| Error::Invalid(format!("the kubeconfig in the Secret {name} {problem}"));
    let config = match &secret {
        Some(data) => {
            let file =
                data.get("value").ok_or_else(|| refuse("is missing: it belongs under the key `value`".into()))?;
            kubeconfig::read(file).await.map_err(refuse)?
        }
        None => hub.config.clone(),
    };
    let target = kube::Client::try_from(config.clone())
        .map_err(|error| refuse(format!("cannot be used: {}", explain(&error))))?;
    let config = agent::Config {
        hub: hub.server.client.clone(),
        namespace: home.into(),
        target: config,
        agent_namespace: spec.agent_namespace.clone(),
        orphans: tokio::sync::watch::Sender::default(),
    };
    hub.agents.start(&id.key, setup, target.clone(), config).await;
    Ok(Some(target))
}

/// Asks for something that needs credentials, twice, so that one lost connection is not an outage.
async fn probe(target: &kube::Client) -> Result<(), String> {
    let once = || async {
        match tokio::time::timeout(PROBE_LIMIT, target.list_core_api_versions()).await {
            Ok(Ok(_)) => Ok(()),
            // Whatever answers at a tenant's address does not get to write in a status.
            Ok(Err(kube::Error::Api(status))) => Err(format!("its API server answers with status {}", status.code)),
            Ok(Err(error)) => Err(explain(&error)),
            Err(_) => Err(format!("no answer within {PROBE_LIMIT:?}")),
        }
    };
    if once().await.is_ok() {
        return Ok(());
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    once().await
}

/// A cluster that the hub cannot reach itself is judged by the heartbeat of whoever serves it.
fn heard_from(cluster: &Cluster, now: Timestamp) -> Contact {
    match &cluster.status.agent.last_seen {
        None => Contact::Awaited,
        Some(seen) if now.duration_since(seen.0) <= Cluster::OFFLINE_AFTER => Contact::Online,
        Some(_) => Contact::Offline("it has no kubeConfigSecret, and no agent has checked in".into()),
    }
}
