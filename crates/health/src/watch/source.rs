//! The requests behind a route.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::stream::BoxStream;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::live::Head;
use super::route::{Filter, Kind, Route};
use super::{Live, PARALLEL_READS, Seen, Target};
use crate::json::{items, text};
use crate::reader::{ReadError, Reader, api_root, collection, escape};

const PAGE_SIZE: usize = 100;

pub(super) struct Source {
    reader: Reader,
    pub(super) label: String,
    plurals: Mutex<BTreeMap<Kind, String>>,
    /// Lets one request fill `plurals` for all who need it at that moment.
    discovering: tokio::sync::Mutex<()>,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Source {
    pub(super) fn new(reader: Reader, label: &str) -> Self {
        Self { reader, label: label.into(), plurals: Mutex::default(), discovering: tokio::sync::Mutex::default() }
    }

    pub(super) async fn outage(&self) -> Option<String> {
        self.reader.outage().await
    }

    /// Reads one object. A refusal is an answer about that object, so it is not an error.
    pub(super) async fn get(&self, target: &Target) -> Result<Seen, ReadError> {
        let read = async {
            let objects = collection(&target.api_version, &target.namespace, &self.plural(&Kind::of(target)).await?);
            let json = self.reader.text(&format!("{objects}/{}", escape(&target.name))).await?;
            Ok(serde_json::from_str::<Head>(&json)?.keep(target.clone(), &json, &self.label))
        };
        match read.await {
            Ok(live) => Ok(Seen::Present(live)),
            Err(ReadError::NotFound) => Ok(Seen::Absent),
            Err(ReadError::Forbidden(refusal)) => Ok(Seen::Unreadable(refusal)),
            Err(error) => Err(error),
        }
    }

    /// Lists for as long as that is the cheaper way to find what is wanted. Returns the version to watch from, and
    /// what was found. `NotFound` means that the kind is not served.
    pub(super) async fn list(
        &self,
        route: &Route,
        wanted: &BTreeSet<Target>,
    ) -> Result<(String, BTreeMap<Target, Live>), ReadError> {
        let is_worth_paging = route.filter == Filter::Labelled;
        let query = format!("{}limit={}", self.query(route).await?, if is_worth_paging { PAGE_SIZE } else { 1 });
        let (mut found, mut token) = (BTreeMap::new(), String::new());
        loop {
            let json =
                self.reader.text(&format!("{query}&continue={}", escape(&token))).await.inspect_err(|error| {
                    if *error == ReadError::NotFound {
                        // A definition that comes back may have another plural.
                        self.plurals().remove(&route.kind);
                    }
                })?;
            let page: Page = serde_json::from_str(&json)?;
            for item in page.items.unwrap_or_default() {
                let head: Head = serde_json::from_str(item.get())?;
                let target = head.target(&route.kind);
                if wanted.contains(&target) {
                    found.insert(target.clone(), head.keep(target, item.get(), &self.label));
                }
            }
            token = page.metadata.r#continue;
            if token.is_empty() || !is_worth_paging || wanted.len() - found.len() <= PARALLEL_READS {
                return Ok((page.metadata.resource_version, found));
            }
        }
    }

    /// Opens a watch, which has one event a line.
    pub(super) async fn watch(
        &self,
        route: &Route,
        version: &str,
        lifetime: Duration,
    ) -> Result<BoxStream<'static, std::io::Result<String>>, ReadError> {
        let (query, version, seconds) = (self.query(route).await?, escape(version), lifetime.as_secs().max(1));
        let path =
            format!("{query}watch=true&allowWatchBookmarks=true&resourceVersion={version}&timeoutSeconds={seconds}");
        self.reader.lines(&path).await
    }

    /// A route's address, ready for more parameters.
    async fn query(&self, route: &Route) -> Result<String, ReadError> {
        let objects = collection(&route.kind.api_version, &route.namespace, &self.plural(&route.kind).await?);
        Ok(match &route.filter {
            Filter::Labelled => format!("{objects}?labelSelector={}&", escape(&self.label)),
            Filter::Named(name) => {
                let name = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
                format!("{objects}?fieldSelector=metadata.name%3D{}&", escape(&name))
            }
            Filter::Unfiltered | Filter::Polled => format!("{objects}?"),
        })
    }

    async fn plural(&self, kind: &Kind) -> Result<String, ReadError> {
        let known = || self.plurals().get(kind).cloned();
        if let Some(plural) = known() {
            return Ok(plural);
        }
        // The turn is not waited for long: whoever has it may be stuck on another API.
        let _turn = tokio::time::timeout(Duration::from_millis(200), self.discovering.lock()).await;
        if known().is_none() {
            let served = self.reader.json(&api_root(&kind.api_version)).await?;
            let resources =
                items(&served, "/resources").iter().filter(|resource| !text(resource, "/name").contains('/'));
            self.plurals().extend(resources.map(|resource| {
                let kind = Kind { api_version: kind.api_version.clone(), name: text(resource, "/kind").into() };
                (kind, text(resource, "/name").into())
            }));
        }
        known().ok_or(ReadError::NotFound)
    }

    fn plurals(&self) -> MutexGuard<'_, BTreeMap<Kind, String>> {
        self.plurals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
