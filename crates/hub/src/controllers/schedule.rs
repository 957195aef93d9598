//! Opens and closes a Schedule's window.
//!
//! Each reconcile works the window out from the clock and is requeued for its next edge, so one that the hub was away
//! for is not missed. The index wakes the bundles of the clusters that it covers. A Schedule that cannot be read stays
//! closed, and a deployment that is under way when a window closes is not undone.
//!
//! Every replica follows every window, since its bundles may be mapped to another's clusters.

use crate::hub::Hub;
use crate::id::Id;
use crate::model::until;
use crate::queue::Reconciled;
use crate::server::Write;

pub(super) async fn reconcile(hub: &Hub, id: &Id) -> Reconciled {
    let now = hub.client.now();
    let (next, unblock) = hub.with(|index| {
        let metadata = index.schedules.get(&id.key).map(|entry| &entry.object.metadata);
        let unblock = metadata.filter(|it| index.is_own(it)).and_then(Write::unblock);
        (index.tick_schedule(&id.key, now), unblock)
    });
    hub.server.write_if(id, unblock).await?;
    Ok(next.map(|next| until(next, now)).into())
}
