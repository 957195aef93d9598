//! Bundles to many clusters whose agents are simulated, and then what a change of status and a small commit cost.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use kube::core::{ApiResource, DynamicObject};
use sandbox::{GitRepo, Server, eventually_within};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::rival::Rival;
use super::simulated::{enrol, home, report_first, with_agents};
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
    let [small, small_changes, _] = moorline(&bench.moorline, smaller).await?;
    let [small_floor, _] = floors(smaller).await?;
    let [ours, changes, commit] = moorline(&bench.moorline, size).await?;
    let [floor, commit_floor] = floors(size).await?;
    let theirs = match &bench.fleet {
        Some(dir) => {
            let (stage, rival) = Rival::start(dir).await?;
            enrol(&stage, clusters).await?;
            Some(Deployed::start(&stage, &rival.controllers, size).await?.1.print(clusters, "Fleet"))
        }
        None => None,
    };
    println!();
    ours.print_requests();
    bench.at_most("Time over the floor's", ours.seconds / floor.seconds, 1.5);
    bench.at_most("Peak MiB", ours.peak_mib, 300.0);
    bench.at_most("Memory over Fleet's", theirs.map(|theirs| ours.peak_mib / theirs.peak_mib), 0.1);
    bench.scales([(smaller.clusters, &small), (clusters, &ours)]);
    let limit = 1.1 * clusters as f64 / smaller.clusters as f64;
    bench.at_most("Growth of the hub's CPU time", ours.cpu_seconds / small.cpu_seconds, limit);
    bench.at_most("Time of a commit to one bundle over the floor's", commit.seconds / commit_floor.seconds, 1.3);
    let others =
        commit.requests.iter().filter(|it| it.is_write() && it.resource == "bundledeployments" && it.name != "app0");
    bench.at_most("Its writes to other bundles' deployments", others.count() as f64, 0.0);
    println!("- The floor's time grew {:.2} times", floor.seconds / small_floor.seconds);
    let growth = changes.cpu_seconds / small_changes.cpu_seconds;
    bench.at_most(&format!("CPU for a change of status at {clusters} over that at {}", smaller.clusters), growth, 2.0);
    Ok(())
}

async fn moorline(program: &Path, size: Size) -> Result<[Run; 3]> {
    let (stage, hub) = Stage::with_hub(program).await?;
    enrol(&stage, size.clusters).await?;
    let (deployed, first) = Deployed::start(&stage, &[hub.id()], size).await?;
    let first = first.print(size.clusters, "moorline");
    stage.settle().await;
    let changed = stage.measure(&[hub.id()], change_status(&stage, size)).await?;
    let changed = changed.print(size.clusters, &format!("moorline, {CHANGES} changes of status"));
    let commit = deployed.change_one(&stage, &[hub.id()]).await?;
    Ok([first, changed, commit.print(size.clusters, "moorline, a commit to one bundle")])
}

/// A repository whose bundles are ready on every cluster.
pub(super) struct Deployed {
    repo: GitRepo,
    size: Size,
    _git: Server,
}

impl Deployed {
    /// Times every bundle becoming ready on all the clusters, which must be there.
    pub(super) async fn start(stage: &Stage, processes: &[u32], size: Size) -> Result<(Self, Run)> {
        let repo = GitRepo::new()?;
        (0..size.bundles).try_for_each(|number| write_bundle(&repo, number, "first"))?;
        let git = repo.commit("Add the bundles").and_then(|_| repo.serve())?;
        let spec = json!({ "repo": git.url(), "targets": [{ "clusterSelector": { "matchLabels": { "simulated": "true" } } }] });
        let git_repo = resource("GitRepo", LOCAL, "bench", json!({ "spec": spec }));
        stage.settle().await;
        let deploy = async {
            tokio::try_join!(stage.create(&git_repo), stage.bundles_are_ready(size.bundles, size.clusters)).map(drop)
        };
        let run = stage.measure(processes, with_agents(stage, &watch::Sender::new(0), deploy)).await?;
        Ok((Self { repo, size, _git: git }, run))
    }

    async fn change_one(&self, stage: &Stage, processes: &[u32]) -> Result<Run> {
        write_bundle(&self.repo, 0, "second")?;
        self.push(stage, processes, "Change one bundle").await
    }

    pub(super) async fn add(&self, stage: &Stage, processes: &[u32], mut bundles: Range<usize>) -> Result<Run> {
        bundles.try_for_each(|number| write_bundle(&self.repo, number, "first"))?;
        self.push(stage, processes, "Add more bundles").await
    }

    /// Times a commit, from its webhook until the GitRepo is ready at it.
    async fn push(&self, stage: &Stage, processes: &[u32], subject: &str) -> Result<Run> {
        let commit = self.repo.commit(subject)?;
        let push = json!({ "webhookCommit": commit, "lastWebhookTime": format!("{:.0}", jiff::Timestamp::now()) });
        let is_ready = |repo: &DynamicObject| {
            repo.data["status"]["commit"] == commit && repo.data["status"]["readyClusters"] == self.size.clusters
        };
        let deploy = async {
            stage::patch(&stage.client, &resource("GitRepo", LOCAL, "bench", json!({ "status": push }))).await?;
            stage.until(&ApiResource::erase::<api::GitRepo>(&()), 1, is_ready).await
        };
        stage.measure(processes, with_agents(stage, &watch::Sender::new(0), deploy)).await
    }
}

fn write_bundle(repo: &GitRepo, number: usize, value: &str) -> Result<()> {
    let name = format!("app{number}");
    repo.write(&format!("{name}/fleet.yaml"), format!("name: {name}\n"))?;
    let map = core("ConfigMap", "default", &name, json!({ "data": { "value": value } }));
    repo.write(&format!("{name}/map.yaml"), map.to_string())
}

/// For the first deployment, and for a commit to one bundle.
async fn floors(size: Size) -> Result<[Run; 2]> {
    let stage = Stage::bare().await?;
    enrol(&stage, size.clusters).await?;
    let first = floor(&stage, size.clusters, 0..size.bundles, 0).await?.print(size.clusters, "Floor");
    let commit = floor(&stage, size.clusters, 0..1, 1).await?;
    Ok([first, commit.print(size.clusters, "Floor, a commit to one bundle")])
}

/// Gives the deployments of some bundles a revision, for the same agents to answer. The first revision creates it.
pub(super) async fn floor(stage: &Stage, clusters: usize, bundles: Range<usize>, revision: usize) -> Result<Run> {
    let (client, answered) = (stage.user.client().await?, watch::Sender::new(0));
    let all = bundles.clone().flat_map(|bundle| (0..clusters).map(move |cluster| Ok((bundle, cluster))));
    let write = async |(bundle, cluster): (usize, usize)| {
        let object = deployment(bundle, cluster, revision);
        if revision == 0 { stage::create(&client, &object).await } else { stage::patch(&client, &object).await }
    };
    let deploy = async {
        futures::stream::iter(all).try_for_each_concurrent(CONCURRENCY, write).await?;
        answered.subscribe().wait_for(|count| *count >= bundles.len() * clusters).await?;
        Ok(())
    };
    stage.measure(&[], with_agents(stage, &answered, deploy)).await
}

fn deployment(bundle: usize, cluster: usize, revision: usize) -> Value {
    let (name, id) = (format!("app{bundle}"), format!("s-{bundle:061}:{revision:064}"));
    let labels = json!({
        api::labels::BUNDLE_NAME: name, api::labels::BUNDLE_NAMESPACE: LOCAL, api::labels::MANAGED: "true",
        api::labels::CLUSTER: format!("c{cluster}"), api::labels::CLUSTER_NAMESPACE: LOCAL,
    });
    let body = json!({ "metadata": { "labels": labels }, "spec": { "deploymentID": id, "stagedDeploymentID": id } });
    resource("BundleDeployment", &home(cluster), &name, body)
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
