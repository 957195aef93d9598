//! Which removals wait for a person, for their rollout, and for a hub that has read its source.

use super::*;

const NAMES: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];

impl Fleet {
    /// Scans these plain bundles, and lets every cluster deploy them.
    pub(super) fn deploy(&mut self, names: &[&str]) {
        self.deploy_specs(&names.iter().map(|name| (*name, plain())).collect::<Vec<_>>());
    }

    pub(super) fn deploy_specs(&mut self, bundles: &[(&str, Value)]) {
        self.now += Duration::from_secs(1);
        self.scan(true, bundles);
        self.now += Duration::from_secs(1);
        let unordered: Vec<_> = self.deployments.keys().filter(|key| !self.ordered().contains(key)).cloned().collect();
        unordered.iter().for_each(|key| self.report(key, true));
        self.wait(5);
    }

    pub(super) fn object(&self, key: &Key) -> BundleDeployment {
        parse(self.deployments[key].clone())
    }

    /// Each different reason for which a removal is held.
    pub(super) fn brakes(&self) -> Vec<String> {
        let held = self.deployments.keys().filter_map(|key| self.object(key).held_removal());
        Vec::from_iter(held.map(|held| held.brake.to_string()).collect::<BTreeSet<_>>())
    }

    fn approve(&mut self, key: &Key) {
        let approval = self.object(key).held_removal().unwrap().approval();
        self.write(key, Write::annotate(labels::REMOVAL_APPROVAL, &approval));
        self.settle();
    }

    fn carry_orders_out(&mut self) {
        for key in self.ordered() {
            self.write(&key, Write::Status(0, json!({ "appliedDeploymentID": self.object(&key).occasion() })));
        }
        self.settle();
    }

    fn add_condition(&mut self, key: &Key, kind: &str, message: &str) {
        let mut status = self.deployments[key]["status"].clone();
        status["conditions"] = json!([{ "type": kind, "status": "True", "message": message }]);
        self.write(key, Write::Status(0, status));
        self.settle();
    }

    fn restart(&mut self) {
        // The controller reads these from the Bundles again.
        let last = Vec::from_iter(self.index.bundles.iter().map(|(key, it)| (key.clone(), it.last_definition.clone())));
        self.index.take_over(self.now);
        for (key, definition) in last {
            self.index.bundles.get_mut(&key).unwrap().last_definition = definition;
        }
        self.index.recent_removals.clear();
    }

    pub(super) fn label(&mut self, cluster: &str, env: &str) {
        self.put(Kind::Cluster, cluster, json!({ "metadata": { "labels": { "env": env } } }));
        self.settle();
        self.wait(5);
    }
}

fn for_env(env: &str) -> Value {
    spec(1, json!({ "targets": [{ "clusterSelector": { "matchLabels": { "env": env } } }] }))
}

#[test]
fn a_bad_merge_is_held_until_it_is_undone() {
    let mut fleet = Fleet::new(2);
    fleet.deploy(&NAMES);
    let before = fleet.deployments.clone();
    fleet.deploy(&NAMES[..1]);
    assert_eq!((fleet.wait(3600), fleet.ordered()), (0, vec![]));
    assert_eq!(fleet.brakes(), ["the source would lose 9 of its 10 bundles"]);
    assert_eq!(fleet.status()["summary"]["outOfSync"], 18);
    fleet.deploy(&NAMES);
    assert_eq!(fleet.deployments, before);
}

#[test]
fn a_wrong_branch_is_held_however_many_bundles_it_brings() {
    let mut fleet = Fleet::new(1);
    fleet.deploy(&NAMES[..3]);
    fleet.deploy(&NAMES[3..]);
    fleet.restart();
    fleet.deploy(&NAMES[3..]);
    assert_eq!((fleet.ordered(), fleet.brakes()), (vec![], vec!["the source would lose 3 of its 3 bundles".into()]));
}

#[test]
fn removals_add_up_for_ten_minutes() {
    for (pause, is_held) in [(60, true), (600, false)] {
        let mut fleet = Fleet::new(1);
        fleet.deploy(&NAMES);
        fleet.deploy(&NAMES[..7]);
        assert_eq!(fleet.ordered().len(), 3);
        fleet.carry_orders_out();
        fleet.wait(pause);
        fleet.deploy(&NAMES[..4]);
        fleet.wait(3600);
        assert_eq!(fleet.ordered().len(), if is_held { 0 } else { 3 });
    }
}

#[test]
fn approving_some_lets_no_others_through() {
    let mut fleet = Fleet::new(1);
    fleet.deploy(&NAMES);
    fleet.deploy(&NAMES[..1]);
    NAMES[2..].iter().for_each(|name| fleet.approve(&deployment("c0", name)));
    assert_eq!(fleet.ordered().len(), 8);
    fleet.carry_orders_out();
    fleet.wait(5);
    fleet.wait(3600);
    assert_eq!((fleet.ordered(), fleet.deployments.len()), (vec![], 2));
}

#[test]
fn bundles_whose_objects_move_do_not_count() {
    let mut fleet = Fleet::new(1);
    fleet.deploy(&NAMES[..5]);
    fleet.deploy(&["a", "x", "y", "z"]);
    assert_eq!(fleet.ordered(), []);
    for name in ["b", "c", "d"] {
        fleet.add_condition(&deployment("c0", name), api::Condition::SUPERSEDED, "");
    }
    fleet.wait(5);
    assert_eq!(fleet.ordered().len(), 4);
}

#[test]
fn a_renamed_bundle_counts_once_in_the_next_change() {
    let mut fleet = Fleet::new(1);
    fleet.deploy(&NAMES[..4]);
    fleet.deploy(&NAMES[4..8]);
    for (old, new) in NAMES[..4].iter().zip(&NAMES[4..]) {
        let (old, new) = (deployment("c0", old), deployment("c0", new));
        let mut status = fleet.deployments[&new]["status"].clone();
        status["resources"] = fleet.deployments[&old]["status"]["resources"].clone();
        fleet.write(&new, Write::Status(0, status));
        fleet.approve(&old);
    }
    assert_eq!(fleet.ordered().len(), 4);
    fleet.carry_orders_out();
    fleet.wait(5);
    fleet.scan(true, &[(NAMES[4], plain())]);
    fleet.wait(60);
    assert_eq!((fleet.ordered(), fleet.brakes()), (vec![], vec!["the source would lose 3 of its 4 bundles".into()]));
}

#[test]
fn a_mistyped_label_is_held_and_do_not_deploy_is_not() {
    let mut fleet = Fleet::new(3);
    ["c0", "c1", "c2"].iter().for_each(|cluster| fleet.label(cluster, "prod"));
    fleet.deploy_specs(&[("a", for_env("prod")), ("b", for_env("prod")), ("c", for_env("prod"))]);
    fleet.label("c0", "prd");
    assert_eq!(fleet.brakes(), ["the cluster would lose 3 of its 3 bundles"]);
    fleet.label("c0", "prod");
    fleet.deploy_specs(&[("a", for_env("prd")), ("b", for_env("prod")), ("c", for_env("prod"))]);
    assert_eq!((fleet.ordered(), fleet.brakes()), (vec![], vec!["the bundle would leave 3 of its 3 clusters".into()]));

    let excluded = spec(1, json!({ "targets": [{ "clusterSelector": {}, "doNotDeploy": true }] }));
    fleet.deploy_specs(&NAMES[..3].iter().map(|name| (*name, excluded.clone())).collect::<Vec<_>>());
    assert_eq!((fleet.ordered().len(), fleet.brakes().len()), (9, 0));
}

#[test]
fn most_bundles_do_not_change_their_namespace_unasked() {
    let at =
        |namespaces: [&str; 3]| [0, 1, 2].map(|at| (NAMES[at], spec(1, json!({ "defaultNamespace": namespaces[at] }))));
    let mut fleet = Fleet::new(1);
    let namespaces = |fleet: &Fleet| {
        fleet
            .deployments
            .values()
            .map(|it| it["spec"]["options"]["defaultNamespace"].as_str().unwrap())
            .collect::<String>()
    };
    fleet.deploy_specs(&at(["p", "p", "p"]));
    fleet.deploy_specs(&at(["x", "p", "p"]));
    assert_eq!(namespaces(&fleet), "xpp");
    fleet.deploy_specs(&at(["y", "y", "y"]));
    assert_eq!((namespaces(&fleet), fleet.brakes().len(), fleet.wait(3600)), ("xpp".into(), 1, 0));
    ["a", "b"].iter().for_each(|name| fleet.approve(&deployment("c0", name)));
    fleet.wait(3600);
    assert_eq!(namespaces(&fleet), "yyp");
    fleet.deploy_specs(&at(["y", "y", "p"]));
    assert_eq!(fleet.brakes().len(), 0);
}

#[test]
fn a_source_sets_its_own_limit() {
    let mut fleet = Fleet::new(1);
    let limit = |fleet: &mut Fleet, share: &str| {
        let metadata = json!({ "labels": fleet.labels, "annotations": { labels::REMOVAL_LIMIT: share } });
        fleet.put(Kind::GitRepo, "repo", json!({ "metadata": metadata }));
        fleet.wait(5);
    };
    fleet.deploy(&NAMES);
    limit(&mut fleet, "10%");
    fleet.deploy(&NAMES[..8]);
    assert_eq!(fleet.ordered(), []);
    limit(&mut fleet, "20%");
    assert_eq!(fleet.ordered().len(), 2);
    limit(&mut fleet, "half");
    assert!(fleet.status()["conditions"].to_string().contains("removal-limit is ignored"));
}

#[test]
fn a_removal_soaks_also_under_a_new_leader() {
    let rules = json!({ "name": api::Extensions::FILE, "content": r#"{"rollout": {"soak": "1h"}}"# });
    let canary = json!({ "resources": [rules], "rolloutStrategy": { "partitions": [{ "clusterName": "c1" }] } });
    let mut fleet = Fleet::new(2);
    let both = [("a", plain()), ("b", spec(1, canary))];
    fleet.deploy_specs(&both);
    fleet.wait(3600);
    fleet.deploy_specs(&both);

    fleet.deploy(&["a"]);
    assert_eq!(fleet.ordered(), [deployment("c1", "b")]);
    fleet.carry_orders_out();
    fleet.restart();
    fleet.wait(60);
    fleet.deploy(&["a"]);
    fleet.wait(3000);
    assert!(fleet.object(&deployment("c0", "b")).removal().is_none());
    assert!(fleet.status()["display"]["message"].to_string().contains("soaks until"));
    fleet.wait(600);
    fleet.carry_orders_out();
    assert_eq!(fleet.deployments.len(), 2);
}

#[test]
fn only_a_hub_that_has_read_the_source_answers_an_agents_doubt() {
    let (mut fleet, key) = (Fleet::new(1), deployment("c0", "a"));
    fleet.deploy(&["a"]);
    let given = fleet.object(&key).sequence().unwrap();
    // It has a scan, but only of the commit that its status recalled.
    fleet.put(
        Kind::GitRepo,
        "repo",
        json!({ "metadata": { "labels": fleet.labels }, "spec": { "disablePolling": true } }),
    );
    fleet.add_condition(&key, api::Condition::OUTDATED, &(given + 5).to_string());
    let source = Kind::GitRepo.named(NS, "repo");
    assert_eq!(fleet.object(&key).sequence(), Some(given));
    assert!(fleet.index.sources[&source].asked_at.is_some());

    fleet.index.sources[&source].timings.polls.successes.inc();
    fleet.wait(1);
    assert!(fleet.object(&key).sequence() > Some(given + 5));
    assert_eq!(fleet.wait(1), 0);
}

#[test]
fn every_new_order_has_a_higher_number_even_from_a_hub_that_has_not_read_the_source() {
    let (mut fleet, key) = (Fleet::new(1), deployment("c0", "a"));
    let spec_of_repo = json!({ "disablePolling": true });
    fleet.put(Kind::GitRepo, "repo", json!({ "metadata": { "labels": fleet.labels }, "spec": spec_of_repo }));
    let numbers = [1, 2].map(|version| {
        fleet.deploy_specs(&[("a", spec(version, json!({})))]);
        fleet.object(&key).sequence()
    });
    assert_eq!(numbers, [Some(1), Some(2)]);
}
