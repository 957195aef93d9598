//! What Fleet's resources mean: targeting, rollouts, schedules and policies, as functions of their arguments alone.

pub(crate) mod definition;
pub(crate) mod deployment;
pub(crate) mod desired;
pub(crate) mod policies;
pub(crate) mod rollout;
pub(crate) mod schedule;
pub(crate) mod targeting;

use std::time::Duration;

use jiff::Timestamp;

/// `start + duration`, or the end of time.
pub(crate) fn after(start: Timestamp, duration: Duration) -> Timestamp {
    start.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// How long it is from `now` until `moment`; zero once that has passed.
pub(crate) fn until(moment: Timestamp, now: Timestamp) -> Duration {
    moment.duration_since(now).try_into().unwrap_or_default()
}

/// Tells one set of secrets from another without keeping them.
pub(crate) fn digest_of(secrets: &impl serde::Serialize) -> String {
    api::store::digest(&serde_json::to_vec(secrets).unwrap_or_default())
}
