//! The connection to one API server.

mod connection;
mod connector;
mod exec;
mod objects;
mod recent;
mod request;
mod throttle;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::stream::BoxStream;
pub use k8s_openapi::apimachinery::pkg::version::Info as ServerVersion;
use kube::Api;
use kube::core::{ApiResource, NamespaceResourceScope};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;

use self::connection::Connection;
pub use self::exec::log_in;
pub use self::objects::{Address, Commit, Dependents, Freshness, METADATA, Reading, WHOLE, escaped};
use self::recent::Recent;
pub use self::request::Request;
use self::request::Transport;
pub(crate) use self::request::within;
use crate::kinds::{SERVICE_ACCOUNT, current_group};
use crate::{ApiError, Discovery, Error, Outcome, Resource, discovery};

/// The field manager of everything we write.
pub const MANAGER: &str = "moorline";

/// How much a client asks of its server, and how long it waits.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For one attempt at a request, with all of its answer.
    pub deadline: Duration,
    /// Requests in flight; the others queue, and a 429 slows them all. With none, a 429 delays only its own request.
    pub in_flight: Option<u32>,
}

impl Limits {
    /// For a caller that has its own bounds on how much it does at once.
    pub const UNQUEUED: Self = Self { deadline: Duration::from_secs(60), in_flight: None };
}

impl Default for Limits {
    fn default() -> Self {
        // Longer than the 30 seconds that a webhook may take.
        Self { deadline: Duration::from_secs(40), in_flight: Some(16) }
    }
}

/// A cluster, as one identity sees it. Clones share connections, caches and back-pressure.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    transport: Arc<Transport>,
    typed: OnceLock<kube::Client>,
    server: String,
    discovery: Recent<Arc<Discovery>>,
    version: Recent<ServerVersion>,
    /// By path.
    metadata: Mutex<HashMap<String, Arc<Recent<Option<Value>>>>>,
    /// OpenAPI documents by `apiVersion`, as current as the discovery.
    schemas: Mutex<HashMap<String, Arc<Value>>>,
}

impl Client {
    /// Prepares a connection, without making one.
    pub fn new(config: kube::Config) -> Result<Self, Error> {
        Self::with_limits(config, Limits::default())
    }

    /// As [`Self::new`], with other limits.
    pub fn with_limits(config: kube::Config, limits: Limits) -> Result<Self, Error> {
        let server = config.cluster_url.to_string();
        Ok(Self::over(Connection::new(config)?.into(), server, limits))
    }

    /// Makes all further requests, those of its clones too, with other credentials for the same server. Requests and
    /// watches that are under way go on.
    pub fn reconnect(&self, config: kube::Config) -> Result<(), Error> {
        self.0.transport.connection.replace(config)
    }

    /// The time of day, for whatever is compared with the times of other machines. If this machine's clock disagrees
    /// with the `Date` of the server's answers, the server is believed. Intervals need the monotonic clock instead.
    pub fn now(&self) -> jiff::Timestamp {
        self.0.transport.connection.now()
    }

    /// A client with other limits, on the same connections.
    pub fn limited(&self, limits: Limits) -> Self {
        Self::over(self.0.transport.connection.clone(), self.0.server.clone(), limits)
    }

    fn over(connection: Arc<Connection>, server: String, limits: Limits) -> Self {
        let transport = Arc::new(Transport::new(connection, limits));
        let (typed, discovery, version, metadata, schemas) = Default::default();
        Self(Arc::new(Shared { transport, typed, server, discovery, version, metadata, schemas }))
    }

    /// For typed calls, which get this client's deadline, retries and queue. A write whose answer is lost is not repeated.
    pub fn kube(&self) -> kube::Client {
        self.0.typed.get_or_init(|| self.0.transport.clone().into_kube()).clone()
    }

    /// Typed calls for a kind in one namespace or, if that is empty, in all.
    pub fn api<K: kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, namespace: &str) -> Api<K> {
        if namespace.is_empty() { Api::all(self.kube()) } else { Api::namespaced(self.kube(), namespace) }
    }

    /// As [`Self::api`], for a kind that has no type.
    pub fn dynamic<K>(&self, resource: &ApiResource, namespace: &str) -> Api<K>
    where
        K: kube::Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
    {
        match namespace {
            "" => Api::all_with(self.kube(), resource),
            _ => Api::namespaced_with(self.kube(), namespace, resource),
        }
    }

    /// Without deadlines, retries or a queue.
    pub(crate) fn connection(&self) -> kube::Client {
        self.0.transport.connection.current()
    }

    /// Sends a request, and gives the body of its answer.
    pub async fn send(&self, request: Request) -> Result<Bytes, ApiError> {
        // Boxed, because nearly every future of the program holds several of these.
        Box::pin(self.0.transport.send(request)).await
    }

    /// Sends a request, and parses its answer.
    pub async fn json<T: DeserializeOwned>(&self, request: Request) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(&self.send(request).await?)?)
    }

    pub(crate) async fn lines(
        &self,
        uri: &str,
        deadline: Option<Duration>,
    ) -> Result<BoxStream<'static, std::io::Result<String>>, ApiError> {
        self.0.transport.lines(uri, deadline).await
    }

    /// Fails unless the server answers, and accepts the credentials.
    pub async fn reach(&self) -> Result<(), Error> {
        let answer = self.send(Request::get("/version")).await;
        answer.map(drop).map_err(|cause| Error::Unreachable { server: self.0.server.clone(), cause: cause.summary() })
    }

    /// The kinds that the cluster serves, as last seen.
    pub async fn discovery(&self) -> Result<Arc<Discovery>, Error> {
        self.discover(None).await
    }

    /// The kinds that the cluster serves now. Callers that ask together share one reading.
    pub async fn rediscover(&self) -> Result<Arc<Discovery>, Error> {
        self.discover(Some(Instant::now())).await
    }

    /// The cluster's kinds and version, as they were at some time after `since`.
    pub async fn capabilities(&self, since: Instant) -> Result<(Arc<Discovery>, ServerVersion), Error> {
        futures::try_join!(self.discover(Some(since)), self.version_since(since))
    }

    async fn discover(&self, since: Option<Instant>) -> Result<Arc<Discovery>, Error> {
        if since.is_some() {
            self.0.schemas.lock().await.clear();
        }
        let read = async {
            let groups = |path| self.json(Request::get(path).accept(discovery::MEDIA_TYPE));
            Ok(Arc::new(Discovery::new(futures::try_join!(groups("/api"), groups("/apis"))?.into())))
        };
        let discovery = self.0.discovery.since(since, Box::pin(read)).await;
        discovery.map_err(|cause| self.failed_to("discover the cluster's kinds (Kubernetes 1.27 or later)", cause))
    }

    /// Has the next caller discover the kinds anew.
    pub async fn forget_kinds(&self) {
        self.0.discovery.forget().await;
        self.0.schemas.lock().await.clear();
    }

    pub async fn version(&self) -> Result<ServerVersion, Error> {
        self.version_since(Instant::now()).await
    }

    async fn version_since(&self, since: Instant) -> Result<ServerVersion, Error> {
        let version = self.0.version.since(Some(since), self.json(Request::get("/version"))).await;
        version.map_err(|cause| self.failed_to("read the cluster's version", cause))
    }

    /// Whether a service account existed at some time after `since`.
    pub async fn has_account(&self, namespace: &str, name: &str, since: Instant) -> Result<bool, Error> {
        let found = self.metadata_since(&Resource::stable(SERVICE_ACCOUNT).at(namespace, name), since).await;
        Ok(found.map_err(|cause| self.failed_to("look a service account up", cause))?.is_some())
    }

    /// The metadata of an object that many releases depend on, as it was at some time after `since`.
    pub async fn metadata_since(&self, at: &Address, since: Instant) -> Reading {
        let recent = self.0.metadata.lock().await.entry(at.to_string()).or_default().clone();
        recent.since(Some(since), self.get_metadata(at)).await
    }

    /// Helm's `lookup`: one object or, with no name, a list. `None` when it or its kind does not exist.
    pub async fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Error> {
        let Some(resource) = self.resource_for_lookup(api_version, kind).await? else { return Ok(None) };
        let found = self.get(&resource.at(namespace, name)).await;
        let mut found = found.map_err(|cause| self.failed_to("look an object up", cause))?;
        if name.is_empty()
            && let Some(items) = found.as_mut().and_then(|list| list.get_mut("items")?.as_array_mut())
        {
            items.iter_mut().for_each(|item| resource.label(item));
        }
        Ok(found)
    }

    /// `None` only if no object of the kind can exist, for a chart takes that as leave to generate a new one.
    async fn resource_for_lookup(&self, api_version: &str, kind: &str) -> Result<Option<Resource>, Error> {
        let discovery = self.discovery().await?;
        let known = discovery.resource(api_version, kind);
        if known.is_some() || !discovery::is_api_version(api_version) {
            return Ok(known.cloned());
        }
        // Discovery also lacks a kind that is newer than it, or whose aggregated server is down.
        let listed = match self.kinds_in(api_version, None).await {
            Ok(kinds) => kinds.into_iter().find(|resource| resource.kind == kind),
            Err(cause) if cause.outcome() == Outcome::NotFound => None,
            Err(cause @ ApiError::NoAnswer(_)) => return Err(self.failed_to("look an object up", cause)),
            Err(cause) => return Err(Error::ApiDown { api_version: api_version.into(), cause }),
        };
        match discovery.preferred(current_group(api_version, kind), kind) {
            Some(other) if listed.is_none() => {
                Err(Error::VersionNotServed { asked: api_version.into(), served: other.clone().into() })
            }
            _ => Ok(listed),
        }
    }

    /// The OpenAPI document of one group and version.
    pub async fn schemas(&self, resource: &Resource) -> Result<Arc<Value>, ApiError> {
        let mut cached = self.0.schemas.lock().await;
        if let Some(document) = cached.get(&resource.api_version) {
            return Ok(document.clone());
        }
        let mut document: Value = self.json(Request::get(format!("/openapi/v3{}", resource.root()))).await?;
        let schemas = Arc::new(document.pointer_mut("/components/schemas").map(Value::take).unwrap_or_default());
        cached.insert(resource.api_version.clone(), schemas.clone());
        Ok(schemas)
    }

    /// The server's URL.
    pub fn server(&self) -> &str {
        &self.0.server
    }

    /// Names what a request was for or, if nothing answered, the server.
    pub fn failed_to(&self, doing: &str, cause: ApiError) -> Error {
        match cause {
            ApiError::NoAnswer(cause) => Error::Unreachable { server: self.0.server.clone(), cause },
            cause => Error::Api { doing: doing.into(), cause },
        }
    }
}
