//! Keeps the parts of the store that are needed sound, and deletes those that are not.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use api::labels;
use api::store::{Content, Packed, Part, content_name, secret_name};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use crate::Error;
use crate::hub::Hub;
use crate::id::{Id, Kind, version};
use crate::server::Write;

/// A part goes when two sweeps in a row find it unused, which spares one whose pointer is about to be written.
const SWEEP: Duration = Duration::from_secs(300);

/// Makes sure of a document: values in a namespace, or files with none. `reader` is woken if a part of it changes.
pub(super) async fn ensure(hub: &Hub, namespace: Option<&str>, document: &Packed, reader: &Id) -> Result<(), Error> {
    for chunk in &document.chunks {
        ensure_part(hub, namespace, chunk, &[], reader).await?;
    }
    ensure_part(hub, namespace, &document.root, &document.chunks, reader).await
}

async fn ensure_part(
    hub: &Hub,
    namespace: Option<&str>,
    part: &Part,
    chunks: &[Part],
    reader: &Id,
) -> Result<(), Error> {
    let id = match namespace {
        Some(namespace) => Kind::Secret.named(namespace, &secret_name(&part.id)),
        None => Kind::Content.named("", &content_name(&part.id)),
    };
    let known = hub.with(|index| index.store.is_sound(&id, reader));
    if known == Some(true) {
        return Ok(());
    }
    let listed = chunks.iter().map(|chunk| &*chunk.id).collect::<Vec<_>>().join(",");
    let create = || {
        let mut object =
            namespace.map_or_else(|| json!(part.to_content()), |namespace| json!(part.to_secret(namespace)));
        if !listed.is_empty() {
            object["metadata"]["annotations"] = json!({ labels::CHUNKS: listed });
        }
        // Fleet deletes a Content of its own shard when it finds no deployment for it.
        if hub.settings.is_guest() {
            object["metadata"]["labels"][labels::SHARD] = json!(labels::GUEST_SHARD);
        }
        hub.server.write(&id, Write::Create(object))
    };
    let _turn = hub.server.bulk.acquire().await;
    let created = match known {
        None => {
            create().await.map(Some).or_else(|error| if error.code() == Some(409) { Ok(None) } else { Err(error) })?
        }
        Some(_) => None,
    };
    let version = match created {
        Some(version) => version,
        None => match inspect(hub, &id, &listed).await? {
            Some((version, true)) => version,
            Some((version, false)) => {
                tracing::warn!(object = %id, "corrupt; writing it again");
                hub.server.write(&id, Write::Delete(version)).await?;
                create().await?
            }
            None => create().await?,
        },
    };
    hub.with(|index| index.store.verify(&id, version));
    Ok(())
}

/// A stored part's version, and whether it is as we would write it.
async fn inspect(hub: &Hub, id: &Id, listed: &str) -> Result<Option<(u64, bool)>, Error> {
    let stored = if id.kind == Kind::Secret {
        hub.server.get::<Secret>(id).await?.map(|secret| (secret.metadata.clone(), Part::from_secret(secret)))
    } else {
        hub.server.get::<Content>(id).await?.map(|content| (content.metadata.clone(), Part::from_content(content)))
    };
    Ok(stored.map(|(metadata, part)| {
        let is_marked = !labels::get(&metadata, labels::STORE).is_empty()
            && labels::annotation(&metadata, labels::CHUNKS) == listed;
        (version(&metadata), is_marked && part.is_ok())
    }))
}

/// Sweeps for ever.
pub(crate) async fn collect(hub: Arc<Hub>) {
    let mut suspects = HashSet::new();
    loop {
        tokio::time::sleep(SWEEP).await;
        hub.polls.forget_idle(Timestamp::now());
        let garbage = hub.with(|index| index.garbage());
        for (id, version) in garbage.intersection(&suspects) {
            if let Err(error) = hub.server.write(id, Write::Delete(*version)).await {
                tracing::warn!("{error}");
            }
        }
        suspects = garbage;
    }
}
