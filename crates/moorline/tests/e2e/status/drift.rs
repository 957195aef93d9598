//! What counts as drift, and what is said of it.

use anyhow::Result;
use sandbox::{Ca, Run, eventually};
use serde_json::{Value, json};

use super::{Site, assert_has, check, config_map, merged, object, web, webhook, widget_definition};

async fn deployed(options: &str, objects: &[Value]) -> Result<Site> {
    let site = Site::new().await?;
    site.write("app", options, objects)?;
    site.deploy(&["--wait"]).await?.success()?;
    Ok(site)
}

async fn edit(site: &Site, kind: &str, name: &str, patch: Value) -> Result<()> {
    site.sandbox.update(kind, &site.namespace, name, "alice", |it: &mut Value| json_patch::merge(it, &patch)).await?;
    Ok(())
}

#[tokio::test]
async fn a_changed_field_is_named_with_its_manager_and_time_and_the_next_deploy_restores_it() -> Result<()> {
    let site = deployed("", &[config_map("a", "git"), config_map("b", "git")]).await?;
    edit(&site, "ConfigMap", "a", json!({"data": {"added": "x"}})).await?;
    check(site.status("app").await?, "Ready", "")?;

    edit(&site, "ConfigMap", "a", json!({"data": {"key": "edited"}})).await?;
    site.sandbox.delete("ConfigMap", &site.namespace, "b").await?;
    let status = check(site.status("app").await?, "Modified", "/a: .data.key was changed by alice at 20")?;
    let field = &status["objects"][0]["drifted"][0];
    assert!(field["pointer"] == "/data/key" && field["manager"] == "alice" && field["time"].is_string(), "{field}");
    assert_eq!(status["objects"][1]["health"], "Missing");

    site.deploy(&[]).await?.success()?;
    assert_eq!(check(site.status("app").await?, "Ready", "")?["revision"], 1);
    Ok(())
}

#[tokio::test]
async fn a_removed_field_and_a_stripped_label_are_drift() -> Result<()> {
    let site = deployed("", &[config_map("a", "git")]).await?;
    let patch = json!({"data": null, "metadata": {"labels": {"objectset.rio.cattle.io/hash": null}}});
    edit(&site, "ConfigMap", "a", patch).await?;
    let status = check(site.status("app").await?, "Modified", ".data")?;
    assert_eq!(status["objects"][0]["health"], "Ready");
    Ok(())
}

#[tokio::test]
async fn a_secret_drifts_without_showing_either_value() -> Result<()> {
    let site = deployed("", &[object("v1", "Secret", "db", &json!({"stringData": {"password": "hunter2"}}))]).await?;
    edit(&site, "Secret", "db", json!({"stringData": {"password": "letmein"}})).await?;
    let status = check(site.status("app").await?, "Modified", ".data.password was changed by alice")?;
    let said = format!("{status}{}", site.why("app").await?);
    assert!(!["hunter2", "aHVudGVyMg", "letmein", "bGV0bWVpbg"].iter().any(|value| said.contains(value)), "{said}");
    Ok(())
}

#[tokio::test]
async fn compare_patches_hide_a_field_or_an_absence_and_one_bad_path_voids_nothing() -> Result<()> {
    let site = Site::new().await?;
    let entry = |name| {
        format!("  - apiVersion: v1\n    kind: ConfigMap\n    namespace: {}\n    name: {name}\n", site.namespace)
    };
    let options = format!(
        "diff:\n  comparePatches:\n{}    jsonPointers: [/data/key]\n{}    operations:\n    \
         - {{op: remove, path: /data/absent}}\n    - {{op: remove, path: /data/key}}\n{}    operations: [{{op: ignore}}]\n",
        entry("a"),
        entry("b"),
        entry("c")
    );
    site.write("app", &options, &["a", "b", "c", "d"].map(|name| config_map(name, "git")))?;
    site.deploy(&[]).await?.success()?;
    for name in ["a", "b"] {
        edit(&site, "ConfigMap", name, json!({"data": {"key": "edited"}})).await?;
    }
    site.sandbox.delete("ConfigMap", &site.namespace, "c").await?;
    check(site.status("app").await?, "Ready", "")?;
    edit(&site, "ConfigMap", "d", json!({"data": {"key": "edited"}})).await?;
    check(site.status("app").await?, "Modified", "/d: ").map(drop)
}

#[tokio::test]
async fn an_injected_certificate_is_not_drift_and_is_listed_with_its_holder() -> Result<()> {
    let (site, kind) = (Site::new().await?, "MutatingWebhookConfiguration");
    let mut configuration = webhook(kind, &site.namespace);
    configuration["webhooks"][0]["clientConfig"]["caBundle"] = json!("");
    site.write("app", "", &[configuration])?;
    site.deploy(&[]).await?.success()?;
    site.sandbox.inject_ca(kind, &site.namespace, "injector", Ca::new()?.pem()).await?;
    assert_eq!(check(site.status("app").await?, "Ready", "")?["objects"][0]["delegated"][0]["manager"], "injector");
    assert_has(&site.why("app").await?, &["caBundle to injector"]);

    site.write("app", "", &[webhook(kind, &site.namespace)])?;
    site.deploy(&[]).await?.success()?;
    let live = site.sandbox.get(kind, "", &site.namespace).await?;
    assert!(live["webhooks"][0]["clientConfig"]["caBundle"].is_string());
    check(site.status("app").await?, "Ready", "").map(drop)
}

#[tokio::test]
async fn scaling_by_hand_is_drift_and_by_an_autoscaler_is_not() -> Result<()> {
    let site = deployed("", &[merged(web("web"), &json!({"spec": {"replicas": 1}}))]).await?;
    site.sandbox.kubectl().args(["scale", "-n", &site.namespace, "deployment/web", "--replicas=2"]).run().await?;
    site.until("app", "Modified", ".spec.replicas was changed by kubectl").await?;

    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"spec": {"scaleTargetRef": target, "minReplicas": 3, "maxReplicas": 4}});
    site.apply(object("autoscaling/v2", "HorizontalPodAutoscaler", "web", &spec)).await?;
    assert_eq!(site.until("app", "Ready", "").await?["objects"][0]["delegated"][0]["path"], ".spec.replicas");
    Ok(())
}

#[tokio::test]
async fn an_adopted_custom_resource_is_ready() -> Result<()> {
    let site = Site::new().await?;
    let group = format!("{}.example.com", site.namespace);
    let widget = |size| object(&format!("{group}/v1"), "Widget", "w", &json!({"spec": {"size": size}}));
    site.sandbox.apply(&widget_definition(&group).to_string()).await?;
    eventually("the kind is served", || site.apply(widget(1))).await?;
    site.write("app", "helm:\n  takeOwnership: true\n", &[widget(2)])?;
    site.deploy(&[]).await?.success()?;
    assert_eq!(site.sandbox.get(&format!("widgets.{group}"), &site.namespace, "w").await?["spec"]["size"], 2);
    check(site.status("app").await?, "Ready", "").map(drop)
}
