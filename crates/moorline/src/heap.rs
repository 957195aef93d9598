//! One heap for all threads.
//!
//! glibc gives each thread a heap of its own, and what a render frees there is of no use to the rest of the program.
//! For a large chart that is a fifth of all its memory. Safe code can change this only through the environment.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

const MOST_HEAPS: &str = "MALLOC_ARENA_MAX";
/// glibc hides its own variable from a program with file capabilities, which would then start over for ever.
const STARTED_OVER: &str = "MOORLINE_STARTED_OVER";

/// Starts the program over with one heap, unless the user has chosen a number. Nothing may have been done before.
pub(crate) fn keep_to_one() -> Result<()> {
    let is_due = cfg!(target_env = "gnu") && [MOST_HEAPS, STARTED_OVER].iter().all(|name| env::var_os(name).is_none());
    let mut arguments = env::args_os();
    let called = arguments.next().unwrap_or_default();
    // The names differ if it was started through the dynamic loader.
    let program = env::current_exe().ok().filter(|program| program.file_name() == Path::new(&called).file_name());
    let Some(program) = program.filter(|_| is_due) else { return Ok(()) };
    let failure = Command::new(program).args(arguments).envs([(MOST_HEAPS, "1"), (STARTED_OVER, "1")]).exec();
    Err(failure).with_context(|| format!("cannot start over with {MOST_HEAPS}=1; set it yourself"))
}
