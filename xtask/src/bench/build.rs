//! A release build from cold, with the sources of its dependencies already downloaded.

use anyhow::{Result, ensure};
use wait4::Wait4;

/// Half of what the first release took.
const MOST_CPU_MINUTES: f64 = 10.0;

pub(super) fn run() -> Result<()> {
    ensure!(crate::cargo::command().args(["fetch", "--locked"]).status()?.success(), "the download failed");
    let (target, mut cargo) = (tempfile::tempdir()?, crate::cargo::command());
    cargo.args(["build", "--release", "--locked", "--package", "moorline", "--target-dir"]).arg(target.path());
    let ended = cargo.spawn()?.wait4()?;
    ensure!(ended.status.success(), "the build failed");
    let minutes = (ended.rusage.utime + ended.rusage.stime).as_secs_f64() / 60.0;
    println!("- CPU minutes: {minutes:.1}; the target is {MOST_CPU_MINUTES}");
    ensure!(minutes <= MOST_CPU_MINUTES, "the target was missed");
    Ok(())
}
