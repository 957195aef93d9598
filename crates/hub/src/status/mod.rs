//! Status: built from the index's totals, and written in batches by one task.

mod bundle;
mod cluster;
mod resources;
mod source;
mod summary;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use api::{Condition, Conditions, ObjectMeta};
use futures::StreamExt;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

pub(crate) use self::summary::{join, shorten};
use crate::Error;
use crate::hub::Hub;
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

/// Writes status for ever. It rests in proportion to its last batch, so a busy fleet gets fewer, larger batches.
pub(crate) async fn write(hub: Arc<Hub>) {
    let mut announced = Announced::default();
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
        let writes = futures::stream::iter(batch).map(|id| async { (write_one(&hub, &id).await, id) });
        let mut failed = false;
        for (result, id) in writes.buffer_unordered(REQUESTS).collect::<Vec<_>>().await {
            match result {
                Ok(Some(report)) => announced.announce(&hub, id, &report).await,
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
    hub.server.write(id, Write::Status(report.version, report.status.take())).await?;
    Ok(Some(report))
}

/// The last trouble that an Event told of, for each object that has not recovered since.
#[derive(Default)]
struct Announced(HashMap<Id, String>);

impl Announced {
    /// Tells of each new cause once, and of the recovery. The ordinary steps of a deployment are not news.
    async fn announce(&mut self, hub: &Hub, id: Id, report: &Report) {
        let Some(ready) = report.ready.as_ref().filter(|_| id.kind != Kind::ClusterGroup) else { return };
        // Counts change with every cluster that reports, while the cause stays.
        let cause = ready.message.replace(|letter: char| letter.is_ascii_digit(), "");
        let is_news = match ready.reason.as_str() {
            _ if ready.holds() => self.0.remove(&id).is_some(),
            "WaitApplied" | "Pending" | "WaitCheckIn" | "GitUpdating" | "Updating" => false,
            _ => self.0.insert(id.clone(), cause.clone()) != Some(cause),
        };
        if !is_news {
            return;
        }
        let now = Timestamp::now();
        let name = format!("{:.200}.{:x}", id.key.name, now.as_nanosecond());
        let (reason, message) =
            if ready.holds() { ("Ready", "all is ready") } else { (&*ready.reason, &*ready.message) };
        let event = json!({
            "metadata": { "name": name },
            "involvedObject": {
                "apiVersion": api::ApiVersion::V1Alpha1,
                "kind": format!("{:?}", id.kind),
                "namespace": id.key.namespace,
                "name": id.key.name,
                "uid": report.uid,
            },
            "type": if ready.holds() || reason == "OutOfSync" { "Normal" } else { "Warning" },
            "reason": reason,
            "message": message,
            "source": { "component": "moorline" },
            "count": 1,
            "firstTimestamp": format!("{now:.0}"),
            "lastTimestamp": format!("{now:.0}"),
        });
        tracing::info!(object = %id, reason, "{}", message.escape_debug());
        if let Err(error) = hub.server.write(&Kind::Event.id(&id.key.sibling(&name)), Write::Create(event)).await {
            tracing::warn!("{error}");
        }
    }
}
