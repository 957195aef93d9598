//! The Secrets of one release.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use jiff::Timestamp;
use kubernetes::kinds::SECRET;
use kubernetes::{
    Address, ApiError, Client, Commit, Dependents, Fields, Freshness, METADATA, Outcome, Request, Resource, WHOLE,
};
use serde_json::{Value, json};

use super::Record;
use crate::{Error, ReleaseId};

/// The server reads all of a namespace's Secrets for each list, so one list serves this many releases.
const RELEASES_A_LIST: usize = 20;

type Histories = BTreeMap<ReleaseId, Vec<Record>>;

#[derive(Clone)]
pub(crate) struct Store {
    pub(crate) cluster: Client,
    pub(crate) release: ReleaseId,
}

impl Store {
    /// The releases that have a record with these labels.
    pub(crate) async fn find(cluster: &Client, namespace: &str, labels: &str) -> Result<BTreeSet<ReleaseId>, Error> {
        let labels = ["owner=helm", labels].join(",");
        let secrets =
            cluster.list_metadata(&Resource::stable(SECRET).at(namespace, ""), labels.trim_matches(',')).await;
        let secrets = secrets.map_err(|cause| cluster.failed_to("list releases", cause))?;
        let records = secrets.into_iter().filter_map(|secret| Record::from_secret(secret).ok()?);
        Ok(records.map(|record| record.release()).collect())
    }

    /// The records of these releases, oldest first. One that has none is left out.
    pub(crate) async fn histories(cluster: &Client, releases: BTreeSet<ReleaseId>) -> Result<Histories, Error> {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        releases.into_iter().for_each(|release| names.entry(release.namespace).or_default().push(release.name));
        let lists = names.into_iter().map(|(namespace, names)| histories_in(cluster, namespace, names));
        Ok(try_join_all(lists).await?.into_iter().flatten().collect())
    }

    pub(super) fn at(&self, name: &str) -> Address {
        Resource::stable(SECRET).at(&self.release.namespace, name)
    }

    fn selector(&self) -> String {
        format!("owner=helm,name={}", self.release.name)
    }

    /// The release's records, oldest first.
    pub(crate) async fn records(&self, freshness: Freshness<'_>) -> Result<Vec<Record>, Error> {
        let secrets = self.cluster.list_as_of(freshness, &self.at(""), &self.selector(), WHOLE).await;
        oldest_first(secrets.map_err(|cause| self.unreadable(cause))?)
    }

    pub(crate) async fn record_metadata(&self, freshness: Freshness<'_>) -> Result<Vec<Value>, Error> {
        let secrets = self.cluster.list_as_of(freshness, &self.at(""), &self.selector(), METADATA).await;
        secrets.map_err(|cause| self.unreadable(cause))
    }

    /// Rewrites an older record, which frees any lock that was left on it. The caller holds the release's lock.
    pub(crate) async fn rewrite(&self, record: &Record) -> Result<(), Error> {
        let labels = record.labels(Timestamp::now());
        let mut patch = json!({ "metadata": { "labels": labels, "annotations": super::lock::released() } });
        patch.put(&["data"], record.data()?);
        self.merge(record, &patch).await.map(drop).map_err(|cause| self.unwritable(cause))
    }

    /// Rewrites our part of a record that nobody is at work on, unless it has changed since it was read.
    pub(crate) async fn rewrite_state(&self, record: &Record) -> Result<(), Error> {
        let (labels, annotations) = (record.labels(Timestamp::now()), super::lock::released());
        let metadata = json!({ "resourceVersion": record.version(), "labels": labels, "annotations": annotations });
        let patch = json!({ "metadata": metadata, "data": Value::from_iter(record.state_data()?) });
        match self.merge(record, &patch).await {
            Err(cause) if matches!(cause.outcome(), Outcome::Stale | Outcome::NotFound) => Err(Error::Raced),
            written => written.map(drop).map_err(|cause| self.unwritable(cause)),
        }
    }

    pub(super) async fn merge(&self, record: &Record, patch: &Value) -> Result<Value, ApiError> {
        let uri = self.at(&record.secret_name()).for_write(Commit::Yes);
        self.cluster.json(Request::patch(uri, "application/merge-patch+json", patch).brief()).await
    }

    pub(crate) async fn delete(&self, record: &Record) -> Result<(), Error> {
        let seen = json!({ "metadata": { "uid": record.metadata["uid"] } });
        let deleted = self.cluster.delete(&self.at(&record.secret_name()), &seen, Dependents::Delete).await;
        deleted.map_err(|cause| self.unwritable(cause))
    }

    pub(super) fn unreadable(&self, cause: ApiError) -> Error {
        self.cluster.failed_to("read the release's records", cause).into()
    }

    pub(super) fn unwritable(&self, cause: ApiError) -> Error {
        self.cluster.failed_to("write the release's record", cause).into()
    }
}

async fn histories_in(cluster: &Client, namespace: String, names: Vec<String>) -> Result<Histories, Error> {
    let (secrets, mut histories) = (Resource::stable(SECRET).at(&namespace, ""), Histories::new());
    for names in names.chunks(RELEASES_A_LIST) {
        let listed = cluster.list(&secrets, &format!("owner=helm,name in ({})", names.join(","))).await;
        for record in oldest_first(listed.map_err(|cause| cluster.failed_to("read the releases' records", cause))?)? {
            // As for Helm, it is the label that says whose record it is.
            let name = record.metadata.text("/labels/name").into();
            histories.entry(ReleaseId { namespace: namespace.clone(), name }).or_default().push(record);
        }
    }
    Ok(histories)
}

fn oldest_first(secrets: Vec<Value>) -> Result<Vec<Record>, Error> {
    let records = secrets.into_iter().filter_map(|secret| Record::from_secret(secret).transpose());
    let mut records = records.collect::<Result<Vec<_>, _>>()?;
    records.sort_by_key(Record::revision);
    Ok(records)
}
