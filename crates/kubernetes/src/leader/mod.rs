//! Leader election on a Lease, and the sharing of work between the candidates.
//!
//! No clock is compared with another machine's. A candidate waits until it has seen the Lease unchanged for the whole
//! of its duration, and a leader steps down, by its own clock, well before that.

mod leases;
mod member;
mod membership;
mod replica;
mod slots;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use self::leases::{Leases, holder, named};
pub use self::member::{Departure, Grant, Grants, Member, Work};
pub use self::replica::Replica;
pub use self::slots::{Layout, POOL, Slot};
use crate::{Client, Error, MANAGER};

const DURATION: Duration = Duration::from_secs(15);
const STEP_DOWN: Duration = Duration::from_secs(10);
const RENEW: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);
const GRACE: Duration = Duration::from_secs(10);

/// One candidate for one Lease.
pub struct Elector {
    leases: Leases,
    name: String,
    identity: String,
    /// The Lease's last version, and when we first saw it.
    observed: Option<(Option<String>, Instant)>,
    /// When the last successful claim was sent.
    claimed: Instant,
}

impl Elector {
    /// The Lease and its namespace are created when they are needed.
    pub fn new(client: &Client, namespace: &str, name: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| MANAGER.into());
        Self {
            leases: Leases::new(client, namespace),
            name: name.into(),
            identity: format!("{host}_{:016x}", rand::random::<u64>()),
            observed: None,
            claimed: Instant::now(),
        }
    }

    /// Returns once this process leads.
    pub async fn acquire(&mut self) {
        let mut retries = Retries::default();
        loop {
            let news = match self.claim().await {
                Ok(None) => return,
                Ok(Some(leader)) => format!("standing by while {leader} leads"),
                Err(error) => error.to_string(),
            };
            retries.wait(news).await;
        }
    }

    /// Keeps leading, and returns once that is no longer certain.
    pub async fn hold(&mut self) {
        loop {
            let renewed = timeout_at(self.claimed + STEP_DOWN, async {
                sleep_until(self.claimed + RENEW).await;
                loop {
                    match self.claim().await {
                        Ok(rival) => return rival.is_none(),
                        Err(_) => sleep(RETRY).await,
                    }
                }
            });
            if renewed.await != Ok(true) {
                return;
            }
        }
    }

    /// Lets a standby take over at once. If this fails, it does so when the Lease runs out.
    pub async fn release(&self) {
        let release = async {
            match self.leases.read(&self.name).await? {
                Some(lease) if holder(&lease) == self.identity => self.write(Some(lease), held_by("", DURATION)).await,
                _ => Ok(()),
            }
        };
        release.await.unwrap_or_else(|error| tracing::warn!("{error}"));
    }

    /// Takes or renews the Lease, or names the rival that holds it.
    async fn claim(&mut self) -> Result<Option<String>, Error> {
        let seen = self.leases.read(&self.name).await?;
        if let Some(lease) = seen.as_ref().filter(|lease| self.is_taken(lease)) {
            return Ok(Some(holder(lease).into()));
        }
        let started = Instant::now();
        self.write(seen, held_by(&self.identity, DURATION)).await?;
        self.claimed = started;
        Ok(None)
    }

    fn is_taken(&mut self, lease: &Lease) -> bool {
        let version = &lease.metadata.resource_version;
        self.observed.take_if(|(seen, _)| seen != version);
        let since = self.observed.get_or_insert_with(|| (version.clone(), Instant::now())).1;
        !["", &self.identity].contains(&holder(lease)) && since.elapsed() < DURATION
    }

    /// Holds only while the Lease is as it was `seen`.
    async fn write(&self, seen: Option<Lease>, spec: LeaseSpec) -> Result<(), Error> {
        let metadata = named(&self.name, seen.and_then(|lease| lease.metadata.resource_version));
        self.leases.write(&Lease { metadata, spec: Some(spec) }).await
    }
}

/// Paces the attempts at a Lease, and logs what stands in the way whenever that changes.
#[derive(Default)]
struct Retries {
    logged: String,
}

impl Retries {
    async fn wait(&mut self, news: String) {
        if news != self.logged {
            tracing::info!("{news}");
            self.logged = news;
        }
        sleep(RETRY).await;
    }
}

/// Returns once work that was told to `stop` has had its time to give up its locks, and is to be cut off.
pub async fn overdue(stop: &CancellationToken) {
    stop.cancelled().await;
    sleep(GRACE).await;
}

fn held_by(identity: &str, duration: Duration) -> LeaseSpec {
    LeaseSpec {
        holder_identity: Some(identity.into()),
        lease_duration_seconds: Some(duration.as_secs() as i32),
        renew_time: Some(MicroTime(Timestamp::now())),
        ..LeaseSpec::default()
    }
}

/// Whether somebody else's Lease has a holder who renewed it within `term` of `now`, which is [`Client::now`].
pub fn is_held(lease: &Lease, term: SignedDuration, now: Timestamp) -> bool {
    let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
    !holder(lease).is_empty() && renewed.is_some_and(|time| now.duration_since(time.0) < term)
}
