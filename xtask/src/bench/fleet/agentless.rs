//! What each cluster costs that the hub serves through a kubeconfig. All of them lead to one API server, with an
//! account that sees one namespace. Otherwise every agent would read and watch the objects of all the others.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::{Value, json};

use super::spent::resident_mib;
use super::stage::{self, CONCURRENCY, LOCAL, Stage, core, resource};
use super::{Bench, tenth};

pub(super) async fn run(bench: &mut Bench, size: usize) -> Result<()> {
    println!("| Clusters | Floor: the hub with none, MiB | With them, MiB | MiB for each |\n|--:|--:|--:|--:|");
    let small = cost_of_each(&bench.moorline, tenth(size)).await?;
    let full = cost_of_each(&bench.moorline, size).await?;
    println!("\n- Fleet: not run, since it installs an agent in every cluster");
    bench.at_most("MiB for each cluster", full, 3.0);
    bench.at_most(&format!("That at {size} over that at {}", tenth(size)), full / small, 1.0);
    Ok(())
}

async fn cost_of_each(program: &Path, size: usize) -> Result<f64> {
    let (stage, hub) = Stage::with_hub(program).await?;
    stage.settle().await;
    let idle = resident_mib(&[hub.id()])?;

    deploy(&stage, size).await?;
    let serving = resident_mib(&[hub.id()])?;
    let each = (serving - idle) / size as f64;
    println!("| {size} | {idle:.1} | {serving:.1} | {each:.2} |");
    Ok(each)
}

/// Each cluster gets one bundle of four objects, in a namespace of its own.
async fn deploy(stage: &Stage, size: usize) -> Result<()> {
    futures::stream::iter(names(size)).map(Ok).try_for_each_concurrent(CONCURRENCY, |name| enrol(stage, name)).await?;
    stage.create(&bundle(size, "first")).await?;
    stage.bundles_are_ready(1, size).await?;
    stage.settle().await;
    Ok(())
}

async fn enrol(stage: &Stage, name: String) -> Result<()> {
    let role = json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin" });
    let subjects = json!([{ "kind": "ServiceAccount", "namespace": name, "name": "hub" }]);
    let mut binding = core("RoleBinding", &name, "hub", json!({ "roleRef": role, "subjects": subjects }));
    binding["apiVersion"] = json!("rbac.authorization.k8s.io/v1");
    for object in [core("Namespace", "", &name, json!({})), core("ServiceAccount", &name, "hub", json!({})), binding] {
        stage.create(&object).await?;
    }
    let request = http::Request::post(format!("/api/v1/namespaces/{name}/serviceaccounts/hub/token"));
    let issued: Value =
        stage.client.request(request.header("content-type", "application/json").body(b"{}".into())?).await?;
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(stage.user.kubeconfig())?)?;
    kubeconfig["users"][0]["user"] = json!({ "token": issued["status"]["token"] });
    stage.create(&core("Secret", LOCAL, &name, json!({ "stringData": { "value": kubeconfig.to_string() } }))).await?;
    stage
        .create(&resource(
            "Cluster",
            LOCAL,
            &name,
            json!({ "spec": { "kubeConfigSecret": name, "agentNamespace": name } }),
        ))
        .await
}

fn names(size: usize) -> impl Iterator<Item = String> {
    (0..size).map(|number| format!("c{number}"))
}

fn bundle(size: usize, value: &str) -> Value {
    let file = |(number, mut object): (usize, Value)| {
        object["metadata"] = json!({ "name": "app" });
        json!({ "name": format!("{number}.yaml"), "content": object.to_string() })
    };
    let spec = json!({
        "resources": Vec::from_iter(stage::objects("app", value).into_iter().enumerate().map(file)),
        "targets": Vec::from_iter(names(size).map(|name| json!({ "clusterName": name, "defaultNamespace": name }))),
        "correctDrift": { "enabled": true },
    });
    resource("Bundle", LOCAL, "app", json!({ "spec": spec }))
}

/// One replica beside three, of which the leader is then killed.
pub(super) async fn run_replicas(bench: &mut Bench, size: usize) -> Result<()> {
    let alone = {
        let (stage, hub) = Stage::with_hub(&bench.moorline).await?;
        deploy(&stage, size).await?;
        resident_mib(&[hub.id()])?
    };
    let (stage, leader) = Stage::with_hub(&bench.moorline).await?;
    let second = stage.start(&bench.moorline, "hub", "64 of clusters").await?;
    let third = stage.start(&bench.moorline, "hub", "42 of clusters").await?;
    deploy(&stage, size).await?;
    let each = [&leader, &second, &third].map(|replica| resident_mib(&[replica.id()]));
    let each = each.into_iter().collect::<Result<Vec<_>>>()?;

    // A cluster counts as served once its drift is corrected.
    let map = |name: String| core("ConfigMap", &name, "app", json!({ "data": { "value": "edited" } }));
    let killed = Instant::now();
    leader.kill();
    for name in names(size) {
        stage::patch(&stage.client, &map(name)).await?;
    }
    let is_restored = |it: &DynamicObject| it.name_any() == "app" && it.data["data"]["value"] == "first";
    stage.until(&stage::kind_of(&map(String::new())), size, is_restored).await?;
    let seconds = killed.elapsed().as_secs_f64();

    println!(
        "| Clusters | One replica, MiB | Three, MiB | Seconds from a kill until all are served |\n|--:|--:|--:|--:|"
    );
    println!("| {size} | {alone:.0} | {each:.0?} | {seconds:.1} |\n");
    bench.at_most("The largest of three over one alone", each.into_iter().fold(0.0, f64::max) / alone, 0.5);
    bench.at_most("Seconds until all are served", seconds, 20.0);
    Ok(())
}
