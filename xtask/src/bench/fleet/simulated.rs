//! Clusters whose agents are played by the benchmark.

use std::time::Duration;

use anyhow::{Error, Result, bail};
use futures::{Stream, StreamExt, TryStreamExt};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::interval;

use super::stage::{self, CONCURRENCY, LOCAL, Stage, core, resource};

const LEASE: &str = "moorline-heartbeat";

pub(super) fn home(cluster: usize) -> String {
    bundle::names::cluster_namespace(LOCAL, &format!("c{cluster}"))
}

/// Leaves each cluster as its registration would.
pub(super) async fn enrol(stage: &Stage, clusters: usize) -> Result<()> {
    let enrol = async |number| {
        let (name, home) = (format!("c{number}"), home(number));
        let cluster = |body| resource("Cluster", LOCAL, &name, body);
        // Without the second label, Fleet would also deploy its agent there.
        let labels = json!({ "simulated": "true", "fleet.cattle.io/cluster-management": "bench" });
        stage.create(&cluster(json!({ "metadata": { "labels": labels }, "spec": {} }))).await?;
        // A hub makes this too, and would delete one that came before its Cluster.
        let notes = json!({ api::labels::CLUSTER: name, api::labels::CLUSTER_NAMESPACE: LOCAL });
        let made = stage.create(&core("Namespace", "", &home, json!({ "metadata": { "annotations": notes } }))).await;
        let is_there = |error: &Error| matches!(error.downcast_ref(), Some(kube::Error::Api(it)) if it.code == 409);
        made.or_else(|error| if is_there(&error) { Ok(()) } else { Err(error) })?;
        stage::patch(&stage.client, &cluster(json!({ "status": { "namespace": home } }))).await
    };
    futures::stream::iter(0..clusters).map(Ok).try_for_each_concurrent(CONCURRENCY, enrol).await
}

/// Stamps each cluster as seen, evenly over this long, as its agent's heartbeat would have the hub do.
pub(super) async fn check_in(stage: &Stage, clusters: usize, over: Duration) -> Result<()> {
    let mut turns = tokio::time::interval(over.div_f64(clusters as f64));
    for number in 0..clusters {
        turns.tick().await;
        let seen = json!({ "status": { "agent": { "lastSeen": format!("{:.0}", jiff::Timestamp::now()) } } });
        stage::patch(&stage.client, &resource("Cluster", LOCAL, &format!("c{number}"), seen)).await?;
    }
    Ok(())
}

/// Reports every deployment as ready, for as long as `work` lasts.
pub(super) async fn with_agents(
    stage: &Stage,
    answered: &watch::Sender<usize>,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let all = Api::<DynamicObject>::all_with(stage.client.clone(), &ApiResource::erase::<api::BundleDeployment>(&()));
    let agents = orders(all).await?.try_for_each_concurrent(CONCURRENCY, async |report| {
        stage::patch(&stage.client, &report).await.map(|()| answered.send_modify(|count| *count += 1))
    });
    tokio::select! {
        result = work => result,
        result = agents => result,
    }
}

/// The report that each order from now on calls for. Listing those from before would take longer than a small commit.
async fn orders(all: Api<DynamicObject>) -> Result<impl Stream<Item = Result<Value>>> {
    let first = all.list_metadata(&ListParams::default().limit(1)).await?;
    let (mut since, (sender, mut reports)) =
        (first.metadata.resource_version.unwrap_or_default(), mpsc::unbounded_channel());
    let failures = sender.clone();
    // It reads ahead, since the server drops a watcher that is slow.
    let follow = async move {
        while !sender.is_closed() {
            let mut events = all.watch(&WatchParams::default(), &since).await?.boxed();
            while let Some(event) = events.try_next().await?.filter(|_| !sender.is_closed()) {
                let deployment = match event {
                    WatchEvent::Added(it) | WatchEvent::Modified(it) => it,
                    WatchEvent::Error(status) => bail!("the watch of deployments failed: {status}"),
                    WatchEvent::Deleted(_) | WatchEvent::Bookmark(_) => continue,
                };
                since = deployment.resource_version().unwrap_or_default();
                let (id, home) = (&deployment.data["spec"]["deploymentID"], deployment.namespace().unwrap_or_default());
                if deployment.data["status"]["appliedDeploymentID"] != *id {
                    sender.send(Ok(report(&home, &deployment.name_any(), id, true))).ok();
                }
            }
        }
        Ok(())
    };
    tokio::spawn(async move { follow.await.or_else(|error| failures.send(Err(error))) });
    Ok(futures::stream::poll_fn(move |context| reports.poll_recv(context)))
}

fn report(home: &str, name: &str, id: &Value, ready: bool) -> Value {
    let condition = |kind, holds| json!({ "type": kind, "status": if holds { "True" } else { "False" } });
    let status = json!({
        "appliedDeploymentID": id, "release": format!("default/{name}:1"), "ready": ready, "nonModified": true,
        "conditions": [condition("Ready", ready), condition("Deployed", true), condition("Monitored", true)],
        "resources": [{ "apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": name }],
        "resourceCounts": { "desiredReady": 1, "ready": u8::from(ready), "notReady": u8::from(!ready) },
    });
    resource("BundleDeployment", home, name, json!({ "status": status }))
}

/// Reports on the first bundle of the first cluster, as its agent would.
pub(super) async fn report_first(stage: &Stage, ready: bool) -> Result<()> {
    let deployment = stage.sandbox.get("bundledeployments.fleet.cattle.io", &home(0), "app0").await?;
    stage::patch(&stage.client, &report(&home(0), "app0", &deployment["spec"]["deploymentID"], ready)).await
}

/// Gives each cluster a key, and waits until the hub has issued the accounts, roles, Lease and credentials for it.
pub(super) async fn register(stage: &Stage, clusters: usize) -> Result<()> {
    let cluster = |number: usize| {
        let key = json!({ api::ClusterRegistration::AGENT_KEY: api::store::digest(&number.to_be_bytes()) });
        let metadata = json!({ "labels": { "simulated": "true" }, "annotations": key });
        resource("Cluster", LOCAL, &format!("c{number}"), json!({ "metadata": metadata, "spec": {} }))
    };
    stage.create_all((0..clusters).map(cluster)).await?;
    let is_granted = |it: &DynamicObject| it.data["status"]["granted"] == true;
    stage.until(&ApiResource::erase::<api::ClusterRegistration>(&()), clusters, is_granted).await
}

pub(super) fn lease(cluster: usize) -> Value {
    let now = format!("{:.6}", jiff::Timestamp::now());
    let spec = json!({ "renewTime": now, "leaseDurationSeconds": api::Cluster::OFFLINE_AFTER.as_secs() });
    let mut lease = core("Lease", &home(cluster), LEASE, json!({ "spec": spec }));
    lease["apiVersion"] = json!("coordination.k8s.io/v1");
    lease
}

/// Renews each cluster's Lease once in every period, evenly, for as long as `work` lasts.
pub(super) async fn with_heartbeats<T>(
    stage: &Stage,
    clusters: usize,
    period: Duration,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut turns = interval(period.div_f64(clusters as f64));
    let turns = futures::stream::poll_fn(|context| turns.poll_tick(context).map(Some));
    let due = turns.zip(futures::stream::iter((0..clusters).cycle())).map(|(_, cluster)| Ok(cluster));
    let beats = due.try_for_each_concurrent(4 * CONCURRENCY, async |it| stage::patch(&stage.client, &lease(it)).await);
    tokio::select! {
        result = work => result,
        Err(error) = beats => Err(error),
    }
}
