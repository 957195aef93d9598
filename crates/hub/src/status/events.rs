//! Kubernetes Events for the cause in a Ready condition: one for each cause that lasts, and one for the recovery.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use api::Condition;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::hub::{Hub, lock};
use crate::id::{Id, Kind};
use crate::server::Write;

/// Most deployments are not ready for a moment. That is not news.
const PATIENCE: Duration = Duration::from_secs(3);

/// The objects that are in trouble, or have just left it.
#[derive(Default)]
pub(super) struct News(HashMap<Id, Story>);

struct Story {
    uid: Option<String>,
    ready: Condition,
    /// When to tell of `ready`, unless that has been done.
    due: Option<Instant>,
    /// The cause last told of.
    told: Option<String>,
}

impl News {
    pub(super) fn note(&mut self, id: Id, uid: Option<String>, ready: Option<Condition>, now: Instant) {
        let Some(ready) = ready.filter(|_| id.kind != Kind::ClusterGroup) else { return };
        let (due, told) = self.0.remove(&id).map(|story| (story.due, story.told)).unwrap_or_default();
        let due = match ready.reason.as_str() {
            _ if ready.holds() => told.is_some().then_some(now),
            "WaitApplied" | "Pending" | "WaitCheckIn" | "GitUpdating" | "Updating" => None,
            _ if told == Some(cause(&ready)) => None,
            _ => due.or(Some(now + PATIENCE)),
        };
        if due.is_some() || told.is_some() {
            self.0.insert(id, Story { uid, ready, due, told });
        }
    }

    fn take_due(&mut self, now: Instant) -> Vec<(Id, Value)> {
        let mut events = Vec::new();
        self.0.retain(|id, story| {
            if story.due.take_if(|due| *due <= now).is_none() {
                return true;
            }
            events.push(event(id, story));
            story.told = Some(cause(&story.ready));
            !story.ready.holds()
        });
        events
    }
}

/// Counts change with every cluster that reports, while the cause stays.
fn cause(ready: &Condition) -> String {
    ready.message.split("; ").map(|part| part.split_once(" [").map_or(part, |(_, cause)| cause)).collect()
}

fn event(id: &Id, Story { uid, ready, .. }: &Story) -> (Id, Value) {
    let now = Timestamp::now();
    let name = format!("{}.{:x}", format!("{:.200}", id.key.name).trim_end_matches(['-', '.']), now.as_nanosecond());
    let (reason, message) = if ready.holds() { ("Ready", "all is ready") } else { (&*ready.reason, &*ready.message) };
    tracing::info!(object = %id, reason, "{}", message.replace('\n', " "));
    let event = json!({
        "metadata": { "name": name },
        "involvedObject": {
            "apiVersion": api::ApiVersion::V1Alpha1,
            "kind": format!("{:?}", id.kind),
            "namespace": id.key.namespace,
            "name": id.key.name,
            "uid": uid,
        },
        "type": if ready.holds() || reason == "OutOfSync" { "Normal" } else { "Warning" },
        "reason": reason,
        "message": message,
        "source": { "component": "moorline" },
        "count": 1,
        "firstTimestamp": format!("{now:.0}"),
        "lastTimestamp": format!("{now:.0}"),
    });
    (Kind::Event.id(&id.key.sibling(&name)), event)
}

/// An Event that cannot be written is dropped: the status says the same.
pub(super) async fn announce(hub: &Hub, news: &Mutex<News>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let events = lock(news).take_due(Instant::now());
        for (id, event) in events {
            if let Err(error) = hub.server.write(&id, Write::Create(event)).await {
                tracing::warn!("{error}");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lasting_cause_is_told_and_only_once() {
        let (mut news, mut now) = (News::default(), Instant::now());
        let mut step = |message: &str, lasts| {
            let status = if message.is_empty() { "True" } else { "False" };
            let ready = Condition {
                status: status.into(),
                reason: "NotReady".into(),
                message: message.into(),
                ..Default::default()
            };
            news.note(Kind::Bundle.named("a", "b"), None, Some(ready), now);
            now += Duration::from_secs(lasts);
            news.take_due(now).into_iter().map(|(_, event)| event["reason"].clone()).collect::<Vec<_>>()
        };
        assert!(step("NotReady(1) [Cluster a/b: starting]", 1).is_empty());
        assert!(step("", 60).is_empty());
        assert_eq!(step("NotReady(1) [Cluster a/b: crashing]", 60), ["NotReady"]);
        assert!(step("NotReady(2) [Cluster a/b: crashing]", 60).is_empty());
        assert_eq!(step("", 1), ["Ready"]);
        assert!(news.0.is_empty());
    }
}
