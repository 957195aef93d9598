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

#[derive(clap::Args)]
pub(super) struct Args {
    /// How many clusters
    #[arg(long, default_value_t = 10_000, value_parser = super::size())]
    size: usize,
    /// How many bundles each gets
    #[arg(long, default_value_t = 5, value_parser = super::size())]
    bundles: usize,
    /// The seconds between two heartbeats of an agent
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=60))]
    heartbeat: u64,
}

pub(super) async fn run(bench: &mut Bench, Args { size: clusters, bundles, heartbeat }: Args) -> Result<()> {
    let (size, period) = (Size { clusters, bundles }, Duration::from_secs(heartbeat));
    let (ours, settled) = moorline(bench, size, period).await?;
    let stage = Stage::bare().await?;
    enrol(&stage, clusters).await?;
    stage.create_all((0..clusters).map(lease)).await?;
    let floor =
        with_heartbeats(&stage, clusters, period, clusters::floor(&stage, size, 0)).await?.print(clusters, "Floor");

    println!();
    ours.print_requests();
    bench.at_most("Time over the floor's", ours.seconds / floor.seconds, 1.3);
    bench.at_most("Peak MiB", settled.peak_mib, if bundles <= 5 { 250.0 } else { 600.0 });
    let writes = settled.requests.iter().filter(|it| it.is_write()).count() as f64;
    let each = writes / clusters as f64 * 60.0 / settled.seconds;
    bench.at_most("The hub's writes for each heartbeat of a minute, when settled", each, 0.25);
    println!("- Settled, the control plane takes {:.2} processors", settled.server_cpu_seconds / settled.seconds);
    Ok(())
}

/// The first deployment, and then one whole period of `lastSeen` with nothing to do.
async fn moorline(bench: &Bench, size: Size, period: Duration) -> Result<(Run, Run)> {
    let ((stage, hub), started) = (Stage::with_hub(&bench.moorline).await?, Instant::now());
    register(&stage, size.clusters).await?;
    let (seconds, mib) = (started.elapsed().as_secs_f64(), peak_mib(&[hub.id()])?);
    println!("- Registering took {seconds:.0} seconds and {mib:.0} MiB\n");
    Run::heading("Clusters");
    let work = async {
        let is_seen = |cluster: &DynamicObject| cluster.data["status"]["agent"]["lastSeen"].is_string();
        stage.until(&ApiResource::erase::<api::Cluster>(&()), size.clusters, is_seen).await?;
        let (_deployed, first) = Deployed::start(&stage, &[hub.id()], size).await?;
        let first = first.print(size.clusters, "moorline");
        let is_ready = |it: &DynamicObject| it.data["status"]["summary"]["ready"] == size.bundles;
        stage.until(&ApiResource::erase::<api::Cluster>(&()), size.clusters, is_ready).await?;
        let idle = async {
            sleep(api::Cluster::SELDOM_HEARTBEAT.unsigned_abs()).await;
            Ok(())
        };
        Ok((first, stage.measure(&[hub.id()], idle).await?.print(size.clusters, "moorline, settled")))
    };
    with_heartbeats(&stage, size.clusters, period, work).await
}
