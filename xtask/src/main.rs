//! Development tasks: tests, the demo and benchmarks.

mod test;

use anyhow::Result;
use clap::Parser;

/// Development tasks for moorline.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test
    Test(test::Args),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test(args) => test::run(&args),
    }
}
