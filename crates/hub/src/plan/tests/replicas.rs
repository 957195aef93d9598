//! What a replica writes and keeps, given its share.

use super::*;
use crate::index::{Contact, Probe};
use crate::share::{CLUSTER_SLOTS, NAMESPACE_SLOTS, slot_of_namespace};

impl Fleet {
    /// Writes a Cluster's status if this replica would, and gives what was written.
    fn write_status(&mut self, name: &str) -> Option<Value> {
        let id = Kind::Cluster.named(NS, name);
        let status = crate::status::update(&self.index, &id, self.now)?.status;
        let mut cluster = json!(self.index.clusters[&id.key].object);
        cluster["status"] = status.clone();
        self.put(Kind::Cluster, name, cluster);
        Some(status)
    }

    fn probe(&mut self, name: &str, contact: Contact) {
        self.index.record_probe(&Key::new(NS, name), Probe { contact, last_seen: Some(self.now), orphans: None });
    }
}

#[test]
fn a_large_settled_fleet_costs_one_write_of_status_for_five_heartbeats() {
    for (clusters, expected) in [(99, 30), (100, 6)] {
        let (mut fleet, mut writes) = (Fleet::new(clusters), 0);
        for _ in 0..30 {
            fleet.now += Duration::from_secs(60);
            let cluster = &fleet.index.clusters[&Key::new(NS, "c0")].object;
            assert!(!cluster.is_offline(fleet.now + Duration::from_secs(119)));
            fleet.probe("c0", Contact::Online);
            writes += fleet.write_status("c0").iter().count();
        }
        assert_eq!(writes, expected);
        let cluster = &fleet.index.clusters[&Key::new(NS, "c0")].object;
        assert!(cluster.is_offline(fleet.now + Duration::from_secs(481)), "a hub that has stopped goes unnoticed");

        fleet.probe("c0", Contact::Offline("silent".into()));
        assert_eq!(fleet.write_status("c0").unwrap()["agent"]["lastSeen"], fleet.now.to_string());
    }
}

#[test]
fn two_replicas_each_write_their_part_of_a_clusters_status_and_then_agree() {
    let (namespaces, clusters) = (NAMESPACE_SLOTS.collect(), CLUSTER_SLOTS.collect());
    let mut fleet = Fleet::new(0);
    fleet.put(Kind::Cluster, "far", json!({ "spec": { "kubeConfigSecret": "far" } }));
    fleet.index.set_slots(&namespaces, fleet.now);
    assert_eq!(fleet.write_status("far"), None);

    let write_contact = |fleet: &mut Fleet| {
        fleet.index.set_slots(&clusters, fleet.now);
        fleet.probe("far", Contact::Offline("no route".into()));
        fleet.write_status("far")
    };
    assert_eq!(write_contact(&mut fleet).unwrap()["display"]["state"], Value::Null);
    fleet.index.set_slots(&namespaces, fleet.now);
    assert_eq!(fleet.write_status("far").unwrap()["display"]["state"], "Offline");
    assert_eq!(write_contact(&mut fleet), None);
}

#[test]
fn a_replica_keeps_no_scan_or_plan_of_a_namespace_that_it_has_given_up() {
    let mut fleet = Fleet::new(2);
    fleet.scan(true, &[("a", json!({ "targets": [{ "clusterGroup": "default" }] }))]);
    assert_eq!(fleet.index.deployments.values().filter(|it| it.want.is_some()).count(), 2);
    fleet.index.set_slots(&BTreeSet::new(), fleet.now);
    let Index { sources, bundles, deployments, .. } = &fleet.index;
    assert!(sources.values().all(|it| it.scan.is_none()) && bundles.values().all(|it| it.targeting.is_none()));
    assert!(deployments.len() == 2 && deployments.values().all(|it| it.want.is_none()));
    assert!(crate::status::update(&fleet.index, &Kind::GitRepo.named(NS, "repo"), fleet.now).is_none());
}

#[test]
fn namespaces_go_together_for_as_long_as_one_has_a_deployment_on_a_cluster_of_the_other() {
    let (mut fleet, key) = (Fleet::new(1), deployment("c0", "guest"));
    for (from, links) in
        [("other", vec![(slot_of_namespace("other"), slot_of_namespace(NS))]), ("", vec![]), (NS, vec![])]
    {
        let metadata = json!({ "labels": { labels::BUNDLE_NAMESPACE: from } });
        fleet.feed(Kind::BundleDeployment, &key, Some(json!({ "metadata": metadata })));
        assert_eq!(Vec::from_iter(fleet.index.layout().links), links);
    }
}
