//! Mappings, restrictions, policies and schedules.

use anyhow::Result;
use serde_json::json;

use super::{CLUSTER, GIT_REPO, LOCAL, World, shows, write_chart};

/// An account that may do anything in the namespace `apps`, and nothing outside it.
const ACCOUNT: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: apps}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: cattle-fleet-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant, namespace: apps}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: tenant, namespace: cattle-fleet-system}]
";

#[tokio::test]
async fn a_tenant_deploys_only_where_when_and_as_whom_it_may() -> Result<()> {
    let world = World::start().await?;
    let tenant = &world.sandbox.namespace("tenant").await?;
    let app = [GIT_REPO, tenant, "app"];
    world.sandbox.apply(&format!("---{ACCOUNT}")).await?;
    let policy = json!({ "requireServiceAccount": true, "allowedServiceAccounts": ["tenant"] });
    world.apply("Policy", tenant, "accounts", policy).await?;
    let commit = |value: &str, customization| {
        let options = json!({ "defaultNamespace": "apps", "helm": { "values": { "value": value } }, "targetCustomizations": [customization] });
        write_chart(&world.repo, "web", &options)?;
        world.repo.commit(value)
    };
    let first = commit("1", json!({}))?;
    world.follow(tenant, "app", json!({})).await?;
    world.condition(app, ["Accepted", "False", "requires a serviceAccount"]).await?;
    world.apply("GitRepoRestriction", tenant, "defaults", json!({ "defaultServiceAccount": "tenant" })).await?;
    world.condition(app, ["Warning", "True", "the targets match no cluster"]).await?;

    let local = json!({ "matchLabels": { "kubernetes.io/metadata.name": LOCAL } });
    world
        .apply("BundleNamespaceMapping", tenant, "local", json!({ "bundleSelector": {}, "namespaceSelector": local }))
        .await?;
    world.ready_at(tenant, "app", &first).await?;
    shows(&world.sandbox, "apps", "web", "1").await?;

    commit("2", json!({ "clusterName": "local", "serviceAccount": "admin" }))?;
    world.condition(app, ["Ready", "False", "serviceAccount \"admin\" is not allowed"]).await?;
    commit("2", json!({ "clusterName": "local", "defaultNamespace": "default" }))?;
    world.condition(app, ["Ready", "False", "system:serviceaccount:cattle-fleet-system:tenant"]).await?;
    assert_eq!(world.sandbox.find("ConfigMap", "default", "web").await?, None);
    shows(&world.sandbox, "apps", "web", "1").await?;
    world.ready_at(tenant, "app", &commit("3", json!({}))?).await?;

    let window = |cron: &str| json!({ "spec": { "schedule": cron, "duration": "2h", "targets": { "clusters": [{ "clusterName": "local" }] } } });
    world.apply("Schedule", LOCAL, "window", window("0 0 0 1 1 ? 2099")).await?;
    let schedule = world.condition(["schedules.fleet.cattle.io", LOCAL, "window"], ["Ready", "True", ""]).await?;
    assert_eq!(schedule["status"]["nextStartTime"], "2099-01-01T00:00:00Z");
    let last = commit("4", json!({}))?;
    world.condition(app, ["Ready", "False", "waiting for its Schedule to open"]).await?;
    assert_eq!(world.sandbox.get(CLUSTER, LOCAL, "local").await?["status"]["scheduled"], true);
    shows(&world.sandbox, "apps", "web", "3").await?;
    world.apply("Schedule", LOCAL, "window", window("0 0 * * * ?")).await?;
    world.ready_at(tenant, "app", &last).await?;
    shows(&world.sandbox, "apps", "web", "4").await.map(drop)
}
