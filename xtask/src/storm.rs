//! `cargo xtask storm`: the storm of the tests, with any seed and at any length.

use anyhow::{Result, ensure};
use sandbox::Tools;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Fixes the commits and the faults
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How many faults to deal
    #[arg(long, value_name = "N", default_value_t = 250, value_parser = clap::value_parser!(u64).range(1..))]
    faults: u64,
    /// Build with optimisation, which pays for a long storm
    #[arg(long)]
    release: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut cargo = crate::cargo::command();
    cargo.env("PATH", Tools::get()?.search_path());
    cargo.env("MOORLINE_STORM_SEED", args.seed.to_string()).env("MOORLINE_STORM_FAULTS", args.faults.to_string());
    cargo.args(["test", "--workspace", "--test", "e2e"]).args(args.release.then_some("--release"));
    let status = cargo.args(["storm::", "--", "--nocapture"]).status()?;
    ensure!(status.success(), "the fleet did not survive the storm with seed {}", args.seed);
    Ok(())
}
