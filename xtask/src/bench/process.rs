//! Measures whole processes.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

/// What a process used.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub(super) wall_ms: f64,
    /// User and system time together.
    pub(super) cpu_ms: f64,
    pub(super) peak_mib: f64,
}

impl Usage {
    /// Runs a command made by [`apart`], discarding its output. Also tells its exit code.
    pub(super) fn of(command: &mut Command) -> Result<(Self, i32)> {
        let output = command.stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let (wall_ms, cpu_ms, peak_mib, code) = serde_json::from_slice(&output.stdout)?;
        Ok((Self { wall_ms, cpu_ms, peak_mib }, code))
    }

    /// As [`Self::of`], for a command that must succeed.
    pub(super) fn of_success(command: &mut Command) -> Result<Self> {
        let (usage, code) = Self::of(command)?;
        ensure!(code == 0, "{command:?} exited with {code}");
        Ok(usage)
    }

    /// The median of each figure.
    pub(super) fn median(samples: &[Self]) -> Self {
        let of = |figure: fn(&Self) -> f64| median(samples.iter().map(figure).collect());
        Self {
            wall_ms: of(|usage| usage.wall_ms),
            cpu_ms: of(|usage| usage.cpu_ms),
            peak_mib: of(|usage| usage.peak_mib),
        }
    }

    /// How many times `other` each figure is.
    pub(super) fn over(self, other: Self) -> Self {
        Self {
            wall_ms: self.wall_ms / other.wall_ms,
            cpu_ms: self.cpu_ms / other.cpu_ms,
            peak_mib: self.peak_mib / other.peak_mib,
        }
    }
}

/// A command that has a fresh, small process run and measure `program`. Linux counts a parent's memory in its child's peak.
pub(super) fn apart(program: &Path) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["bench", "measure", "--binary"]).arg(program).arg("--");
    Ok(command)
}

/// The other end of [`apart`].
pub(super) fn tell(program: &Path, arguments: &[String]) -> Result<()> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let start = Instant::now();
    let ended = command.spawn().and_then(Wait4::wait4).with_context(|| format!("cannot run {command:?}"))?;
    let wall_ms = start.elapsed().as_secs_f64() * 1e3;
    let code = ended.status.code().with_context(|| format!("{command:?} ended with {}", ended.status))?;
    let cpu_ms = (ended.rusage.utime + ended.rusage.stime).as_secs_f64() * 1e3;
    let peak_mib = ended.rusage.maxrss as f64 / f64::from(1 << 20);
    println!("{}", serde_json::json!([wall_ms, cpu_ms, peak_mib, code]));
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
