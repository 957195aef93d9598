//! Installs Fleet in sandboxes, from a folder with its programs and its `crds.yaml`.
//!
//! Its Deployments are real, and [`pods`](super::pods) runs what their pods stand for, so scaling one stops its program.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use sandbox::{Run, Sandbox, User};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::pods::{CONTROLLERS, Runner, WORKERS};

pub(crate) const SYSTEM: &str = "cattle-fleet-system";
/// The namespace of the hub's own Cluster.
pub(crate) const LOCAL: &str = "fleet-local";
/// The namespace of the others.
pub(crate) const DOWNSTREAM: &str = "fleet-default";

/// A running Fleet. Its programs end when this is dropped.
pub(crate) struct Fleet {
    runners: JoinSet<()>,
    folder: Arc<Path>,
    hub: Arc<Sandbox>,
    /// Who its controllers are on the hub.
    pub(crate) user: User,
}

impl Fleet {
    /// Starts Fleet with its Cluster `local`. `settings` are merged into its configuration.
    pub(crate) async fn install(folder: &Path, hub: Arc<Sandbox>, settings: Value) -> Result<Self> {
        let folder: Arc<Path> = folder.canonicalize().with_context(|| folder.display().to_string())?.into();
        for file in ["fleetcontroller", "fleetagent", "fleetcli", "crds.yaml"] {
            ensure!(folder.join(file).is_file(), "{} has no {file}", folder.display());
        }
        hub.kubectl().args(["create", "--filename"]).arg(folder.join("crds.yaml")).run().await?;
        hub.kubectl().args(["wait", "--for=condition=Established", "--timeout=2m", "crd", "--all"]).run().await?;

        let kubeconfig = yaml::parse(&std::fs::read_to_string(hub.kubeconfig())?)?;
        let cluster = &kubeconfig["clusters"][0]["cluster"];
        let mut config = json!({
            "agentImage": "fleet-agent",
            "apiServerURL": cluster["server"],
            "apiServerCA": cluster["certificate-authority-data"],
            "agentTLSMode": "strict",
            "agentWorkers": { "bundledeployment": WORKERS, "drift": WORKERS },
            "bootstrap": { "namespace": LOCAL },
        });
        config.as_object_mut().context("no map")?.extend(settings.as_object().cloned().unwrap_or_default());
        let namespace = |name| json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } });
        let mut objects = vec![namespace(SYSTEM), namespace(LOCAL), namespace(DOWNSTREAM)];
        for (name, data) in [
            ("fleet-controller", json!({ "config": config.to_string() })),
            ("known-hosts", json!({ "known_hosts": "# none" })),
        ] {
            let metadata = json!({ "name": name, "namespace": SYSTEM });
            objects.push(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data }));
        }
        objects.extend(CONTROLLERS.map(deployment));
        hub.apply(&json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string()).await?;

        let user = hub.user("fleet").await?;
        let mut runners = JoinSet::new();
        runners.spawn(Runner::new(folder.clone(), hub.clone(), user.clone()).run());
        Ok(Self { runners, folder, hub, user })
    }

    /// Adds a Cluster with a kubeconfig Secret, through which Fleet installs its agent.
    pub(crate) async fn enrol(&mut self, name: &str, cluster: Arc<Sandbox>) -> Result<()> {
        let metadata = json!({ "name": name, "namespace": DOWNSTREAM });
        let kubeconfig = std::fs::read_to_string(cluster.kubeconfig())?;
        // Left to choose the ID, Fleet may choose twice, and then makes a second Cluster for the agent.
        let spec = json!({ "kubeConfigSecret": name, "clientID": name });
        let objects = json!([
            { "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": { "value": kubeconfig } },
            { "apiVersion": "fleet.cattle.io/v1alpha1", "kind": "Cluster", "metadata": metadata, "spec": spec },
        ]);
        self.hub.apply(&json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string()).await?;
        let user = cluster.user("fleet").await?;
        self.runners.spawn(Runner::new(self.folder.clone(), cluster, user).run());
        Ok(())
    }

    /// Fleet's command line, aimed at the hub.
    pub(crate) fn cli(&self) -> tokio::process::Command {
        Runner::new(self.folder.clone(), self.hub.clone(), self.user.clone()).command("fleetcli").into()
    }
}

fn deployment(name: &str) -> Value {
    let pod = json!({ "metadata": { "labels": { "app": name } }, "spec": { "containers": [{ "name": name, "image": name }] } });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": name, "namespace": SYSTEM },
        "spec": { "selector": { "matchLabels": { "app": name } }, "template": pod },
    })
}
