//! The simulated node, judged by the real controllers.

use anyhow::{Context, Result, ensure};
use sandbox::{Behaviour, Pods, Run, Sandbox, eventually};
use serde_json::{Value, json};

async fn apply(sb: &Sandbox, ns: &str, api_version: &str, kind: &str, spec: Value) -> Result<()> {
    let metadata = json!({"name": "app", "namespace": ns});
    sb.apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}).to_string()).await
}

/// Waits until the only object of a kind has `expected` at `pointer`.
async fn sees(sb: &Sandbox, ns: &str, kind: &str, pointer: &str, expected: impl Into<Value>) -> Result<()> {
    let expected = expected.into();
    eventually(&format!("{kind}{pointer} is {expected}"), || async {
        let object = sb.list(kind, ns).await?.pop().context("none")?;
        ensure!(object.pointer(pointer).unwrap_or(&Value::Null) == &expected, "{}", object["status"]);
        Ok(())
    })
    .await
}

async fn has_event(sb: &Sandbox, ns: &str, message: &str) -> Result<()> {
    let events = sb.list("Event", ns).await?;
    ensure!(events.iter().any(|event| event["message"] == message), "no event says {message}");
    Ok(())
}

#[tokio::test]
async fn a_deployment_follows_the_rules_while_its_pod_lives() -> Result<()> {
    let sb = Sandbox::shared().await?;
    let ns = sb.namespace("rules").await?;
    let pod = json!({"initContainers": [{"name": "init", "image": "setup"}], "containers": [{"name": "web", "image": "web:1"}]});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod});
    apply(sb, &ns, "apps/v1", "Deployment", json!({"selector": {"matchLabels": {"app": "web"}}, "template": template}))
        .await?;
    sees(sb, &ns, "Deployment", "/status/availableReplicas", 1).await?;
    sees(sb, &ns, "Pod", "/status/podIP", Value::Null).await?;

    let web = Pods::in_namespace(&ns).labelled("app", "web");
    sb.node().set(web.clone(), Behaviour::Unready);
    sees(sb, &ns, "Deployment", "/status/availableReplicas", Value::Null).await?;
    has_event(sb, &ns, "Readiness probe failed: HTTP probe failed with statuscode: 500").await?;
    sb.node().set(web.clone(), Behaviour::CrashLoop(3));
    sees(sb, &ns, "Pod", "/status/containerStatuses/0/lastState/terminated/exitCode", 3).await?;
    sb.node().set(web.clone().with_image("web:"), Behaviour::PullError);
    sees(sb, &ns, "Pod", "/status/containerStatuses/0/state/waiting/reason", "ImagePullBackOff").await?;
    sb.node().set(web.clone(), Behaviour::Initializing);
    sees(sb, &ns, "Pod", "/status/initContainerStatuses/0/ready", false).await?;
    sb.node().set(web, Behaviour::Run);
    sees(sb, &ns, "Deployment", "/status/availableReplicas", 1).await?;

    sb.delete("Deployment", &ns, "app").await?;
    eventually("the pod is gone", || async { sb.list("Pod", &ns).await?.is_empty().then_some(()).context("a pod") })
        .await
}

#[tokio::test]
async fn jobs_succeed_or_fail_with_a_log() -> Result<()> {
    let sb = Sandbox::shared().await?;
    let (good, bad) = (sb.namespace("good").await?, sb.namespace("bad").await?);
    sb.node().set(Pods::in_namespace(&bad), Behaviour::Exit(2));
    sb.node().set_log(Pods::in_namespace(&bad), "migrating\nno such table\n");
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "migrate", "image": "migrate"}]});
    for ns in [&good, &bad] {
        apply(sb, ns, "batch/v1", "Job", json!({"backoffLimit": 0, "template": {"spec": pod}})).await?;
    }
    sees(sb, &good, "Job", "/status/conditions/1/type", "Complete").await?;
    sees(sb, &bad, "Job", "/status/conditions/1/type", "Failed").await?;
    assert_eq!(sb.kubectl().args(["logs", "job/app", "--tail=1", "-n", &bad]).run().await?, "no such table\n");
    Ok(())
}

#[tokio::test]
async fn a_pod_waits_for_its_secret_and_config_map() -> Result<()> {
    let sb = Sandbox::shared().await?;
    let ns = sb.namespace("needs").await?;
    let env = json!([{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "login", "key": "token"}}}]);
    let volumes = json!([{"name": "settings", "configMap": {"name": "settings"}}]);
    apply(sb, &ns, "v1", "Pod", json!({"volumes": volumes, "containers": [{"name": "a", "image": "a", "env": env}]}))
        .await?;
    let waiting = "/status/containerStatuses/0/state/waiting";
    sees(sb, &ns, "Pod", &format!("{waiting}/reason"), "ContainerCreating").await?;
    has_event(sb, &ns, r#"MountVolume.SetUp failed for volume "settings" : configmap "settings" not found"#).await?;

    sb.kubectl().args(["create", "configmap", "settings", "-n", &ns]).run().await?;
    sees(sb, &ns, "Pod", &format!("{waiting}/message"), r#"secret "login" not found"#).await?;
    sb.kubectl().args(["create", "secret", "generic", "login", "--from-literal=token=x", "-n", &ns]).run().await?;
    sees(sb, &ns, "Pod", "/status/phase", "Running").await
}
