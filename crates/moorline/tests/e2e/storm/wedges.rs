//! The faults that once wedged a fleet. They hit a repository and a workspace of their own, on the cluster `east`, so
//! that the storm's other faults fall on them while they heal.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::SignedDuration;
use rand::RngExt;
use rand::rngs::StdRng;
use sandbox::{Behaviour, GitRepo, Pods, Sandbox, Server, eventually_within};
use serde_json::{Value, json};

use super::fleet::Fleet;
use crate::deploy::stream;
use crate::hub::{GIT_REPO, LOCAL, condition};
use crate::wedges::write_migration;

/// The workspace on the hub, and the namespace on the cluster.
const HERE: &str = "wedges";
const HEALING: Duration = Duration::from_secs(400);

const SETTING: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: wedges}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: wedges}, provisioner: a.test/none, allowVolumeExpansion: true}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: wedges}
spec: {storageClassName: wedges, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /none}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: each-host-once}
spec:
  paramKind: {apiVersion: networking.k8s.io/v1, kind: Ingress}
  matchConstraints:
    resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [ingresses]}]
  validations:
  - expression: params.metadata.name == object.metadata.name || params.spec.rules[0].host != object.spec.rules[0].host
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: each-host-once}
spec: {policyName: each-host-once, validationActions: [Deny], paramRef: {selector: {}, parameterNotFoundAction: Allow}}
";

pub(super) struct Wedges {
    repo: GitRepo,
    _git: Server,
    commit: String,
    struck: usize,
    /// Each is the number of the fault that last changed it.
    ingress: usize,
    schema: usize,
    gibibytes: usize,
    /// The UID of the Job that is kept running until the next calm.
    migration: Option<Value>,
}

fn east(fleet: &Fleet) -> &Sandbox {
    &fleet.clusters[1].sandbox
}

impl Wedges {
    pub(super) async fn start(fleet: &Fleet) -> Result<Self> {
        let repo = GitRepo::new()?;
        let git = repo.serve()?;
        let spec = json!({ "repo": git.url(), "pollingInterval": "4s", "targets": [{ "clusterSelector": {} }] });
        let mut wedges = Self {
            repo,
            _git: git,
            commit: String::new(),
            struck: 0,
            ingress: 0,
            schema: 0,
            gibibytes: 1,
            migration: None,
        };
        wedges.commit()?;
        east(fleet).apply(SETTING).await?;
        fleet
            .hub()
            .apply(&json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": HERE } }).to_string())
            .await?;
        wedges.rotate_credentials(fleet).await?;
        let resources = [("Cluster", json!({ "kubeConfigSecret": "east" })), ("GitRepo", spec)].map(|(kind, spec)| {
            let metadata = json!({ "namespace": HERE, "name": HERE });
            json!({ "apiVersion": "fleet.cattle.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec })
        });
        fleet.hub().apply(&stream(&resources)).await?;
        wedges.settle(fleet).await?;
        Ok(wedges)
    }

    /// Deals the next fault, each in its turn, and describes it.
    pub(super) async fn strike(&mut self, fleet: &Fleet, random: &mut StdRng) -> Result<String> {
        self.struck += 1;
        let fault = match self.struck % 5 {
            1 if self.migration.is_none() => return self.start_migration(fleet).await,
            1 | 2 => return self.rotate_credentials(fleet).await.map(|()| "Rotate the credentials for east".into()),
            3 => {
                let ahead = SignedDuration::from_mins(random.random_range(-600..600));
                fleet.clock.iter().try_for_each(|clock| clock.set(ahead))?;
                return Ok(format!("Set the hubs' clock {ahead:#} from the true time"));
            }
            4 => {
                self.ingress = self.struck;
                "Rename the Ingress"
            }
            _ => {
                self.gibibytes += 1;
                let size = json!(format!("{}Gi", self.gibibytes));
                let expand = |it: &mut Value| it["spec"]["resources"]["requests"]["storage"] = size.clone();
                east(fleet).update("PersistentVolumeClaim", HERE, "data", "someone", expand).await?;
                "Expand the claim"
            }
        };
        self.commit()?;
        Ok(fault.into())
    }

    /// Lets the migration end, and waits until the cluster equals git.
    pub(super) async fn settle(&mut self, fleet: &Fleet) -> Result<()> {
        let east = east(fleet);
        east.node().set(Pods::in_namespace(HERE), Behaviour::Run);
        eventually_within(HEALING, "the wedges have healed", || async {
            let repo = fleet.hub().get(GIT_REPO, HERE, HERE).await?;
            let is_ready = repo["status"]["commit"] == self.commit && condition(&repo, "Ready")["status"] == "True";
            ensure!(is_ready, "{:#}", repo["status"]["conditions"]);
            let names: Vec<_> =
                east.list("Ingress", HERE).await?.iter().map(|it| it["metadata"]["name"].clone()).collect();
            ensure!(names == [format!("web-{}", self.ingress)], "{names:?}");
            ensure!(east.get("ConfigMap", HERE, "schema").await?["data"]["value"] == format!("v{}", self.schema));
            let claim = east.get("PersistentVolumeClaim", HERE, "data").await?;
            ensure!(claim["spec"]["resources"]["requests"]["storage"] == format!("{}Gi", self.gibibytes), "{claim}");
            Ok(())
        })
        .await?;
        if let Some(uid) = self.migration.take() {
            ensure!(
                east.get("Job", HERE, "migrate").await?["metadata"]["uid"] == uid,
                "the migration was started again"
            );
        }
        Ok(())
    }

    async fn start_migration(&mut self, fleet: &Fleet) -> Result<String> {
        self.schema = self.struck;
        let image = format!("migration:{}", self.schema);
        east(fleet).node().set(Pods::in_namespace(HERE).with_image(&image), Behaviour::KeepRunning);
        self.commit()?;
        let started = eventually_within(HEALING, "the migration starts", || async {
            let mut job = east(fleet).get("Job", HERE, "migrate").await?;
            ensure!(job["spec"]["template"]["spec"]["containers"][0]["image"] == image);
            Ok(job["metadata"]["uid"].take())
        });
        self.migration = Some(started.await?);
        Ok("Start a long migration".into())
    }

    /// Gives both of the Clusters that stand for `east` a new user's certificate.
    async fn rotate_credentials(&self, fleet: &Fleet) -> Result<()> {
        let (route, user) = (fleet.clusters[1].proxy.as_ref().context("no route")?, east(fleet).user("rotated").await?);
        let read = |path| anyhow::Ok(yaml::parse(&std::fs::read_to_string(path)?)?);
        let mut kubeconfig = read(user.kubeconfig())?;
        kubeconfig["clusters"] = read(route.kubeconfig())?["clusters"].take();
        let secrets = [LOCAL, HERE].map(|namespace| {
            let metadata = json!({ "namespace": namespace, "name": "east" });
            json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": { "value": kubeconfig.to_string() } })
        });
        fleet.hub().apply(&stream(&secrets)).await
    }

    fn commit(&mut self) -> Result<()> {
        let metadata = json!({ "name": format!("web-{}", self.ingress) });
        let rules = json!([{ "host": "web.example.test" }]);
        let ingress = json!({ "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": { "rules": rules } });
        let mut claim = crate::deploy::claim("data");
        (claim["spec"]["storageClassName"], claim["spec"]["volumeName"]) = (json!(HERE), json!(HERE));
        claim["metadata"]["labels"] = json!({ "fault": self.struck.to_string() });
        self.repo.write("web/fleet.yaml", format!("defaultNamespace: {HERE}"))?;
        self.repo.write("web/objects.yaml", stream(&[ingress, claim]))?;
        write_migration(&self.repo, HERE, self.schema)?;
        self.commit = self.repo.commit(&format!("Fault {}", self.struck))?;
        Ok(())
    }
}
