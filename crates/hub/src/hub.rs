//! What the hub's tasks share for as long as its Leases are not in doubt.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use k8s_openapi::api::core::v1::Secret;
use kubernetes::leader::{Grant, Grants, Layout, POOL, Slot, Work};
use source::SecretData;
use tokio::sync::{Notify, watch};

use crate::id::{Id, Key, Kind, version};
use crate::index::Index;
use crate::ownership::Ownership;
use crate::server::Server;
use crate::share::{CLUSTER_SLOTS, NAMESPACE_SLOTS, Role};
use crate::turns::Turns;
use crate::{Error, Settings, clock};

pub(crate) struct Hub {
    pub(crate) settings: Settings,
    /// How the local cluster is reached.
    pub(crate) config: kube::Config,
    /// For watches, whose lists may take longer than the requests of `server`.
    pub(crate) client: kubernetes::Client,
    pub(crate) server: Server,
    pub(crate) ownership: Ownership,
    pub(crate) work_is_due: Notify,
    pub(crate) status_is_stale: Notify,
    /// Those that this hub serves, in this replica's namespaces.
    pub(crate) notifiers: Mutex<BTreeMap<Key, Arc<api::Notifier>>>,
    pub(crate) grants: watch::Sender<Grants>,
    index: Mutex<Index>,
    turns: Turns,
    role_has_changed: Notify,
}

impl Hub {
    pub(crate) fn new(settings: Settings, config: kube::Config, client: kubernetes::Client) -> Self {
        let ownership = Ownership::of_shard(&settings.shard);
        Self {
            index: Mutex::new(Index::new(ownership.clone())),
            turns: Turns::default(),
            notifiers: Mutex::default(),
            grants: watch::Sender::default(),
            role_has_changed: Notify::new(),
            ownership,
            settings,
            config,
            server: Server::new(&client),
            client,
            work_is_due: Notify::new(),
            status_is_stale: Notify::new(),
        }
    }

    pub(crate) fn role(&self) -> Role {
        lock(&self.index).share.role
    }

    pub(crate) fn set_role(&self, role: Role) {
        self.with(|index| index.set_role(role));
        self.role_has_changed.notify_one();
    }

    /// None if the slot is another replica's.
    pub(crate) fn grant(&self, slot: Slot) -> Option<Grant> {
        self.grants.borrow().get(&slot).cloned()
    }

    /// Reads or changes the index, then wakes whoever that left work for.
    pub(crate) fn with<T>(&self, use_index: impl FnOnce(&mut Index) -> T) -> T {
        let mut index = lock(&self.index);
        let result = use_index(&mut index);
        if !index.due.is_empty() {
            self.work_is_due.notify_one();
        }
        if !index.stale.is_empty() {
            self.status_is_stale.notify_waiters();
        }
        result
    }

    /// As [`Self::with`], for work that goes over all of a bundle's clusters.
    pub(crate) async fn in_turn<T>(&self, use_index: impl FnOnce(&mut Index) -> T) -> T {
        self.turns.take(|| self.with(use_index)).await
    }

    /// Takes some of the objects whose status may be out of date. The rest wake nobody.
    pub(crate) fn take_stale(&self, is_wanted: impl FnMut(&Id) -> bool) -> Vec<Id> {
        lock(&self.index).stale.extract_if(.., is_wanted).collect()
    }

    /// A Secret's data, fetched once for each version. `reader` is woken when it changes, appears or goes.
    pub(crate) async fn secret(&self, key: &Key, reader: Option<&Id>) -> Result<Option<Arc<SecretData>>, Error> {
        let id = Kind::Secret.id(key);
        match self.with(|index| index.store.look_up(&id, reader).map(|entry| entry.data.clone())) {
            None => return Ok(None),
            Some(Some(data)) => return Ok(Some(data)),
            Some(None) => {}
        }
        let Some(secret) = self.server.get::<Secret>(&id).await? else { return Ok(None) };
        let data: BTreeMap<_, _> = secret.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).collect();
        let data = Arc::new(data);
        self.with(|index| index.store.remember(&id, version(&secret.metadata), &data));
        Ok(Some(data))
    }

    /// As [`Self::secret`], for one that `reader` names in `field`. Only its own namespace is ever searched.
    pub(crate) async fn named_secret(&self, reader: &Id, field: &str, name: &str) -> Result<Arc<SecretData>, Error> {
        self.required_secret(reader, field, &reader.key.sibling(name)).await
    }

    /// As [`Self::named_secret`], in a namespace that `reader` is known to be allowed.
    pub(crate) async fn required_secret(&self, reader: &Id, field: &str, key: &Key) -> Result<Arc<SecretData>, Error> {
        let secret = self.secret(key, Some(reader)).await?;
        secret.ok_or_else(|| Error::Invalid(format!("{field} names the Secret {key}, which does not exist")))
    }
}

impl Work for Hub {
    fn layout(&self) -> Layout {
        self.with(|index| index.layout())
    }

    fn serve(&self, grants: Grants) {
        let slots = grants.keys().copied().collect();
        let [namespaces, clusters] = [NAMESPACE_SLOTS, CLUSTER_SLOTS].map(|pool| grants.range(pool).count());
        tracing::info!("serving {namespaces} of {POOL} slots of namespaces, and {clusters} of clusters");
        let gains_namespaces = grants.range(NAMESPACE_SLOTS).any(|(slot, _)| self.grant(*slot).is_none());
        let now = clock::steady();
        if gains_namespaces {
            self.server.want_lists(now);
        }
        // Under one lock, so that no reconcile has a grant before the index is ready for it.
        self.with(|index| {
            index.set_slots(&slots, now);
            self.grants.send_replace(grants);
        });
    }

    async fn changed(&self) {
        self.role_has_changed.notified().await;
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs work that keeps a processor busy, when it is the turn of the source that it is for.
pub(crate) async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    work::run(work).await.map_err(Error::Task)
}
