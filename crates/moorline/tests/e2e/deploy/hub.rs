//! From a commit, through a real hub, to the cluster.

use anyhow::{Result, ensure};
use sandbox::{ChartRepo, GitRepo, Sandbox, eventually};
use serde_json::json;

use super::{claim, config_map, showing, stream};
use crate::support::Moorline;

const CLAIM: &str = "PersistentVolumeClaim";

/// One story, because a hub needs a control plane to itself.
#[tokio::test]
async fn commits_converge_past_outages_moves_and_removals() -> Result<()> {
    let (sandbox, repo, charts) = (Sandbox::start().await?, GitRepo::new()?, ChartRepo::start()?);
    let _hub = Moorline::on(sandbox.kubeconfig()).args(["hub", "--listen", "127.0.0.1:0"]).spawn()?;
    for version in ["1.0.0", "2.0.0"] {
        charts.add("app", version, &[("templates/a.yaml", &showing("app", ".Chart.Version"))])?;
    }
    let pin = |version: &str| {
        let customization = json!({"clusterSelector": {}, "helm": {"version": version}});
        let options = json!({"helm": {"repo": charts.url(), "chart": "app"}, "targetCustomizations": [customization]});
        repo.commit_files(&[("app/fleet.yaml", &options.to_string())])
    };
    let give_to = |owner: &str| {
        for dir in ["a", "b"] {
            let moving = if dir == owner { vec![claim("data"), config_map("moving", owner)] } else { Vec::new() };
            repo.write(&format!("{dir}/fleet.yaml"), "")?;
            repo.write(&format!("{dir}/objects.yaml"), stream(&[moving, vec![config_map(dir, "1")]].concat()))?;
        }
        repo.commit(owner)
    };
    let until = async |kind: &str, namespace: &str, name: &str, pointer: &str, text: &str| {
        let check = || async {
            let found = sandbox.get(kind, namespace, name).await?;
            ensure!(found.pointer(pointer).is_some_and(|it| it.to_string().contains(text)), "{found:#}");
            Ok(found["metadata"]["uid"].clone())
        };
        eventually(&format!("{name} has {text}"), check).await
    };
    let owned_by = async |bundle: &str| {
        let owner = async |kind, name| until(kind, "default", name, "/metadata/annotations", bundle).await;
        anyhow::Ok([owner(CLAIM, "data").await?, owner("ConfigMap", "moving").await?])
    };
    let repo_says =
        async |text: &str| until("gitrepos.fleet.cattle.io", "fleet-local", "infra", "/status/conditions", text).await;

    pin("1.0.0")?;
    give_to("a")?;
    let git = repo.serve()?;
    let (metadata, spec) =
        (json!({"name": "infra", "namespace": "fleet-local"}), json!({"repo": git.url(), "pollingInterval": "1s"}));
    let git_repo =
        json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": "GitRepo", "metadata": metadata, "spec": spec})
            .to_string();
    eventually("the hub takes GitRepos", || sandbox.apply(&git_repo)).await?;
    let app = until("ConfigMap", "default", "app", "/data", "1.0.0").await?;
    let uids = owned_by("infra-a").await?;

    pin("9.9.9")?;
    repo_says("9.9.9").await?;
    charts.server().stop();
    pin("2.0.0")?;
    repo_says("2.0.0").await?;
    charts.server().resume()?;
    assert_eq!(until("ConfigMap", "default", "app", "/data", "2.0.0").await?, app);

    for owner in ["b", "a"] {
        give_to(owner)?;
        assert_eq!(owned_by(&format!("infra-{owner}")).await?, uids);
    }

    repo.remove("a")?;
    repo.commit("Drop a")?;
    let approve = || async {
        let outcome = Moorline::on(sandbox.kubeconfig()).args(["approve", "infra-a", "data"]).run().await?;
        ensure!(sandbox.find("ConfigMap", "default", "moving").await?.is_none());
        outcome.success()
    };
    eventually("the claim is held, and approved", approve).await?;
    let is_gone = || async {
        let deployments = sandbox.list("bundledeployments.fleet.cattle.io", "").await?;
        ensure!(deployments.len() == 2 && sandbox.find(CLAIM, "default", "data").await?.is_none());
        Ok(())
    };
    eventually("the claim and the BundleDeployment are gone", is_gone).await
}
