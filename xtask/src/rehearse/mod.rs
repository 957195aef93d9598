//! `cargo xtask rehearse`: both migrations and their undoing, against Fleet's own programs.

pub(crate) mod fleet;
mod pods;
mod record;
mod stage;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use self::fleet::{DOWNSTREAM, LOCAL};
use self::stage::{Identities, Stage, wait};

/// On the hub's cluster: two bundles of harbour, three of shop, a HelmOp and a Bundle. On the other: three of shop.
const DEPLOYMENTS: usize = 10;
const OF_SHOP: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder with Fleet's fleetcontroller, fleetagent, fleetcli and crds.yaml
    #[arg(value_name = "DIR")]
    fleet: PathBuf,
    /// The program to rehearse with [default: a fresh release build]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Only save what Fleet has written to this file, for the tests that run without Fleet
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let moorline = crate::cargo::given_or_release(args.binary.as_deref())?;
    tokio::runtime::Runtime::new()?.block_on(async {
        println!("Fleet deploys {DEPLOYMENTS} releases to two clusters");
        let stage = Stage::set(&args.fleet, moorline).await?;
        let rehearsal = async {
            stage.ready(DEPLOYMENTS, 0).await?;
            if let Some(file) = &args.record {
                return record::record(&stage, file).await;
            }
            let before = stage.identities().await?;
            one_git_repo(&stage, &before).await?;
            whole(&stage).await
        };
        rehearsal.await.with_context(|| format!("the logs end:\n{}", stage.logs()))
    })
}

async fn one_git_repo(stage: &Stage, before: &Identities) -> Result<()> {
    println!("One GitRepo on each cluster moves, while Fleet runs");
    let hub = stage.start_hub(&["--shard-id", "moorline"])?;
    for namespace in [LOCAL, DOWNSTREAM] {
        print!("{}", stage.migrate(&["--gitrepo", "shop", "-n", namespace, "--apply"]).await?);
    }
    stage.ready(DEPLOYMENTS - 2 * OF_SHOP, 2 * OF_SHOP).await?;
    stage.deploy(json!({ "text": "beside" })).await?;
    sweep(stage).await?;
    is_untouched(stage, before).await?;

    println!("They go back");
    for namespace in [LOCAL, DOWNSTREAM] {
        stage.migrate(&["--gitrepo", "shop", "-n", namespace, "--undo"]).await?;
    }
    fleet_is_back(stage, before, "returned").await?;
    stage.stop_hub(hub).await
}

async fn whole(stage: &Stage) -> Result<()> {
    println!("Fleet wedges on a hash mismatch, and holds a commit back");
    let before = stage.identities().await?;
    stage.wedge("shop-banner").await?;
    let lines = json!({ "text": "held back" });
    stage.announce(&lines)?;
    stage.shows(&stage.edge, &lines).await?;
    wait("Fleet reports the mismatch", || async {
        let bundle = stage.hub.get(stage::BUNDLE, LOCAL, "shop-banner").await?;
        let log = std::fs::read_to_string(stage.hub.dir().join("fleet-fleetcontroller.log"))?;
        ensure!(log.contains("ValuesHash inconsistency"), "{}", bundle["status"]["conditions"]);
        Ok(())
    })
    .await?;
    ensure!(stage.hub.get("ConfigMap", "shop", "banner").await?["data"] != lines, "Fleet is not wedged");

    println!("The whole installation moves");
    ensure!(stage.migrate(&["--apply"]).await.is_err(), "a release would change, and that was not refused");
    print!("{}", stage.migrate(&["--apply", "--force"]).await?);
    stage.hub.delete("ValidatingAdmissionPolicyBinding", "", "wedge").await?;
    let hub = stage.start_hub(&[])?;
    stage.ready(0, DEPLOYMENTS).await?;
    stage.shows(&stage.hub, &lines).await?;
    stage.deploy(json!({ "text": "alone", "more": "ours" })).await?;
    is_untouched(stage, &before).await?;

    println!("It goes back");
    stage.stop_hub(hub).await?;
    stage.migrate(&["--undo"]).await?;
    fleet_is_back(stage, &before, "home").await
}

/// Fleet renders afresh, so the chart that never renders the same twice restarts then, as it does on any upgrade.
async fn fleet_is_back(stage: &Stage, before: &Identities, text: &str) -> Result<()> {
    stage.ready(DEPLOYMENTS, 0).await?;
    stage.deploy(json!({ "text": text })).await?;
    sweep(stage).await?;
    let steady = |mut all: Identities| {
        all.retain(|name, _| !name.contains("shop/vault-"));
        all.iter_mut().filter(|(name, _)| name.ends_with("shop/vault")).for_each(|(_, it)| it.1 = json!(null));
        all
    };
    compare(&steady(before.clone()), &steady(stage.identities().await?))
}

async fn sweep(stage: &Stage) -> Result<()> {
    tokio::try_join!(stage.sweep(&stage.hub), stage.sweep(&stage.edge))?;
    println!("  Fleet's clean-up has made a whole pass on both clusters");
    Ok(())
}

async fn is_untouched(stage: &Stage, before: &Identities) -> Result<()> {
    compare(before, &stage.identities().await?)
}

fn compare(before: &Identities, after: &Identities) -> Result<()> {
    let changed = before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name));
    let changed: Vec<_> = changed.map(|name| (name, before.get(name), after.get(name))).collect();
    ensure!(changed.is_empty(), "these changed their UID or generation: {changed:#?}");
    println!("  {} objects and pods have kept their UID and generation", before.len());
    Ok(())
}
