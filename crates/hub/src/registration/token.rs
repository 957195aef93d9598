//! Keeps a ClusterRegistrationToken's account, which may ask to join, and the Secret that says how.
//!
//! # Flow
//!
//! A reconcile applies the account, its role and its binding, issues credentials if the Secret has none that are good,
//! and is requeued for their renewal.
//!
//! # Guarantees
//!
//! - A token that expires or is deleted takes its account with it, and one made again gets another account.
//! - Somebody else's Secret of the token's name is never overwritten.
//!
//! # Caveats
//!
//! - Agents that have joined keep their rights when the token goes.

use std::collections::BTreeSet;
use std::time::Duration;

use agent::pull::{Address, Invitation};
use api::{ByteString, ClusterRegistrationToken, ObjectMeta, RegistrationTokenStatus, Time, parse_duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use super::apply::{ensure, prune};
use super::cache::Registrar;
use super::credentials::{DAY, good_until, issue_token, renewal, stamp};
use super::objects::{VALUES_TYPE, Wanted, for_token};
use crate::Error;
use crate::hub::Hub;
use crate::id::{Id, Kind, version};
use crate::model::{after, until};
use crate::queue::{Reconciled, Requeue};
use crate::server::Write;

const LONGEST: Duration = DAY.saturating_mul(3650);
const VALUES: &str = "values";

pub(crate) async fn reconcile(registrar: &Registrar, id: &Id) -> Reconciled {
    let hub = &*registrar.hub;
    let Some(token) = hub.server.get::<ClusterRegistrationToken>(id).await? else {
        return prune(registrar, id, BTreeSet::new()).await.map(|()| Requeue::OnChange);
    };
    // Fleet makes these for its own agents, and needs them again if it is given its clusters back.
    let is_fleets = id.key.name.starts_with("import-token-") && !token.owner_references().is_empty();
    if is_fleets || !hub.ownership.serves(&token.metadata) {
        return Ok(Requeue::OnChange);
    }
    let ttl = parse_duration(&token.spec.ttl).map_err(|error| Error::Invalid(format!("ttl: {error}")))?;
    let (now, made) = (hub.client.now(), token.creation_timestamp());
    let expires = made.zip(ttl.filter(|ttl| !ttl.is_zero())).map(|(made, ttl)| after(made.0, ttl));
    if expires.is_some_and(|expires| expires <= now) || token.metadata.deletion_timestamp.is_some() {
        prune(registrar, id, BTreeSet::new()).await?;
        return hub.server.write(id, Write::Delete(version(&token.metadata))).await.map(|_| Requeue::OnChange);
    }

    let uid = token.uid().unwrap_or_default();
    let [account, role, binding] = for_token(id, &uid);
    let live = ensure(registrar, &account).await?;
    // Without the right to bind any role, a binding is refused until its role exists.
    ensure(registrar, &role).await?;
    ensure(registrar, &binding).await?;
    let (secret, stored) = place(hub, id, &uid).await?;
    let address = address(hub, &id.key.namespace);
    let inputs = json!([live["metadata"]["uid"], address, expires]);
    let ByteString(bytes) = stored.data.and_then(|mut data| data.remove(VALUES)).unwrap_or_default();
    let mut values = String::from_utf8_lossy(&bytes).into_owned();
    let renew_at = match good_until(&stored.metadata, &inputs, &values, now) {
        Some(renew_at) => renew_at,
        None => {
            let wanted = expires.map_or(LONGEST, |expires| until(expires, now) + Duration::from_secs(1)).min(LONGEST);
            let issued = issue_token(&hub.server, &account.id, wanted).await?;
            values = yaml::to_string(&json!(Invitation { hub: address, token: issued.token, ..Invitation::default() }));
            let lasts_to_the_end = expires.filter(|expires| *expires <= after(now, issued.lifetime));
            lasts_to_the_end.unwrap_or_else(|| renewal(now, issued.lifetime))
        }
    };
    let wanted = Secret {
        metadata: ObjectMeta { annotations: Some(stamp(&inputs, &values, renew_at)), ..ObjectMeta::default() },
        type_: Some(VALUES_TYPE.into()),
        data: Some([(VALUES.into(), ByteString(values.into_bytes()))].into()),
        ..Secret::default()
    };
    let secret = Wanted::new(id, secret, &wanted);
    ensure(registrar, &secret).await?;

    let expires_at = expires.and_then(|time| Timestamp::from_second(time.as_second()).ok()).map(Time);
    let status = RegistrationTokenStatus { expires: expires_at, secret_name: secret.id.key.name.to_string() };
    if status != token.status {
        hub.server.write(id, Write::Status(version(&token.metadata), json!(status))).await?;
    }
    prune(registrar, id, [&account.id, &role.id, &binding.id, &secret.id].into()).await?;
    Ok(Requeue::After(until(renew_at, now)))
}

/// The token's Secret, and what it holds now. It has the token's name, unless somebody else's Secret has that.
async fn place(hub: &Hub, id: &Id, uid: &str) -> Result<(Id, Secret), Error> {
    let named = Kind::Secret.id(&id.key);
    match hub.server.get::<Secret>(&named).await? {
        Some(other) if other.type_.as_deref() != Some(VALUES_TYPE) => {
            let own = Kind::Secret.id(&id.key.sibling(&format!("moorline-join-{uid}")));
            let stored = hub.server.get(&own).await?;
            Ok((own, stored.unwrap_or_default()))
        }
        stored => Ok((named, stored.unwrap_or_default())),
    }
}

fn address(hub: &Hub, namespace: &str) -> Address {
    let (config, given) = (&hub.config, hub.settings.api_server_url.clone());
    let certificates = config.root_cert.iter().flatten().map(|der| pem::Pem::new("CERTIFICATE", der.clone()));
    let lines = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    Address {
        url: given.unwrap_or_else(|| config.cluster_url.to_string()).trim_end_matches('/').into(),
        authorities: pem::encode_many_config(&certificates.collect::<Vec<_>>(), lines),
        namespace: namespace.into(),
    }
}
