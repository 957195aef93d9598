//! The connection to one API server.

mod discovery;
mod objects;
mod request;
mod throttle;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

pub use self::discovery::{Discovery, Resource};
pub(crate) use self::objects::{Address, Commit, Dependents, Freshness, METADATA, Reading, WHOLE};
pub use self::request::ApiError;
pub(crate) use self::request::{Outcome, Request};
use self::throttle::Throttle;
use crate::Error;

/// The field manager of everything we write.
pub(crate) const MANAGER: &str = "moorline";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);

/// A cluster, as one identity sees it. Clones share connections, caches and back-pressure.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    client: kube::Client,
    server: String,
    throttle: Throttle,
    /// With when its reading began.
    discovery: Mutex<Option<(Instant, Arc<Discovery>)>>,
    /// OpenAPI documents by `apiVersion`, as current as the discovery.
    schemas: Mutex<HashMap<String, Arc<Value>>>,
}

/// What an API server says of itself.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerVersion {
    /// Such as `v1.34.3`.
    pub git_version: String,
    /// Such as `1`.
    pub major: String,
    /// Such as `34`, or `34+`.
    pub minor: String,
}

impl Cluster {
    /// Prepares a connection, without making one.
    pub fn new(mut config: kube::Config) -> Result<Self, Error> {
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let server = config.cluster_url.to_string();
        let client = kube::Client::try_from(config).map_err(|error| Error::Connection(request::root_cause(&error)))?;
        let (throttle, discovery, schemas) = Default::default();
        Ok(Self(Arc::new(Shared { client, server, throttle, discovery, schemas })))
    }

    /// The client underneath. It does not retry.
    pub fn client(&self) -> kube::Client {
        self.0.client.clone()
    }

    /// The kinds that the cluster serves, as last seen.
    pub async fn discovery(&self) -> Result<Arc<Discovery>, Error> {
        self.discovery_since(None).await
    }

    /// The kinds that the cluster serves now. Callers that ask together share one reading.
    pub async fn rediscover(&self) -> Result<Arc<Discovery>, Error> {
        self.0.schemas.lock().await.clear();
        self.discovery_since(Some(Instant::now())).await
    }

    async fn discovery_since(&self, since: Option<Instant>) -> Result<Arc<Discovery>, Error> {
        let mut cached = self.0.discovery.lock().await;
        if let Some((_, discovery)) = cached.as_ref().filter(|(read, _)| since.is_none_or(|since| *read > since)) {
            return Ok(discovery.clone());
        }
        let read = Instant::now();
        let groups = |path| self.json(Request::get(path).accept(discovery::MEDIA_TYPE));
        let (core, named) = futures::try_join!(groups("/api"), groups("/apis"))
            .map_err(|cause| self.failed_to("discover the cluster's kinds (Kubernetes 1.27 or later)", cause))?;
        Ok(cached.insert((read, Arc::new(Discovery::new([core, named])))).1.clone())
    }

    pub(crate) async fn forget_kinds(&self) {
        *self.0.discovery.lock().await = None;
        self.0.schemas.lock().await.clear();
    }

    /// The API server's version.
    pub async fn version(&self) -> Result<ServerVersion, Error> {
        self.json(Request::get("/version")).await.map_err(|cause| self.failed_to("read the cluster's version", cause))
    }

    /// Helm's `lookup`: one object or, with no name, a list. `None` when it or its kind does not exist.
    pub async fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Error> {
        let discovery = self.discovery().await?;
        let Some(resource) = discovery.resource(api_version, kind) else { return Ok(None) };
        let found = self.get(&resource.at(namespace, name)).await;
        let mut found = found.map_err(|cause| self.failed_to("look an object up", cause))?;
        if name.is_empty()
            && let Some(items) = found.as_mut().and_then(|list| list.get_mut("items")?.as_array_mut())
        {
            items.iter_mut().for_each(|item| resource.label(item));
        }
        Ok(found)
    }

    /// The OpenAPI document of one group and version.
    pub(crate) async fn schemas(&self, resource: &Resource) -> Result<Arc<Value>, ApiError> {
        let mut cached = self.0.schemas.lock().await;
        if let Some(document) = cached.get(&resource.api_version) {
            return Ok(document.clone());
        }
        let mut document: Value = self.json(Request::get(format!("/openapi/v3{}", resource.root()))).await?;
        let schemas = Arc::new(document.pointer_mut("/components/schemas").map(Value::take).unwrap_or_default());
        cached.insert(resource.api_version.clone(), schemas.clone());
        Ok(schemas)
    }

    pub(crate) fn failed_to(&self, doing: &'static str, cause: ApiError) -> Error {
        match cause {
            ApiError::NoAnswer(cause) => Error::Unreachable { server: self.0.server.clone(), cause },
            cause => Error::Api { doing, cause },
        }
    }
}
