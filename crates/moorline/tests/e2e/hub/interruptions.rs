//! No write that fails, goes unanswered or is the leader's last loses anything.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use sandbox::{Call, Fault, GitRepo, Proxy, Sandbox, eventually};
use serde_json::json;

use super::{DEPLOYMENT, GIT_REPO, HOME, LOCAL, SYSTEM, World, config_map, shows, start_hub, write_chart};

#[tokio::test]
async fn no_write_that_fails_or_is_the_leaders_last_loses_anything() -> Result<()> {
    let (sandbox, repo) = (Sandbox::start().await?, GitRepo::new()?);
    let proxy = sandbox.proxy().await?;
    let hub = start_hub(proxy.kubeconfig(), &[], "leading").await?;
    let world = World { hub, user: proxy.user().clone(), sandbox, git: repo.serve()?, repo };
    proxy.decide(stumble());
    a_bundle_comes_is_renamed_and_goes(&world, &proxy, "stumbling").await?;

    // Another shard applies, so that no release stays locked by a process that was killed.
    world.hub.kill();
    let shard = json!({ "metadata": { "labels": { "fleet.cattle.io/shard-ref": "applying" } } });
    world.apply("Cluster", LOCAL, "local", shard).await?;
    let _applying = start_hub(world.sandbox.kubeconfig(), &["--shard-id", "applying"], "leading").await?;
    let mut deaths = 0;
    tokio::select! {
        result = kill_after_each_write(&world, &proxy, &mut deaths) => result?,
        result = a_bundle_comes_is_renamed_and_goes(&world, &proxy, "dying") => result?,
    }
    ensure!(deaths >= 10, "the leader was killed only {deaths} times");
    Ok(())
}

async fn a_bundle_comes_is_renamed_and_goes(world: &World, proxy: &Proxy, name: &str) -> Result<()> {
    let commit = |dir: &str, value: &str| {
        write_chart(&world.repo, dir, &json!({ "helm": { "values": { "value": value } } }))?;
        world.repo.commit_files(&[(&format!("{dir}/templates/value.yaml"), &config_map(name, "{{ .Values.value }}"))])
    };
    let first = commit("old", "1")?;
    world.follow(LOCAL, name, json!({})).await?;
    patiently(async || world.ready_at(LOCAL, name, &first).await).await?;
    let uid = shows(&world.sandbox, "default", name, "1").await?;

    proxy.cut_open_watches();
    world.repo.remove("old")?;
    let second = commit("new", "2")?;
    patiently(async || world.ready_at(LOCAL, name, &second).await).await?;
    patiently(async || world.gone(DEPLOYMENT, HOME, &format!("{name}-old")).await).await?;
    assert_eq!(shows(&world.sandbox, "default", name, "2").await?, uid, "a renamed bundle keeps its objects");

    world.sandbox.delete(GIT_REPO, LOCAL, name).await?;
    patiently(async || world.gone(GIT_REPO, LOCAL, name).await).await?;
    patiently(async || world.gone(DEPLOYMENT, HOME, &format!("{name}-new")).await).await?;
    assert_eq!(world.sandbox.find("ConfigMap", "default", name).await?, None);
    world.repo.remove("new")
}

/// A step that takes a new process for each of its writes may outlast an ordinary wait.
async fn patiently<T>(wait: impl AsyncFn() -> Result<T>) -> Result<T> {
    sandbox::eventually_within(std::time::Duration::from_secs(300), "the step is through", || wait()).await
}

/// Whether a call is one of the hub's own writes, other than its heartbeat and Events.
fn is_hubs(call: &Call) -> bool {
    let deletes = call.path.contains("fleet.cattle.io") && call.method == "DELETE";
    (call.query.contains("moorline-hub") || deletes) && !call.path.contains("leases") && !call.path.contains("events")
}

/// Each of the hub's writes first fails, then takes effect without an answer. Every other watch finds its version
/// expired.
fn stumble() -> impl FnMut(&Call) -> Fault + Send {
    let mut tries = HashMap::<String, usize>::new();
    move |call| {
        let tries = tries.entry(format!("{} {}", call.method, call.path)).or_default();
        *tries += 1;
        match *tries % 4 {
            1 | 3 if call.path.contains("fleet.cattle.io") && call.is_watch() => Fault::Expire,
            1 if is_hubs(call) => Fault::Fail(500),
            2 if is_hubs(call) => Fault::DropReply,
            _ => Fault::Pass,
        }
    }
}

/// Lets each leader make one write, and kills it as it sends the next. It ends only in an error.
///
/// Every other leader writes status freely. Otherwise, saying that it has begun would be all that any leader did.
async fn kill_after_each_write(world: &World, proxy: &Proxy, deaths: &mut usize) -> Result<()> {
    let written = async || {
        let writes = world.user.writes().await?;
        anyhow::Ok(writes.iter().filter(|write| !["leases", "events"].contains(&&*write.resource)).count())
    };
    loop {
        // Its successor need not wait until the Leases run out.
        for lease in world.sandbox.list("Lease", SYSTEM).await? {
            world.sandbox.delete("Lease", SYSTEM, lease["metadata"]["name"].as_str().unwrap_or_default()).await.ok();
        }
        let (before, (doomed, mut second_write)) = (written().await?, tokio::sync::mpsc::unbounded_channel());
        let (mut has_written, spares_status) = (false, *deaths % 2 == 1);
        proxy.decide(move |call| {
            let counts = is_hubs(call) && !(spares_status && call.path.ends_with("/status"));
            if counts && std::mem::replace(&mut has_written, true) {
                doomed.send(()).ok();
                return Fault::Stall;
            }
            Fault::Pass
        });
        let leader = start_hub(proxy.kubeconfig(), &[], "listening").await?;
        second_write.recv().await.context("the proxy has stopped")?;
        eventually("the first write has landed", || async { (written().await? > before).then_some(()).context("no") })
            .await?;
        drop(leader);
        *deaths += 1;
    }
}
