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
    // Leases, probes and the renewal of watches follow the clock.
    writes.retain(|it| it.resource != "leases");
    reads.retain(|it| it.resource != "leases" && !it.resource.is_empty() && it.verb != "watch");
    // A deployment needs its files and values, and values that are already stored are read back.
    ensure!(reads.len() <= 4 * deployments + 2, "{reads:#?}");

    let (statuses, stored): (Vec<_>, Vec<_>) = writes.into_iter().partition(|it| it.subresource == "status");
    let is_deployment = |it: &Request| it.resource == "bundledeployments";
    let (orders, inputs): (Vec<_>, Vec<_>) = stored.into_iter().partition(|it| is_deployment(it) && it.code < 300);
    // Files and values, each Bundle's commit, a finalizer, and a few writes that are refused and made again.
    ensure!(inputs.len() <= deployments + 2 * bundles + BUNDLES + 1 + CLUSTERS, "{inputs:#?}");

    // A slow step is reported while it lasts, so the reports depend on the clock. Each change shows in three summaries.
    let (reports, summaries): (Vec<_>, Vec<_>) = statuses.into_iter().partition(is_deployment);
    ensure!(summaries.len() <= 3 * (orders.len() + reports.len()) + BUNDLES + CLUSTERS, "{summaries:#?}");
    Ok(orders)
}

async fn a_settled_hub_writes_only_heartbeats(world: &World) -> Result<()> {
    const MINUTE: u64 = 60;
    let (before, started) = (last_seen(world).await?, Instant::now());
    // A write that those times already show must be in the audit log before counting starts.
    world.polls(1).await?;
    let minute = async {
        while started.elapsed().as_secs() <= MINUTE {
            world.polls(1).await?;
        }
        Ok(())
    };
    let (mut writes, _) = cost(&world.user, minute).await?;
    for (name, after) in last_seen(world).await? {
        let is_beat = |it: &mut Request| it.resource == "clusters" && it.subresource == "status" && it.name == name;
        let (beats, seconds) = (writes.extract_if(.., is_beat).count(), after.abs_diff(before[&name]));
        ensure!(beats as u64 <= seconds / MINUTE, "{beats} writes moved the lastSeen of {name} by {seconds} seconds");
    }
    writes.retain(|it| it.resource != "leases" || it.namespace != super::SYSTEM);
    ensure!(writes.is_empty(), "a settled hub writes {writes:#?}");
    Ok(())
}

/// In seconds, by the Cluster's name.
async fn last_seen(world: &World) -> Result<BTreeMap<String, i64>> {
    let clusters = Api::<api::Cluster>::all(world.sandbox.client().await?).list(&ListParams::default()).await?;
    let seen = |it: &api::Cluster| Some((it.name_any(), it.status.agent.last_seen.as_ref()?.0.as_second()));
    clusters.iter().map(seen).collect::<Option<_>>().context("a cluster has never been seen")
}
