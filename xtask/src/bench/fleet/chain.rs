//! Bundles of one object that each depend on the one before, with `moorline deploy` and through a hub.

use std::path::Path;

use anyhow::Result;
use sandbox::GitRepo;
use serde_json::json;

use super::stage::{Stage, core};
use super::{Bench, bundles, tenth};
use crate::bench::process::{Usage, apart};

/// How much more than the work the cost may grow, for the noise of two single runs.
const NOISE: f64 = 1.2;
/// To find one release's records, the API server reads every Secret of its namespace. That is no cost of the chain.
const IN_NAMESPACE: usize = 20;

enum Driver {
    Deploy,
    Hub,
}

pub(super) async fn run(bench: &mut Bench, size: usize) -> Result<()> {
    println!("| Bundles | | Seconds | CPU seconds | Peak MiB |\n|--:|---|--:|--:|--:|");
    let mut growths = Vec::new();
    for (who, driver) in [("deploy", Driver::Deploy), ("hub", Driver::Hub)] {
        let measure = async |size| {
            let (program, repo) = (&bench.moorline, repository(size)?);
            let usage = match driver {
                Driver::Deploy => deploy(program, &repo).await?,
                Driver::Hub => hub(program, &repo, size).await?,
            };
            let Usage { wall_ms, cpu_ms, peak_mib } = usage;
            println!("| {size} | {who} | {:.2} | {:.2} | {peak_mib:.0} |", wall_ms / 1e3, cpu_ms / 1e3);
            anyhow::Ok(usage)
        };
        let small = measure(tenth(size)).await?;
        growths.push((who, measure(size).await?.over(small)));
    }
    println!();
    let limit = NOISE * size as f64 / tenth(size) as f64;
    for (who, growth) in growths {
        bench.at_most(&format!("Growth of the time, {who}"), growth.wall_ms, limit);
        bench.at_most(&format!("Growth of the CPU time, {who}"), growth.cpu_ms, limit);
    }
    Ok(())
}

fn repository(size: usize) -> Result<GitRepo> {
    let repo = GitRepo::new()?;
    for number in 0..size {
        let name = format!("link{number}");
        let before = Vec::from_iter(number.checked_sub(1).map(|it| json!({ "name": format!("link{it}") })));
        let namespace = format!("links{}", number / IN_NAMESPACE);
        let options = json!({ "name": name, "dependsOn": before, "defaultNamespace": namespace });
        repo.write(&format!("{name}/fleet.yaml"), options.to_string())?;
        repo.write(&format!("{name}/map.yaml"), core("ConfigMap", &namespace, &name, json!({})).to_string())?;
    }
    repo.commit("Add the chain").map(|_| repo)
}

async fn deploy(program: &Path, repo: &GitRepo) -> Result<Usage> {
    let (stage, mut command) = (Stage::empty().await?, apart(program)?);
    command.args(["deploy", "--timeout=1h"]).arg(repo.path()).env("KUBECONFIG", stage.user.kubeconfig());
    tokio::task::block_in_place(|| Usage::of_success(command.env("HOME", stage.sandbox.dir())))
}

async fn hub(program: &Path, repo: &GitRepo, size: usize) -> Result<Usage> {
    let (stage, hub) = Stage::with_hub(program).await?;
    let run = bundles::deploy(&stage, &[hub.id()], repo, size).await?;
    Ok(Usage { wall_ms: run.seconds * 1e3, cpu_ms: run.cpu_seconds * 1e3, peak_mib: run.peak_mib })
}
