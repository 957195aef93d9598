//! An agent that is away, and a hub that is.

use anyhow::{Result, ensure};
use sandbox::Fault;
use serde_json::{Value, json};

use super::rollout::APP;
use super::{Fleet, run_pod, terminate, uid};
use crate::deploy::{claim, definition, gadget, stream};
use crate::hub::{BUNDLE, CRD, DEPLOYMENT, GIT_REPO, LOCAL, condition, shows};

pub(super) async fn an_old_error_is_not_blamed_on_the_fix(fleet: &mut Fleet) -> Result<()> {
    let world = &fleet.world;
    let broken = world.repo.commit_files(&[("web/templates/typo.yaml", r#"{{ fail "a typo" }}"#)])?;
    world.condition(APP, ["Ready", "False", "ErrApplied(3)"]).await?;
    terminate(&fleet.agent).await?;
    world.repo.remove("web/templates/typo.yaml")?;
    fleet.commit("four", &json!({}))?;

    let offline = world.condition(fleet.cluster(), ["Connected", "False", "offline, last seen"]).await?;
    let seen = offline["status"]["agent"]["lastSeen"].as_str().unwrap_or("no time");
    let says = format!("{} is offline, last seen {seen}", fleet.name);
    let repo = world.condition(APP, ["Ready", "False", &says]).await?;
    let message = condition(&repo, "Ready")["message"].to_string();
    ensure!(message.contains(&format!("earlier commit {broken:.7}")) && message.contains("a typo"), "{message}");
    assert_eq!(repo["status"]["summary"]["errApplied"].as_i64().unwrap_or_default(), 0);
    shows(fleet.edge, &fleet.namespace, "web", "four-edge").await?;

    fleet.agent = run_pod(&fleet.far, "agent", "checked in").await?;
    shows(&fleet.far, &fleet.namespace, "web", "four-far").await?;
    fleet.world.condition(APP, ["Ready", "True", ""]).await.map(drop)
}

pub(super) async fn drift_is_corrected_and_absence_removes_nothing(fleet: &mut Fleet) -> Result<()> {
    let namespace = fleet.namespace.clone();
    let objects = stream(&[definition("example.com"), gadget("example.com", "one"), claim("data")]);
    let options = format!("defaultNamespace: {namespace}");
    fleet.world.repo.commit_files(&[("data/fleet.yaml", &options), ("data/objects.yaml", &objects)])?;
    fleet.follow("data", "data", json!({ "matchLabels": { "site": "far" } })).await?;
    fleet.world.condition([DEPLOYMENT, &fleet.home, "data-data"], ["Deployed", "True", ""]).await?;
    let precious = [
        [CRD, "", "gadgets.example.com"],
        ["gadgets.example.com", &namespace, "one"],
        ["PersistentVolumeClaim", &namespace, "data"],
    ];
    let uids = futures::future::try_join_all(precious.map(|object| uid(&fleet.far, object))).await?;

    terminate(&fleet.world.hub).await?;
    fleet.route.decide(|_| Fault::Stall);
    fleet.route.cut_open_watches();
    drift_is_corrected(fleet).await?;
    terminate(&fleet.agent).await?;
    let hub = &fleet.world.sandbox;
    for [kind, namespace, name] in
        [[GIT_REPO, LOCAL, "data"], [BUNDLE, LOCAL, "data-data"], [DEPLOYMENT, &fleet.home, "data-data"]]
    {
        hub.update(kind, namespace, name, "someone", |it| it["metadata"]["finalizers"] = Value::Null).await?;
        hub.delete(kind, namespace, name).await?;
    }
    fleet.route.decide(|_| Fault::Fail(502));
    fleet.agent = run_pod(&fleet.far, "agent", "answered 502").await?;
    drift_is_corrected(fleet).await?;

    fleet.route.decide(|_| Fault::Pass);
    fleet.world.hub = run_pod(&fleet.world.sandbox, "hub", "leading").await?;
    fleet.world.condition(fleet.cluster(), ["Orphaned", "True", "data-data runs here"]).await?;
    fleet.world.condition(APP, ["Ready", "True", ""]).await?;
    assert_eq!(futures::future::try_join_all(precious.map(|object| uid(&fleet.far, object))).await?, uids);
    Ok(())
}

async fn drift_is_corrected(fleet: &Fleet) -> Result<()> {
    fleet
        .far
        .update("ConfigMap", &fleet.namespace, "web", "someone", |it| it["data"]["value"] = json!("edited"))
        .await?;
    shows(&fleet.far, &fleet.namespace, "web", "four-far").await.map(drop)
}
