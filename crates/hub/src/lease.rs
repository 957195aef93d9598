//! Leader election on a Lease.
//!
//! No clock is compared with another machine's. A candidate waits until it has seen the Lease unchanged for the whole
//! of its duration, and a leader steps down, by its own clock, well before that.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::id::{Id, Kind, version};
use crate::server::{Server, Write};
use crate::{Error, Settings};

const DURATION: Duration = Duration::from_secs(15);
const STEP_DOWN: Duration = Duration::from_secs(10);
const RENEW: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Elector {
    id: Id,
    identity: String,
    /// The Lease's last version, and when we first saw it.
    observed: Option<(u64, Instant)>,
    /// When the last successful claim was sent.
    claimed: Instant,
}

impl Elector {
    pub(crate) fn new(settings: &Settings) -> Self {
        let name = format!("moorline-hub-{}", settings.shard);
        Self::named(&settings.system_namespace, name.trim_end_matches('-'))
    }

    pub(crate) fn named(namespace: &str, name: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "hub".into());
        Self {
            id: Kind::Lease.named(namespace, name),
            identity: format!("{host}_{:016x}", rand::random::<u64>()),
            observed: None,
            claimed: Instant::now(),
        }
    }

    /// Returns once this process leads.
    pub(crate) async fn acquire(&mut self, server: &Server) {
        let mut last = String::new();
        loop {
            let news = match timeout(RENEW, self.claim(server)).await {
                Ok(Ok(None)) => return,
                Ok(Ok(Some(leader))) => format!("standing by while {leader} leads"),
                Ok(Err(error)) => error.to_string(),
                Err(_) => format!("{} cannot be reached", self.id),
            };
            if news != last {
                tracing::info!("{news}");
                last = news;
            }
            sleep(RETRY).await;
        }
    }

    /// Keeps leading, and returns once that is no longer certain.
    pub(crate) async fn hold(&mut self, server: &Server) {
        loop {
            let renewed = timeout_at(self.claimed + STEP_DOWN, async {
                sleep(RENEW).await;
                loop {
                    match timeout(RENEW, self.claim(server)).await {
                        Ok(Ok(rival)) => return rival.is_none(),
                        _ => sleep(RETRY).await,
                    }
                }
            });
            if renewed.await != Ok(true) {
                return;
            }
        }
    }

    /// Lets a standby take over at once. If this fails, it does so when the Lease runs out.
    pub(crate) async fn release(&self, server: &Server) {
        let release = async {
            if let Some(lease) = server.get::<Lease>(&self.id).await?.filter(|lease| holder(lease) == self.identity) {
                let metadata = json!({ "resourceVersion": lease.metadata.resource_version });
                let patch = json!({ "metadata": metadata, "spec": { "holderIdentity": null } });
                server.write(&self.id, Write::Merge(patch)).await?;
            }
            Ok::<_, Error>(())
        };
        if !matches!(timeout(RENEW, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release {}", self.id);
        }
    }

    /// Takes or renews the Lease, or names the rival that holds it.
    async fn claim(&mut self, server: &Server) -> Result<Option<String>, Error> {
        let started = Instant::now();
        let spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": DURATION.as_secs(),
            "renewTime": format!("{:.6}", Timestamp::now()),
        });
        let write = match server.get::<Lease>(&self.id).await? {
            None => {
                crate::bootstrap::namespace(server, &self.id.key.namespace).await?;
                Write::Create(json!({ "metadata": { "name": self.id.key.name }, "spec": spec }))
            }
            Some(lease) if self.is_taken(&lease) => return Ok(Some(holder(&lease).into())),
            Some(lease) => Write::Merge(
                json!({ "metadata": { "resourceVersion": lease.metadata.resource_version }, "spec": spec }),
            ),
        };
        server.write(&self.id, write).await?;
        self.claimed = started;
        Ok(None)
    }

    fn is_taken(&mut self, lease: &Lease) -> bool {
        let version = version(&lease.metadata);
        let since = self.observed.filter(|(seen, _)| *seen == version).map_or_else(Instant::now, |(_, since)| since);
        self.observed = Some((version, since));
        !["", &self.identity].contains(&holder(lease)) && since.elapsed() < DURATION
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}
