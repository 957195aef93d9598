//! What running processes have used, from `/proc`.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::oneshot;

/// The children of this process that run a program.
pub(super) fn children(program: &Path) -> Result<Vec<u32>> {
    let (parent, program) = (format!("\nPPid:\t{}\n", std::process::id()), program.canonicalize()?);
    let is_child = |id: &u32| {
        std::fs::read_link(format!("/proc/{id}/exe")).is_ok_and(|path| path == program)
            && std::fs::read_to_string(format!("/proc/{id}/status")).is_ok_and(|status| status.contains(&parent))
    };
    let ids = std::fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let children: Vec<_> = ids.filter(is_child).collect();
    ensure!(!children.is_empty(), "{} is not running", program.display());
    Ok(children)
}

pub(super) fn peak_mib(processes: &[u32]) -> Result<f64> {
    memory(processes, "VmHWM:")
}

pub(super) fn resident_mib(processes: &[u32]) -> Result<f64> {
    memory(processes, "VmRSS:")
}

/// The part of the resident memory that is pages of the program and its libraries.
pub(super) fn code_mib(processes: &[u32]) -> Result<f64> {
    memory(processes, "RssFile:")
}

fn memory(processes: &[u32], field: &str) -> Result<f64> {
    let of = |process| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        let kib = status.split_whitespace().skip_while(|word| *word != field).nth(1);
        Ok(kib.context("a process that was being measured has ended")?.parse::<f64>()? / 1024.0)
    };
    processes.iter().map(of).sum()
}

/// With that of the children they have waited for, such as git.
pub(super) fn cpu_seconds(processes: &[u32]) -> Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let ticks = |process: &u32| -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat"))?;
        let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(4);
        Ok(fields.map(str::parse::<f64>).sum::<Result<f64, _>>()?)
    };
    Ok(processes.iter().map(ticks).sum::<Result<f64>>()? / TICKS_PER_SECOND)
}

/// Does some work, and gives the most MiB that a process's descendants had resident at once meanwhile.
pub(super) async fn with_peak_of_descendants<T>(
    process: u32,
    work: impl Future<Output = Result<T>>,
) -> Result<(T, f64)> {
    let (stop, stopped) = oneshot::channel();
    let sampling = tokio::task::spawn_blocking(move || peak_of_descendants(process, stopped));
    let result = work.await?;
    stop.send(()).ok();
    Ok((result, sampling.await?))
}

fn peak_of_descendants(process: u32, mut stop: oneshot::Receiver<()>) -> f64 {
    let parent_of = |id: u32| {
        let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        Some((id, stat.rsplit(") ").next()?.split(' ').nth(1)?.parse().ok()?))
    };
    // Until a child has started its program, it shows the memory that it shares with its parent.
    let program = |id: u32| std::fs::read_link(format!("/proc/{id}/exe")).ok();
    let has_own_memory = |id: u32| program(id) != program(process);
    let mut peak = 0.0;
    while stop.try_recv() == Err(oneshot::error::TryRecvError::Empty) {
        let ids = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let parents: HashMap<u32, u32> =
            ids.filter_map(|it| parent_of(it.file_name().to_str()?.parse().ok()?)).collect();
        let descends = |id| std::iter::successors(parents.get(id), |id| parents.get(id)).any(|id| *id == process);
        let resident = parents
            .keys()
            .filter(|id| descends(*id) && has_own_memory(**id))
            .filter_map(|id| resident_mib(&[*id]).ok());
        peak = f64::max(peak, resident.sum());
        std::thread::sleep(Duration::from_millis(50));
    }
    peak
}
