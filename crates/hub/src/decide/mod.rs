//! The hub's rules, as functions of their arguments alone.

pub(crate) mod definition;
pub(crate) mod deployment;
pub(crate) mod rollout;
pub(crate) mod rules;
pub(crate) mod targeting;
pub(crate) mod window;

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
