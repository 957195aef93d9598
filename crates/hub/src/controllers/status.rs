//! The one writer of status.
//!
//! # Flow
//!
//! It takes the objects that the index has marked stale, builds the status of each, and writes those that differ. Then
//! it rests in proportion to that batch, so a busy fleet gets fewer, larger batches. Clusters have batches of their own,
//! so that thousands of them do not keep a Bundle's or a GitRepo's status waiting.
//!
//! # Guarantees
//!
//! - A settled fleet is not written to, and a status never overwrites a newer version of its object.
//! - A write that fails is made again, and each Ready condition that is written reaches the [event recorder](Recorder).
//!
//! # Caveats
//!
//! - A state that lasts for less than one rest, which is five seconds at most, may never be written.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kubernetes::Backoff;
use tokio::time::Instant;

use super::events::{self, Recorder};
use crate::hub::{Hub, lock};
use crate::id::{Id, Kind};
use crate::{Error, clock};

use crate::server::Write;
use crate::status::{Update, update};

const REQUESTS: usize = 4;
const SHORTEST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(5);

pub(super) async fn run(hub: Arc<Hub>) {
    let recorder = Mutex::default();
    let [clusters, others] = [true, false].map(|of_clusters| write_batches(&hub, &recorder, of_clusters));
    tokio::join!(clusters, others, events::publish(&hub, &recorder));
}

async fn write_batches(hub: &Hub, recorder: &Mutex<Recorder>, of_clusters: bool) {
    let mut backoff = Backoff::default();
    loop {
        let is_stale = hub.status_is_stale.notified();
        let batch = hub.take_stale(|id| (id.kind == Kind::Cluster) == of_clusters);
        if batch.is_empty() {
            is_stale.await;
            tokio::time::sleep(SHORTEST_REST).await;
            continue;
        }
        let kinds: Vec<_> = batch.iter().map(|id| id.kind).collect::<BTreeSet<_>>().into_iter().collect();
        if let Err(error) = hub.server.caught_up(&kinds).await {
            tracing::warn!("{error}");
        }
        let started = Instant::now();
        let writes = futures::stream::iter(batch).map(|id| async { (write_one(hub, &id).await, id) });
        let mut failed = false;
        for (result, id) in writes.buffer_unordered(REQUESTS).collect::<Vec<_>>().await {
            match result {
                Ok(Some(update)) => lock(recorder).record(id, update.uid, update.ready, Instant::now()),
                Err(error) if !error.is_race() => {
                    tracing::warn!("{error}");
                    failed = true;
                    hub.with(|index| index.stale.insert(id));
                }
                // After a race, the watch brings the object back here.
                _ => {}
            }
        }
        if !failed {
            backoff.reset();
        }
        let rest = if failed { backoff.next(5 * SHORTEST_REST..=LONGEST_REST) } else { 3 * started.elapsed() };
        tokio::time::sleep(rest.clamp(SHORTEST_REST, LONGEST_REST)).await;
    }
}

async fn write_one(hub: &Hub, id: &Id) -> Result<Option<Update>, Error> {
    let Some(mut update) = hub.with(|index| update(index, id, hub.client.now())) else { return Ok(None) };
    if id.kind == Kind::Cluster && !hub.ownership.writes_clusters() {
        let status = serde_json::from_value(update.status).unwrap_or_default();
        hub.with(|index| index.keep_cluster_status(&id.key, status, clock::steady()));
        return Ok(None);
    }
    hub.server.write(id, Write::Status(update.version, update.status.take())).await?;
    Ok(Some(update))
}
