//! The faults. None outlasts a few seconds, though a request that was stalled is never answered.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kube::api::{Api, Patch, PatchParams};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use sandbox::Fault;
use serde_json::{Value, json};

use super::fleet::Fleet;
use super::history::LASTING;
use crate::hub::{BUNDLE, CONTENT, DEPLOYMENT, LOCAL};

#[derive(Clone, Copy, Debug)]
enum Blow {
    Kill,
    Roll,
    RestartApiServer,
    StopGit,
    /// For a while, this happens to half of the requests that take one route.
    Spoil(Fault),
    SilenceWatches,
    CutWatches,
    Corrupt,
    Rewrite,
    RotateCa,
    Overload,
}

/// With how often each comes.
const BLOWS: [(Blow, u32); 15] = [
    (Blow::Kill, 4),
    (Blow::Roll, 3),
    (Blow::RestartApiServer, 3),
    (Blow::StopGit, 3),
    (Blow::Spoil(Fault::Fail(429)), 6),
    (Blow::Spoil(Fault::Fail(500)), 10),
    (Blow::Spoil(Fault::DropReply), 8),
    (Blow::Spoil(Fault::Stall), 4),
    (Blow::Spoil(Fault::Expire), 4),
    (Blow::SilenceWatches, 3),
    (Blow::CutWatches, 5),
    (Blow::Corrupt, 25),
    (Blow::Rewrite, 18),
    (Blow::RotateCa, 6),
    (Blow::Overload, 6),
];

/// Deals one fault and describes it; none if what it was aimed at is not there just now.
///
/// It has a generator of its own, so that a miss changes nothing about the faults that follow.
pub(super) async fn strike(fleet: &mut Fleet, seed: u64) -> Result<Option<String>> {
    let random = &mut StdRng::seed_from_u64(seed);
    let (blow, _) = *BLOWS.choose_weighted(random, |(_, weight)| *weight)?;
    let (cluster, route) =
        (random.random_range(0..fleet.clusters.len()), random.random_range(0..fleet.proxies().len()));
    let lasts = Duration::from_millis(random.random_range(500..3000));
    let (on_cluster, on_route) = (fleet.clusters[cluster].name.to_owned(), format!("route {route}"));
    let target = match blow {
        Blow::Kill => {
            let replica = random.random_range(0..fleet.replicas.len());
            fleet.replace(replica).await.map(|()| format!("replica {replica}"))?
        }
        Blow::Roll => {
            let replica = random.random_range(0..fleet.replicas.len());
            fleet.roll(replica).await.map(|()| format!("replica {replica}"))?
        }
        Blow::RestartApiServer => fleet.clusters[cluster].sandbox.restart_api_server().await.map(|()| on_cluster)?,
        Blow::StopGit => {
            fleet.git.stop();
            tokio::time::sleep(lasts).await;
            fleet.git.resume().map(|()| format!("for {lasts:?}"))?
        }
        Blow::Spoil(fault) => {
            let (until, mut random) = (Instant::now() + lasts, StdRng::from_rng(random));
            fleet.proxies()[route].decide(move |call| {
                let is_hit = Instant::now() < until && random.random() && (fault != Fault::Expire || call.is_watch());
                if is_hit { fault } else { Fault::Pass }
            });
            if fault == Fault::Expire {
                fleet.proxies()[route].cut_open_watches();
            }
            on_route
        }
        Blow::SilenceWatches => {
            fleet.proxies()[route].silence_open_watches();
            on_route
        }
        Blow::CutWatches => {
            fleet.proxies()[route].cut_open_watches();
            on_route
        }
        Blow::Overload => super::overload::strike(fleet.hub(), random, lasts).await?,
        Blow::Corrupt => return Ok(corrupt(fleet, cluster, random).await.ok()),
        Blow::Rewrite => return Ok(rewrite(fleet, cluster, random).await.ok()),
        Blow::RotateCa => fleet.clusters[cluster].rotate_ca().await.map(|()| on_cluster)?,
    };
    Ok(Some(format!("{blow:?} {target}")))
}

/// Damages something that the hub derives.
///
/// Bundles that come and go are spared: a deployment that vanishes as git drops it is, by design, never removed.
async fn corrupt(fleet: &Fleet, cluster: usize, random: &mut StdRng) -> Result<String> {
    let (hub, home) = (fleet.hub(), bundle::names::cluster_namespace(LOCAL, fleet.clusters[cluster].name));
    let name = format!("storm-{}", LASTING.choose(random).context("no bundles")?);
    let pointer = async |name: &str, label: &str| {
        let deployment = hub.get(DEPLOYMENT, &home, name).await?;
        deployment.pointer(label).and_then(Value::as_str).map(str::to_owned).context("it points at nothing")
    };
    let unlabel = json!({ "metadata": { "labels": null, "annotations": null } });
    let (kind, namespace, name, damage) = match random.random_range(0..5) {
        0 => (BUNDLE, LOCAL, name, json!({ "spec": { "targets": [{ "clusterName": "elsewhere" }] } })),
        1 => (DEPLOYMENT, &*home, name, json!({ "spec": { "deploymentID": "s-absent:0", "valuesHash": "0" } })),
        2 => {
            let content = pointer(&name, "/metadata/labels/fleet.cattle.io~1content-name").await?;
            (CONTENT, "", content, json!({ "content": "AAAA" }))
        }
        3 => ("Secret", &*home, format!("values-{}", pointer("storm-web", "/spec/valuesHash").await?), unlabel.clone()),
        _ => {
            let deployments = Api::<api::BundleDeployment>::namespaced(hub.client().await?, &home);
            let lie = json!({ "status": { "ready": false, "appliedDeploymentID": "s-absent:0", "resources": null } });
            deployments.patch_status(&name, &PatchParams::default(), &Patch::Merge(lie)).await?;
            return Ok(format!("Falsify the status of {home}/{name}"));
        }
    };
    let (verb, patch) = match random.random_range(0..3) {
        0 => return hub.delete(kind, namespace, &name).await.map(|()| format!("Delete {kind} {namespace}/{name}")),
        1 => ("Unlabel", unlabel),
        _ => ("Corrupt", damage),
    };
    hub.update(kind, namespace, &name, "vandal", |object| json_patch::merge(object, &patch)).await?;
    Ok(format!("{verb} {kind} {namespace}/{name}"))
}

/// Acts as a rival controller.
async fn rewrite(fleet: &Fleet, cluster: usize, random: &mut StdRng) -> Result<String> {
    let (sandbox, on) = (&fleet.clusters[cluster].sandbox, fleet.clusters[cluster].name);
    let name = ["web", "left", "right", "moving"].choose(random).context("no names")?;
    match random.random_range(0..4) {
        0 => sandbox.delete("ConfigMap", "default", name).await.map(|()| format!("Delete ConfigMap {name} on {on}")),
        1 => {
            let retag = |it: &mut Value| it["spec"]["template"]["spec"]["containers"][0]["image"] = json!("rival:1");
            let manager = format!("rival-{:x}", random.random::<u32>());
            sandbox.update("Deployment", "default", "web", &manager, retag).await?;
            Ok(format!("Rewrite the image on {on}"))
        }
        _ => {
            sandbox.update("ConfigMap", "default", name, "rival", |it| it["data"]["value"] = json!("rival")).await?;
            Ok(format!("Rewrite ConfigMap {name} on {on}"))
        }
    }
}
