//! Keeps the last scan of a GitRepo or a HelmOp up to date.
//!
//! # Flow
//!
//! A reconcile adds the finalizer, has [`sources`] poll and scan, and records how that ended. A new scan wakes the
//! source's bundles, whose own controller writes them. It is requeued for the next poll.
//!
//! # Guarantees
//!
//! - A fetch or scan that fails leaves the last good one in force, and one that is incomplete drops no bundle.
//! - A fetch or scan is cancelled when its source changes or goes.
//! - A deleted source keeps its finalizer until its removal orders are written, or a CRD is being deleted. The API server
//!   is asked what is left of it, since a watch may be behind.
//!
//! # Caveats
//!
//! - Scans are kept in memory, so a new leader scans every source again.
//! - A deleted source goes without waiting for the clusters to carry its orders out.

use std::time::Duration;

use crate::bootstrap::vanishing_crd;
use crate::hub::Hub;
use crate::id::Id;
use crate::index::{Failure, Stage};
use crate::model::until;
use crate::queue::{Reconciled, Requeue};
use crate::server::Write;
use crate::sources::{self, Failed, Job, Refreshed, Remotes};
use crate::{Error, clock};

pub(super) async fn reconcile(hub: &Hub, remotes: &Remotes, id: &Id) -> Reconciled {
    hub.server.caught_up(&[id.kind]).await?;
    let Some(job) = Job::new(hub, remotes, id).filter(|job| hub.ownership.serves(job.object.metadata())) else {
        return Ok(Requeue::OnChange);
    };
    if job.object.is_deleted() {
        return finalize(hub, id, &job).await;
    }
    let refreshed = match hub.server.write_if(id, Write::add_finalizer(job.object.metadata())).await {
        Err(error) if error.is_race() => return Err(error),
        Err(error) => Err(Failed { stage: Stage::Accept, error }),
        Ok(()) => tokio::select! {
            refreshed = sources::refresh(&job) => refreshed,
            () = job.outdated() => return Ok(Requeue::After(Duration::ZERO)),
        },
    };
    conclude(&job, refreshed)
}

async fn finalize(hub: &Hub, id: &Id, job: &Job<'_>) -> Reconciled {
    job.update(|entry| entry.attempted = true);
    let retired = is_retired(hub, id).await;
    if !matches!(retired, Ok(true)) && vanishing_crd(&hub.server).await?.is_none() {
        return retired.map(|_| Requeue::After(Duration::from_millis(500)));
    }
    hub.server.write_if(id, Write::remove_finalizer(job.object.metadata())).await?;
    Ok(Requeue::OnChange)
}

/// Asks the API server too, once the index says so.
async fn is_retired(hub: &Hub, id: &Id) -> Result<bool, Error> {
    if !hub.with(|index| index.is_retired(id)) {
        return Ok(false);
    }
    hub.server.caught_up_on_dependents(id).await?;
    Ok(hub.with(|index| index.is_retired(id)))
}

fn conclude(job: &Job<'_>, refreshed: Refreshed) -> Reconciled {
    let mut retry = None;
    job.update(|entry| {
        let scan = entry.scan.as_ref();
        retry = scan.and_then(|scan| scan.retry).map(|retry| until(retry.at, clock::steady()));
        let errors = scan.map(|scan| scan.errors.clone()).filter(|errors| !errors.is_empty());
        entry.progress.failure = match &refreshed {
            Ok(_) => errors.map(|message| Failure { stage: Stage::Scan, message }),
            Err(failed) => Some(failed.failure()),
        };
        entry.progress.generation = job.object.generation();
        entry.progress.scanning = false;
        entry.attempted = true;
    });
    refreshed.map(|poll| poll.into_iter().chain(retry).min().into()).map_err(|failed| failed.error)
}
