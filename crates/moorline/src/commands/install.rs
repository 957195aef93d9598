//! `moorline install`.

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn run(_: Args) -> Result<ExitCode> {
    anyhow::bail!("TODO")
}
