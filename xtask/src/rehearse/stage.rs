//! Two clusters under a real Fleet, and the things that a rehearsal does to them and asks of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sandbox::{ChartRepo, GitRepo, Process, Run, Sandbox, Scratch, Server, Tools, User, eventually_within, unique};
use serde_json::{Value, json};

use super::fleet::{DOWNSTREAM, Fleet, LOCAL, SYSTEM};
use super::pods::text;

pub(super) const DEPLOYMENT: &str = "bundledeployments.fleet.cattle.io";
pub(super) const BUNDLE: &str = "bundles.fleet.cattle.io";
/// Fleet's namespace for the Cluster `local`.
pub(super) const HOME: &str = "cluster-fleet-local-local-1a3d67d0a899";
/// The namespaces that the repositories deploy to.
pub(super) const NAMESPACES: [&str; 4] = ["balancer", "web", "shop", "notice"];
const SHOP: &str = "crates/moorline/tests/e2e/migrate/shop";

/// The UID and generation of every deployed object and pod.
pub(super) type Identities = BTreeMap<String, (Value, Value)>;

pub(super) struct Stage {
    _fleet: Fleet,
    pub(super) hub: Arc<Sandbox>,
    pub(super) edge: Arc<Sandbox>,
    _harbour: GitRepo,
    shop: GitRepo,
    /// Who moorline's hub is.
    pub(super) user: User,
    moorline: PathBuf,
    scratch: Scratch,
    _servers: ([Server; 2], ChartRepo),
}

pub(super) async fn wait<T, F: Future<Output = Result<T>>>(what: &str, check: impl FnMut() -> F) -> Result<T> {
    eventually_within(Duration::from_secs(240), what, check).await
}

impl Stage {
    /// Has Fleet deploy two GitRepos, a HelmOp and a Bundle from its command line, and one GitRepo to a second cluster.
    pub(super) async fn set(folder: &Path, moorline: PathBuf) -> Result<Self> {
        let (hub, edge) = tokio::try_join!(Sandbox::start(), Sandbox::start())?;
        let (hub, edge) = (Arc::new(hub), Arc::new(edge));
        let mut fleet = Fleet::install(folder, hub.clone(), json!({ "garbageCollectionInterval": "2s" })).await?;
        fleet.enrol("edge", edge.clone()).await?;

        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let (harbour, shop, charts) = (GitRepo::new()?, GitRepo::new()?, ChartRepo::start()?);
        for (repo, files) in [(&harbour, "examples/harbour"), (&shop, SHOP)] {
            repo.copy(root.join(files), "")?;
            repo.commit("Start")?;
        }
        let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }, data: {text: {{ .Values.text }} }}";
        charts.add("notice", "1.0.0", &[("templates/notice.yaml", template)])?;
        let servers = [harbour.serve()?, shop.serve()?];
        let targets = json!([{ "clusterSelector": {} }]);
        let follow = |server: &Server| json!({ "repo": server.url(), "pollingInterval": "2s", "targets": targets });
        let helm = |text: &str| json!({ "repo": charts.url(), "chart": "notice", "version": "1.0.0", "values": { "text": text } });
        for (kind, namespace, name, spec) in [
            ("GitRepo", LOCAL, "harbour", follow(&servers[0])),
            ("GitRepo", LOCAL, "shop", follow(&servers[1])),
            ("GitRepo", DOWNSTREAM, "shop", follow(&servers[1])),
            (
                "HelmOp",
                LOCAL,
                "notice",
                json!({ "defaultNamespace": "notice", "helm": helm("op"), "targets": targets }),
            ),
        ] {
            let metadata = json!({ "namespace": namespace, "name": name });
            let object =
                json!({ "apiVersion": "fleet.cattle.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec });
            hub.apply(&object.to_string()).await?;
        }
        let (scratch, by_hand) = (Scratch::new()?, Scratch::new()?);
        std::fs::write(
            by_hand.path().join("fleet.yaml"),
            json!({ "defaultNamespace": "notice", "helm": helm("cli") }).to_string(),
        )?;
        fleet.cli().args(["apply", "--namespace", LOCAL, "by-hand", "."]).current_dir(by_hand.path()).run().await?;

        let user = hub.user("moorline").await?;
        Ok(Self {
            _fleet: fleet,
            hub,
            edge,
            _harbour: harbour,
            shop,
            user,
            moorline,
            scratch,
            _servers: (servers, charts),
        })
    }

    pub(super) fn clusters(&self) -> [&Sandbox; 2] {
        [&self.hub, &self.edge]
    }

    pub(super) fn moorline(&self, kubeconfig: &Path) -> Result<std::process::Command> {
        let mut command = std::process::Command::new(&self.moorline);
        command.env_clear().env("KUBECONFIG", kubeconfig).env("HOME", self.scratch.path());
        command.env("PATH", Tools::get()?.search_path()).current_dir(self.scratch.path());
        Ok(command)
    }

    pub(super) async fn migrate(&self, arguments: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::from(self.moorline(self.hub.kubeconfig())?);
        command.arg("migrate").args(arguments).run().await
    }

    pub(super) fn start_hub(&self, arguments: &[&str]) -> Result<Process> {
        let mut command = self.moorline(self.user.kubeconfig())?;
        command.arg("hub").args(arguments);
        Process::spawn(command, &self.hub.dir().join("moorline-hub.log"))
    }

    pub(super) async fn stop_hub(&self, mut hub: Process) -> Result<()> {
        let pid = rustix::process::Pid::from_raw(hub.id().try_into()?).context("no process id")?;
        rustix::process::kill_process(pid, rustix::process::Signal::TERM)?;
        wait("the hub has stopped", || std::future::ready(hub.has_exited().then_some(()).context("it runs"))).await
    }

    /// Waits until this many deployments of each side are ready, not counting Fleet's agents and what is paused.
    pub(super) async fn ready(&self, fleets: usize, ours: usize) -> Result<()> {
        wait(&format!("Fleet has {fleets} deployments ready, and moorline {ours}"), || async {
            let mut all = self.hub.list(DEPLOYMENT, "").await?;
            all.retain(|it| !text(&it["metadata"]["name"]).starts_with("fleet-agent-") && it["spec"]["paused"] != true);
            for it in &all {
                let is_ready =
                    it["status"]["ready"] == true && it["status"]["appliedDeploymentID"] == it["spec"]["deploymentID"];
                ensure!(
                    is_ready,
                    "{}/{}: {}",
                    it["metadata"]["namespace"],
                    it["metadata"]["name"],
                    it["status"]["conditions"]
                );
            }
            let hooked = all.iter().filter(|it| !it["metadata"]["finalizers"].is_null()).count();
            ensure!((hooked, all.len() - hooked) == (fleets, ours), "{hooked} of {} are Fleet's", all.len());
            Ok(())
        })
        .await
    }

    pub(super) async fn identities(&self) -> Result<Identities> {
        let mut identities = Identities::new();
        for (cluster, sandbox) in ["local", "edge"].into_iter().zip(self.clusters()) {
            for kind in
                ["Deployment", "Pod", "Service", "ServiceAccount", "ConfigMap", "Secret", "CustomResourceDefinition"]
            {
                for object in sandbox.list(kind, "").await? {
                    let metadata = &object["metadata"];
                    let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
                    let is_deployed =
                        NAMESPACES.contains(&namespace) || namespace.is_empty() && !name.ends_with(".cattle.io");
                    if is_deployed && !name.starts_with("sh.helm.release") {
                        let identity = (metadata["uid"].clone(), metadata["generation"].clone());
                        identities.insert(format!("{cluster}: {kind} {namespace}/{name}"), identity);
                    }
                }
            }
        }
        Ok(identities)
    }

    /// Commits new lines for the banner.
    pub(super) fn announce(&self, lines: &Value) -> Result<()> {
        let options = json!({ "defaultNamespace": "shop", "helm": { "values": { "lines": lines } } });
        self.shop.commit_files(&[("banner/fleet.yaml", &options.to_string())]).map(drop)
    }

    /// Waits until a banner has these lines and no others.
    pub(super) async fn shows(&self, sandbox: &Sandbox, lines: &Value) -> Result<()> {
        wait(&format!("the banner is {lines}"), || async {
            let banner = sandbox.get("ConfigMap", "shop", "banner").await?;
            ensure!(banner["data"] == *lines, "{}", banner["data"]);
            Ok(())
        })
        .await
    }

    /// Commits new lines, and waits until both clusters show them.
    pub(super) async fn deploy(&self, lines: Value) -> Result<()> {
        self.announce(&lines)?;
        tokio::try_join!(self.shows(&self.hub, &lines), self.shows(&self.edge, &lines)).map(drop)
    }

    /// Waits for a whole pass of an agent's clean-up sweep.
    ///
    /// The sweep goes by name and ends at the first orphan, so it is given one that comes last.
    pub(super) async fn sweep(&self, sandbox: &Sandbox) -> Result<()> {
        let (chart, name) = (Scratch::new()?, unique("zz-orphan"));
        let annotations = json!({ "fleet.cattle.io/bundle-id": name, "fleet.cattle.io/agent-namespace": SYSTEM });
        let metadata = json!({ "apiVersion": "v2", "name": "orphan", "version": "1.0.0", "annotations": annotations });
        std::fs::write(chart.path().join("Chart.yaml"), metadata.to_string())?;
        // The sweep may well take the record from under Helm, which then fails.
        let installed = sandbox.helm().args(["install", &name]).arg(chart.path()).run().await;
        wait("Fleet's sweep has uninstalled an orphan", || async {
            let log = std::fs::read_to_string(sandbox.dir().join("fleet-fleetagent.log"))?;
            let was_swept = log.lines().any(|line| line.contains("Deleting orphan bundle ID") && line.contains(&name));
            ensure!(was_swept, "it has not; installing it gave {installed:?}");
            Ok(())
        })
        .await
    }

    /// Leaves a deployment's values at odds with their hash, so that Fleet stops at its Bundle on every pass.
    ///
    /// Fleet 0.16 would mend that by clearing the hash, which older versions cannot. A policy stands in for those.
    pub(super) async fn wedge(&self, bundle: &str) -> Result<()> {
        let rule = json!({
            "apiGroups": ["fleet.cattle.io"], "apiVersions": ["*"], "operations": ["UPDATE"],
            "resources": ["bundledeployments"], "resourceNames": [bundle],
        });
        let keeps_hash = format!("request.namespace != '{HOME}' || has(object.spec.valuesHash)");
        for (kind, spec) in [
            (
                "",
                json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [{ "expression": keeps_hash }] }),
            ),
            ("Binding", json!({ "policyName": "wedge", "validationActions": ["Deny"] })),
        ] {
            let kind = format!("ValidatingAdmissionPolicy{kind}");
            let object = json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": "wedge" }, "spec": spec });
            self.hub.apply(&object.to_string()).await?;
        }
        let clear = [
            "patch",
            DEPLOYMENT,
            bundle,
            "-n",
            HOME,
            "--dry-run=server",
            "--type=merge",
            "-p",
            r#"{"spec":{"valuesHash":null}}"#,
        ];
        wait("the policy holds", || async { self.hub.kubectl().args(clear).run().await.err().context("not yet") })
            .await?;
        self.hub
            .update("Secret", HOME, bundle, "test", |secret| secret["data"]["values"] = "e30=".into())
            .await
            .map(drop)
    }

    /// The end of every log of Fleet's and moorline's.
    pub(super) fn logs(&self) -> String {
        let files = self.clusters().into_iter().flat_map(|it| it.dir().read_dir().into_iter().flatten().flatten());
        let ours = files
            .filter(|file| ["fleet-", "moorline-"].iter().any(|it| file.file_name().to_string_lossy().starts_with(it)));
        let tail = |path: PathBuf| {
            let log = std::fs::read_to_string(&path).unwrap_or_default();
            let lines: Vec<_> =
                log.lines().filter(|line| !line.starts_with('\t')).map(|line| format!("{line:.400}")).collect();
            format!("--- {}\n{}\n", path.display(), lines.rchunks(15).next().unwrap_or_default().join("\n"))
        };
        ours.map(|file| file.path()).filter(|path| path.extension().is_some_and(|it| it == "log")).map(tail).collect()
    }
}
