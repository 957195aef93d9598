//! `moorline template` beside `helm template`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::process::{Usage, apart};

const FLAGS: [&str; 5] = ["--namespace", "ns", "--kube-version", "1.34.3", "--include-crds"];
const LARGE_CHARTS: [&str; 2] = ["kube-prometheus-stack", "argo-cd"];
const OBJECT_COUNTS: [usize; 3] = [200, 2_000, 20_000];

const MEDIAN_SPEEDUP: f64 = 10.0;
const LARGE_SPEEDUP: f64 = 8.0;
const TOTAL_SPEEDUP: f64 = 6.0;
const MEMORY_SAVING: f64 = 3.0;
/// What ten times the objects may cost.
const GROWTH: f64 = 13.0;

const SCALING_TEMPLATE: &str = r#"{{- define "labels" }}{{ toYaml .Values.labels }}{{ end }}
{{- range $index := until (int .Values.count) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-%d" $.Release.Name $index | trunc 63 }}
  labels: {{- include "labels" $ | nindent 4 }}
data:
  address: {{ tpl $.Values.address $ | quote }}
  checksum: {{ toString $index | sha256sum | quote }}
{{- end }}
"#;
const SCALING_VALUES: &str =
    "labels: {app: web, tier: front}\naddress: '{{ .Release.Name }}.{{ .Release.Namespace }}'\n";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder of NAME/chart.tgz and NAME/values/*.yaml [default: ../shared/charts]
    #[arg(long, value_name = "DIR")]
    corpus: Option<PathBuf>,
    /// How often each program renders each case
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

struct Case {
    name: String,
    chart: PathBuf,
    values: Option<PathBuf>,
}

struct Outcome {
    name: String,
    ours: Usage,
    helm: Usage,
}

struct Bench {
    ours: PathBuf,
    helm: PathBuf,
    runs: u16,
    missed: Vec<String>,
}

pub(super) fn run(args: Args, binary: PathBuf) -> Result<()> {
    let corpus = args.corpus.map_or_else(|| sandbox::shared_dir("charts"), Ok)?;
    let mut bench =
        Bench { ours: binary, helm: sandbox::Tools::get()?.path("helm"), runs: args.runs, missed: Vec::new() };
    println!(
        "| Case | Wall, ms | Helm's | Times faster | CPU, ms | Helm's | Times less | Peak, MiB | Helm's | Times less |"
    );
    println!("|---|{}", "--:|".repeat(9));
    bench.corpus(&corpus)?;
    bench.scaling()?;
    ensure!(bench.missed.is_empty(), "targets missed:\n  {}", bench.missed.join("\n  "));
    Ok(())
}

impl Bench {
    fn corpus(&mut self, corpus: &Path) -> Result<()> {
        let cases = cases(corpus)?;
        let outcomes = cases.iter().map(|case| self.measure(case)).collect::<Result<Vec<_>>>()?;
        ensure!(!outcomes.is_empty(), "there are no charts in {}", corpus.display());
        let median = |figure: fn(&Outcome) -> Usage| Usage::median(&outcomes.iter().map(figure).collect::<Vec<_>>());
        let name = format!("median of {} cases", outcomes.len());
        self.judge(&Outcome { name, ours: median(|o| o.ours), helm: median(|o| o.helm) }, MEDIAN_SPEEDUP);
        for outcome in outcomes.iter().filter(|outcome| LARGE_CHARTS.contains(&outcome.name.as_str())) {
            self.judge(outcome, LARGE_SPEEDUP);
        }
        self.judge_total("cases together", &Vec::from_iter(&outcomes));
        let defaults = cases.iter().zip(&outcomes).filter(|(case, _)| case.values.is_none());
        self.judge_total("with default values together", &Vec::from_iter(defaults.map(|(_, outcome)| outcome)));
        for outcome in outcomes.iter().filter(|outcome| outcome.gain().wall_ms < 1.0) {
            outcome.print("slower than Helm: ");
            self.missed.push(format!("{}: slower than Helm", outcome.name));
        }
        let worst =
            |figure: fn(Usage) -> f64| outcomes.iter().min_by(|a, b| figure(a.gain()).total_cmp(&figure(b.gain())));
        worst(|gain| gain.wall_ms).inspect(|outcome| outcome.print("least time saved: "));
        worst(|gain| gain.cpu_ms).inspect(|outcome| outcome.print("least CPU saved: "));
        worst(|gain| gain.peak_mib).inspect(|outcome| outcome.print("least memory saved: "));
        Ok(())
    }

    fn judge(&mut self, outcome: &Outcome, speedup: f64) {
        outcome.print("");
        let gain = outcome.gain();
        if gain.wall_ms < speedup {
            self.missed.push(format!("{}: not {speedup} times faster", outcome.name));
        }
        if gain.peak_mib < MEMORY_SAVING {
            self.missed.push(format!("{}: not {MEMORY_SAVING} times less memory", outcome.name));
        }
    }

    fn judge_total(&mut self, what: &str, outcomes: &[&Outcome]) {
        let total = |figure: fn(&Outcome) -> Usage| outcomes.iter().map(|it| figure(it).wall_ms).sum::<f64>();
        let (name, ours, helm) = (format!("all {} {what}", outcomes.len()), total(|o| o.ours), total(|o| o.helm));
        println!("| {name} | {ours:.1} | {helm:.1} | {:.1} |", helm / ours);
        if helm / ours < TOTAL_SPEEDUP {
            self.missed.push(format!("{name}: not {TOTAL_SPEEDUP} times faster"));
        }
    }

    fn scaling(&mut self) -> Result<()> {
        let chart = tempfile::tempdir()?;
        fs::create_dir(chart.path().join("templates"))?;
        fs::write(chart.path().join("Chart.yaml"), "apiVersion: v2\nname: many\nversion: 1.0.0\n")?;
        fs::write(chart.path().join("templates/many.yaml"), SCALING_TEMPLATE)?;
        let mut smaller: Option<Usage> = None;
        for count in OBJECT_COUNTS {
            fs::write(chart.path().join("values.yaml"), format!("{SCALING_VALUES}count: {count}\n"))?;
            let outcome =
                self.measure(&Case { name: format!("{count} objects"), chart: chart.path().into(), values: None })?;
            outcome.print("");
            if let Some(growth) =
                smaller.map(|smaller| outcome.ours.over(smaller).cpu_ms).filter(|&growth| growth > GROWTH)
            {
                self.missed.push(format!("{}: {growth:.1} times the CPU of a tenth as many", outcome.name));
            }
            smaller = Some(outcome.ours);
        }
        Ok(())
    }

    /// The two programs take turns, so that whatever else the machine is doing slows both.
    fn measure(&self, case: &Case) -> Result<Outcome> {
        let render = |program: &Path| {
            let values = case.values.iter().flat_map(|values| [Path::new("-f"), values]);
            Usage::of(apart(program)?.args(["template", "rel"]).arg(&case.chart).args(FLAGS).args(values))
        };
        let (mut ours, mut helm) = (Vec::new(), Vec::new());
        for _ in 0..self.runs {
            let ((our_usage, our_code), (helm_usage, helm_code)) = (render(&self.ours)?, render(&self.helm)?);
            ensure!((our_code == 0) == (helm_code == 0), "only one of the two programs renders {}", case.name);
            ours.push(our_usage);
            helm.push(helm_usage);
        }
        Ok(Outcome { name: case.name.clone(), ours: Usage::median(&ours), helm: Usage::median(&helm) })
    }
}

impl Outcome {
    fn gain(&self) -> Usage {
        self.helm.over(self.ours)
    }

    fn print(&self, label: &str) {
        let columns = |figure: fn(Usage) -> f64| {
            format!("{:.1} | {:.1} | {:.1}", figure(self.ours), figure(self.helm), figure(self.gain()))
        };
        println!(
            "| {label}{} | {} | {} | {} |",
            self.name,
            columns(|u| u.wall_ms),
            columns(|u| u.cpu_ms),
            columns(|u| u.peak_mib)
        );
    }
}

/// Each chart with its defaults, and with each of its values files.
fn cases(corpus: &Path) -> Result<Vec<Case>> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut cases = Vec::new();
    for folder in entries(corpus)?.into_iter().filter(|folder| folder.join("chart.tgz").exists()) {
        let chart = folder.join("chart.tgz");
        cases.push(Case { name: name(&folder), chart: chart.clone(), values: None });
        let values = folder.join("values");
        for file in if values.exists() { entries(&values)? } else { Vec::new() } {
            cases.push(Case {
                name: format!("{}/{}", name(&folder), name(&file)),
                chart: chart.clone(),
                values: Some(file),
            });
        }
    }
    Ok(cases)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
