//! The edges: each pass asks the index what to do, fetches or writes, and tells the index what came of it.

mod agents;
mod bundle;
mod cluster;
mod git;
mod helm_op;
mod kubeconfig;
mod polls;
mod source;
mod store;

use std::sync::Arc;

use jiff::Timestamp;

pub(crate) use self::agents::Agents;
pub(crate) use self::polls::Polls;
pub(crate) use self::store::collect;
use crate::hub::Hub;
use crate::id::{Id, Kind};
use crate::scheduler::Pass;

pub(crate) async fn pass(hub: Arc<Hub>, id: Id) -> Pass {
    match id.kind {
        Kind::GitRepo | Kind::HelmOp => source::pass(&hub, &id).await,
        Kind::Bundle => bundle::pass(&hub, &id).await,
        Kind::Cluster => cluster::pass(&hub, &id).await,
        Kind::Schedule => {
            let now = Timestamp::now();
            Ok(hub.with(|index| index.tick_schedule(&id.key, now)).map(|next| crate::decide::until(next, now)))
        }
        _ => Ok(None),
    }
}
