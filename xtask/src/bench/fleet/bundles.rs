//! One repository of many small Helm bundles, to Ready on the hub's own cluster.

use std::path::Path;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use sandbox::GitRepo;
use serde_json::json;

use super::rival::Rival;
use super::stage::{self, CONCURRENCY, LOCAL, Run, Stage, core, resource};
use super::{Bench, tenth};

pub(super) async fn run(bench: &mut Bench, size: usize) -> Result<()> {
    Run::heading("Bundles");
    let small = moorline(&bench.moorline, tenth(size)).await?.print(tenth(size), "moorline");
    let ours = moorline(&bench.moorline, size).await?.print(size, "moorline");
    let floor = floor(size).await?.print(size, "Floor");
    let theirs = match &bench.fleet {
        Some(dir) => Some(fleet(dir, size).await?.print(size, "Fleet")),
        None => None,
    };
    println!();
    ours.print_requests();
    bench.at_most("Time over the floor's", ours.seconds / floor.seconds, 2.0);
    bench.at_most("Time over Fleet's", theirs.map(|theirs| ours.seconds / theirs.seconds), 1.0 / 3.0);
    // A heap that fragments takes more.
    bench.at_most("Peak MiB", ours.peak_mib, 40.0 + size as f64 / 6.0);
    bench.scales([(tenth(size), &small), (size, &ours)]);
    Ok(())
}

async fn moorline(program: &Path, size: usize) -> Result<Run> {
    let (stage, hub) = Stage::with_hub(program).await?;
    deploy(&stage, &[hub.id()], &stage::repository(size)?, size).await
}

async fn fleet(folder: &Path, size: usize) -> Result<Run> {
    let (stage, rival) = Rival::start(folder).await?;
    deploy(&stage, &[&rival.controllers[..], &rival.agent].concat(), &stage::repository(size)?, size).await
}

/// Times a repository of `size` bundles becoming ready on the hub's own cluster.
pub(super) async fn deploy(stage: &Stage, processes: &[u32], repo: &GitRepo, size: usize) -> Result<Run> {
    let git = repo.serve()?;
    let git_repo = resource("GitRepo", LOCAL, "bench", json!({ "spec": { "repo": git.url() } }));
    let deploy = async { tokio::try_join!(stage.create(&git_repo), stage.bundles_are_ready(size, 1)).map(drop) };
    stage.measure(processes, deploy).await
}

/// For each bundle: its files, values, Bundle and deployment; its objects and release record; and two statuses.
async fn floor(size: usize) -> Result<Run> {
    let stage = Stage::bare().await?;
    let client = &stage.user.client().await?;
    let deploy = async |name: String| {
        let named = |kind, body| resource(kind, LOCAL, &name, body);
        let orders = [
            resource("Content", "", &name, json!({ "content": "A".repeat(600) })),
            core("Secret", LOCAL, &name, json!({ "stringData": { "values": "first" } })),
            named("Bundle", json!({ "spec": { "contentsId": name } })),
            named("BundleDeployment", json!({ "spec": { "deploymentID": name } })),
        ];
        let record =
            core("Secret", "default", &format!("{name}.v1"), json!({ "data": { "release": "A".repeat(2000) } }));
        for object in orders.into_iter().chain(stage::objects(&name, "first")).chain([record]) {
            stage::create(client, &object).await?;
        }
        stage::patch(client, &named("BundleDeployment", json!({ "status": { "ready": true } }))).await?;
        stage::patch(client, &named("Bundle", json!({ "status": { "summary": { "ready": 1 } } }))).await
    };
    let names = futures::stream::iter(0..size).map(|number| Ok(format!("app{number}")));
    stage.measure(&[], names.try_for_each_concurrent(CONCURRENCY, deploy)).await
}
