//! `cargo xtask test`.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use sandbox::Tools;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Passed on to `cargo test`, such as part of a test's name
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    // Fetched here so that the download is seen, and counts against no test's deadline.
    let tools = Tools::get()?;
    let mut cargo = crate::cargo::command();
    cargo.env("PATH", tools.search_path());
    let status = cargo.args(["test", "--workspace", "--no-fail-fast"]).args(&args.arguments).status()?;
    ensure!(status.success(), "tests failed");
    Ok(())
}
