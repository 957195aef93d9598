//! Follows a hook that runs to its end.

use std::future::ready;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use serde_json::Value;
use tokio::time::timeout;

use super::Executor;
use crate::Problem;
use crate::backoff::Backoff;
use crate::cluster::{Address, Outcome, Resource};
use crate::kinds::{JOB, POD, group_of};
use crate::object::Fields;

/// The server ends a watch after a minute, so one that lasts longer has gone silent.
const LONGEST_WATCH: Duration = Duration::from_secs(70);
const JOB_UID: &str = "batch.kubernetes.io/controller-uid";

impl Executor<'_> {
    /// Watches a Job or a Pod to its end. Polling would miss one that is deleted as soon as it finishes.
    pub(super) async fn follow(&self, at: &Address, mut seen: Value) -> Result<(), Problem> {
        let mut backoff = Backoff::within(self.planner.state.policy.timeout());
        loop {
            if let Some(end) = ending(&seen) {
                return end;
            }
            if let Ok(Some(last)) = timeout(LONGEST_WATCH, self.watch_for_ending(at, &seen)).await {
                return ending(&last).unwrap_or_else(vanished);
            }
            backoff.again().await;
            match self.cluster.get(at).await {
                Ok(Some(live)) => seen = live,
                Ok(None) => return vanished(),
                Err(error) if error.outcome() == Outcome::Unavailable => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The object once it has ended or was deleted; `None` if the watch stops first.
    async fn watch_for_ending(&self, at: &Address, seen: &Value) -> Option<Value> {
        let mut events = pin!(self.cluster.watch(at, seen.text("/metadata/resourceVersion")).await.ok()?);
        loop {
            let mut event = events.next().await.filter(|event| event["type"] != "ERROR")?;
            if event["type"] == "DELETED" || ending(&event["object"]).is_some() {
                return event.discard("", "object");
            }
        }
    }

    /// Whether a Job's pod is seen to succeed within a minute, if that is all the Job waits for.
    ///
    /// The Job itself says so a second later, because its controller gathers the news of pods for that long.
    pub(super) async fn only_pod_succeeds(&self, job: &Value) -> bool {
        if !ends_with_its_pod(job) {
            return false;
        }
        let pods = Resource::stable(POD).at(job.text("/metadata/namespace"), "");
        let labels = format!("{JOB_UID}={}", job.text("/metadata/uid"));
        let Ok(events) = self.cluster.watch_labelled(&pods, &labels).await else { return false };
        events.any(|event| ready(completes(&event["object"], job))).await
    }
}

/// How a Job or a Pod ended, if it has.
fn ending(object: &Value) -> Option<Result<(), Problem>> {
    let failed = |why: &Value| {
        Some(Err(Problem::NotReady(format!(
            "it failed: {}",
            why.as_str().unwrap_or("a container exited with an error")
        ))))
    };
    let holds =
        |name: &str| object.items("/status/conditions").iter().find(|it| it["type"] == name && it["status"] == "True");
    match (object.text("/status/phase"), holds("Complete"), holds("Failed")) {
        ("Succeeded", _, _) | (_, Some(_), _) => Some(Ok(())),
        ("Failed", _, _) => failed(&object["status"]["message"]),
        (_, _, Some(condition)) => failed(&condition["message"]),
        _ => None,
    }
}

fn vanished() -> Result<(), Problem> {
    Err(Problem::NotReady("it was deleted before it finished".into()))
}

/// Whether this is a Job that is sure to be complete once one pod has succeeded.
fn ends_with_its_pod(job: &Value) -> bool {
    let spec = &job["spec"];
    (group_of(job.text("/apiVersion")), job.text("/kind")) == JOB
        && (spec["completions"] == 1 && spec["parallelism"] == 1)
        && spec["activeDeadlineSeconds"].is_null()
}

/// However it exits, a pod may count as failed if it was being deleted or has been restarted.
fn completes(pod: &Value, job: &Value) -> bool {
    let is_the_jobs = pod.items("/metadata/ownerReferences").iter().any(|owner| owner["uid"] == job["metadata"]["uid"]);
    let mut containers =
        pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
    let was_restarted = containers.any(|status| status["restartCount"].as_u64().unwrap_or(0) > 0);
    is_the_jobs && pod["status"]["phase"] == "Succeeded" && !pod.is_terminating() && !was_restarted
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with(mut object: Value, path: &[&str], value: Value) -> Value {
        object.put(path, value);
        object
    }

    fn job() -> Value {
        let spec = json!({"completions": 1, "parallelism": 1});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"uid": "j"}, "spec": spec})
    }

    #[test]
    fn a_job_with_more_to_wait_for_is_left_to_its_controller() {
        assert!(ends_with_its_pod(&job()));
        for field in ["completions", "parallelism", "activeDeadlineSeconds"] {
            assert!(!ends_with_its_pod(&with(job(), &["spec", field], json!(2))), "{field}");
        }
    }

    #[test]
    fn only_the_jobs_own_pod_completes_it_and_only_in_one_go() {
        let pod = json!({"metadata": {"ownerReferences": [{"uid": "j"}]}, "status": {"phase": "Succeeded"}});
        assert!(completes(&pod, &job()));
        for (path, value) in [
            (["status", "phase"], json!("Failed")),
            (["status", "containerStatuses"], json!([{"restartCount": 1}])),
            (["metadata", "ownerReferences"], json!([{"uid": "other"}])),
            (["metadata", "deletionTimestamp"], json!("2026-01-01T00:00:00Z")),
        ] {
            assert!(!completes(&with(pod.clone(), &path, value), &job()), "{path:?}");
        }
    }
}
