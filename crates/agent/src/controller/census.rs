//! Finds the releases that were in the cluster at the start, and reports those that nothing wants.

use std::sync::Arc;
use std::time::Duration;

use release::{Release, ReleaseId};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::Shared;
use super::board::Owner;
use crate::backoff::Backoff;
use crate::{Error, Installed};

/// How often to look whether somebody has removed an orphan.
const RECHECK: Duration = Duration::from_secs(30);

/// Puts the cluster's releases on the board, unless that has been done.
pub(super) async fn take(shared: &Shared) -> Result<(), Error> {
    let counting = async || {
        let installed = Installed::everything(&shared.destination).await?;
        shared.board.send_modify(|board| {
            for Installed { release, context } in installed {
                if context.hub_namespace == shared.namespace {
                    Arc::make_mut(&mut board.claims).insert(release.id().clone(), release.wanted());
                    board
                        .releases
                        .insert(release.id().clone(), Owner { bundle: context.bundle, uid: context.deployment_uid });
                }
            }
        });
        Ok(())
    };
    shared.census.get_or_try_init(counting).await.copied()
}

/// Keeps `orphans` current. It never returns.
pub(super) async fn report_orphans(shared: &Shared, orphans: &watch::Sender<Vec<String>>) {
    let mut backoff = Backoff::default();
    while take(shared).await.is_err() {
        sleep(backoff.next(Duration::from_secs(1), RECHECK)).await;
    }
    let (mut board, mut recheck) = (shared.board.subscribe(), Instant::now() + RECHECK);
    loop {
        let found = board.borrow_and_update().orphans();
        let mut names: Vec<_> = found.values().cloned().collect();
        names.sort();
        names.dedup();
        if *orphans.borrow() != names {
            tracing::warn!(namespace = shared.namespace, bundles = ?names, "bundles that run with no BundleDeployment");
            orphans.send_replace(names);
        }
        if timeout_at(recheck, board.changed()).await.is_err() {
            for id in found.into_keys() {
                forget_if_gone(shared, id).await;
            }
            recheck = Instant::now() + RECHECK;
        }
    }
}

async fn forget_if_gone(shared: &Shared, id: ReleaseId) {
    if Release::open(shared.destination.cluster(), id.clone()).await.is_ok_and(|release| release.head().is_none()) {
        shared.board.send_if_modified(|board| board.forget_release(&id));
    }
}
