//! Release records: Helm reads ours, we read Helm's, and none can wedge a release.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use rand::{Rng, SeedableRng};
use release::{Action, Error, Release};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::rig::{Rig, action, assert_says};

/// Text that does not compress.
fn noise(seed: u64, bytes: usize) -> String {
    let mut noise = vec![0; bytes];
    rand::rngs::StdRng::seed_from_u64(seed).fill_bytes(&mut noise);
    BASE64_STANDARD.encode(noise)
}

/// Stores a record as Helm would have left it.
async fn plant(rig: &Rig, version: u32, status: &str, at: &str, manifest: &str) -> Result<String> {
    let payload = json!({
        "name": "app", "namespace": rig.ns, "version": version, "manifest": manifest,
        "info": { "status": status, "last_deployed": at, "deleted": "" },
        "chart": { "metadata": { "apiVersion": "v2", "name": "app", "version": "1.0.0" } },
    });
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
        "metadata": {
            "name": format!("sh.helm.release.v1.app.v{version}"), "namespace": rig.ns,
            "labels": { "owner": "helm", "name": "app", "status": status, "version": version.to_string() },
        },
        "stringData": { "release": BASE64_STANDARD.encode(payload.to_string()) },
    });
    rig.sandbox.apply(&secret.to_string()).await.map(|_| String::new())
}

async fn secrets(rig: &Rig) -> Result<usize> {
    Ok(rig.sandbox.list("Secret", &rig.ns).await?.len())
}

#[tokio::test]
async fn both_helms_read_our_release_and_carry_it_on() -> Result<()> {
    for major in [3, 4] {
        let rig = Rig::new().await?;
        rig.deploy(&[&config("c", "k: one")]).await?;
        let mut rendered = rig.render(&[&config("c", "k: two"), &config("extra", "")]);
        (rendered.values, rendered.notes) = (json!({ "colour": "red" }), "Well done.".into());
        rig.converge(&rendered).await?;

        let read =
            async |arguments| anyhow::Ok(serde_json::from_str::<Value>(&rig.helm(major, arguments, &[]).await?)?);
        let (listed, history) = (read("list -o json").await?, read("history app -o json").await?);
        assert_eq!((&listed[0]["revision"], &listed[0]["chart"]), (&json!("2"), &json!("app-1.0.0")));
        assert_eq!([&history[0]["status"], &history[1]["status"]], ["superseded", "deployed"]);
        assert_eq!(read("get values app -o json").await?, rendered.values);
        assert_says(rig.helm(major, "get manifest app", &[]).await?, "---\n# Source: app/templates/1.yaml\n");
        assert_says(rig.helm(major, "get notes app", &[]).await?, "Well done.");

        rig.helm(major, "rollback app 1", &[]).await?;
        assert!(rig.get("ConfigMap", "c").await?["data"]["k"] == "one" && !rig.has("ConfigMap", "extra").await?);
        rig.deploy(&[&config("c", "k: three")]).await?;
        assert_eq!(rig.history().await?, ["3 superseded", "4 deployed"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_helm_release_is_continued_with_no_restart() -> Result<()> {
    for major in [3, 4] {
        let rig = Rig::new().await?;
        let workloads = [
            deployment("", "resources: {limits: {cpu: 0.5}}"),
            service("s", "type: NodePort, ports: [{port: 80}]"),
            job("j", "work", ""),
            stateful_set("1Gi", "replicas: 0"),
        ];
        let with = |extra: &[String]| workloads.iter().chain(extra).cloned().collect::<Vec<_>>();
        let (old, new) =
            (with(&[config("c", "kept: v, dropped: v"), config("gone", "")]), with(&[config("c", "kept: v")]));
        rig.helm(major, "install app CHART", &old.iter().map(String::as_str).collect::<Vec<_>>()).await?;
        let specs = async || {
            let mut specs = Vec::new();
            for (kind, name) in [("Deployment", "web"), ("Service", "s"), ("Job", "j"), ("StatefulSet", "web")] {
                let live = rig.get(kind, name).await?;
                specs
                    .push([&live["metadata"]["uid"], &live["metadata"]["generation"], &live["spec"]].map(Value::clone));
            }
            anyhow::Ok(specs)
        };
        let before = specs().await?;
        let report = rig.deploy(&new.iter().map(String::as_str).collect::<Vec<_>>()).await?;
        assert_eq!(specs().await?, before);
        assert_eq!((action(&report, "Deployment"), crate::rig::notes(&report)), (&Action::Unchanged, vec![]));
        assert!(
            rig.get("ConfigMap", "c").await?["data"] == json!({ "kept": "v" }) && !rig.has("ConfigMap", "gone").await?
        );
        assert_eq!(rig.history().await?, ["1 superseded", "2 deployed"]);
    }
    Ok(())
}

#[tokio::test]
async fn history_is_trimmed_but_never_loses_the_last_good_revision() -> Result<()> {
    let mut rig = Rig::new().await?;
    rig.policy.max_history = 3;
    for value in ["a", "b", "c", "d"] {
        rig.deploy(&[&config("c", &format!("k: {value}"))]).await?;
    }
    assert_eq!(rig.history().await?, ["2 superseded", "3 superseded", "4 deployed"]);
    rig.policy.max_history = 1;
    for value in ["e", "f"] {
        rig.fails(&[&config("c", &format!("k: {value}")), &config("lost, namespace: NS-nowhere", "")]).await?;
    }
    assert_eq!(rig.history().await?, ["4 deployed", "6 failed"]);
    assert_says(rig.open().await?.rollback(Some(2), &rig.run).await.unwrap_err(), "has no revision 2");
    rig.open().await?.rollback(None, &rig.run).await?;
    assert_eq!(rig.get("ConfigMap", "c").await?["data"]["k"], "d");
    assert_eq!(rig.open().await?.head().unwrap().description, "Rollback to 4");
    Ok(())
}

#[tokio::test]
async fn changing_one_object_of_many_takes_six_requests_that_are_not_reads() -> Result<()> {
    let rig = Rig::new().await?;
    let many = |value: &str| {
        (0..40)
            .map(|index| config(&format!("c{index}"), &format!("k: {}", if index == 0 { value } else { "v" })))
            .collect::<Vec<_>>()
            .join("---\n")
    };
    rig.deploy(&[&many("one")]).await?;
    rig.deploy(&[&many("two")]).await?;
    let before = rig.user.requests().await?.len();
    rig.try_deploy(&[&many("three")]).await?;
    let requests = rig.user.requests().await?.split_off(before);
    let (reads, others): (Vec<_>, Vec<_>) = requests.iter().partition(|it| matches!(&*it.verb, "get" | "list"));
    assert_eq!(others.len(), 6, "{others:?}");
    assert!(reads.len() <= 5, "{reads:?}");
    Ok(())
}

#[tokio::test]
async fn a_pending_record_that_helm_abandoned_is_marked_failed_and_passed() -> Result<()> {
    let mut rig = Rig::new().await?;
    rig.helm(4, "install app CHART", &[&config("c", "k: one")]).await?;
    plant(&rig, 2, "pending-upgrade", "2020-01-01T00:00:00Z", "").await?;
    rig.deploy(&[&config("c", "k: two")]).await?;
    assert_eq!(rig.history().await?, ["2 failed", "3 deployed"]);

    // A recent one may be live, so it is waited for unless the user insists.
    plant(&rig, 4, "pending-upgrade", &jiff::Timestamp::now().to_string(), "").await?;
    let cancel = rig.run.cancel.clone();
    rig.run.progress = Some(std::sync::Arc::new(move |progress| {
        assert_says(format!("{progress:?}"), "revision 4 is being deployed by Helm");
        cancel.cancel();
    }));
    assert!(matches!(rig.fails(&[&config("c", "k: three")]).await?, Error::Cancelled));
    rig.run = release::Run { force: true, ..Default::default() };
    rig.deploy(&[&config("c", "k: three")]).await?;
    assert_eq!(rig.history().await?, ["4 failed", "5 deployed"]);
    Ok(())
}

#[tokio::test]
async fn an_old_manifest_may_name_apis_that_are_gone() -> Result<()> {
    let rig = Rig::new().await?;
    let budget = object("policy/v1", "PodDisruptionBudget", "p", "spec: {minAvailable: 1}");
    rig.helm(3, "install app CHART", &[&deployment("", ""), &budget]).await?;
    let uid = rig.uid("Deployment", "web").await?;
    let old = [
        deployment("", "").replace("apps/v1", "extensions/v1beta1"),
        budget.replace("/v1", "/v1beta1"),
        object("policy/v1beta1", "PodSecurityPolicy", "p", ""),
    ];
    plant(&rig, 1, "deployed", "2020-01-01T00:00:00Z", &old.join("---\n")).await?;
    let report = rig.deploy(&[&deployment("", "")]).await?;
    assert_eq!((rig.uid("Deployment", "web").await?, action(&report, "PodDisruptionBudget")), (uid, &Action::Deleted));
    Ok(())
}

#[tokio::test]
async fn a_damaged_record_is_passed_and_a_newer_format_is_left_alone() -> Result<()> {
    let (rig, manifest) = (Rig::new().await?, config("c", "k: v"));
    rig.deploy(&[&manifest, &config("gone", "")]).await?;
    rig.edit("Secret", "sh.helm.release.v1.app.v1", "test", |it| it["data"]["release"] = "AAAA".into()).await?;
    rig.deploy(&[&manifest]).await?;
    assert!(!rig.has("ConfigMap", "gone").await?);

    let future = BASE64_STANDARD.encode(r#"{"format":2}"#);
    rig.edit("Secret", "sh.helm.release.v1.app.v2", "test", |it| it["data"]["moorline"] = future.as_str().into())
        .await?;
    assert!(matches!(rig.fails(&[&manifest]).await?, Error::NewerFormat { format: 2, .. }));
    Ok(())
}

#[tokio::test]
async fn a_large_chart_gives_up_its_files_before_its_manifest() -> Result<()> {
    let rig = Rig::new().await?;
    let mut rendered = rig.render(&[&config("c", "k: v")]);
    rendered.chart["files"] = json!([{ "name": "big", "data": noise(0, 1 << 20) }]);
    rig.converge(&rendered).await?;
    assert_says(rig.helm(3, "get manifest app", &[]).await?, "kind: ConfigMap");
    assert_eq!(secrets(&rig).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_manifest_too_large_for_one_secret_deploys_repairs_rolls_back_and_leaves_nothing() -> Result<()> {
    let rig = Rig::new().await?;
    let big = |seed: u64| {
        [0, 1, 2]
            .map(|index| {
                config(&format!("c{index}"), &format!("k: {}", noise(seed + index, 500_000))).replace("NS", "ns")
            })
            .join("---\n")
    };
    rig.deploy(&[&big(0)]).await?;
    let first = rig.get("ConfigMap", "c0").await?["data"].take();
    rig.deploy(&[&big(10)]).await?;
    assert_says(rig.helm(3, "history app", &[]).await?, "Upgrade complete");
    assert!(rig.helm(4, "rollback app 1", &[]).await.is_err() && rig.has("ConfigMap", "c0").await?);

    // Helm has left a pending record, which would be waited for.
    rig.open().await?.rollback(Some(1), &release::Run { force: true, ..rig.run.clone() }).await?;
    assert!(rig.get("ConfigMap", "c0").await?["data"] == first);
    rig.kubectl("delete secrets -l moorline.dev/attachment-of=app", "").await?;
    rig.deploy(&[&big(0)]).await?;
    rig.remove().await?;
    assert!(secrets(&rig).await? == 0 && !rig.has("ConfigMap", "c0").await?);
    Ok(())
}

#[tokio::test]
async fn a_charts_crds_are_stored_beside_a_manifest_that_overflows() -> Result<()> {
    let rig = Rig::new().await?;
    let [one, two, three] =
        [0, 1, 2].map(|seed| config(&format!("c{seed}"), &format!("k: {}", noise(seed, 500_000))).replace("NS", "ns"));
    rig.deploy(&[&format!("# crds/\n{}", crd(ANY_SPEC)), &one, &two, &three]).await?;
    rig.kubectl(&format!("delete crd {WIDGETS}"), "").await?;
    rig.open().await?.repair(&rig.run).await?;
    rig.kubectl(&format!("get crd {WIDGETS}"), "").await.map(drop)
}

#[tokio::test]
async fn a_retry_applies_the_stored_manifest_and_not_a_new_render() -> Result<()> {
    let rig = Rig::new().await?;
    let render = |password: &str| release::Rendered {
        input: "same".into(),
        ..rig.render(&[&config("c, namespace: NS-late", &format!("password: {password}"))])
    };
    rig.converge(&render("first")).await.unwrap_err();
    rig.kubectl("create namespace NS-late", "").await?;
    rig.converge(&render("second")).await?;
    assert_eq!(rig.sandbox.get("ConfigMap", &rig.fill("NS-late"), "c").await?["data"]["password"], "first");
    Ok(())
}

#[tokio::test]
async fn a_release_opened_from_the_cache_shows_the_write_it_follows() -> Result<()> {
    let rig = Rig::new().await?;
    for revision in 1..=3 {
        let report = rig.try_deploy(&[&config("c", &format!("k: v{revision}"))]).await?;
        let release = Release::open_after(&rig.cluster, rig.id(), &report.stamp.context("no stamp")?).await?;
        let head = release.head().context("no revision")?;
        assert_eq!((head.number, head.status), (revision, release::Status::Deployed));
    }
    assert_eq!(Release::open_new(&rig.cluster, rig.id()).await?.history().len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_release_that_only_seemed_new_is_not_installed_over() -> Result<()> {
    // By the third revision the first is gone, so its name is free again.
    for revisions in [1, 3] {
        let rig = Rig::new().await?;
        let stale = Release::open_new(&rig.cluster, rig.id()).await?;
        for revision in 1..=revisions {
            rig.deploy(&[&config("c", &format!("k: v{revision}"))]).await?;
        }
        let history = rig.history().await?;
        let result = stale.deploy(rig.render(&[&config("c", "k: stale")]).parse()?, &rig.run).await;
        assert!(matches!(result, Err(Error::Raced)), "{result:?}");
        assert_eq!(rig.history().await?, history);
        assert_eq!(rig.get("ConfigMap", "c").await?["data"]["k"], format!("v{revisions}"));
    }
    Ok(())
}

#[tokio::test]
async fn a_namespaces_releases_are_listed_whole_with_few_requests() -> Result<()> {
    let rig = Rig::new().await?;
    plant(&rig, 1, "deployed", "2020-01-01T00:00:00Z", "").await?;
    rig.deploy(&[]).await?;
    for number in 0..24 {
        rig.sibling(&format!("other{number}")).try_deploy(&[]).await?;
    }
    let before = rig.user.requests().await?.len();
    let listed = Release::list(&rig.cluster, Some(&rig.ns), "name!=other0").await?;
    assert_eq!(rig.user.requests().await?.len() - before, 3);
    assert_eq!(listed.len(), 24);
    assert_eq!(Vec::from_iter(listed[0].history().iter().map(|revision| revision.number)), [1, 2]);
    for release in listed {
        assert_eq!(release.history(), Release::open(&rig.cluster, release.id().clone()).await?.history());
    }
    Ok(())
}
