//! The hub's writes as requests to its API server.

mod progress;

use std::collections::HashMap;
use std::time::Duration;

use api::ObjectMeta;
use api::labels::FINALIZER;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, PartialObjectMeta};
use kube::{Api, Resource};
use kubernetes::{Client, Doing, Limits};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

pub(crate) use self::progress::Listing;
use self::progress::WatchProgress;
use crate::Error;
use crate::id::{Id, Kind, version};

const LIMITS: Limits = Limits { deadline: Duration::from_secs(30), ..Limits::UNQUEUED };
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
        self.wrote(id.kind, written.as_ref().map_or(0, version));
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
}
