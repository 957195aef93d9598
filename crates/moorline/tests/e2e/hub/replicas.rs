//! Replicas that share clusters and sources. Each has a user of its own, so the audit log shows who did what.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sandbox::{Fault, Run, eventually};
use serde_json::json;

use super::{
    BUNDLE, CLUSTER, GIT_REPO, LOCAL, SYSTEM, World, config_map, get, logs, shows, start_hub, terminate, write_chart,
};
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

/// A replica has metrics for the GitRepos of its own namespaces only.
async fn exported_git_repos(replica: &Running) -> Result<usize> {
    Ok(get(replica, "/metrics").await?.matches("\nfleet_gitrepo_ready_clusters{").count())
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
        exported += exported_git_repos(replica).await?;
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

#[tokio::test]
async fn a_replica_whose_watch_is_behind_does_not_bring_a_deleted_repository_back() -> Result<()> {
    let world = World::start().await?;
    let commit = world.repo.commit_files(&[("a/fleet.yaml", ""), ("a/value.yaml", &config_map("a", "here"))])?;
    world.follow(LOCAL, "apps", json!({})).await?;
    world.ready_at(LOCAL, "apps", &commit).await?;
    terminate(&world.hub).await?;
    let routes = [world.sandbox.proxy().await?, world.sandbox.proxy().await?];
    let first = start_hub(routes[0].kubeconfig(), &[], "leading").await?;
    let second = start_hub(routes[1].kubeconfig(), &[], "standing by").await?;
    eventually("the replicas share evenly", || share_evenly([&first, &second])).await?;
    // Which of them has the namespace is a matter of chance.
    let (owner, behind, route) = eventually("one of them has the GitRepo", || async {
        match (exported_git_repos(&first).await?, exported_git_repos(&second).await?) {
            (1, 0) => Ok((&first, &second, &routes[1])),
            (0, 1) => Ok((&second, &first, &routes[0])),
            counts => bail!("they export {counts:?}"),
        }
    })
    .await?;
    route.decide(|call| if call.path.ends_with("/v1alpha1/gitrepos") { Fault::Fail(500) } else { Fault::Pass });
    route.cut_open_watches();
    world.sandbox.delete(GIT_REPO, LOCAL, "apps").await?;
    world.gone(GIT_REPO, LOCAL, "apps").await?;

    let waits = || behind.log().matches("timed out waiting to list GitRepo objects object=GitRepo").count();
    let before = waits();
    terminate(owner).await?;
    eventually("it waits for a list", || async { (waits() > before).then_some(()).context(behind.log_tail()) }).await?;
    ensure!(world.sandbox.list(BUNDLE, LOCAL).await?.is_empty());
    route.decide(|_| Fault::Pass);
    world.gone("ConfigMap", "default", "a").await
}

#[tokio::test]
async fn agents_that_start_together_queue_for_the_hub_and_its_leases_do_not() -> Result<()> {
    const AT_ONCE: usize = 32;
    let world = World::start().await?;
    terminate(&world.hub).await?;
    let clusters = Vec::from_iter((0..AT_ONCE + 4).map(|number| format!("c{number}")));
    for name in &clusters {
        world.enrol(LOCAL, name, world.sandbox.kubeconfig(), json!({})).await?;
    }
    let (route, stalled) = (world.sandbox.proxy().await?, Arc::new(AtomicUsize::new(0)));
    let count = stalled.clone();
    route.decide(move |call| {
        let is_an_agents_list = call.path.contains("/namespaces/") && call.path.ends_with("/bundledeployments");
        count.fetch_add(is_an_agents_list.into(), Ordering::Relaxed);
        if is_an_agents_list { Fault::Stall } else { Fault::Pass }
    });
    let hub = start_hub(route.kubeconfig(), &[], "leading").await?;
    // A cluster is probed after its agent has started.
    for name in &clusters {
        world.condition([CLUSTER, LOCAL, name], ["Connected", "True", ""]).await?;
    }
    let is_full = || async { (stalled.load(Ordering::Relaxed) >= AT_ONCE).then_some(()).context(hub.log_tail()) };
    eventually("as many as may ask have asked", is_full).await?;
    assert_eq!(stalled.load(Ordering::Relaxed), AT_ONCE);
    ensure!(!hub.log().contains("stepping down"), "{}", hub.log_tail());
    Ok(())
}

#[tokio::test]
async fn a_slow_api_server_costs_no_lease() -> Result<()> {
    let world = World::start().await?;
    terminate(&world.hub).await?;
    let (route, renewals) = (world.sandbox.proxy().await?, Arc::new(AtomicUsize::new(0)));
    let (hub, count) = (start_hub(route.kubeconfig(), &[], "leading").await?, renewals.clone());
    eventually("it serves everything", || share_evenly([&hub])).await?;
    route.decide(move |call| {
        count.fetch_add((call.is_write() && call.path.ends_with("/leases/moorline-hub")).into(), Ordering::Relaxed);
        if call.path.contains("/leases") { Fault::Delay(Duration::from_millis(1600)) } else { Fault::Pass }
    });
    let has_renewed = || async { (renewals.load(Ordering::Relaxed) > 4).then_some(()).context(hub.log_tail()) };
    eventually("it has renewed for longer than a Lease lasts", has_renewed).await?;
    ensure!(!hub.log().contains("stepping down"), "{}", hub.log_tail());
    share_evenly([&hub]).await
}
