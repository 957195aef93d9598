//! Waiting, naming, and finding what a test needs.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tokio::time::{Instant, sleep, timeout_at};

/// Repeats `check` until it succeeds. After a minute, fails with what it last reported.
pub async fn eventually<T, F: Future<Output = Result<T>>>(what: &str, check: impl FnMut() -> F) -> Result<T> {
    eventually_within(Duration::from_secs(60), what, check).await
}

/// As [`eventually`], with a deadline of the caller's.
pub async fn eventually_within<T, F: Future<Output = Result<T>>>(
    limit: Duration,
    what: &str,
    mut check: impl FnMut() -> F,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(20);
    let (mut last, mut seen_at) = (anyhow!("the check never returned"), Instant::now());
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(seen)) => (last, seen_at) = (seen, Instant::now()),
            Err(_) => break,
        }
        sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(250));
    }
    Err(anyhow!("waited {limit:?} until {what}; last seen, {:.0?} ago: {last:#}", seen_at.elapsed()))
}

/// `prefix` with a random suffix, fit for a Kubernetes name.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:08x}", rand::random::<u32>())
}

/// A path in the optional corpus, `shared` beside the workspace. Says that the test is skipped when it is not there.
pub fn shared_dir(path: &str) -> Option<PathBuf> {
    let found = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path).canonicalize().ok();
    if found.is_none() {
        report_skipped(&format!("../shared/{path} is not there"));
    }
    found
}

/// Finds an installed program. Where it is missing the test is skipped, except under `CI=true`, where it fails.
pub fn system_program(name: &str) -> Result<Option<PathBuf>> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).chain(["/usr/sbin".into()]).map(|dir| dir.join(name)).find(|p| p.is_file());
    if found.is_none() {
        ensure!(env::var_os("CI").is_none_or(|ci| ci != "true"), "{name} is not installed, and CI skips nothing");
        report_skipped(&format!("{name} is not installed"));
    }
    Ok(found)
}

/// Writes to the stream itself, because the test runner hides what a passing test prints with `eprintln!`.
fn report_skipped(reason: &str) {
    writeln!(std::io::stderr(), "skipped {}: {reason}", std::thread::current().name().unwrap_or("a check")).ok();
}
