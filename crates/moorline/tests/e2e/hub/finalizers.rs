//! What is deleted takes with it what the hub's watches have not shown yet, such as the work of another replica.

use anyhow::{Context, Result};
use sandbox::{Call, Fault, GitRepo, Proxy, Sandbox, eventually};
use serde_json::json;

use super::{BUNDLE, GIT_REPO, LOCAL, World, config_map, logs, start_hub};

async fn start() -> Result<(World, Proxy)> {
    let (sandbox, repo) = (Sandbox::start().await?, GitRepo::new()?);
    let (route, user) = (sandbox.proxy().await?, sandbox.user("unused").await?);
    let hub = start_hub(route.kubeconfig(), &[], "leading").await?;
    let world = World { hub, sandbox, user, git: repo.serve()?, repo };
    // A hub that has just taken its namespaces reconciles nothing until it has listed Bundles again.
    world.follow(LOCAL, "empty", json!({ "paths": ["none"] })).await?;
    let has_finalizer = || async {
        let source = world.sandbox.get(GIT_REPO, LOCAL, "empty").await?;
        source["metadata"].get("finalizers").map(drop).context("no finalizer")
    };
    eventually("the hub is at work", has_finalizer).await?;
    Ok((world, route))
}

/// The hub hears no more of a resource, not even the answers to its own creates.
fn blind(route: &Proxy, resource: &'static str) {
    route.decide(move |call: &Call| match call.path.strip_suffix(resource) {
        Some(_) if call.method == "POST" => Fault::DropReply,
        Some("/apis/fleet.cattle.io/v1alpha1/") if !call.query.contains("labelSelector") => Fault::Fail(500),
        _ => Fault::Pass,
    });
    route.cut_open_watches();
}

#[tokio::test]
async fn a_deleted_repository_waits_for_a_bundle_that_the_hub_has_not_seen() -> Result<()> {
    let (world, route) = start().await?;
    blind(&route, "bundles");
    world.repo.commit_files(&[("a/fleet.yaml", ""), ("a/value.yaml", &config_map("a", "here"))])?;
    world.follow(LOCAL, "apps", json!({})).await?;
    eventually("the Bundle is made", || world.sandbox.get(BUNDLE, LOCAL, "apps-a")).await?;

    world.sandbox.delete(GIT_REPO, LOCAL, "apps").await?;
    logs(&world.hub, "see the latest Bundle objects").await?;
    route.decide(|_| Fault::Pass);
    world.gone(GIT_REPO, LOCAL, "apps").await?;
    world.gone(BUNDLE, LOCAL, "apps-a").await
}

#[tokio::test]
async fn a_deleted_bundle_waits_for_a_deployment_that_the_hub_has_not_seen() -> Result<()> {
    let (world, route) = start().await?;
    blind(&route, "bundledeployments");
    let resources = json!([{ "name": "value.yaml", "content": config_map("a", "here") }]);
    let spec = json!({ "resources": resources, "targets": [{ "clusterName": "local" }] });
    world.apply("Bundle", LOCAL, "by-hand", json!({ "spec": spec })).await?;
    eventually("it is deployed", || world.sandbox.get("ConfigMap", "default", "a")).await?;

    world.sandbox.delete(BUNDLE, LOCAL, "by-hand").await?;
    logs(&world.hub, "see the latest BundleDeployment objects").await?;
    route.decide(|_| Fault::Pass);
    world.gone(BUNDLE, LOCAL, "by-hand").await?;
    world.gone("ConfigMap", "default", "a").await
}
