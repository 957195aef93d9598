//! The audit log, the fault proxy, the CA injector and Helm.

use anyhow::{Context, Result, ensure};
use futures::{AsyncBufReadExt, StreamExt};
use sandbox::{Ca, ChartRepo, Fault, Run, Sandbox, Server, eventually, reply};
use serde_json::{Value, json};

async fn create(client: &kube::Client, ns: &str, name: &str) -> Result<Value> {
    let body = json!({"metadata": {"name": name}}).to_string().into_bytes();
    let request = http::Request::post(format!("/api/v1/namespaces/{ns}/configmaps"));
    Ok(client.request(request.header("content-type", "application/json").body(body)?).await?)
}

#[tokio::test]
async fn the_proxy_fails_or_drops_writes_and_the_audit_log_shows_which_arrived() -> Result<()> {
    let sb = Sandbox::shared().await?;
    let ns = sb.namespace("proxy").await?;
    let proxy = sb.proxy().await?;
    let client = proxy.client().await?;
    let mut faults = [Fault::Fail(500), Fault::DropReply].into_iter();
    proxy.decide(move |call| call.is_write().then(|| faults.next()).flatten().unwrap_or(Fault::Pass));

    assert!(create(&client, &ns, "failed").await.is_err());
    assert!(create(&client, &ns, "dropped").await.is_err());
    create(&client, &ns, "passed").await?;
    create(&sb.client().await?, &ns, "by-another").await?;

    let written: Vec<_> = proxy.user().writes().await?.into_iter().map(|write| (write.name, write.code)).collect();
    assert_eq!(written, [("dropped".to_owned(), 201), ("passed".to_owned(), 201)]);
    Ok(())
}

#[tokio::test]
async fn watches_pass_through_until_silenced_and_cut() -> Result<()> {
    let sb = Sandbox::shared().await?;
    let ns = sb.namespace("watch").await?;
    let proxy = sb.proxy().await?;
    let client = proxy.client().await?;
    let watch = || http::Request::get(format!("/api/v1/namespaces/{ns}/configmaps?watch=true")).body(Vec::new());
    let mut lines = Box::pin(client.request_stream(watch()?).await?.lines());
    create(&client, &ns, "heard").await?;
    while !lines.next().await.context("the watch ended")??.contains("heard") {}

    proxy.silence_open_watches();
    create(&client, &ns, "missed").await?;
    proxy.cut_open_watches();
    while let Ok(line) = lines.next().await.context("the watch ended without an error")? {
        assert!(!line.contains("missed"));
    }

    proxy.decide(|_| Fault::Expire);
    assert_eq!(client.request::<Value>(watch()?).await?["object"]["code"], 410);
    Ok(())
}

#[tokio::test]
async fn a_webhook_is_served_on_its_services_address_once_its_ca_is_injected() -> Result<()> {
    let sb = Sandbox::shared().await?;
    let ns = sb.namespace("webhook").await?;
    sb.apply(&format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: hook, namespace: {ns}}}, spec: {{ports: [{{port: 9443}}]}}}}"
    ))
    .await?;
    let webhook = json!({
        "name": "refuse.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
        "clientConfig": {"service": {"namespace": ns, "name": "hook", "port": 9443}},
    });
    let kind = "ValidatingWebhookConfiguration";
    let version = "admissionregistration.k8s.io/v1";
    sb.apply(
        &json!({"apiVersion": version, "kind": kind, "metadata": {"name": ns}, "webhooks": [webhook]}).to_string(),
    )
    .await?;

    let ca = Ca::new()?;
    let address = sb.get("svc", &ns, "hook").await?["spec"]["clusterIP"].as_str().context("no address")?.parse()?;
    let certificate = ca.issue(&[&format!("hook.{ns}.svc")])?;
    let server = Server::start_at(std::net::SocketAddr::new(address, 9443), Some(&certificate), |_| reply(500, ""))?;
    sb.inject_ca(kind, &ns, "injector", ca.pem()).await?;
    assert!(sb.get(kind, "", &ns).await?["metadata"]["managedFields"].to_string().contains("injector"));

    let client = sb.client().await?;
    eventually("the webhook is called", || async {
        create(&client, &ns, &sandbox::unique("probe")).await.ok();
        ensure!(!server.requests().is_empty(), "no call");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn both_helms_install_from_the_chart_repository() -> Result<()> {
    let sb = Sandbox::shared().await?;
    let ns = sb.namespace("helm").await?;
    let charts = ChartRepo::start()?;
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}}";
    charts.add("app", "1.0.0", &[("templates/map.yaml", template)])?;
    for (mut helm, name) in [(sb.helm(), "four"), (sb.helm3(), "three")] {
        helm.args(["install", name, "app", "--repo", charts.url(), "-n", &ns]);
        charts.server().stop();
        assert!(helm.run().await.is_err());
        charts.server().resume()?;
        helm.run().await?;
        sb.get("ConfigMap", &ns, name).await?;
    }
    Ok(())
}
