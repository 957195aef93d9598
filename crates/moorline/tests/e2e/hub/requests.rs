//! What work costs an API server. The benchmarks time the same at scale, but only these counts are free of the clock.

use std::time::Instant;

use anyhow::{Result, ensure};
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
    // Agents' reports are left out, since their number depends on how fast each step is.
    let orders = |writes: Vec<Request>| {
        Vec::from_iter(writes.into_iter().filter(|it| it.resource == "bundledeployments" && it.subresource.is_empty()))
    };
    world.sandbox.kubectl().args(["create", "namespace", TEAM]).run().await?;
    for name in &clusters {
        world.enrol(TEAM, name, world.sandbox.kubeconfig(), json!({})).await?;
        world.condition([super::CLUSTER, TEAM, name], ["Connected", "True", ""]).await?;
    }
    (0..BUNDLES).try_for_each(|number| write(number, "first"))?;
    let mut made = orders(cost(&world.user, deploy()).await?.0);
    made.retain(|it| it.code < 300);
    // One that meets a passing failure is also told that its commit is complete.
    ensure!((BUNDLES * CLUSTERS..=(BUNDLES + 1) * CLUSTERS).contains(&made.len()), "{made:#?}");

    write(0, "second")?;
    let mut changed = orders(cost(&world.user, deploy()).await?.0);
    changed.retain(|it| it.code < 300);
    ensure!(changed.len() == CLUSTERS && changed.iter().all(|it| it.name == "apps-app0"), "{changed:#?}");
    Ok(())
}

async fn a_settled_hub_writes_only_heartbeats(world: &World) -> Result<()> {
    let started = Instant::now();
    let minute = async {
        while started.elapsed() < api::Cluster::HEARTBEAT.unsigned_abs() {
            world.polls(1).await?;
        }
        Ok(())
    };
    let (mut writes, _) = cost(&world.user, minute).await?;
    // The hub's own cluster is one more.
    let most = (1 + started.elapsed().as_secs() as usize / 60) * (CLUSTERS + 1);
    let beats = writes.extract_if(.., |it| it.resource == "clusters" && it.subresource == "status").count();
    ensure!(beats <= most, "{beats} writes of Clusters");
    writes.retain(|it| it.resource != "leases" || it.namespace != super::SYSTEM);
    ensure!(writes.is_empty(), "a settled hub writes {writes:#?}");
    Ok(())
}
