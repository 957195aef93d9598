//! The hub's controllers. Each asks the index what to do, fetches or writes, and tells the index what came of it.
//!
//! They have one [work queue](crate::queue). The reconcile of a source or a bundle runs only while that is in this
//! replica's [share](crate::share), and is cancelled when it goes to another.

mod agents;
mod bundle;
mod cluster;
pub(crate) mod deployments;
mod events;
mod rollbacks;
mod schedule;
mod source;
mod status;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;
use work::Owner;

use self::agents::Agents;
use crate::hub::Hub;
use crate::id::{Id, Kind};
use crate::queue::{self, Reconciled, Requeue};
use crate::registration::{self, Registrar};
use crate::sources::Remotes;

pub(crate) struct Controllers {
    hub: Arc<Hub>,
    pub(crate) agents: Agents,
    registrar: Registrar,
    remotes: Remotes,
}

impl Controllers {
    pub(crate) fn new(hub: Arc<Hub>) -> Self {
        Self { agents: Agents::new(&hub.client), registrar: Registrar::new(hub.clone()), remotes: Remotes::new(), hub }
    }

    pub(crate) fn spawn(self: &Arc<Self>, tasks: &mut JoinSet<()>) {
        let [for_queue, for_remotes] = [self; 2].map(Arc::clone);
        tasks.spawn(queue::run(self.hub.clone(), move |id| for_queue.clone().reconcile(id)));
        tasks.spawn(async move { for_remotes.remotes.expire().await });
        tasks.spawn(status::run(self.hub.clone()));
    }

    /// Starts what only the leader does.
    pub(crate) fn spawn_leaders(self: &Arc<Self>, tasks: &mut JoinSet<()>) {
        let controllers = self.clone();
        tasks.spawn(async move { controllers.registrar.watch().await });
        tasks.spawn(crate::content::collect(self.hub.clone()));
    }

    async fn reconcile(self: Arc<Self>, id: Id) -> Reconciled {
        let Self { hub, agents, registrar, .. } = &*self;
        match id.kind {
            Kind::Cluster => cluster::reconcile(hub, agents, registrar, &id).await,
            Kind::Schedule => schedule::reconcile(hub, &id).await,
            Kind::ClusterRegistration => registration::request::reconcile(hub, &id).await,
            Kind::ClusterRegistrationToken => registration::token::reconcile(registrar, &id).await,
            _ => {
                let grant = hub.with(|index| {
                    let grant =
                        index.slot_of(&id).and_then(|slot| hub.grant(slot).zip(index.share.slots.get(&slot).copied()));
                    if grant.is_none() && id.kind == Kind::Bundle {
                        index.forget_plan(&id.key);
                    }
                    grant
                });
                let Some((grant, since)) = grant else { return Ok(Requeue::OnChange) };
                // One that is cut short runs again, to forget what it had got so far.
                let reconciled = grant.revoked.run_until_cancelled(self.reconcile_granted(id, since)).await;
                reconciled.unwrap_or(Ok(Requeue::After(Duration::ZERO)))
            }
        }
    }

    async fn reconcile_granted(&self, id: Id, since: Timestamp) -> Reconciled {
        let Self { hub, remotes, .. } = self;
        hub.server.listed_since(since).await?;
        match id.kind {
            Kind::GitRepo | Kind::HelmOp => source::reconcile(hub, remotes, &id).await,
            Kind::Bundle => {
                let source = hub.with(|index| index.owning_source(&id.key)).unwrap_or_else(|| id.clone());
                Owner::new(&id.key.namespace, &source.key.name).scope(Box::pin(bundle::reconcile(hub, &id))).await
            }
            Kind::Namespace => deployments::reconcile_deliveries(hub, &id).await,
            _ => Ok(Requeue::OnChange),
        }
    }
}
