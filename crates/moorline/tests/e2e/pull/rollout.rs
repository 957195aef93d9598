//! One repository for all three clusters.

use anyhow::Result;
use sandbox::{Behaviour, Pods};
use serde_json::{Value, json};

use super::{Fleet, uid};
use crate::hub::{BUNDLE, GIT_REPO, LOCAL, shows, write_chart};

pub(super) const APP: [&str; 3] = [GIT_REPO, LOCAL, "app"];

impl Fleet {
    /// Commits a chart whose image is `version`, and which shows that beside each cluster's site.
    pub(super) fn commit(&self, version: &str, more: &Value) -> Result<String> {
        let mut options = json!({
            "defaultNamespace": self.namespace,
            "helm": { "values": { "value": format!(r#"{version}-${{ get .ClusterLabels "site" | default "hub" }}"#) } },
            "correctDrift": { "enabled": true },
            "downstreamResources": [{ "kind": "Secret", "name": "shared" }],
        });
        json_patch::merge(&mut options, more);
        write_chart(&self.world.repo, "web", &options)?;
        let workload = crate::deploy::deployment("web", &format!("example.com/{version}"));
        self.world.repo.commit_files(&[("web/templates/workload.yaml", &format!("{workload:#}"))])
    }

    /// Commits a version, and sees it ready everywhere.
    pub(super) async fn deploys(&self, version: &str, more: &Value) -> Result<()> {
        let commit = self.commit(version, more)?;
        self.all_show(version).await?;
        assert_eq!(self.world.ready_at(LOCAL, "app", &commit).await?["status"]["readyClusters"], 3);
        Ok(())
    }

    async fn all_show(&self, version: &str) -> Result<()> {
        for (sandbox, site) in [(&self.world.sandbox, "hub"), (self.edge, "edge"), (&self.far, "far")] {
            shows(sandbox, &self.namespace, "web", &format!("{version}-{site}")).await?;
        }
        Ok(())
    }

    /// The UIDs of the workload on every cluster.
    pub(super) async fn uids(&self) -> Result<Vec<Value>> {
        let mut uids = Vec::new();
        for sandbox in [&self.world.sandbox, self.edge, &self.far] {
            for kind in ["Deployment", "ConfigMap"] {
                uids.push(uid(sandbox, [kind, &self.namespace, "web"]).await?);
            }
        }
        Ok(uids)
    }

    pub(super) async fn follow(&self, name: &str, path: &str, selector: Value) -> Result<()> {
        let spec = json!({ "paths": [path], "targets": [{ "clusterSelector": selector }] });
        self.world.follow(LOCAL, name, spec).await
    }
}

/// The pulling cluster goes first, so it is the agent that reports the failure and carries out the rollback.
pub(super) async fn a_commit_reaches_all_and_a_bad_one_only_the_first(fleet: &Fleet) -> Result<()> {
    let (world, namespace) = (&fleet.world, &fleet.namespace);
    let careful = |rollback_after: &str| {
        json!({
            "rolloutStrategy": { "partitions": [{ "name": "canary", "clusterName": fleet.name }] },
            "moorline": { "rollout": { "soak": "1s", "rollbackAfter": rollback_after } },
        })
    };
    world.secret(LOCAL, "shared", json!({ "password": "hunter2" })).await?;
    fleet.commit("one", &careful("5m"))?;
    fleet.follow("app", "web", json!({})).await?;
    fleet.all_show("one").await?;
    world.condition(APP, ["Ready", "True", ""]).await?;
    assert_eq!(super::secret_text(&fleet.far, namespace, "shared", "password").await?, "hunter2");

    let later = async || {
        tokio::try_join!(
            world.sandbox.get("ConfigMap", namespace, "web"),
            fleet.edge.get("ConfigMap", namespace, "web")
        )
    };
    let untouched = later().await?;
    fleet.far.node().set(Pods::in_namespace(namespace).with_image("broken"), Behaviour::PullError);
    fleet.commit("broken", &careful("8s"))?;
    let held = format!("waiting for Cluster fleet-local/{} in partition \"canary\"", fleet.name);
    world.condition([BUNDLE, LOCAL, "app-web"], ["Ready", "False", &held]).await?;
    world.condition(APP, ["Ready", "False", "OutOfSync(3) [Bundle app-web: rolled back"]).await?;
    fleet.all_show("one").await?;
    assert_eq!(later().await?, untouched);
    fleet.deploys("two", &careful("5m")).await
}
