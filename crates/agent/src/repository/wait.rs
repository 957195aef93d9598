//! Waits for a release to come to a state.

use std::time::Duration;

use release::{Release, ReleaseId};

use super::journal::{Deadline, Journal};
use crate::status::BundleStatus;
use crate::{Destination, Error};

const LAST_LOOK: Duration = Duration::from_secs(5);

pub(super) async fn until_ready(
    destination: &Destination,
    id: &ReleaseId,
    deadline: &Deadline,
    journal: &Journal,
) -> Result<(), Error> {
    until(destination, id, deadline, BundleStatus::is_ready, |cause| journal.doing(&format!("waiting: {cause}"))).await
}

/// Puts what kept the objects from being ready in place of a bare timeout, if that can be had quickly.
pub(super) async fn with_cause(destination: &Destination, id: &ReleaseId, error: Error) -> Error {
    if !matches!(error, Error::TimedOut | Error::Release(release::Error::Timeout { .. })) {
        return error;
    }
    let looking = async { destination.observer().look(&Release::open(destination.cluster(), id.clone()).await?).await };
    let Ok(Ok(status)) = tokio::time::timeout(LAST_LOOK, looking).await else { return error };
    match error.behind_timeout(&status) {
        Some(cause) => Error::NotReadyInTime(cause.into()),
        None => error,
    }
}

/// Follows a release until `is_reached`, telling `waiting` each state before that. Gives the last cause seen
/// when an object has failed for good or the time is up.
pub(super) async fn until(
    destination: &Destination,
    id: &ReleaseId,
    deadline: &Deadline,
    is_reached: impl Fn(&BundleStatus) -> bool,
    waiting: impl Fn(&str),
) -> Result<(), Error> {
    let tracking = async {
        let release = Release::open(destination.cluster(), id.clone()).await?;
        Ok(destination.observer().track(&release).await?)
    };
    let mut tracker = deadline.read(tracking).await?;
    let mut cause = None;
    while let Some(status) = deadline.stop.run_until_cancelled(tracker.next()).await {
        if is_reached(&status) {
            return Ok(());
        }
        if status.has_failed() {
            return Err(Error::NotReady(status.message));
        }
        waiting(&status.message);
        cause = Some(status.message);
    }
    Err(deadline.or(cause.map_or(Error::TimedOut, Error::NotReadyInTime)))
}
