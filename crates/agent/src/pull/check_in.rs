//! Stays in touch with the hub: enrols if invited, picks up renewed credentials, and sends heartbeats.

use std::ops::RangeInclusive;
use std::time::Duration;

use kubernetes::Backoff;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::error::Error;
use super::identity::{Identity, IdentityStore, Membership};
use super::link::Link;
use super::protocol::{Assignment, Heartbeat};
use super::{credentials, enrol};

const BACKOFF: RangeInclusive<Duration> = Duration::from_millis(500)..=Duration::from_secs(15);
/// However often it checks in, a cluster is not offline sooner than this.
const SHORTEST_SILENCE: Duration = Duration::from_secs(15);

/// What the agent works on, and through which connection.
pub(super) type Connection = Option<(Link, Assignment)>;

pub(super) struct CheckIn<'a> {
    pub(super) store: &'a IdentityStore,
    pub(super) interval: Duration,
    pub(super) connection: watch::Sender<Connection>,
    pub(super) orphans: watch::Receiver<Option<Vec<String>>>,
    /// Kept so that a Secret deleted by mistake is written again.
    pub(super) identity: Option<Identity>,
}

impl CheckIn<'_> {
    /// Never returns.
    pub(super) async fn run(mut self) {
        let (mut backoff, mut last) = (Backoff::default(), None);
        loop {
            let error = self.check_in().await.err().map(|error| error.to_string());
            if last.replace(error.clone()).as_ref() != Some(&error) {
                match &error {
                    Some(error) => tracing::warn!("{error}"),
                    None => tracing::info!("checked in"),
                }
            }
            if error.is_some() {
                sleep(backoff.next(BACKOFF).min(self.interval)).await;
            } else {
                backoff.reset();
                let _ = timeout(self.interval, self.orphans.changed()).await;
            }
        }
    }

    async fn check_in(&mut self) -> Result<(), Error> {
        let mut identity = self.store.identity(self.identity.as_ref()).await?;
        // Work starts before the hub is asked anything, since it may be away.
        let known = self.assume(&identity);
        let link = match (self.take_invitation(&mut identity).await, known) {
            (Ok(true), _) => self.assume(&identity)?,
            (Ok(false), known) => known?,
            (Err(error), Err(_)) => return Err(error),
            (Err(error), Ok(link)) => {
                tracing::warn!("keeping the credentials from before: {error}");
                link
            }
        };
        let renewal = self.renew(&mut identity, &link).await;
        let home = identity.membership.as_ref().map_or("", |membership| &membership.grant.assignment.home);
        if !renewal.as_ref().is_err_and(|error| matches!(error, Error::Revoked) || error.is_silence()) {
            let (lasts, orphans) =
                (SHORTEST_SILENCE.max(3 * self.interval), self.orphans.borrow_and_update().clone().unwrap_or_default());
            link.send(home, &Heartbeat { at: link.client.now(), lasts, orphans }).await?;
        }
        renewal
    }

    /// Says whether there was a new one.
    async fn take_invitation(&self, identity: &mut Identity) -> Result<bool, Error> {
        let Some(invitation) = self.store.invitation().await?.filter(|it| it.is_new_to(identity)) else {
            return Ok(false);
        };
        let assignment = enrol::ask(self.store, identity, &invitation.link()?, &invitation).await?;
        tracing::info!("joined as the Cluster {}/{}", invitation.hub.namespace, assignment.cluster);
        Ok(true)
    }

    async fn renew(&mut self, identity: &mut Identity, link: &Link) -> Result<(), Error> {
        let Identity { keys, membership: Some(Membership { hub, grant }), .. } = identity else { return Ok(()) };
        let newest = match link.grant(keys).await {
            Err(error) if error.code() == Some(401) => match Link::new(hub, &grant.spare)?.grant(keys).await {
                Err(error) if error.code() == Some(401) => Err(Error::Revoked),
                answer => answer,
            },
            answer => answer,
        };
        let newest = credentials::merge(hub, keys, grant, newest?.ok_or_else(|| link.unanswered(keys))?).await?;
        if *grant != newest {
            *grant = newest;
            self.assume(identity)?;
            self.store.save(identity).await?;
            tracing::info!("renewed the credentials");
        }
        Ok(())
    }

    /// Acts as this identity from now on. A new token alone interrupts nothing.
    fn assume(&mut self, identity: &Identity) -> Result<Link, Error> {
        self.identity = Some(identity.clone());
        let Membership { hub, grant } = identity.membership.as_ref().ok_or(Error::NotJoined)?;
        let current = self.connection.borrow().clone();
        if let Some((link, _)) = current.filter(|(link, assigned)| link.hub == *hub && *assigned == grant.assignment) {
            link.present(&grant.token)?;
            return Ok(link);
        }
        let link = Link::new(hub, &grant.token)?;
        self.connection.send_replace(Some((link.clone(), grant.assignment.clone())));
        Ok(link)
    }
}
