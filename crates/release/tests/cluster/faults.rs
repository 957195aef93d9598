//! Faults between the engine and the API server, and rivals for the lock.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use kubernetes::Client;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use release::{Action, Error};
use sandbox::{Fault, Proxy};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::rig::Rig;

const SEED: u64 = 0x6d6f_6f72;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Install,
    Upgrade,
    Removal,
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Fail(u16),
    LoseReply,
    /// The process dies as it sends the write, which the server may or may not get.
    Die {
        is_received: bool,
    },
}

/// Between them, the two manifests take every kind of write: create, change, detour, replace, delete and hook.
fn manifest(phase: Phase) -> Vec<String> {
    let hooks = config(&hook("hook", "pre-install,post-upgrade,pre-delete", 0, "hook-succeeded"), "");
    let binding = |role: &str| {
        let role = format!("roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {role}}}");
        object("rbac.authorization.k8s.io/v1", "RoleBinding", "web", &role)
    };
    match phase {
        Phase::Install => vec![
            hooks,
            config("changed", "a: one, b: one"),
            config("dropped", ""),
            claim("data"),
            binding("view"),
            deployment("replicas: 0", ""),
        ],
        _ => vec![
            hooks,
            config("changed", "a: two"),
            config("added", ""),
            binding("edit"),
            deployment("replicas: 0, strategy: {type: Recreate}", ""),
        ],
    }
}

async fn perform(rig: &Rig, phase: Phase) -> Result<(), Error> {
    match phase {
        Phase::Removal => rig.remove().await.map(drop),
        _ => rig.try_deploy(&manifest(phase).iter().map(String::as_str).collect::<Vec<_>>()).await.map(drop),
    }
}

/// Everything in the namespace that a release can leave behind, without what differs between namespaces.
async fn snapshot(rig: &Rig) -> Result<Value> {
    let mut objects = serde_json::Map::new();
    for kind in ["ConfigMap", "Secret", "PersistentVolumeClaim", "RoleBinding", "Deployment"] {
        for live in
            rig.sandbox.list(kind, &rig.ns).await?.into_iter().filter(|it| it["metadata"]["name"] != "kube-root-ca.crt")
        {
            let metadata = &live["metadata"];
            let entries = metadata["managedFields"].as_array().into_iter().flatten();
            let mut ours = BTreeSet::new();
            entries.filter(|it| it["manager"] == "moorline").for_each(|it| add_paths(&it["fieldsV1"], "", &mut ours));
            let content = match kind {
                "Secret" => json!([metadata["labels"]["status"], metadata["annotations"]["moorline.dev/locked"]]),
                _ => json!([live["data"], live["spec"], live["roleRef"], ours, metadata["deletionTimestamp"]]),
            };
            objects.insert(format!("{kind} {}", metadata["name"]), content);
        }
    }
    let held: Vec<_> = rig.open().await?.held().into_iter().map(|held| held.key.name).collect();
    Ok(json!({ "objects": objects, "held": held }))
}

/// A field is ours alike whether an apply or a plain update wrote it.
fn add_paths(fields: &Value, parent: &str, paths: &mut BTreeSet<String>) {
    for (name, below) in fields.as_object().into_iter().flatten().filter(|(name, _)| *name != ".") {
        let path = format!("{parent}/{name}");
        add_paths(below, &path, paths);
        paths.insert(path);
    }
}

pub(crate) async fn behind_proxy(rig: &Rig) -> Result<(Rig, Proxy)> {
    let (mut faulty, proxy) = (rig.sibling("app"), rig.sandbox.proxy().await?);
    faulty.cluster = Client::new(proxy.config().await?)?;
    Ok((faulty, proxy))
}

/// Runs a phase with a mishap at one write, if any, and then again until it succeeds. Returns the state and the writes.
async fn run(phase: Phase, mishap: Option<(usize, Mishap)>) -> Result<(Value, usize)> {
    let rig = Rig::new().await?;
    for earlier in [Phase::Install, Phase::Upgrade].into_iter().take_while(|earlier| *earlier != phase) {
        perform(&rig, earlier).await?;
    }
    let (faulty, proxy) = behind_proxy(&rig).await?;
    let (writes, death) = (Arc::new(AtomicUsize::new(0)), tokio_util::sync::CancellationToken::new());
    let (counter, dead) = (writes.clone(), death.clone());
    proxy.decide(move |call| {
        // Renewals of the lock would shift the count on a slow machine; which write is hit does not matter then.
        let index = call.is_write().then(|| counter.fetch_add(1, SeqCst));
        match mishap.filter(|(at, _)| Some(*at) == index) {
            _ if dead.is_cancelled() => Fault::Fail(500),
            None => Fault::Pass,
            Some((_, Mishap::Fail(code))) => Fault::Fail(code),
            Some((_, Mishap::LoseReply)) => Fault::DropReply,
            Some((_, Mishap::Die { is_received })) => {
                dead.cancel();
                if is_received { Fault::DropReply } else { Fault::Fail(500) }
            }
        }
    });
    if !matches!(death.run_until_cancelled(perform(&faulty, phase)).await, Some(Ok(()))) {
        let mut result = perform(&rig, phase).await;
        // The dying process's last write may land after the next run has read the records.
        if matches!(result, Err(Error::Raced)) {
            result = perform(&rig, phase).await;
        }
        result.context("the next run failed")?;
    }
    let release = rig.open().await?;
    let again = if phase == Phase::Removal {
        release.preview_removal(&rig.run).await?
    } else {
        release.preview(None, &rig.run).await?
    };
    ensure!(again.iter().all(|it| matches!(it.change.action, Action::Unchanged | Action::Held(_))), "{again:?}");
    Ok((snapshot(&rig).await?, writes.load(SeqCst)))
}

async fn every_write_can_go_wrong(phase: Phase) -> Result<()> {
    let (clean, writes) = run(phase, None).await?;
    ensure!(writes >= 10, "only {writes} writes");
    let mut random = StdRng::seed_from_u64(SEED);
    let mut mishaps = Vec::new();
    for at in 0..writes {
        let code = *[403, 409, 429, 500, 503].choose(&mut random).context("no codes")?;
        let kinds = [
            Mishap::Fail(code),
            Mishap::LoseReply,
            Mishap::Die { is_received: true },
            Mishap::Die { is_received: false },
        ];
        mishaps.extend(kinds.map(|mishap| (at, mishap)));
    }
    // Concurrently, since after each death the next run waits out the lock.
    for batch in mishaps.chunks(32) {
        try_join_all(batch.iter().map(async |&mishap| {
            let (state, _) = run(phase, Some(mishap)).await.with_context(|| format!("{mishap:?}"))?;
            ensure!(state == clean, "{mishap:?} ended in\n{state}\nand not in\n{clean}");
            Ok(())
        }))
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_install_ends_the_same_whichever_write_goes_wrong() -> Result<()> {
    every_write_can_go_wrong(Phase::Install).await
}

#[tokio::test]
async fn an_upgrade_ends_the_same_whichever_write_goes_wrong() -> Result<()> {
    every_write_can_go_wrong(Phase::Upgrade).await
}

#[tokio::test]
async fn a_removal_ends_the_same_whichever_write_goes_wrong() -> Result<()> {
    every_write_can_go_wrong(Phase::Removal).await
}

#[tokio::test]
async fn deployers_of_one_release_take_turns() -> Result<()> {
    let rig = Rig::new().await?;
    let objects = |value: usize| {
        (0..6).map(|index| config(&format!("c{index}"), &format!("k: v{value}"))).collect::<Vec<_>>().join("---\n")
    };
    let mut users = Vec::new();
    let mut deployers = Vec::new();
    for value in 0..4 {
        let (mut rival, user) = (rig.sibling("app"), rig.sandbox.user("rival").await?);
        rival.cluster = Client::new(user.config().await?)?;
        users.push(user);
        deployers.push(tokio::spawn(async move { rival.try_deploy(&[&objects(value)]).await }));
    }
    for result in try_join_all(deployers).await? {
        result?;
    }
    let requests = rig.sandbox.requests().await?;
    let writes = requests.iter().filter(|it| it.is_write() && it.namespace == rig.ns && it.resource == "configmaps");
    let mut turns: Vec<_> = writes.map(|write| &write.user).collect();
    assert_eq!(turns.len(), 24);
    turns.dedup();
    assert_eq!(turns.len(), users.len(), "{turns:?}");
    Ok(())
}

#[tokio::test]
async fn a_deployer_that_cannot_renew_its_lock_stops() -> Result<()> {
    let rig = Rig::new().await?;
    let (faulty, proxy) = behind_proxy(&rig).await?;
    rig.sandbox.node().set(sandbox::Pods::in_namespace(&rig.ns), sandbox::Behaviour::KeepRunning);
    proxy.decide(
        |call| if call.method == "PATCH" && call.path.contains("/secrets/") { Fault::Stall } else { Fault::Pass },
    );
    let error = faulty.fails(&[&job(&hook("j", "pre-install", 0, ""), "work", ""), &config("c", "")]).await?;
    assert!(matches!(error, Error::LockLost), "{error}");
    assert_eq!(rig.history().await?, ["1 pending-install"]);
    rig.deploy(&[&config("c", "")]).await?;
    assert_eq!(rig.history().await?, ["1 failed", "2 deployed"]);
    Ok(())
}

#[tokio::test]
async fn an_account_that_may_not_watch_pods_waits_for_the_job() -> Result<()> {
    let rig = Rig::new().await?;
    let (faulty, proxy) = behind_proxy(&rig).await?;
    proxy.decide(|call| if call.path.ends_with("/pods") { Fault::Fail(403) } else { Fault::Pass });
    let hooked = |image| job(&hook("j", "pre-install", 0, "hook-succeeded"), image, "");
    rig.sandbox.node().set(sandbox::Pods::in_namespace(&rig.ns).with_image("broken"), sandbox::Behaviour::Exit(1));
    let error = faulty.fails(&[&hooked("broken"), &config("c", "")]).await?;
    assert!(matches!(error, Error::Hook { .. }), "{error}");
    faulty.deploy(&[&hooked("work"), &config("c", "")]).await?;
    assert!(rig.has("ConfigMap", "c").await?);
    Ok(())
}

#[tokio::test]
async fn a_write_that_lands_between_the_decision_and_the_apply_is_decided_on_again() -> Result<()> {
    let mut rig = Rig::new().await?;
    rig.deploy(&[&config("c", "cert: '', k: one")]).await?;
    rig.sibling("other").deploy(&[&config("placeholder", "")]).await?;
    let (kubectl, kubeconfig) = (sandbox::Tools::get()?.path("kubectl"), rig.sandbox.kubeconfig());
    let marks = "annotations: {meta.helm.sh/release-name: other, meta.helm.sh/release-namespace: NS}";
    let rivals = rig.sandbox.dir().join(&rig.ns);
    std::fs::write(
        &rivals,
        rig.fill(
            &[config("c, namespace: NS", "cert: filled"), config(&format!("new, namespace: NS, {marks}"), "k: theirs")]
                .join("---\n"),
        ),
    )?;
    rig.run.progress = Some(Arc::new(move |progress| {
        if matches!(progress, release::Progress::Planned { .. }) {
            let mut apply = std::process::Command::new(&kubectl);
            apply
                .args(["apply", "--server-side", "--force-conflicts", "--kubeconfig"])
                .arg(kubeconfig)
                .arg("-f")
                .arg(&rivals);
            assert!(apply.output().unwrap().status.success());
        }
    }));
    let error = rig.fails(&[&config("c", "cert: '', k: two"), &config("new", "k: ours")]).await?;
    crate::rig::assert_says(error, &rig.fill("belongs to release NS/other"));
    assert_eq!(rig.get("ConfigMap", "c").await?["data"], json!({ "cert": "filled", "k": "two" }));
    assert_eq!(rig.get("ConfigMap", "new").await?["data"]["k"], "theirs");
    Ok(())
}
