//! `moorline deploy` beside `helm install` and `helm upgrade`, and beside a bare client.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use sandbox::{Run, Sandbox, Scratch, Tools, User};
use serde_json::{Value, json};

use super::process::{Usage, apart};

const OBJECTS: usize = 300;
/// As many requests at once as moorline sends.
const IN_FLIGHT: usize = 16;
const MOST_OVER_FLOOR: f64 = 1.4;
const TEMPLATE: &str = r#"{{- range $index := until 300 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings-{{ $index }}
data:
  key: {{ if eq $index 0 }}{{ $.Values.first }}{{ else }}same{{ end }}
{{- end }}
"#;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How often each program does each piece of work
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

/// One deployment in a sequence, and what it must reach.
struct Work {
    name: String,
    values: Value,
    speedup: f64,
    memory_saving: f64,
    most_writes: usize,
}

impl Work {
    fn new(name: impl Into<String>, values: Value, speedup: f64) -> Self {
        Self { name: name.into(), values, speedup, memory_saving: 0.0, most_writes: usize::MAX }
    }
}

#[derive(Clone, Copy)]
enum Tool<'a> {
    Moorline(&'a Path),
    Helm,
}

/// What each run of one piece of work took, and the most writes that any made.
#[derive(Clone, Default)]
struct Samples {
    usage: Vec<Usage>,
    writes: usize,
}

/// How one piece of work compares with Helm.
struct Verdict {
    work: String,
    speedup: f64,
    missed: Vec<String>,
}

pub(super) fn run(args: &Args, binary: &Path) -> Result<()> {
    println!("| Work | Wall, ms | Helm's | Times faster | Peak, MiB | Helm's | Writes | Helm's |");
    println!("|---|{}", "--:|".repeat(7));
    let verdicts = tokio::runtime::Runtime::new()?.block_on(async {
        let mut verdicts = config_maps(args.runs, binary).await?;
        for (name, path, upgrade) in [
            ("external-secrets", "incidents/charts/external-secrets-0.19.2.tgz", json!({"log": {"level": "debug"}})),
            (
                "kube-prometheus-stack",
                "charts/kube-prometheus-stack/chart.tgz",
                json!({"prometheusOperator": {"logLevel": "debug"}}),
            ),
        ] {
            let Ok(archive) = sandbox::shared_dir(path).inspect_err(|error| eprintln!("skipped: {error}")) else {
                continue;
            };
            verdicts.extend(real_chart(args.runs, binary, name, &archive, upgrade).await?);
        }
        anyhow::Ok(verdicts)
    })?;
    print_chart(&verdicts);
    let missed: Vec<_> = verdicts.into_iter().flat_map(|verdict| verdict.missed).collect();
    ensure!(missed.is_empty(), "targets missed:\n  {}", missed.join("\n  "));
    Ok(())
}

/// In Mermaid, for `docs/performance.md`.
fn print_chart(verdicts: &[Verdict]) {
    let (names, bars): (Vec<_>, Vec<_>) =
        verdicts.iter().map(|verdict| (format!("{:?}", verdict.work), format!("{:.1}", verdict.speedup))).unzip();
    let longest = verdicts.iter().map(|verdict| verdict.speedup).fold(0.0, f64::max).ceil();
    println!("\n```mermaid\nxychart-beta horizontal\n  title \"Times faster than Helm\"");
    println!("  x-axis [{}]\n  y-axis 0 --> {longest}\n  bar [{}]\n```", names.join(", "), bars.join(", "));
}

async fn config_maps(runs: u16, binary: &Path) -> Result<Vec<Verdict>> {
    let (sandbox, repo) = (Sandbox::start().await?, Scratch::new()?);
    let chart = repo.path().join("chart");
    fs::create_dir_all(chart.join("templates"))?;
    fs::write(chart.join("Chart.yaml"), "apiVersion: v2\nname: many\nversion: 1.0.0\n")?;
    fs::write(chart.join("templates/many.yaml"), TEMPLATE)?;
    let work = [
        Work::new(format!("Install {OBJECTS} ConfigMaps"), json!({"first": "old"}), 3.0),
        Work { most_writes: 6, ..Work::new("Change one of them", json!({"first": "new"}), 10.0) },
        Work { most_writes: 0, ..Work::new("Deploy them again unchanged", json!({"first": "new"}), 15.0) },
    ];
    let (mut samples, mut floor) = ([(); 2].map(|()| vec![Samples::default(); work.len()]), Vec::new());
    for _ in 0..runs {
        for (tool, samples) in [Tool::Moorline(binary), Tool::Helm].into_iter().zip(&mut samples) {
            perform(&sandbox, tool, &chart, &work, samples).await?;
        }
        floor.push(create_barely(&sandbox).await?);
    }
    let (mut verdicts, floor) = (judge(&work, &samples), Usage::median(&floor).wall_ms);
    println!("| The floor for the install | {floor:.0} | | | | | {OBJECTS} | |");
    if let Some((verdict, install)) = verdicts.first_mut().zip(samples[0].first()) {
        let ratio = Usage::median(&install.usage).wall_ms / floor;
        let miss = format!("{}: {ratio:.1} times the floor's time, and not {MOST_OVER_FLOOR}", verdict.work);
        verdict.missed.extend((ratio > MOST_OVER_FLOOR).then_some(miss));
    }
    Ok(verdicts)
}

/// Each run has a control plane of its own, since the chart's CRDs can be new only once.
async fn real_chart(runs: u16, binary: &Path, name: &str, archive: &Path, upgrade: Value) -> Result<Vec<Verdict>> {
    let repo = Scratch::new()?;
    let mut unpack = tokio::process::Command::new("tar");
    let chart = repo.path().join("chart");
    fs::create_dir(&chart)?;
    unpack.args(["--strip-components=1", "-xzf"]).arg(archive).current_dir(&chart).run().await?;
    let work = [(format!("Install {name}"), json!({})), (format!("Upgrade {name}"), upgrade)]
        .map(|(name, values)| Work { memory_saving: 2.0, ..Work::new(name, values, 2.0) });
    let mut samples = [(); 2].map(|()| vec![Samples::default(); work.len()]);
    for _ in 0..runs {
        for (tool, samples) in [Tool::Moorline(binary), Tool::Helm].into_iter().zip(&mut samples) {
            perform(&Sandbox::start().await?, tool, &chart, &work, samples).await?;
        }
    }
    Ok(judge(&work, &samples))
}

async fn perform(
    sandbox: &Sandbox,
    tool: Tool<'_>,
    chart: &Path,
    work: &[Work],
    samples: &mut [Samples],
) -> Result<()> {
    let (namespace, home) = (sandbox.namespace("bench").await?, Scratch::new()?);
    for (work, samples) in work.iter().zip(samples) {
        let user = sandbox.user("bench").await?;
        let mut command = command(tool, &user, chart, &namespace, &work.values)?;
        samples.usage.push(tokio::task::block_in_place(|| Usage::of_success(command.env("HOME", home.path())))?);
        samples.writes = samples.writes.max(user.writes().await?.len());
    }
    Ok(())
}

fn command(tool: Tool, user: &User, chart: &Path, namespace: &str, values: &Value) -> Result<Command> {
    let repo = chart.parent().map(PathBuf::from).unwrap_or_default();
    let mut command;
    match tool {
        Tool::Moorline(binary) => {
            let helm = json!({"chart": "./chart", "releaseName": "rel", "values": values});
            fs::write(repo.join("fleet.yaml"), json!({"defaultNamespace": namespace, "helm": helm}).to_string())?;
            command = apart(binary)?;
            command.args(["deploy", "--name", namespace]).arg(repo);
        }
        Tool::Helm => {
            command = apart(&Tools::get()?.path("helm"))?;
            command
                .args(["upgrade", "--install", "rel", "-n", namespace, "--set-json", &values.to_string()])
                .arg(chart);
        }
    }
    command.env_clear().env("KUBECONFIG", user.kubeconfig());
    Ok(command)
}

/// Only the writes that an install cannot do without.
async fn create_barely(sandbox: &Sandbox) -> Result<Usage> {
    let path = format!("/api/v1/namespaces/{}/configmaps", sandbox.namespace("floor").await?);
    // kube's own connections delay their first request, which would slow the floor.
    let client = kubernetes::Client::new(sandbox.user("floor").await?.config().await?)?.kube();
    let start = Instant::now();
    let create = async |index| {
        let body = json!({"metadata": {"name": format!("settings-{index}")}, "data": {"key": "same"}}).to_string();
        let request = http::Request::post(&path).header("content-type", "application/json").body(body.into_bytes())?;
        anyhow::Ok(client.request_text(request).await.map(drop)?)
    };
    futures::stream::iter(0..OBJECTS).map(create).buffer_unordered(IN_FLIGHT).try_collect::<()>().await?;
    Ok(Usage { wall_ms: start.elapsed().as_secs_f64() * 1e3, cpu_ms: 0.0, peak_mib: 0.0 })
}

/// Prints a row for each piece of work.
fn judge(work: &[Work], [ours, helms]: &[Vec<Samples>; 2]) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for ((work, ours), helms) in work.iter().zip(ours).zip(helms) {
        let (our, helm) = (Usage::median(&ours.usage), Usage::median(&helms.usage));
        let gain = helm.over(our);
        println!(
            "| {} | {:.0} | {:.0} | {:.1} | {:.0} | {:.0} | {} | {} |",
            work.name, our.wall_ms, helm.wall_ms, gain.wall_ms, our.peak_mib, helm.peak_mib, ours.writes, helms.writes
        );
        let targets = [
            (gain.wall_ms >= work.speedup, format!("not {} times faster", work.speedup)),
            (gain.peak_mib >= work.memory_saving, format!("not {} times less memory", work.memory_saving)),
            (ours.writes <= work.most_writes, format!("more than {} writes", work.most_writes)),
        ];
        let missed = targets.into_iter().filter(|(is_met, _)| !is_met).map(|(_, how)| format!("{}: {how}", work.name));
        verdicts.push(Verdict { work: work.name.clone(), speedup: gain.wall_ms, missed: missed.collect() });
    }
    verdicts
}
