//! Waiting, naming, and finding what a test needs.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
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

/// A path in the corpus, `shared` beside the workspace. A test that reads it fails where it is missing, so mark the test
/// `#[ignore = "needs the corpus"]`. `cargo xtask test` runs those where the corpus is there.
pub fn shared_dir(path: &str) -> Result<PathBuf> {
    let place = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path);
    place.canonicalize().with_context(|| format!("this needs the corpus, and ../shared/{path} is not there"))
}

/// Finds an installed program. Where it is missing the test is skipped, except under `CI=true`, where it fails.
pub fn system_program(name: &str) -> Result<Option<PathBuf>> {
    let found = find_program(name);
    require(found.is_some(), &format!("{name} is not installed"))?;
    Ok(found)
}

pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).chain(["/usr/sbin".into()]).map(|dir| dir.join(name)).find(|p| p.is_file())
}

/// Gives `is_met`. Where that is false the test is skipped for this reason, except under `CI=true`, where it fails.
pub fn require(is_met: bool, reason: &str) -> Result<bool> {
    if !is_met {
        ensure!(env::var_os("CI").is_none_or(|ci| ci != "true"), "{reason}, and CI skips nothing");
    }
    Ok(skip_unless(is_met, reason))
}

/// Gives `is_met`. Where that is false the test is skipped, in CI too: this is for what no package can supply.
pub(crate) fn skip_unless(is_met: bool, reason: &str) -> bool {
    if !is_met {
        // To the stream itself, because the test runner hides what a passing test prints with `eprintln!`.
        let test = std::thread::current();
        writeln!(std::io::stderr(), "skipped {}: {reason}", test.name().unwrap_or("a check")).ok();
    }
    is_met
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_missing_corpus_is_an_error() {
        let error = super::shared_dir("no-such-corpus").unwrap_err();
        assert_eq!(error.to_string(), "this needs the corpus, and ../shared/no-such-corpus is not there");
    }
}
