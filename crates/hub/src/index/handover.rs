//! What the index forgets and wakes when work comes to this replica or goes to another.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kubernetes::leader::{Layout, POOL, Slot};

use super::Index;
use super::sources::SourceEntry;
use crate::id::{Id, Key, Kind, within};
use crate::share::{POOLS, Role, slot_of_cluster, slot_of_namespace};

impl Index {
    /// Namespaces go together while one deploys to a cluster of the other.
    pub(crate) fn layout(&self) -> Layout {
        let links = match self.ownership.shares_work() {
            true => self.crossings.keys().map(|(from, to)| (slot_of_namespace(from), slot_of_namespace(to))).collect(),
            false => (0..POOLS * POOL).map(|slot| (0, slot)).collect(),
        };
        Layout { pools: POOLS, links }
    }

    /// Whatever changes hands starts from what the last replica left in its status, and from nothing in memory.
    pub(crate) fn set_slots(&mut self, slots: &BTreeSet<Slot>, now: Timestamp) {
        let changed = slots ^ &self.share.slots.keys().copied().collect();
        self.share.slots.retain(|slot, _| slots.contains(slot));
        self.share.slots.extend((slots & &changed).into_iter().map(|slot| (slot, now)));
        let has_moved = |key: &Key| changed.contains(&slot_of_namespace(&key.namespace));

        let mut moved = Vec::new();
        for (id, entry) in self.sources.iter_mut().filter(|(id, _)| has_moved(&id.key)) {
            *entry = SourceEntry::new(entry.object.clone(), now);
            moved.push(id.clone());
        }
        for key in Vec::from_iter(self.bundles.keys().filter(|key| has_moved(key)).cloned()) {
            self.forget_plan(&key);
            moved.push(Kind::Bundle.id(&key));
            self.inherited.extend(self.share.has_namespace(&key.namespace).then_some(key));
        }
        for (key, entry) in &mut self.clusters {
            let has_other_agent = changed.contains(&slot_of_cluster(key));
            entry.probe.take_if(|_| has_other_agent && self.ownership.reaches(&entry.object));
            moved.extend((has_other_agent || has_moved(key)).then(|| Kind::Cluster.id(key)));
        }
        moved.extend(self.groups.keys().filter(|key| has_moved(key)).map(|key| Kind::ClusterGroup.id(key)));
        moved.extend(self.schedules.keys().filter(|key| has_moved(key)).map(|key| Kind::Schedule.id(key)));
        self.stale.extend(moved.iter().cloned());
        self.due.extend(moved);
        self.wake_deliveries();
    }

    pub(crate) fn set_role(&mut self, role: Role) {
        self.share.role = role;
        if role == Role::Leader {
            let stated = self.namespaces.values().filter_map(|namespace| namespace.cluster.as_ref());
            self.due.extend(self.clusters.keys().chain(stated).map(|key| Kind::Cluster.id(key)));
        }
    }

    /// The bundles of a namespace that this replica has taken over, and has yet to reconcile.
    fn inherited_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Key> {
        self.inherited.range(Key::new(namespace, "")..).take_while(move |key| *key.namespace == *namespace)
    }

    pub(crate) fn inherited_of<'a>(&'a self, source: &'a Id) -> impl Iterator<Item = &'a Key> {
        self.inherited_in(&source.key.namespace).filter(move |key| self.owning_source(key).as_ref() == Some(source))
    }

    /// Whether a namespace is this replica's, and it has reconciled all the bundles that came with it.
    pub(crate) fn knows_bundles_in(&self, namespace: &str) -> bool {
        self.share.has_namespace(namespace) && self.inherited_in(namespace).next().is_none()
    }

    pub(crate) fn is_inherited(&self, bundle: &Key) -> bool {
        self.inherited.contains(bundle)
    }

    /// Notes that a bundle's deployments say what this replica wants of them, and wakes the statuses that waited for that.
    pub(crate) fn adopt(&mut self, bundle: &Key) {
        let namespace = &*bundle.namespace;
        if !self.inherited.remove(bundle) {
            return;
        }
        self.stale.extend(self.owning_source(bundle));
        if self.knows_bundles_in(namespace) {
            self.stale.extend(within(&self.clusters, namespace).map(|(key, _)| Kind::Cluster.id(key)));
            self.stale.extend(within(&self.groups, namespace).map(|(key, _)| Kind::ClusterGroup.id(key)));
            self.stale.extend(Vec::from_iter(self.sources_in(namespace).map(|(id, _)| id.clone())));
        }
    }

    /// Keeps no more of a bundle than its watches show.
    pub(crate) fn forget_plan(&mut self, key: &Key) {
        self.inherited.remove(key);
        let Some(entry) = self.bundles.get_mut(key) else { return };
        (entry.planned, entry.targeting, entry.last_definition, entry.failure) = Default::default();
        if std::mem::take(&mut entry.deploying) | entry.source.take().is_some() {
            for deployment in entry.deployments.clone() {
                self.deployments.get_mut(&deployment).into_iter().for_each(|it| (it.want, it.leaving) = (None, None));
                self.recount(&deployment);
            }
        }
        if self.bundles.get(key).is_some_and(|entry| entry.object.is_none() && entry.deployments.is_empty()) {
            self.bundles.remove(key);
        }
    }

    /// The slot that an object's reconcile is part of; none if its controller sees to that itself.
    pub(crate) fn slot_of(&self, id: &Id) -> Option<Slot> {
        match id.kind {
            Kind::GitRepo | Kind::HelmOp | Kind::Bundle => Some(slot_of_namespace(&id.key.namespace)),
            Kind::Namespace => {
                let awaiting = self.awaiting_delivery.get(&id.key.name)?.iter().filter_map(|key| self.observed(key));
                let mut namespaces = awaiting.map(|observed| &observed.bundle.namespace);
                namespaces.find(|it| self.share.has_namespace(it)).map(|it| slot_of_namespace(it))
            }
            _ => None,
        }
    }

    /// Whether an object is of this hub's shard, and in one of this replica's namespaces.
    pub(crate) fn is_own(&self, metadata: &api::ObjectMeta) -> bool {
        self.ownership.serves(metadata) && self.share.has_namespace(metadata.namespace.as_deref().unwrap_or_default())
    }

    /// Whether this replica is the one to say if a cluster answers.
    pub(crate) fn probes(&self, key: &Key, cluster: &api::Cluster) -> bool {
        if self.ownership.reaches(cluster) { self.share.has_cluster(key) } else { self.share.role == Role::Leader }
    }

    /// As a replica that has just started alone.
    #[cfg(test)]
    pub(crate) fn take_over(&mut self, now: Timestamp) {
        self.set_slots(&BTreeSet::new(), now);
        self.set_slots(&(0..POOLS * POOL).collect(), now);
        self.set_role(Role::Leader);
    }
}
