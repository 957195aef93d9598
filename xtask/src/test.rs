//! `cargo xtask test`.

use std::ffi::OsString;
use std::process::Command;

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
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).env("PATH", tools.search_path());
    // Build scripts watch some of what `cargo run` sets for this program, and would run again on seeing it.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let status = cargo.args(["test", "--workspace", "--no-fail-fast"]).args(&args.arguments).status()?;
    ensure!(status.success(), "tests failed");
    Ok(())
}
