//! A hub and its agents at scale. Each run has a control plane of its own.

mod agent;
mod agentless;
mod agents;
mod bundles;
mod chain;
mod clusters;
mod dashboard;
mod flux;
mod isolation;
mod rival;
mod simulated;
mod spent;
mod stage;
mod webhook;

use std::path::PathBuf;

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder with Fleet's fleetcontroller, fleetagent, fleetcli and crds.yaml, to measure beside moorline
    #[arg(long, global = true, value_name = "DIR")]
    fleet: Option<PathBuf>,
    #[command(subcommand)]
    case: Case,
}

#[derive(clap::Subcommand)]
enum Case {
    /// From a push webhook to the changed object
    Webhook {
        /// How many commits to push
        #[arg(long, default_value_t = 21, value_parser = size())]
        size: usize,
    },
    /// One repository of four-object Helm bundles, to Ready
    Bundles {
        /// How many bundles
        #[arg(long, default_value_t = 500, value_parser = size())]
        size: usize,
    },
    /// Helm releases and kustomizations of four objects, beside Flux
    Flux(flux::Args),
    /// Bundles that each depend on the one before
    Chain {
        /// How many bundles
        #[arg(long, default_value_t = 2000, value_parser = size())]
        size: usize,
    },
    /// Bundles to clusters with simulated agents, then one cluster's status changing, then a commit to one bundle
    Clusters(clusters::Size),
    /// Bundles to a very large fleet whose simulated agents are registered and send heartbeats, then five settled minutes
    Agents(agents::Args),
    /// The memory of three replicas that share agentless clusters, and how soon a killed one's are served again
    Replicas {
        /// How many clusters
        #[arg(long, default_value_t = 300, value_parser = size())]
        size: usize,
    },
    /// How soon the dashboard shows that fleet and a change in it, and its memory with one viewer and with many
    Dashboard {
        #[command(flatten)]
        size: clusters::Size,
        /// Leave it up until Ctrl-C, and print its address
        #[arg(long)]
        keep: bool,
    },
    /// The memory and the writes of a settled agent
    Agent {
        /// How many bundles it holds
        #[arg(long, default_value_t = 50, value_parser = size())]
        size: usize,
    },
    /// A commit's way to the cluster, and the hub's memory, while another tenant's bundles would take all there is
    Isolation {
        /// How often the other tenant commits
        #[arg(long, default_value_t = 5, value_parser = size())]
        size: usize,
    },
    /// The hub's memory for each cluster that it serves through a kubeconfig
    Agentless {
        /// How many clusters
        #[arg(long, default_value_t = 100, value_parser = size())]
        size: usize,
    },
}

fn size() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=100_000).into()
}

/// The programs to measure, and the targets that they have missed so far.
struct Bench {
    moorline: PathBuf,
    fleet: Option<PathBuf>,
    missed: usize,
}

pub(super) fn run(args: Args, moorline: PathBuf) -> Result<()> {
    let mut bench = Bench { moorline, fleet: args.fleet.map(|dir| dir.canonicalize()).transpose()?, missed: 0 };
    tokio::runtime::Runtime::new()?.block_on(async {
        match args.case {
            Case::Webhook { size } => webhook::run(&mut bench, size).await,
            Case::Bundles { size } => bundles::run(&mut bench, size).await,
            Case::Flux(args) => flux::run(&mut bench, args).await,
            Case::Chain { size } => chain::run(&mut bench, size).await,
            Case::Agents(args) => agents::run(&mut bench, args).await,
            Case::Replicas { size } => agentless::run_replicas(&mut bench, size).await,
            Case::Clusters(size) => clusters::run(&mut bench, size).await,
            Case::Dashboard { size, keep } => dashboard::run(&mut bench, size, keep).await,
            Case::Agent { size } => agent::run(&mut bench, size).await,
            Case::Isolation { size } => isolation::run(&mut bench, size).await,
            Case::Agentless { size } => agentless::run(&mut bench, size).await,
        }
    })?;
    ensure!(bench.missed == 0, "{} of the targets were missed", bench.missed);
    Ok(())
}

impl Bench {
    /// Prints how a figure compares with the most that it may be. There is no figure where Fleet was not run.
    fn at_most(&mut self, what: &str, figure: impl Into<Option<f64>>, limit: f64) {
        match figure.into() {
            Some(figure) if figure <= limit => println!("- {what}: {figure:.2}, within {limit:.2}"),
            Some(figure) => {
                println!("- {what}: {figure:.2}, MISSED: the target is {limit:.2}");
                self.missed += 1;
            }
            None => println!("- {what}: not run"),
        }
    }

    /// Checks that time and memory grow no faster than the work.
    fn scales(&mut self, [(small, tenth), (size, full)]: [(usize, &stage::Run); 2]) {
        let work = size as f64 / small as f64;
        self.at_most(&format!("Time at {size} over time at {small}"), full.seconds / tenth.seconds, work);
        self.at_most(&format!("Memory at {size} over memory at {small}"), full.peak_mib / tenth.peak_mib, work);
    }
}

fn tenth(size: usize) -> usize {
    size.div_ceil(10)
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied().unwrap_or(f64::NAN)
}
