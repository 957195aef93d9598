//! What a release's records hold, for a deployer that is about to take it over.

use std::sync::Arc;

use futures::future::try_join_all;
use kubernetes::Client;
use serde_json::Value;

use super::Release;
use crate::record::OURS;
use crate::survey::in_effect;
use crate::{Document, Error, Status};

/// One revision as it is stored, whoever wrote it.
#[derive(Clone)]
pub struct Stored {
    pub revision: u32,
    pub status: Status,
    /// The chart, as Helm stores it.
    pub chart: Value,
    /// The user's values.
    pub values: Value,
    pub documents: Vec<Document>,
}

impl Release {
    /// The releases of a namespace with a record that another tool wrote and nothing has superseded.
    pub async fn list_foreign(cluster: &Client, namespace: &str) -> Result<Vec<Self>, Error> {
        Self::find(cluster, namespace, &format!("!{OURS},status!=superseded")).await
    }

    /// The revisions whose objects may be live: the last that was deployed, and those after it.
    pub async fn in_effect(&self) -> Result<Vec<Stored>, Error> {
        let read = async |record| {
            let payload = self.store.payload(record).await?;
            let (revision, status, documents) = (record.revision(), record.status(), payload.documents());
            Ok(Stored {
                revision,
                status,
                chart: Arc::unwrap_or_clone(payload.chart),
                values: payload.config,
                documents,
            })
        };
        try_join_all(in_effect(&self.records).iter().map(read)).await
    }
}
