//! Reads from the API server. Every request has a deadline.

use std::error::Error as _;
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt, stream::BoxStream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde_json::Value;
use tokio::time::timeout;

use crate::json::one_line;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("not found")]
    NotFound,
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Failed(String),
}

impl From<kube::Error> for ReadError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 404 => Self::NotFound,
            kube::Error::Api(status) if status.code == 403 => Self::Forbidden(one_line(&status.message)),
            kube::Error::Api(status) => Self::Failed(format!("{} ({})", one_line(&status.message), status.code)),
            // The outer errors only name the client's layers.
            other => {
                let root = std::iter::successors(other.source(), |error| (*error).source()).last();
                Self::Failed(root.map_or_else(|| other.to_string(), ToString::to_string))
            }
        }
    }
}

impl From<serde_json::Error> for ReadError {
    /// The parser's own message could quote the answer, which may hold a Secret.
    fn from(_: serde_json::Error) -> Self {
        Self::Failed("the server's answer is not the JSON that was asked for".into())
    }
}

#[derive(Clone)]
pub(crate) struct Reader {
    client: kube::Client,
    deadline: Duration,
}

impl Reader {
    pub(crate) const DEADLINE: Duration = Duration::from_secs(10);

    pub(crate) fn new(client: kube::Client) -> Self {
        Self::with_deadline(client, Self::DEADLINE)
    }

    pub(crate) fn with_deadline(client: kube::Client, deadline: Duration) -> Self {
        Self { client, deadline }
    }

    pub(crate) async fn text(&self, path: &str) -> Result<String, ReadError> {
        self.in_time(self.client.request_text(get(path)?)).await
    }

    pub(crate) async fn json(&self, path: &str) -> Result<Value, ReadError> {
        Ok(serde_json::from_str(&self.text(path).await?)?)
    }

    /// The deadline covers the start of the answer only.
    pub(crate) async fn lines(&self, path: &str) -> Result<BoxStream<'static, std::io::Result<String>>, ReadError> {
        Ok(self.in_time(self.client.request_stream(get(path)?)).await?.lines().boxed())
    }

    /// Why the server as a whole does not answer, if it does not. One kind can fail by itself, behind a broken
    /// conversion webhook or aggregated API.
    pub(crate) async fn outage(&self) -> Option<String> {
        match self.text("/version").await {
            Err(ReadError::Failed(problem)) => Some(problem),
            Ok(_) | Err(ReadError::NotFound | ReadError::Forbidden(_)) => None,
        }
    }

    async fn in_time<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, ReadError> {
        let late = |_| ReadError::Failed(format!("no answer within {:?}", self.deadline));
        Ok(timeout(self.deadline, request).await.map_err(late)??)
    }
}

fn get(path: &str) -> Result<http::Request<Vec<u8>>, ReadError> {
    http::Request::get(path).body(Vec::new()).map_err(|error| ReadError::Failed(error.to_string()))
}

/// Text as one path segment or query value.
pub(crate) fn escape(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

/// The path under which an API version is served.
pub(crate) fn api_root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

/// The path of a kind's objects in a namespace, or in the whole cluster when that is empty.
pub(crate) fn collection(api_version: &str, namespace: &str, plural: &str) -> String {
    match namespace {
        "" => format!("{}/{}", api_root(api_version), escape(plural)),
        _ => format!("{}/namespaces/{}/{}", api_root(api_version), escape(namespace), escape(plural)),
    }
}
