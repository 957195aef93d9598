//! One pass over one request to join: it ends with a Cluster that names the agent's key, or with a refusal.

use std::time::Duration;

use api::{ClusterRegistration, ObjectMeta, labels};
use jiff::Timestamp;
use serde_json::json;

use super::admission::{Admission, admit};
use crate::Error;
use crate::decide::after;
use crate::hub::Hub;
use crate::id::{Id, Kind, version, within};
use crate::scheduler::Pass;
use crate::server::{Server, Write};

/// A request that has not been granted by then is deleted. An agent that still waits makes another.
const PATIENCE: Duration = Duration::from_secs(3600);
const RECONSIDER: Duration = Duration::from_secs(30);

pub(crate) async fn pass(hub: &Hub, id: &Id) -> Pass {
    // Once it has a Cluster, it must not bring that back.
    let is_open =
        |it: &ClusterRegistration| it.metadata.owner_references.is_none() && it.status.cluster_name.is_empty();
    let Some(request) = hub.server.get(id).await?.filter(is_open) else { return Ok(None) };
    if !hub.with(|index| index.serves(&request.metadata)) {
        return Ok(None);
    }
    if request.metadata.creation_timestamp.as_ref().is_some_and(|made| after(made.0, PATIENCE) < Timestamp::now()) {
        return hub.server.write(id, Write::Delete(version(&request.metadata))).await.map(|_| None);
    }

    hub.server.caught_up(&[Kind::Cluster]).await?;
    let clusters: Vec<_> =
        hub.with(|index| within(&index.clusters, &id.key.namespace).map(|(_, it)| it.object.clone()).collect());
    let cluster = |name: Option<&str>| Kind::Cluster.id(&id.key.sibling(name.unwrap_or_default()));
    let admitted = match admit(&request, &clusters.iter().map(|it| &**it).collect::<Vec<_>>()) {
        Admission::Known(name) => Ok(cluster(Some(&name))),
        Admission::Claim(metadata) => {
            let id = cluster(metadata.name.as_deref());
            name_key(&hub.server, &id, &metadata, &request.spec.client_random).await?;
            Ok(id)
        }
        Admission::Create(new) => {
            let id = cluster(new.metadata.name.as_deref());
            match hub.server.write(&id, Write::Create(json!(new))).await {
                // Such as for a label that is not one.
                Err(error) if error.code() == Some(422) => Err(error.to_string()),
                written => written.map(|_| Ok(id))?,
            }
        }
        Admission::Refuse(refusal) => Err(refusal),
    };
    match admitted {
        Ok(cluster) => {
            hub.server.caught_up(&[Kind::Cluster]).await?;
            hub.with(|index| index.due.insert(cluster));
        }
        Err(refusal) if refusal != labels::annotation(&request.metadata, ClusterRegistration::REFUSAL) => {
            tracing::warn!(object = %id, "refused: {refusal}");
            hub.server.write(id, annotate(&request.metadata, ClusterRegistration::REFUSAL, &refusal)).await?;
        }
        Err(_) => {}
    }
    Ok(Some(RECONSIDER))
}

/// Gives a Cluster its agent's key, unless the Cluster has changed since that was decided.
pub(super) async fn name_key(server: &Server, id: &Id, cluster: &ObjectMeta, key: &str) -> Result<(), Error> {
    server.write(id, annotate(cluster, ClusterRegistration::AGENT_KEY, key)).await.map(drop)
}

fn annotate(metadata: &ObjectMeta, key: &str, value: &str) -> Write {
    Write::Merge(json!({ "metadata": { "resourceVersion": metadata.resource_version, "annotations": { key: value } } }))
}
