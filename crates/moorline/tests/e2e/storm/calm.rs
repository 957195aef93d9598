//! What must hold once the faults stop, with nobody's help.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, ensure};
use sandbox::{Request, eventually_within};
use serde_json::{Value, json};

use super::fleet::{Cluster, Fleet};
use super::history::{DEFINITION, History, SPARES};
use crate::hub::{BUNDLE, CLUSTER, CRD, DEPLOYMENT, GIT_REPO, LOCAL, condition};

/// Several deadlines and back-offs may have to run out one after another.
const HEALING: Duration = Duration::from_secs(400);
/// Longer than the hub takes to poll, to probe a cluster and to retry.
const QUIET: Duration = Duration::from_secs(12);

/// The objects that must never be replaced.
const KEPT: [(&str, &str, &str); 6] = [
    ("Service", "default", "relayed"),
    ("Namespace", "", "vault"),
    ("PersistentVolume", "", "data"),
    ("PersistentVolumeClaim", "default", "data"),
    (CRD, "", DEFINITION),
    ("Deployment", "default", "web"),
];

/// Waits until every cluster equals git and status says so.
pub(super) async fn converge(fleet: &Fleet, history: &History, commit: &str) -> Result<()> {
    eventually_within(HEALING, "the fleet has healed", || is_healed(fleet, history, commit)).await
}

/// As [`converge`], and until that has stayed so with no write but heartbeats.
pub(super) async fn settle(fleet: &Fleet, history: &History, commit: &str) -> Result<()> {
    eventually_within(HEALING, "the fleet has healed and writes have stopped", || async {
        is_healed(fleet, history, commit).await?;
        let marks = fleet.clusters.iter().map(|it| it.sandbox.audit_mark()).collect::<Result<Vec<_>>>()?;
        tokio::time::sleep(QUIET).await;
        for (cluster, mark) in fleet.clusters.iter().zip(marks) {
            let mut writes = cluster.sandbox.requests_since(mark).await?;
            writes.retain(|it| it.is_write() && !is_heartbeat(it));
            ensure!(writes.is_empty(), "still writing: {writes:#?}");
        }
        fleet.check_shares().await?;
        is_healed(fleet, history, commit).await
    })
    .await
}

pub(super) async fn identities(fleet: &Fleet) -> Result<BTreeMap<String, Value>> {
    let mut identities = BTreeMap::new();
    for cluster in &fleet.clusters {
        for (kind, namespace, name) in KEPT {
            let metadata = &cluster.sandbox.get(kind, namespace, name).await?["metadata"];
            let identity = json!([metadata["uid"], metadata["deletionTimestamp"]]);
            identities.insert(format!("{kind} {name} on {}", cluster.name), identity);
        }
    }
    for cluster in &fleet.clusters {
        for name in SPARES {
            let uid = cluster.sandbox.get("ConfigMap", "default", name).await?["metadata"]["uid"].take();
            identities.insert(format!("ConfigMap {name} on {}", cluster.name), uid);
        }
    }
    Ok(identities)
}

fn is_heartbeat(it: &Request) -> bool {
    (it.resource == "leases" && it.namespace != "default") || (it.resource == "clusters" && it.subresource == "status")
}

async fn is_healed(fleet: &Fleet, history: &History, commit: &str) -> Result<()> {
    let (hub, bundles, count) = (fleet.hub(), history.bundles(), fleet.clusters.len());
    let repo = hub.get(GIT_REPO, LOCAL, "storm").await?;
    let is_ready = repo["status"]["commit"] == commit && condition(&repo, "Ready")["status"] == "True";
    ensure!(is_ready, "the GitRepo is at {}: {:#}", repo["status"]["commit"], repo["status"]["conditions"]);
    let (ready, objects) = (bundles.len() * count, (history.config_maps("").len() + KEPT.len()) * count);
    let counts = ["/readyClusters", "/summary/ready", "/resourceCounts/ready"].map(|it| repo["status"].pointer(it));
    ensure!(json!(counts) == json!([count, ready, objects]), "the GitRepo counts {counts:?}");

    all_are_ready(&hub.list(BUNDLE, LOCAL).await?, &bundles)?;
    for cluster in &fleet.clusters {
        let object = hub.get(CLUSTER, LOCAL, cluster.name).await?;
        let notes = ["Orphaned", "Removing"].map(|which| condition(&object, which));
        ensure!(
            condition(&object, "Ready")["status"] == "True" && notes == [&Value::Null; 2],
            "{:#}",
            object["status"]
        );
        all_are_ready(&hub.list(DEPLOYMENT, &bundle::names::cluster_namespace(LOCAL, cluster.name)).await?, &bundles)?;
        equals_git(cluster, history).await?;
    }
    Ok(())
}

fn all_are_ready(objects: &[Value], bundles: &BTreeSet<String>) -> Result<()> {
    for object in objects {
        let is_ready = condition(object, "Ready")["status"] == "True" && condition(object, "Held").is_null();
        ensure!(is_ready, "{}: {:#}", object["metadata"], object["status"]["conditions"]);
    }
    let names: BTreeSet<_> = objects.iter().map(|object| text(&object["metadata"]["name"])).collect();
    ensure!(names == *bundles, "the hub has {names:?}, and git {bundles:?}");
    Ok(())
}

async fn equals_git(Cluster { name, sandbox, .. }: &Cluster, history: &History) -> Result<()> {
    let maps = sandbox.list("ConfigMap", "default").await?;
    let mut values: BTreeMap<_, _> =
        maps.iter().map(|map| (text(&map["metadata"]["name"]), text(&map["data"]["value"]))).collect();
    values.remove("kube-root-ca.crt");
    ensure!(values == history.config_maps(name), "{name} has {values:?}, and git {:?}", history.config_maps(name));

    for (kind, namespace, object, pointer, expected) in [
        ("Deployment", "default", "web", "/spec/template/spec/containers/0/image", history.image()),
        (CRD, "", DEFINITION, "/spec/versions/0/schema/openAPIV3Schema/description", history.description()),
        (
            "PersistentVolumeClaim",
            "default",
            "data",
            "/metadata/annotations/meta.helm.sh~1release-name",
            format!("storm-{}", history.holder()),
        ),
    ] {
        let live = sandbox.get(kind, namespace, object).await?.pointer(pointer).map(text).unwrap_or_default();
        ensure!(live == expected, "{kind} {object} on {name} has {live:?}, and git {expected:?}");
    }
    Ok(())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
