//! Everything that the hub knows, in memory, changed by ordinary synchronous calls.
//!
//! Watches [`apply`](Index::apply) objects and controllers report what they did. Either may leave objects in `due`, for
//! the work queue, and in `stale`, for the status writer. A deployment's report touches only its own row and the few
//! totals that it counts toward, whatever the size of the fleet.

mod bundles;
mod clusters;
mod handover;
mod sources;
mod store;
mod timings;
mod totals;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use api::{BundleNamespaceMapping, GitRepoRestriction, ObjectMeta, Policy};
use jiff::Timestamp;
use kube::Resource;
use kube::core::DynamicObject;
use serde::de::DeserializeOwned;

pub(crate) use self::bundles::{BundleEntry, Planned};
pub(crate) use self::clusters::{ClusterEntry, Contact, GroupEntry, Namespace, Probe, ScheduleEntry, WindowState};
pub(crate) use self::sources::{Failure, Progress, Retry, Scan, Setback, SourceEntry, SourceObject, Stage};
pub(crate) use self::store::{PartState, Store};
pub(crate) use self::timings::{Timer, Timings};
pub(crate) use self::totals::{DeploymentEntry, Leaving, Removed, Row, Totals, Want};
use crate::clock::Offset;
use crate::id::{Id, Key, Kind, within};
use crate::model::policies::Rules;
use crate::ownership::Ownership;
use crate::share::Share;

#[derive(Default)]
pub(crate) struct Index {
    pub(crate) ownership: Ownership,
    /// This hub, as an [`api::Owner`] names it.
    pub(crate) hub_id: String,
    pub(crate) share: Share,
    /// The bundles that came to this replica with a slot, and that it has not reconciled yet. What they want is unknown.
    inherited: BTreeSet<Key>,
    /// Every time in the index is steady time. This gives the time of day for one.
    pub(crate) clock: Offset,
    pub(crate) sources: BTreeMap<Id, SourceEntry>,
    pub(crate) bundles: BTreeMap<Key, BundleEntry>,
    pub(crate) clusters: BTreeMap<Key, ClusterEntry>,
    pub(crate) groups: BTreeMap<Key, GroupEntry>,
    pub(crate) schedules: BTreeMap<Key, ScheduleEntry>,
    pub(crate) namespaces: HashMap<Arc<str>, Namespace>,
    /// The cluster that each cluster namespace belongs to.
    cluster_by_namespace: HashMap<Arc<str>, Key>,
    mappings: BTreeMap<Key, Arc<BundleNamespaceMapping>>,
    restrictions: BTreeMap<Key, Arc<GitRepoRestriction>>,
    policies: BTreeMap<Key, Arc<Policy>>,
    /// One for each deployment that exists or should, by the deployment's key. Boxed, since a B-tree is half empty.
    pub(crate) deployments: BTreeMap<Key, Box<DeploymentEntry>>,
    /// The deployments that wait to hear what their cluster lacks of a commit, by their namespace.
    pub(crate) awaiting_delivery: HashMap<Arc<str>, BTreeSet<Key>>,
    /// The removals that were ordered within the [window](api::REMOVAL_WINDOW), by their deployments' keys.
    pub(crate) recent_removals: BTreeMap<Key, Removed>,
    /// For a source and another that shares a cluster with it: for which commit, and when, the other was last polled.
    pub(crate) neighbour_polls: HashMap<(Id, Id), (String, Timestamp)>,
    pub(crate) totals: HashMap<totals::Scope, Totals>,
    /// How many deployments there are from the bundles of one namespace to the clusters of another.
    crossings: HashMap<(Arc<str>, Arc<str>), i64>,
    pub(crate) store: Store,
    /// Objects to reconcile.
    pub(crate) due: BTreeSet<Id>,
    /// Objects whose status may be out of date.
    pub(crate) stale: BTreeSet<Id>,
}

/// An object's new form; none if it was deleted.
pub(crate) enum Input {
    Source(Kind, Option<SourceObject>),
    /// With its digest.
    Bundle(Option<(Arc<api::Bundle>, String)>),
    Deployment(Option<Box<api::BundleDeployment>>),
    Cluster(Option<Arc<api::Cluster>>),
    Group(Option<Arc<api::ClusterGroup>>),
    Schedule(Option<Arc<api::Schedule>>),
    Mapping(Option<Arc<BundleNamespaceMapping>>),
    Restriction(Option<Arc<GitRepoRestriction>>),
    Policy(Option<Arc<Policy>>),
    Namespace(Option<Box<ObjectMeta>>),
    /// A Content or a Secret.
    Stored(Kind, Option<Box<ObjectMeta>>),
}

impl Input {
    /// Parses before the index is locked.
    pub(crate) fn read(kind: Kind, object: Option<DynamicObject>) -> serde_json::Result<Self> {
        Ok(match kind {
            Kind::GitRepo => Self::Source(kind, typed(object)?.map(Arc::new).map(SourceObject::Git)),
            Kind::HelmOp => Self::Source(kind, typed(object)?.map(Arc::new).map(SourceObject::Helm)),
            Kind::Bundle => Self::Bundle(typed(object)?.map(|bundle| {
                let digest = crate::model::definition::digest(&bundle);
                (Arc::new(bundle), digest)
            })),
            Kind::BundleDeployment => Self::Deployment(typed(object)?.map(Box::new)),
            Kind::Cluster => Self::Cluster(typed(object)?.map(Arc::new)),
            Kind::ClusterGroup => Self::Group(typed(object)?.map(Arc::new)),
            Kind::Schedule => Self::Schedule(typed(object)?.map(Arc::new)),
            Kind::BundleNamespaceMapping => Self::Mapping(typed(object)?.map(Arc::new)),
            Kind::GitRepoRestriction => Self::Restriction(typed(object)?.map(Arc::new)),
            Kind::Policy => Self::Policy(typed(object)?.map(Arc::new)),
            Kind::Namespace => Self::Namespace(object.map(|object| Box::new(object.metadata))),
            _ => Self::Stored(kind, object.map(|object| Box::new(object.metadata))),
        })
    }
}

fn typed<K: Resource + DeserializeOwned>(object: Option<DynamicObject>) -> serde_json::Result<Option<K>> {
    let Some(DynamicObject { mut metadata, data, .. }) = object else { return Ok(None) };
    // Each is a second copy of the object, and neither is read here.
    metadata.managed_fields = None;
    metadata.annotations.as_mut().map(|notes| notes.remove("kubectl.kubernetes.io/last-applied-configuration"));
    let mut typed: K = serde_json::from_value(data)?;
    *typed.meta_mut() = metadata;
    Ok(Some(typed))
}

impl Index {
    pub(crate) fn new(ownership: Ownership) -> Self {
        Self { ownership, ..Self::default() }
    }

    pub(crate) fn apply(&mut self, key: &Key, input: Input, now: Timestamp) {
        match input {
            Input::Source(kind, object) => self.apply_source(&kind.id(key), object, now),
            Input::Bundle(object) => self.apply_bundle(key, object, now),
            Input::Deployment(_) if self.ownership.is_fleets_deployment(key) => {}
            Input::Deployment(object) => self.apply_deployment(key, object.map(|object| *object), now),
            Input::Cluster(object) => self.apply_cluster(key, object, now),
            Input::Group(object) => self.apply_group(key, object),
            Input::Schedule(object) => self.apply_schedule(key, object, self.clock.time_of_day(now)),
            Input::Namespace(metadata) => self.apply_namespace(&key.name, metadata.as_deref()),
            Input::Stored(kind, metadata) => {
                self.due.extend(self.store.apply(kind.id(key), metadata.as_deref(), &self.ownership))
            }
            Input::Mapping(object) => {
                put(&mut self.mappings, key, object);
                self.wake_bundles(&key.namespace);
            }
            Input::Restriction(object) => {
                put(&mut self.restrictions, key, object);
                self.wake_tenant(&key.namespace);
            }
            Input::Policy(object) => {
                put(&mut self.policies, key, object);
                self.wake_tenant(&key.namespace);
            }
        }
    }

    /// Wakes what follows the time of day or shows it, if the machine's clock was set.
    pub(crate) fn apply_clock(&mut self, offset: Offset) {
        if std::mem::replace(&mut self.clock, offset) != offset {
            self.due.extend(self.schedules.keys().map(|key| Kind::Schedule.id(key)));
            let rolling = self.bundles.iter().filter(|(_, entry)| entry.is_rolling());
            self.due.extend(rolling.map(|(key, _)| Kind::Bundle.id(key)));
        }
    }

    pub(crate) fn rules(&self, namespace: &str) -> Rules {
        Rules {
            restrictions: within(&self.restrictions, namespace).map(|(_, rule)| rule.clone()).collect(),
            policies: within(&self.policies, namespace).map(|(_, rule)| rule.clone()).collect(),
        }
    }

    pub(crate) fn wake_bundles(&mut self, namespace: &str) {
        self.due.extend(within(&self.bundles, namespace).map(|(key, _)| Kind::Bundle.id(key)));
    }

    fn wake_tenant(&mut self, namespace: &str) {
        let sources: Vec<_> = self.sources_in(namespace).map(|(id, _)| id.clone()).collect();
        self.due.extend(sources);
        self.wake_bundles(namespace);
    }
}

fn put<V>(map: &mut BTreeMap<Key, V>, key: &Key, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key.clone(), value),
        None => map.remove(key),
    }
}
