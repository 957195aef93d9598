//! Requests to the hub's API server, each with a deadline, and the means to see one's own writes in the index.

use std::collections::HashMap;
use std::time::Duration;

use api::ObjectMeta;
use api::labels::FINALIZER;
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{DynamicObject, Request};
use kube::{Client, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore, watch};

use crate::Error;
use crate::id::{Id, Kind, version};

const DEADLINE: Duration = Duration::from_secs(30);
/// A watch that shows nothing for this long, while it is known to be behind, has gone silent.
const SILENCE: Duration = Duration::from_secs(10);
/// Requests in flight for bundles. The queue is fair, so bundles that change together reach each cluster together.
const BULK_REQUESTS: usize = 32;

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
    /// Adds or removes our finalizer, unless the object is as it should be.
    ///
    /// Fleet's go with ours from an object that is being deleted, since no controller is left to remove them.
    pub(crate) fn finalizer(metadata: &ObjectMeta, present: bool) -> Option<Self> {
        let before = metadata.finalizers.as_deref().unwrap_or_default();
        let is_fleets = |name: &str| name.starts_with("fleet.cattle.io/") && name.ends_with("-finalizer");
        let goes = |name: &str| name == FINALIZER || (metadata.deletion_timestamp.is_some() && is_fleets(name));
        let mut finalizers: Vec<_> = before.iter().map(String::as_str).filter(|name| present || !goes(name)).collect();
        if present && !finalizers.contains(&FINALIZER) {
            finalizers.push(FINALIZER);
        }
        let patch =
            || json!({ "metadata": { "resourceVersion": metadata.resource_version, "finalizers": finalizers } });
        (finalizers != before).then(|| Self::Merge(patch()))
    }

    /// Lets an object go that is being deleted, and that only such finalizers keep.
    pub(crate) fn unblock(metadata: &ObjectMeta) -> Option<Self> {
        metadata.deletion_timestamp.as_ref().and_then(|_| Self::finalizer(metadata, false))
    }

    fn verb(&self) -> &'static str {
        match self {
            Self::Create(_) => "create",
            Self::Merge(_) | Self::Set(_) => "update",
            Self::Status(..) | Self::MergeStatus(_) => "update the status of",
            Self::Delete(_) => "delete",
        }
    }

    fn request(self, id: &Id) -> Result<http::Request<Vec<u8>>, kube::Error> {
        let (url, name) = (collection(id), &*id.key.name);
        let field_manager = Some("moorline-hub".to_owned());
        // By default the server parses a patch a second time, only to warn.
        let params = PatchParams { field_manager: field_manager.clone(), ..PatchParams::default() }.validation_ignore();
        let set = |fields: Vec<(&str, Value)>| {
            let steps = fields.into_iter().map(|(path, value)| json!({ "op": "add", "path": path, "value": value }));
            serde_json::from_value(steps.collect()).map(Patch::<Value>::Json).map_err(kube::Error::SerdeError)
        };
        match self {
            Self::Create(object) => {
                url.create(&PostParams { field_manager, dry_run: false }, object.to_string().into())
            }
            Self::Merge(patch) => url.patch(name, &params, &Patch::Merge(patch)),
            Self::Set(fields) => url.patch(name, &params, &set(fields)?),
            Self::Status(version, status) => {
                let fields = vec![("/metadata/resourceVersion", version.to_string().into()), ("/status", status)];
                url.patch_subresource("status", name, &params, &set(fields)?)
            }
            Self::MergeStatus(status) => {
                url.patch_subresource("status", name, &params, &Patch::Merge(json!({ "status": status })))
            }
            Self::Delete(version) => {
                let unchanged = Preconditions { resource_version: Some(version.to_string()), uid: None };
                url.delete(name, &DeleteParams::default().preconditions(unchanged))
            }
        }
        .map_err(kube::Error::BuildRequest)
    }
}

fn collection(id: &Id) -> Request {
    let namespace = Some(&*id.key.namespace).filter(|namespace| !namespace.is_empty());
    Request::new(DynamicObject::url_path(&id.kind.resource(), namespace))
}

/// Any object, read for its metadata alone.
#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    metadata: ObjectMeta,
}

/// How far one kind's watch has come, and how far our own writes have.
#[derive(Clone, Copy, Default)]
struct Versions {
    seen: u64,
    written: u64,
}

#[derive(Default)]
struct Feed {
    versions: watch::Sender<Versions>,
    silent: Notify,
}

pub(crate) struct Server {
    pub(crate) client: Client,
    pub(crate) bulk: Semaphore,
    feeds: HashMap<Kind, Feed>,
}

impl Server {
    pub(crate) fn new(client: Client) -> Self {
        let feeds = crate::watch::KINDS.map(|kind| (kind, Feed::default())).into();
        Self { client, bulk: Semaphore::new(BULK_REQUESTS), feeds }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, id: &Id) -> Result<Option<T>, Error> {
        self.read(id, collection(id).get(&id.key.name, &GetParams::default())).await
    }

    pub(crate) async fn metadata(&self, id: &Id) -> Result<Option<ObjectMeta>, Error> {
        let object =
            self.read::<Metadata>(id, collection(id).get_metadata(&id.key.name, &GetParams::default())).await?;
        Ok(object.map(|object| object.metadata))
    }

    async fn read<T: DeserializeOwned>(
        &self,
        id: &Id,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<Option<T>, Error> {
        let action = format!("read {id}");
        match self.send(&action, request.map_err(kube::Error::BuildRequest)).await {
            Ok(text) => {
                serde_json::from_str(&text).map_err(|error| Error::request(action, kube::Error::SerdeError(error)))
            }
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns the version that the write made; 0 for a deletion.
    pub(crate) async fn write(&self, id: &Id, write: Write) -> Result<u64, Error> {
        let action = format!("{} {id}", write.verb());
        let deletes = matches!(write, Write::Delete(_));
        let text = match self.send(&action, write.request(id)).await {
            Err(error) if deletes && error.code() == Some(404) => return Ok(0),
            answer => answer?,
        };
        tracing::debug!("{action}");
        let written = serde_json::from_str(&text).map_or(0, |Metadata { metadata }| version(&metadata));
        self.track(id.kind, |versions| versions.written = versions.written.max(written));
        Ok(written)
    }

    /// Creates an object that is not there. An existing one is left as it is, and costs no write.
    pub(crate) async fn create_if_absent(&self, id: &Id, object: Value) -> Result<(), Error> {
        if self.metadata(id).await?.is_some() {
            return Ok(());
        }
        match self.write(id, Write::Create(object)).await {
            Err(error) if error.code() != Some(409) => Err(error),
            _ => Ok(()),
        }
    }

    async fn send(&self, action: &str, request: Result<http::Request<Vec<u8>>, kube::Error>) -> Result<String, Error> {
        let answer = async { self.client.request_text(request?).await };
        let answer = tokio::time::timeout(DEADLINE, answer).await.map_err(|_| Error::Timeout(action.into()))?;
        answer.map_err(|cause| Error::request(action, cause))
    }

    /// Notes that the index holds everything up to this version.
    pub(crate) fn saw(&self, kind: Kind, version: u64) {
        self.track(kind, |versions| versions.seen = version);
    }

    /// The version of our latest write to a kind.
    pub(crate) fn written(&self, kind: Kind) -> u64 {
        self.feeds.get(&kind).map_or(0, |feed| feed.versions.borrow().written)
    }

    /// Notes a fresh list, which shows every write up to `written`. It may follow a restore of etcd, so that version
    /// is forgotten and not compared with `newest`.
    pub(crate) fn relisted(&self, kind: Kind, written: u64, newest: u64) {
        self.track(kind, |now| {
            *now = Versions { seen: newest, written: if now.written == written { 0 } else { now.written } }
        });
    }

    /// Returns once somebody has found the kind's watch silent.
    pub(crate) async fn silenced(&self, kind: Kind) {
        match self.feeds.get(&kind) {
            Some(feed) => feed.silent.notified().await,
            None => std::future::pending().await,
        }
    }

    fn track(&self, kind: Kind, change: impl FnOnce(&mut Versions)) {
        if let Some(feed) = self.feeds.get(&kind) {
            feed.versions.send_modify(change);
        }
    }

    /// Waits until the index shows all our writes to these kinds, so that no decision is made twice.
    pub(crate) async fn caught_up(&self, kinds: &[Kind]) -> Result<(), Error> {
        for (kind, feed) in kinds.iter().filter_map(|kind| self.feeds.get_key_value(kind)) {
            let mut versions = feed.versions.subscribe();
            let before = *versions.borrow();
            let reached = async { versions.wait_for(|now| now.seen >= before.written.min(now.written)).await.is_ok() };
            if tokio::time::timeout(SILENCE, reached).await.is_err() {
                if feed.versions.borrow().seen == before.seen {
                    feed.silent.notify_waiters();
                }
                return Err(Error::Timeout(format!("see the latest {kind:?} objects")));
            }
        }
        Ok(())
    }
}
