//! What may be deleted.

use anyhow::{Result, ensure};
use release::{Action, Error, HoldReason, Selector};
use sandbox::Fault;
use sandbox::eventually;
use serde_json::json;

use crate::fixtures::*;
use crate::rig::{CRD, Rig, action, assert_says};

const CLAIM: &str = "PersistentVolumeClaim";

async fn held(rig: &Rig) -> Result<Vec<(String, HoldReason)>> {
    Ok(rig.open().await?.held().into_iter().map(|held| (held.key.kind, held.reason)).collect())
}

async fn approve(rig: &Rig, kind: &str) -> Result<release::Report> {
    let release = rig.open().await?;
    let keys: Vec<_> = release.held().into_iter().map(|held| held.key).filter(|key| key.kind == kind).collect();
    Ok(release.approve(&keys, &rig.run).await?)
}

/// Tells both releases what each wants now, as one commit would.
async fn announce(releases: [(&mut Rig, &[&str]); 2]) -> Result<()> {
    let mut claims = release::Claims::default();
    for (rig, documents) in &releases {
        claims.insert_mut(rig.id(), rig.open().await?.claims(&rig.render(documents).parse()?).await?);
    }
    releases.into_iter().for_each(|(rig, _)| rig.run.claims = claims.clone());
    Ok(())
}

#[tokio::test]
async fn what_holds_data_is_held_until_it_is_approved() -> Result<()> {
    let rig = Rig::new().await?;
    let namespace = object("v1", "Namespace", "NS-extra", "");
    rig.deploy(&[&config("stays", ""), &config("goes", ""), &claim("data"), &crd(ANY_SPEC), &namespace]).await?;
    rig.deploy(&[&config("stays", "")]).await?;
    rig.deploy(&[&config("stays", "k: v")]).await?;
    let all = [
        ("Namespace".into(), HoldReason::Namespace),
        (CLAIM.into(), HoldReason::Storage),
        (CRD.into(), HoldReason::Definition),
    ];
    assert_eq!(held(&rig).await?, all);
    assert!(!rig.has("ConfigMap", "goes").await? && rig.has(CLAIM, "data").await?);

    assert_eq!(action(&approve(&rig, CLAIM).await?, CLAIM), &Action::Deleted);
    assert!(!rig.has(CLAIM, "data").await? && rig.has(CRD, WIDGETS).await?);
    rig.assert_settled().await?;
    let wanted: Vec<_> = rig.open().await?.wanted().into_iter().collect();
    assert!(matches!(rig.open().await?.approve(&wanted, &rig.run).await, Err(Error::NotHeld(_))));

    rig.remove().await?;
    assert_eq!((rig.history().await?, held(&rig).await?.len()), (vec!["3 uninstalled".into()], 2));
    approve(&rig, CRD).await?;
    approve(&rig, "Namespace").await?;
    assert!(
        !rig.has(CRD, WIDGETS).await? && !rig.has("Namespace", "NS-extra").await? && rig.history().await?.is_empty()
    );
    Ok(())
}

#[tokio::test]
async fn a_held_object_that_git_wants_again_is_the_same_object() -> Result<()> {
    let rig = Rig::new().await?;
    rig.deploy(&[&claim("data")]).await?;
    let uid = rig.uid(CLAIM, "data").await?;
    rig.remove().await?;
    assert!(!rig.open().await?.is_upgrade());
    rig.deploy(&[&claim("data")]).await?;
    assert_eq!((rig.uid(CLAIM, "data").await?, held(&rig).await?), (uid, vec![]));
    Ok(())
}

#[tokio::test]
async fn an_object_whose_deletion_would_cascade_to_a_claim_is_held() -> Result<()> {
    let rig = Rig::new().await?;
    let set = stateful_set("1Gi", "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}");
    rig.deploy(&[&crd(ANY_SPEC), &widget("database", ""), &widget("plain", ""), &set]).await?;
    let owned_by = |name: &str, api_version: &str, kind: &str, owner: &str, uid| {
        format!("{name}, ownerReferences: [{{apiVersion: {api_version}, kind: {kind}, name: {owner}, uid: {uid}}}]")
    };
    let middle = owned_by("middle", "NS.test/v1", "Widget", "database", rig.uid(WIDGETS, "database").await?);
    rig.kubectl("create -f -", &config(&middle, "")).await?;
    rig.kubectl(
        "create -f -",
        &claim(&owned_by("deep", "v1", "ConfigMap", "middle", rig.uid("ConfigMap", "middle").await?)),
    )
    .await?;

    rig.deploy(&[&crd(ANY_SPEC)]).await?;
    assert_eq!(
        held(&rig).await?,
        [("StatefulSet".into(), HoldReason::OwnsClaim), ("Widget".into(), HoldReason::OwnsClaim)]
    );
    assert!(rig.has(WIDGETS, "database").await? && !rig.has(WIDGETS, "plain").await?);
    Ok(())
}

#[tokio::test]
async fn a_search_for_claims_that_fails_lets_no_owner_go() -> Result<()> {
    let rig = Rig::new().await?;
    rig.deploy(&[&config("top", ""), &config("plain", ""), &config("stays", "")]).await?;
    let owned_by = async |name: &str, owner: &str| {
        let uid = rig.uid("ConfigMap", owner).await?;
        anyhow::Ok(format!("{name}, ownerReferences: [{{apiVersion: v1, kind: ConfigMap, name: {owner}, uid: {uid}}}]"))
    };
    rig.kubectl("create -f -", &config(&owned_by("middle", "top").await?, "")).await?;
    rig.kubectl("create -f -", &claim(&owned_by("deep", "middle").await?)).await?;
    let (faulty, proxy) = crate::faults::behind_proxy(&rig).await?;
    proxy.decide(|call| if call.path.ends_with("/configmaps/middle") { Fault::Fail(500) } else { Fault::Pass });

    faulty.try_deploy(&[&config("stays", "")]).await?;
    assert!(rig.has("ConfigMap", "top").await?);
    rig.open().await?.sweep(&[], &rig.run).await?;
    assert_eq!(held(&rig).await?, [("ConfigMap".into(), HoldReason::OwnsClaim)]);
    assert!(!rig.has("ConfigMap", "plain").await?);
    Ok(())
}

#[tokio::test]
async fn a_removal_that_hands_one_object_over_runs_its_hooks_whichever_request_fails() -> Result<()> {
    for (event, failing, is_write) in [("pre-delete", "/configmaps/goes", false), ("post-delete", "/jobs", true)] {
        let mut rig = Rig::new().await?;
        rig.deploy(&[&config("moves", "")]).await?;
        let heir = release::ReleaseId { name: "heir".into(), ..rig.id() };
        rig.run.claims = release::Claims::from_iter([(heir, rig.open().await?.wanted())]);
        let teardown = job(&hook("teardown", event, 0, ""), "work", "");
        rig.try_deploy(&[&config("moves", ""), &config("goes", ""), &teardown]).await?;
        let (mut faulty, proxy) = crate::faults::behind_proxy(&rig).await?;
        faulty.run.claims = rig.run.claims.clone();
        proxy.decide(move |call| {
            let is_hit = call.path.contains(failing) && call.is_write() == is_write;
            if is_hit { Fault::Fail(500) } else { Fault::Pass }
        });
        assert!(faulty.remove().await.is_err(), "{event}");
        rig.remove().await?;
        assert!(rig.has("Job", "teardown").await? && !rig.has("ConfigMap", "goes").await?, "{event}");
    }
    Ok(())
}

#[tokio::test]
async fn a_read_that_fails_has_no_delete_hook_run_for_objects_that_live_on() -> Result<()> {
    for failing in ["/configmaps/moves", "/persistentvolumeclaims/data"] {
        let mut rig = Rig::new().await?;
        let teardown = job(&hook("teardown", "post-delete", 0, ""), "work", "");
        rig.deploy(&[&config("moves", ""), &claim("data"), &teardown]).await?;
        let mut heir = rig.sibling("heir");
        heir.policy.take_ownership = true;
        heir.deploy(&[&config("moves", "")]).await?;
        rig.run.claims = release::Claims::from_iter([(heir.id(), heir.open().await?.wanted())]);
        let (mut faulty, proxy) = crate::faults::behind_proxy(&rig).await?;
        faulty.run.claims = rig.run.claims.clone();
        proxy.decide(move |call| if call.path.ends_with(failing) { Fault::Fail(500) } else { Fault::Pass });
        assert!(faulty.remove().await.is_err(), "{failing}");
        rig.remove().await?;
        assert!(!rig.has("Job", "teardown").await? && rig.has("ConfigMap", "moves").await?, "{failing}");
    }
    Ok(())
}

#[tokio::test]
async fn fleet_yaml_lets_held_kinds_go_at_once_but_keep_always_holds() -> Result<()> {
    let mut rig = Rig::new().await?;
    rig.policy.delete_crds = true;
    rig.policy.prune = vec![Selector { kind: Some("Persistent*".into()), ..Selector::default() }];
    let kept = claim("kept, annotations: {helm.sh/resource-policy: keep}");
    rig.deploy(&[&config("c", ""), &claim("data"), &kept, &crd(ANY_SPEC)]).await?;
    rig.deploy(&[&config("c", "")]).await?;
    assert_eq!(
        [rig.has(CLAIM, "data").await?, rig.has(CRD, WIDGETS).await?, rig.has(CLAIM, "kept").await?],
        [false, false, true]
    );

    rig.policy.keep_resources = true;
    rig.deploy(&[&config("c", "")]).await?;
    assert_eq!(action(&rig.remove().await?, "ConfigMap"), &Action::Kept);
    assert!(rig.has("ConfigMap", "c").await? && rig.history().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_keep_policy_that_is_only_a_default_can_be_approved() -> Result<()> {
    let rig = Rig::new().await?;
    let mut rendered = rig.render(&[&crd(ANY_SPEC).replacen(
        "metadata: {",
        "metadata: {annotations: {helm.sh/resource-policy: keep}, ",
        1,
    )]);
    rendered.default_keep.insert(rig.fill(WIDGETS));
    rig.converge(&rendered).await?;
    assert_eq!(action(&rig.remove().await?, CRD), &Action::Held(HoldReason::Definition));
    assert_eq!(action(&approve(&rig, CRD).await?, CRD), &Action::Deleted);
    Ok(())
}

#[tokio::test]
async fn a_crd_or_namespace_that_wanted_objects_need_is_not_deleted_even_with_approval() -> Result<()> {
    let mut rig = Rig::new().await?;
    (rig.policy.delete_crds, rig.policy.delete_namespace) = (true, true);
    rig.deploy(&[&object("v1", "Namespace", "NS", ""), &crd(ANY_SPEC), &widget("w", "")]).await?;
    rig.deploy(&[&widget("w", "")]).await?;
    assert_eq!(held(&rig).await?, [("Namespace".into(), HoldReason::InUse), (CRD.into(), HoldReason::InUse)]);
    assert_eq!(action(&approve(&rig, CRD).await?, CRD), &Action::Held(HoldReason::InUse));
    assert!(rig.has(WIDGETS, "w").await?);
    Ok(())
}

#[tokio::test]
async fn delete_namespace_takes_the_namespace_along_unless_another_release_lives_there() -> Result<()> {
    let mut first = Rig::new().await?;
    let mut second = first.sibling("second");
    (first.policy.delete_namespace, second.policy.delete_namespace) = (true, true);
    first.deploy(&[&config("one", "")]).await?;
    second.deploy(&[&config("two", ""), &claim("data")]).await?;
    assert_eq!(action(&first.remove().await?, "Namespace"), &Action::Kept);
    let foreseen = second.open().await?.preview_removal(&second.run).await?;
    assert_eq!(Vec::from_iter(foreseen.into_iter().map(|it| it.change.action)), vec![Action::Deleted; 3]);
    let report = second.remove().await?;
    assert_eq!([action(&report, "Namespace"), action(&report, CLAIM)], [&Action::Deleted; 2]);
    assert!(!first.has("Namespace", "NS").await? && second.history().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_namespace_or_crd_never_takes_along_what_is_kept_or_was_not_approved() -> Result<()> {
    const KEEP: &str = "annotations: {helm.sh/resource-policy: keep}";
    let (rig, home) = (Rig::new().await?, object("v1", "Namespace", "NS", ""));
    rig.deploy(&[&home, &claim("data"), &crd(ANY_SPEC), &widget(&format!("w, {KEEP}"), "")]).await?;
    rig.deploy(&[&home, &claim("data"), &crd(ANY_SPEC)]).await?;
    rig.assert_settled().await?;
    rig.remove().await?;
    assert_eq!(action(&approve(&rig, CRD).await?, CRD), &Action::Held(HoldReason::InUse));
    rig.kubectl("delete widgets.NS.test w", "").await?;
    assert_eq!(action(&approve(&rig, CRD).await?, CRD), &Action::Deleted);

    assert_eq!(action(&approve(&rig, "Namespace").await?, "Namespace"), &Action::Held(HoldReason::InUse));
    approve(&rig, CLAIM).await?;
    assert_eq!(action(&approve(&rig, "Namespace").await?, "Namespace"), &Action::Deleted);
    Ok(())
}

#[tokio::test]
async fn a_rollback_keeps_the_newest_word_on_what_may_be_deleted() -> Result<()> {
    let mut rig = Rig::new().await?;
    rig.deploy(&[&config("c", "k: one")]).await?;
    rig.policy.keep_resources = true;
    rig.deploy(&[&config("c", "k: two")]).await?;
    rig.open().await?.rollback(None, &rig.run).await?;
    assert_eq!(rig.open().await?.head().and_then(|head| head.rolled_back_to), Some(1));
    assert_eq!(action(&rig.remove().await?, "ConfigMap"), &Action::Kept);
    Ok(())
}

#[tokio::test]
async fn a_namespace_that_was_made_for_one_release_is_adopted_by_the_one_that_defines_it() -> Result<()> {
    let (definer, mut tenant) = (Rig::new().await?, Rig::new().await?);
    (tenant.ns, tenant.policy.create_namespace) = (definer.fill("NS-shared"), true);
    tenant.deploy(&[&config("c", "")]).await?;
    definer.deploy(&[&object("v1", "Namespace", "NS-shared", "")]).await.map(drop)
}

#[tokio::test]
async fn a_render_that_turns_into_nothing_removes_nothing() -> Result<()> {
    let rig = Rig::new().await?;
    rig.deploy(&[&config("c", "")]).await?;
    assert!(matches!(rig.fails(&["# switched off\n"]).await?, Error::Emptied));
    assert!(rig.has("ConfigMap", "c").await?);
    Ok(())
}

#[tokio::test]
async fn nothing_is_pruned_while_a_write_fails_or_without_the_releases_marks() -> Result<()> {
    let rig = Rig::new().await?;
    rig.deploy(&[&config("old", ""), &config("reborn", "")]).await?;
    rig.kubectl("replace --force -f -", &config("reborn", "k: theirs")).await?;
    rig.fails(&[&config("new, namespace: NS-nowhere", "")]).await?;
    assert!(rig.has("ConfigMap", "old").await?);
    rig.deploy(&[&config("new", "")]).await?;
    assert!(!rig.has("ConfigMap", "old").await? && rig.has("ConfigMap", "reborn").await?);
    Ok(())
}

#[tokio::test]
async fn objects_change_hands_with_their_uids_whichever_release_goes_first() -> Result<()> {
    for giver_first in [true, false] {
        let mut giver = Rig::new().await?;
        let mut taker = giver.sibling("taker");
        let (data, moved, swapped) = (claim("data"), config("moved", ""), config("swapped", ""));
        giver.deploy(&[&data, &moved]).await?;
        taker.deploy(&[&swapped]).await?;
        let uids = async |rig: &Rig| {
            anyhow::Ok([
                rig.uid(CLAIM, "data").await?,
                rig.uid("ConfigMap", "moved").await?,
                rig.uid("ConfigMap", "swapped").await?,
            ])
        };
        let before = uids(&giver).await?;

        let (given, taken): (&[&str], &[&str]) = (&[&swapped], &[&data, &moved]);
        announce([(&mut giver, given), (&mut taker, taken)]).await?;
        let mut order = [(&giver, given), (&taker, taken)];
        order.rotate_left(usize::from(!giver_first));
        for (rig, documents) in order {
            rig.try_deploy(documents).await?;
        }
        // The release that went first forgets what has been taken since.
        order[0].0.try_deploy(order[0].1).await?;
        giver.assert_settled().await?;
        taker.assert_settled().await?;
        giver.remove().await?;
        assert!(held(&giver).await?.is_empty() && taker.has("ConfigMap", "moved").await?);
        assert_eq!([taker.uid(CLAIM, "data").await?, taker.uid("ConfigMap", "moved").await?], before[..2]);
    }
    Ok(())
}

#[tokio::test]
async fn a_renamed_release_keeps_its_objects() -> Result<()> {
    let mut old = Rig::new().await?;
    let (mut new, manifest) = (old.sibling("new"), config("c", ""));
    old.deploy(&[&manifest, &job(&hook("teardown", "pre-delete", 0, ""), "work", "")]).await?;
    let uid = old.uid("ConfigMap", "c").await?;
    announce([(&mut old, &[]), (&mut new, &[&manifest])]).await?;
    assert_eq!(action(&old.remove().await?, "ConfigMap"), &Action::HandedOver(new.id()));
    new.deploy(&[&manifest]).await?;
    assert_eq!((new.uid("ConfigMap", "c").await?, old.history().await?), (uid, vec![]));
    assert!(!old.has("Job", "teardown").await?);
    Ok(())
}

#[tokio::test]
async fn a_postponed_deletion_leaves_the_object_free_to_take_and_a_repair_makes_it() -> Result<()> {
    let mut rig = Rig::new().await?;
    rig.deploy(&[&config("stays", ""), &config("moves", ""), &config("goes", "")]).await?;
    rig.run.postpone_deletes = true;
    rig.deploy(&[&config("stays", "")]).await?;
    assert_eq!(rig.open().await?.postponed().len(), 2);
    rig.sibling("taker").deploy(&[&config("moves", "")]).await?;
    rig.run.postpone_deletes = false;
    rig.deploy(&[&config("stays", "")]).await?;
    assert!(rig.has("ConfigMap", "moves").await? && !rig.has("ConfigMap", "goes").await?);
    assert!(rig.open().await?.postponed().is_empty());
    Ok(())
}

#[tokio::test]
async fn an_operator_outlives_the_resources_that_it_must_finalise() -> Result<()> {
    let rig = Rig::new().await?;
    rig.deploy(&[&crd(ANY_SPEC), &widget("w", ""), &deployment("", "")]).await?;
    rig.edit(WIDGETS, "w", "operator", |it| it["metadata"]["finalizers"] = json!(["example.test/wait"])).await?;
    let operator = async {
        let is_terminating = || async {
            ensure!(!rig.has(WIDGETS, "w").await?);
            Ok(())
        };
        eventually("the resource is being deleted", is_terminating).await?;
        ensure!(rig.has("Deployment", "web").await?, "the operator went first");
        rig.edit(WIDGETS, "w", "operator", |it| it["metadata"]["finalizers"] = json!([])).await
    };
    tokio::try_join!(async { Ok(rig.remove().await?) }, operator)?;
    assert!(!rig.has("Deployment", "web").await?);
    Ok(())
}

#[tokio::test]
async fn a_job_that_cleans_up_after_itself_is_not_run_again() -> Result<()> {
    let (rig, manifest) = (Rig::new().await?, job("j", "work", "ttlSecondsAfterFinished: 0"));
    rig.try_deploy(&[&manifest]).await?;
    let is_gone = || async {
        ensure!(rig.find("Job", "j").await?.is_none());
        Ok(())
    };
    eventually("the job is gone", is_gone).await?;
    rig.assert_settled().await?;
    assert_says(action(&rig.try_deploy(&[&manifest.replace("work", "more")]).await?, "Job"), "created");
    Ok(())
}

#[tokio::test]
async fn a_removal_is_unfinished_while_an_object_is_terminating_and_runs_its_hooks_once() -> Result<()> {
    let rig = Rig::new().await?;
    let teardown = job(&hook("teardown", "pre-delete", 0, ""), "work", "");
    rig.deploy(&[&config("slow", ""), &teardown]).await?;
    rig.edit("ConfigMap", "slow", "other", |it| it["metadata"]["finalizers"] = json!(["example.test/wait"])).await?;
    assert_says(action(&rig.remove().await?, "ConfigMap"), "the finalizer example.test/wait");
    let name = format!("sh.helm.release.v1.{}.v1", rig.id().name);
    let (hook, record) = (rig.uid("Job", "teardown").await?, rig.find("Secret", &name).await?);
    rig.remove().await?;
    assert_eq!(rig.history().await?, ["1 uninstalling"]);
    assert_eq!(rig.find("Secret", &name).await?, record, "a second look wrote the record");

    rig.edit("ConfigMap", "slow", "other", |it| it["metadata"]["finalizers"] = json!([])).await?;
    assert_eq!(action(&rig.remove().await?, "ConfigMap"), &Action::Gone);
    assert_eq!((rig.history().await?, rig.uid("Job", "teardown").await?), (vec![], hook));
    Ok(())
}

#[tokio::test]
async fn an_operator_waits_for_its_held_resource_and_goes_with_its_approval() -> Result<()> {
    let rig = Rig::new().await?;
    rig.deploy(&[&crd(ANY_SPEC), &widget("w", ""), &deployment("", "")]).await?;
    let owner = format!("{{apiVersion: NS.test/v1, kind: Widget, name: w, uid: {}}}", rig.uid(WIDGETS, "w").await?);
    rig.kubectl("create -f -", &claim(&format!("data, ownerReferences: [{owner}]"))).await?;
    rig.edit(WIDGETS, "w", "operator", |it| it["metadata"]["finalizers"] = json!(["example.test/wait"])).await?;
    assert_says(action(&rig.remove().await?, "Deployment"), "has to go first");
    assert_eq!(rig.history().await?, ["1 uninstalled"]);

    rig.edit(WIDGETS, "w", "operator", |it| it["metadata"]["finalizers"] = json!([])).await?;
    let report = approve(&rig, "Widget").await?;
    assert_eq!([action(&report, "Widget"), action(&report, "Deployment")], [&Action::Deleted; 2]);
    Ok(())
}

#[tokio::test]
async fn an_approval_that_is_postponed_leaves_the_object_held() -> Result<()> {
    let mut rig = Rig::new().await?;
    rig.deploy(&[&config("c", ""), &claim("data")]).await?;
    rig.deploy(&[&config("c", "")]).await?;
    rig.run.postpone_deletes = true;
    assert_eq!(action(&approve(&rig, CLAIM).await?, CLAIM), &Action::Postponed);
    assert_eq!(held(&rig).await?, [(CLAIM.into(), HoldReason::Storage)]);
    Ok(())
}
