//! What only a release's own cluster knows: its history, and its drift as a diff.

use std::sync::Arc;
use std::time::Duration;

use agent::status::{BundleStatus, State as BundleState};
use agent::{Context, Destination};
use axum::Json;
use axum::extract::{Query, State};
use release::{Preview, Release, ReleaseId, Revision, Run};
use serde_json::{Value, json};
use similar::TextDiff;

use crate::Site;
use crate::detail::Cell;
use crate::failure::Failure;
use crate::snapshot::Snapshot;

const DEADLINE: Duration = Duration::from_secs(15);
const DIFF_DEADLINE: Duration = Duration::from_millis(200);

pub(crate) async fn read(State(site): State<Arc<Site>>, Query(cell): Query<Cell>) -> Result<Json<Value>, Failure> {
    let snapshot = site.snapshot();
    let status = cell.status(&snapshot)?;
    let Some((namespace, name)) = status.release.split_once('/') else {
        return Ok(Json(json!({ "history": [], "diffs": [] })));
    };
    if status.state == BundleState::Unknown {
        return Err(Failure::Cluster("the cluster cannot be seen".into()));
    }
    let reading = async {
        let destination = reach(&site, &snapshot, &cell, status).await?;
        let id = ReleaseId { namespace: namespace.into(), name: name.into() };
        let release = Release::open(destination.cluster(), id).await.map_err(Failure::of_cluster)?;
        let history: Vec<_> = release.history().iter().rev().map(revision).collect();
        let mut record = json!({ "history": history, "diffs": [] });
        if status.objects.iter().any(|object| !object.drifted.is_empty()) {
            match release.preview(None, &Run::default()).await {
                Ok(previews) => record["diffs"] = previews.iter().filter_map(drift).collect(),
                Err(error) => record["diffsProblem"] = error.to_string().into(),
            }
        }
        Ok(Json(record))
    };
    let late = |_| Failure::Cluster(format!("the cluster did not answer within {DEADLINE:?}"));
    tokio::time::timeout(DEADLINE, reading).await.map_err(late)?
}

/// Another cluster is reached as the hub reaches it, if the caller may read the Secret with its kubeconfig.
async fn reach(site: &Site, snapshot: &Snapshot, cell: &Cell, status: &BundleStatus) -> Result<Destination, Failure> {
    if status.cluster_namespace.is_empty() {
        return Ok(site.destination.clone());
    }
    let cluster =
        snapshot.cluster(&cell.cluster).ok_or_else(|| Failure::Unknown(format!("cluster {}", cell.cluster)))?;
    let config = hub::ops::reach(&site.config, cluster).await.map_err(Failure::of_cluster)?;
    let unreachable = "its agent dials in, so the hub has no way to it; run moorline ui against that cluster";
    Destination::new(config.ok_or_else(|| Failure::Cluster(unreachable.into()))?, "").map_err(Failure::of_cluster)
}

fn revision(revision: &Revision) -> Value {
    json!({
        "revision": revision.number,
        "updated": revision.updated,
        "status": revision.status.to_string(),
        "commit": Context::read(&revision.context).map(|context| context.commit).unwrap_or_default(),
        // A hook's log may follow, and may hold a Secret's value.
        "description": revision.description.lines().next().unwrap_or_default(),
    })
}

/// From what a repair would restore to what the cluster has now.
fn drift(Preview { change, before, after }: &Preview) -> Option<Value> {
    let object = change.key.to_string();
    if let release::Action::Failed(problem) = &change.action {
        return Some(json!({ "object": object, "problem": problem }));
    }
    // A preview masks a Secret's data, but other tools copy that into annotations.
    let is_secret = change.key.group.is_empty() && change.key.kind == "Secret";
    let text = |side: &Value| match is_secret {
        true => yaml::to_string(&json!({ "data": side["data"] })),
        false => yaml::to_string(side),
    };
    let (wanted, live) = (text(after.as_ref()?), text(before.as_ref()?));
    let lines = TextDiff::configure().timeout(DIFF_DEADLINE).diff_lines(&wanted, &live).unified_diff().to_string();
    (!lines.is_empty()).then(|| json!({ "object": object, "lines": lines }))
}
