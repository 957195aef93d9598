//! Bundles to many clusters whose agents are simulated, and then what one cluster's change of status costs.

use std::path::Path;
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use kube::core::{ApiResource, DynamicObject};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use sandbox::eventually_within;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::rival::Rival;
use super::stage::{self, CONCURRENCY, LOCAL, Run, Stage, core, resource};
use super::{Bench, tenth};

/// How often one deployment's readiness is changed.
const CHANGES: usize = 40;

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Size {
    /// How many clusters
    #[arg(long = "size", default_value_t = 1000, value_parser = super::size())]
    pub(super) clusters: usize,
    /// How many bundles each gets
    #[arg(long, default_value_t = 50, value_parser = super::size())]
    pub(super) bundles: usize,
}

pub(super) async fn run(bench: &mut Bench, size: Size) -> Result<()> {
    let (clusters, smaller) = (size.clusters, Size { clusters: tenth(size.clusters), ..size });
    Run::heading("Clusters");
    let [small, small_changes] = moorline(&bench.moorline, smaller).await?;
    let small_floor = floor(smaller).await?.print(smaller.clusters, "Floor");
    let [ours, changes] = moorline(&bench.moorline, size).await?;
    let floor = floor(size).await?.print(clusters, "Floor");
    let theirs = match &bench.fleet {
        Some(dir) => {
            let (stage, rival) = Rival::start(dir).await?;
            Some(deploy(&stage, &rival.controllers, size).await?.print(clusters, "Fleet"))
        }
        None => None,
    };
    println!();
    ours.print_requests();
    bench.at_most("Time over the floor's", ours.seconds / floor.seconds, 1.5);
    bench.at_most("Peak MiB", ours.peak_mib, 300.0);
    bench.at_most("Memory over Fleet's", theirs.map(|theirs| ours.peak_mib / theirs.peak_mib), 0.1);
    bench.scales([(smaller.clusters, &small), (clusters, &ours)]);
    println!("- The floor's time grew {:.2} times", floor.seconds / small_floor.seconds);
    let growth = changes.cpu_seconds / small_changes.cpu_seconds;
    bench.at_most(&format!("CPU for a change of status at {clusters} over that at {}", smaller.clusters), growth, 2.0);
    Ok(())
}

async fn moorline(program: &Path, size: Size) -> Result<[Run; 2]> {
    let (stage, hub) = Stage::with_hub(program).await?;
    let deployed = deploy(&stage, &[hub.id()], size).await?.print(size.clusters, "moorline");
    stage.settle().await;
    let changed = stage.measure(&[hub.id()], change_status(&stage, size)).await?;
    Ok([deployed, changed.print(size.clusters, &format!("moorline, {CHANGES} changes of status"))])
}

/// Enrols the clusters, then times every bundle becoming ready on them all.
pub(super) async fn deploy(stage: &Stage, processes: &[u32], size: Size) -> Result<Run> {
    enrol(stage, size.clusters).await?;
    stage.settle().await;
    let bundle = |number| {
        let map = core("ConfigMap", "default", &format!("app{number}"), json!({ "data": { "value": "first" } }));
        let spec = json!({
            "resources": [{ "name": "map.yaml", "content": map.to_string() }],
            "targets": [{ "clusterSelector": { "matchLabels": { "simulated": "true" } } }],
        });
        resource("Bundle", LOCAL, &format!("app{number}"), json!({ "spec": spec }))
    };
    let deploy = async {
        let ready = stage.bundles_are_ready(size.bundles, size.clusters);
        tokio::try_join!(stage.create_all((0..size.bundles).map(bundle)), ready).map(drop)
    };
    let answered = watch::Sender::new(0);
    stage.measure(processes, with_agents(stage, &answered, deploy)).await
}

/// Creates every deployment, for the same agents to answer.
async fn floor(size: Size) -> Result<Run> {
    let stage = Stage::bare().await?;
    enrol(&stage, size.clusters).await?;
    let (client, answered) = (stage.user.client().await?, watch::Sender::new(0));
    let all = (0..size.bundles).flat_map(|bundle| (0..size.clusters).map(move |cluster| Ok((bundle, cluster))));
    let create = async |(bundle, cluster): (usize, usize)| {
        let (name, id) = (format!("app{bundle}"), format!("s-{bundle:061}:{bundle:064}"));
        let labels = json!({
            api::labels::BUNDLE_NAME: name, api::labels::BUNDLE_NAMESPACE: LOCAL, api::labels::MANAGED: "true",
            api::labels::CLUSTER: format!("c{cluster}"), api::labels::CLUSTER_NAMESPACE: LOCAL,
        });
        let body =
            json!({ "metadata": { "labels": labels }, "spec": { "deploymentID": id, "stagedDeploymentID": id } });
        stage::create(&client, &resource("BundleDeployment", &home(cluster), &name, body)).await
    };
    let deploy = async {
        futures::stream::iter(all).try_for_each_concurrent(CONCURRENCY, create).await?;
        answered.subscribe().wait_for(|count| *count >= size.bundles * size.clusters).await?;
        Ok(())
    };
    stage.measure(&[], with_agents(&stage, &answered, deploy)).await
}

fn home(cluster: usize) -> String {
    bundle::names::cluster_namespace(LOCAL, &format!("c{cluster}"))
}

/// Leaves each cluster as its registration would.
async fn enrol(stage: &Stage, clusters: usize) -> Result<()> {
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
async fn with_agents(
    stage: &Stage,
    answered: &watch::Sender<usize>,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let all = Api::<DynamicObject>::all_with(stage.client.clone(), &ApiResource::erase::<api::BundleDeployment>(&()));
    let changes = watcher(all, watcher::Config::default()).default_backoff().applied_objects();
    let orders = changes.filter_map(async |change| {
        let deployment = change.ok()?;
        let id = &deployment.data["spec"]["deploymentID"];
        (deployment.data["status"]["appliedDeploymentID"] != *id)
            .then(|| Ok(report(&deployment.namespace().unwrap_or_default(), &deployment.name_any(), id, true)))
    });
    let agents = orders.try_for_each_concurrent(CONCURRENCY, async |report| {
        stage::patch(&stage.client, &report).await.map(|()| answered.send_modify(|count| *count += 1))
    });
    tokio::select! {
        result = work => result,
        result = agents => result,
    }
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

/// Turns one deployment red and green again, each time until its Bundle says so.
async fn change_status(stage: &Stage, size: Size) -> Result<()> {
    for ready in [false, true].into_iter().cycle().take(CHANGES) {
        report_first(stage, ready).await?;
        eventually_within(Duration::from_secs(600), "the Bundle shows the change", || async {
            let bundle = stage.sandbox.get("bundles.fleet.cattle.io", LOCAL, "app0").await?;
            let shown = bundle["status"]["summary"]["ready"].as_u64().unwrap_or_default();
            ensure!(shown + u64::from(!ready) == size.clusters as u64, "{}", bundle["status"]["summary"]);
            Ok(())
        })
        .await?;
    }
    Ok(())
}
