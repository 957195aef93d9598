//! The controller alone. The tests play the hub, so they decide what arrives and in which order.

mod converging;
mod removing;

use anyhow::{Result, anyhow, ensure};
use api::{BundleDeployment, Condition, labels, store};
use sandbox::{Sandbox, User, eventually};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::{definition, in_namespace, stream};

const DEPLOYMENTS: &str = "bundledeployments.fleet.cattle.io";

/// A control plane with the two kinds that an agent reads, and no hub to rewrite them.
async fn hubless() -> Result<&'static Sandbox> {
    static SANDBOX: OnceCell<Sandbox> = OnceCell::const_new();
    let start = || async {
        let sandbox = Sandbox::start().await?;
        for (kind, plural, scope) in
            [("BundleDeployment", "bundledeployments", "Namespaced"), ("Content", "contents", "Cluster")]
        {
            let mut crd = definition(api::GROUP);
            crd["metadata"]["name"] = json!(format!("{plural}.{}", api::GROUP));
            let spec = &mut crd["spec"];
            (spec["scope"], spec["names"]) = (json!(scope), json!({"kind": kind, "plural": plural}));
            let version = &mut spec["versions"][0];
            (version["name"], version["subresources"]) = (json!(api::VERSION), json!({"status": {}}));
            sandbox.apply(&crd.to_string()).await?;
            eventually("the kind is served", || async { sandbox.list(&format!("{plural}.{}", api::GROUP), "").await })
                .await?;
        }
        Ok(sandbox)
    };
    SANDBOX.get_or_try_init(start).await
}

/// A controller whose orders, and whose bundles, are in one namespace of its own.
struct Rig {
    sandbox: &'static Sandbox,
    user: User,
    namespace: String,
    orphans: watch::Sender<Option<Vec<String>>>,
    running: Option<(CancellationToken, JoinHandle<()>)>,
}

impl Rig {
    async fn new() -> Result<Self> {
        let sandbox = hubless().await?;
        let (user, namespace) = (sandbox.user("agent").await?, sandbox.namespace("rig").await?);
        let mut rig = Self { sandbox, user, namespace, orphans: watch::Sender::default(), running: None };
        rig.start().await?;
        Ok(rig)
    }

    async fn start(&mut self) -> Result<()> {
        self.start_with(self.user.config().await?, self.user.config().await?).await
    }

    async fn start_with(&mut self, hub: kube::Config, target: kube::Config) -> Result<()> {
        let hub = kubernetes::Client::with_limits(hub, kubernetes::Limits::UNQUEUED)?;
        self.stop().await?;
        let (namespace, stop) = (self.namespace.clone(), CancellationToken::new());
        let destination = agent::Destination::new(target, &namespace)?;
        let config = agent::Config { hub, namespace, destination, orphans: self.orphans.clone() };
        self.running = Some((stop.clone(), tokio::spawn(agent::serve(config, stop))));
        Ok(())
    }

    async fn stop(&mut self) -> Result<()> {
        if let Some((stop, task)) = self.running.take() {
            stop.cancel();
            task.await?;
        }
        Ok(())
    }

    async fn put(&self, name: &str, spec: Value, objects: &[Value]) -> Result<()> {
        self.put_template(name, spec, &stream(objects)).await
    }

    /// Writes a BundleDeployment and its content, as a hub would with a commit of one bundle. `spec` is without the deployment's id.
    async fn put_template(&self, name: &str, mut spec: Value, template: &str) -> Result<()> {
        let packed = store::pack_files(&[api::BundleResource::new("templates/objects.yaml", template.as_bytes())])?;
        spec["options"]["defaultNamespace"] = json!(self.namespace);
        let options = serde_json::from_value(spec["options"].clone())?;
        spec["deploymentID"] = json!(api::deployment_id(&store::content_name(&packed.root.id), &options));
        let labels =
            json!({labels::REPO_NAME: "repo", labels::BUNDLE_NAME: name, labels::BUNDLE_NAMESPACE: self.home()});
        let metadata = json!({"name": name, "namespace": self.namespace, "labels": labels});
        let deployment = json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": "BundleDeployment", "metadata": metadata, "spec": spec});
        self.sandbox.apply(&stream(&[json!(packed.root.to_content()), deployment])).await?;
        self.deliver().await
    }

    /// Tells every deployment that its commit has arrived.
    async fn deliver(&self) -> Result<()> {
        let all: Vec<BundleDeployment> =
            serde_json::from_value(self.sandbox.list(DEPLOYMENTS, &self.namespace).await?.into())?;
        let wanted = all.iter().filter(|it| it.removal().is_none());
        let given = api::Delivery::digest(wanted.map(|it| (it.label(labels::BUNDLE_NAME), &*it.spec.deployment_id)));
        for deployment in &all {
            let delivery =
                api::Delivery { occasion: deployment.occasion(), given: given.clone(), outstanding: Vec::new() };
            self.annotate(deployment.label(labels::BUNDLE_NAME), labels::DELIVERY, delivery.to_annotation()).await?;
        }
        Ok(())
    }

    /// The namespace that its Bundles would be in.
    fn home(&self) -> String {
        format!("{}-home", self.namespace)
    }

    async fn annotate(&self, name: &str, key: &str, value: String) -> Result<()> {
        self.sandbox
            .update(DEPLOYMENTS, &self.namespace, name, "hub", |it| it["metadata"]["annotations"][key] = json!(value))
            .await?;
        Ok(())
    }

    async fn order_removal(&self, name: &str) -> Result<()> {
        let order = api::Removal { id: "1".into(), reason: "dropped".into() };
        self.annotate(name, labels::REMOVAL, order.to_annotation()).await?;
        self.deliver().await
    }

    async fn until(&self, name: &str, holds: impl Fn(&BundleDeployment) -> bool) -> Result<BundleDeployment> {
        let check = || async {
            let found = self.get(DEPLOYMENTS, name).await?;
            let deployment = serde_json::from_value(found.clone())?;
            ensure!(holds(&deployment), "{:#}", found["status"]);
            Ok(deployment)
        };
        eventually(&format!("{name} is as expected"), check).await
    }

    async fn until_ready(&self, name: &str) -> Result<BundleDeployment> {
        self.until(name, |it| it.state() == api::State::Ready).await
    }

    async fn until_applied(&self, name: &str) -> Result<BundleDeployment> {
        self.until(name, |it| it.status.applied_deployment_id == it.spec.deployment_id).await
    }

    /// Waits until the Ready condition is false for this reason, with this text in its message.
    async fn until_because(&self, name: &str, reason: &str, text: &str) -> Result<BundleDeployment> {
        let is_cause = |ready: &Condition| ready.reason == reason && ready.message.contains(text);
        self.until(name, |it| it.status.conditions.failing(Condition::READY).is_some_and(is_cause)).await
    }

    async fn until_value(&self, name: &str, value: &str) -> Result<()> {
        let check = || async {
            let found = self.get("ConfigMap", name).await?;
            (found["data"]["key"] == value).then_some(()).ok_or_else(|| anyhow!("{found}"))
        };
        eventually(&format!("{name} is {value}"), check).await
    }

    async fn until_gone(&self, kind: &str, name: &str) -> Result<()> {
        let check =
            || async { if self.uid(kind, name).await?.is_none() { Ok(()) } else { Err(anyhow!("it is there")) } };
        eventually(&format!("{kind} {name} is gone"), check).await
    }

    async fn get(&self, kind: &str, name: &str) -> Result<Value> {
        self.sandbox.get(kind, &self.namespace, name).await
    }

    /// `None` for an object that is absent, or being deleted.
    async fn uid(&self, kind: &str, name: &str) -> Result<Option<Value>> {
        let found = self.sandbox.find(kind, &self.namespace, name).await?;
        Ok(found.filter(|it| it["metadata"]["deletionTimestamp"].is_null()).map(|mut it| it["metadata"]["uid"].take()))
    }

    async fn apply(&self, object: Value) -> Result<()> {
        self.sandbox.apply(&in_namespace(object, &self.namespace).to_string()).await
    }

    async fn edit(&self, name: &str, value: &str) -> Result<()> {
        self.sandbox
            .update("ConfigMap", &self.namespace, name, "someone", |it| it["data"]["key"] = json!(value))
            .await?;
        Ok(())
    }
}

fn revision(deployment: &BundleDeployment) -> &str {
    deployment.status.release.rsplit(':').next().unwrap_or_default()
}
