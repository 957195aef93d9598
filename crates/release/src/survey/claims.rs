//! Which objects the garbage collector would follow to a PersistentVolumeClaim.

use std::collections::BTreeSet;

use kubernetes::kinds::CLAIM;
use kubernetes::{Client, Fields, group_of};
use serde_json::Value;

use super::list_if_allowed;
use crate::Error;
use crate::plan::{ClaimOwners, Planner, Purpose, Search};

/// Everything that owns a claim, however indirectly, where the plan may delete something.
pub(super) async fn owners(cluster: &Client, planner: &Planner) -> Result<ClaimOwners, Error> {
    let dropped = planner.facts.live.iter().filter(|(key, _)| !planner.manifest.objects.contains_key(key));
    let mut namespaces: BTreeSet<_> =
        dropped.filter(|(_, live)| matches!(live, Ok(Some(_)))).map(|(key, _)| key.namespace.as_str()).collect();
    // What a cluster-scoped object owns can be anywhere.
    if namespaces.contains("") {
        namespaces = [""].into();
    }
    let (mut dependents, mut search) = (Vec::new(), Search::Complete);
    for namespace in namespaces {
        match list_if_allowed(cluster, CLAIM, namespace).await? {
            Some(claims) => dependents.extend(claims.into_iter().filter(|claim| !is_scratch_space(claim))),
            None => search = Search::Forbidden,
        }
    }
    let mut uids = BTreeSet::new();
    while let Some(dependent) = dependents.pop() {
        for owner in dependent.items("/metadata/ownerReferences") {
            let resource = planner.facts.discovery.preferred(group_of(owner.text("/apiVersion")), owner.text("/kind"));
            let Some(resource) = resource.filter(|_| uids.insert(owner.text("/uid").to_owned())) else { continue };
            match cluster.get_metadata(&resource.at(dependent.text("/metadata/namespace"), owner.text("/name"))).await {
                Ok(found) => dependents.extend(found),
                Err(cause) if cause.code() == Some(403) => search = search.max(Search::Forbidden),
                // Its hooks would take what is held meanwhile for what stays.
                Err(cause) if planner.purpose == Purpose::Removal => {
                    return Err(cluster.failed_to("read the owner of a claim", cause).into());
                }
                Err(_) => search = Search::Failed,
            }
        }
    }
    Ok(ClaimOwners { uids, search })
}

/// An ephemeral volume's claim goes with its pod at every restart, so it holds nothing to protect.
fn is_scratch_space(claim: &Value) -> bool {
    claim.items("/metadata/ownerReferences").iter().any(|owner| owner["kind"] == "Pod" && owner["controller"] == true)
}
