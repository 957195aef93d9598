//! A control plane to measure on, and what the cases share in using one.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::pin::pin;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use sandbox::{GitRepo, Process, Request, Sandbox, Tools, User, eventually, eventually_within};
use serde_json::{Value, json};

use super::spent::{children, cpu_seconds, peak_mib};

pub(super) const LOCAL: &str = "fleet-local";
/// Requests in flight, as in the hub.
pub(super) const CONCURRENCY: usize = 32;
/// How the chart's pods set up the allocator.
pub(super) const POD_ENVIRONMENT: [(&str, &str); 2] =
    [("MALLOC_ARENA_MAX", "1"), ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")];
const GIVE_UP: Duration = Duration::from_secs(3600);

pub(super) struct Stage {
    pub(super) sandbox: Arc<Sandbox>,
    /// Sets the scene, and plays what is simulated. Its requests are not counted.
    pub(super) client: Client,
    /// For moorline and for the floor.
    pub(super) user: User,
}

/// What one contender took.
pub(super) struct Run {
    pub(super) seconds: f64,
    pub(super) cpu_seconds: f64,
    pub(super) peak_mib: f64,
    /// Of the API server and etcd.
    pub(super) server_cpu_seconds: f64,
    pub(super) requests: Vec<Request>,
}

impl Stage {
    /// With the CRDs and `fleet-local`, and nothing that acts on them.
    pub(super) async fn bare() -> Result<Self> {
        let stage = Self::empty().await?;
        stage.create_all(api::crds()).await?;
        stage.create(&core("Namespace", "", LOCAL, json!({}))).await?;
        for kind in ["bundles", "bundledeployments", "contents", "clusters"].map(|it| format!("{it}.{}", api::GROUP)) {
            eventually("the CRDs are served", || stage.sandbox.list(&kind, "")).await?;
        }
        Ok(stage)
    }

    pub(super) async fn empty() -> Result<Self> {
        let sandbox = Arc::new(Sandbox::start().await?);
        Ok(Self { client: sandbox.client().await?, user: sandbox.user("measured").await?, sandbox })
    }

    pub(super) async fn with_hub(moorline: &Path) -> Result<(Self, Process)> {
        let stage = Self::empty().await?;
        let hub = stage.lead(moorline, "hub").await?;
        Ok((stage, hub))
    }

    /// Starts `moorline hub` or `moorline agent`, and waits until it leads.
    pub(super) async fn lead(&self, moorline: &Path, role: &str) -> Result<Process> {
        self.start(moorline, role, "leading").await
    }

    /// As [`Self::lead`], until it logs this.
    pub(super) async fn start(&self, moorline: &Path, role: &str, until: &str) -> Result<Process> {
        let mut command = Command::new(moorline);
        command.arg(role).env("KUBECONFIG", self.user.kubeconfig());
        command.env("PATH", Tools::get()?.search_path());
        command.envs(POD_ENVIRONMENT);
        let name = sandbox::unique(role);
        command.env("XDG_CACHE_HOME", self.sandbox.dir().join(&name));
        let process = Process::spawn(command, &self.sandbox.dir().join(format!("{name}.log")))?;
        let has_started = || async { process.log().contains(until).then_some(()).context(process.log_tail()) };
        eventually("it has started", has_started).await?;
        Ok(process)
    }

    pub(super) async fn create(&self, object: &Value) -> Result<()> {
        create(&self.client, object).await
    }

    pub(super) async fn create_all(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        let objects = futures::stream::iter(objects).map(Ok);
        objects.try_for_each_concurrent(CONCURRENCY, async |object| self.create(&object).await).await
    }

    /// Waits until this many Bundles are each ready on this many clusters.
    pub(super) async fn bundles_are_ready(&self, bundles: usize, clusters: usize) -> Result<()> {
        let is_ready = |bundle: &DynamicObject| {
            bundle.data["status"]["summary"]["ready"] == clusters && !bundle.name_any().starts_with("fleet-agent")
        };
        self.until(&ApiResource::erase::<api::Bundle>(&()), bundles, is_ready).await
    }

    /// Waits until this many objects of a kind have each been seen to meet a condition.
    pub(super) async fn until(
        &self,
        kind: &ApiResource,
        count: usize,
        holds: impl Fn(&DynamicObject) -> bool,
    ) -> Result<()> {
        let all = Api::<DynamicObject>::all_with(self.client.clone(), kind);
        let mut changes = pin!(watcher(all, watcher::Config::default()).default_backoff().applied_objects());
        let (mut met, deadline) = (HashSet::new(), tokio::time::Instant::now() + GIVE_UP);
        while met.len() < count {
            let change = tokio::time::timeout_at(deadline, changes.next()).await.ok().flatten();
            let change = change.with_context(|| format!("only {} of {count} {} got there", met.len(), kind.plural))?;
            met.extend(change.ok().filter(&holds).map(|object| (object.namespace(), object.name_any())));
        }
        Ok(())
    }

    /// Times some work, and counts the requests made meanwhile and what these processes spend.
    pub(super) async fn measure(&self, processes: &[u32], work: impl Future<Output = Result<()>>) -> Result<Run> {
        let tools = Tools::get()?;
        let servers = [children(&tools.path("kube-apiserver"))?, children(&tools.path("etcd"))?].concat();
        let mark = self.sandbox.audit_mark()?;
        let (own, servers_own, started) = (cpu_seconds(processes)?, cpu_seconds(&servers)?, Instant::now());
        work.await?;
        Ok(Run {
            seconds: started.elapsed().as_secs_f64(),
            cpu_seconds: cpu_seconds(processes)? - own,
            server_cpu_seconds: cpu_seconds(&servers)? - servers_own,
            peak_mib: peak_mib(processes)?,
            requests: self.requests_since(mark).await?,
        })
    }

    /// Waits until there has been no write but heartbeats for a while, or for long enough.
    pub(super) async fn settle(&self) {
        let is_quiet = || async {
            ensure!(self.writes_within(Duration::from_secs(5)).await? == 0);
            Ok(())
        };
        eventually_within(Duration::from_secs(300), "writes have stopped", is_quiet).await.ok();
    }

    /// The writes from now on, other than heartbeats.
    pub(super) async fn writes_within(&self, period: Duration) -> Result<usize> {
        let is_heartbeat = |it: &Request| it.resource == "leases" || it.resource == "clusters";
        let mark = self.sandbox.audit_mark()?;
        tokio::time::sleep(period).await;
        Ok(self.requests_since(mark).await?.iter().filter(|it| it.is_write() && !is_heartbeat(it)).count())
    }

    async fn requests_since(&self, mark: u64) -> Result<Vec<Request>> {
        Ok(self.sandbox.requests_since(mark).await?.into_iter().filter(|request| request.user != "admin").collect())
    }
}

impl Run {
    pub(super) fn heading(size: &str) {
        println!("| {size} | | Seconds | CPU seconds | Peak MiB | The server's CPU seconds | Writes | Reads |");
        println!("|--:|---|--:|--:|--:|--:|--:|--:|");
    }

    /// Prints a row. A floor has no process of its own.
    pub(super) fn print(self, size: usize, who: &str) -> Self {
        let Self { seconds, cpu_seconds, peak_mib, server_cpu_seconds, requests } = &self;
        let writes = requests.iter().filter(|request| request.is_write()).count();
        let reads = requests.len() - writes;
        let spent = if *peak_mib > 0.0 { format!("{cpu_seconds:.2} | {peak_mib:.0}") } else { "|".into() };
        println!("| {size} | {who} | {seconds:.2} | {spent} | {server_cpu_seconds:.2} | {writes} | {reads} |");
        self
    }

    /// Prints what the requests were, but for those that make up less than a hundredth.
    pub(super) fn print_requests(&self) {
        let mut counts = BTreeMap::<_, usize>::new();
        for Request { verb, resource, subresource, uri, .. } in &self.requests {
            let subject = if resource.is_empty() { uri } else { resource };
            *counts.entry(format!("{verb} {subject} {subresource}").trim_end().to_owned()).or_default() += 1;
        }
        counts.retain(|_, count| *count * 100 >= self.requests.len());
        let counts: Vec<_> = counts.iter().map(|(request, count)| format!("{count} {request}")).collect();
        println!("- Requests: {}", counts.join(", "));
    }
}

pub(super) fn core(kind: &str, namespace: &str, name: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"]) = (json!("v1"), json!(kind));
    (body["metadata"]["namespace"], body["metadata"]["name"]) = (json!(namespace), json!(name));
    body
}

/// One of the hub's resources.
pub(super) fn resource(kind: &str, namespace: &str, name: &str, body: Value) -> Value {
    let mut object = core(kind, namespace, name, body);
    object["apiVersion"] = json!(api::ApiVersion::V1Alpha1);
    object
}

/// Answers are not parsed, so that the floor is the server's.
pub(super) async fn create(client: &Client, object: &Value) -> Result<()> {
    let request = collection(object).create(&PostParams::default(), object.to_string().into())?;
    Ok(client.request_text(request).await.map(drop)?)
}

/// Merges `object` into the object that it names, or into its status if it has one.
pub(super) async fn patch(client: &Client, object: &Value) -> Result<()> {
    let (name, params) = (object["metadata"]["name"].as_str().unwrap_or_default(), PatchParams::default());
    let request = match object.get("status") {
        Some(_) => collection(object).patch_subresource("status", name, &params, &Patch::Merge(object)),
        None => collection(object).patch(name, &params, &Patch::Merge(object)),
    };
    Ok(client.request_text(request?).await.map(drop)?)
}

pub(super) fn kind_of(object: &Value) -> ApiResource {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    let (group, version) = text("apiVersion").split_once('/').unwrap_or(("", text("apiVersion")));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text("kind")))
}

fn collection(object: &Value) -> kube::core::Request {
    let namespace = object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
    kube::core::Request::new(DynamicObject::url_path(&kind_of(object), namespace))
}

/// The four objects of one bundle. None starts a pod, so the simulated node is no part of the figures.
pub(super) fn objects(name: &str, value: &str) -> [Value; 4] {
    let service = json!({ "clusterIP": "None", "selector": { "app": name }, "ports": [{ "port": 80 }] });
    [
        core("ConfigMap", "default", name, json!({ "data": { "value": value } })),
        core("Secret", "default", name, json!({ "stringData": { "value": value } })),
        core("ServiceAccount", "default", name, json!({})),
        core("Service", "default", name, json!({ "spec": service })),
    ]
}

/// A repository of Helm bundles `app0`, `app1` and so on.
pub(super) fn repository(bundles: usize) -> Result<GitRepo> {
    let repo = GitRepo::new()?;
    for name in (0..bundles).map(|number| format!("app{number}")) {
        repo.write(&format!("{name}/fleet.yaml"), "helm: {values: {value: first}}\n")?;
        repo.write(&format!("{name}/Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"))?;
        for (number, object) in objects(&name, "{{ .Values.value }}").iter().enumerate() {
            repo.write(&format!("{name}/templates/{number}.yaml"), format!("{object:#}\n"))?;
        }
    }
    repo.commit("Add the bundles")?;
    Ok(repo)
}
