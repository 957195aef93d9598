//! How far the index has come, and the means to wait until it shows what a decision must have seen.

use std::time::Duration;

use api::labels;
use futures::StreamExt;
use jiff::Timestamp;
use kubernetes::watch::{Update, Watch};
use tokio::sync::{Notify, watch};

use super::{INDEXED, Metadata, Server};
use crate::Error;
use crate::id::{Id, Key, Kind, version};

/// A watch that shows nothing for this long, while it is known to be behind, has gone silent.
const SILENCE: Duration = Duration::from_secs(10);

/// Those that are listed at every takeover. The others have too many objects. A write that rests on an old
/// one of those fails, or is put right.
fn relisted_kinds() -> impl Iterator<Item = Kind> {
    INDEXED
        .into_iter()
        .filter(|kind| !matches!(kind, Kind::BundleDeployment | Kind::Content | Kind::Namespace | Kind::Secret))
}

/// How far one kind's watch has come, and how far our own writes have.
#[derive(Clone, Copy, Default)]
struct Versions {
    seen: u64,
    written: u64,
    /// A list that began before this will not do for all of this replica's namespaces.
    list_wanted: Timestamp,
    /// When the last whole list began.
    listed: Timestamp,
}

/// A list that is under way.
pub(crate) struct Listing {
    began: Timestamp,
    /// Our latest write before it began.
    written: u64,
    pub(crate) newest: u64,
}

#[derive(Default)]
pub(super) struct WatchProgress {
    versions: watch::Sender<Versions>,
    silent: Notify,
}

impl Server {
    pub(super) fn wrote(&self, kind: Kind, version: u64) {
        self.track(kind, |versions| versions.written = versions.written.max(version));
    }

    /// Notes that the index holds everything up to this version.
    pub(crate) fn saw(&self, kind: Kind, version: u64) {
        self.track(kind, |versions| versions.seen = version);
    }

    pub(crate) fn begin_list(&self, kind: Kind, now: Timestamp) -> Listing {
        let written = self.watches.get(&kind).map_or(0, |watch| watch.versions.borrow().written);
        Listing { began: now, written, newest: 0 }
    }

    /// Notes that the index holds a whole list. It shows every write from before it began, and may follow a restore of
    /// etcd, so the version of those is forgotten and not compared.
    pub(crate) fn end_list(&self, kind: Kind, Listing { began, written, newest }: Listing) {
        self.track(kind, |versions| {
            (versions.seen, versions.listed) = (newest, began);
            if versions.written == written {
                versions.written = 0;
            }
        });
    }

    /// A kind that the server lacks keeps nobody waiting for its list.
    pub(crate) fn lacks(&self, kind: Kind) {
        self.track(kind, |versions| versions.listed = Timestamp::MAX);
    }

    /// Has most kinds listed again. A watch may have been silent while another replica acted on its news.
    pub(crate) fn want_lists(&self, now: Timestamp) {
        relisted_kinds().for_each(|kind| self.track(kind, |versions| versions.list_wanted = now));
    }

    /// Returns once a newer list of the kind is wanted than the last.
    pub(crate) async fn wants_list(&self, kind: Kind) {
        match self.watches.get(&kind) {
            Some(watch) => drop(watch.versions.subscribe().wait_for(|now| now.list_wanted > now.listed).await),
            None => std::future::pending().await,
        }
    }

    /// Waits for the lists that were [wanted](Self::want_lists) at this time.
    pub(crate) async fn listed_since(&self, since: Timestamp) -> Result<(), Error> {
        for (kind, watch) in relisted_kinds().filter_map(|kind| self.watches.get_key_value(&kind)) {
            let mut versions = watch.versions.subscribe();
            let listed = async { versions.wait_for(|now| now.listed >= since).await.is_ok() };
            tokio::time::timeout(SILENCE, listed)
                .await
                .map_err(|_| Error::Timeout(format!("list {kind:?} objects")))?;
        }
        Ok(())
    }

    /// Returns once somebody has found the kind's watch silent.
    pub(crate) async fn silenced(&self, kind: Kind) {
        match self.watches.get(&kind) {
            Some(watch) => watch.silent.notified().await,
            None => std::future::pending().await,
        }
    }

    fn track(&self, kind: Kind, change: impl FnOnce(&mut Versions)) {
        if let Some(watch) = self.watches.get(&kind) {
            watch.versions.send_modify(change);
        }
    }

    /// Waits until the index shows all our writes to these kinds, so that no decision is made twice.
    pub(crate) async fn caught_up(&self, kinds: &[Kind]) -> Result<(), Error> {
        for (kind, watch) in kinds.iter().filter_map(|kind| self.watches.get_key_value(kind)) {
            let mut versions = watch.versions.subscribe();
            let before = *versions.borrow();
            let reached = async { versions.wait_for(|now| now.seen >= before.written.min(now.written)).await.is_ok() };
            if tokio::time::timeout(SILENCE, reached).await.is_err() {
                if watch.versions.borrow().seen == before.seen {
                    watch.silent.notify_waiters();
                }
                return Err(Error::Timeout(format!("see the latest {kind:?} objects")));
            }
        }
        Ok(())
    }

    /// Waits until the index shows all that a source or a Bundle has brought about, as the API server has it now.
    ///
    /// [`Self::caught_up`] knows nothing of another replica's writes, nor of one whose answer was lost. Most decisions
    /// are made again when those show up, but none is once the owner's finalizer has gone.
    pub(crate) async fn caught_up_on_dependents(&self, owner: &Id) -> Result<(), Error> {
        let Key { namespace, name } = &owner.key;
        let label = match owner.kind {
            Kind::GitRepo => labels::REPO_NAME,
            Kind::HelmOp => labels::HELM_OP_NAME,
            _ => labels::BUNDLE_NAME,
        };
        let own = format!("{label}={name}");
        if owner.kind != Kind::Bundle {
            self.expect(Kind::Bundle, namespace, &own).await?;
        }
        self.expect(Kind::BundleDeployment, "", &format!("{own},{}={namespace}", labels::BUNDLE_NAMESPACE)).await?;
        self.caught_up(&[Kind::Bundle, Kind::BundleDeployment]).await
    }

    /// Counts the objects that these labels select among our own writes.
    async fn expect(&self, kind: Kind, namespace: &str, selector: &str) -> Result<(), Error> {
        let watch = Watch::<Metadata>::new(self.client.dynamic(&kind.resource(), namespace)).labels(selector);
        let newest = match watch.updates_as(|object| version(&object.metadata)).next().await {
            Some(Update::Listed(versions)) => versions.into_iter().max().unwrap_or_default(),
            // 400 is for a name that no label can have.
            Some(Update::Failed(error)) if error.code() != Some(400) => {
                return Err(self.client.failed_to(&format!("list {kind:?} objects"), error).into());
            }
            _ => 0,
        };
        self.wrote(kind, newest);
        Ok(())
    }
}
