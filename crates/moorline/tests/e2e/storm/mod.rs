//! A hub with three replicas and three clusters take a stream of commits while things break at random.
//!
//! A seed fixes the commits and the faults, though not their timing. `cargo xtask storm` runs this at any length.

mod calm;
mod evidence;
mod faults;
mod fleet;
mod history;
mod overload;
mod slips;
mod wedges;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use self::evidence::Evidence;
use self::fleet::Fleet;
use self::history::History;
use self::slips::Slip;
use self::wedges::Wedges;
use crate::hub::{GIT_REPO, LOCAL};

const FAULTS_PER_COMMIT: u64 = 5;
/// The next commit would cure much that is stuck, so the fleet is made to heal without one this often.
const COMMITS_PER_CALM: u64 = 10;
const COMMITS_PER_SLIP: u64 = 3;
/// The backup is from the calm before.
const COMMITS_PER_RESTORE: u64 = 2 * COMMITS_PER_CALM;

#[tokio::test]
async fn the_fleet_heals_after_a_storm() -> Result<()> {
    let (seed, faults) = (setting("MOORLINE_STORM_SEED", 1)?, setting("MOORLINE_STORM_FAULTS", 25)?);
    let mut fleet = Fleet::start(Evidence::new(seed)?).await?;
    let outcome = run(&mut fleet, seed, faults).await;
    let Fleet { evidence, clusters, .. } = &fleet;
    if outcome.is_ok() {
        return evidence.discard();
    }
    if let Err(error) = evidence.complete(clusters).await {
        tell(&format!("some evidence is missing: {error:#}"));
    }
    outcome.with_context(|| format!("the logs and the hub's resources are in {}", evidence.path().display()))
}

async fn run(fleet: &mut Fleet, seed: u64, faults: u64) -> Result<()> {
    let (mut random, mut history) = (StdRng::seed_from_u64(seed), History::default());
    let first = history.advance(&fleet.repo, &mut random, true)?;
    calm::converge(fleet, &history, &first).await?;
    let mut wedges = Wedges::start(fleet).await?;
    let identities = calm::identities(fleet).await?;
    for cluster in &mut fleet.clusters {
        cluster.rotate_ca().await?;
    }

    let (commits, mut dealt) = (faults.div_ceil(FAULTS_PER_COMMIT), 0);
    for number in 1..=commits {
        let ends_in_calm = number % COMMITS_PER_CALM == 0 || number == commits;
        let commit = history.advance(&fleet.repo, &mut random, ends_in_calm)?;
        tell(&format!("commit {number}: {commit:.7}"));
        let mut seeds = StdRng::from_rng(&mut random);
        tell(&format!("wedge: {}", wedges.strike(fleet, &mut StdRng::seed_from_u64(seed ^ number)).await?));
        while dealt < faults.min(number * FAULTS_PER_COMMIT) {
            tokio::time::sleep(Duration::from_millis(seeds.random_range(0..800))).await;
            if let Some(fault) = faults::strike(fleet, seeds.random()).await? {
                dealt += 1;
                tell(&format!("fault {dealt}: {fault}"));
            }
        }
        if !ends_in_calm {
            breathe(fleet, &commit).await;
            if number % COMMITS_PER_SLIP == 1 {
                let slip = Slip::choose(&mut seeds);
                tell(&format!("slip: {slip:?}"));
                slip.make(fleet).await?;
                if let Some(fault) = faults::strike(fleet, seeds.random()).await? {
                    tell(&format!("during the slip: {fault}"));
                }
                slip.undo(fleet).await?;
            }
            continue;
        }
        wedges.settle(fleet).await?;
        calm::settle(fleet, &history, &commit).await?;
        if number % COMMITS_PER_RESTORE == 0 {
            tell("slip: the hub is restored");
            slips::restore_hub(fleet).await?;
            calm::converge(fleet, &history, &commit).await?;
        } else if number % COMMITS_PER_RESTORE == COMMITS_PER_CALM {
            fleet.hub().back_up().await?;
        }
        let mut replaced = calm::identities(fleet).await?;
        replaced.retain(|object, identity| identities.get(object) != Some(identity));
        ensure!(replaced.is_empty(), "these were deleted: {replaced:?}");
        for cluster in &fleet.clusters {
            cluster.check_ca().await?;
        }
        tell("healed");
    }
    fleet.check_processes()
}

/// With the time of day, by which the audit logs go.
fn tell(event: &str) {
    println!("{} {event}", Timestamp::now().strftime("%T%.1f"));
}

/// Gives some leader the time to see a commit, since faults that hit an idle hub show nothing.
async fn breathe(fleet: &Fleet, commit: &str) {
    let seen = sandbox::eventually_within(Duration::from_secs(20), "the commit is seen", || async {
        ensure!(fleet.hub().get(GIT_REPO, LOCAL, "storm").await?["status"]["pollingCommit"] == commit);
        Ok(())
    });
    seen.await.ok();
}

fn setting(variable: &str, default: u64) -> Result<u64> {
    Ok(std::env::var(variable).map_or(Ok(default), |text| text.parse())?)
}
