//! Every version that an object goes through, for proving that something never happened to it.

use std::sync::{Arc, Mutex};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::api::{Api, text};
use crate::background::{Task, lock};
use crate::{Sandbox, eventually};

/// A watch on one object, from [`Sandbox::record`].
pub struct History {
    api: Api,
    path: String,
    seen: Arc<Mutex<Result<Vec<Value>>>>,
    _watch: Task,
}

impl Sandbox {
    /// Starts to keep every version of an object, beginning with the present one.
    pub async fn record(&self, kind: &str, namespace: &str, name: &str) -> Result<History> {
        let first = self.get(kind, namespace, name).await?;
        let (api, collection) = (self.api.clone(), self.api.path(kind, namespace, "").await?);
        let watch = format!("{collection}?watch=true&fieldSelector=metadata.name={name}");
        let since = version(&first).to_owned();
        let seen = Arc::new(Mutex::new(Ok(vec![first])));
        let task = Task::spawn({
            let (api, seen) = (api.clone(), seen.clone());
            async move {
                let Err(error) = follow(&api, &watch, since, &seen).await;
                *lock(&seen) = Err(error);
            }
        })?;
        Ok(History { api, path: format!("{collection}/{name}"), seen, _watch: task })
    }
}

impl History {
    /// The versions up to now, oldest first. It is an error if the object was deleted meanwhile.
    pub async fn versions(&self) -> Result<Vec<Value>> {
        let now = self.api.find(&self.path).await?.unwrap_or_default();
        let caught_up = || async {
            match &*lock(&self.seen) {
                Ok(seen) => {
                    ensure!(seen.iter().any(|it| version(it) == version(&now)), "the watch is behind");
                    Ok(Ok(seen.clone()))
                }
                Err(error) => Ok(Err(anyhow::anyhow!("watching {}: {error:#}", self.path))),
            }
        };
        eventually("the watch has caught up", caught_up).await?
    }
}

fn version(object: &Value) -> &str {
    text(&object["metadata"]["resourceVersion"])
}

async fn follow(
    api: &Api,
    watch: &str,
    mut since: String,
    seen: &Mutex<Result<Vec<Value>>>,
) -> Result<std::convert::Infallible> {
    loop {
        // Short watches, each read whole, need no framing. Bookmarks keep the version from expiring.
        let path = format!("{watch}&timeoutSeconds=3&allowWatchBookmarks=true&resourceVersion={since}");
        for mut event in api.events(&path).await? {
            since = version(&event["object"]).to_owned();
            match (text(&event["type"]), &mut *lock(seen)) {
                ("MODIFIED", Ok(seen)) => seen.push(event["object"].take()),
                ("BOOKMARK", _) => {}
                (other, _) => bail!("{other}: {}", event["object"]["message"]),
            }
        }
    }
}
