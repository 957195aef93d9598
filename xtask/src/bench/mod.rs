//! `cargo xtask bench`: each benchmark prints its figures, and fails if they miss its targets.

mod apply;
mod build;
mod fleet;
mod preview;
mod process;
mod render;
mod secrets;
mod status;

use std::path::PathBuf;

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The program to measure [default: a fresh release build]
    #[arg(long, global = true, value_name = "FILE")]
    binary: Option<PathBuf>,
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    /// Install and upgrade charts beside Helm
    Apply(apply::Args),
    /// Build a release from cold
    Build,
    /// Run a hub and its agents at scale, beside a bare client and Fleet
    Fleet(fleet::Args),
    #[command(hide = true)]
    Measure { arguments: Vec<String> },
    /// Preview a change for a fleet, beside Helm for each cluster
    Preview(preview::Args),
    /// Render charts beside Helm
    Render(render::Args),
    /// Render 1,000 Secrets that are encrypted with SOPS
    Secrets,
    /// Time readiness and drift correction through a hub, and count its idle writes
    Status(status::Args),
}

pub(crate) fn run(args: Args) -> Result<()> {
    // This program is the floor and the simulated agents. Unoptimised, it would flatter what is measured against them.
    if cfg!(debug_assertions) && !matches!(args.benchmark, Benchmark::Measure { .. } | Benchmark::Build) {
        let mut cargo = crate::cargo::command();
        cargo.current_dir(std::env::current_dir()?).args(["run", "--release", "--package", "xtask", "--"]);
        ensure!(cargo.args(std::env::args_os().skip(1)).status()?.success(), "the benchmark failed");
        return Ok(());
    }
    let binary = || crate::cargo::given_or_release(args.binary.as_deref());
    match args.benchmark {
        Benchmark::Apply(args) => apply::run(&args, &binary()?),
        Benchmark::Build => build::run(),
        Benchmark::Fleet(args) => fleet::run(args, binary()?),
        Benchmark::Measure { arguments } => process::tell(&binary()?, &arguments),
        Benchmark::Preview(args) => preview::run(args, &binary()?),
        Benchmark::Render(args) => render::run(args, binary()?),
        Benchmark::Secrets => secrets::run(&binary()?),
        Benchmark::Status(args) => status::run(args, binary()?),
    }
}
