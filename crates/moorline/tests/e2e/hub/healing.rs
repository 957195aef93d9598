//! Everything derived is rebuilt from its inputs, and no workload notices.

use anyhow::{Context, Result, ensure};
use sandbox::{Call, Fault, GitRepo, Sandbox, eventually};
use serde_json::{Value, json};

use super::{
    BUNDLE, CONTENT, CRD, DEPLOYMENT, GIT_REPO, HOME, LOCAL, World, config_map, logs, shows, start_hub, write_chart,
};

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

/// Each of the hub's writes first fails, then takes effect without an answer, as if the hub had died just before and
/// just after it. Every other watch finds its version expired.
fn stumble() -> impl FnMut(&Call) -> Fault + Send {
    let mut tries = std::collections::HashMap::<String, usize>::new();
    move |call| {
        let is_fleets = call.path.contains("fleet.cattle.io");
        let is_hubs = call.query.contains("moorline-hub") || (is_fleets && call.method == "DELETE");
        let tries = tries.entry(format!("{} {}", call.method, call.path)).or_default();
        *tries += 1;
        match *tries % 4 {
            1 | 3 if is_fleets && call.is_watch() => Fault::Expire,
            _ if !is_hubs || call.path.contains("leases") || call.path.contains("events") => Fault::Pass,
            1 => Fault::Fail(500),
            2 => Fault::DropReply,
            _ => Fault::Pass,
        }
    }
}

#[tokio::test]
async fn no_write_that_fails_or_goes_unanswered_loses_anything() -> Result<()> {
    let (sandbox, repo) = (Sandbox::start().await?, GitRepo::new()?);
    let proxy = sandbox.proxy().await?;
    let hub = start_hub(proxy.kubeconfig(), &[], "leading").await?;
    let world = World { hub, user: proxy.user().clone(), sandbox, git: repo.serve()?, repo };
    proxy.decide(stumble());
    let commit = |dir: &str, value: &str| {
        write_chart(&world.repo, dir, &json!({ "helm": { "values": { "value": value } } }))?;
        world.repo.commit_files(&[(&format!("{dir}/templates/value.yaml"), &config_map("web", "{{ .Values.value }}"))])
    };
    let first = commit("old", "1")?;
    world.follow(LOCAL, "app", json!({})).await?;
    world.ready_at(LOCAL, "app", &first).await?;
    let uid = shows(&world.sandbox, "default", "web", "1").await?;

    proxy.cut_open_watches();
    world.repo.remove("old")?;
    world.ready_at(LOCAL, "app", &commit("new", "2")?).await?;
    world.gone(DEPLOYMENT, HOME, "app-old").await?;
    assert_eq!(shows(&world.sandbox, "default", "web", "2").await?, uid, "a renamed bundle keeps its objects");

    world.sandbox.delete(GIT_REPO, LOCAL, "app").await?;
    world.gone(GIT_REPO, LOCAL, "app").await?;
    world.gone(DEPLOYMENT, HOME, "app-new").await?;
    assert_eq!(world.sandbox.find("ConfigMap", "default", "web").await?, None);
    Ok(())
}
