//! `moorline hub`. A hub serves its whole cluster, so each test has a control plane of its own and tells one story.

mod brake;
mod clusters;
mod commits;
mod finalizers;
mod healing;
mod interruptions;
mod interventions;
mod isolation;
mod mistakes;
mod operations;
mod owners;
pub(crate) mod replicas;
mod requests;
mod schemas;
mod sources;
mod spine;
mod tenancy;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use sandbox::{GitRepo, Sandbox, Server, User, eventually};
use serde_json::{Value, json};

use crate::support::{Moorline, Outcome, Running};

const SYSTEM: &str = "cattle-fleet-system";
pub(crate) const LOCAL: &str = "fleet-local";
/// The local cluster's namespace on the hub.
const HOME: &str = "cluster-fleet-local-local-1a3d67d0a899";
pub(crate) const GIT_REPO: &str = "gitrepos.fleet.cattle.io";
pub(crate) const BUNDLE: &str = "bundles.fleet.cattle.io";
pub(crate) const DEPLOYMENT: &str = "bundledeployments.fleet.cattle.io";
pub(crate) const CLUSTER: &str = "clusters.fleet.cattle.io";
pub(crate) const CONTENT: &str = "contents.fleet.cattle.io";
pub(crate) const CRD: &str = "CustomResourceDefinition";

/// A control plane, a hub on it, and a git repository.
pub(crate) struct World {
    pub(crate) hub: Running,
    pub(crate) sandbox: Sandbox,
    /// The hub's own identity, by which its requests can be counted.
    pub(crate) user: User,
    pub(crate) repo: GitRepo,
    pub(crate) git: Server,
}

impl World {
    pub(crate) async fn start() -> Result<Self> {
        Self::on(Sandbox::start().await?).await
    }

    pub(crate) async fn on(sandbox: Sandbox) -> Result<Self> {
        let (user, repo) = (sandbox.user("hub").await?, GitRepo::new()?);
        let hub = start_hub(user.kubeconfig(), &[], "leading").await?;
        Ok(Self { hub, sandbox, user, git: repo.serve()?, repo })
    }

    /// Applies one of Fleet's resources with kubectl. `body` holds its fields, and any more metadata.
    pub(crate) async fn apply(&self, kind: &str, namespace: &str, name: &str, mut body: Value) -> Result<()> {
        (body["apiVersion"], body["kind"]) = (json!("fleet.cattle.io/v1alpha1"), json!(kind));
        (body["metadata"]["namespace"], body["metadata"]["name"]) = (json!(namespace), json!(name));
        self.sandbox.apply(&body.to_string()).await
    }

    /// Applies a GitRepo for the repository, with more fields in its spec.
    pub(crate) async fn follow(&self, namespace: &str, name: &str, more: Value) -> Result<()> {
        let mut spec = json!({ "repo": self.git.url(), "pollingInterval": "1s" });
        json_patch::merge(&mut spec, &more);
        self.apply("GitRepo", namespace, name, json!({ "spec": spec })).await
    }

    pub(crate) async fn secret(&self, namespace: &str, name: &str, data: Value) -> Result<()> {
        let metadata = json!({ "namespace": namespace, "name": name });
        self.sandbox
            .apply(
                &json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data }).to_string(),
            )
            .await
    }

    /// Adds a cluster that the hub reaches through a kubeconfig.
    pub(crate) async fn enrol(&self, namespace: &str, name: &str, kubeconfig: &Path, labels: Value) -> Result<()> {
        self.secret(namespace, name, json!({ "value": std::fs::read_to_string(kubeconfig)? })).await?;
        self.apply(
            "Cluster",
            namespace,
            name,
            json!({ "metadata": { "labels": labels }, "spec": { "kubeConfigSecret": name } }),
        )
        .await
    }

    /// Waits until a resource's condition has this status and its message holds this text.
    pub(crate) async fn condition(
        &self,
        [kind, namespace, name]: [&str; 3],
        [which, status, text]: [&str; 3],
    ) -> Result<Value> {
        eventually(&format!("{kind} {name} is {which}={status}, saying {text:?}"), || async {
            let object = self.sandbox.get(kind, namespace, name).await?;
            let condition = condition(&object, which);
            let says = condition["message"].as_str().unwrap_or_default().contains(text);
            ensure!(condition["status"] == status && says, "{:#}", object["status"]["conditions"]);
            Ok(object)
        })
        .await
    }

    /// Waits until a GitRepo, as it now stands, is ready at a commit.
    pub(crate) async fn ready_at(&self, namespace: &str, name: &str, commit: &str) -> Result<Value> {
        eventually(&format!("{name} is ready at {commit}"), || async {
            let repo = self.sandbox.get(GIT_REPO, namespace, name).await?;
            let status = &repo["status"];
            let is_current =
                status["commit"] == commit && status["observedGeneration"] == repo["metadata"]["generation"];
            let is_ready = condition(&repo, "Ready")["status"] == "True" && status["summary"]["ready"] != 0;
            ensure!(is_current && is_ready, "at {}: {:#}", status["commit"], status["conditions"]);
            Ok(repo)
        })
        .await
    }

    pub(crate) async fn gone(&self, kind: &str, namespace: &str, name: &str) -> Result<()> {
        eventually(&format!("{kind} {name} is gone"), || async {
            let found = self.sandbox.find(kind, namespace, name).await?;
            ensure!(found.is_none(), "{:#}", json!(found));
            Ok(())
        })
        .await
    }

    /// Waits until the hub has polled git this many times more, which shows that it had time to act.
    pub(crate) async fn polls(&self, times: usize) -> Result<()> {
        let count = || self.git.requests().iter().filter(|request| request.contains("info/refs")).count();
        let goal = count() + times;
        eventually("the hub polls", || async { (count() >= goal).then_some(()).context("not yet") }).await
    }

    pub(crate) async fn run(&self, arguments: &[&str]) -> Result<Outcome> {
        Moorline::on(self.sandbox.kubeconfig()).args(arguments).run().await
    }
}

pub(crate) async fn start_hub(kubeconfig: &Path, arguments: &[&str], until: &str) -> Result<Running> {
    let hub = Moorline::on(kubeconfig).arg("hub").args(arguments).spawn()?;
    logs(&hub, until).await?;
    Ok(hub)
}

pub(crate) async fn logs(hub: &Running, text: &str) -> Result<()> {
    eventually(&format!("the hub logs {text:?}"), || async {
        hub.log().contains(text).then_some(()).context(hub.log_tail())
    })
    .await
}

/// Stops a hub as Kubernetes would.
pub(crate) async fn terminate(hub: &Running) -> Result<()> {
    kill_process(Pid::from_raw(hub.id().try_into()?).context("no process")?, Signal::TERM)?;
    logs(hub, "stopped").await
}

async fn get(hub: &Running, path: &str) -> Result<String> {
    let request = reqwest::Client::builder().no_proxy().build()?.get(format!("{}{path}", address(hub)?));
    Ok(request.send().await?.error_for_status()?.text().await?)
}

/// The address that a hub says it listens on.
pub(crate) fn address(hub: &Running) -> Result<String> {
    let log = hub.log();
    let (_, rest) = log.split_once("listening on ").context("no address")?;
    Ok(rest.split(['"', '\n']).next().unwrap_or_default().into())
}

pub(crate) fn condition<'a>(object: &'a Value, which: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == which).unwrap_or(&Value::Null)
}

pub(crate) fn config_map(name: &str, value: &str) -> String {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": { "value": value } })
        .to_string()
}

/// Writes a bundle whose chart puts `.Values.value` in a ConfigMap named after its directory.
pub(crate) fn write_chart(repo: &GitRepo, dir: &str, fleet_yaml: &Value) -> Result<()> {
    repo.write(&format!("{dir}/fleet.yaml"), format!("{fleet_yaml:#}"))?;
    repo.write(&format!("{dir}/Chart.yaml"), "apiVersion: v2\nname: app\nversion: 1.0.0\n")?;
    repo.write(&format!("{dir}/templates/value.yaml"), config_map(dir, "{{ .Values.value }}"))
}

/// Waits until a ConfigMap holds this value, and returns its UID.
pub(crate) async fn shows(sandbox: &Sandbox, namespace: &str, name: &str, value: &str) -> Result<Value> {
    eventually(&format!("{namespace}/{name} holds {value}"), || async {
        let object = sandbox.get("ConfigMap", namespace, name).await?;
        ensure!(object["data"]["value"] == value, "{}", object["data"]);
        Ok(object["metadata"]["uid"].clone())
    })
    .await
}
