//! Status: built from the index's totals, and written in batches by one task.

mod bundle;
mod cluster;
mod events;
mod resources;
mod source;
mod summary;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use api::{Condition, Conditions, ObjectMeta};
use futures::StreamExt;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use self::events::News;
pub(crate) use self::summary::{join, shorten};
use crate::Error;
use crate::hub::{Hub, lock};
use crate::id::{Id, Kind, version};
use crate::index::Index;
use crate::scheduler::back_off;
use crate::server::Write;

const REQUESTS: usize = 4;
const SHORTEST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(5);

/// A status that differs from the stored one.
pub(crate) struct Report {
    version: u64,
    uid: Option<String>,
    pub(crate) status: Value,
    ready: Option<Condition>,
}

impl Report {
    fn new<S: PartialEq + Serialize>(metadata: &ObjectMeta, old: &S, new: &S, conditions: &Conditions) -> Option<Self> {
        (old != new).then(|| Self {
            version: version(metadata),
            uid: metadata.uid.clone(),
            status: json!(new),
            ready: conditions.get(Condition::READY).cloned(),
        })
    }
}

/// The status that an object should have, if it has another and this hub is the one to say so.
pub(crate) fn report(index: &Index, id: &Id, now: Timestamp) -> Option<Report> {
    match id.kind {
        Kind::GitRepo | Kind::HelmOp => source::report(index, id, now),
        Kind::Bundle => bundle::report(index, id, now),
        Kind::Cluster => cluster::report(index, id, now),
        Kind::ClusterGroup => cluster::report_group(index, id, now),
        Kind::Schedule => cluster::report_schedule(index, id, now),
        _ => None,
    }
}

/// Writes status, and the Events that follow from it, for ever.
pub(crate) async fn write(hub: Arc<Hub>) {
    let news = Mutex::default();
    tokio::join!(write_batches(&hub, &news), events::announce(&hub, &news));
}

/// It rests in proportion to its last batch, so a busy fleet gets fewer, larger batches.
async fn write_batches(hub: &Hub, news: &Mutex<News>) {
    let mut failures = 0;
    loop {
        let batch = hub.with(|index| std::mem::take(&mut index.stale));
        if batch.is_empty() {
            hub.status_is_stale.notified().await;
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
                Ok(Some(report)) => lock(news).note(id, report.uid, report.ready, Instant::now()),
                Err(error) if !error.is_race() => {
                    tracing::warn!("{error}");
                    failed = true;
                    hub.with(|index| index.stale.insert(id));
                }
                // After a race, the watch brings the object back here.
                _ => {}
            }
        }
        failures = if failed { failures + 1 } else { 0 };
        let rest = if failed { back_off(failures) } else { 3 * started.elapsed() };
        tokio::time::sleep(rest.clamp(SHORTEST_REST, LONGEST_REST)).await;
    }
}

async fn write_one(hub: &Hub, id: &Id) -> Result<Option<Report>, Error> {
    let Some(mut report) = hub.with(|index| report(index, id, Timestamp::now())) else { return Ok(None) };
    if id.kind == Kind::Cluster && hub.settings.is_guest() {
        let status = serde_json::from_value(report.status).unwrap_or_default();
        hub.with(|index| index.keep_cluster_status(&id.key, status));
        return Ok(None);
    }
    hub.server.write(id, Write::Status(report.version, report.status.take())).await?;
    Ok(Some(report))
}
