//! Answers a request to join.
//!
//! # Flow
//!
//! [`admit`] chooses a Cluster for the request. The reconcile creates that or gives it the agent's key, and wakes it; the
//! Cluster's own reconcile grants the credentials. A refusal is written on the request.
//!
//! # Guarantees
//!
//! - A request never changes the key of a cluster that has been in use, nor brings back a Cluster that was deleted.
//!
//! # Caveats
//!
//! - A refused request is considered again every thirty seconds, and deleted after an hour. It never makes a Cluster.

use std::time::Duration;

use api::{ClusterRegistration, ObjectMeta, labels};
use serde_json::json;

use super::admission::{Admission, admit};
use crate::Error;
use crate::hub::Hub;
use crate::id::{Id, Kind, version, within};
use crate::model::after;
use crate::queue::{Reconciled, Requeue};
use crate::server::{Server, Write};

/// A request that has not been granted by then is deleted. An agent that still waits makes another.
const LIFETIME: Duration = Duration::from_secs(3600);
const RECONSIDER: Duration = Duration::from_secs(30);

pub(crate) async fn reconcile(hub: &Hub, id: &Id) -> Reconciled {
    // Once it has a Cluster, it must not bring that back.
    let is_open =
        |it: &ClusterRegistration| it.metadata.owner_references.is_none() && it.status.cluster_name.is_empty();
    let Some(request) = hub.server.get(id).await?.filter(is_open) else { return Ok(Requeue::OnChange) };
    if !hub.ownership.serves(&request.metadata) {
        return Ok(Requeue::OnChange);
    }
    let is_older_than =
        |age| request.metadata.creation_timestamp.as_ref().is_some_and(|made| after(made.0, age) < hub.client.now());
    let delete =
        async || hub.server.write(id, Write::Delete(version(&request.metadata))).await.map(|_| Requeue::OnChange);
    if is_older_than(LIFETIME) {
        return delete().await;
    }
    let earlier_refusal = labels::annotation(&request.metadata, ClusterRegistration::REFUSAL);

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
        // It may have posed as a Cluster that has been deleted since. Whoever still has a token can ask again.
        Admission::Create(_) if !earlier_refusal.is_empty() => {
            return if is_older_than(RECONSIDER) { delete().await } else { Ok(Requeue::After(RECONSIDER)) };
        }
        Admission::Create(new) => {
            let id = cluster(new.metadata.name.as_deref());
            match hub.server.write(&id, Write::create(&new)).await {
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
        Err(refusal) if refusal != earlier_refusal => {
            tracing::warn!(object = %id, "refused: {refusal}");
            hub.server.write(id, annotate(&request.metadata, ClusterRegistration::REFUSAL, &refusal)).await?;
        }
        Err(_) => {}
    }
    Ok(Requeue::After(RECONSIDER))
}

/// Gives a Cluster its agent's key, unless the Cluster has changed since that was decided.
pub(super) async fn name_key(server: &Server, id: &Id, cluster: &ObjectMeta, key: &str) -> Result<(), Error> {
    server.write(id, annotate(cluster, ClusterRegistration::AGENT_KEY, key)).await.map(drop)
}

fn annotate(metadata: &ObjectMeta, key: &str, value: &str) -> Write {
    Write::Merge(json!({ "metadata": { "resourceVersion": metadata.resource_version, "annotations": { key: value } } }))
}
