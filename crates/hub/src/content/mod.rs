//! The content store: a bundle's files in Contents, and its values in Secrets, each named by its digest.
//!
//! The rest of the hub only puts files and values, and loads a Bundle's definition. A part that is missing or corrupt is
//! written again, and whoever put it is woken when it changes.

mod collector;

use std::sync::Arc;
use std::time::Duration;

use api::store::{Content, Packed, Part, content_name, fetch_files, fetch_values, secret_name};
use api::{ObjectMeta, labels};
use k8s_openapi::api::core::v1::Secret;

pub(crate) use self::collector::collect;
use crate::Error;
use crate::hub::{Hub, compute};
use crate::id::{Id, Kind, version};
use crate::index::PartState;
use crate::model::definition::{BundleValues, Definition};
use crate::server::Write;

#[derive(Clone, Copy)]
enum Place<'a> {
    Contents,
    Secrets { namespace: &'a str },
}

pub(crate) async fn put_files(hub: &Hub, files: &Packed, reader: &Id) -> Result<(), Error> {
    put(hub, Place::Contents, files, reader).await
}

pub(crate) async fn put_values(hub: &Hub, namespace: &str, values: &Packed, reader: &Id) -> Result<(), Error> {
    put(hub, Place::Secrets { namespace }, values, reader).await
}

/// Reads the definition that a Bundle holds or points at.
pub(crate) async fn load(hub: &Hub, id: &Id, object: &api::Bundle, digest: String) -> Result<Arc<Definition>, Error> {
    let mut object = object.clone();
    let spec = &mut object.spec;
    let (contents, values) = (std::mem::take(&mut spec.contents_id), std::mem::take(&mut spec.values_hash));
    let is_ours = !labels::annotation(&object.metadata, labels::SEAL).is_empty();
    let points_elsewhere = !contents.is_empty() || !values.is_empty();
    if points_elsewhere && !is_ours {
        return Err(Error::Invalid(
            "contentsId and valuesHash from Fleet are not supported; give resources and values inline".into(),
        ));
    }
    let read = async {
        if !contents.is_empty() {
            spec.resources = fetch_files(&hub.client, &contents).await?;
        }
        if !values.is_empty() {
            fetch_values::<BundleValues>(&hub.client, &id.key.namespace, &values).await?.put(spec);
        }
        Ok::<_, Error>(())
    };
    tokio::time::timeout(Duration::from_secs(120), read).await.map_err(|_| Error::Timeout(format!("read {id}")))??;
    let origin = labels::annotation(&object.metadata, labels::ORIGIN).to_owned();
    let define = move || Definition::new(bundle::Bundle::from_resource(object)?, &origin);
    Ok(Arc::new(Definition { digest, ..compute(define).await?? }))
}

/// As [`load`]; none if what was stored is lost or damaged. A failure to read it says nothing of that.
pub(crate) async fn load_if_intact(
    hub: &Hub,
    id: &Id,
    object: &api::Bundle,
    digest: String,
) -> Result<Option<Arc<Definition>>, Error> {
    match load(hub, id, object, digest).await {
        Err(error @ (Error::Timeout(_) | Error::Fetch(api::store::FetchError::Hub(_)))) => Err(error),
        loaded => Ok(loaded.ok()),
    }
}

async fn put(hub: &Hub, place: Place<'_>, document: &Packed, reader: &Id) -> Result<(), Error> {
    for chunk in &document.chunks {
        put_part(hub, place, chunk, &[], reader).await?;
    }
    put_part(hub, place, &document.root, &document.chunks, reader).await
}

async fn put_part(hub: &Hub, place: Place<'_>, part: &Part, chunks: &[Part], reader: &Id) -> Result<(), Error> {
    let id = match place {
        Place::Contents => Kind::Content.named("", &content_name(&part.id)),
        Place::Secrets { namespace } => Kind::Secret.named(namespace, &secret_name(&part.id)),
    };
    let state = hub.with(|index| index.store.part_state(&id, reader));
    if state == PartState::Sound {
        return Ok(());
    }
    let listed = chunks.iter().map(|chunk| &*chunk.id).collect::<Vec<_>>().join(",");
    let mark = |mut metadata: ObjectMeta| {
        metadata.annotations = (!listed.is_empty()).then(|| [(labels::CHUNKS.into(), listed.clone())].into());
        hub.ownership.mark_part(&mut metadata);
        metadata
    };
    let create = || {
        let write = match place {
            Place::Contents => {
                let content = part.to_content();
                Write::create(&Content { metadata: mark(content.metadata), ..content })
            }
            Place::Secrets { namespace } => {
                let secret = part.to_secret(namespace);
                Write::create(&Secret { metadata: mark(secret.metadata), ..secret })
            }
        };
        hub.server.write(&id, write)
    };
    let _turn = hub.server.bulk.acquire().await;
    let repair = async {
        match inspect(hub, &id, &listed).await? {
            Stored::Sound { version } => Ok(version),
            Stored::Corrupt { version } => {
                tracing::warn!(object = %id, "corrupt; writing it again");
                hub.server.write(&id, Write::Delete(version)).await?;
                create().await
            }
            Stored::Missing => create().await,
        }
    };
    let version = match state {
        PartState::Missing => match create().await {
            Err(error) if error.code() == Some(409) => repair.await,
            created => created,
        },
        _ => repair.await,
    }?;
    hub.with(|index| index.store.verify(&id, version));
    Ok(())
}

enum Stored {
    Missing,
    Corrupt { version: u64 },
    Sound { version: u64 },
}

async fn inspect(hub: &Hub, id: &Id, listed: &str) -> Result<Stored, Error> {
    let stored = if id.kind == Kind::Secret {
        hub.server.get::<Secret>(id).await?.map(|secret| (secret.metadata.clone(), Part::from_secret(secret)))
    } else {
        hub.server.get::<Content>(id).await?.map(|content| (content.metadata.clone(), Part::from_content(content)))
    };
    let Some((metadata, part)) = stored else { return Ok(Stored::Missing) };
    let is_marked =
        !labels::get(&metadata, labels::STORE).is_empty() && labels::annotation(&metadata, labels::CHUNKS) == listed;
    let version = version(&metadata);
    Ok(if is_marked && part.is_ok() { Stored::Sound { version } } else { Stored::Corrupt { version } })
}
