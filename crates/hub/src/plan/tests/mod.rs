//! Objects go into the index, plans are applied to those objects, and the results are compared. No cluster is involved.

mod brake;
mod delivery;
mod handover;
mod replicas;
mod requests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use api::{BundleDeployment, State, labels};
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::*;
use crate::controllers::deployments::write_for;
use crate::id::{Id, Kind};
use crate::index::{Index, Input, Scan};
use crate::model::definition::Definition;
use crate::model::policies::Rules;
use crate::model::targeting::Targeting;
use crate::ownership::{Ownership, namespace_beside_fleet};
use crate::server::Write;
use crate::testing::parse;

const NS: &str = "fleet";

/// An index with one GitRepo, `repo`, and the deployments that its plans have written.
struct Fleet {
    index: Index,
    deployments: BTreeMap<Key, Value>,
    now: Timestamp,
    /// The labels that the GitRepo has, and gives to its bundles.
    labels: Value,
}

impl Fleet {
    /// Clusters c0, c1, ..., all in the group `default`.
    fn new(clusters: usize) -> Self {
        Self::of_shard("", clusters)
    }

    fn of_shard(shard: &str, clusters: usize) -> Self {
        let labels = json!({ labels::REPO_NAME: "repo", labels::SHARD: shard });
        let mut fleet = Self {
            index: Index::new(Ownership::of_shard(shard)),
            deployments: BTreeMap::new(),
            now: Timestamp::UNIX_EPOCH,
            labels,
        };
        fleet.index.take_over(fleet.now);
        fleet.put(Kind::ClusterGroup, "default", json!({ "spec": { "selector": {} } }));
        fleet.put(Kind::GitRepo, "repo", json!({ "metadata": { "labels": fleet.labels } }));
        for name in (0..clusters).map(|number| format!("c{number}")) {
            fleet.put(Kind::Cluster, &name, json!({ "metadata": { "labels": { "name": name } } }));
            fleet.feed(
                Kind::Namespace,
                &Key::new("", &fleet.index.ownership.cluster_namespace(&Key::new(NS, &name))),
                Some(json!({})),
            );
        }
        fleet
    }

    fn put(&mut self, kind: Kind, name: &str, object: Value) {
        self.feed(kind, &Key::new(NS, name), Some(object));
    }

    fn feed(&mut self, kind: Kind, key: &Key, mut object: Option<Value>) {
        if let Some(object) = &mut object {
            (object["metadata"]["namespace"], object["metadata"]["name"]) = (json!(key.namespace), json!(key.name));
        }
        self.index.apply(key, Input::read(kind, object.map(parse)).unwrap(), self.now);
    }

    /// Puts a scan of these bundles into force, each given by its spec, and settles.
    fn scan(&mut self, complete: bool, bundles: &[(&str, Value)]) {
        self.put_scan(complete, bundles);
        self.settle();
    }

    fn put_scan(&mut self, complete: bool, bundles: &[(&str, Value)]) {
        let define = |(name, spec): &(&str, Value)| {
            let metadata = json!({ "name": name, "labels": self.labels });
            let bundle = bundle::Bundle::from_resource(parse(json!({ "metadata": metadata, "spec": spec }))).unwrap();
            (name.to_string(), Arc::new(Definition::new(bundle, "").unwrap()))
        };
        let id = Kind::GitRepo.named(NS, self.labels[labels::REPO_NAME].as_str().unwrap());
        let object = self.index.sources[&id].object.clone();
        let (bundles, generation) = (bundles.iter().map(define).collect(), object.generation());
        let scan = Scan { bundles, complete, generation, ..Scan::default() };
        self.index.update_source(&id, &object, |entry| (entry.scan, entry.attempted) = (Some(Arc::new(scan)), true));
    }

    /// Plans until nothing is due, and returns how many writes they made.
    fn settle(&mut self) -> usize {
        let mut writes = 0;
        while let Some(Id { kind, key }) = self.index.due.pop_first() {
            let plan = match kind {
                Kind::Bundle => {
                    writes += self.carry_out(self.index.plan_requests(&key, self.now));
                    let plan = self.plan(&key);
                    self.index.conclude(&key, plan.as_ref().err().map(ToString::to_string));
                    plan.unwrap_or_default()
                }
                Kind::Namespace => self.index.plan_deliveries(&key.name, self.now),
                _ => continue,
            };
            writes += self.carry_out(plan);
            assert!(writes < 10_000, "the plans never settle");
        }
        writes
    }

    fn carry_out(&mut self, plan: Plan) -> usize {
        let writes =
            plan.steps.into_iter().chain(plan.orders).filter_map(|step| Some((step.key, write_for(step.change?)?)));
        writes.map(|(key, write)| self.write(&key, write)).count()
    }

    fn plan(&mut self, key: &Key) -> Result<Plan, crate::Error> {
        match self.index.intend(key) {
            Some(Intent::Derived(definition)) => self.plan_from(key, definition),
            Some(Intent::Remove(cause)) => {
                let definition = self.index.bundles[key].last_definition.clone();
                let retirement = Retirement { cause: &cause, definition: definition.as_deref() };
                Ok(self.index.plan_removal(key, Some(retirement), self.now))
            }
            Some(_) => Ok(self.index.plan_removal(key, None, self.now)),
            None => Ok(Plan { steps: self.index.plan_handback(key), ..Plan::default() }),
        }
    }

    fn plan_from(&mut self, key: &Key, definition: Arc<Definition>) -> Result<Plan, crate::Error> {
        let candidates = self.index.candidates(NS, &definition.bundle.labels);
        let targeting = Targeting::new(None, definition, Rules::default(), candidates);
        let plan = self.index.plan(key, &targeting, self.now);
        self.index.bundles.get_mut(key).unwrap().targeting = Some(targeting);
        plan
    }

    /// Plans one bundle and makes its writes, while the others wait for their turn.
    fn run_only(&mut self, bundle: &str) {
        let plan = self.plan(&Key::new(NS, bundle)).unwrap();
        self.carry_out(plan);
    }

    fn write(&mut self, key: &Key, write: Write) {
        let object = self.deployments.entry(key.clone()).or_default();
        match write {
            Write::Create(new) => *object = new,
            Write::Merge(patch) => json_patch::merge(object, &patch),
            Write::Set(mut fields) => {
                fields.retain(|(path, _)| *path != "/metadata/resourceVersion");
                let steps =
                    fields.into_iter().map(|(path, value)| json!({ "op": "add", "path": path, "value": value }));
                json_patch::patch(object, &parse::<json_patch::Patch>(steps.collect())).unwrap();
            }
            Write::Status(_, status) => object["status"] = status,
            _ => drop(self.deployments.remove(key)),
        }
        self.feed(Kind::BundleDeployment, key, self.deployments.get(key).cloned());
    }

    /// Lets time pass, and plans every bundle again.
    fn wait(&mut self, seconds: u64) -> usize {
        self.now += Duration::from_secs(seconds);
        self.index.wake_bundles(NS);
        self.settle()
    }

    /// Plays an agent that has applied what it was told to.
    fn report(&mut self, key: &Key, ready: bool) {
        let applied = &self.deployments[key]["spec"]["deploymentID"];
        let namespace = self.deployments[key]["spec"]["options"]["defaultNamespace"].as_str().unwrap_or("default");
        let objects = json!([{ "kind": "ConfigMap", "namespace": namespace, "name": *key.name }]);
        let status =
            json!({ "appliedDeploymentID": applied, "ready": ready, "nonModified": true, "resources": objects });
        self.write(key, Write::Status(0, status));
    }

    fn all_report_ready(&mut self) {
        self.deployments.clone().keys().for_each(|key| self.report(key, true));
        self.settle();
    }

    /// The version that each cluster is told to run, in the clusters' order.
    fn versions(&self) -> Vec<i64> {
        self.deployments.values().map(|it| it["spec"]["options"]["forceSyncGeneration"].as_i64().unwrap()).collect()
    }

    fn ordered(&self) -> Vec<Key> {
        let has_order = |object: &Value| parse::<BundleDeployment>(object.clone()).removal().is_some();
        self.deployments.iter().filter(|(_, object)| has_order(object)).map(|(key, _)| key.clone()).collect()
    }

    fn status(&self) -> Value {
        crate::status::update(&self.index, &Kind::GitRepo.named(NS, "repo"), self.now).unwrap().status
    }
}

fn deployment(cluster: &str, bundle: &str) -> Key {
    Key::new(&bundle::names::cluster_namespace(NS, cluster), bundle)
}

/// A bundle's spec at some version, with more fields.
fn spec(version: i64, more: Value) -> Value {
    let mut spec = json!({ "forceSyncGeneration": version, "targets": [{ "clusterGroup": "default" }] });
    json_patch::merge(&mut spec, &more);
    spec
}

fn plain() -> Value {
    spec(1, json!({}))
}

#[test]
fn a_report_touches_the_same_four_statuses_whatever_the_fleets_size() {
    for size in [2, 120] {
        let mut fleet = Fleet::new(size);
        fleet.scan(true, &[("a", plain()), ("b", plain())]);
        fleet.all_report_ready();
        assert_eq!(fleet.wait(3600), 0, "a settled fleet was written to");
        fleet.index.stale.clear();

        fleet.report(&deployment("c1", "a"), false);
        assert_eq!(fleet.index.due, BTreeSet::new());
        let stale: Vec<_> = fleet.index.stale.iter().map(|id| &*id.key.name).collect();
        assert_eq!(stale, ["a", "c1", "default", "repo"]);
        let status = fleet.status();
        assert_eq!((&status["readyClusters"], &status["summary"]["ready"]), (&json!(size - 1), &json!(2 * size - 1)));
        assert_eq!(status["perClusterResourceCounts"].is_null(), size > 100);

        let status = json!({ "conditions": [{ "type": "Connected", "status": "False" }] });
        fleet.put(Kind::Cluster, "c0", json!({ "metadata": { "labels": { "name": "c0" } }, "status": status }));
        assert_eq!(fleet.index.due, BTreeSet::new(), "an outage made bundles plan again");
        assert_eq!(fleet.status()["readyClusters"], size - 2);
    }
}

#[test]
fn a_plan_touches_the_status_of_only_those_clusters_that_it_changes() {
    let mut fleet = Fleet::new(3);
    let one_by_one = json!({ "rolloutStrategy": { "maxUnavailable": 1 } });
    fleet.scan(true, &[("app", spec(1, one_by_one.clone()))]);
    fleet.all_report_ready();
    fleet.scan(true, &[("app", spec(2, one_by_one))]);
    let touched_by_a_plan = |fleet: &mut Fleet| {
        fleet.index.stale.clear();
        fleet.plan(&Key::new(NS, "app")).unwrap();
        let clusters = fleet.index.stale.iter().filter(|id| id.kind == Kind::Cluster);
        clusters.map(|id| id.key.name.to_string()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(touched_by_a_plan(&mut fleet), "");
    // The two that wait stay in their state, for another reason.
    fleet.put(Kind::GitRepo, "repo", json!({ "metadata": { "labels": fleet.labels }, "spec": { "paused": true } }));
    assert_eq!(touched_by_a_plan(&mut fleet), "c1 c2");
}

#[test]
fn one_clusters_failure_stays_its_own() {
    let mut fleet = Fleet::new(2);
    fleet.scan(true, &[("a", plain())]);
    fleet.put(Kind::Cluster, "c0", json!({ "metadata": { "labels": { "zone": "a" } } }));
    fleet.scan(true, &[("a", spec(2, json!({ "helm": { "values": { "zone": "${ .ClusterLabels.zone }" } } })))]);
    fleet.wait(60);
    assert_eq!((fleet.versions(), fleet.ordered()), (vec![2, 1], vec![]));
    assert_eq!(fleet.status()["summary"]["errApplied"], 1);
}

#[test]
fn a_sources_status_names_a_bundle_that_fails_before_those_that_only_wait() {
    let mut fleet = Fleet::new(1);
    fleet.scan(true, &[("a", plain()), ("b", plain())]);
    let mut report = |bundle, reason: &str| {
        let failed = json!({ "type": "Deployed", "status": "False", "reason": reason, "message": reason });
        fleet.write(&deployment("c0", bundle), Write::Status(0, json!({ "conditions": [failed] })));
        let awaiting = fleet.index.totals(&Kind::Cluster.named(NS, "c0")).awaiting_dependency;
        (fleet.status()["display"]["message"].as_str().unwrap().to_owned(), awaiting)
    };
    report("a", "WaitingForDependency");
    assert_eq!(report("b", "ApplyFailed"), ("ErrApplied(2) [Bundle b: ApplyFailed]".into(), 1));
    assert_eq!(report("b", "WaitingForDependency"), ("ErrApplied(2) [Bundle a: WaitingForDependency]".into(), 2));
}

#[test]
fn an_offline_clusters_old_error_is_labelled_with_its_commit() {
    let mut fleet = Fleet::new(2);
    fleet.labels[labels::COMMIT] = json!("badbadbadbad");
    fleet.scan(true, &[("a", plain())]);
    let failed = json!({ "type": "Deployed", "status": "False", "message": "invalid", "lastUpdateTime": "noon" });
    fleet.write(&deployment("c0", "a"), Write::Status(0, json!({ "conditions": [failed] })));
    let offline = json!({ "type": "Connected", "status": "False", "message": "offline" });
    fleet.put(Kind::Cluster, "c0", json!({ "status": { "conditions": [offline] } }));

    fleet.labels[labels::COMMIT] = json!("0123456789ab");
    fleet.scan(true, &[("a", spec(2, json!({})))]);
    fleet.report(&deployment("c1", "a"), true);
    assert_eq!(
        fleet.status()["display"]["message"],
        "WaitApplied(1) [Bundle a: Cluster fleet/c0 is offline; \
         its last report, of noon and about the earlier commit badbadb, was: invalid]"
    );
}

#[test]
fn a_revision_from_a_partly_broken_commit_is_marked_until_all_of_it_can_be_read() {
    let mut fleet = Fleet::new(1);
    let marked = |fleet: &Fleet| {
        ["a", "b"].map(|name| {
            fleet.deployments[&deployment("c0", name)]["metadata"]["annotations"][labels::INCOMPLETE] == "true"
        })
    };
    fleet.scan(true, &[("a", plain()), ("b", plain())]);
    let changed = [("a", spec(2, json!({}))), ("b", plain())];
    fleet.scan(false, &changed);
    assert_eq!((fleet.wait(60), marked(&fleet)), (0, [true, false]));
    fleet.scan(true, &changed);
    assert_eq!(marked(&fleet), [false, false]);
}

#[test]
fn a_hub_beside_fleet_keeps_out_of_what_is_fleets() {
    let mut fleet = Fleet::of_shard(labels::BESIDE_FLEET_SHARD, 1);
    let theirs = json!({ "metadata": { "labels": { labels::REPO_NAME: "repo", labels::BUNDLE_NAMESPACE: NS } } });
    fleet.feed(Kind::BundleDeployment, &deployment("c0", "a"), Some(theirs.clone()));
    fleet.put(Kind::Bundle, "a", theirs.clone());
    fleet.scan(true, &[("a", plain())]);
    assert!(fleet.deployments.is_empty() && fleet.index.deployments.is_empty());
    assert_eq!(
        fleet.status()["display"]["message"],
        "Fleet still has the Bundle a; run moorline migrate --gitrepo repo"
    );

    fleet.feed(Kind::Bundle, &Key::new(NS, "a"), None);
    fleet.settle();
    assert!(fleet.deployments.keys().eq([&Key::new(&namespace_beside_fleet(NS, "c0"), "a")]));
    for (name, shard) in [("s-ours", labels::BESIDE_FLEET_SHARD), ("s-anothers", "")] {
        let metadata = json!({ "labels": { labels::STORE: "1", labels::SHARD: shard } });
        fleet.feed(Kind::Content, &Key::new("", name), Some(json!({ "metadata": metadata })));
    }
    assert!(fleet.index.garbage().into_keys().eq([Kind::Content.named("", "s-ours")]));

    fleet.put(Kind::Bundle, "a", theirs);
    assert_eq!((fleet.settle(), fleet.deployments.len()), (1, 0), "Fleet took the bundle back");
}

#[test]
fn only_a_change_of_intent_orders_a_removal() {
    let mut fleet = Fleet::new(2);
    fleet.scan(true, &[("a", plain()), ("b", plain())]);
    fleet.all_report_ready();
    let orders = |fleet: &mut Fleet| {
        fleet.wait(0);
        fleet.wait(60);
        fleet.ordered()
    };
    fleet.scan(false, &[("a", plain())]);
    assert_eq!(orders(&mut fleet), [], "a scan that may have missed it");
    fleet.put(
        Kind::ClusterGroup,
        "default",
        json!({ "spec": { "selector": { "matchExpressions": [{ "key": "a", "operator": "in" }] } } }),
    );
    assert_eq!(orders(&mut fleet), [], "a selector that cannot be read");
    fleet.put(Kind::ClusterGroup, "default", json!({ "spec": { "selector": {} } }));
    fleet.feed(Kind::Cluster, &Key::new(NS, "c1"), None);
    assert_eq!(orders(&mut fleet), [], "a deleted Cluster");

    fleet.scan(true, &[("a", plain())]);
    assert_eq!(fleet.ordered(), [], "more changes may follow");
    assert_eq!(orders(&mut fleet), [deployment("c0", "b")]);
    fleet.scan(true, &[("a", plain()), ("b", plain())]);
    assert_eq!(fleet.ordered(), [], "the order was not withdrawn");
}

#[test]
fn a_renamed_bundle_leaves_a_cluster_only_after_its_successor_arrives() {
    let mut fleet = Fleet::new(2);
    fleet.scan(true, &[("old", plain())]);
    let canary = json!({ "rolloutStrategy": { "partitions": [{ "clusterName": "c0", "maxUnavailable": 0 }] } });
    fleet.scan(true, &[("new", spec(1, canary))]);
    fleet.wait(60);
    assert_eq!(fleet.ordered(), [], "it may yet turn out to be empty");
    fleet.report(&deployment("c0", "new"), false);
    fleet.wait(60);
    assert_eq!(fleet.ordered(), [deployment("c0", "old")]);
    (0..2).for_each(|_| fleet.all_report_ready());
    fleet.wait(60);
    assert_eq!(fleet.ordered().len(), 2);
}

#[test]
fn a_deployment_goes_only_with_its_receipt_and_a_late_keep_resources_counts() {
    let (mut fleet, key) = (Fleet::new(1), deployment("c0", "a"));
    fleet.scan(true, &[("a", plain())]);
    let deleted =
        json!({ "metadata": { "deletionTimestamp": "1970-01-01T00:00:00Z" }, "spec": { "keepResources": true } });
    fleet.put(Kind::GitRepo, "repo", deleted);
    assert!(!fleet.index.is_retired(&Kind::GitRepo.named(NS, "repo")));
    fleet.settle();
    assert!(fleet.index.is_retired(&Kind::GitRepo.named(NS, "repo")));
    let deployment: BundleDeployment = parse(fleet.deployments[&key].clone());
    assert!(deployment.spec.options.keep_resources);

    fleet.feed(Kind::GitRepo, &Key::new(NS, "repo"), None);
    assert_eq!(fleet.wait(60), 0);
    fleet.write(&key, Write::Status(0, json!({ "appliedDeploymentID": deployment.removal().unwrap().receipt() })));
    fleet.settle();
    assert!(fleet.deployments.is_empty() && fleet.index.deployments.is_empty() && fleet.index.totals.is_empty());
    assert!(fleet.index.bundles.is_empty());
}

#[test]
fn a_revision_that_fails_its_trial_is_rolled_back_everywhere_until_the_fix() {
    let rules = json!({ "name": api::Extensions::FILE, "content": r#"{"rollout": {"rollbackAfter": "1m"}}"# });
    let at =
        |version| [("a", spec(version, json!({ "resources": [rules], "rolloutStrategy": { "maxUnavailable": 1 } })))];
    let mut fleet = Fleet::new(3);
    fleet.scan(true, &at(1));
    fleet.all_report_ready();
    fleet.scan(true, &at(2));
    fleet.all_report_ready();
    fleet.report(&deployment("c1", "a"), false);
    fleet.wait(30);
    fleet.index.take_over(fleet.now);
    fleet.scan(true, &at(2));
    fleet.wait(59);
    assert_eq!(fleet.versions(), [2, 2, 1], "a new leader starts the trial again");
    fleet.wait(1);
    fleet.all_report_ready();
    assert_eq!((fleet.wait(3600), fleet.versions()), (0, vec![1, 1, 1]));
    let message = "OutOfSync(3) [Bundle a: rolled back: the new revision did not become ready on Cluster fleet/c1]";
    assert_eq!(fleet.status()["display"]["message"], message);

    fleet.scan(true, &at(3));
    (0..3).for_each(|_| fleet.all_report_ready());
    fleet.report(&deployment("c1", "a"), false);
    fleet.wait(3600);
    assert_eq!(fleet.versions(), [3, 3, 3], "an outage after the trial is no reason to roll back");
}

#[test]
fn only_parts_that_nothing_points_at_are_garbage() {
    let mut fleet = Fleet::new(1);
    fleet.scan(true, &[("a", plain())]);
    let used =
        parse::<BundleDeployment>(fleet.deployments[&deployment("c0", "a")].clone()).spec.content_name().to_owned();
    for (name, chunks) in [(&*used, "needed"), ("s-needed", ""), ("s-old", "spare"), ("s-spare", "")] {
        let metadata = json!({ "labels": { labels::STORE: "1" }, "annotations": { labels::CHUNKS: chunks } });
        fleet.feed(Kind::Content, &Key::new("", name), Some(json!({ "metadata": metadata })));
    }
    fleet.put(Kind::Secret, "values-of-a-user", json!({}));
    let garbage: BTreeSet<_> = fleet.index.garbage().into_keys().map(|id| id.key.name.to_string()).collect();
    assert_eq!(Vec::from_iter(garbage), ["s-old", "s-spare"]);
}

#[test]
fn running_totals_equal_a_fresh_count_after_any_history() {
    let (mut fleet, mut random) = (Fleet::new(4), StdRng::seed_from_u64(3));
    for step in 0..400 {
        let cluster = format!("c{}", random.random_range(0..4));
        let key = deployment(&cluster, if random.random() { "a" } else { "b" });
        let (flag, connected) = (random.random::<bool>(), if random.random() { "True" } else { "False" });
        match random.random_range(0..8) {
            0 => fleet.scan(
                true,
                &[("a", spec(step, json!({ "paused": flag }))), ("b", plain())][..random.random_range(1..3)],
            ),
            1 => {
                let status = json!({ "conditions": [{ "type": "Connected", "status": connected }] });
                fleet.put(
                    Kind::Cluster,
                    &cluster,
                    json!({ "metadata": { "labels": { "in": flag.to_string() } }, "status": status }),
                );
            }
            2 => fleet.put(
                Kind::ClusterGroup,
                "default",
                json!({ "spec": { "selector": { "matchLabels": { "in": flag.to_string() } } } }),
            ),
            3 => fleet.feed(Kind::Cluster, &Key::new(NS, &cluster), None),
            4 => fleet.write(&key, Write::Delete(0)),
            _ if fleet.deployments.contains_key(&key) => fleet.report(&key, flag),
            _ => {}
        }
        fleet.wait(1);
        let Index { deployments, clusters, groups, .. } = &fleet.index;
        let rows = || deployments.values().filter_map(|deployment| deployment.row.as_ref());
        let members = &groups[&Key::new(NS, "default")].members;
        assert!(members.iter().eq(clusters.iter().filter(|(_, it)| !it.view.groups.is_empty()).map(|(key, _)| key)));
        for state in State::STORED {
            let counted = |id: Id| fleet.index.totals(&id).summary.count(state) as usize;
            let in_state = || rows().filter(|row| row.state == Some(state));
            assert_eq!(counted(Kind::GitRepo.named(NS, "repo")), in_state().count());
            assert_eq!(
                counted(Kind::ClusterGroup.named(NS, "default")),
                in_state().filter(|it| members.contains(&it.cluster)).count()
            );
        }
        assert!(rows().all(|row| row.state != Some(State::Ready) || clusters[&row.cluster].outage().is_none()));
    }
}
