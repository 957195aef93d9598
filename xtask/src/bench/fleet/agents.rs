//! A very large fleet whose simulated agents are registered in full, renew their Leases and report.

use std::time::{Duration, Instant};

use anyhow::Result;
use kube::core::{ApiResource, DynamicObject};
use tokio::time::sleep;

use super::Bench;
use super::clusters::{self, Deployed, Size};
use super::simulated::{enrol, lease, register, with_heartbeats};
use super::spent::peak_mib;
use super::stage::{Run, Stage};

/// The bundles of the first commit, and those after the second, each with the MiB that the hub may then take.
const FEW: (usize, f64) = (5, 250.0);
const MANY: (usize, f64) = (20, 600.0);

#[derive(clap::Args)]
pub(super) struct Args {
    /// How many clusters
    #[arg(long, default_value_t = 10_000, value_parser = super::size())]
    size: usize,
    /// The seconds between two heartbeats of an agent
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=60))]
    heartbeat: u64,
}

pub(super) async fn run(bench: &mut Bench, Args { size: clusters, heartbeat }: Args) -> Result<()> {
    let period = Duration::from_secs(heartbeat);
    let [few, settled, more] = moorline(bench, clusters, period).await?;
    let [few_floor, more_floor] = floors(clusters, period).await?;

    println!();
    few.print_requests();
    more.print_requests();
    for ((bundles, most_mib), mib, seconds, floor) in [
        (FEW, settled.peak_mib, few.seconds, few_floor.seconds),
        (MANY, more.peak_mib, few.seconds + more.seconds, few_floor.seconds + more_floor.seconds),
    ] {
        bench.at_most(&format!("Time for {bundles} bundles over the floor's"), seconds / floor, 1.3);
        bench.at_most(&format!("Peak MiB with {bundles} bundles"), mib, most_mib);
    }
    let writes = settled.requests.iter().filter(|it| it.is_write()).count() as f64;
    let each = writes / clusters as f64 * 60.0 / settled.seconds;
    bench.at_most("The hub's writes for each heartbeat of a minute, when settled", each, 0.25);
    println!("- Settled, the control plane takes {:.2} processors", settled.server_cpu_seconds / settled.seconds);
    Ok(())
}

/// The first commit, one whole period of `lastSeen` with nothing to do, and the second commit.
async fn moorline(bench: &Bench, clusters: usize, period: Duration) -> Result<[Run; 3]> {
    let ((stage, hub), started) = (Stage::with_hub(&bench.moorline).await?, Instant::now());
    register(&stage, clusters).await?;
    let (seconds, mib) = (started.elapsed().as_secs_f64(), peak_mib(&[hub.id()])?);
    println!("- Registering took {seconds:.0} seconds and {mib:.0} MiB\n");
    Run::heading("Clusters");
    let work = async {
        let is_seen = |cluster: &DynamicObject| cluster.data["status"]["agent"]["lastSeen"].is_string();
        stage.until(&ApiResource::erase::<api::Cluster>(&()), clusters, is_seen).await?;
        let (deployed, few) = Deployed::start(&stage, &[hub.id()], Size { clusters, bundles: FEW.0 }).await?;
        let few = few.print(clusters, "moorline, the first commit");
        let is_ready = |it: &DynamicObject| it.data["status"]["summary"]["ready"] == FEW.0;
        stage.until(&ApiResource::erase::<api::Cluster>(&()), clusters, is_ready).await?;
        let idle = async {
            sleep(api::Cluster::SELDOM_HEARTBEAT.unsigned_abs()).await;
            Ok(())
        };
        let settled = stage.measure(&[hub.id()], idle).await?.print(clusters, "moorline, settled");
        let more = deployed.add(&stage, &[hub.id()], FEW.0..MANY.0).await?;
        Ok([few, settled, more.print(clusters, "moorline, the second commit")])
    };
    with_heartbeats(&stage, clusters, period, work).await
}

async fn floors(clusters: usize, period: Duration) -> Result<[Run; 2]> {
    let stage = Stage::bare().await?;
    enrol(&stage, clusters).await?;
    stage.create_all((0..clusters).map(lease)).await?;
    let work = async {
        let few = clusters::floor(&stage, clusters, 0..FEW.0, 0).await?.print(clusters, "Floor, the first commit");
        let more = clusters::floor(&stage, clusters, FEW.0..MANY.0, 0).await?;
        Ok([few, more.print(clusters, "Floor, the second commit")])
    };
    with_heartbeats(&stage, clusters, period, work).await
}
