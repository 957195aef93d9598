//! Writes what a plan has decided for BundleDeployments.

use std::time::{Duration, Instant};

use api::labels;
use futures::StreamExt;
use serde_json::json;

use crate::clock;
use crate::hub::Hub;
use crate::id::{Id, Kind};
use crate::model::deployment::annotation_of;
use crate::plan::{Answer, Change, Step};
use crate::queue::Reconciled;
use crate::server::Write;
use crate::{Error, content};

/// How many clusters one bundle writes to at once.
const FAN_OUT: usize = 16;
/// Each bundle of a commit calls for a plan of deliveries, and each plan goes over all of them. So the next one waits this
/// many times as long as the last took.
const REST_FACTOR: u32 = 30;
const LONGEST_REST: Duration = Duration::from_secs(1);

/// Tells the deployments in a cluster's namespace what the cluster lacks of their commits.
pub(super) async fn reconcile_deliveries(hub: &Hub, namespace: &Id) -> Reconciled {
    hub.server.caught_up(&[Kind::BundleDeployment]).await?;
    let (plan, took) = hub.with(|index| {
        let started = Instant::now();
        (index.plan_deliveries(&namespace.key.name, clock::steady()), started.elapsed())
    });
    take_steps(hub, namespace, plan.steps).await?;
    tokio::time::sleep((REST_FACTOR * took).min(LONGEST_REST)).await;
    Ok(plan.again.into())
}

/// Tries every step, and returns the error that is most worth reporting.
pub(super) async fn take_steps(hub: &Hub, id: &Id, steps: Vec<Step>) -> Result<(), Error> {
    let results = futures::stream::iter(steps).map(|step| take_step(hub, id, step)).buffered(FAN_OUT);
    let errors = results.collect::<Vec<_>>().await.into_iter().filter_map(Result::err);
    errors.min_by_key(Error::is_race).map_or(Ok(()), Err)
}

async fn take_step(hub: &Hub, id: &Id, step: Step) -> Result<(), Error> {
    if let Some(values) = step.revision.as_ref().and_then(|revision| revision.values.as_ref()) {
        content::put_values(hub, &step.key.namespace, values, id).await?;
    }
    if let Some(write) = step.change.and_then(write_for) {
        let _turn = hub.server.bulk.acquire().await;
        hub.server.write(&Kind::BundleDeployment.id(&step.key), write).await?;
    }
    Ok(())
}

pub(crate) fn write_for(change: Change) -> Option<Write> {
    Some(match change {
        Change::Create(desired) => Write::create(&desired.to_object()),
        Change::Update { desired, version } => {
            let api::BundleDeployment { mut metadata, spec, .. } = desired.to_object();
            metadata.resource_version = Some(version.to_string());
            Write::update(&metadata, &spec)
        }
        Change::Freeze { paused, off_schedule } => {
            Write::Merge(json!({ "spec": { "paused": paused, "offSchedule": off_schedule } }))
        }
        Change::Answer(answer) => answer_write(*answer),
        Change::Note(state) => Write::annotate(labels::ROLLOUT, &annotation_of(&*state).unwrap_or_default()),
        Change::Deliver(delivery) => Write::annotate(labels::DELIVERY, &delivery.to_annotation()),
        Change::Hold(held) => {
            let annotations = json!({ labels::HELD_REMOVAL: held.map(|held| held.to_annotation()) });
            Write::Merge(json!({ "metadata": { "annotations": annotations } }))
        }
        Change::Confirm { sequence } => Write::annotate(labels::SEQUENCE, &sequence.to_string()),
        Change::OrderRemoval { order, keep_resources, sequence } => {
            let (order, sequence) = (order.to_annotation(), sequence.to_string());
            let annotations = json!({ labels::REMOVAL: order, labels::SEQUENCE: sequence, labels::HELD_REMOVAL: null });
            let mut patch = json!({ "metadata": { "annotations": annotations } });
            if keep_resources {
                patch["spec"] = json!({ "options": { "keepResources": true } });
            }
            Write::Merge(patch)
        }
        Change::Unblock(metadata) => return Write::unblock(&metadata),
        Change::Delete { version } => Write::Delete(version),
    })
}

/// An empty annotation counts as none.
fn answer_write(Answer { version, rollout, history, paused, off_schedule, rollback }: Answer) -> Write {
    let mut fields = vec![
        ("/metadata/resourceVersion", json!(version.to_string())),
        ("/metadata/annotations/moorline.dev~1requests", json!("")),
        ("/metadata/annotations/moorline.dev~1rollout", json!(annotation_of(&rollout).unwrap_or_default())),
        ("/metadata/annotations/moorline.dev~1history", json!(annotation_of(&history).unwrap_or_default())),
        ("/spec/paused", json!(paused)),
        ("/spec/offSchedule", json!(off_schedule)),
    ];
    if let Some((pointer, sequence)) = rollback {
        fields.extend([
            ("/metadata/annotations/moorline.dev~1sequence", json!(sequence.to_string())),
            ("/metadata/annotations/moorline.dev~1trial", json!("")),
            ("/metadata/labels/fleet.cattle.io~1commit", json!(pointer.commit)),
            ("/metadata/labels/fleet.cattle.io~1content-name", json!(pointer.content_name())),
            ("/spec/deploymentID", json!(pointer.id)),
            ("/spec/options", json!(pointer.options)),
            ("/spec/valuesHash", json!(pointer.values_hash)),
            ("/spec/dependsOn", json!([])),
        ]);
    }
    Write::Set(fields)
}
