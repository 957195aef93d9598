//! What the storm hits: a hub whose three replicas share the work, and three clusters.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use sandbox::{Ca, Fault, GitRepo, Proxy, Sandbox, Server};
use serde_json::{Value, json};

use super::evidence::Evidence;
use super::history::DEFINITION;
use crate::hub::replicas::share_evenly;
use crate::hub::{CRD, LOCAL, logs, terminate};
use crate::support::{Moorline, Running};
use crate::wedges::clock::Clock;

const FLEET: &str = "fleet.cattle.io/v1alpha1";

pub(super) struct Fleet {
    pub(super) replicas: Vec<Replica>,
    /// The first is the hub's own.
    pub(super) clusters: Vec<Cluster>,
    pub(super) repo: GitRepo,
    pub(super) git: Server,
    /// The replicas' time of day, where faketime is installed.
    pub(super) clock: Option<Clock>,
    pub(super) evidence: Evidence,
}

pub(super) struct Replica {
    pub(super) process: Running,
    /// Its way to the hub's API server.
    pub(super) proxy: Proxy,
}

pub(super) struct Cluster {
    pub(super) name: &'static str,
    /// The hub's way to it, unless it is the hub's own.
    pub(super) proxy: Option<Proxy>,
    pub(super) sandbox: Sandbox,
    /// The CA that was last injected into its CRD.
    ca: Option<Ca>,
}

impl Fleet {
    pub(super) async fn start(evidence: Evidence) -> Result<Self> {
        let (hub, east, west) = tokio::try_join!(Sandbox::start(), Sandbox::start(), Sandbox::start())?;
        let (mut replicas, clock) = (Vec::new(), Clock::new()?);
        for (number, role) in ["leading", "standing by", "standing by"].into_iter().enumerate() {
            let proxy = hub.proxy().await?;
            let process = start_replica(&proxy, clock.as_ref(), &evidence.log_of(number), role).await?;
            replicas.push(Replica { process, proxy });
        }
        let repo = GitRepo::new()?;
        let clusters = vec![Cluster { name: "local", proxy: None, sandbox: hub, ca: None }];
        let mut fleet = Self { replicas, clusters, git: repo.serve()?, repo, clock, evidence };
        for (name, sandbox) in [("east", east), ("west", west)] {
            let proxy = sandbox.proxy().await?;
            let kubeconfig = std::fs::read_to_string(proxy.kubeconfig())?;
            fleet.apply("v1", "Secret", name, json!({ "stringData": { "value": kubeconfig } })).await?;
            let cluster = json!({ "metadata": { "labels": { "env": "prod" } }, "spec": { "kubeConfigSecret": name } });
            fleet.apply(FLEET, "Cluster", name, cluster).await?;
            fleet.clusters.push(Cluster { name, proxy: Some(proxy), sandbox, ca: None });
        }
        let spec = json!({
            "repo": fleet.git.url(),
            "pollingInterval": "2s",
            "targets": super::slips::targets("prod"),
            "correctDrift": { "enabled": true },
        });
        fleet.apply(FLEET, "GitRepo", "storm", json!({ "spec": spec })).await?;
        Ok(fleet)
    }

    pub(super) fn hub(&self) -> &Sandbox {
        &self.clusters[0].sandbox
    }

    pub(super) fn proxies(&self) -> Vec<&Proxy> {
        let downstream = self.clusters.iter().filter_map(|cluster| cluster.proxy.as_ref());
        self.replicas.iter().map(|replica| &replica.proxy).chain(downstream).collect()
    }

    /// Kills a replica, and waits until another leads or stands by in its place.
    pub(super) async fn replace(&mut self, number: usize) -> Result<()> {
        self.check_processes()?;
        self.replicas[number].process.kill();
        self.restart(number).await
    }

    /// Has a replica hand its share over, as in a rolling update, and starts another.
    pub(super) async fn roll(&mut self, number: usize) -> Result<()> {
        self.check_processes()?;
        terminate(&self.replicas[number].process).await?;
        self.restart(number).await
    }

    async fn restart(&mut self, number: usize) -> Result<()> {
        let (replica, log) = (&mut self.replicas[number], self.evidence.log_of(number));
        replica.proxy.decide(|_| Fault::Pass);
        replica.process = start_replica(&replica.proxy, self.clock.as_ref(), &log, " lead").await?;
        Ok(())
    }

    pub(super) async fn check_shares(&self) -> Result<()> {
        share_evenly(self.replicas.iter().map(|replica| &replica.process)).await
    }

    /// Takes the hub's own cluster back to its last backup, and starts the replicas anew.
    pub(super) async fn restore_hub(&mut self) -> Result<()> {
        self.check_processes()?;
        self.replicas.iter_mut().for_each(|replica| replica.process.kill());
        self.hub().restore_backup().await?;
        self.clusters[0].ca = None;
        for number in 0..self.replicas.len() {
            self.restart(number).await?;
        }
        Ok(())
    }

    pub(super) fn check_processes(&mut self) -> Result<()> {
        for Replica { process, .. } in &mut self.replicas {
            ensure!(!process.has_exited() && !process.log().contains("panicked"), "{}", process.log_tail());
        }
        Ok(())
    }

    async fn apply(&self, api_version: &str, kind: &str, name: &str, mut body: Value) -> Result<()> {
        (body["apiVersion"], body["kind"]) = (json!(api_version), json!(kind));
        (body["metadata"]["namespace"], body["metadata"]["name"]) = (json!(LOCAL), json!(name));
        self.hub().apply(&body.to_string()).await
    }
}

async fn start_replica(route: &Proxy, clock: Option<&Clock>, log: &Path, until: &str) -> Result<Running> {
    let hub = Moorline::on(route.kubeconfig()).arg("hub");
    let hub = if let Some(clock) = clock { clock.govern(hub) } else { hub }.spawn_logging_to(log)?;
    logs(&hub, until).await?;
    Ok(hub)
}

impl Cluster {
    /// Acts as the controller that owns the CRD's CA.
    pub(super) async fn rotate_ca(&mut self) -> Result<()> {
        self.check_ca().await?;
        self.sandbox.inject_ca(CRD, DEFINITION, "injector", self.ca.insert(Ca::new()?).pem()).await
    }

    /// Nobody puts a lost CA back, so one that is there now has been there all along.
    pub(super) async fn check_ca(&self) -> Result<()> {
        let Some(ca) = &self.ca else { return Ok(()) };
        let definition = self.sandbox.get(CRD, "", DEFINITION).await?;
        let live = definition.pointer("/spec/conversion/webhook/clientConfig/caBundle").context("the CA is gone")?;
        ensure!(*live == ca.base64(), "the CA on {} was overwritten with {live}", self.name);
        Ok(())
    }
}
