//! A proxy in front of the API server that fails on request.

use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::api::http_client;
use crate::background::lock;
use crate::plane::Plane;
use crate::server::{Body, whole};
use crate::user::persists;
use crate::{ANY_PORT, Server, User, unique};

/// A request that has reached the proxy.
#[derive(Clone, Debug)]
pub struct Call {
    /// The HTTP method, in capitals.
    pub method: String,
    pub path: String,
    /// The URL's query, without the `?`.
    pub query: String,
}

impl Call {
    /// Whether it tries to change something. Dry runs and reviews do not.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && persists(&self.path, &self.query)
    }

    /// Whether it opens a watch.
    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|pair| matches!(pair, "watch=true" | "watch=1"))
    }
}

/// What the proxy does with a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Pass,
    /// Answers with this status and does not pass it on.
    Fail(u16),
    /// Passes it on, then cuts the connection instead of replying.
    DropReply,
    /// Neither passes it on nor answers.
    Stall,
    /// Passes it on after this long.
    Delay(Duration),
    /// For a watch: answers 200, then says inside the stream that the resourceVersion has expired.
    Expire,
}

#[derive(Clone, Copy)]
enum Interruption {
    Silence,
    Cut,
}

/// A fault proxy with an administrator of its own. It passes everything until told otherwise.
pub struct Proxy {
    user: User,
    shared: Arc<Shared>,
    _server: Server,
}

type Decide = Box<dyn FnMut(&Call) -> Fault + Send>;

struct Shared {
    upstream: String,
    as_user: reqwest::Client,
    /// For callers that bring a token, which a client certificate would override.
    as_caller: reqwest::Client,
    decide: Mutex<Decide>,
    interruptions: watch::Sender<Interruption>,
}

impl Proxy {
    pub(crate) fn start(plane: &Plane) -> Result<Self> {
        let listener = TcpListener::bind(ANY_PORT)?;
        let url = format!("https://{}", listener.local_addr()?);
        let user = User::create(&unique("proxied"), &url, &plane.ca, plane.dir())?;
        let shared = Arc::new(Shared {
            upstream: plane.url(),
            as_user: http_client(&plane.ca)?.identity(user.identity()?).build()?,
            as_caller: http_client(&plane.ca)?.build()?,
            decide: Mutex::new(Box::new(|_| Fault::Pass)),
            interruptions: watch::Sender::new(Interruption::Cut),
        });
        let state = shared.clone();
        let handler = Box::new(move |request| state.clone().answer(request).boxed());
        let server = Server::streaming(listener, Some(&plane.ca.issue(&["127.0.0.1"])?), handler)?;
        Ok(Self { user, shared, _server: server })
    }

    /// Lets `decide` judge each call from now on.
    pub fn decide(&self, decide: impl FnMut(&Call) -> Fault + Send + 'static) {
        *lock(&self.shared.decide) = Box::new(decide);
    }

    /// Watches that are open now stay open but deliver nothing more.
    pub fn silence_open_watches(&self) {
        self.shared.interruptions.send_replace(Interruption::Silence);
    }

    /// Cuts the connections of the watches that are open now, silenced ones included.
    pub fn cut_open_watches(&self) {
        self.shared.interruptions.send_replace(Interruption::Cut);
    }

    /// The user that calls through the proxy are made as.
    pub fn user(&self) -> &User {
        &self.user
    }

    /// A kubeconfig that leads through the proxy.
    pub fn kubeconfig(&self) -> &Path {
        self.user.kubeconfig()
    }

    /// A client configuration that leads through the proxy.
    pub async fn config(&self) -> Result<kube::Config> {
        self.user.config().await
    }

    /// A new client that calls through the proxy.
    pub async fn client(&self) -> Result<kube::Client> {
        self.user.client().await
    }
}

impl Shared {
    async fn answer(self: Arc<Self>, request: Request<Bytes>) -> Result<Response<Body>> {
        let call = Call {
            method: request.method().to_string(),
            path: request.uri().path().to_owned(),
            query: request.uri().query().unwrap_or_default().to_owned(),
        };
        let interruptions = self.interruptions.subscribe();
        let fault = lock(&self.decide)(&call);
        if let Fault::Delay(delay) = fault {
            tokio::time::sleep(delay).await;
        }
        match fault {
            Fault::Pass | Fault::Delay(_) => {
                relay(self.forward(request).await?, call.is_watch().then_some(interruptions))
            }
            Fault::Fail(code) => json_reply(code, &failure(code)),
            Fault::Expire => json_reply(200, &json!({"type": "ERROR", "object": failure(410)})),
            Fault::Stall => std::future::pending().await,
            Fault::DropReply => {
                self.forward(request).await?;
                bail!("the reply was dropped on request")
            }
        }
    }

    async fn forward(&self, request: Request<Bytes>) -> Result<reqwest::Response> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let client = if head.headers.contains_key(header::AUTHORIZATION) { &self.as_caller } else { &self.as_user };
        let url = format!("{}{}", self.upstream, head.uri);
        Ok(client.request(head.method, url).headers(head.headers).body(body).send().await?)
    }
}

fn relay(upstream: reqwest::Response, interruptions: Option<watch::Receiver<Interruption>>) -> Result<Response<Body>> {
    let mut response = Response::builder().status(upstream.status());
    for (name, value) in upstream.headers().iter().filter(|(name, _)| *name != header::TRANSFER_ENCODING) {
        response = response.header(name, value);
    }
    let chunks = upstream.bytes_stream().map_err(anyhow::Error::from).boxed();
    let chunks = match interruptions {
        None => chunks,
        Some(interruptions) => stream::unfold((chunks, interruptions), |(mut chunks, mut interruptions)| async move {
            let next = tokio::select! {
                biased;
                _ = interruptions.changed() => {
                    interruptions.wait_for(|latest| matches!(latest, Interruption::Cut)).await.ok();
                    Err(anyhow!("the watch was cut on request"))
                }
                chunk = chunks.next() => chunk?,
            };
            Some((next, (chunks, interruptions)))
        })
        .boxed(),
    };
    Ok(response.body(StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync())?)
}

fn failure(code: u16) -> Value {
    let reason = match code {
        410 => "Expired".to_owned(),
        422 => "Invalid".to_owned(),
        500 => "InternalError".to_owned(),
        504 => "Timeout".to_owned(),
        _ => StatusCode::from_u16(code).ok().and_then(|s| s.canonical_reason()).unwrap_or_default().replace(' ', ""),
    };
    let message = format!("the fault proxy answered {code}");
    json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure", "code": code, "reason": reason, "message": message})
}

fn json_reply(code: u16, body: &Value) -> Result<Response<Body>> {
    let mut response = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    if code == 429 {
        response = response.header(header::RETRY_AFTER, "1");
    }
    Ok(response.body(whole(format!("{body}\n").into()))?)
}
