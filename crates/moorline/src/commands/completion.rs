//! `moorline completion`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "moorline", &mut script);
    output::data(&script)?;
    Ok(ExitCode::SUCCESS)
}
