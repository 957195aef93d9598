//! What the hub has issued and to whom, and what it has heard from agents, as its watches show.

use std::collections::{BTreeMap, HashMap, HashSet};

use std::sync::{Arc, Mutex};

use agent::pull::Heartbeat;
use futures::StreamExt;
use jiff::Timestamp;
use kube::Api;
use kube::core::DynamicObject;
use kubernetes::watch::{Change, RENEWAL, Watch};
use tokio::sync::watch;

use super::objects::{ISSUED, Wanted, fingerprint, owner_of};
use crate::Error;
use crate::clock::{self, Offset};
use crate::hub::{Hub, lock};
use crate::id::{Id, Key, Kind, interned_key, version};

/// Every one of these is watched, and has a controller of its own.
const REQUESTS: [Kind; 2] = [Kind::ClusterRegistrationToken, Kind::ClusterRegistration];
/// Of these, only the ones that the hub has issued are watched.
const DERIVED: [Kind; 7] = [
    Kind::ServiceAccount,
    Kind::Role,
    Kind::RoleBinding,
    Kind::ClusterRole,
    Kind::ClusterRoleBinding,
    Kind::Secret,
    Kind::Lease,
];

/// What the controllers of tokens and agents share.
pub(crate) struct Registrar {
    pub(super) hub: Arc<Hub>,
    cache: Mutex<Cache>,
    listed: watch::Sender<HashSet<Kind>>,
}

#[derive(Default)]
struct Cache {
    objects: HashMap<Id, Entry>,
    issued: HashMap<Arc<Id>, Vec<Id>>,
    /// The owners whose objects have not changed since their check began; with none while that is under way.
    checked: HashMap<Id, Option<Checked>>,
    /// By the namespace of the Lease, which is all of it that an agent cannot change.
    heartbeats: HashMap<Arc<str>, Heartbeat>,
}

#[derive(Clone, PartialEq)]
struct Entry {
    version: u64,
    fingerprint: u64,
    owner: Option<Arc<Id>>,
}

struct Checked {
    inputs: String,
    until: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    InList(Offset),
    InWatch,
}

impl Registrar {
    pub(crate) fn new(hub: Arc<Hub>) -> Self {
        Self { hub, cache: Mutex::default(), listed: watch::Sender::default() }
    }

    /// Feeds the cache for as long as the hub leads.
    pub(crate) async fn watch(&self) {
        if self.hub.ownership.registers_agents() {
            futures::future::join_all(REQUESTS.into_iter().chain(DERIVED).map(|kind| follow(self, kind))).await;
        }
    }

    /// Waits until the cache holds everything that the API server does.
    pub(super) async fn synced(&self) -> Result<(), Error> {
        let mut listed = self.listed.subscribe();
        let complete = async { listed.wait_for(|kinds| kinds.len() == REQUESTS.len() + DERIVED.len()).await.is_ok() };
        let waited = tokio::time::timeout(RENEWAL, complete).await;
        waited.map(drop).map_err(|_| Error::Timeout("list the accounts and roles of agents".into()))
    }

    /// Whether the watches vouch that the hub has not issued this object.
    pub(super) fn lacks(&self, id: &Id) -> bool {
        self.listed.borrow().contains(&id.kind) && !lock(&self.cache).objects.contains_key(id)
    }

    /// Whether the watches show a role, a binding or a Lease as it should be.
    pub(super) fn has(&self, wanted: &Wanted) -> bool {
        lock(&self.cache).objects.get(&wanted.id).is_some_and(|entry| entry.fingerprint == fingerprint(&wanted.fields))
    }

    /// Each with its version.
    pub(super) fn issued_for(&self, owner: &Id) -> BTreeMap<Id, u64> {
        let cache = lock(&self.cache);
        let issued = cache.issued.get(owner).into_iter().flatten();
        issued.filter_map(|id| Some((id.clone(), cache.objects.get(id)?.version))).collect()
    }

    /// The last heartbeat in a cluster's namespace, in steady time, and by the hub's own clock if the hub saw it arrive.
    pub(super) fn heartbeat(&self, namespace: &str) -> Option<Heartbeat> {
        lock(&self.cache).heartbeats.get(namespace).cloned()
    }

    /// Runs `check`, which says for how long its result holds, unless the last one's still does.
    pub(super) async fn check(
        &self,
        owner: &Id,
        inputs: String,
        check: impl Future<Output = Result<Timestamp, Error>>,
    ) -> Result<(), Error> {
        {
            let mut cache = lock(&self.cache);
            let entry = cache.checked.entry(owner.clone()).or_default();
            if entry.as_ref().is_some_and(|last| last.inputs == inputs && clock::steady() < last.until) {
                return Ok(());
            }
            *entry = None;
        }
        let until = Offset::of(&self.hub.client).steady(check.await?);
        // The entry is gone if an object changed meanwhile.
        if let Some(entry) = lock(&self.cache).checked.get_mut(owner) {
            *entry = Some(Checked { inputs, until });
        }
        Ok(())
    }

    pub(super) fn forget(&self, owner: &Id, namespace: &str) {
        let mut cache = lock(&self.cache);
        cache.checked.remove(owner);
        cache.heartbeats.remove(namespace);
    }
}

impl Cache {
    /// Takes an object's new form, or its deletion, and says what to reconcile.
    fn apply(&mut self, id: &Id, object: Option<DynamicObject>, seen: Seen, now: Timestamp) -> Vec<Id> {
        // All that was issued to one owner shares its name.
        let shared = |owner: Id| self.issued.get_key_value(&owner).map_or(owner.into(), |(known, _)| known.clone());
        let new = object.as_ref().map(|it| Entry {
            version: version(&it.metadata),
            fingerprint: fingerprint(&serde_json::json!(it)),
            owner: owner_of(&it.metadata).map(shared),
        });
        let old = match new.clone() {
            Some(new) => self.objects.insert(id.clone(), new),
            None => self.objects.remove(id),
        };
        if old == new {
            return Vec::new();
        }
        let seen = if old.is_some() { Seen::InWatch } else { seen };
        let was = old.and_then(|entry| entry.owner);
        if let Some((owner, issued)) = was.as_ref().and_then(|owner| Some((owner, self.issued.get_mut(owner)?))) {
            issued.retain(|other| other != id);
            if issued.is_empty() {
                self.issued.remove(owner);
            }
        }
        if let Some(Entry { owner: Some(owner), .. }) = &new {
            self.issued.entry(owner.clone()).or_default().push(id.clone());
        }
        let is = new.and_then(|entry| entry.owner);
        let is_only_heartbeat = id.kind == Kind::Lease && was == is;
        let lease = object.filter(|_| id.kind == Kind::Lease).and_then(|object| object.try_parse().ok());
        if let Some(heartbeat) = lease.as_ref().and_then(Heartbeat::read) {
            let at = if let Seen::InList(clock) = seen { clock.steady(heartbeat.at).min(now) } else { now };
            self.heartbeats.insert(id.key.namespace.clone(), Heartbeat { at, ..heartbeat });
        }
        let mut due: Vec<_> = [was, is].into_iter().flatten().map(Arc::unwrap_or_clone).collect();
        for owner in due.iter().filter(|_| !is_only_heartbeat) {
            self.checked.remove(owner);
        }
        due.extend(REQUESTS.contains(&id.kind).then(|| id.clone()));
        due
    }
}

async fn follow(registrar: &Registrar, kind: Kind) {
    let hub = &registrar.hub;
    let watch = Watch::new(Api::<DynamicObject>::all_with(hub.client.kube(), &kind.resource())).relisting();
    let watch = if DERIVED.contains(&kind) { watch.labels(ISSUED) } else { watch };
    let mut changes = watch.changes([], |object| interned_key(&object.metadata));
    let apply = |key: Key, object, seen| {
        let due = lock(&registrar.cache).apply(&kind.id(&key), object, seen, clock::steady());
        hub.with(|index| index.due.extend(due));
    };
    while let Some(change) = changes.next().await {
        match change {
            Change::Listing => {}
            Change::Listed(key, object) => apply(key, Some(object), Seen::InList(Offset::of(&hub.client))),
            Change::Applied(key, object) => apply(key, Some(object), Seen::InWatch),
            Change::Vanished(key) | Change::Deleted(key, _) => apply(key, None, Seen::InWatch),
            Change::Synced => registrar.listed.send_modify(|listed| _ = listed.insert(kind)),
            Change::Failed(error) => tracing::warn!("cannot watch {kind:?} for agents: {error}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(owner: &Id, version: &str) -> Option<DynamicObject> {
        let spec = json!({ "renewTime": "2099-01-01T00:00:00.000000Z", "leaseDurationSeconds": 15 });
        let fields = json!({ "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": spec });
        let mut object = Wanted::new(owner, Kind::Lease.named("ns", "a"), &fields).fields;
        object["metadata"]["resourceVersion"] = json!(version);
        serde_json::from_value(object).ok()
    }

    #[test]
    fn a_heartbeat_counts_by_the_hubs_clock_for_its_own_cluster_and_costs_no_check() {
        let (mut cache, id, now) = (Cache::default(), Kind::Lease.named("ns", "a"), Timestamp::UNIX_EPOCH);
        let [own, other] = ["own", "other"].map(|name| Kind::Cluster.named("fleet", name));
        cache.apply(&id, lease(&own, "1"), Seen::InList(Offset::default()), now);
        assert_eq!(cache.apply(&id, lease(&own, "1"), Seen::InList(Offset::default()), now), []);
        cache.checked.insert(own.clone(), None);
        assert!(
            cache.apply(&id, lease(&own, "2"), Seen::InWatch, now).contains(&own) && cache.checked.contains_key(&own)
        );

        cache.apply(&id, lease(&other, "3"), Seen::InWatch, now);
        assert_eq!(
            cache.heartbeats.iter().map(|(namespace, it)| (&**namespace, it.at)).collect::<Vec<_>>(),
            [("ns", now)]
        );
        assert!(cache.checked.is_empty() && !cache.issued.contains_key(&own));
        assert_eq!(cache.apply(&id, None, Seen::InWatch, now), [other]);
        assert!(cache.issued.is_empty() && cache.objects.is_empty());
    }
}
