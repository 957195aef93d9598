//! One tenant's commits, while another's downloads trickle, its kustomizations explode and its charts hoard memory.

use anyhow::{Context, Result, ensure};
use sandbox::overload::{self, Files, Trickle};
use sandbox::{GitRepo, Server, eventually};
use serde_json::Value;

use super::spent::{peak_mib, with_peak_of_descendants};
use super::stage::Stage;
use super::webhook::Pushed;
use super::{Bench, median};

const NOISY: &str = "noisy";
const QUIET_COMMITS: usize = 15;
/// A round that is still not done after this many of the first tenant's commits is stuck.
const MOST_COMMITS_PER_ROUND: usize = 500;

/// One of the other tenant's repositories.
struct Noisy {
    name: String,
    count: usize,
    /// Why its bundles are refused. Empty if they deploy.
    refusal: &'static str,
    repo: GitRepo,
    _git: Server,
}

pub(super) async fn run(bench: &mut Bench, rounds: usize) -> Result<()> {
    let (stage, hub) = Stage::with_hub(&bench.moorline).await?;
    let (pushed, mut quiet) = (Pushed::start(&stage, &hub).await?, Vec::new());
    for number in 0..QUIET_COMMITS {
        quiet.push(pushed.push(&stage, &format!("quiet{number}")).await?);
    }

    let (disturbed, children_mib) = with_peak_of_descendants(hub.id(), disturb(&stage, &pushed, rounds)).await?;
    let own_mib = peak_mib(&[hub.id()])?;

    println!("| The other tenant | Commits | Median seconds | Slowest |\n|---|--:|--:|--:|");
    for (state, samples) in [("Quiet", &quiet), ("All four inputs", &disturbed)] {
        let slowest = samples.iter().copied().fold(0.0, f64::max);
        println!("| {state} | {} | {:.3} | {slowest:.3} |", samples.len(), median(samples.clone()));
    }
    println!("\n- Peak MiB: {own_mib:.0} for the hub, and {children_mib:.0} for its children together");
    bench.at_most("Median time over the quiet one", median(disturbed) / median(quiet), 3.0);
    bench.at_most("Both peaks together, in MiB", own_mib + children_mib, 1024.0);
    Ok(())
}

/// Starts the other tenant, and times the first one's commits.
async fn disturb(stage: &Stage, pushed: &Pushed, rounds: usize) -> Result<Vec<f64>> {
    let (trickle, mut slow) = (Trickle::start()?, Vec::new());
    for number in 0..4 {
        slow.push(Noisy::start(stage, &format!("trickle{number}"), 1, &trickle.bundle(), "").await?);
    }
    eventually("four downloads trickle", || async { (trickle.downloads() == 4).then_some(()).context("not yet") })
        .await?;
    let busy = [
        Noisy::start(stage, "bases", 8, &overload::doubling_bases(30, 1), "limit of 10000 bases").await?,
        Noisy::start(stage, "bomb", 1, &overload::alias_bomb(), "aliases expand").await?,
        Noisy::start(stage, "hungry", 4, &overload::hungry_chart(), "").await?,
    ];
    let mut disturbed = Vec::new();
    for round in 0..rounds {
        disturbed.extend(measure_round(stage, pushed, &busy, round).await?);
    }
    ensure!(trickle.downloads() == slow.len(), "the downloads did not last");
    Ok(disturbed)
}

/// Changes every busy bundle, and times commits from when the hub has them all until it has rendered them all.
async fn measure_round(stage: &Stage, pushed: &Pushed, busy: &[Noisy], round: usize) -> Result<Vec<f64>> {
    let commits = busy.iter().map(|noisy| noisy.change(round)).collect::<Result<Vec<_>>>()?;
    let has_all = async |holds: fn(&Noisy, &Value) -> bool| {
        for (noisy, commit) in busy.iter().zip(&commits) {
            let status = stage.sandbox.get("gitrepos.fleet.cattle.io", NOISY, &noisy.name).await?["status"].take();
            ensure!(status["commit"] == *commit && holds(noisy, &status), "{}: {}", noisy.name, status["conditions"]);
        }
        Ok(())
    };
    eventually("the other tenant's commits are scanned", || has_all(|_, _| true)).await?;
    let mut samples = Vec::new();
    loop {
        samples.push(pushed.push(stage, &format!("round{round}-{}", samples.len())).await?);
        match has_all(Noisy::is_done).await {
            Ok(()) => return Ok(samples),
            Err(error) if samples.len() == MOST_COMMITS_PER_ROUND => return Err(error),
            Err(_) => {}
        }
    }
}

impl Noisy {
    async fn start(stage: &Stage, name: &str, count: usize, files: &Files, refusal: &'static str) -> Result<Self> {
        let repo = overload::repository("copy", count, files)?;
        let git = repo.serve()?;
        for object in overload::tenant(NOISY, name, git.url()) {
            stage.sandbox.apply(&object.to_string()).await?;
        }
        Ok(Self { name: name.into(), count, refusal, repo, _git: git })
    }

    /// Any new file makes a bundle render again.
    fn change(&self, round: usize) -> Result<String> {
        (0..self.count)
            .try_for_each(|number| self.repo.write(&format!("copy{number}/round.txt"), round.to_string()))?;
        self.repo.commit("Render again")
    }

    fn is_done(&self, status: &Value) -> bool {
        let state = if self.refusal.is_empty() { "ready" } else { "errApplied" };
        status["summary"][state] == self.count && status["conditions"].to_string().contains(self.refusal)
    }
}
