//! Many small Helm releases and kustomizations, beside Flux's controllers with the settings of its own benchmark.
//!
//! Flux is given the easier input: one chart or one directory that all its objects share, where moorline has a copy for each.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use kube::core::DynamicObject;
use sandbox::{ANY_PORT, ChartRepo, GitRepo, Process, Run as _, Scratch, eventually};
use serde_json::{Value, json};

use super::spent::with_peak_of_descendants;
use super::stage::{self, Run, Stage, core};
use super::{Bench, bundles};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A folder with Flux's source-controller, helm-controller, kustomize-controller and crds.yaml
    #[arg(value_name = "DIR")]
    flux: PathBuf,
    /// How many of each
    #[arg(long, default_value_t = 500, value_parser = super::size())]
    size: usize,
}

#[derive(Clone, Copy, Debug)]
enum Format {
    Helm,
    Kustomize,
}

pub(super) async fn run(bench: &mut Bench, Args { flux, size }: Args) -> Result<()> {
    for format in [Format::Helm, Format::Kustomize] {
        Run::heading(&format!("{format:?}"));
        let ours = moorline(&bench.moorline, format, size).await?.print(size, "moorline");
        let theirs = self::flux(&flux.canonicalize()?, format, size).await?.print(size, "Flux");
        println!();
        bench.at_most("Time over Flux's", ours.seconds / theirs.seconds, 1.0 / 5.0);
        bench.at_most("Memory over Flux's", ours.peak_mib / theirs.peak_mib, 1.0 / 3.0);
        println!();
    }
    Ok(())
}

fn write_kustomization(repo: &GitRepo, name: &str) -> Result<()> {
    repo.write(&format!("{name}/kustomization.yaml"), "resources: [0.yaml, 1.yaml, 2.yaml, 3.yaml]\n")?;
    let mut objects = stage::objects(name, "first").into_iter().enumerate();
    objects.try_for_each(|(number, object)| repo.write(&format!("{name}/{number}.yaml"), format!("{object:#}\n")))
}

/// Its memory includes that of the programs that it runs.
async fn moorline(program: &Path, format: Format, size: usize) -> Result<Run> {
    let repo = match format {
        Format::Helm => stage::repository(size)?,
        Format::Kustomize => {
            let repo = GitRepo::new()?;
            for name in (0..size).map(|number| format!("app{number}")) {
                repo.write(&format!("{name}/fleet.yaml"), "{}\n")?;
                write_kustomization(&repo, &name)?;
            }
            repo.commit("Add the bundles").map(|_| repo)?
        }
    };
    let (stage, hub) = Stage::with_hub(program).await?;
    let (mut run, children_mib) =
        with_peak_of_descendants(hub.id(), bundles::deploy(&stage, &[hub.id()], &repo, size)).await?;
    run.peak_mib += children_mib;
    Ok(run)
}

/// Only the two controllers that the format needs are run and counted.
async fn flux(folder: &Path, format: Format, size: usize) -> Result<Run> {
    let (stage, charts, repo) = (Stage::empty().await?, ChartRepo::start()?, GitRepo::new()?);
    stage.sandbox.kubectl().args(["create", "--filename"]).arg(folder.join("crds.yaml")).run().await?;
    stage.sandbox.kubectl().args(["wait", "--for=condition=Established", "crd", "--all"]).run().await?;
    let templates = stage::objects("{{ .Release.Name }}", "{{ .Values.value }}").map(|it| format!("{it:#}\n"));
    let paths = [0, 1, 2, 3].map(|number| format!("templates/{number}.yaml"));
    charts.add("app", "1.0.0", &Vec::from_iter(paths.iter().zip(&templates).map(|(path, text)| (&**path, &**text))))?;
    write_kustomization(&repo, "app")?;
    let git = repo.commit("Add the app").and_then(|_| repo.serve())?;

    let (address, artifacts) = (TcpListener::bind(ANY_PORT)?.local_addr()?, Scratch::new()?);
    let storage = format!(
        "--concurrent=10 --storage-path={} --storage-addr={address} --storage-adv-addr={address}",
        artifacts.path().display()
    );
    let (controller, flags, source) = match format {
        Format::Helm => ("helm-controller", "--concurrent=10", ("HelmRepository", json!({ "url": charts.url() }))),
        Format::Kustomize => {
            ("kustomize-controller", "--concurrent=20", ("GitRepository", json!({ "url": git.url() })))
        }
    };
    let processes =
        [start(&stage, folder, "source-controller", &storage).await?, start(&stage, folder, controller, flags).await?];
    let source_ref = json!({ "kind": source.0, "name": "bench" });
    let app = |number| match format {
        Format::Helm => {
            let chart = json!({ "spec": { "chart": "app", "version": "1.0.0", "sourceRef": source_ref } });
            let spec = json!({ "chart": chart, "values": { "value": "first" } });
            object("helm.toolkit.fluxcd.io/v2", "HelmRelease", &format!("app{number}"), spec)
        }
        Format::Kustomize => {
            let prefix = format!("n{number}-");
            let spec =
                json!({ "sourceRef": source_ref, "path": "app", "namePrefix": prefix, "prune": true, "wait": true });
            object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", &format!("app{number}"), spec)
        }
    };
    let (source, kind) = (object("source.toolkit.fluxcd.io/v1", source.0, "bench", source.1), stage::kind_of(&app(0)));
    let deploy = async {
        // An object that came before its source would be looked at again only after a delay.
        stage.create(&source).await?;
        stage.until(&stage::kind_of(&source), 1, is_ready).await?;
        tokio::try_join!(stage.create_all((0..size).map(app)), stage.until(&kind, size, is_ready)).map(drop)
    };
    stage.measure(&processes.each_ref().map(Process::id), deploy).await
}

async fn start(stage: &Stage, folder: &Path, name: &str, flags: &str) -> Result<Process> {
    let (mut command, dir) = (Command::new(folder.join(name)), stage.sandbox.dir());
    command.args(flags.split(' ')).args(["metrics", "health"].map(|it| format!("--{it}-addr={ANY_PORT}")));
    command.env_clear().env("KUBECONFIG", stage.user.kubeconfig()).env("TMPDIR", dir).env("HOME", dir);
    let process = Process::spawn(command, &dir.join(format!("{name}.log")))?;
    eventually("the controller has started", || async {
        anyhow::ensure!(process.log().contains("Starting workers"), "{}", process.log_tail());
        Ok(())
    })
    .await?;
    Ok(process)
}

fn object(api_version: &str, kind: &str, name: &str, mut spec: Value) -> Value {
    spec["interval"] = json!("60m");
    let mut object = core(kind, "default", name, json!({ "spec": spec }));
    object["apiVersion"] = json!(api_version);
    object
}

fn is_ready(object: &DynamicObject) -> bool {
    let mut conditions = object.data["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
