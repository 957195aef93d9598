//! Objects that move, bundles that go, and bundles that only seem to.

use std::time::Duration;

use anyhow::Result;
use api::{BundleDeployment, Condition, labels};
use serde_json::json;

use super::super::{claim, config_map, definition, gadget, one_error, showing};
use super::{DEPLOYMENTS, Rig};
use crate::support::Moorline;

const CLAIM: &str = "PersistentVolumeClaim";

async fn until_owned_by(rig: &Rig, kind: &str, name: &str, release: &str) -> Result<()> {
    let check = || async {
        let marks = rig.get(kind, name).await?["metadata"]["annotations"].take();
        anyhow::ensure!(marks["meta.helm.sh/release-name"] == release, "{marks}");
        Ok(())
    };
    sandbox::eventually(&format!("{name} belongs to {release}"), check).await
}

#[tokio::test]
async fn a_claim_changes_hands_whichever_deployment_arrives_first() -> Result<()> {
    let rig = Rig::new().await?;
    let (a, b) = (config_map("a", "1"), config_map("b", "1"));
    rig.put("a", json!({}), &[a.clone(), claim("data")]).await?;
    rig.until_applied("a").await?;
    let uid = rig.uid(CLAIM, "data").await?;

    rig.put("b", json!({}), &[b.clone(), claim("data")]).await?;
    rig.until_because("b", "ApplyFailed", "belongs to release").await?;
    rig.put("a", json!({}), std::slice::from_ref(&a)).await?;
    until_owned_by(&rig, CLAIM, "data", "b").await?;

    rig.put("b", json!({}), &[b]).await?;
    rig.until("b", |it| it.held().count() == 1).await?;
    rig.put("a", json!({}), &[a, claim("data")]).await?;
    until_owned_by(&rig, CLAIM, "data", "a").await?;
    rig.until("b", |it| it.held().count() == 0 && it.status.conditions.get(Condition::HELD).is_none()).await?;
    assert!(uid.is_some() && rig.uid(CLAIM, "data").await? == uid);
    Ok(())
}

#[tokio::test]
async fn an_object_comes_back_from_a_release_that_no_longer_wants_it() -> Result<()> {
    let rig = Rig::new().await?;
    rig.put("a", json!({}), &[config_map("a", "1"), config_map("moving", "1")]).await?;
    rig.until_ready("a").await?;
    let (uid, taking) = (rig.uid("ConfigMap", "moving").await?, json!({"options": {"helm": {"takeOwnership": true}}}));
    rig.put("b", taking, &[config_map("b", "1"), config_map("moving", "2")]).await?;
    rig.until_because("a", "NotOwned", "belongs to release").await?;
    rig.put("b", json!({}), &[config_map("b", "1")]).await?;
    rig.until_value("moving", "1").await?;
    rig.until_ready("a").await?;
    assert_eq!(rig.uid("ConfigMap", "moving").await?, uid);
    Ok(())
}

#[tokio::test]
async fn nothing_is_deleted_while_a_sibling_may_have_gained_it() -> Result<()> {
    let mut rig = Rig::new().await?;
    rig.put("a", json!({}), &[config_map("a", "1"), config_map("moving", "1"), config_map("dropped", "1")]).await?;
    rig.until_ready("a").await?;
    let uid = rig.uid("ConfigMap", "moving").await?;

    rig.put_template("b", json!({}), &showing("moving", "fail \"not yet\"")).await?;
    rig.until_because("b", "RenderFailed", "not yet").await?;
    rig.put("a", json!({}), &[config_map("a", "2")]).await?;
    rig.until("a", |it| it.status.conditions.get("Pruning").is_some_and(|it| it.message.contains("bundle b"))).await?;
    rig.until_value("a", "2").await?;
    assert!(rig.uid("ConfigMap", "dropped").await?.is_some());

    rig.start().await?;
    rig.put("b", json!({}), &[config_map("moving", "2")]).await?;
    rig.until_gone("ConfigMap", "dropped").await?;
    rig.until_value("moving", "2").await?;
    assert_eq!(rig.uid("ConfigMap", "moving").await?, uid);
    Ok(())
}

#[tokio::test]
async fn a_renamed_bundle_or_release_keeps_its_objects() -> Result<()> {
    let rig = Rig::new().await?;
    let (objects, pinned) = ([config_map("app", "1")], json!({"options": {"helm": {"releaseName": "pinned"}}}));
    rig.put("old", json!({}), &objects).await?;
    rig.until_ready("old").await?;
    let uid = rig.uid("ConfigMap", "app").await?;
    let rename = async |from: &str, to: &str, spec| {
        rig.put(to, spec, &objects).await?;
        rig.order_removal(from).await?;
        rig.until(from, BundleDeployment::is_removed).await?;
        rig.until_ready(to).await
    };

    rename("old", "new", json!({})).await?;
    rig.put("new", pinned.clone(), &objects).await?;
    rig.until_gone("Secret", "sh.helm.release.v1.new.v1").await?;
    assert!(rename("new", "newer", pinned).await?.status.release.ends_with("/pinned:2"));
    assert_eq!(rig.uid("ConfigMap", "app").await?, uid);
    Ok(())
}

#[tokio::test]
async fn a_deployment_that_vanishes_leaves_an_orphan_running() -> Result<()> {
    let mut rig = Rig::new().await?;
    let group = format!("{}.example.com", rig.namespace);
    rig.put("app", json!({}), &[definition(&group), gadget(&group, "one"), claim("data"), config_map("app", "1")])
        .await?;
    rig.put("other", json!({}), &[config_map("other", "1")]).await?;
    rig.until_applied("app").await?;
    rig.until_ready("other").await?;
    let mut orphans = rig.orphans.subscribe();
    let mut reported = async |names: &[&str]| {
        tokio::time::timeout(Duration::from_secs(60), orphans.wait_for(|it| it.as_ref().is_some_and(|it| it == names)))
            .await??;
        anyhow::Ok(())
    };

    rig.stop().await?;
    let writes = rig.user.writes().await?.len();
    rig.sandbox.delete(DEPLOYMENTS, &rig.namespace, "app").await?;
    rig.start().await?;
    reported(&["app"]).await?;
    rig.sandbox.delete(DEPLOYMENTS, &rig.namespace, "other").await?;
    reported(&["app", "other"]).await?;
    rig.stop().await?;
    let is_mark = |write: &sandbox::Request| write.verb == "patch" && write.name.starts_with("sh.helm.release.v1.");
    assert!(rig.user.writes().await?[writes..].iter().all(|write| write.subresource == "status" || is_mark(write)));
    assert!(rig.uid(&format!("gadgets.{group}"), "one").await?.is_some() && rig.uid(CLAIM, "data").await?.is_some());

    Moorline::on(rig.sandbox.kubeconfig()).args(["remove", "app", "-n", &rig.namespace]).run().await?.success()?;
    assert!(rig.uid("ConfigMap", "app").await?.is_none() && rig.uid(CLAIM, "data").await?.is_some());
    Ok(())
}

#[tokio::test]
async fn a_removal_waits_for_approval_of_what_it_holds() -> Result<()> {
    let rig = Rig::new().await?;
    let moorline = |arguments: &[&str]| Moorline::on(rig.sandbox.kubeconfig()).args(arguments).run();
    let name = &rig.namespace;
    rig.put(name, json!({}), &[claim("one"), claim("two"), config_map("app", "1")]).await?;
    rig.until_applied(name).await?;
    for command in ["remove", "rollback"] {
        one_error(moorline(&[command, name]).await?, &["deployed by the hub"])?;
    }

    let repo = sandbox::GitRepo::new()?;
    repo.write("fleet.yaml", format!("defaultNamespace: {name}\nname: {name}"))?;
    repo.write("app.yaml", config_map("app", "2").to_string())?;
    let deploy = Moorline::on(rig.sandbox.kubeconfig()).args(["deploy", "--name", "repo"]).arg(repo.path());
    one_error(deploy.run().await?, &["deployed by the hub"])?;

    rig.order_removal(name).await?;
    assert!(!rig.until(name, |it| it.held().count() == 2).await?.is_removed());
    assert_eq!(rig.uid("ConfigMap", "app").await?, None);
    moorline(&["approve", name, "pvc/one"]).await?.success()?;
    assert!(rig.uid(CLAIM, "one").await?.is_none() && rig.uid(CLAIM, "two").await?.is_some());
    moorline(&["approve", name, "--yes"]).await?.success()?;
    rig.until(name, BundleDeployment::is_removed).await?;
    assert!(rig.sandbox.list("Secret", &rig.namespace).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_held_object_that_is_deleted_by_hand_is_no_longer_listed() -> Result<()> {
    let rig = Rig::new().await?;
    rig.put("app", json!({}), &[claim("data"), config_map("app", "1")]).await?;
    rig.until_applied("app").await?;
    rig.put("app", json!({}), &[config_map("app", "1")]).await?;
    rig.until("app", |it| it.held().count() == 1).await?;
    rig.sandbox.delete(CLAIM, &rig.namespace, "data").await?;
    rig.until("app", |it| it.held().count() == 0).await?;
    Ok(())
}

#[tokio::test]
async fn a_removal_goes_by_the_newest_options_and_can_be_withdrawn() -> Result<()> {
    let rig = Rig::new().await?;
    rig.put("app", json!({}), &[config_map("app", "1")]).await?;
    rig.until_ready("app").await?;
    let uid = rig.uid("ConfigMap", "app").await?;
    rig.put("app", json!({"paused": true, "options": {"keepResources": true}}), &[config_map("app", "1")]).await?;
    rig.order_removal("app").await?;
    rig.until("app", BundleDeployment::is_removed).await?;

    rig.put("app", json!({}), &[config_map("app", "2")]).await?;
    rig.annotate("app", labels::REMOVAL, String::new()).await?;
    rig.until_value("app", "2").await?;
    assert_eq!(rig.uid("ConfigMap", "app").await?, uid);
    Ok(())
}

#[tokio::test]
async fn a_bundle_whose_account_never_existed_is_removed_without_it() -> Result<()> {
    let rig = Rig::new().await?;
    let template = crate::hub::config_map("never", "written");
    rig.put_template("app", json!({"options": {"serviceAccount": "absent"}}), &template).await?;
    rig.until_because("app", "AccountMissing", "absent").await?;
    rig.order_removal("app").await?;
    rig.until("app", api::BundleDeployment::is_removed).await.map(drop)
}
