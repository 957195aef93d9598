//! `cargo xtask bench`: each benchmark prints its figures, and fails if they miss its targets.

mod preview;
mod process;
mod render;
mod status;

use std::path::PathBuf;

use anyhow::Result;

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
    /// Preview a change for a fleet, beside Helm for each cluster
    Preview(preview::Args),
    /// Render charts beside Helm
    Render(render::Args),
    /// Time readiness and drift correction through a hub, and count its idle writes
    Status(status::Args),
}

pub(crate) fn run(args: Args) -> Result<()> {
    let binary = args.binary.map_or_else(crate::cargo::build_release, |binary| Ok(binary.canonicalize()?))?;
    match args.benchmark {
        Benchmark::Preview(args) => preview::run(args, &binary),
        Benchmark::Render(args) => render::run(args, binary),
        Benchmark::Status(args) => status::run(args, binary),
    }
}
