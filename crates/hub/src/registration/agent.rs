//! The part of a Cluster's reconcile that is for an agent that dials in.
//!
//! # Flow
//!
//! It applies the agent's accounts and roles, keeps sealed credentials on its registration, and reads its heartbeat to
//! say whether the cluster is online.
//!
//! # Guarantees
//!
//! - Whatever was issued is rebuilt when it changes or goes, and credentials are renewed after a third of their life.
//! - A reconcile that finds nothing changed makes no request.
//!
//! # Caveats
//!
//! - An agent that stops counts as online until its last heartbeat runs out.

use std::collections::BTreeSet;
use std::time::Duration;

use agent::pull::{Assignment, Grant, PublicKey};
use api::store::digest;
use api::{Cluster, ClusterRegistration, RegistrationStatus, labels};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::admission::key_of;
use super::apply::{ensure, prune};
use super::cache::Registrar;
use super::credentials::{DAY, good_until, issue_token, renewal, stamp};
use super::objects::{AgentRbac, Originals, note_originals};
use super::request::name_key;
use crate::Error;
use crate::clock::{self, Offset};
use crate::hub::Hub;
use crate::id::{Id, Kind, within};
use crate::index::{Contact, Probe};
use crate::kubeconfig::Route;
use crate::model::{after, until};
use crate::queue::{Reconciled, Requeue};
use crate::server::Write;

const SPARE_LIFETIME: Duration = DAY.saturating_mul(365);

const LOOK_EVERY: Duration = Duration::from_secs(10);

pub(crate) async fn reconcile(
    registrar: &Registrar,
    id: &Id,
    cluster: &Cluster,
    deployment_namespace: &str,
) -> Reconciled {
    registrar.synced().await?;
    let applied = apply_rights(registrar, id, cluster, deployment_namespace).await;
    let (now, offset, heartbeat) =
        (clock::steady(), Offset::of(&registrar.hub.client), registrar.heartbeat(deployment_namespace));
    // With no heartbeat on the Lease, as after its deletion, the status still tells of the last one.
    let stated = cluster
        .status
        .agent
        .last_seen
        .as_ref()
        .map(|seen| (offset.steady(seen.0), cluster.longest_silence().unsigned_abs()));
    let heard = heartbeat.as_ref().map(|heartbeat| (heartbeat.at, heartbeat.lasts)).or(stated);
    let left = heard.map(|(at, lasts)| until(after(at, lasts), now));
    let contact = match (left.filter(|left| !left.is_zero()), &applied) {
        (Some(_), _) => Contact::Online,
        (None, Err(error)) if !error.is_race() => Contact::Refused(error.to_string()),
        (None, _) if heard.is_some() => Contact::Offline("its agent has stopped checking in".into()),
        (None, _) => Contact::Awaited,
    };
    let (last_seen, orphans) = heartbeat.map(|heartbeat| (offset.time_of_day(heartbeat.at), heartbeat.orphans)).unzip();
    registrar.hub.with(|index| index.record_probe(&id.key, Probe { contact, last_seen, orphans }));
    // Each heartbeat has it reconciled, so one that is online needs a timer only for the end of the last.
    applied.map(|()| Requeue::After(left.filter(|left| !left.is_zero()).unwrap_or(LOOK_EVERY)))
}

/// Takes every right from the agent of a Cluster that is gone, or that the hub now reaches itself.
pub(crate) async fn revoke(registrar: &Registrar, id: &Id, deployment_namespace: &str) -> Result<(), Error> {
    // Another shard may have issued them for a Cluster that this index has yet to show.
    let takes_agent = |cluster: Cluster| Route::is_agent(&cluster);
    if !registrar.issued_for(id).is_empty() && !registrar.hub.server.get(id).await?.is_some_and(takes_agent) {
        prune(registrar, id, BTreeSet::new()).await?;
    }
    registrar.forget(id, deployment_namespace);
    Ok(())
}

async fn apply_rights(
    registrar: &Registrar,
    id: &Id,
    cluster: &Cluster,
    deployment_namespace: &str,
) -> Result<(), Error> {
    let Some(key) = key_of(cluster) else { return restore_key(registrar, id, cluster).await };
    let mut originals = Originals::new();
    registrar.hub.with(|index| {
        let deployed = within(&index.deployments, deployment_namespace)
            .filter_map(|(_, deployment)| deployment.observed.as_deref());
        for it in deployed.filter(|it| it.removal.is_none()) {
            note_originals(&mut originals, &it.bundle.namespace, &it.live.options.downstream_resources);
        }
    });
    let assignment = Assignment {
        cluster: cluster.name_any(),
        home: deployment_namespace.into(),
        agent_namespace: cluster.spec.agent_namespace.clone(),
        generation: cluster.spec.redeploy_agent_generation,
    };
    let inputs = json!([cluster.uid(), cluster.spec.client_id, key.to_string(), assignment, originals]);
    let check = async {
        refuse_shared_key(&registrar.hub, id, &key).await?;
        let rbac = AgentRbac::new(cluster, &key, deployment_namespace, &originals);
        let mut accounts = Vec::new();
        for account in &rbac.accounts {
            accounts.push(ensure(registrar, account).await?["metadata"]["uid"].take());
        }
        // One right that cannot be given, as in a namespace that is going, must not keep credentials from renewing.
        let mut given = Ok(());
        for wanted in rbac.rest.iter().filter(|wanted| !registrar.has(wanted)) {
            given = given.and(ensure(registrar, wanted).await.map(drop));
        }
        let renew_at = grant(registrar, &rbac, &key, assignment, &accounts).await?;
        prune(registrar, id, rbac.all().map(|wanted| &wanted.id).collect()).await?;
        given.map(|()| renew_at)
    };
    registrar.check(id, digest(inputs.to_string().as_bytes()), check).await
}

/// Keeps current credentials on the registration, and says when they are due.
async fn grant(
    registrar: &Registrar,
    rbac: &AgentRbac,
    key: &PublicKey,
    assignment: Assignment,
    account_uids: &[Value],
) -> Result<Timestamp, Error> {
    let Hub { server, client, .. } = &*registrar.hub;
    let (id, live) = (&rbac.registration.id, ensure(registrar, &rbac.registration).await?);
    let ClusterRegistration { metadata, status, .. } = serde_json::from_value(live).unwrap_or_default();
    let granted = RegistrationStatus { cluster_name: assignment.cluster.clone(), granted: true };
    let (inputs, now) = (json!([account_uids, assignment]), client.now());
    let good = good_until(&metadata, &inputs, labels::annotation(&metadata, ClusterRegistration::GRANT), now);
    // Until the status is the hub's, the annotations may be those of whoever made the request.
    // A date further off than that of new credentials was set by a clock that was ahead.
    if let Some(renew_at) = good.filter(|at| status == granted && *at <= renewal(now, DAY)) {
        return Ok(renew_at);
    }

    let [worker, spare] = &rbac.accounts;
    let (token, spare) =
        tokio::try_join!(issue_token(server, &worker.id, DAY), issue_token(server, &spare.id, SPARE_LIFETIME))?;
    let renew_at = renewal(now, token.lifetime.min(spare.lifetime));
    let sealed = key.seal(&Grant { assignment, token: token.token, spare: spare.token });
    let sealed = sealed.ok_or_else(|| Error::Invalid(format!("{} is not a key", ClusterRegistration::AGENT_KEY)))?;
    let mut annotations = json!(stamp(&inputs, &sealed, renew_at));
    (annotations[ClusterRegistration::GRANT], annotations[ClusterRegistration::REFUSAL]) = (json!(sealed), Value::Null);
    server.write(id, Write::Merge(json!({ "metadata": { "annotations": annotations } }))).await?;
    if status != granted {
        server.write(id, Write::MergeStatus(json!(granted))).await?;
    }
    tracing::info!(object = %id, "issued credentials for the Cluster {}", granted.cluster_name);
    Ok(renew_at)
}

/// A Cluster that was copied with its annotations must not take the original's agent.
async fn refuse_shared_key(hub: &Hub, id: &Id, key: &PublicKey) -> Result<(), Error> {
    let registration = Kind::ClusterRegistration.id(&id.key.sibling(&key.name()));
    let holder = hub.server.get::<ClusterRegistration>(&registration).await?.unwrap_or_default().status.cluster_name;
    let holder = id.key.sibling(&holder);
    let its_key = hub.with(|index| key_of(&index.clusters.get(&holder)?.object));
    if holder != id.key && its_key.as_ref() == Some(key) {
        let annotation = ClusterRegistration::AGENT_KEY;
        return Err(Error::Invalid(format!("its annotation {annotation} is that of the Cluster {holder}; remove it")));
    }
    Ok(())
}

/// A Cluster that has lost its annotation, as to `kubectl replace`, gets it back from the registration it was granted.
async fn restore_key(registrar: &Registrar, id: &Id, cluster: &Cluster) -> Result<(), Error> {
    let issued = registrar.issued_for(id).into_keys();
    for registration in issued.filter(|it| it.kind == Kind::ClusterRegistration && it.key.namespace == id.key.namespace)
    {
        let Some(found) = registrar.hub.server.get::<ClusterRegistration>(&registration).await? else { continue };
        let is_own = found.status.cluster_name == *id.key.name
            && found.owner_references().iter().any(|owner| Some(&owner.uid) == cluster.metadata.uid.as_ref());
        let key = PublicKey::parse(&found.spec.client_random).filter(|key| is_own && key.name() == found.name_any());
        if let Some(key) = key {
            return name_key(&registrar.hub.server, id, &cluster.metadata, &key.to_string()).await;
        }
    }
    prune(registrar, id, BTreeSet::new()).await
}
