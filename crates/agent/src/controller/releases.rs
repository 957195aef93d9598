//! Finds the releases that were in the cluster at the start, and reports those that nothing wants.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube::ResourceExt;
use kubernetes::Backoff;
use release::{Release, ReleaseId};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::shared::{Bundles, Shared};
use crate::coordinator::Deployer;
use crate::{Error, Installed, owner};

/// A hub writes a lost BundleDeployment again sooner than this.
const GRACE: Duration = Duration::from_secs(3);
const REST: Duration = Duration::from_millis(500);
/// How often to look whether somebody has removed an orphan.
const RECHECK: Duration = Duration::from_secs(30);

/// Tells the coordinator of the cluster's releases, unless that has been done.
pub(super) async fn load_existing(shared: &Shared) -> Result<(), Error> {
    let load = async || {
        let mut installed = Installed::everything(&shared.destination).await?;
        installed.retain(|it| it.context.hub_namespace == shared.namespace);
        shared.update(|coordinator| {
            for Installed { release, context } in installed {
                coordinator.add_claims(release.id().clone(), release.wanted());
                coordinator.add_release(
                    release.id().clone(),
                    Deployer { bundle: context.bundle, uid: context.deployment_uid },
                );
            }
        });
        Ok(())
    };
    shared.has_existing_releases.get_or_try_init(load).await.copied()
}

fn orphans_of(bundles: &Bundles) -> BTreeMap<ReleaseId, String> {
    let uid_of = |name: &str| bundles.deployments.get(name)?.uid();
    bundles.coordinator.orphans(uid_of)
}

/// Keeps `orphans` current. It never returns.
pub(super) async fn report_orphans(shared: &Shared, orphans: &watch::Sender<Option<Vec<String>>>) {
    let mut backoff = Backoff::default();
    while load_existing(shared).await.is_err() {
        sleep(backoff.next(Duration::from_secs(1)..=RECHECK)).await;
    }
    let (mut bundles, mut recheck) = (shared.bundles.subscribe(), Instant::now() + RECHECK);
    bundles.wait_for(|bundles| bundles.are_listed).await.ok();
    let (mut seen, mut marked) = (BTreeSet::new(), BTreeSet::new());
    loop {
        let found = orphans_of(&bundles.borrow_and_update());
        if found.keys().any(|id| !seen.contains(id)) {
            seen = found.into_keys().collect();
            sleep(GRACE).await;
            continue;
        }
        seen.retain(|id| found.contains_key(id));
        // The mark comes first, so that whoever reads of an orphan can remove it.
        for id in &marked ^ &seen {
            let is_orphan = found.contains_key(&id);
            match mark(shared, &id, is_orphan).await {
                Ok(()) if is_orphan => _ = marked.insert(id),
                Ok(()) => _ = marked.remove(&id),
                Err(error) => tracing::debug!(%error, release = %id, "cannot record whether it is an orphan"),
            }
        }
        let mut names: Vec<_> = found.values().cloned().collect();
        names.sort();
        names.dedup();
        if orphans.borrow().as_ref() != Some(&names) {
            if !names.is_empty() {
                tracing::warn!(namespace = shared.namespace, bundles = ?names, "bundles that run with no BundleDeployment");
            }
            orphans.send_replace(Some(names));
        }
        // Each look goes over every bundle, and so must not follow every change of one.
        sleep(REST).await;
        timeout_at(recheck, bundles.changed()).await.ok();
        if Instant::now() >= recheck {
            for id in found.into_keys() {
                forget_if_gone(shared, id).await;
            }
            recheck = Instant::now() + RECHECK;
        }
    }
}

/// Tells the command line, which cannot ask a hub that is elsewhere. Another hub's release is not ours to give up.
async fn mark(shared: &Shared, id: &ReleaseId, is_orphan: bool) -> Result<(), Error> {
    let hub = shared.bundles.borrow().hub.clone();
    let change = |context: &mut status::Context| {
        if context.owner.as_ref().is_none_or(|owner| Some(&owner.hub) == hub.as_ref()) {
            context.is_orphan = is_orphan;
        }
    };
    owner::amend_context(shared.destination.cluster(), id, change).await
}

async fn forget_if_gone(shared: &Shared, id: ReleaseId) {
    if Release::open(shared.destination.cluster(), id.clone()).await.is_ok_and(|release| release.head().is_none()) {
        shared.update(|coordinator| coordinator.forget_release(&id));
    }
}
