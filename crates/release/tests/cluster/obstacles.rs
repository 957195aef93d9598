//! An object that git dropped stands in the way of one that it wants.

use std::sync::Arc;

use anyhow::Result;
use release::{Action, Error, Progress, ReleaseId, Selector};
use sandbox::Fault;

use crate::admission::*;
use crate::faults::behind_proxy;
use crate::fixtures::*;
use crate::rig::{Rig, assert_says};

#[tokio::test]
async fn an_ingress_is_renamed_split_and_merged_where_each_host_is_allowed_once() -> Result<()> {
    let rig = Rig::new().await?;
    let _webhook = each_host_once(&rig).await?;
    rig.deploy(&[&ingress("old", &["a", "b"])]).await?;
    let renamed = ingress("new", &["a", "b"]);
    let previews = rig.open().await?.preview(Some(&rig.render(&[&renamed]).parse()?), &rig.run).await?;
    assert_eq!(Vec::from_iter(previews.into_iter().map(|it| it.change.action)), [Action::Created, Action::Deleted]);
    rig.deploy(&[&renamed]).await?;
    rig.deploy(&[&ingress("one", &["a"]), &ingress("two", &["b"]), &ingress("three", &["c"])]).await?;
    rig.deploy(&[&ingress("three", &["a", "b", "c"])]).await?;
    assert_eq!(rig.kubectl("get ingress -o name", "").await?.trim(), "ingress.networking.k8s.io/three");
    Ok(())
}

#[tokio::test]
async fn an_obstacle_is_put_back_if_its_going_does_not_help_and_is_then_left_alone() -> Result<()> {
    let rig = Rig::new().await?;
    let _webhook = each_host_once(&rig).await?;
    rig.deploy(&[&ingress("old", &["a"])]).await?;
    let (first, cursed) = (rig.uid("Ingress", "old").await?, ingress("cursed", &["a"]));
    assert!(matches!(rig.fails(&[&ingress("banned", &["b"]), &config("c", "")]).await?, Error::Refused(_)));
    assert_eq!(rig.uid("Ingress", "old").await?, first);

    assert_says(rig.fails(&[&cursed]).await?, "so it was put back");
    let second = rig.uid("Ingress", "old").await?;
    assert_ne!(first, second);
    for unrelated in ["", &config("c", "")] {
        let manifest: Vec<_> = [&cursed, unrelated].into_iter().filter(|it| !it.is_empty()).collect();
        assert_says(rig.fails(&manifest).await?, "so it was put back");
        assert_eq!(rig.uid("Ingress", "old").await?, second);
    }
    rig.deploy(&[&ingress("new", &["a"])]).await?;
    assert!(!rig.has("Ingress", "old").await?);
    Ok(())
}

#[tokio::test]
async fn an_obstacle_is_deleted_again_if_the_server_failed_the_first_time() -> Result<()> {
    let rig = Rig::new().await?;
    let _webhook = each_host_once(&rig).await?;
    rig.deploy(&[&ingress("old", &["a"])]).await?;
    let ((faulty, proxy), mut is_deleted) = (behind_proxy(&rig).await?, false);
    proxy.decide(move |call| {
        is_deleted |= call.method == "DELETE" && call.is_write() && call.path.ends_with("/ingresses/old");
        if is_deleted && call.path.ends_with("/ingresses/new") { Fault::Fail(500) } else { Fault::Pass }
    });
    let renamed = ingress("new", &["a"]);
    assert_says(faulty.fails(&[&renamed]).await?, "put back for now");
    assert!(rig.has("Ingress", "old").await?);
    rig.deploy(&[&renamed]).await?;
    assert!(!rig.has("Ingress", "old").await?);
    Ok(())
}

#[tokio::test]
async fn a_successor_puts_back_what_an_interrupted_attempt_deleted() -> Result<()> {
    let mut rig = Rig::new().await?;
    let _webhook = each_host_once(&rig).await?;
    rig.deploy(&[&ingress("old", &["a"])]).await?;
    let (cancel, cursed) = (rig.run.cancel.clone(), ingress("cursed", &["a"]));
    rig.run.progress = Some(Arc::new(move |progress| {
        if matches!(progress, Progress::Changed(change) if change.action == Action::Deleted) {
            cancel.cancel();
        }
    }));
    assert!(matches!(rig.fails(&[&cursed]).await?, Error::Cancelled) && !rig.has("Ingress", "old").await?);
    assert_says(rig.sibling("app").fails(&[&cursed]).await?, "so it was put back");
    assert_eq!(rig.get("Ingress", "old").await?["spec"]["rules"][0]["host"], "a.example.test");
    Ok(())
}

#[tokio::test]
async fn an_obstacle_stays_while_it_is_claimed_or_pruning_is_postponed() -> Result<()> {
    let mut rig = Rig::new().await?;
    let _webhook = each_host_once(&rig).await?;
    rig.deploy(&[&ingress("old", &["a"])]).await?;
    let (uid, renamed) = (rig.uid("Ingress", "old").await?, ingress("new", &["a"]));
    let heir = ReleaseId { name: "heir".into(), ..rig.id() };
    rig.run.claims = release::Claims::from_iter([(heir, rig.open().await?.wanted())]);
    rig.fails(&[&renamed]).await?;
    (rig.run.claims, rig.run.postpone_deletes) = (Default::default(), true);
    rig.fails(&[&renamed]).await?;
    assert_eq!(rig.uid("Ingress", "old").await?, uid);
    rig.run.postpone_deletes = false;
    rig.deploy(&[&renamed]).await.map(drop)
}

#[tokio::test]
async fn a_full_quota_is_freed_but_never_of_what_holds_data() -> Result<()> {
    let mut rig = Rig::new().await?;
    let ports = "ports: [{port: 80}]";
    rig.deploy(&[&service("old", ports), &claim("old")]).await?;
    rig.kubectl("create -f -", &quota("services: 1, persistentvolumeclaims: 1")).await?;
    until_refused(&rig, &service("probe", ports), "exceeded quota").await?;
    rig.deploy(&[&service("new", ports), &claim("old")]).await?;

    let uid = rig.uid("PersistentVolumeClaim", "old").await?;
    for prune in [vec![], vec![Selector::default()]] {
        rig.policy.prune = prune;
        assert_says(rig.fails(&[&service("new", ports), &claim("new")]).await?, "exceeded quota");
        assert!(
            rig.has("PersistentVolumeClaim", "old").await? && rig.uid("PersistentVolumeClaim", "old").await? == uid
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_renamed_service_gets_its_address() -> Result<()> {
    let rig = Rig::new().await?;
    rig.deploy(&[&service("old", "ports: [{port: 80}]")]).await?;
    let address = rig.get("Service", "old").await?["spec"]["clusterIP"].take();
    rig.deploy(&[&service("new", &format!("clusterIP: {address}, ports: [{{port: 80}}]"))]).await?;
    assert_eq!(rig.get("Service", "new").await?["spec"]["clusterIP"], address);
    Ok(())
}

#[tokio::test]
async fn an_object_that_could_not_be_created_again_is_not_deleted_first() -> Result<()> {
    let rig = Rig::new().await?;
    rig.deploy(&[&config("old", "k: v")]).await?;
    let uid = rig.uid("ConfigMap", "old").await?;
    rig.kubectl("create -f -", &policy("configmaps", "CREATE", "!has(object.data.k)").join("---\n")).await?;
    until_refused(&rig, &config("new", "k: v"), "denied").await?;
    assert_says(rig.fails(&[&config("new", "k: v")]).await?, "denied");
    assert_eq!(rig.uid("ConfigMap", "old").await?, uid);
    Ok(())
}

#[tokio::test]
async fn anything_else_that_is_allowed_once_is_found_and_a_bad_name_is_not_taken_for_it() -> Result<()> {
    let (rig, holder) = (Rig::new().await?, std::sync::Mutex::new(None));
    let (_webhook, configuration) = webhook_that("configmaps", move |request| {
        let (mut holder, name) = (holder.lock().unwrap(), &request["name"]);
        let is_default = request["object"]["data"]["role"] == "default";
        let is_allowed = name != "banned" && (!is_default || holder.as_ref().is_none_or(|it| it == name));
        if is_allowed && request["dryRun"] != true && (is_default || holder.as_ref() == Some(name)) {
            *holder = is_default.then(|| name.clone());
        }
        is_allowed
    })?;
    rig.kubectl("create -f -", &configuration).await?;
    until_refused(&rig, &config("banned", ""), "denied the request").await?;
    rig.deploy(&[&config("old", "role: default"), &config("plain", "")]).await?;
    let uid = rig.uid("ConfigMap", "plain").await?;
    assert!(matches!(rig.fails(&[&config("old", "role: default"), &config("Typo", "")]).await?, Error::Refused(_)));
    assert_eq!(rig.uid("ConfigMap", "plain").await?, uid);
    rig.deploy(&[&config("new", "role: default")]).await.map(drop)
}
