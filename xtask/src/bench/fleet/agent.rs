//! The memory and the writes of an agent that has settled.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use sandbox::{Run, eventually};
use serde_json::{Value, json};

use super::Bench;
use super::rival::Rival;
use super::spent::{code_mib, peak_mib, resident_mib};
use super::stage::{self, LOCAL, Stage, resource};

/// Longer than a heartbeat, and than every timer of a settled agent.
const WATCHED: Duration = Duration::from_secs(70);

pub(super) async fn run(bench: &mut Bench, size: usize) -> Result<()> {
    println!(
        "| {size} bundles | Floor: with none, MiB | Settled, MiB | Of that, code | Peak, MiB | Writes in {WATCHED:?} but heartbeats |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    let (ours, writes) = moorline(&bench.moorline, size).await?;
    let theirs = match &bench.fleet {
        Some(dir) => Some(fleet(dir, size).await?.0),
        None => None,
    };
    println!();
    bench.at_most("Settled MiB", ours, 30.0);
    bench.at_most("Memory over Fleet's", theirs.map(|theirs| ours / theirs), 1.0 / 3.0);
    bench.at_most("Writes but heartbeats", writes as f64, 0.0);
    Ok(())
}

/// The agent joins a hub on its own API server, as a second Cluster.
async fn moorline(program: &Path, size: usize) -> Result<(f64, usize)> {
    let (stage, _hub) = Stage::with_hub(program).await?;
    stage.create(&resource("ClusterRegistrationToken", LOCAL, "token", json!({ "spec": {} }))).await?;
    let read = ["get", "secret", "token", "-n", LOCAL, "-o", "go-template={{.data.values | base64decode}}"];
    let token = eventually("the token is issued", || async { stage.sandbox.kubectl().args(read).run().await }).await?;
    let mut join = tokio::process::Command::new(program);
    join.args(["join", "-", "--no-install", "--label", "pulls=true"]).env("KUBECONFIG", stage.user.kubeconfig());
    join.run_with(&token).await?;
    let agent = stage.lead(program, "agent").await?;
    hold(&stage, &[agent.id()], "moorline", size, json!({ "pulls": "true" })).await
}

async fn fleet(folder: &Path, size: usize) -> Result<(f64, usize)> {
    let (stage, rival) = Rival::start(folder).await?;
    hold(&stage, &rival.agent, "Fleet", size, json!({ "name": "local" })).await
}

/// Deploys to the cluster with these labels. Gives its agent's settled memory, and anybody's writes once settled.
async fn hold(stage: &Stage, agent: &[u32], who: &str, size: usize, labels: Value) -> Result<(f64, usize)> {
    let repo = stage::repository(size)?;
    let git = repo.serve()?;
    stage.settle().await;
    let idle = resident_mib(agent)?;
    let spec = json!({ "repo": git.url(), "targets": [{ "clusterSelector": { "matchLabels": labels } }] });
    stage.create(&resource("GitRepo", LOCAL, "bench", json!({ "spec": spec }))).await?;
    stage.bundles_are_ready(size, 1).await?;
    stage.settle().await;
    let writes = stage.writes_within(WATCHED).await?;
    let settled = resident_mib(agent)?;
    println!("| {who} | {idle:.1} | {settled:.1} | {:.1} | {:.1} | {writes} |", code_mib(agent)?, peak_mib(agent)?);
    Ok((settled, writes))
}
