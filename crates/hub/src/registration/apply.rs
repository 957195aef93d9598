//! Brings issued objects to what they should be.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::cache::Registrar;
use super::objects::Wanted;
use crate::Error;
use crate::id::Id;
use crate::server::{Server, Write};

/// Writes the object unless it is as wanted, and gives it as it then is.
pub(super) async fn ensure(registrar: &Registrar, wanted: &Wanted) -> Result<Value, Error> {
    let (Wanted { id, fields }, server) = (wanted, &registrar.hub.server);
    if registrar.lacks(id) {
        match create(server, wanted).await {
            // It has lost its label, or the watch is behind.
            Err(error) if error.code() == Some(409) => {}
            created => return created,
        }
    }
    match server.get::<Value>(id).await? {
        None => create(server, wanted).await,
        Some(live) if wanted.is_met_by(&live) => Ok(live),
        // A binding's role cannot be changed.
        Some(live) if live["roleRef"] != fields["roleRef"] => {
            server.write(id, Write::Delete(version_of(&live))).await?;
            create(server, wanted).await
        }
        Some(_) => {
            server.write(id, Write::Merge(fields.clone())).await?;
            server.get(id).await?.ok_or_else(|| Error::Invalid(format!("{id} was deleted as soon as it was written")))
        }
    }
}

async fn create(server: &Server, Wanted { id, fields }: &Wanted) -> Result<Value, Error> {
    let mut created = fields.clone();
    created["metadata"] = json!(server.send(id, Write::create(fields)).await?);
    Ok(created)
}

/// Deletes what was issued for `owner` and is not among `kept`.
pub(super) async fn prune(registrar: &Registrar, owner: &Id, kept: BTreeSet<&Id>) -> Result<(), Error> {
    for (id, version) in registrar.issued_for(owner).into_iter().filter(|(id, _)| !kept.contains(id)) {
        registrar.hub.server.write(&id, Write::Delete(version)).await?;
    }
    Ok(())
}

fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok()).unwrap_or_default()
}
