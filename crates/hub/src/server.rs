//! The hub's writes as requests to its API server, and the means to see one's own writes in the index.

use std::collections::HashMap;
use std::time::Duration;

use api::ObjectMeta;
use api::labels::{self, FINALIZER};
use futures::StreamExt;
use jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, PartialObjectMeta};
use kube::{Api, Resource};
use kubernetes::watch::{Update, Watch};
use kubernetes::{Client, Doing, Limits};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore, watch};

use crate::Error;
use crate::id::{Id, Key, Kind, version};

const LIMITS: Limits = Limits { deadline: Duration::from_secs(30), ..Limits::UNQUEUED };
/// A watch that shows nothing for this long, while it is known to be behind, has gone silent.
const SILENCE: Duration = Duration::from_secs(10);
/// Requests in flight for bundles. The queue is fair, so bundles that change together reach each cluster together.
const BULK_REQUESTS: usize = 32;

/// The kinds that are watched for the index.
pub(crate) const INDEXED: [Kind; 13] = [
    Kind::GitRepo,
    Kind::HelmOp,
    Kind::Bundle,
    Kind::BundleDeployment,
    Kind::Content,
    Kind::Cluster,
    Kind::ClusterGroup,
    Kind::BundleNamespaceMapping,
    Kind::GitRepoRestriction,
    Kind::Policy,
    Kind::Schedule,
    Kind::Namespace,
    Kind::Secret,
];

/// The others have too many objects to be listed at every takeover. A write that rests on an old one of those fails, or
/// is put right.
fn relisted_kinds() -> impl Iterator<Item = Kind> {
    INDEXED
        .into_iter()
        .filter(|kind| !matches!(kind, Kind::BundleDeployment | Kind::Content | Kind::Namespace | Kind::Secret))
}

/// One change to one object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Write {
    Create(Value),
    Merge(Value),
    /// Replaces the fields at these JSON pointers.
    Set(Vec<(&'static str, Value)>),
    /// Replaces the status, if the object is still at this version.
    Status(u64, Value),
    MergeStatus(Value),
    /// Deletes the object, if it is still at this version.
    Delete(u64),
}

impl Write {
    pub(crate) fn create(object: &impl Serialize) -> Self {
        Self::Create(json!(object))
    }

    /// Replaces all that the hub decides of a Bundle or a BundleDeployment, if it is at the metadata's version or that has none.
    pub(crate) fn update(metadata: &ObjectMeta, spec: &impl Serialize) -> Self {
        let mut fields = vec![
            ("/metadata/labels", json!(metadata.labels)),
            ("/metadata/annotations", json!(metadata.annotations)),
            ("/spec", json!(spec)),
        ];
        fields.extend(metadata.resource_version.as_ref().map(|version| ("/metadata/resourceVersion", json!(version))));
        Self::Set(fields)
    }

    pub(crate) fn annotate(key: &str, value: &str) -> Self {
        Self::Merge(json!({ "metadata": { "annotations": { key: value } } }))
    }

    /// None if the object has it already.
    pub(crate) fn add_finalizer(metadata: &ObjectMeta) -> Option<Self> {
        let before = metadata.finalizers.iter().flatten().map(String::as_str);
        Self::finalizers(
            metadata,
            before.clone().chain(before.clone().all(|name| name != FINALIZER).then_some(FINALIZER)),
        )
    }

    /// Fleet's go with ours from an object that is being deleted, since no controller is left to remove them.
    pub(crate) fn remove_finalizer(metadata: &ObjectMeta) -> Option<Self> {
        let is_fleets = |name: &str| name.starts_with("fleet.cattle.io/") && name.ends_with("-finalizer");
        let goes = |name: &str| name == FINALIZER || (metadata.deletion_timestamp.is_some() && is_fleets(name));
        Self::finalizers(metadata, metadata.finalizers.iter().flatten().map(String::as_str).filter(|name| !goes(name)))
    }

    /// Lets an object go that is being deleted, and that only such finalizers keep.
    pub(crate) fn unblock(metadata: &ObjectMeta) -> Option<Self> {
        metadata.deletion_timestamp.as_ref().and_then(|_| Self::remove_finalizer(metadata))
    }

    fn finalizers<'a>(metadata: &ObjectMeta, names: impl Iterator<Item = &'a str>) -> Option<Self> {
        let names: Vec<_> = names.collect();
        let patch = || json!({ "metadata": { "resourceVersion": metadata.resource_version, "finalizers": names } });
        (names != metadata.finalizers.as_deref().unwrap_or_default()).then(|| Self::Merge(patch()))
    }

    fn verb(&self) -> &'static str {
        match self {
            Self::Create(_) => "create",
            Self::Merge(_) | Self::Set(_) => "update",
            Self::Status(..) | Self::MergeStatus(_) => "update the status of",
            Self::Delete(_) => "delete",
        }
    }

    async fn send(self, client: &Client, id: &Id) -> kube::Result<Option<ObjectMeta>> {
        let (api, name) = (api_of::<Metadata>(client, id), &*id.key.name);
        let field_manager = Some("moorline-hub".to_owned());
        // By default the server parses a patch a second time, only to warn.
        let params = PatchParams { field_manager: field_manager.clone(), ..PatchParams::default() }.validation_ignore();
        let set = |fields: Vec<(&str, Value)>| {
            let steps = fields.into_iter().map(|(path, value)| json!({ "op": "add", "path": path, "value": value }));
            serde_json::from_value(steps.collect()).map(Patch::<Value>::Json).map_err(kube::Error::SerdeError)
        };
        let written = match self {
            Self::Create(object) => {
                let object: DynamicObject = serde_json::from_value(object).map_err(kube::Error::SerdeError)?;
                let params = PostParams { field_manager, dry_run: false };
                return Ok(Some(api_of(client, id).create(&params, &object).await?.metadata));
            }
            Self::Merge(patch) => api.patch(name, &params, &Patch::Merge(patch)).await?,
            Self::Set(fields) => api.patch(name, &params, &set(fields)?).await?,
            Self::Status(version, status) => {
                let fields = vec![("/metadata/resourceVersion", version.to_string().into()), ("/status", status)];
                api.patch_status(name, &params, &set(fields)?).await?
            }
            Self::MergeStatus(status) => {
                api.patch_status(name, &params, &Patch::Merge(json!({ "status": status }))).await?
            }
            Self::Delete(version) => {
                let unchanged = Preconditions { resource_version: Some(version.to_string()), uid: None };
                return match api.delete(name, &DeleteParams::default().preconditions(unchanged)).await {
                    Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
                    answer => Ok(answer?.left().map(|object| object.metadata)),
                };
            }
        };
        Ok(Some(written.metadata))
    }
}

/// Any object, read for its metadata alone.
type Metadata = PartialObjectMeta<DynamicObject>;

fn api_of<K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>>(client: &Client, id: &Id) -> Api<K> {
    client.dynamic(&id.kind.resource(), &id.key.namespace)
}

/// How far one kind's watch has come, and how far our own writes have.
#[derive(Clone, Copy, Default)]
struct Versions {
    seen: u64,
    written: u64,
    /// A list that began before this will not do for all of this replica's namespaces.
    list_wanted: Timestamp,
    /// When the last whole list began.
    listed: Timestamp,
}

#[derive(Default)]
struct WatchProgress {
    versions: watch::Sender<Versions>,
    silent: Notify,
}

pub(crate) struct Server {
    /// A write whose answer is lost is not repeated: the next reconcile decides afresh.
    pub(crate) client: Client,
    pub(crate) bulk: Semaphore,
    watches: HashMap<Kind, WatchProgress>,
}

impl Server {
    pub(crate) fn new(client: &Client) -> Self {
        let watches = INDEXED.map(|kind| (kind, WatchProgress::default())).into();
        Self { client: client.limited(LIMITS), bulk: Semaphore::new(BULK_REQUESTS), watches }
    }

    pub(crate) fn connect(config: &kube::Config) -> Result<Self, Error> {
        Ok(Self::new(&Client::new(config.clone())?))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, id: &Id) -> Result<Option<T>, Error> {
        let action = format!("read {id}");
        let object = api_of::<DynamicObject>(&self.client, id).get_opt(&id.key.name).await.doing(&action)?;
        Ok(serde_json::from_value(json!(object)).doing(action)?)
    }

    pub(crate) async fn metadata(&self, id: &Id) -> Result<Option<ObjectMeta>, Error> {
        let object = api_of::<Metadata>(&self.client, id).get_opt(&id.key.name).await.doing(format!("read {id}"))?;
        Ok(object.map(|object| object.metadata))
    }

    /// Returns the version that the write made; 0 for a deletion.
    pub(crate) async fn write(&self, id: &Id, write: Write) -> Result<u64, Error> {
        Ok(self.send(id, write).await?.as_ref().map_or(0, version))
    }

    /// Returns the object's metadata after the write, unless it is gone.
    pub(crate) async fn send(&self, id: &Id, write: Write) -> Result<Option<ObjectMeta>, Error> {
        let action = format!("{} {id}", write.verb());
        let written = write.send(&self.client, id).await.doing(&action)?;
        tracing::debug!("{action}");
        self.track(id.kind, |versions| versions.written = versions.written.max(written.as_ref().map_or(0, version)));
        Ok(written)
    }

    pub(crate) async fn write_if(&self, id: &Id, write: Option<Write>) -> Result<(), Error> {
        match write {
            Some(write) => self.write(id, write).await.map(drop),
            None => Ok(()),
        }
    }

    /// Creates an object that is not there. An existing one is left as it is, and costs no write.
    pub(crate) async fn create_if_absent(&self, id: &Id, object: &impl Serialize) -> Result<(), Error> {
        if self.metadata(id).await?.is_some() {
            return Ok(());
        }
        match self.write(id, Write::create(object)).await {
            Err(error) if error.code() != Some(409) => Err(error),
            _ => Ok(()),
        }
    }

    /// Notes that the index holds everything up to this version.
    pub(crate) fn saw(&self, kind: Kind, version: u64) {
        self.track(kind, |versions| versions.seen = version);
    }

    /// The version of our latest write to a kind.
    pub(crate) fn written(&self, kind: Kind) -> u64 {
        self.watches.get(&kind).map_or(0, |watch| watch.versions.borrow().written)
    }

    /// Notes a fresh list, which shows every write up to `written`. It may follow a restore of etcd, so that version
    /// is forgotten and not compared with `newest`.
    pub(crate) fn relisted(&self, kind: Kind, written: u64, newest: u64) {
        self.track(kind, |now| {
            (now.seen, now.written) = (newest, if now.written == written { 0 } else { now.written })
        });
    }

    /// Has most kinds listed again. A watch may have been silent while another replica acted on its news.
    pub(crate) fn want_lists(&self, now: Timestamp) {
        relisted_kinds().for_each(|kind| self.track(kind, |versions| versions.list_wanted = now));
    }

    /// Returns once a newer list of the kind is wanted than the one that began then.
    pub(crate) async fn wants_list_after(&self, kind: Kind, began: Timestamp) {
        match self.watches.get(&kind) {
            Some(watch) => drop(watch.versions.subscribe().wait_for(|now| now.list_wanted > began).await),
            None => std::future::pending().await,
        }
    }

    /// Notes that the index holds all that there was of a kind at this time.
    pub(crate) fn has_listed(&self, kind: Kind, began: Timestamp) {
        self.track(kind, |versions| versions.listed = began);
    }

    /// Waits for the lists that were [wanted](Self::want_lists) at this time.
    pub(crate) async fn listed_since(&self, since: Timestamp) -> Result<(), Error> {
        for (kind, watch) in relisted_kinds().filter_map(|kind| self.watches.get_key_value(&kind)) {
            let mut versions = watch.versions.subscribe();
            let listed = async { versions.wait_for(|now| now.listed >= since).await.is_ok() };
            tokio::time::timeout(SILENCE, listed)
                .await
                .map_err(|_| Error::Timeout(format!("list {kind:?} objects")))?;
        }
        Ok(())
    }

    /// Returns once somebody has found the kind's watch silent.
    pub(crate) async fn silenced(&self, kind: Kind) {
        match self.watches.get(&kind) {
            Some(watch) => watch.silent.notified().await,
            None => std::future::pending().await,
        }
    }

    fn track(&self, kind: Kind, change: impl FnOnce(&mut Versions)) {
        if let Some(watch) = self.watches.get(&kind) {
            watch.versions.send_modify(change);
        }
    }

    /// Waits until the index shows all our writes to these kinds, so that no decision is made twice.
    pub(crate) async fn caught_up(&self, kinds: &[Kind]) -> Result<(), Error> {
        for (kind, watch) in kinds.iter().filter_map(|kind| self.watches.get_key_value(kind)) {
            let mut versions = watch.versions.subscribe();
            let before = *versions.borrow();
            let reached = async { versions.wait_for(|now| now.seen >= before.written.min(now.written)).await.is_ok() };
            if tokio::time::timeout(SILENCE, reached).await.is_err() {
                if watch.versions.borrow().seen == before.seen {
                    watch.silent.notify_waiters();
                }
                return Err(Error::Timeout(format!("see the latest {kind:?} objects")));
            }
        }
        Ok(())
    }

    /// Waits until the index shows all that a source or a Bundle has brought about, as the API server has it now.
    ///
    /// [`Self::caught_up`] knows nothing of another replica's writes, nor of one whose answer was lost. Most decisions
    /// are made again when those show up, but none is once the owner's finalizer has gone.
    pub(crate) async fn caught_up_on_dependents(&self, owner: &Id) -> Result<(), Error> {
        let Key { namespace, name } = &owner.key;
        let label = match owner.kind {
            Kind::GitRepo => labels::REPO_NAME,
            Kind::HelmOp => labels::HELM_OP_NAME,
            _ => labels::BUNDLE_NAME,
        };
        let own = format!("{label}={name}");
        if owner.kind != Kind::Bundle {
            self.expect(Kind::Bundle, namespace, &own).await?;
        }
        self.expect(Kind::BundleDeployment, "", &format!("{own},{}={namespace}", labels::BUNDLE_NAMESPACE)).await?;
        self.caught_up(&[Kind::Bundle, Kind::BundleDeployment]).await
    }

    /// Counts the objects that these labels select among our own writes.
    async fn expect(&self, kind: Kind, namespace: &str, selector: &str) -> Result<(), Error> {
        let watch = Watch::<Metadata>::new(self.client.dynamic(&kind.resource(), namespace)).labels(selector);
        let newest = match watch.updates_as(|object| version(&object.metadata)).next().await {
            Some(Update::Listed(versions)) => versions.into_iter().max().unwrap_or_default(),
            // 400 is for a name that no label can have.
            Some(Update::Failed(error)) if error.code() != Some(400) => {
                return Err(self.client.failed_to(&format!("list {kind:?} objects"), error).into());
            }
            _ => 0,
        };
        self.track(kind, |versions| versions.written = versions.written.max(newest));
        Ok(())
    }
}
