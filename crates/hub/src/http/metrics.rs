//! Prometheus metrics under Fleet's names, read from the index at each scrape.

use std::collections::BTreeMap;
use std::fmt;

use api::{Condition, Notifier, ResourceCounts, State, labels};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::{Metric, Registry};

use crate::id::{Key, Kind};
use crate::index::{Index, SourceObject, Timings};
use crate::share::{CLUSTER_SLOTS, NAMESPACE_SLOTS, Role};

type Labels = Vec<(&'static str, String)>;

/// Every metric by its name. It is taken while the index is locked, and encoded afterwards.
#[derive(Debug, Default)]
pub(super) struct Snapshot(BTreeMap<String, Family>);

#[derive(Debug)]
struct Family {
    help: String,
    samples: Vec<(Labels, Box<dyn Metric>)>,
}

impl Snapshot {
    /// A replica reports only on the resources of its shard and its namespaces, so that sums over replicas are right.
    pub(super) fn of(index: &Index) -> Self {
        let mut snapshot = Self::default();
        sources(index, &mut snapshot);
        bundles(index, &mut snapshot);
        clusters(index, &mut snapshot);
        for (what, slots) in [("namespace", NAMESPACE_SLOTS), ("cluster", CLUSTER_SLOTS)] {
            let help = format!("How many of the {} slots of {what}s this replica serves", slots.len());
            let count = ConstGauge::new(index.share.slots.range(slots).count() as i64);
            snapshot.add(format!("moorline_{what}_slots"), &help, Labels::new(), count);
        }
        let leads = ConstGauge::new(i64::from(index.share.role == Role::Leader));
        snapshot.add("moorline_leader".into(), "Whether this replica leads", Labels::new(), leads);
        snapshot
    }

    /// The counts are those of each status, so they go on under a new leader.
    pub(super) fn add_notifier(&mut self, key: &Key, Notifier { status, .. }: &Notifier) {
        let mut series = self.series("notifier", key, &[]);
        series.flag(
            "moorline_notifier_failing",
            "its settings are wrong, or it cannot deliver",
            status.conditions.failing(Condition::READY).is_some(),
        );
        for (name, help, count) in [
            ("delivered", "Messages that were delivered", status.delivered),
            ("failed_attempts", "Attempts at a delivery that failed", status.failed_attempts),
            ("dropped", "Messages that were given up", status.dropped),
        ] {
            series.add(format!("moorline_notifier_{name}"), help, ConstCounter::new(count.unsigned_abs()));
        }
    }

    pub(super) fn encode(self) -> String {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        // Writing to a String cannot fail.
        let _ = prometheus_text::encode(&mut text, &registry);
        text
    }

    fn add(&mut self, name: String, help: &str, labels: Labels, metric: impl Metric) {
        let family = self.0.entry(name).or_insert_with(|| Family { help: format!("{help}."), samples: Vec::new() });
        family.samples.push((labels, Box::new(metric)));
    }

    fn series(&mut self, subsystem: &'static str, key: &Key, more: &[(&'static str, &str)]) -> Series<'_> {
        let own = [("name", &*key.name), ("namespace", &*key.namespace)];
        let labels = own.iter().chain(more).map(|(name, value)| (*name, value.to_string())).collect();
        Series { snapshot: self, subsystem, labels }
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, Family { help, samples }) in &self.0 {
            let Some((_, first)) = samples.first() else { continue };
            let mut family = encoder.encode_descriptor(name, help, None, first.metric_type())?;
            samples.iter().try_for_each(|(labels, metric)| metric.encode(family.encode_family(labels)?))?;
        }
        Ok(())
    }
}

/// The samples of one object.
struct Series<'a> {
    snapshot: &'a mut Snapshot,
    subsystem: &'static str,
    labels: Labels,
}

impl Series<'_> {
    fn add(&mut self, name: String, help: &str, metric: impl Metric) {
        self.snapshot.add(name, help, self.labels.clone(), metric);
    }

    fn gauge(&mut self, name: &str, help: &str, value: i64) {
        self.add(format!("fleet_{}_{name}", self.subsystem), help, ConstGauge::new(value));
    }

    fn flag(&mut self, name: &str, meaning: &str, holds: bool) {
        self.add(name.into(), &format!("1 while {meaning}, and otherwise 0"), ConstGauge::new(i64::from(holds)));
    }

    fn state(&mut self, all: &[impl ToString], current: &str) {
        for state in all.iter().map(ToString::to_string) {
            let holds = i64::from(state == current);
            self.labels.push(("state", state));
            self.gauge("state", "1 for the state that holds, and 0 for any other", holds);
            self.labels.pop();
        }
    }

    /// Fleet spells three of these names differently from kind to kind.
    fn objects(&mut self, prefix: &str, [desired, not_ready, waiting]: [&str; 3], counts: &ResourceCounts) {
        for (name, help, count) in [
            (desired, "Objects that should be ready", counts.desired_ready),
            ("ready", "Objects that are ready", counts.ready),
            (not_ready, "Objects that are not ready", counts.not_ready),
            (waiting, "Objects that wait to be applied", counts.wait_applied),
            ("missing", "Objects that are missing", counts.missing),
            ("modified", "Objects that have drifted", counts.modified),
            ("orphaned", "Objects that are no longer wanted but still exist", counts.orphaned),
            ("unknown", "Objects whose state is not known", counts.unknown),
        ] {
            self.gauge(&format!("{prefix}_{name}"), help, count);
        }
    }

    /// Fleet runs a Job for each scan, and names the metrics after that.
    fn timings(mut self, Timings { polls, scans }: &Timings) {
        for (timer, what, counter, histogram) in [
            (polls, "Polls", "fleet_gitrepo_fetch_latest_commit", "fleet_gitrepo_fetch_latest_commit_duration_seconds"),
            (scans, "Scans", "fleet_gitjobs_created", "fleet_gitjob_duration_seconds"),
        ] {
            self.add(format!("{counter}_success"), &format!("{what} that succeeded"), timer.successes.clone());
            self.add(format!("{counter}_failure"), &format!("{what} that failed"), timer.failures.clone());
            self.add(histogram.into(), &format!("{what} by how long they took"), timer.seconds.clone());
        }
        let last = ConstGauge::new(scans.last.as_secs_f64());
        self.add("fleet_gitjob_duration_seconds_gauge".into(), "How long the last scan took", last);
    }
}

fn sources(index: &Index, snapshot: &mut Snapshot) {
    for (id, entry) in index.sources.iter().filter(|(_, entry)| index.is_own(entry.object.metadata())) {
        let is_stalled = entry.object.status().conditions.get("Stalled").is_some_and(Condition::holds);
        let mut series = snapshot.series("source", &id.key, &[("kind", &format!("{:?}", id.kind))]);
        series.flag("moorline_source_failing", "it is refused, or cannot be fetched or scanned", is_stalled);
        let mut series = match &entry.object {
            SourceObject::Git(repo) => {
                snapshot.series("gitrepo", &id.key, &[]).timings(&entry.timings);
                let (url, paths) = (source::redact_url(&repo.spec.repo), repo.spec.paths.join(";"));
                snapshot.series("gitrepo", &id.key, &[("repo", &url), ("branch", &repo.spec.branch), ("paths", &paths)])
            }
            SourceObject::Helm(_) => snapshot.series("helmop", &id.key, &[]),
        };
        let totals = index.totals(id);
        let clusters = totals.members.len() as i64;
        series.gauge("desired_ready_clusters", "Clusters that are targeted", clusters);
        series.gauge("ready_clusters", "Clusters on which every bundle is ready", clusters - totals.unready_members);
        series.objects("resources", ["desired_ready", "not_ready", "wait_applied"], &totals.counts);
    }
}

fn bundles(index: &Index, snapshot: &mut Snapshot) {
    for (key, entry) in index.bundles.iter().filter(|(_, entry)| entry.deploying) {
        let label = |name| entry.object.as_ref().map_or("", |object| labels::get(&object.metadata, name));
        let summary = &index.totals(&Kind::Bundle.id(key)).summary;
        let mut series =
            snapshot.series("bundle", key, &[("repo", label(labels::REPO_NAME)), ("commit", label(labels::COMMIT))]);
        series.state(&State::STORED, &summary.worst().to_string());
        series.gauge("desired_ready", "Deployments that should be ready", summary.desired_ready);
        series.gauge("ready", "Deployments that are ready", summary.ready);
        series.gauge("not_ready", "Deployments that are applied but not ready", summary.not_ready);
        series.gauge("pending", "Deployments that are yet to be created", summary.pending);
        series.gauge("out_of_sync", "Deployments that wait for a newer revision", summary.out_of_sync);
        series.gauge("modified", "Deployments that have drifted", summary.modified);
        series.gauge("wait_applied", "Deployments that wait to be applied", summary.wait_applied);
        series.gauge("err_applied", "Deployments that failed to apply", summary.err_applied);
        // Only the state that holds, as there is one of these for every bundle on every cluster.
        let rows = entry.deployments.iter().filter_map(|key| Some((key, index.deployments.get(key)?.row.as_ref()?)));
        for (deployment, row) in rows {
            let Some(state) = row.state else { continue };
            let cluster = [("cluster_name", &*row.cluster.name), ("cluster_namespace", &row.cluster.namespace)];
            let bundle = [("bundle", &*key.name), ("bundle_namespace", &key.namespace)];
            snapshot
                .series("bundledeployment", deployment, &[cluster, bundle].concat())
                .state(&[state], &state.to_string());
        }
    }
}

fn clusters(index: &Index, snapshot: &mut Snapshot) {
    let word = |ready| if ready { "Ready" } else { "NotReady" };
    for (key, entry) in index.clusters.iter().filter(|(_, entry)| index.is_own(&entry.object.metadata)) {
        let status = &entry.object.status;
        let mut series = snapshot.series("cluster", key, &[]);
        let state =
            if status.agent.last_seen.is_none() { "WaitCheckIn" } else { word(status.display.state.is_empty()) };
        series.state(&["Ready", "NotReady", "WaitCheckIn"], state);
        series.flag("moorline_cluster_offline", "the hub has no contact with it", entry.outage().is_some());
        let [ready, desired] = [status.ready_git_repos, status.desired_ready_git_repos].map(Option::unwrap_or_default);
        series.gauge("ready_git_repos", "GitRepos that are ready here", ready);
        series.gauge("desired_ready_git_repos", "GitRepos that target this cluster", desired);
        series.gauge("ready_helm_ops", "HelmOps that are ready here", status.ready_helm_ops);
        series.gauge("desired_ready_helm_ops", "HelmOps that target this cluster", status.desired_ready_helm_ops);
        series.objects("resources_count", ["desiredready", "notready", "waitapplied"], &status.resource_counts);
    }
    for (key, entry) in index.groups.iter().filter(|(_, entry)| index.is_own(&entry.object.metadata)) {
        let totals = index.totals(&Kind::ClusterGroup.id(key));
        let mut series = snapshot.series("cluster_group", key, &[]);
        series.state(&["Ready", "NotReady"], word(entry.unready.is_empty()));
        series.gauge("cluster_count", "Clusters in the group", entry.members.len() as i64);
        series.gauge("non_ready_cluster_count", "Clusters that are not ready", entry.unready.len() as i64);
        series.gauge("bundle_ready", "Deployments that are ready", totals.summary.ready);
        series.gauge("bundle_desired_ready", "Deployments that should be ready", totals.summary.desired_ready);
        series.objects("resource_count", ["desired_ready", "notready", "waitapplied"], &totals.counts);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::index::Input;
    use crate::testing::parse;

    #[test]
    fn metrics_have_fleets_names_and_a_help_line_each() {
        let (mut index, key) = (Index::default(), Key::new("ns", "app"));
        index.take_over(jiff::Timestamp::UNIX_EPOCH);
        let repo = parse(
            json!({ "metadata": { "namespace": "ns" }, "spec": { "repo": "https://git.example/a", "branch": "\"" } }),
        );
        index.apply(&key, Input::read(Kind::GitRepo, Some(repo)).unwrap(), jiff::Timestamp::UNIX_EPOCH);
        let timings = &mut index.sources.get_mut(&Kind::GitRepo.id(&key)).unwrap().timings;
        timings.scans.record(std::time::Duration::from_millis(300), &Ok::<(), ()>(()));

        let text = Snapshot::of(&index).encode();
        for line in [
            r#"fleet_gitrepo_ready_clusters{name="app",namespace="ns",repo="https://git.example/a",branch="\"",paths=""} 0"#,
            "# TYPE fleet_gitjobs_created_success_total counter",
            r#"fleet_gitjobs_created_success_total{name="app",namespace="ns"} 1"#,
            r#"fleet_gitjob_duration_seconds_count{name="app",namespace="ns"} 1"#,
            r#"fleet_gitjob_duration_seconds_gauge{name="app",namespace="ns"} 0.3"#,
            "moorline_leader 1",
        ] {
            assert!(text.lines().any(|it| it == line), "{line} is not in:\n{text}");
        }
        assert_eq!(text.matches("# HELP ").count(), text.matches("# TYPE ").count());
        index.set_slots(&Default::default(), jiff::Timestamp::UNIX_EPOCH);
        assert!(!Snapshot::of(&index).encode().contains("fleet_"));
    }
}
