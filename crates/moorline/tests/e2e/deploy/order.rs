//! Bundles that need each other.

use anyhow::{Result, ensure};
use sandbox::{Behaviour, Pods, eventually};

use super::{Site, config_map, definition, gadget, job, one_error, showing, values_secret};

fn after(site: &Site, dir: &str) -> String {
    format!("dependsOn: [{{name: {}}}]", site.name(dir))
}

#[tokio::test]
async fn a_dependent_waits_until_a_job_has_completed() -> Result<()> {
    let site = Site::new().await?;
    site.bundle("migrate", "", &[job("migrate")])?;
    site.bundle("app", &after(&site, "migrate"), &[config_map("app", "1")])?;
    site.bundle("free", "", &[config_map("free", "1")])?;
    site.sandbox.node().set(Pods::in_namespace(&site.namespace), Behaviour::Initializing);
    let running = site.on_repo("deploy", &[]).spawn()?;
    let waits = || async {
        let log = running.log();
        ensure!(log.contains(&format!("waiting for bundle {}: ", site.name("migrate"))), "{log}");
        site.value("free").await
    };
    eventually("the dependent waits, and the other does not", waits).await?;
    assert!(!site.has("ConfigMap", "app").await?);

    site.sandbox.node().set(Pods::in_namespace(&site.namespace), Behaviour::Run);
    eventually("the dependent is deployed", || site.value("app")).await?;
    assert_eq!(site.get("Job", "migrate").await?["status"]["succeeded"], 1);
    Ok(())
}

#[tokio::test]
async fn a_dependent_is_rendered_against_what_its_dependency_made() -> Result<()> {
    let site = Site::new().await?;
    let group = format!("{}.example.com", site.namespace);
    site.bundle("base", "labels: {tier: base}", &[definition(&group), values_secret("values", "colour: green")])?;
    let options =
        "dependsOn: [{selector: {matchLabels: {tier: base}}}]\nhelm: {valuesFrom: [{secretKeyRef: {name: values}}]}";
    site.chart(
        "app",
        options,
        &showing("app", &format!(r#"list .Values.colour (.Capabilities.APIVersions.Has "{group}/v1")"#)),
    )?;
    site.deploy(&[]).await?.success()?;
    assert_eq!(site.value("app").await?, "[green true]");
    Ok(())
}

#[tokio::test]
async fn a_need_that_is_not_declared_is_met_by_trying_again() -> Result<()> {
    let site = Site::new().await?;
    let group = format!("{}.example.com", site.namespace);
    site.bundle("a-instance", "", &[gadget(&group, "one")])?;
    site.bundle("b-definition", "", &[definition(&group)])?;
    site.deploy(&[]).await?.success()?;
    assert!(site.has(&format!("gadgets.{group}"), "one").await?);
    Ok(())
}

#[tokio::test]
async fn a_dependency_may_come_from_an_earlier_run() -> Result<()> {
    let site = Site::new().await?;
    site.bundle("base", "", &[config_map("base", "1")])?;
    site.bundle("app", &after(&site, "base"), &[config_map("app", "1")])?;
    one_error(site.deploy(&["--path", "app"]).await?, &["dependsOn", &site.name("base"), "not deployed"])?;
    site.deploy(&["--path", "base"]).await?.success()?;
    site.deploy(&["--path", "app"]).await?.success()?;
    assert!(site.has("ConfigMap", "app").await? && site.has("ConfigMap", "base").await?);
    Ok(())
}

#[tokio::test]
async fn a_cycle_is_named_and_stops_only_its_members() -> Result<()> {
    let site = Site::new().await?;
    site.bundle("a", &after(&site, "b"), &[config_map("a", "1")])?;
    site.bundle("b", &after(&site, "a"), &[config_map("b", "1")])?;
    site.bundle("free", "", &[config_map("free", "1")])?;
    one_error(site.deploy(&[]).await?, &[&format!("{0} -> {1} -> {0}", site.name("a"), site.name("b"))])?;
    assert!(site.has("ConfigMap", "free").await? && !site.has("ConfigMap", "a").await?);
    Ok(())
}
