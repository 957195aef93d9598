//! What a render sees of the cluster, and when there is one at all.

use anyhow::Result;
use sandbox::eventually;
use serde_json::json;

use super::{Site, assert_has, config_map, definition, in_namespace, one_error, showing, tenant, values_secret};

#[tokio::test]
async fn only_a_new_input_or_force_renders_again() -> Result<()> {
    let site = Site::new().await?;
    site.chart("app", "", &showing("password", "randAlphaNum 20"))?;
    site.deploy(&[]).await?.success()?;
    let first = site.value("password").await?;

    site.sandbox
        .update("ConfigMap", &site.namespace, "password", "someone", |it| it["data"]["key"] = json!("edited"))
        .await?;
    assert_has(&site.deploy(&[]).await?.success()?.stderr, &["restored .data.key", "someone"]);
    assert_eq!(site.value("password").await?, first);
    assert_eq!(site.revisions(&site.name("app")).await?, ["1 deployed"]);

    site.deploy(&["--force"]).await?.success()?;
    assert_ne!(site.value("password").await?, first);
    assert_eq!(site.revisions(&site.name("app")).await?, ["1 superseded", "2 deployed"]);
    Ok(())
}

#[tokio::test]
async fn a_chart_sees_the_real_cluster_and_its_own_release() -> Result<()> {
    let site = Site::new().await?;
    let group = format!("{}.example.com", site.namespace);
    site.sandbox.apply(&in_namespace(config_map("there", "found"), &site.namespace).to_string()).await?;
    let facts = format!(
        r#"list .Release.Revision .Release.IsUpgrade (.Capabilities.APIVersions.Has "{group}/v1/Gadget")
           (.Capabilities.APIVersions.Has "absent.example.com/v1") (lookup "v1" "ConfigMap" .Release.Namespace "there").data.key
           (lookup "v1" "ConfigMap" .Release.Namespace "absent") | join " ""#
    );
    site.chart(
        "app",
        "",
        &format!("{}---\n{}", showing("facts", &facts), showing("version", ".Capabilities.KubeVersion.Version")),
    )?;
    site.repo.write("app/crds/gadget.yaml", definition(&group).to_string())?;
    site.deploy(&[]).await?.success()?;
    assert_eq!(site.value("facts").await?, "1 false true false found map[]");
    assert_eq!(site.value("version").await?, site.sandbox.client().await?.apiserver_version().await?.git_version);
    site.deploy(&["--force"]).await?.success()?;
    assert_eq!(site.value("facts").await?, "2 true true false found map[]");
    Ok(())
}

#[tokio::test]
async fn values_from_the_cluster_win_and_are_part_of_the_input() -> Result<()> {
    let site = Site::new().await?;
    site.chart(
        "app",
        "helm: {values: {colour: red}, valuesFrom: [{secretKeyRef: {name: values}}]}",
        &showing("app", ".Values.colour"),
    )?;
    one_error(site.deploy(&[]).await?, &["valuesFrom", "Secret", "/values does not exist"])?;
    for colour in ["green", "blue"] {
        site.sandbox
            .apply(&in_namespace(values_secret("values", &format!("colour: {colour}")), &site.namespace).to_string())
            .await?;
        site.deploy(&[]).await?.success()?;
        assert_eq!(site.value("app").await?, colour);
    }
    Ok(())
}

#[tokio::test]
async fn a_service_account_bounds_writes_lookups_and_values() -> Result<()> {
    let site = Site::new().await?;
    let other = site.sandbox.namespace("private").await?;
    site.sandbox.apply(&in_namespace(values_secret("values", "colour: hidden"), &other).to_string()).await?;
    let deploy = async |options: &str, template: &str| {
        site.chart("app", &format!("serviceAccount: tenant\n{options}"), template)?;
        site.deploy(&["--agent-namespace", &site.namespace]).await
    };
    one_error(deploy("", &showing("app", "1")).await?, &["no ServiceAccount"])?;
    site.sandbox.apply(&tenant(&site.namespace, &site.namespace)).await?;
    eventually("the role takes effect", || async { deploy("", &showing("app", "1")).await?.success() }).await?;

    let refused = ["forbidden", ":tenant"];
    one_error(deploy("", &in_namespace(config_map("app", "2"), &other).to_string()).await?, &refused)?;
    one_error(deploy("", &showing("app", &format!(r#"lookup "v1" "Secret" "{other}" "values""#))).await?, &refused)?;
    let values_from = format!("helm: {{valuesFrom: [{{secretKeyRef: {{name: values, namespace: {other}}}}}]}}");
    one_error(deploy(&values_from, &showing("app", ".Values.colour")).await?, &refused)?;
    assert_eq!(site.value("app").await?, "1");
    Ok(())
}

#[tokio::test]
async fn compare_patches_and_field_rules_leave_a_field_to_the_cluster() -> Result<()> {
    let site = Site::new().await?;
    let options = "diff: {comparePatches: [{apiVersion: v1, kind: ConfigMap, name: patched, jsonPointers: [/data/key]}]}\n\
                   moorline: {fields: [{kind: ConfigMap, name: ruled, path: /data/key, owner: cluster}]}";
    let names = ["patched", "ruled", "plain"];
    site.bundle("app", options, &names.map(|name| config_map(name, "git")))?;
    site.deploy(&[]).await?.success()?;
    for name in names {
        site.sandbox
            .update("ConfigMap", &site.namespace, name, "operator", |it| it["data"]["key"] = json!("live"))
            .await?;
    }
    site.deploy(&[]).await?.success()?;
    assert_eq!(
        [site.value("patched").await?, site.value("ruled").await?, site.value("plain").await?],
        ["live", "live", "git"]
    );
    Ok(())
}

#[tokio::test]
async fn a_paused_bundle_is_left_as_it_is() -> Result<()> {
    let site = Site::new().await?;
    site.bundle("app", "", &[config_map("app", "1")])?;
    site.deploy(&[]).await?.success()?;
    site.bundle("app", "paused: true", &[config_map("app", "2")])?;
    assert_has(&site.deploy(&[]).await?.success()?.stdout, &["paused"]);
    assert_eq!(site.value("app").await?, "1");
    Ok(())
}
