//! Feeds the index from one watch for each kind.

use std::collections::HashSet;
use std::convert::identity;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;

use kube::core::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::{Api, Resource};
use kubernetes::watch::{Change, RENEWAL, Watch};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::clock;
use crate::hub::Hub;
use crate::id::{Key, Kind, interned_key, version};
use crate::index::Input;
use crate::server::{INDEXED, Listing};

const RETRY_DELAYS: RangeInclusive<Duration> = Duration::from_millis(250)..=Duration::from_secs(3);

/// Starts a watch for each kind, and returns once their first lists are in the index.
pub(crate) async fn start(hub: &Arc<Hub>, watches: &mut JoinSet<()>) {
    watches.spawn(follow_clock(hub.clone()));
    let lists = INDEXED.map(|kind| {
        let (listed, list) = oneshot::channel();
        match kind {
            Kind::Content | Kind::Namespace | Kind::Secret => {
                watches.spawn(follow(hub.clone(), kind, listed, from_metadata))
            }
            _ => watches.spawn(follow(hub.clone(), kind, listed, identity)),
        };
        list
    });
    futures::future::join_all(lists).await;
}

/// Nothing announces that the machine's clock was set.
async fn follow_clock(hub: Arc<Hub>) {
    loop {
        hub.with(|index| index.apply_clock(clock::Offset::of(&hub.client)));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn follow<K>(hub: Arc<Hub>, kind: Kind, listed: oneshot::Sender<()>, whole: fn(K) -> DynamicObject)
where
    K: Resource<DynamicType = ApiResource> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let start = |known: &HashSet<Key>| {
        let watch = Watch::<K>::new(Api::all_with(hub.client.kube(), &kind.resource())).backoff(RETRY_DELAYS);
        // A server that comes back from a backup counts its versions from there, and a resumed watch would miss them.
        let watch = watch.relisting();
        let watch = if kind == Kind::Secret { watch.fields("type!=helm.sh/release.v1") } else { watch };
        watch.changes(known.iter().cloned(), |object| interned_key(object.meta()))
    };
    let (mut listed, mut listing, mut is_failing) = (Some(listed), None::<Listing>, false);
    let begin_list = || Some(hub.server.begin_list(kind, clock::steady()));
    let mut known = HashSet::new();
    let mut changes = start(&known);
    loop {
        let change = tokio::select! {
            Some(change) = changes.next() => change,
            () = hub.server.silenced(kind), if listing.is_none() => {
                tracing::warn!("the watch of {kind:?} has gone silent; listing again");
                changes = start(&known);
                continue;
            }
            () = hub.server.wants_list(kind), if listing.is_none() => {
                (changes, listing) = (start(&known), begin_list());
                continue;
            }
            else => return,
        };
        is_failing &= matches!(change, Change::Listing | Change::Failed(_));
        if matches!(&change, Change::Failed(error) if error.code() == Some(404)) {
            hub.server.lacks(kind);
        }
        match change {
            Change::Listing => listing = begin_list(),
            Change::Listed(key, object) | Change::Applied(key, object) => {
                let version = version(object.meta());
                feed(&hub, kind, &key, Some(whole(object)));
                match &mut listing {
                    Some(listing) => listing.newest = listing.newest.max(version),
                    None => hub.server.saw(kind, version),
                }
                known.replace(key);
            }
            Change::Deleted(key, object) => {
                feed(&hub, kind, &key, None);
                hub.server.saw(kind, version(object.meta()));
                known.remove(&key);
            }
            Change::Vanished(key) => {
                feed(&hub, kind, &key, None);
                known.remove(&key);
            }
            Change::Synced => {
                let Some(listing) = listing.take() else { continue };
                hub.server.end_list(kind, listing);
                listed.take().map(|listed| listed.send(()));
            }
            // An older Fleet lacks some kinds.
            Change::Failed(error) if error.code() == Some(404) && !hub.ownership.installs_crds() => {
                listed.take().map(|listed| listed.send(()));
                tokio::time::sleep(RENEWAL).await;
            }
            Change::Failed(error) if is_failing => tracing::warn!("cannot watch {kind:?}: {error}"),
            Change::Failed(_) => is_failing = true,
        }
    }
}

/// An object that cannot be read keeps its last readable form: it must not look deleted, nor stop the others.
fn feed(hub: &Hub, kind: Kind, key: &Key, object: Option<DynamicObject>) {
    match Input::read(kind, object) {
        Ok(input) => hub.with(|index| index.apply(key, input, clock::steady())),
        Err(error) => tracing::error!("cannot read {}: {error}", kind.id(key)),
    }
}

fn from_metadata(object: PartialObjectMeta<DynamicObject>) -> DynamicObject {
    DynamicObject { types: None, metadata: object.metadata, data: serde_json::Value::Null }
}
