//! What a deployment hears of the rest of its commit.

use api::{BundleDeployment, Outstanding};
use serde_json::{Value, json};

use super::{Fleet, NS, deployment, plain, spec};
use crate::id::{Key, Kind};
use crate::server::Write;
use crate::testing::parse;

impl Fleet {
    /// Plays an agent that has applied its revision, and has objects to delete.
    pub(super) fn report_dropped_objects(&mut self, key: &Key) {
        self.report(key, true);
        self.write(key, Write::Merge(json!({ "status": { "conditions": [{ "type": "Pruning", "status": "True" }] } })));
    }

    pub(super) fn outstanding(&self, key: &Key) -> Option<Vec<String>> {
        let outstanding = parse::<BundleDeployment>(self.deployments[key].clone()).delivery()?.outstanding;
        Some(outstanding.iter().map(Outstanding::to_string).collect())
    }

    /// Gives the GitRepo a new generation, which has not been scanned.
    fn edit_source(&mut self) {
        let (id, source) = self.index.sources.first_key_value().unwrap();
        let (name, generation) = (id.key.name.to_string(), source.object.generation() + 1);
        self.put(Kind::GitRepo, &name, json!({ "metadata": { "generation": generation } }));
    }

    fn is_owed_nothing_yet(&mut self, key: &Key) -> bool {
        let plan = self.index.plan_deliveries(&key.namespace, self.now);
        plan.steps.is_empty() && plan.again.is_some()
    }
}

#[test]
fn a_bundle_that_a_rollout_keeps_back_is_outstanding_until_it_arrives() {
    let mut fleet = Fleet::new(2);
    fleet.scan(true, &[("a", plain())]);
    fleet.all_report_ready();
    let partitions = ["c0", "c1"].map(|name| json!({ "name": name, "clusterName": name, "maxUnavailable": 0 }));
    let staged = spec(1, json!({ "rolloutStrategy": { "partitions": partitions } }));
    fleet.scan(true, &[("a", spec(2, json!({}))), ("b", staged)]);
    let [first, second] = ["c0", "c1"].map(|cluster| deployment(cluster, "a"));
    assert_eq!(fleet.outstanding(&second), None, "only a deployment that asks is written to");

    fleet.report_dropped_objects(&first);
    fleet.report_dropped_objects(&second);
    fleet.settle();
    assert_eq!(fleet.outstanding(&first), Some(Vec::new()));
    let late = fleet.outstanding(&second).unwrap().concat();
    assert!(late.starts_with("bundle b has not reached this cluster: waiting for Cluster fleet/c0"), "{late}");
    assert_eq!(fleet.wait(60), 0);

    fleet.report(&deployment("c0", "b"), true);
    fleet.settle();
    assert_eq!(fleet.outstanding(&second), Some(Vec::new()));
}

/// A commit has moved an object from `a` to `b`, which is late on `c1`. All bundles target the clusters labelled `prod`.
struct Move {
    fleet: Fleet,
    giver: Key,
    commit: [(&'static str, Value); 4],
}

impl Move {
    fn start() -> Self {
        let targets = json!([{ "clusterSelector": { "matchLabels": { "env": "prod" } } }]);
        let for_prod = |revision| spec(revision, json!({ "targets": targets }));
        let partitions = ["c0", "c1"].map(|name| json!({ "name": name, "clusterName": name, "maxUnavailable": 0 }));
        let staged = spec(1, json!({ "targets": targets, "rolloutStrategy": { "partitions": partitions } }));
        let (mut fleet, giver) = (Fleet::new(2), deployment("c1", "a"));
        ["c0", "c1"].into_iter().for_each(|cluster| fleet.label(cluster, "prod"));
        fleet.deploy_specs(&["a", "x", "y"].map(|name| (name, for_prod(1))));
        let commit = [("a", for_prod(2)), ("x", for_prod(1)), ("y", for_prod(1)), ("b", staged)];
        fleet.scan(true, &commit);
        fleet.report_dropped_objects(&giver);
        Self { fleet, giver, commit }
    }

    #[track_caller]
    fn assert_waits(&mut self) {
        self.fleet.settle();
        for _ in 0..3 {
            assert_ne!(self.fleet.outstanding(&self.giver), Some(Vec::new()));
            self.fleet.wait(5);
        }
    }

    #[track_caller]
    fn assert_ends(mut self) {
        self.fleet.scan(true, &self.commit);
        self.fleet.report(&deployment("c0", "b"), true);
        self.fleet.wait(5);
        assert_eq!(self.fleet.outstanding(&self.giver), Some(Vec::new()));
    }
}

#[test]
fn neither_a_wrong_branch_nor_its_undoing_releases_a_waiting_deletion() {
    // The bundle that gives the object away goes with the slip, or stays.
    for giver_stays in [false, true] {
        let mut it = Move::start();
        it.fleet.scan(true, &[if giver_stays { it.commit[0].clone() } else { ("stray", plain()) }]);
        it.assert_waits();
        it.fleet.edit_source();
        it.assert_waits();
        it.assert_ends();
    }
}

#[test]
fn a_mistyped_label_does_not_release_a_waiting_deletion() {
    let mut it = Move::start();
    it.fleet.put(Kind::Cluster, "c1", json!({ "metadata": { "labels": { "env": "prd" } } }));
    it.assert_waits();
    it.fleet.label("c1", "prod");
    it.assert_ends();
}

#[test]
fn a_new_leader_waits_for_a_late_bundle_that_its_scan_cannot_read() {
    let mut it = Move::start();
    it.fleet.put(Kind::Bundle, "b", json!({ "metadata": { "labels": it.fleet.labels } }));
    it.fleet.index.take_over(it.fleet.now);
    it.fleet.scan(false, &it.commit[..3]);
    it.assert_waits();
    it.assert_ends();
}

#[test]
fn a_deployment_that_has_lost_its_labels_hears_nothing() {
    for labels in [json!(null), json!({ api::labels::REPO_NAME: null })] {
        let Move { mut fleet, giver, .. } = Move::start();
        fleet.write(&giver, Write::Merge(json!({ "metadata": { "labels": labels, "annotations": null } })));
        fleet.now += std::time::Duration::from_secs(5);
        assert!(fleet.index.plan_deliveries(&giver.namespace, fleet.now).steps.is_empty());
    }
}

#[test]
fn a_receiver_that_has_lost_its_labels_has_not_arrived() {
    let (mut fleet, giver) = (Fleet::new(1), deployment("c0", "a"));
    fleet.scan(true, &[("a", plain()), ("b", plain())]);
    fleet.report_dropped_objects(&giver);
    fleet.write(&deployment("c0", "b"), Write::Merge(json!({ "metadata": { "labels": null } })));
    assert!(fleet.is_owed_nothing_yet(&giver));
    fleet.wait(5);
    assert_eq!(fleet.outstanding(&giver), Some(Vec::new()));
}

#[test]
fn a_bundle_that_cannot_be_made_is_outstanding_until_git_drops_it() {
    let template = json!({ "helm": { "values": { "zone": "${ .ClusterLabels.absent }" } } });
    let rollout = json!({ "rolloutStrategy": { "maxUnavailable": "half" } });
    for broken in [template, rollout] {
        let (mut fleet, key) = (Fleet::new(1), deployment("c0", "a"));
        fleet.scan(true, &[("a", plain()), ("b", spec(1, broken))]);
        fleet.report_dropped_objects(&key);
        fleet.settle();
        assert!(fleet.outstanding(&key).unwrap().concat().starts_with("bundle b "));
        fleet.scan(true, &[("a", plain())]);
        fleet.wait(5);
        assert_eq!(fleet.outstanding(&key), Some(Vec::new()));
    }
}

#[test]
fn nothing_is_said_while_a_sibling_is_still_to_be_planned_or_written() {
    let (mut fleet, key) = (Fleet::new(1), deployment("c0", "a"));
    fleet.scan(true, &[("a", plain()), ("b", plain())]);
    fleet.put_scan(true, &[("a", spec(2, json!({}))), ("b", spec(2, json!({})))]);
    fleet.run_only("a");
    fleet.report_dropped_objects(&key);
    assert!(fleet.is_owed_nothing_yet(&key));
    fleet.plan(&Key::new(NS, "b")).unwrap();
    assert!(fleet.is_owed_nothing_yet(&key));
    fleet.run_only("b");

    // A new label may give a sibling another customization.
    fleet.put(Kind::Cluster, "c0", json!({ "metadata": { "labels": { "env": "prod" } } }));
    fleet.run_only("a");
    assert!(fleet.is_owed_nothing_yet(&key));
    fleet.settle();
    assert_eq!(fleet.outstanding(&key), Some(Vec::new()));

    // For as long as it has something to delete, it hears of each later commit.
    fleet.scan(true, &[("a", spec(2, json!({}))), ("b", spec(3, json!({})))]);
    let id = |name| fleet.deployments[&deployment("c0", name)]["spec"]["deploymentID"].as_str().unwrap();
    let given = api::Delivery::digest([("a", id("a")), ("b", id("b"))].into_iter());
    assert_eq!(parse::<BundleDeployment>(fleet.deployments[&key].clone()).delivery().unwrap().given, given);

    fleet.scan(true, &[("a", spec(3, json!({}))), ("b", spec(2, json!({})))]);
    fleet.report(&key, true);
    fleet.scan(true, &[("a", spec(2, json!({}))), ("b", spec(2, json!({})))]);
    assert_eq!(fleet.outstanding(&key), None, "an old word does not come back with its revision");
}

#[test]
fn a_new_leader_that_cannot_read_the_source_says_so() {
    let (mut fleet, key) = (Fleet::new(1), deployment("c0", "a"));
    fleet.scan(true, &[("a", plain())]);
    fleet.index.take_over(fleet.now);
    fleet.report_dropped_objects(&key);
    assert!(fleet.is_owed_nothing_yet(&key));
    fleet.index.sources.values_mut().for_each(|source| source.attempted = true);
    fleet.settle();
    assert_eq!(fleet.outstanding(&key), Some(vec![Outstanding::Scan.to_string()]));
}

#[test]
fn a_removal_hears_of_a_dependent_whose_order_is_still_to_come() {
    let (mut fleet, key) = (Fleet::new(1), deployment("c0", "operator"));
    let instance = spec(1, json!({ "dependsOn": [{ "name": "operator" }] }));
    fleet.scan(true, &[("instance", instance), ("operator", plain()), ("x", plain()), ("y", plain())]);
    fleet.all_report_ready();
    assert_eq!(fleet.outstanding(&deployment("c0", "instance")), Some(Vec::new()));
    fleet.scan(true, &[("x", plain()), ("y", plain())]);
    fleet.now += std::time::Duration::from_secs(5);
    fleet.run_only("operator");
    fleet.settle();
    assert!(fleet.outstanding(&key).unwrap().concat().ends_with("the removal of bundle instance"));
    fleet.wait(1);
    assert_eq!(fleet.outstanding(&key), Some(Vec::new()));
}

#[test]
fn a_report_that_changes_no_delivery_has_none_planned() {
    let mut fleet = Fleet::new(1);
    fleet.scan(true, &[("a", plain()), ("b", plain())]);
    let [waiting, other] = ["a", "b"].map(|bundle| deployment("c0", bundle));
    fleet.report_dropped_objects(&waiting);
    fleet.settle();
    assert_eq!(fleet.outstanding(&waiting), Some(vec![]));
    fleet.write(&other, Write::Status(0, json!({ "ready": true })));
    assert_eq!(fleet.index.due, [].into());
}
