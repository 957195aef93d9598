//! What work costs an API server. The benchmarks time the same at scale, but only these counts are free of the clock.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kube::api::{Api, ListParams, ResourceExt};
use sandbox::{Request, Run, User, eventually};
use serde_json::json;

use super::{LOCAL, World, config_map, start_hub, terminate, write_chart};
use crate::support::Moorline;

const TEAM: &str = "team";
const OBJECTS: usize = 40;
const BUNDLES: usize = 5;
const CLUSTERS: usize = 4;

#[tokio::test]
async fn an_install_a_change_a_fan_out_and_a_settled_minute_make_few_requests() -> Result<()> {
    let world = World::start().await?;
    a_deploy_writes_only_what_changes(&world).await?;
    a_hub_writes_only_the_deployments_that_change(&world).await?;
    a_settled_hub_writes_only_heartbeats(&world).await
}

#[tokio::test]
async fn an_agents_rights_are_issued_and_taken_over_without_reading_them() -> Result<()> {
    let world = World::start().await?;
    let register = async {
        let key = json!({ api::ClusterRegistration::AGENT_KEY: api::store::digest(b"far") });
        world.apply("Cluster", LOCAL, "far", json!({ "metadata": { "annotations": key }, "spec": {} })).await?;
        world.condition([super::CLUSTER, LOCAL, "far"], ["Connected", "False", ""]).await.map(drop)
    };
    let (writes, _) = cost(&world.user, register).await?;
    let is_right = |it: &&Request| it.resource.contains("role");
    assert_eq!(writes.iter().filter(is_right).filter(|it| it.code == 201).count(), 6, "{writes:#?}");

    terminate(&world.hub).await?;
    let next = world.sandbox.user("next").await?;
    let _hub = start_hub(next.kubeconfig(), &[], "leading").await?;
    let requests = eventually("the next hub has checked the credentials", || async {
        let requests = next.requests().await?;
        // The first reading is for the key, and the second comes after the rights.
        ensure!(requests.iter().filter(|it| it.verb == "get" && it.resource == "clusterregistrations").count() > 1);
        Ok(requests)
    });
    let requests = requests.await?;
    ensure!(requests.iter().filter(is_right).all(|it| ["list", "watch"].contains(&&*it.verb)), "{requests:#?}");
    Ok(())
}

/// The requests that a user makes during some work, as writes and reads.
async fn cost(user: &User, work: impl Future<Output = Result<()>>) -> Result<(Vec<Request>, Vec<Request>)> {
    let before = user.requests().await?.len();
    work.await?;
    Ok(user.requests().await?.split_off(before).into_iter().partition(Request::is_write))
}

async fn a_deploy_writes_only_what_changes(world: &World) -> Result<()> {
    let (repo, user) = (sandbox::GitRepo::new()?, world.sandbox.user("deployer").await?);
    let write = |number, value| repo.write(&format!("maps/{number}.yaml"), config_map(&format!("map{number}"), value));
    let deploy = async || {
        repo.commit("Change the maps")?;
        Moorline::on(user.kubeconfig()).arg("deploy").arg(repo.path()).run().await?.success().map(drop)
    };
    (0..OBJECTS).try_for_each(|number| write(number, "first"))?;
    let (writes, reads) = cost(&user, deploy()).await?;
    // Beside the objects, the release's record is written before them and after them.
    ensure!(writes.len() == OBJECTS + 2 && reads.len() <= OBJECTS + 15, "{writes:#?} {reads:#?}");

    write(0, "second")?;
    let (writes, reads) = cost(&user, deploy()).await?;
    ensure!(writes.len() == 4 && reads.len() <= 20, "{writes:#?} {reads:#?}");
    Ok(())
}

async fn a_hub_writes_only_the_deployments_that_change(world: &World) -> Result<()> {
    let clusters = Vec::from_iter((0..CLUSTERS).map(|number| format!("c{number}")));
    let places = Vec::from_iter(clusters.iter().map(|it| json!({ "clusterName": it, "defaultNamespace": it })));
    let write = |number, value| {
        let options = json!({ "helm": { "values": { "value": value } }, "targetCustomizations": places });
        write_chart(&world.repo, &format!("app{number}"), &options)
    };
    let deploy = async || {
        let commit = world.repo.commit("Change the apps")?;
        world.follow(TEAM, "apps", json!({ "targets": [{ "clusterSelector": {} }] })).await?;
        world.ready_at(TEAM, "apps", &commit).await?;
        world.polls(3).await
    };
    world.sandbox.kubectl().args(["create", "namespace", TEAM]).run().await?;
    for name in &clusters {
        world.enrol(TEAM, name, world.sandbox.kubeconfig(), json!({})).await?;
        world.condition([super::CLUSTER, TEAM, name], ["Connected", "True", ""]).await?;
    }
    (0..BUNDLES).try_for_each(|number| write(number, "first"))?;
    let made = orders_within_budget(cost(&world.user, deploy()).await?, BUNDLES)?;
    // One that meets a passing failure is also told that its commit is complete.
    ensure!((BUNDLES * CLUSTERS..=(BUNDLES + 1) * CLUSTERS).contains(&made.len()), "{made:#?}");

    write(0, "second")?;
    let changed = orders_within_budget(cost(&world.user, deploy()).await?, 1)?;
    ensure!(changed.len() == CLUSTERS && changed.iter().all(|it| it.name == "apps-app0"), "{changed:#?}");
    Ok(())
}

/// Checks the requests for a commit that changes this many bundles, and gives the writes of deployments that succeeded.
fn orders_within_budget((mut writes, mut reads): (Vec<Request>, Vec<Request>), bundles: usize) -> Result<Vec<Request>> {
    let deployments = bundles * CLUSTERS;
    // An Event is written for a passing failure only if that lasts.
    writes.retain(|it| !follows_the_clock(it) && it.resource != "events");
    reads.retain(|it| !follows_the_clock(it));
    let (statuses, mut stored): (Vec<_>, Vec<_>) = writes.into_iter().partition(|it| it.subresource == "status");

    // The bundles have the same values, so all but the first find them stored, and read them back.
    let refused = Vec::from_iter(stored.extract_if(.., |it| it.code >= 300));
    ensure!(refused.len() <= deployments + CLUSTERS, "{refused:#?}");
    // Each deployment reads its files and values, and some do so again after a passing failure.
    ensure!(reads.len() <= 3 * deployments + refused.len() + 2, "{reads:#?}");

    let is_deployment = |it: &Request| it.resource == "bundledeployments";
    let (orders, inputs): (Vec<_>, Vec<_>) = stored.into_iter().partition(is_deployment);
    // Files, values for the Bundles and for each cluster, each Bundle's commit and a finalizer, with two to spare.
    ensure!(inputs.len() <= bundles + (1 + CLUSTERS) + BUNDLES + 1 + 2, "{inputs:#?}");

    // One report is enough, but each slow step adds another. Each change shows in three summaries.
    let (reports, summaries): (Vec<_>, Vec<_>) = statuses.into_iter().partition(is_deployment);
    ensure!(reports.len() <= 5 * deployments, "{reports:#?}");
    ensure!(summaries.len() <= 3 * (orders.len() + reports.len()) + BUNDLES + CLUSTERS, "{summaries:#?}");
    Ok(orders)
}

/// The replicas' Leases, probes, and the renewal of watches.
fn follows_the_clock(request: &Request) -> bool {
    let is_lease = request.resource == "leases" && (request.namespace == super::SYSTEM || !request.is_write());
    is_lease || request.resource.is_empty() || request.verb == "watch"
}

async fn a_settled_hub_writes_only_heartbeats(world: &World) -> Result<()> {
    const MINUTE: u64 = 60;
    eventually("the Clusters' summaries have caught up", || async {
        let clusters = world.sandbox.list(super::CLUSTER, TEAM).await?;
        ensure!(clusters.iter().all(|it| it["status"]["summary"]["ready"] == BUNDLES), "{clusters:#?}");
        Ok(())
    })
    .await?;
    let (before, started) = (last_seen(world).await?, Instant::now());
    // A write that those times already show must be in the audit log before counting starts.
    world.polls(1).await?;
    let minute = async {
        while started.elapsed().as_secs() <= MINUTE {
            world.polls(1).await?;
        }
        Ok(())
    };
    let (mut writes, mut reads) = cost(&world.user, minute).await?;
    reads.retain(|it| !follows_the_clock(it));
    // A watch that expires is followed by a list.
    ensure!(reads.len() <= 25, "a settled hub reads {reads:#?}");
    for (name, after) in last_seen(world).await? {
        let is_beat = |it: &mut Request| it.resource == "clusters" && it.subresource == "status" && it.name == name;
        let (beats, seconds) = (writes.extract_if(.., is_beat).count(), after.abs_diff(before[&name]));
        ensure!(beats as u64 <= seconds / MINUTE, "{beats} writes moved the lastSeen of {name} by {seconds} seconds");
    }
    writes.retain(|it| !follows_the_clock(it));
    ensure!(writes.is_empty(), "a settled hub writes {writes:#?}");
    Ok(())
}

/// In seconds, by the Cluster's name.
async fn last_seen(world: &World) -> Result<BTreeMap<String, i64>> {
    let clusters = Api::<api::Cluster>::all(world.sandbox.client().await?).list(&ListParams::default()).await?;
    let seen = |it: &api::Cluster| Some((it.name_any(), it.status.agent.last_seen.as_ref()?.0.as_second()));
    clusters.iter().map(seen).collect::<Option<_>>().context("a cluster has never been seen")
}
