//! Runs Fleet's pods as processes, since the sandbox's node runs nothing.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use sandbox::{Behaviour, Pods, Process, Run, Sandbox, Scratch, User};
use serde_json::{Value, json};
use tokio::task::{AbortHandle, JoinSet};

use super::fleet::{DOWNSTREAM, LOCAL};

/// The Deployments on the hub.
pub(super) const CONTROLLERS: [&str; 3] = ["fleet-controller", "gitjob", "helmops"];
const JOB_IMAGE: &str = "fleet-job";
/// Keeps a pod until its processes have ended, as a kubelet does.
const FINALIZER: &str = "moorline.dev/processes";

/// Fleet would listen on every address, so each listener is turned off or moved to loopback. The controller's profiler
/// cannot be, and is on localhost.
const ENVIRONMENT: [(&str, &str); 6] = [
    ("FLEET_HEALTHPROBE_BIND_ADDRESS", "0"),
    ("FLEET_AGENT_METRICS_BIND_ADDRESS", "0"),
    ("FLEET_AGENT_PROBE_BIND_ADDRESS", "0"),
    ("FLEET_AGENT_PPROF_DISABLED", "true"),
    ("POD_NAME", "fleet"),
    ("FLEET_AGENT_REPLICA_COUNT", "1"),
];
const ELECTION: [(&str, &str); 3] = [("LEASE_DURATION", "30s"), ("RENEW_DEADLINE", "25s"), ("RETRY_PERIOD", "5s")];
/// Fleet's chart gives each of these reconcilers [`WORKERS`].
const RECONCILERS: [&str; 7] =
    ["BUNDLE", "BUNDLEDEPLOYMENT", "CLUSTER", "CLUSTERGROUP", "CONTENT", "GITREPO", "SCHEDULE"];
pub(super) const WORKERS: &str = "50";

/// The program and arguments of each container of a pod, by its label `app`.
fn containers(app: &str) -> &'static [(&'static str, &'static [&'static str])] {
    const CONTROLLER: &str = "fleetcontroller";
    match app {
        "fleet-controller" => {
            &[(CONTROLLER, &["--disable-metrics"]), (CONTROLLER, &["cleanup"]), (CONTROLLER, &["agentmanagement"])]
        }
        "gitjob" => &[(
            CONTROLLER,
            &[
                "gitjob",
                "--disable-metrics",
                "--leader-elect=false",
                "--listen=127.0.0.1:0",
                "--gitjob-image",
                JOB_IMAGE,
            ],
        )],
        "helmops" => &[(CONTROLLER, &["helmops", "--disable-metrics", "--leader-elect=false"])],
        "fleet-agent" => &[("fleetagent", &[])],
        _ => &[],
    }
}

/// Runs the pods of one sandbox. Their logs go to its directory.
#[derive(Clone)]
pub(super) struct Runner {
    folder: Arc<Path>,
    sandbox: Arc<Sandbox>,
    user: User,
}

impl Runner {
    pub(super) fn new(folder: Arc<Path>, sandbox: Arc<Sandbox>, user: User) -> Self {
        for namespace in [LOCAL, DOWNSTREAM] {
            sandbox.node().set(Pods::in_namespace(namespace).with_image(JOB_IMAGE), Behaviour::KeepRunning);
        }
        Self { folder, sandbox, user }
    }

    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.folder.join(program));
        command.env_clear().envs(ENVIRONMENT).env("KUBECONFIG", self.user.kubeconfig()).env("HOME", self.sandbox.dir());
        command
    }

    pub(super) async fn run(self) {
        let (mut tasks, mut started) = (JoinSet::new(), HashMap::new());
        loop {
            if let Err(error) = self.follow_pods(&mut tasks, &mut started).await {
                eprintln!("running Fleet's pods: {error:#}");
            }
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }

    async fn follow_pods(&self, tasks: &mut JoinSet<()>, started: &mut HashMap<String, AbortHandle>) -> Result<()> {
        let mut live = BTreeSet::new();
        for pod in self.sandbox.list("Pod", "").await? {
            let [uid, namespace, name] = ["uid", "namespace", "name"].map(|key| text(&pod["metadata"][key]).to_owned());
            let is_job = pod["spec"]["containers"][0]["image"] == JOB_IMAGE;
            if !is_job && containers(text(&pod["metadata"]["labels"]["app"])).is_empty() {
                continue;
            }
            let hold = async |finalizers: Value| {
                let change = |pod: &mut Value| pod["metadata"]["finalizers"] = finalizers.clone();
                if is_job {
                    Ok(())
                } else {
                    self.sandbox.update("Pod", &namespace, &name, "node", change).await.map(drop)
                }
            };
            if pod["metadata"]["deletionTimestamp"].is_null() {
                live.insert(uid.clone());
                if let Entry::Vacant(place) = started.entry(uid) {
                    hold(json!([FINALIZER])).await?;
                    place.insert(tasks.spawn(self.clone().run_pod(pod, is_job)));
                }
            } else if !started.contains_key(&uid) && !pod["metadata"]["finalizers"].is_null() {
                hold(json!([])).await?;
            }
        }
        started.iter().filter(|(uid, _)| !live.contains(*uid)).for_each(|(_, task)| task.abort());
        started.retain(|uid, task| live.contains(uid) || !task.is_finished());
        Ok(())
    }

    async fn run_pod(self, pod: Value, is_job: bool) {
        let outcome = if is_job { self.run_job(&pod).await } else { self.serve(&pod).await };
        if is_job {
            let job = text(&pod["metadata"]["labels"]["controller-uid"]);
            let pods = Pods::in_namespace(text(&pod["metadata"]["namespace"])).labelled("controller-uid", job);
            self.sandbox.node().set(pods, if outcome.is_ok() { Behaviour::Run } else { Behaviour::Exit(1) });
        }
        if let Err(error) = outcome {
            eprintln!("Fleet's pod {}: {error:#}", pod["metadata"]["name"]);
        }
    }

    /// Keeps a pod's programs running.
    async fn serve(&self, pod: &Value) -> Result<()> {
        let app = text(&pod["metadata"]["labels"]["app"]);
        let start = |(program, arguments): &(&str, &[&str])| {
            let mut command = self.command(program);
            for prefix in ["CATTLE", "FLEET_AGENT"] {
                command.envs(ELECTION.map(|(name, value)| (format!("{prefix}_ELECTION_{name}"), value)));
            }
            command.envs(RECONCILERS.map(|name| (format!("{name}_RECONCILER_WORKERS"), WORKERS)));
            command.env("NAMESPACE", text(&pod["metadata"]["namespace"]));
            command.args(*arguments).envs(variables(&pod["spec"]["containers"][0]));
            let role = arguments.first().filter(|it| !it.starts_with('-')).unwrap_or(program);
            Process::spawn(command, &self.sandbox.dir().join(format!("fleet-{role}.log")))
        };
        let mut processes = containers(app).iter().map(start).collect::<Result<Vec<_>>>()?;
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            for (process, container) in processes.iter_mut().zip(containers(app)) {
                if process.has_exited() {
                    *process = start(container)?;
                }
            }
        }
    }

    /// Runs the containers of a git job in turn, with a directory in place of each volume.
    async fn run_job(&self, pod: &Value) -> Result<()> {
        let (scratch, spec) = (Scratch::new()?, &pod["spec"]);
        for volume in items(&spec["volumes"]) {
            let dir = scratch.path().join(text(&volume["name"]));
            std::fs::create_dir(&dir)?;
            if let Some(name) = volume["configMap"]["name"].as_str() {
                let map = self.sandbox.get("ConfigMap", text(&pod["metadata"]["namespace"]), name).await?;
                for (file, content) in map["binaryData"].as_object().context("an empty ConfigMap")? {
                    std::fs::write(dir.join(file), serde_json::from_value::<api::ByteString>(content.clone())?.0)?;
                }
            }
        }
        for container in items(&spec["initContainers"]).iter().chain(items(&spec["containers"])) {
            let mounts = items(&container["volumeMounts"]).iter();
            let mounts: Vec<_> =
                mounts.map(|it| (text(&it["mountPath"]), scratch.path().join(text(&it["name"])))).collect();
            let mut command = tokio::process::Command::from(self.command("fleetcli"));
            command.args(items(&container["args"]).iter().map(|argument| mounted(text(argument), &mounts)));
            command.envs(variables(container).map(|(name, value)| (name, mounted(value, &mounts))));
            if let Some(dir) = container["workingDir"].as_str() {
                command.current_dir(mounted(dir, &mounts));
            }
            command.run().await?;
        }
        Ok(())
    }
}

/// A path, or a `--flag=path`, as it is outside the container.
fn mounted(argument: &str, mounts: &[(&str, PathBuf)]) -> String {
    let (flag, path) = argument.split_at(argument.find('=').map_or(0, |at| at + 1));
    let outside =
        mounts.iter().find_map(|(inside, dir)| Some(format!("{flag}{}{}", dir.display(), path.strip_prefix(inside)?)));
    outside.unwrap_or_else(|| argument.into())
}

fn variables(container: &Value) -> impl Iterator<Item = (&str, &str)> {
    items(&container["env"]).iter().filter_map(|variable| Some((text(&variable["name"]), variable["value"].as_str()?)))
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
