//! One namespace of the index, as Notifiers see it.

use api::{Brake, Condition, Reason, State, labels};
use notify::{Bundle, Gate, Health, Held, Source, Target, Trouble, View, Wait};

use crate::explain;
use crate::hub::Hub;
use crate::id::{Id, Key, Kind, within};
use crate::index::{DeploymentEntry, Index, SourceEntry, SourceObject};
use crate::model::deployment::{AgentReport, Observed};

/// The index is locked for one bundle at a time. Sources are read first, so no bundle is older than its source says.
pub(super) async fn of(hub: &Hub, namespace: &str) -> View {
    let (sources, keys) = hub.with(|index| {
        let served = index.sources_in(namespace).filter(|(_, it)| index.ownership.serves(it.object.metadata()));
        let keys: Vec<_> = within(&index.bundles, namespace).map(|(key, _)| key.clone()).collect();
        (served.map(|(id, entry)| source(id, entry)).collect(), keys)
    });
    let mut view = View { sources, bundles: Vec::new() };
    for key in keys {
        hub.with(|index| add_bundle(index, &key, &mut view));
        tokio::task::yield_now().await;
    }
    view
}

fn source(id: &Id, entry: &SourceEntry) -> Source {
    let (progress, conditions) = (&entry.progress, &entry.object.status().conditions);
    let (repository, commit, shown) = match &entry.object {
        SourceObject::Git(repo) => {
            let in_git = Some(&*repo.spec.repo).filter(|url| source::oci_name(url).is_none());
            (in_git.map(api::Owner::repository).unwrap_or_default(), &progress.polled, &repo.status.commit)
        }
        SourceObject::Helm(op) => (String::new(), &progress.revision, &op.status.version),
    };
    // The status is read, since it also has what keeps a scanned bundle from being deployed.
    let holding = |kind| conditions.get(kind).filter(|it| it.holds());
    let failure = |it: &Condition| Trouble { reason: it.reason(), message: it.message.clone(), ..Trouble::default() };
    Source {
        id: id.clone(),
        repository,
        commit: bundle::Settings::commit_label(commit),
        is_scanned: entry.attempted && shown == commit && holding("Reconciling").is_none(),
        failure: holding("Stalled").map(failure),
    }
}

fn add_bundle(index: &Index, key: &Key, view: &mut View) {
    let Some(entry) = index.bundles.get(key) else { return };
    let metadata = entry.object.as_ref().map(|object| &object.metadata);
    let deployments = || entry.deployments.iter().filter_map(|key| index.deployments.get_key_value(key));
    let source = index.owning_source(key).unwrap_or_else(|| Kind::Bundle.id(key));
    let is_served = match metadata {
        Some(metadata) => index.ownership.serves(metadata),
        None => view.sources.iter().any(|it| it.id == source),
    };
    if !is_served {
        return;
    }
    let is_dropped = !entry.deploying && deployments().all(|(_, it)| it.is_leaving());
    let is_planned = entry.planned.is_some() || entry.failure.is_some() || is_dropped;
    let commit = metadata.map_or("", |metadata| labels::get(metadata, labels::COMMIT));
    if source.kind == Kind::Bundle {
        let failure =
            entry.failure.clone().map(|message| Trouble { reason: Reason::Stalled, message, ..Trouble::default() });
        let (id, repository, commit) = (source.clone(), String::new(), commit.into());
        view.sources.push(Source { id, repository, commit, is_scanned: is_planned, failure });
    }
    let targets = deployments().filter_map(|(key, deployment)| target(index, key, deployment, commit)).collect();
    let labels = metadata.and_then(|metadata| metadata.labels.clone()).unwrap_or_default();
    view.bundles.push(Bundle {
        name: key.name.to_string(),
        source,
        labels,
        commit: commit.into(),
        is_planned,
        targets,
    });
}

/// None once it has been removed, and nothing of it is held.
fn target(index: &Index, key: &Key, deployment: &DeploymentEntry, newest: &str) -> Option<Target> {
    let (cluster_key, cluster) = index.cluster_of(key)?;
    let observed = deployment.observed.as_deref();
    let held = observed.and_then(held);
    let running = observed.map_or(newest, |it| &it.live.commit);
    let (commit, health) = match (deployment.want.as_ref().map(|want| &want.outcome), observed) {
        (Some(Err(error)), _) => {
            let (reason, message) = (Reason::ApplyFailed, error.to_string());
            (newest, Health::Unready(Trouble { reason, message, has_failed: true, progress: String::new() }))
        }
        (None, Some(observed)) if observed.removed_since.is_some() => (running, held.as_ref().map(|_| Health::Ready)?),
        (_, Some(observed)) if !observed.is_blank() => (running, health(index, cluster_key, observed)),
        _ => (newest, Health::Idle),
    };
    let (key, cluster) = (cluster_key.clone(), cluster.object.clone());
    Some(Target { key, cluster, commit: commit.into(), health, wait: wait(deployment), gate: gate(deployment), held })
}

fn health(index: &Index, cluster: &Key, observed: &Observed) -> Health {
    let unknown = AgentReport::default();
    let report = observed.trouble.as_deref().unwrap_or(&unknown);
    let trouble = || Trouble {
        reason: report.reason.clone(),
        message: report.message.clone(),
        has_failed: observed.state == State::ErrApplied || report.non_ready.iter().any(|it| it.summary.error),
        // After the cause comes what the object says of itself, such as how many of its pods are updated.
        progress: report.non_ready.iter().filter_map(|it| it.summary.message.get(1).cloned()).collect(),
    };
    let is_offline = || index.clusters.get(cluster).is_some_and(|it| it.outage().is_some());
    match (observed.state, &report.reason) {
        // A change by hand is what a pause is for.
        (State::Modified, _) if !observed.frozen => Health::Drifted(trouble()),
        (state, _) if state.is_ready() => Health::Ready,
        (State::WaitApplied, _) if observed.frozen => Health::Idle,
        (_, Reason::ClusterUnreachable) if is_offline() => Health::Idle,
        (_, Reason::WaitingForDependency) if has_other_trouble(index, cluster) => Health::Idle,
        // What the agent last said is of the revision before.
        (State::WaitApplied, reason) if !reason.is_waiting() && *reason != Reason::Removing => {
            let message = "the cluster has not reported on this revision".into();
            Health::Unready(Trouble { reason: Reason::Applying, message, ..Trouble::default() })
        }
        _ => Health::Unready(trouble()),
    }
}

/// Whether some bundle on a cluster may be what its dependents wait for. Then that is the one to tell of.
fn has_other_trouble(index: &Index, cluster: &Key) -> bool {
    let totals = index.totals(&Kind::Cluster.id(cluster));
    totals.troubled.len() as i64 > totals.awaiting_dependency
}

fn wait(deployment: &DeploymentEntry) -> Option<Wait> {
    let Some(observed) = &deployment.observed else { return Some(Wait::Other) };
    // What is noted on a deployment lags behind the plan, so after a new commit it may be of the one before.
    let plans = |is_it: fn(&explain::Wait) -> bool| {
        deployment.want.as_ref().is_none_or(|want| want.hold.as_deref().is_some_and(is_it))
    };
    let is_rolled_back = plans(|hold| matches!(hold, explain::Wait::RolledBack { .. } | explain::Wait::Pinned(_)));
    if let Some(rollback) = observed.rollout.rollback.as_ref().filter(|_| is_rolled_back) {
        let (by, commit, reason) = (rollback.by.clone(), rollback.from_commit.clone(), rollback.reason.clone());
        return Some(Wait::RolledBack { by, commit, reason });
    }
    let is_current = match &deployment.want {
        Some(want) => want.outcome.as_ref().ok().is_none_or(|revision| revision.id == observed.live.id),
        None => observed.removed_since.is_some(),
    };
    (!is_current).then_some(Wait::Other)
}

fn gate(deployment: &DeploymentEntry) -> Option<Gate> {
    let wanted = deployment.want.as_ref().and_then(|want| want.outcome.as_ref().ok());
    let gated = deployment.observed.as_ref()?.rollout.gated.as_ref()?;
    let is_due = gated.gate.reached && wanted.is_none_or(|wanted| *wanted.id == gated.revision);
    is_due.then(|| Gate { partition: gated.gate.partition.clone(), commit: gated.gate.commit.id.clone() })
}

fn held(observed: &Observed) -> Option<Held> {
    if let Some(held) = observed.held.as_ref().filter(|it| it.brake != Brake::Rollout && !observed.is_released()) {
        return Some(Held { objects: Vec::new(), why: format!("{}, and {}", held.cause, held.brake) });
    }
    let holds = observed.trouble.as_ref()?.modified.iter().filter(|it| it.is_held()).map(|entry| (entry, entry.hold()));
    let holds: Vec<_> = holds.filter(|(_, hold)| hold.needs_approval() && !hold.approved).collect();
    let why = holds.first()?.1.reason.clone();
    Some(Held { objects: holds.iter().map(|(entry, _)| entry.object.key().to_string()).collect(), why })
}
