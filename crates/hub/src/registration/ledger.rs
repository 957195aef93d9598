//! What the hub has issued and to whom, and what it has heard from agents, as its watches show.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent::pull::Heartbeat;
use futures::StreamExt;
use jiff::Timestamp;
use kube::Api;
use kube::core::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::sync::watch;

use super::objects::{ISSUED, owner_of};
use crate::Error;
use crate::hub::{Hub, lock};
use crate::id::{Id, Key, Kind, version};

/// Every one of these is watched, and has a pass of its own.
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
const WATCH_SECONDS: u32 = 30;

#[derive(Default)]
pub(crate) struct Ledger {
    book: Mutex<Book>,
    listed: watch::Sender<HashSet<Kind>>,
}

#[derive(Default)]
struct Book {
    /// Each object's version and owner.
    objects: HashMap<Id, (u64, Option<Id>)>,
    issued: HashMap<Id, BTreeMap<Id, u64>>,
    /// For each owner whose objects have not changed since they were checked: against what, and when to check again.
    checked: HashMap<Id, Option<(String, Timestamp)>>,
    /// By the namespace of the Lease, which is all of it that an agent cannot change.
    heartbeats: HashMap<Arc<str>, Heartbeat>,
}

impl Ledger {
    /// Waits until it holds everything that the API server does.
    pub(super) async fn complete(&self) -> Result<(), Error> {
        let mut listed = self.listed.subscribe();
        let complete = async { listed.wait_for(|kinds| kinds.len() == REQUESTS.len() + DERIVED.len()).await.is_ok() };
        let waited = tokio::time::timeout(Duration::from_secs(WATCH_SECONDS.into()), complete).await;
        waited.map(drop).map_err(|_| Error::Timeout("list the accounts and roles of agents".into()))
    }

    pub(super) fn issued_for(&self, owner: &Id) -> BTreeMap<Id, u64> {
        lock(&self.book).issued.get(owner).cloned().unwrap_or_default()
    }

    /// The last heartbeat in a cluster's namespace, timed by the hub's clock if the hub saw it arrive.
    pub(super) fn heartbeat(&self, home: &str) -> Option<Heartbeat> {
        lock(&self.book).heartbeats.get(home).cloned()
    }

    /// Runs `check`, which says for how long its result holds, unless the last one's still does.
    pub(super) async fn check(
        &self,
        owner: &Id,
        inputs: String,
        check: impl Future<Output = Result<Timestamp, Error>>,
    ) -> Result<(), Error> {
        {
            let mut book = lock(&self.book);
            let entry = book.checked.entry(owner.clone()).or_default();
            if entry.as_ref().is_some_and(|(known, until)| *known == inputs && Timestamp::now() < *until) {
                return Ok(());
            }
            *entry = None;
        }
        let until = check.await?;
        // The entry is gone if an object changed meanwhile.
        if let Some(entry) = lock(&self.book).checked.get_mut(owner) {
            *entry = Some((inputs, until));
        }
        Ok(())
    }

    pub(super) fn forget(&self, owner: &Id, home: &str) {
        let mut book = lock(&self.book);
        book.checked.remove(owner);
        book.heartbeats.remove(home);
    }
}

impl Book {
    /// Takes an object's new form, or its deletion, and says what needs a pass. `is_news` is false in a list.
    fn apply(&mut self, id: &Id, object: Option<DynamicObject>, is_news: bool, now: Timestamp) -> Vec<Id> {
        let new = object.as_ref().map(|object| (version(&object.metadata), owner_of(&object.metadata)));
        let old = match new.clone() {
            Some(new) => self.objects.insert(id.clone(), new),
            None => self.objects.remove(id),
        };
        if old == new {
            return Vec::new();
        }
        let was = old.and_then(|(_, owner)| owner);
        if let Some((owner, issued)) = was.as_ref().and_then(|owner| Some((owner, self.issued.get_mut(owner)?))) {
            issued.remove(id);
            if issued.is_empty() {
                self.issued.remove(owner);
            }
        }
        if let Some((version, Some(owner))) = &new {
            self.issued.entry(owner.clone()).or_default().insert(id.clone(), *version);
        }
        let is = new.and_then(|(_, owner)| owner);
        let is_only_heartbeat = id.kind == Kind::Lease && was == is;
        let lease = object.filter(|_| id.kind == Kind::Lease).and_then(|object| object.try_parse().ok());
        if let Some(heartbeat) = lease.as_ref().and_then(Heartbeat::read) {
            let at = if is_news { now } else { heartbeat.at.min(now) };
            self.heartbeats.insert(id.key.namespace.clone(), Heartbeat { at, ..heartbeat });
        }
        let mut due: Vec<_> = [was, is].into_iter().flatten().collect();
        for owner in due.iter().filter(|_| !is_only_heartbeat) {
            self.checked.remove(owner);
        }
        due.extend(REQUESTS.contains(&id.kind).then(|| id.clone()));
        due
    }
}

/// Feeds the ledger for as long as the hub leads. Beside Fleet, agents are Fleet's business.
pub(crate) async fn watch(hub: Arc<Hub>) {
    if !hub.settings.is_guest() {
        futures::future::join_all(REQUESTS.into_iter().chain(DERIVED).map(|kind| follow(&hub, kind))).await;
    }
}

async fn follow(hub: &Hub, kind: Kind) {
    let mut config = watcher::Config::default().timeout(WATCH_SECONDS);
    config.label_selector = DERIVED.contains(&kind).then(|| ISSUED.into());
    let objects = Api::<DynamicObject>::all_with(hub.server.client.clone(), &kind.resource());
    let mut events = pin!(watcher(objects, config).default_backoff());
    let apply = |id: &Id, object, is_news| {
        let due = lock(&hub.ledger.book).apply(id, object, is_news, Timestamp::now());
        hub.with(|index| index.due.extend(due));
    };
    let id_of = |object: &DynamicObject| kind.id(&Key::of(&object.metadata));
    let mut unconfirmed = HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => {
                unconfirmed = lock(&hub.ledger.book).objects.keys().filter(|id| id.kind == kind).cloned().collect();
            }
            Ok(Event::InitApply(object)) => {
                unconfirmed.remove(&id_of(&object));
                apply(&id_of(&object), Some(object), false);
            }
            Ok(Event::InitDone) => {
                unconfirmed.drain().for_each(|id| apply(&id, None, false));
                hub.ledger.listed.send_modify(|listed| _ = listed.insert(kind));
            }
            Ok(Event::Apply(object)) => apply(&id_of(&object), Some(object), true),
            Ok(Event::Delete(object)) => apply(&id_of(&object), None, true),
            Err(error) => tracing::warn!("cannot watch {kind:?} for agents: {error}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::objects::Wanted;
    use super::*;

    fn lease(owner: &Id, version: &str) -> Option<DynamicObject> {
        let spec = json!({ "renewTime": "2099-01-01T00:00:00.000000Z", "leaseDurationSeconds": 15 });
        let fields = json!({ "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": spec });
        let mut object = Wanted::new(owner, Kind::Lease.named("home", "a"), fields).fields;
        object["metadata"]["resourceVersion"] = json!(version);
        serde_json::from_value(object).ok()
    }

    #[test]
    fn a_heartbeat_counts_by_the_hubs_clock_for_its_own_cluster_and_costs_no_check() {
        let (mut book, id, now) = (Book::default(), Kind::Lease.named("home", "a"), Timestamp::UNIX_EPOCH);
        let [own, other] = ["own", "other"].map(|name| Kind::Cluster.named("fleet", name));
        book.apply(&id, lease(&own, "1"), false, now);
        assert_eq!(book.apply(&id, lease(&own, "1"), false, now), []);
        book.checked.insert(own.clone(), None);
        assert!(book.apply(&id, lease(&own, "2"), true, now).contains(&own) && book.checked.contains_key(&own));

        book.apply(&id, lease(&other, "3"), true, now);
        assert_eq!(book.heartbeats.iter().map(|(home, it)| (&**home, it.at)).collect::<Vec<_>>(), [("home", now)]);
        assert!(book.checked.is_empty() && !book.issued.contains_key(&own));
        assert_eq!(book.apply(&id, None, true, now), [other]);
        assert!(book.issued.is_empty() && book.objects.is_empty());
    }
}
