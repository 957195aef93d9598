//! The operations on a release.

mod amend;
mod attempt;
mod converge;
mod delete_hooks;
mod draft;
mod expected;
mod foreign;
mod masking;
mod preview;
mod remove;
mod rescue;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use kubernetes::{Client, Fields, Freshness, ObjectKey};
use serde_json::Value;

pub use self::amend::Amendment;
pub use self::draft::ParsedRender;
pub use self::expected::{Expected, Inspection};
pub use self::foreign::Stored;
pub use self::preview::Preview;
use crate::record::{Inventory, OURS, Operation, Record, Standing, State, Store, wait_until_free};
use crate::survey::Survey;
use crate::{Error, Held, Lingering, ReleaseId, Run, Stamp, Status};

/// A release as its records stood when it was opened. Open it again after an operation.
#[derive(Clone)]
pub struct Release {
    store: Store,
    /// Oldest first.
    records: Arc<[Record]>,
}

/// One entry of a release's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    /// Counts from 1.
    pub number: u32,
    pub status: Status,
    pub updated: Option<Timestamp>,
    /// The chart's name and version.
    pub chart: String,
    pub app_version: String,
    /// What it was or, if it failed, why.
    pub description: String,
    /// The revision whose manifest it brought back, if it is a rollback of ours.
    pub rolled_back_to: Option<u32>,
    /// [`Rendered::context`](crate::Rendered::context); `Null` for a revision that another tool wrote.
    pub context: Value,
}

impl From<&Record> for Revision {
    fn from(record: &Record) -> Self {
        let chart = &record.helm.chart["metadata"];
        Self {
            number: record.revision(),
            status: record.status(),
            updated: record.helm.last_deployed(),
            chart: format!("{}-{}", chart.text("/name"), chart.text("/version")),
            app_version: chart.text("/appVersion").into(),
            description: record.helm.info.description.clone(),
            rolled_back_to: match record.state.as_ref().map(|state| state.operation) {
                Some(Operation::Rollback { to }) => Some(to),
                _ => None,
            },
            context: record.state.as_ref().map(|state| state.context.clone()).unwrap_or_default(),
        }
    }
}

impl Release {
    /// Reads a release's records, whoever wrote them. A release that has none yet opens too.
    pub async fn open(cluster: &Client, id: ReleaseId) -> Result<Self, Error> {
        let store = Store { cluster: cluster.clone(), release: id };
        Ok(Self { records: store.records(Freshness::Latest).await?.into(), store })
    }

    /// As [`Self::open`] and cheaper for the server, for a caller that needs to see no more than a [`Report`] did.
    ///
    /// [`Report`]: crate::Report
    pub async fn open_after(cluster: &Client, id: ReleaseId, stamp: &Stamp) -> Result<Self, Error> {
        let store = Store { cluster: cluster.clone(), release: id };
        Ok(Self { records: store.records(Freshness::Since(&stamp.record)).await?.into(), store })
    }

    /// As [`Self::open`] and cheaper for the server, for a release that is likely to be new and is about to be deployed.
    ///
    /// It may miss one that was made a moment ago. Deploying then ends in [`Error::Raced`].
    pub async fn open_new(cluster: &Client, id: ReleaseId) -> Result<Self, Error> {
        let store = Store { cluster: cluster.clone(), release: id };
        if store.record_metadata(Freshness::Any).await?.is_empty() {
            return Ok(Self { records: Arc::default(), store });
        }
        Self::open(cluster, store.release).await
    }

    /// The releases with a record of ours that matches a label selector.
    pub async fn list(cluster: &Client, namespace: Option<&str>, labels: &str) -> Result<Vec<Self>, Error> {
        Self::find(cluster, namespace.unwrap_or_default(), &format!("{OURS},{labels}")).await
    }

    async fn find(cluster: &Client, namespace: &str, labels: &str) -> Result<Vec<Self>, Error> {
        let found = Store::histories(cluster, Store::find(cluster, namespace, labels).await?).await?.into_iter();
        let store = |release| Store { cluster: cluster.clone(), release };
        Ok(found.map(|(release, records)| Self { store: store(release), records: records.into() }).collect())
    }

    pub fn id(&self) -> &ReleaseId {
        &self.store.release
    }

    /// Its revisions, oldest first.
    pub fn history(&self) -> Vec<Revision> {
        self.records.iter().map(|record| self.revision(record)).collect()
    }

    pub fn head(&self) -> Option<Revision> {
        self.records.last().map(|record| self.revision(record))
    }

    /// Whoever is, or was, at work on the newest revision, while that is pending.
    pub fn deployer(&self) -> Option<crate::Deployer> {
        crate::Deployer::of(&self.store, self.records.last()?)
    }

    /// Whether the newest revision has an object in a version that the cluster has stopped serving.
    pub async fn uses_a_removed_api(&self, since: std::time::Instant) -> Result<bool, Error> {
        let entries = self.inventory().flat_map(Inventory::entries).filter(|entry| entry.standing == Standing::Wanted);
        let mut used: Vec<_> = entries.filter_map(|entry| entry.resource.as_ref()).collect();
        used.retain(|it| kubernetes::kinds::may_be_removed(&it.api_version));
        if used.is_empty() {
            return Ok(false);
        }
        let (discovery, _) = Box::pin(self.store.cluster.capabilities(since)).await?;
        Ok(used.iter().any(|it| discovery.has_removed(&it.api_version, &it.kind)))
    }

    /// The [`Rendered::context`](crate::Rendered::context) of the newest revision that has one.
    pub fn context(&self) -> Option<&Value> {
        self.state().map(|state| &state.context)
    }

    /// The `.Release.Revision` for a render.
    pub fn next_revision(&self) -> u32 {
        self.records.last().map_or(1, |head| head.revision().saturating_add(1))
    }

    /// The `.Release.IsUpgrade` for a render: whether a revision was ever deployed. After a failed install the install's
    /// hooks are still to run.
    pub fn is_upgrade(&self) -> bool {
        let since_removal = self.records.iter().rev().take_while(|record| !record.status().is_removed());
        since_removal.into_iter().any(|record| {
            record.status().was_deployed() || record.state.as_ref().is_some_and(|it| it.operation != Operation::Install)
        })
    }

    /// Whether the newest revision was rendered from this input and is stored whole, so that [`Self::repair`] does
    /// all that a deploy would.
    pub async fn holds(&self, input: &str) -> Result<bool, Error> {
        Ok(self.input().await? == Some(input))
    }

    /// The [`Rendered::input`](crate::Rendered::input) of the newest revision, if that is ours, installed and stored whole.
    pub async fn input(&self) -> Result<Option<&str>, Error> {
        let Some(head) = self.records.last().filter(|head| !head.status().is_removed()) else { return Ok(None) };
        let Some(state) = &head.state else { return Ok(None) };
        Ok(self.store.attachment(head).await?.map(|_| &*state.input))
    }

    /// The objects that wait for an approval.
    pub fn held(&self) -> Vec<Held> {
        let held = |Lingering { key, api_version, hold, .. }| Some(Held { key, api_version, reason: hold? });
        self.lingering().into_iter().filter_map(held).collect()
    }

    /// The objects that are held, or that waited for something else when they were last looked at.
    pub fn lingering(&self) -> Vec<Lingering> {
        self.inventory().flat_map(Inventory::lingering).collect()
    }

    /// The objects that were dropped, and that a repair would delete unless another release has taken them.
    pub fn postponed(&self) -> Vec<ObjectKey> {
        let dropped = self.inventory().flat_map(Inventory::entries).filter(|entry| entry.standing == Standing::Dropped);
        dropped.filter(|entry| entry.wait.is_none()).map(|entry| entry.key.clone()).collect()
    }

    /// The objects of its newest revision, for [`Run::claims`].
    pub fn wanted(&self) -> BTreeSet<ObjectKey> {
        self.inventory().flat_map(Inventory::wanted).cloned().collect()
    }

    /// The objects of a render, for [`Run::claims`].
    pub async fn claims(&self, render: &ParsedRender) -> Result<BTreeSet<ObjectKey>, Error> {
        let discovery = self.survey(&Run::default()).discovery_for(&render.objects).await?;
        Ok(render.objects.keys(self.id(), &discovery))
    }

    /// The newest revision's manifest and hooks, as a YAML stream.
    pub async fn manifest(&self) -> Result<String, Error> {
        let payload = self.store.payload(self.require_head()?).await?;
        let hooks: Vec<_> = payload.hooks.iter().map(|hook| hook.document()).collect();
        Ok([&*payload.manifest, &crate::record::join_documents(&hooks)].concat())
    }

    fn state(&self) -> Option<&State> {
        self.records.iter().rev().find_map(|record| record.state.as_ref())
    }

    fn inventory(&self) -> impl Iterator<Item = &Inventory> {
        self.state().map(|state| &state.inventory).into_iter()
    }

    fn require_head(&self) -> Result<&Record, Error> {
        self.records.last().ok_or_else(|| self.lacks("revision"))
    }

    fn lacks(&self, wanted: impl Into<String>) -> Error {
        Error::NoRevision { release: self.id().clone(), wanted: wanted.into() }
    }

    fn survey<'a>(&'a self, run: &'a Run) -> Survey<'a> {
        Survey { store: &self.store, records: &self.records, run }
    }

    /// The release once no other deployer is at work on it.
    async fn once_free(&self, run: &Run) -> Result<Self, Error> {
        let records = run.unless_cancelled(wait_until_free(&self.store, &self.records, run)).await?;
        Ok(Self { store: self.store.clone(), records })
    }
}
