//! Settings that keep glibc's heap small. Safe code can choose them only through the environment.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

/// A variable and its value.
pub(crate) type Setting = (&'static str, &'static str);

/// Otherwise each thread has a heap of its own, and what a render frees there is of no use to the rest of the program.
/// For a large chart that is a fifth of all its memory.
pub(crate) const ONE_HEAP: Setting = ("MALLOC_ARENA_MAX", "1");
/// A freed block that waits in a thread's cache keeps its neighbours from merging. Over many deploys that is a tenth of
/// an agent's memory. A single deploy would only get slower.
pub(crate) const NO_THREAD_CACHE: Setting = ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
/// glibc hides its own variables from a program with file capabilities, which would then start over for ever.
const STARTED_OVER: &str = "MOORLINE_STARTED_OVER";

/// Starts the program over with those settings that the user has not chosen. Nothing may have been done before.
pub(crate) fn start_with(settings: &[Setting]) -> Result<()> {
    let is_unset = |name| env::var_os(name).is_none();
    let missing: Vec<_> = settings.iter().copied().filter(|(name, _)| is_unset(*name)).collect();
    let is_due = cfg!(target_env = "gnu") && !missing.is_empty() && is_unset(STARTED_OVER);
    let mut arguments = env::args_os();
    let called = arguments.next().unwrap_or_default();
    // The names differ if it was started through the dynamic loader.
    let program = env::current_exe().ok().filter(|program| program.file_name() == Path::new(&called).file_name());
    let Some(program) = program.filter(|_| is_due) else { return Ok(()) };
    let failure = Command::new(program).args(arguments).envs(missing).env(STARTED_OVER, "1").exec();
    Err(failure).with_context(|| format!("cannot start over with a smaller heap; {STARTED_OVER}=1 does without"))
}
