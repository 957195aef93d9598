//! How soon a hub tells of a change and corrects drift, and what it writes when nothing happens.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sandbox::{Behaviour, GitRepo, Pods, Process, Request, Sandbox, User, eventually};
use serde_json::{Value, json};

const TARGET: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(10);
const GIVE_UP: Duration = Duration::from_secs(30);
/// Without a write for this long, the hub has settled.
const QUIET: Duration = Duration::from_secs(5);
const NAMESPACE: &str = "bench";
const WORKSPACE: &str = "fleet-local";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many bundles to deploy; each gives two samples of each kind
    #[arg(long, default_value_t = 25, value_parser = clap::value_parser!(u16).range(1..))]
    bundles: u16,
    /// For how many seconds to count the settled hub's writes
    #[arg(long, default_value_t = 120)]
    settled: u64,
}

pub(super) fn run(args: Args, binary: PathBuf) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(measure(args, &binary))
}

async fn measure(args: Args, binary: &Path) -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let user = sandbox.user("hub").await?;
    let mut hub = Command::new(binary);
    hub.args(["hub", "--listen", "127.0.0.1:0", "--kubeconfig"]).arg(user.kubeconfig());
    let _hub = Process::spawn(hub, &sandbox.dir().join("hub.log"))?;
    let names: Vec<_> = (0..args.bundles).map(|number| format!("app{number}")).collect();
    let repo = repository(&names)?;
    let server = repo.serve()?;
    let git_repo = json!({
        "apiVersion": "fleet.cattle.io/v1alpha1", "kind": "GitRepo", "metadata": {"namespace": WORKSPACE, "name": "bench"},
        "spec": {"repo": server.url(), "branch": "master", "correctDrift": {"enabled": true}},
    })
    .to_string();
    eventually("the hub is up", || sandbox.apply(&git_repo)).await?;
    for name in &names {
        eventually("the bundles are ready", || is_in_state(&sandbox, name, "ready")).await?;
    }

    let (mut readiness, mut drift) = (Vec::new(), Vec::new());
    for name in &names {
        readiness.push(change_readiness(&sandbox, name, Behaviour::Unready, "notReady").await?);
        readiness.push(change_readiness(&sandbox, name, Behaviour::Run, "ready").await?);
        sandbox
            .update("ConfigMap", NAMESPACE, name, "editor", |it: &mut Value| it["data"]["key"] = json!("edited"))
            .await?;
        drift.push(time(async || is_restored(&sandbox, name).await).await?);
        eventually("the bundle is ready again", || is_in_state(&sandbox, name, "ready")).await?;
        sandbox.delete("ConfigMap", NAMESPACE, name).await?;
        drift.push(time(async || is_restored(&sandbox, name).await).await?);
    }
    println!("| | Samples | Median, ms | 95th percentile, ms | Slowest, ms |\n|---|--:|--:|--:|--:|");
    let slowest = row("A pod's readiness reaches the Bundle", readiness).max(row("Drift is corrected", drift));

    // A bundle that stays red is looked at on a timer, and must write no more than a green one.
    change_readiness(&sandbox, &names[0], Behaviour::Unready, "notReady").await?;
    let others = settled_writes(&user, Duration::from_secs(args.settled)).await?;
    ensure!(slowest <= TARGET, "a 95th percentile is over {TARGET:?}");
    ensure!(others == 0, "the settled hub wrote more than heartbeats");
    Ok(())
}

fn repository(names: &[String]) -> Result<GitRepo> {
    let repo = GitRepo::new()?;
    for name in names {
        let container =
            json!({"name": "app", "image": "example.com/app:1", "readinessProbe": {"tcpSocket": {"port": 80}}});
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
        });
        let settings =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": "git"}});
        repo.write(&format!("{name}/fleet.yaml"), format!("defaultNamespace: {NAMESPACE}\n"))?;
        repo.write(&format!("{name}/objects.yaml"), format!("{deployment}\n---\n{settings}\n"))?;
    }
    repo.commit("Add the bundles")?;
    Ok(repo)
}

/// The time includes what the node and Kubernetes' controllers take to pass the change on to the Deployment.
async fn change_readiness(sandbox: &Sandbox, name: &str, behaviour: Behaviour, state: &str) -> Result<Duration> {
    sandbox.node().set(Pods::in_namespace(NAMESPACE).labelled("app", name), behaviour);
    time(async || is_in_state(sandbox, name, state).await).await
}

async fn is_in_state(sandbox: &Sandbox, name: &str, state: &str) -> Result<()> {
    let bundle = sandbox.get("bundles.fleet.cattle.io", WORKSPACE, &format!("bench-{name}")).await?;
    ensure!(bundle["status"]["summary"][state] == 1, "{name} is not {state}: {}", bundle["status"]);
    Ok(())
}

async fn is_restored(sandbox: &Sandbox, name: &str) -> Result<()> {
    ensure!(sandbox.get("ConfigMap", NAMESPACE, name).await?["data"]["key"] == "git", "{name} has not been restored");
    Ok(())
}

async fn time(check: impl AsyncFn() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    loop {
        match check().await {
            Ok(()) => return Ok(start.elapsed()),
            Err(error) if start.elapsed() > GIVE_UP => return Err(error),
            Err(_) => tokio::time::sleep(POLL).await,
        }
    }
}

/// Prints a row of the table, and returns its 95th percentile.
fn row(what: &str, mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    let [median, p95, slowest] = [50, 95, 100].map(|percent| samples[(samples.len() * percent).div_ceil(100) - 1]);
    println!("| {what} | {} | {} | {} | {} |", samples.len(), median.as_millis(), p95.as_millis(), slowest.as_millis());
    p95
}

/// Prints the writes of a settled hub, and returns how many were not heartbeats.
async fn settled_writes(user: &User, period: Duration) -> Result<usize> {
    let changes = async || Ok::<_, anyhow::Error>(user.writes().await?.iter().filter(|it| !is_heartbeat(it)).count());
    eventually("the hub has settled", || async {
        let before = changes().await?;
        tokio::time::sleep(QUIET).await;
        ensure!(changes().await? == before, "it is still writing");
        Ok(())
    })
    .await?;
    let before = user.writes().await?.len();
    tokio::time::sleep(period).await;
    let writes = user.writes().await?.split_off(before);
    let mut counts = BTreeMap::<_, usize>::new();
    for write in &writes {
        let resource = format!("{}/{}", write.resource, write.subresource);
        *counts.entry((resource.trim_end_matches('/').to_owned(), is_heartbeat(write))).or_default() += 1;
    }
    println!("\n| Writes in {} settled seconds | Count | Heartbeat |\n|---|--:|---|", period.as_secs());
    for ((resource, is_heartbeat), count) in counts {
        println!("| {resource} | {count} | {} |", if is_heartbeat { "yes" } else { "no" });
    }
    Ok(writes.iter().filter(|write| !is_heartbeat(write)).count())
}

/// The leader's Lease, and a Cluster's `lastSeen`.
fn is_heartbeat(write: &Request) -> bool {
    write.resource == "leases" || (write.resource == "clusters" && write.subresource == "status")
}
