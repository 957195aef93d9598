//! Leaders and standbys, shutdown, shards, logs and metrics.

use anyhow::{Result, ensure};
use sandbox::{ChartRepo, Fault, eventually};
use serde_json::{Value, json};

use super::{BUNDLE, CLUSTER, GIT_REPO, LOCAL, World, config_map, get, logs, shows, start_hub, terminate};
use crate::support::Moorline;

/// A hub has deployed version 1.0.0 of a chart for the range `1.x`, and 1.1.0 has come out since.
async fn behind_a_range() -> Result<(World, ChartRepo)> {
    let (world, charts) = (World::start().await?, ChartRepo::start()?);
    let publish =
        |version| charts.add("app", version, &[("templates/a.yaml", &config_map("app", "{{ .Chart.Version }}"))]);
    publish("1.0.0")?;
    let floating = json!({ "helm": { "repo": charts.url(), "chart": "app", "version": "1.x" } });
    let commit = world.repo.commit_files(&[("fleet.yaml", &floating.to_string())])?;
    world.follow(LOCAL, "app", json!({})).await?;
    world.ready_at(LOCAL, "app", &commit).await?;
    publish("1.1.0")?;
    Ok((world, charts))
}

#[tokio::test]
async fn a_new_hub_that_cannot_read_what_is_stored_moves_no_range_of_versions_on() -> Result<()> {
    let (world, _charts) = behind_a_range().await?;
    let contents = async || anyhow::Ok(world.sandbox.get(BUNDLE, LOCAL, "app").await?["spec"]["contentsId"].take());
    let before = contents().await?;
    terminate(&world.hub).await?;

    let route = world.sandbox.proxy().await?;
    route.decide(|call| if call.path.contains("/contents/") { Fault::Fail(500) } else { Fault::Pass });
    let next = start_hub(route.kubeconfig(), &[], "leading").await?;
    eventually("the scan has ended", || async {
        let log = next.log();
        ensure!(log.lines().any(|it| it.contains("object=GitRepo") && (it.contains("WARN") || it.contains("scanned"))));
        Ok(())
    })
    .await?;
    route.decide(|_| Fault::Pass);
    logs(&next, "scanned").await?;
    world.polls(2).await?;
    ensure!(before.is_string() && contents().await? == before);
    Ok(())
}

#[tokio::test]
async fn a_standby_takes_over_and_changes_nothing() -> Result<()> {
    let (world, _charts) = behind_a_range().await?;
    // A status that is still owed would be the standby's to write.
    for (kind, name) in [(BUNDLE, "app"), (CLUSTER, "local"), ("clustergroups.fleet.cattle.io", "default")] {
        eventually("every status is written", || async {
            let status = world.sandbox.get(kind, LOCAL, name).await?["status"].take();
            ensure!(status["summary"]["ready"] == 1 && status["display"].get("state").is_none(), "{status}");
            Ok(())
        })
        .await?;
    }

    let metrics = get(&world.hub, "/metrics").await?;
    for line in [
        "fleet_cluster_group_bundle_ready{name=\"default\",namespace=\"fleet-local\"} 1\n",
        "fleet_gitjob_duration_seconds_count{name=\"app\",namespace=\"fleet-local\"} 1\n",
    ] {
        ensure!(metrics.contains(line), "{metrics}");
    }
    let second = world.sandbox.user("standby").await?;
    let standby = start_hub(second.kubeconfig(), &["--log-format", "json"], "standing by").await?;
    assert_eq!([get(&standby, "/healthz").await?, get(&standby, "/readyz").await?], ["ok\n", "standing by\n"]);
    ensure!(get(&standby, "/metrics").await?.contains("\nmoorline_leader 0\n"));

    let leader = || async {
        anyhow::Ok(
            world.sandbox.get("Lease", "cattle-fleet-system", "moorline-hub").await?["spec"]["holderIdentity"].take(),
        )
    };
    let first_leader = leader().await?;
    terminate(&world.hub).await?;
    assert_ne!(leader().await?, first_leader, "the lease was not released");
    logs(&standby, "scanned").await?;
    world.polls(3).await?;
    let mut writes = second.writes().await?;
    writes.retain(|write| write.resource != "leases" && write.resource != "clusters");
    ensure!(writes.is_empty(), "a new leader wrote more than heartbeats: {writes:#?}");
    for line in standby.log().lines() {
        ensure!(serde_json::from_str::<Value>(line)?["message"].is_string(), "{line}");
    }

    // A leader that is killed releases nothing, and what it missed is not lost.
    standby.kill();
    world.sandbox.delete(BUNDLE, LOCAL, "app").await?;
    world.repo.commit_files(&[(".unrelated", "")])?;
    let _third = start_hub(second.kubeconfig(), &[], "standing by").await?;
    shows(&world.sandbox, "default", "app", "1.1.0").await?;

    shards_divide_the_work(&world).await
}

async fn shards_divide_the_work(world: &World) -> Result<()> {
    let commit = world.repo.commit_files(&[("east/a.yaml", &config_map("east", "1"))])?;
    let metadata = json!({ "labels": { "fleet.cattle.io/shard-ref": "east" } });
    world
        .apply(
            "GitRepo",
            LOCAL,
            "east",
            json!({ "metadata": metadata, "spec": { "repo": world.git.url(), "paths": ["east"] } }),
        )
        .await?;
    world.ready_at(LOCAL, "app", &commit).await?;
    assert_eq!(world.sandbox.get(GIT_REPO, LOCAL, "east").await?["status"], Value::Null);
    let _east = start_hub(world.user.kubeconfig(), &["--shard-id", "east"], "leading").await?;
    world.ready_at(LOCAL, "east", &commit).await?;
    eventually("the cluster counts both shards' bundles", || async {
        let cluster = world.sandbox.get(super::CLUSTER, LOCAL, "local").await?;
        ensure!(cluster["status"]["display"]["readyBundles"] == "2/2", "{cluster}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_unreachable_cluster_is_one_clear_error() -> Result<()> {
    let (scratch, server) = (sandbox::Scratch::new()?, sandbox::Server::start(|_| sandbox::reply(200, ""))?);
    server.stop();
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{ "name": "a", "context": { "cluster": "a" } }],
        "clusters": [{ "name": "a", "cluster": { "server": server.url() } }],
    });
    let path = scratch.path().join("kubeconfig");
    std::fs::write(&path, kubeconfig.to_string())?;
    let outcome = Moorline::on(&path).arg("hub").run().await?.failure()?;
    ensure!(outcome.stderr.contains(&format!("error: cannot reach the cluster at {}", server.url())), "{outcome}");
    Ok(())
}
