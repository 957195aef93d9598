//! One request: its deadline, its retries, and its place in the queue.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt};
use http::header::{ACCEPT, CONTENT_TYPE, DATE, RETRY_AFTER};
use http::{HeaderValue, Method};
use kube::client::Body;
use kube::core::Status;
use serde::Serialize;
use tokio::time::{Instant, sleep, timeout};

use super::Limits;
use super::connection::Connection;
use super::throttle::Throttle;
use crate::{ApiError, Backoff, Outcome};

/// For a request that got no answer, or a server's error. Longer outages are the caller's.
const RETRIES: u32 = 3;
const RETRY_DELAYS: RangeInclusive<Duration> = Duration::from_millis(160)..=Duration::from_secs(1);
const RETRY_WINDOW: Duration = Duration::from_secs(5);
const OVERLOAD_WINDOW: Duration = Duration::from_secs(60);
const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// A request that is safe to repeat: a write carries a precondition, or its caller expects to find it done.
pub struct Request {
    method: Method,
    uri: String,
    accept: HeaderValue,
    content_type: HeaderValue,
    body: Bytes,
    handling: Handling,
}

#[derive(Clone, Copy, PartialEq)]
enum Handling {
    Normal,
    /// A write of which we do not know that it is safe to repeat.
    Unrepeatable,
    Urgent,
    Once(Duration),
}

impl Request {
    /// A read, of JSON.
    pub fn get(uri: impl Into<String>) -> Self {
        let (uri, body) = (uri.into(), Bytes::new());
        Self { method: Method::GET, uri, accept: JSON, content_type: JSON, body, handling: Handling::Normal }
    }

    /// A request with a body of JSON.
    pub fn write(method: Method, uri: String, body: &impl Serialize) -> Self {
        // Only a map whose keys are not text could fail, and JSON has none.
        Self { method, body: serde_json::to_vec(body).unwrap_or_default().into(), ..Self::get(uri) }
    }

    /// A patch of this media type.
    pub fn patch(uri: String, content_type: &'static str, body: &impl Serialize) -> Self {
        Self { content_type: HeaderValue::from_static(content_type), ..Self::write(Method::PATCH, uri, body) }
    }

    /// A forced server-side apply. `uri` has a query.
    pub fn apply(uri: String, body: &impl Serialize) -> Self {
        Self::patch(uri + "&force=true", "application/apply-patch+yaml", body)
    }

    /// Asks for another media type than JSON.
    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept: HeaderValue::from_static(accept), ..self }
    }

    /// Asks for the object's metadata alone.
    pub fn brief(self) -> Self {
        self.accept("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json")
    }

    /// Goes ahead of the queue, and of any back-pressure.
    pub fn urgent(self) -> Self {
        Self { handling: Handling::Urgent, ..self }
    }

    /// Is sent at once and only once, with its own deadline. For a caller that reports how the server is now.
    pub fn once(self, deadline: Duration) -> Self {
        Self { handling: Handling::Once(deadline), ..self }
    }

    async fn from_kube(request: http::Request<Body>) -> Result<Self, ApiError> {
        let (mut head, body) = request.into_parts();
        Ok(Self {
            uri: head.uri.to_string(),
            accept: head.headers.remove(ACCEPT).unwrap_or(JSON),
            content_type: head.headers.remove(CONTENT_TYPE).unwrap_or(JSON),
            body: body.collect_bytes().await?,
            handling: if head.method == Method::GET { Handling::Normal } else { Handling::Unrepeatable },
            method: head.method,
        })
    }

    fn is_retried_after(&self, error: &ApiError) -> bool {
        match self.handling {
            Handling::Normal | Handling::Urgent => error.outcome() == Outcome::Unavailable,
            // As kube's own client does.
            Handling::Unrepeatable => matches!(error.code(), Some(503 | 504)),
            Handling::Once(_) => false,
        }
    }
}

/// What all requests of one client go through.
pub(super) struct Transport {
    pub(super) connection: Arc<Connection>,
    deadline: Duration,
    throttle: Option<Throttle>,
}

/// A failed attempt, and how long the server asks us to stay away if it is overloaded.
type Failure = (ApiError, Option<Duration>);

impl Transport {
    pub(super) fn new(connection: Arc<Connection>, limits: Limits) -> Self {
        Self { connection, deadline: limits.deadline, throttle: limits.in_flight.map(Throttle::new) }
    }

    pub(super) async fn send(&self, request: Request) -> Result<Bytes, ApiError> {
        if let Handling::Once(deadline) = request.handling {
            return within(deadline, self.attempt(&request)).await?.map_err(|(error, _)| error);
        }
        let queue = self.throttle.as_ref().filter(|_| request.handling != Handling::Urgent);
        let (mut first_sent, mut backoff) = (None, Backoff::default());
        loop {
            let slot = if let Some(throttle) = queue { throttle.admit().await } else { None };
            let started = *first_sent.get_or_insert_with(Instant::now);
            let answer = within(self.deadline, self.attempt(&request)).await?;
            if let Some(throttle) = &self.throttle {
                match answer {
                    Err((_, Some(retry_after))) => throttle.pushed_back(retry_after),
                    Err((ApiError::NoAnswer(_), _)) => {}
                    _ => throttle.accepted(),
                }
            }
            drop(slot);
            let (error, retry_after) = match answer {
                Ok(body) => return Ok(body),
                Err(failure) => failure,
            };
            let has_time = backoff.failures() < RETRIES && started.elapsed() < RETRY_WINDOW;
            let delay = match retry_after {
                Some(_) if started.elapsed() >= OVERLOAD_WINDOW => return Err(error),
                // The throttle does the waiting, for all but an urgent request.
                Some(_) if self.throttle.is_some() => *RETRY_DELAYS.start(),
                Some(retry_after) => retry_after.max(*RETRY_DELAYS.start()),
                None if has_time && request.is_retried_after(&error) => backoff.next(RETRY_DELAYS),
                None => return Err(error),
            };
            sleep(delay).await;
        }
    }

    async fn attempt(&self, request: &Request) -> Result<Bytes, Failure> {
        let lost = |error: kube::Error| (error.into(), None);
        let http = http::Request::builder()
            .method(&request.method)
            .uri(&request.uri)
            .header(ACCEPT, &request.accept)
            .header(CONTENT_TYPE, &request.content_type)
            .body(request.body.clone().into())
            .map_err(|error| lost(kube::Error::HttpError(error)))?;
        let (head, body) = self.connection.current().send(http).await.map_err(lost)?.into_parts();
        if let Some(date) = head.headers.get(DATE).and_then(|date| date.to_str().ok()) {
            self.connection.note_date(date);
        }
        let body = body.collect_bytes().await.map_err(lost)?;
        if head.status.is_success() {
            return Ok(body);
        }
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = Duration::from_secs(seconds.unwrap_or(1).min(10));
        Err((refusal(head.status, &body), (head.status == http::StatusCode::TOO_MANY_REQUESTS).then_some(retry_after)))
    }

    /// Opens a watch, which has one event a line. The deadline covers the start of the answer only.
    pub(super) async fn lines(
        &self,
        uri: &str,
        deadline: Option<Duration>,
    ) -> Result<BoxStream<'static, std::io::Result<String>>, ApiError> {
        let request = http::Request::get(uri).body(Vec::new()).map_err(kube::Error::HttpError)?;
        let connection = self.connection.current();
        Ok(within(deadline.unwrap_or(self.deadline), connection.request_stream(request)).await??.lines().boxed())
    }

    /// A client of kube's whose requests come through here. Watches pass as they are: kube's watcher times them.
    pub(super) fn into_kube(self: Arc<Self>) -> kube::Client {
        let namespace = self.connection.current().default_namespace().to_owned();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let transport = self.clone();
            async move {
                if request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true")) {
                    return transport.connection.current().send(request).await;
                }
                match async { transport.send(Request::from_kube(request).await?).await }.await {
                    Ok(body) => Ok(http::Response::new(Body::from(body))),
                    Err(ApiError::Refused(status)) => Err(kube::Error::Api(status)),
                    Err(error) => Err(kube::Error::Service(error.into())),
                }
            }
        });
        kube::Client::new(service, namespace)
    }
}

pub(crate) async fn within<T>(deadline: Duration, answer: impl Future<Output = T>) -> Result<T, ApiError> {
    timeout(deadline, answer).await.map_err(|_| ApiError::NoAnswer(format!("nothing within {deadline:?}")))
}

/// Proxies, and paths that nothing serves, answer with no Status.
fn refusal(code: http::StatusCode, body: &[u8]) -> ApiError {
    let status = serde_json::from_slice::<Status>(body).ok().filter(|status| !status.message.is_empty());
    let status = status.unwrap_or_else(|| Status::failure(&format!("the server answered {code}"), "Unknown"));
    ApiError::Refused(status.with_code(code.as_u16()).boxed())
}
