//! A chart ships a CRD with a placeholder CA, and its controller replaces that. Upgrades must go through, and must
//! never put the placeholder back.

use std::path::Path;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, WatchEvent, WatchParams};
use sandbox::{Ca, ChartRepo, GitRepo, Run, Sandbox, Server, eventually};
use serde_json::{Value, json};

use super::{definition, deployment, stream};
use crate::support::Moorline;

const CRD: &str = "CustomResourceDefinition";
const CA: &str = "/spec/conversion/webhook/clientConfig/caBundle";

/// A git repository with one bundle, whose chart comes from an HTTP chart repository.
struct Incident {
    repo: GitRepo,
    git: Server,
    charts: ChartRepo,
    chart: &'static str,
    /// The name of the release, and of its namespace.
    name: String,
    crd: String,
}

impl Incident {
    /// Like MetalLB's, the placeholder is a well-formed certificate.
    fn with_our_chart() -> Result<Self> {
        let name = sandbox::unique("balancer");
        let group = format!("{name}.example.com");
        let mut crd = definition(&group);
        let client = json!({"caBundle": Ca::new()?.base64(), "service": {"namespace": name, "name": "webhook"}});
        crd["spec"]["conversion"] =
            json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
        let mut controller = deployment(&format!("{name}-controller"), "example.com/controller:1");
        controller["spec"]["template"]["spec"]["containers"][0]["args"] =
            json!(["--log-level={{ .Values.controller.logLevel }}"]);
        let charts = ChartRepo::start()?;
        charts.add("balancer", "0.14.3", &[("templates/all.yaml", &stream(&[crd, controller]))])?;
        Self::new(charts, "balancer", name, format!("gadgets.{group}"))
    }

    fn with_metallb(charts_dir: &Path) -> Result<Self> {
        let charts = ChartRepo::start()?;
        charts.add_archive("metallb", "0.14.3", std::fs::read(charts_dir.join("metallb-0.14.3.tgz"))?)?;
        Self::new(charts, "metallb", "metallb".into(), "bgppeers.metallb.io".into())
    }

    fn new(charts: ChartRepo, chart: &'static str, name: String, crd: String) -> Result<Self> {
        let repo = GitRepo::new()?;
        let incident = Self { git: repo.serve()?, repo, charts, chart, name, crd };
        incident.commit("info")?;
        Ok(incident)
    }

    fn commit(&self, log_level: &str) -> Result<String> {
        let helm = json!({"repo": self.charts.url(), "chart": self.chart, "version": "0.14.3", "values": {"controller": {"logLevel": log_level}}});
        self.repo.commit_files(&[("fleet.yaml", &json!({"defaultNamespace": self.name, "helm": helm}).to_string())])
    }

    async fn logs_at(&self, sandbox: &Sandbox, level: &str) -> Result<()> {
        let controller = sandbox.get("Deployment", &self.name, &format!("{}-controller", self.name)).await?;
        ensure!(controller["spec"].to_string().contains(&format!("--log-level={level}")), "{controller}");
        Ok(())
    }

    /// Plays the chart's controller, which also makes a key for the speakers, and gives the CRD as that left it.
    async fn inject(&self, sandbox: &Sandbox) -> Result<Value> {
        let metadata = json!({"name": "metallb-memberlist", "namespace": self.name});
        let key =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"secretkey": "key"}});
        sandbox.apply(&key.to_string()).await?;
        sandbox.inject_ca(CRD, &self.crd, "MetalLB", Ca::new()?.pem()).await?;
        sandbox.get(CRD, "", &self.crd).await
    }

    /// Replays every version of the CRD since the injection, up to a mark that is set now.
    async fn ca_never_changed(&self, sandbox: &Sandbox, injected: &Value) -> Result<()> {
        sandbox.update(CRD, "", &self.crd, "test", |crd| crd["metadata"]["labels"]["end"] = json!("here")).await?;
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apiextensions.k8s.io", "v1", CRD));
        let api = Api::<DynamicObject>::all_with(sandbox.client().await?, &resource);
        let since = injected["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        let mut events =
            api.watch(&WatchParams::default().fields(&format!("metadata.name={}", self.crd)), since).await?.boxed();
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Modified(crd) => {
                    ensure!(crd.data.pointer(CA) == injected.pointer(CA), "the CA changed");
                    if json!(crd.metadata.labels)["end"] == "here" {
                        return Ok(());
                    }
                }
                WatchEvent::Bookmark(_) => {}
                other => anyhow::bail!("unexpected {other:?}"),
            }
        }
        anyhow::bail!("the watch ended early")
    }

    async fn by_deploy(&self, sandbox: &Sandbox) -> Result<()> {
        let user = sandbox.user("incident").await?;
        let deploy = || Moorline::on(user.kubeconfig()).args(["deploy", self.git.url(), "--name", &self.name]);
        deploy().run().await?.success()?;
        let injected = self.inject(sandbox).await?;

        let commit = self.commit("debug")?;
        deploy().run().await?.success()?;
        self.logs_at(sandbox, "debug").await?;
        deploy().arg("--force").run().await?.success()?;
        self.ca_never_changed(sandbox, &injected).await?;

        let writes = user.writes().await?.len();
        self.repo.commit_files(&[(".unrelated", "text")])?;
        ensure!(deploy().run().await?.success()?.stdout.contains("unchanged"));
        ensure!(user.writes().await?.len() == writes, "{:#?}", &user.writes().await?[writes..]);
        self.helm_reads_it(sandbox, &commit).await
    }

    async fn helm_reads_it(&self, sandbox: &Sandbox, commit: &str) -> Result<()> {
        for helm in [Sandbox::helm, Sandbox::helm3] {
            let ask = async |arguments: &[&str]| helm(sandbox).args(arguments).args(["-n", &self.name]).run().await;
            let list: Value = serde_json::from_str(&ask(&["list", "-o", "json"]).await?)?;
            assert_eq!(
                (&list[0]["name"], &list[0]["revision"], &list[0]["status"]),
                (&json!(self.name), &json!("3"), &json!("deployed"))
            );
            let history: Value = serde_json::from_str(&ask(&["history", &self.name, "-o", "json"]).await?)?;
            assert_eq!(
                (&history[0]["status"], &history[1]["chart"]),
                (&json!("superseded"), &json!(format!("{}-0.14.3", self.chart)))
            );
            ensure!(ask(&["get", "manifest", &self.name]).await?.contains("--log-level=debug"));
            let metadata: Value = serde_json::from_str(&ask(&["get", "metadata", &self.name, "-o", "json"]).await?)?;
            let annotation = |key: &str| metadata["annotations"][format!("fleet.cattle.io/{key}")].clone();
            assert_eq!(
                ["bundle-id", "commit", "agent-namespace"].map(annotation),
                [json!(self.name), json!(commit), Value::Null]
            );
        }
        Ok(())
    }

    async fn through_a_hub(&self, sandbox: &Sandbox) -> Result<()> {
        let apply = async |generation: u32| {
            let spec = json!({"repo": self.git.url(), "pollingInterval": "1s", "forceSyncGeneration": generation});
            let metadata = json!({"name": self.name, "namespace": "fleet-local"});
            let repo = json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": "GitRepo", "metadata": metadata, "spec": spec});
            eventually("the hub takes GitRepos", || async { sandbox.apply(&repo.to_string()).await }).await
        };
        let ready_at = async |revision: u32| {
            let check = || async {
                let deployments = sandbox.list("bundledeployments.fleet.cattle.io", "").await?;
                let is_there = |it: &Value| it["status"]["release"] == format!("{0}/{0}:{revision}", self.name);
                ensure!(
                    deployments.iter().any(|it| is_there(it) && it["status"]["display"]["state"] == "Ready"),
                    "{}",
                    json!(deployments)
                );
                Ok(())
            };
            eventually(&format!("revision {revision} is ready"), check).await
        };
        apply(0).await?;
        eventually("the controller is there", || self.logs_at(sandbox, "info")).await?;
        let injected = self.inject(sandbox).await?;
        ready_at(1).await?;
        self.commit("debug")?;
        ready_at(2).await?;
        self.logs_at(sandbox, "debug").await?;
        apply(1).await?;
        ready_at(3).await?;
        self.ca_never_changed(sandbox, &injected).await
    }
}

#[tokio::test]
async fn an_injected_ca_outlasts_upgrades_by_deploy() -> Result<()> {
    Incident::with_our_chart()?.by_deploy(Sandbox::shared().await?).await
}

#[tokio::test]
async fn metallb_is_upgraded_by_deploy() -> Result<()> {
    let Some(charts) = sandbox::shared_dir("incidents/charts") else { return Ok(()) };
    Incident::with_metallb(&charts)?.by_deploy(&Sandbox::start().await?).await
}

#[tokio::test]
async fn an_injected_ca_outlasts_upgrades_through_a_hub() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let _hub = Moorline::on(sandbox.kubeconfig()).args(["hub", "--listen", "127.0.0.1:0"]).spawn()?;
    Incident::with_our_chart()?.through_a_hub(&sandbox).await?;
    let Some(charts) = sandbox::shared_dir("incidents/charts") else { return Ok(()) };
    Incident::with_metallb(&charts)?.through_a_hub(&sandbox).await
}
