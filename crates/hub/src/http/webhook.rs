//! Push webhooks. A push only prompts a poll: the commit that is deployed always comes from the remote itself.
//!
//! A push goes through the GitRepo's status, so it reaches the right shard's leader whichever replica is called.

use std::sync::Arc;

use std::time::Duration;

use api::{GitRepo, Time};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::Semaphore;

use super::Current;
use super::push::{Provider, Push};
use crate::Error;
use crate::hub::Hub;
use crate::id::{Id, Key};
use crate::index::SourceObject;
use crate::server::Write;
use crate::share::Role;

const MAX_BODY: usize = 5 << 20;
const READ_LIMIT: Duration = Duration::from_secs(10);
/// Bounds the memory that callers can take before any of them is authenticated.
static BODIES: Semaphore = Semaphore::const_new(16);
const SHARED_SECRET: &str = "gitjob-webhook";

type Reply = (StatusCode, &'static str);

pub(super) async fn receive(State(current): State<Current>, request: Request) -> Reply {
    let hub = current.borrow().clone();
    let (head, body) = request.into_parts();
    let Some(provider) = Provider::of(&head.headers) else {
        return (StatusCode::BAD_REQUEST, "not a webhook from a known git provider\n");
    };
    if hub.role() == Role::Starting {
        return (StatusCode::SERVICE_UNAVAILABLE, "starting\n");
    }
    let read = async { (BODIES.acquire().await, axum::body::to_bytes(body, MAX_BODY).await) };
    let (_turn, body) = match tokio::time::timeout(READ_LIMIT, read).await {
        Ok((turn, Ok(body))) => (turn, body),
        Ok((_, Err(_))) => return (StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than 5 MiB, or was cut short\n"),
        Err(_) => return (StatusCode::REQUEST_TIMEOUT, "the body took too long\n"),
    };
    let Some(push) = provider.read(&head.headers, &body) else {
        return (StatusCode::BAD_REQUEST, "the body is not JSON\n");
    };
    deliver(&hub, provider, &push, &head.headers, &body).await.unwrap_or_else(|error| {
        tracing::warn!("cannot take a webhook: {error}");
        (StatusCode::INTERNAL_SERVER_ERROR, "the hub's log has the cause\n")
    })
}

/// Each GitRepo is judged by its own Secret, so one tenant's signature never speaks for another's repository.
async fn deliver(hub: &Hub, provider: Provider, push: &Push, headers: &HeaderMap, body: &[u8]) -> Result<Reply, Error> {
    let following = |(id, object): (&Id, &SourceObject)| match object {
        SourceObject::Git(repo) => Some((id.clone(), push.commit_for(&repo.spec)?, Arc::clone(repo))),
        SourceObject::Helm(_) => None,
    };
    let repos: Vec<_> =
        hub.with(|index| index.sources.iter().map(|(id, it)| (id, &it.object)).filter_map(following).collect());
    let (mut accepted, mut refused) = (false, false);
    for (id, commit, repo) in repos {
        if is_authentic(hub, &id, &repo, |secret| provider.verify(headers, body, secret)).await? {
            let status = json!({ "webhookCommit": commit, "lastWebhookTime": Time(Timestamp::now()) });
            hub.server.write(&id, Write::MergeStatus(status)).await?;
            accepted = true;
        } else {
            tracing::warn!(object = %id, "refused a webhook that its Secret does not authenticate");
            refused = true;
        }
    }
    Ok(if refused && !accepted {
        (StatusCode::UNAUTHORIZED, "wrong or missing signature\n")
    } else {
        (StatusCode::OK, "ok\n")
    })
}

async fn is_authentic(
    hub: &Hub,
    id: &Id,
    repo: &GitRepo,
    verify: impl Fn(&source::SecretData) -> bool,
) -> Result<bool, Error> {
    Ok(match repo.spec.webhook_secret.as_str() {
        "" => hub
            .secret(&Key::new(&hub.settings.system_namespace, SHARED_SECRET), None)
            .await?
            .is_none_or(|data| verify(&data)),
        name => hub.secret(&id.key.sibling(name), None).await?.is_some_and(|data| verify(&data)),
    })
}
