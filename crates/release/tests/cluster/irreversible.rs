//! Changes in the cluster that cannot be undone.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use release::Inspection;
use sandbox::Fault;
use serde_json::json;

use crate::faults::behind_proxy;
use crate::fixtures::*;
use crate::rig::{Rig, assert_says, notes};

#[tokio::test]
async fn a_claim_that_was_expanded_stays_so_and_git_is_told_the_line() -> Result<()> {
    let rig = Rig::new().await?;
    let class =
        object("storage.k8s.io/v1", "StorageClass", "NS", "provisioner: a.test/none, allowVolumeExpansion: true");
    let size = "capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /none}";
    let volume = object("v1", "PersistentVolume", "NS", &format!("spec: {{storageClassName: NS, {size}}}"));
    let data = |metadata, size| {
        claim(metadata).replace("spec: {", "spec: {storageClassName: NS, volumeName: NS, ").replace("1Gi", size)
    };
    rig.deploy(&[&class, &volume, &data("data", "1Gi")]).await?;
    rig.kubectl("wait --for=jsonpath={.status.phase}=Bound pvc/data --timeout=60s", "").await?;
    rig.edit("PersistentVolumeClaim", "data", "someone", |it| {
        it["spec"]["resources"]["requests"]["storage"] = json!("2Gi")
    })
    .await?;
    rig.sandbox
        .update("PersistentVolume", "", &rig.ns, "resizer", |it| it["spec"]["capacity"]["storage"] = json!("2Gi"))
        .await?;
    rig.assert_settled().await?;

    for metadata in ["data", "data, labels: {a: b}"] {
        let report = rig.deploy(&[&class, &volume, &data(metadata, "1Gi"), &config("c", "")]).await?;
        let told = notes(&report).join("\n");
        assert_eq!(told.matches("put `storage: 2Gi` in git").count(), 2, "{told}");
    }
    assert_says(format!("{:?}", rig.inspect().await?), "put `storage: 2Gi` in git");
    rig.deploy(&[&class, &volume.replace("1Gi", "2Gi"), &data("data", "2048Mi")]).await?;
    assert!(rig.inspect().await?.iter().all(|it| *it == Inspection::Present(Vec::new())));
    Ok(())
}

#[tokio::test]
async fn a_field_that_the_server_will_not_change_back_is_left_and_the_others_are_restored() -> Result<()> {
    let rig = Rig::new().await?;
    let definition = never_shrinking();
    rig.deploy(&[&definition, &widget("w", "size: 1, colour: red")]).await?;
    rig.edit("widgets.NS.test", "w", "someone", |it| it["spec"] = json!({"size": 5, "colour": "blue"})).await?;
    for tag in ["a", "b"] {
        let report = rig.deploy(&[&definition, &widget("w", &format!("size: 1, colour: red, tag: {tag}"))]).await?;
        assert_says(notes(&report).join("\n"), "put `size: 5` in git");
        assert_eq!(rig.get("widgets.NS.test", "w").await?["spec"], json!({"size": 5, "colour": "red", "tag": tag}));
    }
    rig.deploy(&[&definition, &widget("w", "size: 6, colour: red")]).await?;
    assert_eq!(rig.get("widgets.NS.test", "w").await?["spec"]["size"], 6);
    Ok(())
}

#[tokio::test]
async fn a_dry_run_that_fails_makes_no_field_irreversible() -> Result<()> {
    // The last ones are those that try one field after another.
    let all = restore_colour(0..0).await?;
    for failing in all - 2..all {
        // The client makes each request four times.
        restore_colour(failing..failing + 4).await?;
    }
    Ok(())
}

/// Requires that drift beside an irreversible change is corrected though these dry runs fail, and counts the dry runs.
async fn restore_colour(failing: Range<usize>) -> Result<usize> {
    let (rig, definition, dry_runs) = (Rig::new().await?, never_shrinking(), Arc::new(AtomicUsize::new(0)));
    rig.deploy(&[&definition, &widget("w", "size: 1, colour: red")]).await?;
    rig.edit("widgets.NS.test", "w", "someone", |it| it["spec"] = json!({"size": 5, "colour": "blue"})).await?;
    let ((faulty, proxy), count) = (behind_proxy(&rig).await?, dry_runs.clone());
    proxy.decide(move |call| {
        let is_dry_run = call.path.ends_with("/widgets/w") && call.query.contains("dryRun");
        if is_dry_run && failing.contains(&count.fetch_add(1, Ordering::Relaxed)) {
            Fault::Fail(500)
        } else {
            Fault::Pass
        }
    });
    let tagged = widget("w", "size: 1, colour: red, tag: a");
    faulty.try_deploy(&[&definition, &tagged]).await.ok();
    rig.deploy(&[&definition, &tagged]).await?;
    assert_eq!(rig.get("widgets.NS.test", "w").await?["spec"]["colour"], "red");
    Ok(dry_runs.load(Ordering::Relaxed))
}

fn never_shrinking() -> String {
    let size = "size: {type: integer, x-kubernetes-validations: [{rule: 'self >= oldSelf'}]}";
    crd(&format!("type: object, properties: {{{size}, colour: {{type: string}}, tag: {{type: string}}}}"))
}
