//! The part of a pass over a Cluster that is for an agent that dials in: its rights, its credentials, its heartbeat.

use std::collections::BTreeSet;
use std::time::Duration;

use agent::pull::{Assignment, Grant, PublicKey};
use api::store::digest;
use api::{Cluster, ClusterRegistration, RegistrationStatus, labels};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::admission::key_of;
use super::credentials::{DAY, good_until, mint, renewal, stamp};
use super::objects::{Originals, Outfit, note_originals};
use super::request::name_key;
use super::upkeep::{ensure, prune};
use crate::Error;
use crate::decide::{after, until};
use crate::hub::Hub;
use crate::id::{Id, Kind, within};
use crate::index::{Contact, Probe};
use crate::scheduler::Pass;
use crate::server::{Server, Write};
use crate::work::kubeconfig::Route;

const SPARE_LIFETIME: Duration = DAY.saturating_mul(365);
/// A pass that finds nothing changed makes no request.
const LOOK_EVERY: Duration = Duration::from_secs(10);

pub(crate) async fn pass(hub: &Hub, id: &Id, cluster: &Cluster, home: &str) -> Pass {
    hub.ledger.complete().await?;
    let upkept = keep_up(hub, id, cluster, home).await;
    let (now, heartbeat) = (Timestamp::now(), hub.ledger.heartbeat(home));
    // With no heartbeat on the Lease, as after its deletion, the status still tells of the last one.
    let stated = cluster.status.agent.last_seen.as_ref().map(|seen| (seen.0, Cluster::OFFLINE_AFTER.unsigned_abs()));
    let heard = heartbeat.as_ref().map(|heartbeat| (heartbeat.at, heartbeat.lasts)).or(stated);
    let left = heard.map(|(at, lasts)| until(after(at, lasts), now));
    let contact = match (left.filter(|left| !left.is_zero()), &upkept) {
        (Some(_), _) => Contact::Online,
        (None, Err(error)) if !error.is_race() => Contact::Refused(error.to_string()),
        (None, _) if heard.is_some() => Contact::Offline("its agent has stopped checking in".into()),
        (None, _) => Contact::Awaited,
    };
    let (last_seen, orphans) = heartbeat.map(|heartbeat| (heartbeat.at, heartbeat.orphans)).unzip();
    hub.with(|index| index.record_probe(&id.key, Probe { contact, last_seen, orphans }));
    upkept.map(|()| Some(left.filter(|left| !left.is_zero()).unwrap_or(LOOK_EVERY).min(LOOK_EVERY)))
}

/// Takes every right from the agent of a Cluster that is gone, or that the hub now reaches itself.
pub(crate) async fn dismiss(hub: &Hub, id: &Id, home: &str) -> Result<(), Error> {
    // Another shard may have issued them for a Cluster that this index has yet to show.
    let takes_agent = |cluster: Cluster| Route::is_agent(&cluster);
    if !hub.ledger.issued_for(id).is_empty() && !hub.server.get(id).await?.is_some_and(takes_agent) {
        prune(hub, id, BTreeSet::new()).await?;
    }
    hub.ledger.forget(id, home);
    Ok(())
}

async fn keep_up(hub: &Hub, id: &Id, cluster: &Cluster, home: &str) -> Result<(), Error> {
    let Some(key) = key_of(cluster) else { return restore_key(hub, id, cluster).await };
    let mut originals = Originals::new();
    hub.with(|index| {
        let deployed = within(&index.slots, home).filter_map(|(_, slot)| slot.observed.as_deref());
        for it in deployed.filter(|it| it.removal.is_none()) {
            note_originals(&mut originals, &it.bundle.namespace, &it.live.options.downstream_resources);
        }
    });
    let assignment = Assignment {
        cluster: cluster.name_any(),
        home: home.into(),
        agent_namespace: cluster.spec.agent_namespace.clone(),
        generation: cluster.spec.redeploy_agent_generation,
    };
    let inputs = json!([cluster.uid(), cluster.spec.client_id, key.to_string(), assignment, originals]);
    let check = async {
        refuse_shared_key(hub, id, &key).await?;
        let outfit = Outfit::new(cluster, &key, home, &originals);
        let mut accounts = Vec::new();
        for account in &outfit.accounts {
            accounts.push(ensure(&hub.server, account).await?["metadata"]["uid"].take());
        }
        // One right that cannot be given, as in a namespace that is going, must not keep credentials from renewing.
        let mut given = Ok(());
        for wanted in &outfit.rest {
            given = given.and(ensure(&hub.server, wanted).await.map(drop));
        }
        let renew_at = grant(&hub.server, &outfit, &key, assignment, &accounts).await?;
        prune(hub, id, outfit.all().map(|wanted| &wanted.id).collect()).await?;
        given.map(|()| renew_at)
    };
    hub.ledger.check(id, digest(inputs.to_string().as_bytes()), check).await
}

/// Keeps current credentials on the registration, and says when they are due.
async fn grant(
    server: &Server,
    outfit: &Outfit,
    key: &PublicKey,
    assignment: Assignment,
    account_uids: &[Value],
) -> Result<Timestamp, Error> {
    let (id, live) = (&outfit.registration.id, ensure(server, &outfit.registration).await?);
    let ClusterRegistration { metadata, status, .. } = serde_json::from_value(live).unwrap_or_default();
    let granted = RegistrationStatus { cluster_name: assignment.cluster.clone(), granted: true };
    let (inputs, now) = (json!([account_uids, assignment]), Timestamp::now());
    let good = good_until(&metadata, &inputs, labels::annotation(&metadata, ClusterRegistration::GRANT), now);
    // Until the status is the hub's, the annotations may be those of whoever made the request.
    if let Some(renew_at) = good.filter(|_| status == granted) {
        return Ok(renew_at);
    }

    let [worker, spare] = &outfit.accounts;
    let (token, spare) = tokio::try_join!(mint(server, &worker.id, DAY), mint(server, &spare.id, SPARE_LIFETIME))?;
    let renew_at = renewal(now, token.lifetime.min(spare.lifetime));
    let sealed = key.seal(&Grant { assignment, token: token.token, spare: spare.token });
    let sealed = sealed.ok_or_else(|| Error::Invalid(format!("{} is not a key", ClusterRegistration::AGENT_KEY)))?;
    let mut annotations = stamp(&inputs, &sealed, renew_at);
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
async fn restore_key(hub: &Hub, id: &Id, cluster: &Cluster) -> Result<(), Error> {
    let issued = hub.ledger.issued_for(id).into_keys();
    for registration in issued.filter(|it| it.kind == Kind::ClusterRegistration && it.key.namespace == id.key.namespace)
    {
        let Some(found) = hub.server.get::<ClusterRegistration>(&registration).await? else { continue };
        let is_own = found.status.cluster_name == *id.key.name
            && found.owner_references().iter().any(|owner| Some(&owner.uid) == cluster.metadata.uid.as_ref());
        let key = PublicKey::parse(&found.spec.client_random).filter(|key| is_own && key.name() == found.name_any());
        if let Some(key) = key {
            return name_key(&hub.server, id, &cluster.metadata, &key.to_string()).await;
        }
    }
    prune(hub, id, BTreeSet::new()).await
}
