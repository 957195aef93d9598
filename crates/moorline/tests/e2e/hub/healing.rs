//! Everything derived is rebuilt from its inputs, and no workload notices.

use anyhow::{Context, Result, ensure};
use sandbox::eventually;
use serde_json::{Value, json};

use super::{BUNDLE, CONTENT, CRD, DEPLOYMENT, GIT_REPO, HOME, LOCAL, World, config_map, logs, shows, write_chart};

/// Text that does not compress to less than half.
fn noise(bytes: usize) -> String {
    let states =
        std::iter::successors(Some(1_u64), |state| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1)));
    states.take(bytes / 8).map(|state| format!("{:08x}", state >> 32)).collect()
}

#[tokio::test]
async fn derived_objects_heal_and_absence_removes_nothing() -> Result<()> {
    let world = World::start().await?;
    write_chart(&world.repo, "web", &json!({ "helm": { "values": { "value": "1" } } }))?;
    let large =
        [("large/fleet.yaml", ""), ("large/a.yaml", &config_map("large", "1")), ("large/notes.txt", &noise(4 << 20))];
    let commit = world.repo.commit_files(&large)?;
    world.follow(LOCAL, "app", json!({})).await?;
    world.ready_at(LOCAL, "app", &commit).await?;
    let uid = shows(&world.sandbox, "default", "web", "1").await?;
    ensure!(world.sandbox.list(CONTENT, "").await?.len() >= 7, "the large bundle is not in chunks");

    let bundle = world.sandbox.get(BUNDLE, LOCAL, "app-web").await?;
    let deployment = world.sandbox.get(DEPLOYMENT, HOME, "app-web").await?;
    let text = |value: &Value| value.as_str().map(str::to_owned).context("not text");
    let content = text(&bundle["spec"]["contentsId"])?;
    let values = |owner: &Value| text(&owner["spec"]["valuesHash"]).map(|hash| format!("values-{hash}"));
    let unlabel = json!({ "metadata": { "labels": null, "annotations": null } });
    for (kind, namespace, name, damage) in [
        (BUNDLE, LOCAL, "app-web", json!({ "spec": { "targets": [{ "clusterName": "elsewhere" }] } })),
        (DEPLOYMENT, HOME, "app-web", json!({ "spec": { "deploymentID": "s-absent:0", "valuesHash": "0" } })),
        (CONTENT, "", &content, json!({ "content": "AAAA" })),
        ("Secret", HOME, &values(&deployment)?, unlabel.clone()),
        ("Secret", LOCAL, &values(&bundle)?, unlabel.clone()),
    ] {
        let essence =
            |object: &Value| json!([object["metadata"]["labels"], object["spec"], object["content"], object["data"]]);
        let sound = essence(&world.sandbox.get(kind, namespace, name).await?);
        for damage in [Some(&damage), Some(&unlabel), None] {
            match damage {
                Some(patch) => drop(
                    world.sandbox.update(kind, namespace, name, "vandal", |it| json_patch::merge(it, patch)).await?,
                ),
                None => world.sandbox.delete(kind, namespace, name).await?,
            }
            eventually(&format!("{kind} {name} heals after {damage:?}"), || async {
                let now = essence(&world.sandbox.get(kind, namespace, name).await?);
                ensure!(now == sound, "{now}");
                Ok(())
            })
            .await?;
        }
    }

    // The cluster's namespace on the hub takes every deployment and all values with it.
    let earlier = world.sandbox.get(DEPLOYMENT, HOME, "app-web").await?["metadata"]["uid"].take();
    world.sandbox.delete("Namespace", "", HOME).await?;
    eventually("the namespace and its deployments are back", || async {
        let deployment = world.sandbox.get(DEPLOYMENT, HOME, "app-web").await?;
        ensure!(deployment["metadata"]["uid"] != earlier && deployment["status"]["ready"] == true, "{deployment}");
        Ok(())
    })
    .await?;

    world.sandbox.stop_api_server().await?;
    logs(&world.hub, "stepping down").await?;
    world.sandbox.start_api_server().await?;
    write_chart(&world.repo, "web", &json!({ "helm": { "values": { "value": "2" } } }))?;
    world.ready_at(LOCAL, "app", &world.repo.commit("Change a value")?).await?;
    assert_eq!(shows(&world.sandbox, "default", "web", "2").await?, uid);

    // Deleting the CRDs deletes every GitRepo and Bundle, but nobody asked for the workloads to go.
    for crd in [GIT_REPO, BUNDLE] {
        world.sandbox.delete(CRD, "", crd).await?;
        world.gone(CRD, "", crd).await?;
    }
    let deployment = world.sandbox.get(DEPLOYMENT, HOME, "app-web").await?;
    assert_eq!(deployment["metadata"]["annotations"]["moorline.dev/removal"], Value::Null);
    assert_eq!(shows(&world.sandbox, "default", "web", "2").await?, uid);
    Ok(())
}
