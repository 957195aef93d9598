//! What an agent's credentials, and a registration token, are good for.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Fleet, issue_token, kubeconfig_with};
use crate::hub::{CLUSTER, DEPLOYMENT, LOCAL};

const FLEET: &str = "/apis/fleet.cattle.io/v1alpha1";

/// Asks the hub's API server for each path with this token, and requires each status.
async fn answers(fleet: &Fleet, token: &Value, expected: &[(&str, String, u16)]) -> Result<()> {
    let file = kube::config::Kubeconfig::read_from(kubeconfig_with(
        &fleet.world.sandbox,
        token.as_str().context("no token")?,
    )?)?;
    let client = kube::Client::try_from(kube::Config::from_custom_kubeconfig(file, &Default::default()).await?)?;
    for (method, path, code) in expected {
        let request = http::Request::builder().method(*method).uri(path).body(Vec::new())?;
        let answer = match client.request_text(request).await {
            Err(kube::Error::Api(status)) => status.code,
            other => other.map(|_| 200)?,
        };
        ensure!(answer == *code, "{method} {path} gave {answer}");
    }
    Ok(())
}

/// The paths of a cluster's deployment, its values and its files.
async fn paths(fleet: &Fleet, cluster: &str) -> Result<[String; 3]> {
    let cluster = fleet.world.sandbox.get(CLUSTER, LOCAL, cluster).await?;
    let home = cluster["status"]["namespace"].as_str().context("no namespace")?;
    let api::BundleDeployment { spec, .. } =
        serde_json::from_value(fleet.world.sandbox.get(DEPLOYMENT, home, "app-web").await?)?;
    Ok([
        format!("{FLEET}/namespaces/{home}/bundledeployments/app-web"),
        format!("/api/v1/namespaces/{home}/secrets/{}", api::store::secret_name(&spec.values_hash)),
        format!("{FLEET}/contents/{}", spec.content_name()),
    ])
}

pub(super) async fn an_agent_reads_only_what_is_its_own(fleet: &Fleet) -> Result<()> {
    let ([deployment, values, files], [other_deployment, other_values, _]) =
        (paths(fleet, &fleet.name).await?, paths(fleet, "edge").await?);
    let (grant, home, name) = (fleet.grant().await?, &fleet.home, fleet.registration().await?);
    let registration = format!("{FLEET}/namespaces/{LOCAL}/clusterregistrations/{name}");
    let expected = [
        ("GET", deployment.clone(), 200),
        ("GET", values.clone(), 200),
        ("GET", files, 200),
        ("GET", format!("/api/v1/namespaces/{LOCAL}/secrets/shared"), 200),
        ("GET", other_deployment, 403),
        ("GET", other_values, 403),
        ("GET", format!("/api/v1/namespaces/{LOCAL}/secrets/edge"), 403),
        ("GET", format!("/api/v1/namespaces/{LOCAL}/secrets"), 403),
        ("GET", format!("/api/v1/namespaces/{home}/secrets"), 403),
        ("GET", format!("{FLEET}/contents"), 403),
        ("GET", format!("{FLEET}/bundledeployments"), 403),
        ("GET", format!("{FLEET}/namespaces/{LOCAL}/bundles/app-web"), 403),
        ("PATCH", deployment, 403),
        ("PATCH", format!("{FLEET}/namespaces/{LOCAL}/clusters/{}", fleet.name), 403),
        ("PATCH", registration.clone(), 403),
        ("POST", format!("/api/v1/namespaces/{home}/serviceaccounts/{name}/token"), 403),
    ];
    answers(fleet, &grant["token"], &expected).await?;
    answers(fleet, &grant["spare"], &[("GET", registration, 200), ("GET", values, 403)]).await
}

pub(super) async fn a_token_gives_nothing_of_an_existing_cluster(fleet: &Fleet) -> Result<()> {
    let (world, name) = (&fleet.world, fleet.registration().await?);
    // The Secret `edge` holds a kubeconfig, which a token of that name must leave alone.
    let kubeconfig = world.sandbox.get("Secret", LOCAL, "edge").await?;
    let file = issue_token(world, "edge", "0s").await?;
    assert_eq!(world.sandbox.get("Secret", LOCAL, "edge").await?, kubeconfig);

    let registrations = format!("{FLEET}/namespaces/{LOCAL}/clusterregistrations");
    let [_, values, files] = paths(fleet, &fleet.name).await?;
    let expected = [
        ("GET", format!("{registrations}/{name}"), 200),
        ("PATCH", format!("{registrations}/{name}"), 403),
        ("DELETE", format!("{registrations}/{name}"), 403),
        ("GET", registrations, 403),
        ("GET", values, 403),
        ("GET", files, 403),
    ];
    answers(fleet, &yaml::parse(&std::fs::read_to_string(&file)?)?["token"], &expected).await?;
    let readable = world.sandbox.get(super::REGISTRATION, LOCAL, &name).await?;
    let api::ByteString(sealed) =
        serde_json::from_value(readable["metadata"]["annotations"]["moorline.dev/grant"].clone())?;
    let token = fleet.grant().await?["token"].as_str().context("no token")?.to_owned();
    ensure!(!readable.to_string().contains(&token) && !String::from_utf8_lossy(&sealed).contains(&token));

    let before = world.sandbox.get(CLUSTER, LOCAL, &fleet.name).await?;
    let (client_id, namespace) =
        (before["spec"]["clientID"].as_str().context("no id")?, fleet.edge.namespace("join").await?);
    let refused = fleet.join_from_edge(&namespace, &file, &["--client-id", client_id]).await?.failure()?;
    ensure!(refused.stderr.contains("belongs to another agent"), "{refused}");
    let after = world.sandbox.get(CLUSTER, LOCAL, &fleet.name).await?;
    assert_eq!(after["metadata"]["annotations"], before["metadata"]["annotations"]);

    // A Cluster that was prepared for it is another matter, and it may try again.
    world.apply("Cluster", LOCAL, "prepared", json!({ "spec": { "clientID": "invited", "paused": true } })).await?;
    let joined = fleet.join_from_edge(&namespace, &file, &["--client-id", "invited"]).await?.success()?;
    assert_eq!(joined.stdout, "joined as the Cluster fleet-local/prepared\n");
    world.sandbox.delete(CLUSTER, LOCAL, "prepared").await
}
