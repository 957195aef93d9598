//! Tokens that end, clusters that leave and return, and agents that are replaced.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sandbox::{Run, eventually, eventually_within};
use serde_json::json;

use super::{Fleet, REGISTRATION, SYSTEM, TOKEN, issue_token, run_pod, terminate};
use crate::hub::{CLUSTER, LOCAL, logs};
use crate::support::Moorline;

pub(super) async fn a_deleted_cluster_returns_only_with_a_new_token(fleet: &mut Fleet) -> Result<()> {
    let (world, uids) = (&fleet.world, fleet.uids().await?);
    let ended = issue_token(world, "ended", "1h").await?;
    world.apply("ClusterRegistrationToken", LOCAL, "ended", json!({ "spec": { "ttl": "1ms" } })).await?;
    world.gone(TOKEN, LOCAL, "ended").await?;
    world.gone("Secret", LOCAL, "ended").await?;

    let (name, role) = (fleet.registration().await?, format!("moorline-agent:{}", fleet.home));
    world.sandbox.delete(CLUSTER, LOCAL, &fleet.name).await?;
    world.gone("ServiceAccount", LOCAL, &name).await?;
    world.gone("ClusterRoleBinding", "", &role).await?;
    world.gone("Namespace", "", &fleet.home).await?;
    logs(&fleet.agent, "accepts none of this agent's credentials").await?;
    eventually_within(Duration::from_secs(120), "the request that posed as this cluster is deleted", || async {
        let requests = json!(world.sandbox.list(REGISTRATION, LOCAL).await?).to_string();
        ensure!(!requests.contains(&fleet.name), "{requests}");
        Ok(())
    })
    .await?;
    let rejected = fleet.join_from_edge(&fleet.namespace, &ended, &[]).await?.failure()?;
    ensure!(rejected.stderr.contains("does not accept the registration token"), "{rejected}");
    assert_eq!(world.sandbox.find(CLUSTER, LOCAL, &fleet.name).await?, None);

    // This time the agent enrols itself, from what Helm gives it.
    let mut helm = fleet.far.helm();
    helm.args([
        "upgrade",
        "moorline-agent",
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/moorline"),
        "-n",
        SYSTEM,
    ]);
    helm.args(["--reuse-values", "--set", "labels.site=far", "-f"]).arg(issue_token(world, "second", "1h").await?);
    helm.run().await?;
    world.condition(fleet.cluster(), ["Connected", "True", ""]).await?;
    fleet.deploys("five", &json!({})).await?;
    assert_eq!(fleet.uids().await?, uids);
    a_lost_key_is_replaced_on_an_administrators_word(fleet).await
}

async fn a_lost_key_is_replaced_on_an_administrators_word(fleet: &mut Fleet) -> Result<()> {
    let (world, old) = (&fleet.world, fleet.registration().await?);
    terminate(&fleet.agent).await?;
    fleet.far.delete("Secret", SYSTEM, "moorline-agent-identity").await?;
    let token = issue_token(world, "third", "1h").await?;
    let join = || Moorline::on(fleet.far.kubeconfig()).args(["join", "--no-install"]).arg(&token).run();
    let refused = join().await?.failure()?;
    let (_, advice) = refused.stderr.split_once("run on the hub: kubectl ").context(refused.to_string())?;
    world.sandbox.kubectl().args(advice.split_whitespace()).run().await?;
    eventually("the cluster has joined", || async { join().await?.success() }).await?;
    for namespace in [LOCAL, &fleet.home] {
        world.gone("ServiceAccount", namespace, &old).await?;
    }
    fleet.agent = run_pod(&fleet.far, "agent", "checked in").await?;
    Ok(())
}
