//! The chart, and the commands that carry it.

use anyhow::{Result, ensure};
use sandbox::{Run, Scratch, eventually};
use serde_json::{Value, json};

use super::{Fleet, IMAGE, SYSTEM, uid};
use crate::hub::{CRD, GIT_REPO, LOCAL};
use crate::notifications::{NOTIFIER, notifier};
use crate::support::Moorline;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/moorline");

pub(super) async fn the_hub_needed_no_more_rights_and_leaves_everything_running(fleet: &Fleet) -> Result<()> {
    let (hub, account) = (&fleet.world.sandbox, format!("system:serviceaccount:{SYSTEM}:moorline-hub"));
    notifier(&fleet.world, [LOCAL, "unset"], json!({}), json!({})).await?;
    fleet.world.condition([NOTIFIER, LOCAL, "unset"], ["Ready", "False", "the Secret has no key url"]).await?;
    let mut requests = hub.requests().await?;
    requests.retain(|request| request.user == account);
    ensure!(requests.iter().any(|request| request.resource == "bundledeployments"));
    let mut bindings =
        requests.iter().filter(|it| it.verb == "create" && it.resource == "rolebindings" && it.namespace == LOCAL);
    assert_eq!(bindings.find(|it| it.code == 404), None, "a binding came before its role");
    // That is also the answer to a write in a namespace that is being deleted.
    requests.retain(|request| {
        request.code == 403 && !(request.verb == "create" && request.namespace.starts_with("cluster-"))
    });
    assert_eq!(requests, []);
    for right in [
        "create pods",
        "list deployments",
        "delete customresourcedefinitions",
        "escalate clusterroles",
        "impersonate users",
    ] {
        let answer =
            hub.kubectl().args(["auth", "can-i", "-A", "--as", &account]).args(right.split(' ')).output().await?;
        assert_eq!(answer.stdout, b"no\n", "{right}");
    }

    let on_hub = || Moorline::on(hub.kubeconfig());
    on_hub().args(["install", "--no-wait"]).args(IMAGE).run().await?.success()?;
    let (uids, definition) = (fleet.uids().await?, uid(hub, [CRD, "", GIT_REPO]).await?);
    on_hub().args(["remove", "moorline-hub"]).run().await?.success()?;
    fleet.far.helm().args(["uninstall", "moorline-agent", "-n", SYSTEM]).run().await?;
    for (sandbox, name) in [(hub, "moorline-hub"), (&fleet.far, "moorline-agent")] {
        eventually("it is uninstalled", || async {
            ensure!(sandbox.find("Deployment", SYSTEM, name).await?.is_none());
            Ok(())
        })
        .await?;
    }
    assert_eq!((fleet.uids().await?, uid(hub, [CRD, "", GIT_REPO]).await?), (uids, definition));
    Ok(())
}

/// Every flag that the chart can give must be one that the command takes.
#[tokio::test]
async fn the_chart_starts_each_shard_and_the_agent_with_flags_that_exist() -> Result<()> {
    let mut names = Vec::new();
    for role in ["hub", "agent"] {
        let values = format!("role={role},image=moorline,clusterApi=true,apiServerURL=https://hub.example.com");
        let template = ["template", CHART, "--set", &values, "--set-json", r#"shards=["","east"]"#];
        let objects = yaml::parse_all(&Moorline::offline().args(template).run().await?.success()?.stdout)?;
        for deployment in objects.iter().filter(|object| object["kind"] == "Deployment") {
            let arguments =
                deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().into_iter().flatten();
            let command =
                Moorline::offline().args(arguments.filter_map(Value::as_str)).args(["--kubeconfig", "absent"]);
            let outcome = command.run().await?.failure()?;
            ensure!(outcome.stderr.contains("cannot read the kubeconfig"), "{outcome}");
            names.push(deployment["metadata"]["name"].clone());
        }
    }
    assert_eq!(names, ["moorline-hub", "moorline-hub-east", "moorline-agent"]);
    let version = &yaml::parse(&std::fs::read_to_string(format!("{CHART}/Chart.yaml"))?)?["appVersion"];
    assert_eq!(version, env!("CARGO_PKG_VERSION"));
    Ok(())
}

#[tokio::test]
async fn the_chart_sets_up_the_allocator_of_a_hub_and_an_agent_unless_values_do() -> Result<()> {
    let own = json!({ "name": "GLIBC_TUNABLES", "value": "glibc.malloc.tcache_count=3" });
    let default = json!({ "name": "GLIBC_TUNABLES", "value": "glibc.malloc.tcache_count=0" });
    for (role, given, expected) in [("hub", vec![], &default), ("agent", vec![], &default), ("hub", vec![&own], &own)] {
        let values = format!("role={role},image=moorline,apiServerURL=https://hub.example.com");
        let template = ["template", CHART, "--set", &values, "--set-json", &format!("env={}", json!(given))];
        let objects = yaml::parse_all(&Moorline::offline().args(template).run().await?.success()?.stdout)?;
        let containers = objects.iter().map(|object| &object["spec"]["template"]["spec"]["containers"][0]);
        let variables = containers.filter_map(|container| container["env"].as_array()).flatten();
        assert_eq!(Vec::from_iter(variables.filter(|it| it["name"] == "GLIBC_TUNABLES")), [expected], "{role}");
    }
    Ok(())
}

#[tokio::test]
async fn a_token_file_that_was_not_decoded_is_named_and_not_shown() -> Result<()> {
    let scratch = Scratch::new()?;
    let file = scratch.path().join("token");
    std::fs::write(&file, "dG9rZW46IGh1bnRlcjIK")?;
    let outcome = Moorline::offline().args(["join", "--no-install"]).arg(file).run().await?.failure()?;
    ensure!(outcome.stderr.contains("decoded from base64") && !outcome.stderr.contains("dG9r"), "{outcome}");
    Ok(())
}
