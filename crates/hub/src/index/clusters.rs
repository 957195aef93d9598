//! Clusters, and what decides which bundles reach them and when: groups, mappings and schedules.

use std::collections::BTreeSet;
use std::sync::Arc;

use api::{
    BundleSpec, Cluster, ClusterGroup, ClusterMatch, Condition, LabelSelector, ObjectMeta, Schedule, StringMap, labels,
};
use jiff::Timestamp;

use super::bundles::BundleEntry;
use super::{Index, put};
use crate::id::{Key, Kind, version, within};
use crate::model::schedule::Window;

pub(crate) struct ClusterEntry {
    pub(crate) object: Arc<Cluster>,
    /// Replaced only when it changes, so that its address tells targeting whether to look again.
    pub(crate) view: Arc<bundle::Cluster>,
    /// The hub's namespace for its deployments.
    pub(crate) deployment_namespace: Arc<str>,
    pub(crate) window: WindowState,
    pub(crate) probe: Option<Probe>,
    /// When this hub last saw it come online or go offline.
    pub(crate) contact_since: Timestamp,
}

/// Of several Schedules that cover a cluster, the greatest counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WindowState {
    #[default]
    Unscheduled,
    Closed,
    Open,
}

/// What the hub last found of a cluster.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Probe {
    pub(crate) contact: Contact,
    /// The time of day.
    pub(crate) last_seen: Option<Timestamp>,
    /// Bundles that run there with no deployment; none until its agent has said.
    pub(crate) orphans: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Contact {
    Online,
    /// It has no kubeconfig, and no agent has reported.
    Awaited,
    Offline(String),
    /// It cannot be served as it is set up.
    Refused(String),
}

pub(crate) struct GroupEntry {
    pub(crate) object: Arc<ClusterGroup>,
    pub(crate) members: BTreeSet<Key>,
    pub(crate) unready: BTreeSet<Key>,
}

pub(crate) struct ScheduleEntry {
    pub(crate) object: Arc<Schedule>,
    pub(crate) window: Result<Window, String>,
}

#[derive(Clone)]
pub(crate) struct Namespace {
    labels: StringMap,
    /// The Cluster that it says it is for, which may be gone.
    pub(super) cluster: Option<Key>,
    pub(crate) version: u64,
    pub(crate) terminating: bool,
}

impl ClusterEntry {
    /// Why its deployments' reports are not current. Read from its status, so that every shard agrees.
    pub(crate) fn outage(&self) -> Option<&Condition> {
        self.object.outage()
    }

    pub(crate) fn is_off_schedule(&self) -> bool {
        self.window == WindowState::Closed
    }
}

impl ScheduleEntry {
    pub(crate) fn is_open(&self) -> bool {
        self.window.as_ref().is_ok_and(|window| window.closes.is_some())
    }

    /// A selector that cannot be read may have meant any cluster, so it covers all.
    pub(crate) fn covers(&self, cluster: &bundle::Cluster) -> bool {
        self.object.spec.targets.clusters.iter().any(|target| target.validate().is_err() || cluster.matches(target))
    }
}

impl Index {
    pub(super) fn apply_cluster(&mut self, key: &Key, mut object: Option<Arc<Cluster>>, now: Timestamp) {
        if let Some(object) = object.as_mut().filter(|_| !self.ownership.writes_clusters()) {
            let kept = self.clusters.get(key).map(|entry| entry.object.status.clone());
            Arc::make_mut(object).status = kept.unwrap_or_default();
        }
        self.update_cluster(key, object, now);
    }

    /// Stands in for a write of a Cluster's status, where Clusters are not the hub's to write.
    pub(crate) fn keep_cluster_status(&mut self, key: &Key, status: api::ClusterStatus, now: Timestamp) {
        let Some(entry) = self.clusters.get(key) else { return };
        self.update_cluster(key, Some(Arc::new(Cluster { status, ..Cluster::clone(&entry.object) })), now);
    }

    fn update_cluster(&mut self, key: &Key, object: Option<Arc<Cluster>>, now: Timestamp) {
        let deployment_namespace: Arc<str> = self.ownership.cluster_namespace(key).into();
        let old = self.clusters.remove(key);
        let setup = |cluster: &Cluster| {
            let agent = labels::annotation(&cluster.metadata, api::ClusterRegistration::AGENT_KEY).to_owned();
            (cluster.metadata.generation, self.ownership.serves(&cluster.metadata), agent)
        };
        if old.as_ref().map(|old| setup(&old.object)) != object.as_deref().map(setup) {
            self.due.insert(Kind::Cluster.id(key));
        }
        let Some(object) = object else {
            self.cluster_by_namespace.remove(&deployment_namespace);
            return self.cluster_changed(key, &deployment_namespace);
        };
        let paused_or_new = old.as_ref().is_none_or(|old| old.object.spec.paused != object.spec.paused);
        let contact_changed = old.as_ref().and_then(ClusterEntry::outage) != object.outage();
        let contact = |it: &Cluster| Some(it.status.conditions.get(Condition::CONNECTED)?.last_transition_time.clone());
        let unchanged = old.as_ref().filter(|old| contact(&old.object) == contact(&object));
        let contact_since = unchanged.map_or(now, |old| old.contact_since);
        let (view, window, probe) = old.map(|old| (old.view, old.window, old.probe)).unwrap_or_default();
        self.cluster_by_namespace.insert(deployment_namespace.clone(), key.clone());
        self.clusters.insert(
            key.clone(),
            ClusterEntry {
                object,
                view,
                deployment_namespace: deployment_namespace.clone(),
                window,
                probe,
                contact_since,
            },
        );
        if self.review_cluster(key) || paused_or_new {
            self.cluster_changed(key, &deployment_namespace);
        } else if contact_changed {
            self.recount_cluster(&deployment_namespace);
        }
        self.update_groups_of(key);
        self.stale.insert(Kind::Cluster.id(key));
    }

    /// Works out a cluster's groups and window again, and says whether anything differs.
    fn review_cluster(&mut self, key: &Key) -> bool {
        let Some(entry) = self.clusters.get_mut(key) else { return false };
        let groups = within(&self.groups, &key.namespace).map(|(_, group)| &*group.object);
        let view = bundle::Cluster::from_resource(&entry.object, groups);
        let schedules = within(&self.schedules, &key.namespace).filter(|(_, schedule)| schedule.covers(&view));
        let window =
            schedules.map(|(_, schedule)| if schedule.is_open() { WindowState::Open } else { WindowState::Closed });
        let window = window.max().unwrap_or_default();
        let changed = view != *entry.view || window != entry.window;
        if view != *entry.view {
            entry.view = Arc::new(view);
        }
        entry.window = window;
        changed
    }

    fn review_clusters(&mut self, namespace: &str) {
        let clusters: Vec<_> = within(&self.clusters, namespace)
            .map(|(key, entry)| (key.clone(), entry.deployment_namespace.clone()))
            .collect();
        for (key, deployment_namespace) in clusters {
            if self.review_cluster(&key) {
                self.cluster_changed(&key, &deployment_namespace);
            }
            self.update_groups_of(&key);
        }
    }

    fn cluster_changed(&mut self, key: &Key, deployment_namespace: &str) {
        let joined = self.clusters.get(key).map(|entry| &entry.view.groups);
        let groups = self.groups.range_mut(key.sibling("")..).take_while(|(group, _)| group.namespace == key.namespace);
        for (group, entry) in
            groups.filter(|(group, _)| !joined.is_some_and(|joined| joined.contains_key(&*group.name)))
        {
            entry.unready.remove(key);
            if entry.members.remove(key) {
                self.stale.insert(Kind::ClusterGroup.id(group));
            }
        }
        self.recount_cluster(deployment_namespace);
        self.stale.extend(within(&self.schedules, &key.namespace).map(|(schedule, _)| Kind::Schedule.id(schedule)));
        self.stale.insert(Kind::Cluster.id(key));
        self.wake_bundles_targeting(&key.namespace);
    }

    fn recount_cluster(&mut self, deployment_namespace: &str) {
        let deployments: Vec<_> = within(&self.deployments, deployment_namespace)
            .map(|(key, deployment)| (key.clone(), deployment.bundle().cloned()))
            .collect();
        for (key, bundle) in deployments {
            self.recount(&key);
            self.due.extend(
                bundle
                    .filter(|bundle| self.bundles.get(bundle).is_some_and(BundleEntry::is_rolling))
                    .map(|bundle| Kind::Bundle.id(&bundle)),
            );
        }
    }

    /// Enters a cluster in its groups, as ready or not.
    pub(super) fn update_groups_of(&mut self, key: &Key) {
        let Some(cluster) = self.clusters.get(key) else { return };
        let connected = cluster.object.status.conditions.get(Condition::CONNECTED).is_some_and(Condition::holds);
        let ready = connected && self.totals(&Kind::Cluster.id(key)).troubled.is_empty();
        for group in cluster.view.groups.keys().map(|name| key.sibling(name)) {
            let Some(entry) = self.groups.get_mut(&group) else { continue };
            let changed = if ready { entry.unready.remove(key) } else { entry.unready.insert(key.clone()) };
            if entry.members.insert(key.clone()) || changed {
                self.stale.insert(Kind::ClusterGroup.id(&group));
            }
        }
    }

    /// Wakes the bundles that may target the clusters of a namespace.
    fn wake_bundles_targeting(&mut self, namespace: &str) {
        let mut namespaces: BTreeSet<Arc<str>> =
            self.mappings.keys().map(|mapping| mapping.namespace.clone()).collect();
        namespaces.insert(namespace.into());
        namespaces.iter().for_each(|namespace| self.wake_bundles(namespace));
    }

    pub(super) fn apply_group(&mut self, key: &Key, object: Option<Arc<ClusterGroup>>) {
        self.stale.insert(Kind::ClusterGroup.id(key));
        if let (Some(entry), Some(object)) = (self.groups.get_mut(key), &object)
            && (&entry.object.spec, &entry.object.metadata.labels) == (&object.spec, &object.metadata.labels)
        {
            entry.object = object.clone();
            return;
        }
        let entry = object.map(|object| GroupEntry { object, members: BTreeSet::new(), unready: BTreeSet::new() });
        put(&mut self.groups, key, entry);
        self.review_clusters(&key.namespace);
        self.wake_bundles_targeting(&key.namespace);
    }

    pub(super) fn apply_schedule(&mut self, key: &Key, object: Option<Arc<Schedule>>, now: Timestamp) {
        put(
            &mut self.schedules,
            key,
            object.map(|object| ScheduleEntry { window: Window::at(&object.spec, now), object }),
        );
        self.review_clusters(&key.namespace);
        self.due.insert(Kind::Schedule.id(key));
        self.stale.insert(Kind::Schedule.id(key));
    }

    /// Opens or closes a Schedule's window as the time says, and returns when to do so next.
    pub(crate) fn tick_schedule(&mut self, key: &Key, now: Timestamp) -> Option<Timestamp> {
        let entry = self.schedules.get_mut(key)?;
        entry.window = Window::at(&entry.object.spec, now);
        let expires = entry.window.as_ref().ok().and_then(Window::expires);
        self.review_clusters(&key.namespace);
        self.stale.insert(Kind::Schedule.id(key));
        expires
    }

    pub(super) fn apply_namespace(&mut self, name: &Arc<str>, metadata: Option<&ObjectMeta>) {
        let old = self.namespaces.remove(name);
        let note = |key| metadata.map_or("", |metadata| labels::annotation(metadata, key));
        let stated =
            Some(Key::new(note(labels::CLUSTER_NAMESPACE), note(labels::CLUSTER))).filter(|key| !key.name.is_empty());
        if let Some(metadata) = metadata {
            if &**name == "kube-system" {
                self.hub_id = metadata.uid.clone().unwrap_or_default();
            }
            let (labels, terminating) =
                (metadata.labels.clone().unwrap_or_default(), metadata.deletion_timestamp.is_some());
            let namespace = Namespace { labels, cluster: stated.clone(), version: version(metadata), terminating };
            self.namespaces.insert(name.clone(), namespace);
        }
        let standing = |namespace: &Namespace| (namespace.labels.clone(), namespace.terminating);
        if old.as_ref().map(standing) == self.namespaces.get(name).map(standing) {
            return;
        }
        match self.cluster_by_namespace.get(name).cloned().or(stated) {
            Some(cluster) => {
                self.due.insert(Kind::Cluster.id(&cluster));
                self.wake_bundles_targeting(&cluster.namespace);
            }
            None if within(&self.clusters, name).next().is_some() => self.wake_bundles_targeting(name),
            None => {}
        }
    }

    pub(crate) fn record_probe(&mut self, key: &Key, probe: Probe) {
        if let Some(entry) = self.clusters.get_mut(key).filter(|entry| entry.probe.as_ref() != Some(&probe)) {
            entry.probe = Some(probe);
            self.stale.insert(Kind::Cluster.id(key));
        }
    }

    /// The clusters that a bundle may target: those of its namespace, and of namespaces that it is mapped to.
    pub(crate) fn candidates(&self, namespace: &str, bundle_labels: &StringMap) -> Vec<(Key, Arc<bundle::Cluster>)> {
        let selects = |selector: &Option<LabelSelector>, labels| selector.as_ref().is_some_and(|it| it.matches(labels));
        let mut namespaces = BTreeSet::from([namespace]);
        for (_, mapping) in
            within(&self.mappings, namespace).filter(|(_, it)| selects(&it.bundle_selector, bundle_labels))
        {
            let mapped = self.namespaces.iter().filter(|(_, it)| selects(&mapping.namespace_selector, &it.labels));
            namespaces.extend(mapped.map(|(name, _)| &**name));
        }
        let clusters = namespaces.into_iter().flat_map(|namespace| within(&self.clusters, namespace));
        clusters.map(|(key, entry)| (key.clone(), entry.view.clone())).collect()
    }

    /// A selector that cannot be read and that a bundle's targets depend on. It selects nothing, but nobody meant that.
    pub(crate) fn broken_selector(
        &self,
        namespace: &str,
        spec: &BundleSpec,
        clusters: &BTreeSet<&str>,
    ) -> Option<String> {
        let entries = || spec.targets.iter().map(|target| &target.clusters).chain(&spec.target_restrictions);
        let uses = |group: &Key, entry: &ClusterMatch| {
            entry.cluster_group_selector.is_some() || entry.cluster_group == *group.name
        };
        let groups = clusters.iter().flat_map(|namespace| within(&self.groups, namespace));
        let groups = groups.filter(|(key, _)| entries().any(|entry| uses(key, entry)));
        let groups = groups.map(|(key, group)| (Kind::ClusterGroup, key, &group.object.spec.selector));
        let mappings = within(&self.mappings, namespace).flat_map(|(key, mapping)| {
            [&mapping.bundle_selector, &mapping.namespace_selector].map(|it| (Kind::BundleNamespaceMapping, key, it))
        });
        groups.chain(mappings).find_map(|(kind, key, selector)| {
            Some(format!("{}: {}", kind.id(key), selector.as_ref()?.validate().err()?))
        })
    }

    /// The cluster that a deployment is for.
    pub(crate) fn cluster_of(&self, deployment: &Key) -> Option<(&Key, &ClusterEntry)> {
        self.clusters.get_key_value(self.cluster_by_namespace.get(&deployment.namespace)?)
    }
}
