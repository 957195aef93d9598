//! Replicas that share clusters and sources. Each has a user of its own, so the audit log shows who did what.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use sandbox::{Fault, Run, eventually};
use serde_json::json;

use super::{CLUSTER, SYSTEM, World, get, logs, shows, start_hub, terminate, write_chart};
use crate::support::Running;

const TEAMS: usize = 10;

/// Which user planned for each namespace, and which deployed to each cluster.
type Servers = BTreeMap<String, String>;

/// Fails unless these replicas serve all slots between them, in equal parts.
pub(crate) async fn share_evenly(replicas: impl IntoIterator<Item = &Running>) -> Result<()> {
    let mut pages = Vec::new();
    for replica in replicas {
        pages.push(get(replica, "/metrics").await?);
    }
    for gauge in ["moorline_namespace_slots ", "moorline_cluster_slots "] {
        let lines = pages.iter().flat_map(|page| page.lines().find_map(|line| line.strip_prefix(gauge)));
        let counts = lines.map(str::parse).collect::<Result<Vec<usize>, _>>()?;
        let is_even = counts.iter().all(|count| count.abs_diff(128 / pages.len()) <= 1);
        ensure!(is_even && counts.iter().sum::<usize>() == 128, "{gauge}{counts:?}");
    }
    Ok(())
}

/// Deploys a new value everywhere once the replicas have settled, and requires that nothing is served by two of them.
async fn deploy(world: &World, replicas: &[&Running], value: &str) -> Result<Servers> {
    eventually("the replicas share evenly", || share_evenly(replicas.iter().copied())).await?;
    let mark = world.sandbox.audit_mark()?;
    write_chart(&world.repo, "app", &json!({ "helm": { "values": { "value": value } } }))?;
    let commit = world.repo.commit("Change the value")?;
    for team in teams() {
        world.ready_at(&team, "app", &commit).await?;
        shows(&world.sandbox, &team, "app", value).await?;
        world.condition([CLUSTER, &team, "edge"], ["Ready", "True", ""]).await?;
    }
    let mut servers = Servers::new();
    for request in world.sandbox.requests_since(mark).await?.into_iter().filter(sandbox::Request::is_write) {
        let is_report = request.resource == "bundledeployments" && request.subresource == "status";
        if is_report || request.resource == "bundles" {
            let earlier = servers.insert(request.namespace.clone(), request.user.clone());
            ensure!(earlier.is_none_or(|user| user == request.user), "{} is served twice", request.namespace);
        }
    }
    assert_eq!(servers.len(), 2 * TEAMS, "{servers:#?}");
    Ok(servers)
}

fn teams() -> impl Iterator<Item = String> {
    (0..TEAMS).map(|number| format!("team{number}"))
}

/// The users who have lost something, and those who have gained something.
fn moves<'a>(before: &'a Servers, after: &'a Servers) -> (BTreeSet<&'a str>, BTreeSet<&'a str>) {
    before.values().zip(after.values()).filter(|(old, new)| old != new).map(|(old, new)| (&**old, &**new)).unzip()
}

#[tokio::test]
async fn a_replica_that_comes_or_goes_moves_only_its_own_part() -> Result<()> {
    let world = World::start().await?;
    for team in teams() {
        world.sandbox.kubectl().args(["create", "namespace", &team]).run().await?;
        world.enrol(&team, "edge", world.sandbox.kubeconfig(), json!({})).await?;
        world.follow(&team, "app", json!({ "targets": [{ "clusterName": "edge" }], "targetNamespace": team })).await?;
    }
    let (second_user, third_user) = (world.sandbox.user("second").await?, world.sandbox.user("third").await?);
    let second = start_hub(second_user.kubeconfig(), &[], "standing by").await?;
    let two = deploy(&world, &[&world.hub, &second], "two").await?;
    assert_eq!(BTreeSet::from_iter(two.values()).len(), 2);

    let third = start_hub(third_user.kubeconfig(), &[], "standing by").await?;
    let three = deploy(&world, &[&world.hub, &second, &third], "three").await?;
    assert_eq!(moves(&two, &three).1, [third_user.name()].into());
    let mut exported = 0;
    for replica in [&world.hub, &second, &third] {
        exported += get(replica, "/metrics").await?.matches("\nfleet_gitrepo_ready_clusters{").count();
    }
    assert_eq!(exported, TEAMS);

    // Somebody tidies up. The replicas write their Leases again, and nothing moves.
    let delete =
        ["delete", "--wait=false", "--namespace", SYSTEM, "leases", "--field-selector=metadata.name!=moorline-hub"];
    world.sandbox.kubectl().args(delete).run().await?;
    assert_eq!(deploy(&world, &[&world.hub, &second, &third], "tidied").await?, three);

    world.hub.kill();
    let killed = deploy(&world, &[&second, &third], "killed").await?;
    assert_eq!(moves(&three, &killed).0, [world.user.name()].into());

    terminate(&second).await?;
    let alone = deploy(&world, &[&third], "alone").await?;
    ensure!(alone.values().all(|user| user == third_user.name()), "{alone:#?}");
    Ok(())
}

#[tokio::test]
async fn a_replica_that_cannot_renew_its_lease_stops_before_another_starts() -> Result<()> {
    let world = World::start().await?;
    let route = world.sandbox.proxy().await?;
    let cut_off = start_hub(route.kubeconfig(), &[], "standing by").await?;
    eventually("the replicas share evenly", || share_evenly([&world.hub, &cut_off])).await?;

    route.decide(|call| if call.path.contains("/leases") { Fault::Stall } else { Fault::Pass });
    eventually("the first serves everything", || share_evenly([&world.hub])).await?;
    cut_off.log().contains("stepping down").then_some(()).context(cut_off.log_tail())?;
    ensure!(get(&cut_off, "/metrics").await?.contains("\nmoorline_cluster_slots 0\n"));

    route.decide(|_| Fault::Pass);
    eventually("it has its share again", || share_evenly([&world.hub, &cut_off])).await?;
    terminate(&world.hub).await?;
    logs(&cut_off, "leading").await
}
