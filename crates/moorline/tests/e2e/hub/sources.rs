//! Credentials, webhooks, shared polling, HelmOps and hand-written Bundles.

use anyhow::{Result, ensure};
use sandbox::{ChartRepo, eventually};
use serde_json::json;

use super::{BUNDLE, GIT_REPO, LOCAL, World, address, config_map, shows};

const APP: [&str; 3] = [GIT_REPO, LOCAL, "app"];

fn publish(charts: &ChartRepo, version: &str) -> Result<()> {
    charts.add("app", version, &[("templates/a.yaml", &config_map("{{ .Release.Name }}", "{{ .Chart.Version }}"))])
}

#[tokio::test]
async fn private_sources_webhooks_and_shared_polls() -> Result<()> {
    let (world, charts) = (World::start().await?, ChartRepo::start()?);
    publish(&charts, "1.0.0")?;
    let options = json!({ "helm": { "repo": charts.url(), "chart": "app" } });
    let commit = world.repo.commit_files(&[("chart/fleet.yaml", &options.to_string())])?;
    world.follow(LOCAL, "app", json!({ "repo": format!("file://{}", world.repo.path().display()) })).await?;
    world.condition(APP, ["GitPolling", "False", "disk is not allowed"]).await?;

    world.git.require_basic_auth("git", "git-password");
    charts.server().require_basic_auth("helm", "helm-password");
    let private = json!({ "helmSecretName": "charts", "helmRepoURLRegex": charts.url() });
    world.follow(LOCAL, "app", private.clone()).await?;
    world.condition(APP, ["Accepted", "False", "fleet-local/charts, which does not exist"]).await?;
    world.secret(LOCAL, "charts", json!({ "username": "helm", "password": "helm-password" })).await?;
    world.condition(APP, ["GitPolling", "False", ""]).await?;
    world.secret(LOCAL, "gitcredential", json!({ "username": "git", "password": "git-password" })).await?;
    world.ready_at(LOCAL, "app", &commit).await?;
    shows(&world.sandbox, "default", "app-chart", "1.0.0").await?;

    // What one namespace has fetched does not answer for another.
    world.follow("default", "app", json!({ "revision": commit })).await?;
    world.condition([GIT_REPO, "default", "app"], ["GitPolling", "False", ""]).await?;
    world.sandbox.delete(GIT_REPO, "default", "app").await?;
    ensure!(!world.hub.log().contains("-password"));

    world.follow(LOCAL, "app", json!({ "disablePolling": true, "webhookSecret": "hook", "paths": ["raw"] })).await?;
    a_signed_push_prompts_a_fetch(&world).await?;
    one_poll_serves_many(&world).await
}

async fn a_signed_push_prompts_a_fetch(world: &World) -> Result<()> {
    world.condition(APP, ["Ready", "False", "found no bundle"]).await?;
    world.secret(LOCAL, "hook", json!({ "gitlab": "token" })).await?;
    let commit = world.repo.commit_files(&[("raw/a.yaml", &config_map("raw", "pushed"))])?;
    let push = json!({ "ref": "refs/heads/master", "checkout_sha": commit, "project": { "web_url": world.git.url() } });
    let (client, url) = (reqwest::Client::builder().no_proxy().build()?, address(&world.hub)?);
    let post = |token: &str, body: String| {
        client.post(&url).header("x-gitlab-event", "Push Hook").header("x-gitlab-token", token).body(body).send()
    };
    assert_eq!(post("wrong", push.to_string()).await?.status(), 401);
    assert_eq!(post("token", "{".into()).await?.status(), 400);
    assert_eq!(post("token", " ".repeat((5 << 20) + 1)).await?.status(), 413);
    assert_eq!(world.sandbox.find("ConfigMap", "default", "raw").await?, None);
    assert_eq!(post("token", push.to_string()).await?.status(), 200);
    assert_eq!(world.ready_at(LOCAL, "app", &commit).await?["status"]["webhookCommit"], commit);
    shows(&world.sandbox, "default", "raw", "pushed").await.map(drop)
}

/// GitRepos that all share one look have no way to learn of a commit at different times, or to ask once each.
async fn one_poll_serves_many(world: &World) -> Result<()> {
    let names = ["a", "b", "c", "d", "e", "f"];
    let commit = |value: &str| {
        names.iter().try_for_each(|name| world.repo.write(&format!("{name}/a.yaml"), config_map(name, value)))?;
        world.repo.commit(value)
    };
    let first = commit("first")?;
    for name in names {
        world.follow(LOCAL, name, json!({ "paths": [name], "pollingInterval": "5s" })).await?;
    }
    for name in names {
        world.ready_at(LOCAL, name, &first).await?;
    }
    let looks = || world.git.requests().iter().filter(|request| request.contains("info/refs")).count();
    let (before, second) = (looks(), commit("second")?);
    eventually("all have the commit", || async {
        let repos = world.sandbox.list(GIT_REPO, LOCAL).await?;
        ensure!(repos.iter().filter(|repo| repo["status"]["commit"] == second).count() == names.len());
        Ok(())
    })
    .await?;
    ensure!(looks() - before < names.len(), "{} requests", looks() - before);
    Ok(())
}

#[tokio::test]
async fn helm_ops_and_hand_written_bundles() -> Result<()> {
    let (world, charts) = (World::start().await?, ChartRepo::start()?);
    charts.server().require_basic_auth("helm", "password");
    world.secret(LOCAL, "charts", json!({ "username": "helm", "password": "password" })).await?;
    publish(&charts, "1.0.0")?;
    for (name, interval) in [("moving", "1s"), ("pinned", "")] {
        let helm = json!({ "repo": charts.url(), "chart": "app", "version": "1.x" });
        let spec = json!({ "helm": helm, "helmSecretName": "charts", "pollingInterval": interval });
        world.apply("HelmOp", LOCAL, name, json!({ "spec": spec })).await?;
        shows(&world.sandbox, "default", name, "1.0.0").await?;
    }
    publish(&charts, "1.1.0")?;
    publish(&charts, "2.0.0")?;
    shows(&world.sandbox, "default", "moving", "1.1.0").await?;
    for (name, version) in [("moving", "1.1.0"), ("pinned", "1.0.0")] {
        eventually(&format!("{name} is ready at {version}"), || async {
            let op = world.condition(["helmops.fleet.cattle.io", LOCAL, name], ["Ready", "True", ""]).await?;
            ensure!(op["status"]["version"] == version, "{}", op["status"]);
            Ok(())
        })
        .await?;
    }
    let helm = json!({ "repo": charts.url(), "chart": "app", "version": "1.0.0" });
    let ahead = json!([{ "clusterName": "local", "helm": { "version": "3.0.0" } }]);
    world
        .apply(
            "HelmOp",
            LOCAL,
            "ahead",
            json!({ "spec": { "helm": helm, "helmSecretName": "charts", "targets": ahead } }),
        )
        .await?;
    world.condition(["helmops.fleet.cattle.io", LOCAL, "ahead"], ["Ready", "False", "3.0.0"]).await?;
    publish(&charts, "3.0.0")?;
    shows(&world.sandbox, "default", "ahead", "3.0.0").await?;
    world.sandbox.delete("helmops.fleet.cattle.io", LOCAL, "moving").await?;
    world.gone("ConfigMap", "default", "moving").await?;

    let resources = json!([{ "name": "a.yaml", "content": config_map("own", "by hand") }]);
    world.apply("Bundle", LOCAL, "own", json!({ "spec": { "resources": resources } })).await?;
    world.condition([BUNDLE, LOCAL, "own"], ["Ready", "True", ""]).await?;
    world.repo.commit_files(&[("a.yaml", &config_map("own", "from git"))])?;
    world.follow(LOCAL, "own", json!({})).await?;
    world
        .condition([GIT_REPO, LOCAL, "own"], ["Ready", "False", "Bundle own already exists and was written by hand"])
        .await?;
    world.sandbox.delete(GIT_REPO, LOCAL, "own").await?;
    world.gone(GIT_REPO, LOCAL, "own").await?;
    shows(&world.sandbox, "default", "own", "by hand").await?;
    world.sandbox.delete(BUNDLE, LOCAL, "own").await?;
    world.gone("ConfigMap", "default", "own").await
}
