//! What each cluster costs that the hub serves through a kubeconfig. All of them lead to one API server.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::spent::resident_mib;
use super::stage::{self, LOCAL, Stage, core, resource};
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

/// Each cluster runs one bundle of four objects, in a namespace of its own.
async fn cost_of_each(program: &Path, size: usize) -> Result<f64> {
    let (stage, hub) = Stage::with_hub(program).await?;
    stage.settle().await;
    let idle = resident_mib(&[hub.id()])?;

    let names = || (0..size).map(|number| format!("c{number}"));
    let kubeconfig = std::fs::read_to_string(stage.user.kubeconfig())?;
    let secret = |name: String| core("Secret", LOCAL, &name, json!({ "stringData": { "value": kubeconfig } }));
    let cluster = |name: String| resource("Cluster", LOCAL, &name, json!({ "spec": { "kubeConfigSecret": name } }));
    stage.create_all(names().map(secret).chain(names().map(cluster))).await?;
    let file = |(number, mut object): (usize, serde_json::Value)| {
        object["metadata"] = json!({ "name": "app" });
        json!({ "name": format!("{number}.yaml"), "content": object.to_string() })
    };
    let spec = json!({
        "resources": Vec::from_iter(stage::objects("app", "first").into_iter().enumerate().map(file)),
        "targets": Vec::from_iter(names().map(|name| json!({ "clusterName": name, "defaultNamespace": name }))),
    });
    stage.create(&resource("Bundle", LOCAL, "app", json!({ "spec": spec }))).await?;
    stage.bundles_are_ready(1, size).await?;
    stage.settle().await;

    let serving = resident_mib(&[hub.id()])?;
    let each = (serving - idle) / size as f64;
    println!("| {size} | {idle:.1} | {serving:.1} | {each:.2} |");
    Ok(each)
}
