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
use tokio::time::{Instant, sleep, timeout, timeout_at};

use self::leases::{Leases, holder, named};
pub use self::member::{Departure, Grant, Grants, Member, Work};
pub use self::replica::Replica;
pub use self::slots::{Layout, POOL, Slot};
use crate::{Client, Error, MANAGER};

const DURATION: Duration = Duration::from_secs(15);
const STEP_DOWN: Duration = Duration::from_secs(10);
const RENEW: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);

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
        let mut last = String::new();
        loop {
            let news = match timeout(RENEW, self.claim()).await {
                Ok(Ok(None)) => return,
                Ok(Ok(Some(leader))) => format!("standing by while {leader} leads"),
                Ok(Err(error)) => error.to_string(),
                Err(_) => format!("{} cannot be reached", self.leases.key(&self.name)),
            };
            if news != last {
                tracing::info!("{news}");
                last = news;
            }
            sleep(RETRY).await;
        }
    }

    /// Keeps leading, and returns once that is no longer certain.
    pub async fn hold(&mut self) {
        loop {
            let renewed = timeout_at(self.claimed + STEP_DOWN, async {
                sleep(RENEW).await;
                loop {
                    match timeout(RENEW, self.claim()).await {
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
    pub async fn release(&self) {
        let release = async {
            match self.leases.read(&self.name).await? {
                Some(lease) if holder(&lease) == self.identity => self.write(Some(lease), held_by("", DURATION)).await,
                _ => Ok(()),
            }
        };
        if !matches!(timeout(RENEW, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release {}", self.leases.key(&self.name));
        }
    }

    /// Takes or renews the Lease, or names the rival that holds it.
    async fn claim(&mut self) -> Result<Option<String>, Error> {
        let started = Instant::now();
        match self.leases.read(&self.name).await? {
            Some(lease) if self.is_taken(&lease) => return Ok(Some(holder(&lease).into())),
            seen => self.write(seen, held_by(&self.identity, DURATION)).await?,
        }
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
