//! The status of a Cluster, a ClusterGroup and a Schedule.

use api::{
    Cluster, ClusterDisplay, ClusterGroupDisplay, ClusterGroupStatus, ClusterSpec, ClusterStatus, Condition, Reason,
    ScheduleStatus, Time,
};
use jiff::{SignedDuration, Timestamp};
use status::{Diagnosis, encode_failure};

use super::Update;
use super::summary::{LISTED, Problem, RollUp, fraction, holds_unless, note};
use crate::explain::join;
use crate::id::{Id, Kind, within};
use crate::index::{ClusterEntry, Contact, Index, Probe, WindowState};

/// With this many Clusters, `lastSeen` moves less often for those that have a heartbeat of their own.
const LARGE_FLEET: usize = 100;

/// One replica may be in contact with the cluster, and another have its bundles. Each leaves the other's part as it is.
pub(super) fn update(index: &Index, id: &Id, now: Timestamp) -> Option<Update> {
    let entry = index.clusters.get(&id.key).filter(|entry| index.ownership.serves_cluster(&entry.object.metadata))?;
    let (cluster, namespace) = (&*entry.object, &*id.key.namespace);
    let mut status = cluster.status.clone();
    if index.probes(&id.key, cluster) {
        let is_seldom = !index.ownership.reaches(cluster) && index.clusters.len() >= LARGE_FLEET;
        note_contact(&mut status, entry.probe.as_ref()?, is_seldom, now);
    }
    // That it is offline need not wait until its bundles have been planned.
    let is_offline = status.conditions.failing(Condition::CONNECTED).is_some();
    let has_bundles = index.knows_bundles_in(namespace) || (is_offline && index.share.has_namespace(namespace));
    if has_bundles {
        status = rolled_up(index, id, entry, status, now)?;
    }
    let update = Update::new(&cluster.metadata, &cluster.status, &status, &status.conditions)?;
    Some(Update { ready: update.ready.filter(|_| has_bundles), ..update })
}

fn note_contact(status: &mut ClusterStatus, probe: &Probe, is_seldom: bool, now: Timestamp) {
    let period = if is_seldom { Cluster::SELDOM_HEARTBEAT } else { Cluster::HEARTBEAT };
    let last_seen = last_seen(probe, status, period, now);
    let (reason, message) = match &probe.contact {
        Contact::Online if is_seldom => (Reason::HeartbeatInLease, "lastSeen moves every five minutes".into()),
        Contact::Online => Default::default(),
        Contact::Awaited => {
            (Reason::WaitCheckIn, "not reachable: set kubeConfigSecret, or run `moorline join` there".into())
        }
        Contact::Refused(cause) => (Reason::Refused, format!("not served: {cause}")),
        Contact::Offline(cause) => {
            let seen = last_seen.map_or("never seen".into(), |time| format!("last seen {time}"));
            (Reason::Offline, format!("offline, {seen}: {cause}"))
        }
    };
    status.agent.last_seen = last_seen.map(Time);
    let conditions = &mut status.conditions;
    conditions.set(Condition::CONNECTED, probe.contact == Contact::Online, reason.as_str(), &message, now);
    let outage = match &probe.contact {
        Contact::Offline(cause) | Contact::Refused(cause) => Some(Diagnosis::offline(last_seen, cause)),
        Contact::Online | Contact::Awaited => None,
    };
    encode_failure(conditions, outage.as_ref().map(|outage| (&*message, outage)), now);
    if let Some(orphans) = &probe.orphans {
        let each = orphans.iter().map(|it| format!("{it} runs here without a BundleDeployment and is left alone"));
        note(conditions, "Orphaned", Reason::Orphaned, &join(each), now);
    }
}

/// None until somebody has said whether the cluster answers.
fn rolled_up(
    index: &Index,
    id: &Id,
    entry: &ClusterEntry,
    old: ClusterStatus,
    now: Timestamp,
) -> Option<ClusterStatus> {
    let ClusterStatus { mut conditions, agent, .. } = old;
    let connected = conditions.get(Condition::CONNECTED)?;
    let problem = (!connected.holds()).then(|| Problem::new(connected.reason(), &connected.message));
    let roll_up = RollUp::of(index, id);
    let state = roll_up.conclude(&mut conditions, problem.as_ref(), now);
    conditions.set("Processed", true, "", "", now);
    note(&mut conditions, "Warning", Reason::Unsupported, &unsupported(&entry.object.spec), now);

    let sources = |kind| roll_up.totals.members.iter().filter(move |(source, _)| source.kind == kind);
    let ready_sources = |kind| sources(kind).filter(|(_, member)| member.unready == 0).count() as i64;
    Some(ClusterStatus {
        conditions,
        namespace: entry.deployment_namespace.to_string(),
        agent,
        summary: roll_up.summary(),
        resource_counts: roll_up.totals.counts,
        ready_git_repos: Some(ready_sources(Kind::GitRepo)),
        desired_ready_git_repos: Some(sources(Kind::GitRepo).count() as i64),
        ready_helm_ops: ready_sources(Kind::HelmOp),
        desired_ready_helm_ops: sources(Kind::HelmOp).count() as i64,
        scheduled: entry.window != WindowState::Unscheduled,
        active_schedule: entry.window == WindowState::Open,
        display: ClusterDisplay {
            ready_bundles: roll_up.ready_fraction(),
            state: problem.map_or(state, |problem| problem.reason.to_string()),
        },
    })
}

/// Exact for a cluster that has stopped answering. Otherwise it moves once a `period`.
fn last_seen(probe: &Probe, old: &ClusterStatus, period: SignedDuration, now: Timestamp) -> Option<Timestamp> {
    // Either is in the future once the clock has been set back.
    let shown = |time: Timestamp| Timestamp::from_second(time.min(now).as_second()).ok();
    let stored = old.agent.last_seen.as_ref().and_then(|time| shown(time.0));
    let probed = probe.last_seen.filter(|time| *time <= now).and_then(shown);
    let is_recent = stored.zip(probed).is_some_and(|(stored, probed)| probed.duration_since(stored) < period);
    let stays_online =
        probe.contact == Contact::Online && old.conditions.get(Condition::CONNECTED).is_some_and(Condition::holds);
    if is_recent && stays_online { stored } else { stored.max(probed) }
}

fn unsupported(spec: &ClusterSpec) -> String {
    let fields = [
        ("agentAffinity", !spec.agent_affinity.is_empty()),
        ("agentEnvVars", !spec.agent_env_vars.is_empty()),
        ("agentPullSecrets", !spec.agent_pull_secrets.is_empty()),
        ("agentResources", !spec.agent_resources.is_empty()),
        ("agentSchedulingCustomization", !spec.agent_scheduling_customization.is_empty()),
        ("agentTolerations", !spec.agent_tolerations.is_empty()),
        ("hostNetwork", spec.host_network),
        ("privateRepoURL", !spec.private_repo_url.is_empty()),
    ];
    let set: Vec<_> = fields.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect();
    if set.is_empty() {
        String::new()
    } else {
        format!("without effect, as the hub installs no agent: {}", set.join(", "))
    }
}

pub(super) fn update_group(index: &Index, id: &Id, now: Timestamp) -> Option<Update> {
    let entry = index.groups.get(&id.key).filter(|entry| index.ownership.serves(&entry.object.metadata))?;
    let roll_up = RollUp::of(index, id);
    let invalid =
        entry.object.spec.selector.as_ref().and_then(|selector| selector.validate().err()).map(|it| it.to_string());
    // A member with no deployments can only be unready by being out of reach.
    let absent = entry.unready.first().filter(|_| roll_up.totals.troubled.is_empty());
    let absent = absent.map(|cluster| Problem::new(Reason::WaitCheckIn, format!("Cluster {cluster} is not connected")));
    let own = invalid.as_ref().map(|message| Problem::new(Reason::Invalid, message)).or(absent);
    let mut conditions = entry.object.status.conditions.clone();
    let state = roll_up.conclude(&mut conditions, own.as_ref(), now);
    conditions.set("Processed", invalid.is_none(), "", invalid.as_deref().unwrap_or_default(), now);
    let (members, unready) = (entry.members.len() as i64, entry.unready.len() as i64);
    let status = ClusterGroupStatus {
        conditions,
        cluster_count: Some(members),
        non_ready_cluster_count: Some(unready),
        non_ready_clusters: entry.unready.iter().take(LISTED).map(|cluster| cluster.name.to_string()).collect(),
        summary: roll_up.summary(),
        resource_counts: roll_up.totals.counts,
        display: ClusterGroupDisplay {
            ready_clusters: fraction(members - unready, members),
            ready_bundles: roll_up.ready_fraction(),
            state: own.map_or(state, |problem| problem.reason.to_string()),
        },
    };
    Update::new(&entry.object.metadata, &entry.object.status, &status, &status.conditions)
}

pub(super) fn update_schedule(index: &Index, id: &Id, now: Timestamp) -> Option<Update> {
    let entry = index.schedules.get(&id.key).filter(|entry| index.ownership.serves(&entry.object.metadata))?;
    let mut conditions = entry.object.status.conditions.clone();
    let invalid =
        entry.window.as_ref().err().map(|it| Problem::new(Reason::Invalid, format!("{it}; the window stays closed")));
    holds_unless(&mut conditions, Condition::READY, invalid.as_ref(), now);
    let covered = within(&index.clusters, &id.key.namespace).filter(|(_, cluster)| entry.covers(&cluster.view));
    let status = ScheduleStatus {
        conditions,
        active: entry.is_open(),
        next_start_time: entry.window.as_ref().ok().and_then(|window| window.opens).map(Time),
        matching_clusters: covered.map(|(key, _)| key.name.to_string()).collect(),
    };
    Update::new(&entry.object.metadata, &entry.object.status, &status, &status.conditions)
}
