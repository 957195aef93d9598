//! A replica that takes a namespace over knows less than the last one did, and must not act as if it knew more.

use super::*;

impl Fleet {
    /// Takes over while git is away, and plans from Bundles that the last replica has stored.
    fn take_over_stored(&mut self, bundles: &[(&str, Value)]) {
        self.put_scan(true, bundles);
        let stored = self.index.sources[&Kind::GitRepo.named(NS, "repo")].scan.clone().unwrap();
        self.index.take_over(self.now);
        for (name, definition) in &stored.bundles {
            let key = Key::new(NS, name);
            self.index.intend(&key);
            let plan = self.plan_from(&key, definition.clone()).unwrap();
            self.carry_out(plan);
        }
    }

    /// Makes this GitRepo the one that is scanned from now on.
    fn switch_to(&mut self, repo: &str) {
        self.labels[labels::REPO_NAME] = json!(repo);
        self.put(Kind::GitRepo, repo, json!({ "metadata": { "labels": self.labels } }));
    }

    /// Takes over, and fails to fetch every source.
    fn take_over_offline(&mut self) {
        self.index.take_over(self.now);
        self.index.sources.values_mut().for_each(|source| source.attempted = true);
    }
}

#[test]
fn a_revision_that_is_given_before_the_first_scan_may_be_from_a_partly_broken_commit() {
    let (mut fleet, changed) = (Fleet::new(1), [("a", spec(2, json!({})))]);
    let is_marked = |fleet: &Fleet| fleet.deployments.values().any(|it| it.to_string().contains(labels::INCOMPLETE));
    fleet.deploy(&["a"]);
    fleet.take_over_stored(&changed);
    fleet.scan(false, &changed);
    assert_eq!((fleet.versions(), is_marked(&fleet)), (vec![2], true));
    fleet.scan(true, &changed);
    assert!(!is_marked(&fleet));
}

#[test]
fn no_bundle_changes_its_namespace_before_the_first_scan() {
    let within =
        |namespace: &str| ["a", "b", "c"].map(|name| (name, spec(1, json!({ "defaultNamespace": namespace }))));
    let mut fleet = Fleet::new(1);
    let moved = |fleet: &Fleet| {
        fleet.deployments.values().filter(|it| it["spec"]["options"]["defaultNamespace"] == "new").count()
    };
    fleet.deploy_specs(&within("old"));
    fleet.take_over_stored(&within("new"));
    assert_eq!(moved(&fleet), 0);
    fleet.deploy_specs(&within("new"));
    assert_eq!((moved(&fleet), fleet.brakes().len()), (0, 1));
}

#[test]
fn a_hold_stays_while_the_rest_of_its_change_has_not_been_planned() {
    let mut fleet = Fleet::new(1);
    fleet.deploy(&["a", "b", "c", "d"]);
    fleet.deploy(&["a"]);
    let held = fleet.deployments.clone();
    fleet.index.take_over(fleet.now);
    fleet.put_scan(true, &[("a", plain())]);
    for bundle in ["a", "b", "b"] {
        fleet.now += Duration::from_secs(5);
        fleet.run_only(bundle);
    }
    assert_eq!((fleet.brakes().len(), &fleet.deployments), (1, &held));
}

#[test]
fn a_hold_stays_while_the_rest_of_its_change_is_in_a_source_that_is_away() {
    let (mut fleet, on) = (Fleet::new(2), |cluster: &str| spec(1, json!({ "targets": [{ "clusterName": cluster }] })));
    for (repo, [near, far]) in [("other", ["a", "b"]), ("repo", ["c", "d"])] {
        fleet.switch_to(repo);
        fleet.deploy_specs(&[(near, on("c0")), (far, on("c1"))]);
    }
    fleet.switch_to("other");
    fleet.put_scan(true, &[("b", on("c1"))]);
    fleet.switch_to("repo");
    fleet.deploy_specs(&[("d", on("c1"))]);
    let held = (vec![], vec!["the cluster would lose all of its bundles".to_owned()]);
    assert_eq!((fleet.ordered(), fleet.brakes()), held);

    fleet.take_over_offline();
    fleet.deploy_specs(&[("d", on("c1"))]);
    assert_eq!((fleet.ordered(), fleet.brakes()), held);
}

#[test]
fn a_dropped_bundle_that_could_not_be_planned_still_counts() {
    let mut fleet = Fleet::new(1);
    fleet.deploy(&["a", "b", "c", "d"]);
    fleet.index.take_over(fleet.now);
    fleet.put_scan(true, &[("a", plain())]);
    fleet.index.intend(&Key::new(NS, "c"));
    fleet.index.conclude(&Key::new(NS, "c"), Some("its files could not be read".into()));
    for bundle in ["a", "b", "d", "b", "d"] {
        fleet.now += Duration::from_secs(5);
        fleet.run_only(bundle);
    }
    assert_eq!(fleet.ordered(), []);
    fleet.wait(5);
    fleet.wait(5);
    assert_eq!((fleet.ordered(), fleet.brakes()), (vec![], vec!["the source would lose 3 of its 4 bundles".into()]));
}

#[test]
fn a_deletion_waits_for_the_first_scan_of_another_source_on_its_cluster() {
    let (mut fleet, key) = (Fleet::new(1), deployment("c0", "a"));
    for (repo, bundle) in [("other", "b"), ("repo", "a")] {
        fleet.switch_to(repo);
        fleet.deploy(&[bundle]);
    }
    fleet.index.take_over(fleet.now);
    fleet.report_dropped_objects(&key);
    fleet.scan(true, &[("a", plain())]);
    fleet.wait(30);
    assert_eq!(fleet.outstanding(&key), None);
    fleet.switch_to("other");
    fleet.scan(true, &[("b", plain())]);
    assert_eq!(fleet.outstanding(&key), Some(vec![]));
}

#[test]
fn a_rollout_does_not_look_finished_before_its_bundles_have_been_planned() {
    let partitions = ["c0", "c1"].map(|name| json!({ "name": name, "clusterName": name, "maxUnavailable": 0 }));
    let staged = [("a", spec(2, json!({ "rolloutStrategy": { "partitions": partitions, "maxUnavailable": 0 } })))];
    let mut fleet = Fleet::new(2);
    fleet.deploy(&["a"]);
    fleet.scan(true, &staged);
    assert_eq!(fleet.status()["summary"]["outOfSync"], 2);

    let rolled_up = [Kind::GitRepo.named(NS, "repo"), Kind::ClusterGroup.named(NS, "default")];
    fleet.index.take_over(fleet.now);
    assert!(rolled_up.iter().all(|id| crate::status::update(&fleet.index, id, fleet.now).is_none()));
    fleet.index.stale.clear();
    fleet.scan(true, &staged);
    assert!(rolled_up.iter().all(|id| fleet.index.stale.contains(id)));
    assert_eq!(fleet.status()["summary"]["outOfSync"], 2);
}

#[test]
fn an_update_holds_only_for_the_version_that_was_planned_from() {
    let (mut fleet, key) = (Fleet::new(1), deployment("c0", "a"));
    fleet.deploy(&["a"]);
    fleet.write(&key, Write::Merge(json!({ "metadata": { "resourceVersion": "7" } })));
    fleet.put_scan(true, &[("a", spec(2, json!({})))]);
    let change = fleet.plan(&Key::new(NS, "a")).unwrap().steps.remove(0).change.unwrap();
    let condition = ("/metadata/resourceVersion", json!("7"));
    assert!(matches!(write_for(change), Some(Write::Set(fields)) if fields.contains(&condition)));
}
