//! A small JSON client for the sandbox's own requests, usable from any runtime.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{Method, StatusCode, header};
use serde_json::Value;

use crate::background::{self, lock};
use crate::{Ca, User};

#[derive(Clone)]
pub(crate) struct Api {
    http: reqwest::Client,
    server: String,
    kinds: Arc<Mutex<HashMap<String, Collection>>>,
}

/// Where the objects of one kind are served.
#[derive(Clone)]
struct Collection {
    prefix: String,
    plural: String,
    namespaced: bool,
}

pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) body: Value,
}

impl Answer {
    pub(crate) fn success(self) -> Result<Value> {
        ensure!(self.status.is_success(), "{}: {}", self.status, text(&self.body["message"]));
        Ok(self.body)
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn http_client(ca: &Ca) -> Result<reqwest::ClientBuilder> {
    let root = reqwest::Certificate::from_pem(ca.pem().as_bytes())?;
    Ok(reqwest::Client::builder().tls_certs_only([root]).no_proxy().http1_only().user_agent("sandbox"))
}

impl Api {
    pub(crate) fn new(server: &str, ca: &Ca, user: &User) -> Result<Self> {
        let http = http_client(ca)?.identity(user.identity()?).timeout(Duration::from_secs(60)).build()?;
        Ok(Self { http, server: server.to_owned(), kinds: Arc::default() })
    }

    pub(crate) async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Answer> {
        let format =
            if method == Method::PATCH { "application/strategic-merge-patch+json" } else { "application/json" };
        let request = self.http.request(method, format!("{}{path}", self.server));
        let body = body.map(Value::to_string).unwrap_or_default();
        send(request.header(header::CONTENT_TYPE, format).body(body)).await
    }

    pub(crate) async fn find(&self, path: &str) -> Result<Option<Value>> {
        match self.call(Method::GET, path, None).await? {
            answer if answer.status == StatusCode::NOT_FOUND => Ok(None),
            answer => answer.success().map(Some),
        }
    }

    /// The events of a watch that ends by itself. Call it on the background runtime.
    pub(crate) async fn events(&self, path: &str) -> Result<Vec<Value>> {
        let body = self.http.get(format!("{}{path}", self.server)).send().await?.error_for_status()?.bytes().await?;
        Ok(serde_json::Deserializer::from_slice(&body).into_iter().collect::<Result<_, _>>()?)
    }

    pub(crate) async fn create(&self, path: &str, object: &Value) -> Result<Value> {
        self.call(Method::POST, path, Some(object)).await?.success()
    }

    /// The path of an object, or of its collection when `name` is empty.
    pub(crate) async fn path(&self, kind: &str, namespace: &str, name: &str) -> Result<String> {
        let known = lock(&self.kinds).get(kind).cloned();
        let collection = match known {
            Some(collection) => collection,
            None => self.discover(kind).await?,
        };
        lock(&self.kinds).insert(kind.to_owned(), collection.clone());
        let scope = if collection.namespaced && !namespace.is_empty() { ["namespaces", namespace] } else { ["", ""] };
        let parts = [&collection.prefix, scope[0], scope[1], &collection.plural, name];
        Ok(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/"))
    }

    async fn discover(&self, kind: &str) -> Result<Collection> {
        const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        for root in ["/api", "/apis"] {
            let request = self.http.get(format!("{}{root}", self.server)).header(header::ACCEPT, AGGREGATED);
            let groups = send(request).await?.success()?;
            if let Some(found) = items(&groups["items"]).iter().find_map(|group| find_in_group(root, group, kind)) {
                return Ok(found);
            }
        }
        None.with_context(|| format!("the server has no kind {kind}"))
    }
}

/// Takes a kind, a plural or a short name, each with or without `.group`, as kubectl does.
fn find_in_group(root: &str, group: &Value, wanted: &str) -> Option<Collection> {
    let group_name = text(&group["metadata"]["name"]);
    let (wanted, wanted_group) = wanted.split_once('.').unwrap_or((wanted, group_name));
    if wanted_group != group_name {
        return None;
    }
    items(&group["versions"]).iter().find_map(|version| {
        let resource = items(&version["resources"]).iter().find(|resource| {
            let names = [&resource["resource"], &resource["responseKind"]["kind"]];
            names.into_iter().chain(items(&resource["shortNames"])).any(|name| text(name).eq_ignore_ascii_case(wanted))
        })?;
        Some(Collection {
            prefix: format!("{root}/{group_name}/{}", text(&version["version"])).replace("//", "/"),
            plural: text(&resource["resource"]).to_owned(),
            namespaced: resource["scope"] == "Namespaced",
        })
    })
}

/// Pooled connections belong to the runtime that opened them, so every request is sent from the background one.
async fn send(request: reqwest::RequestBuilder) -> Result<Answer> {
    background::run(async move {
        let response = request.send().await?;
        let status = response.status();
        let bytes = response.bytes().await?;
        let plain = |_| serde_json::json!({"message": String::from_utf8_lossy(&bytes)});
        Ok(Answer { status, body: serde_json::from_slice(&bytes).unwrap_or_else(plain) })
    })
    .await
}
