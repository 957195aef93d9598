//! When a removal order may be written. Absence is never enough: each order follows from something that a user did.

use std::time::Duration;

use api::{Removal, labels};
use jiff::Timestamp;
use serde_json::json;

use super::tally::Leaving;
use super::{Index, Plan, SourceEntry, Step};
use crate::decide::after;
use crate::id::{Id, Key, within};
use crate::server::Write;

/// Lets a change that spans several objects, such as a renamed group, arrive whole before anything is removed for it.
const GRACE: Duration = Duration::from_secs(2);

/// What the user did.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cause {
    /// Deleted this source, or this hand-written Bundle.
    Deleted(Id),
    /// Took the bundle out of this source.
    Dropped(Id),
    Untargeted,
}

impl Cause {
    fn reason(&self) -> String {
        match self {
            Self::Deleted(id) => format!("{id} was deleted"),
            Self::Dropped(source) => format!("{source} no longer has this bundle"),
            Self::Untargeted => "the bundle no longer targets this cluster".into(),
        }
    }
}

impl Index {
    /// Plans for a bundle that is not being deployed. Without a cause, only finished removals are tidied away.
    pub(crate) fn plan_removal(&mut self, key: &Key, cause: Option<&Cause>, now: Timestamp) -> Plan {
        let slots: Vec<_> = self.bundles.get(key).into_iter().flat_map(|entry| entry.slots.iter().cloned()).collect();
        let mut plan = Plan::default();
        self.retire(key, &slots, cause, now, &mut plan);
        // Even with no deployments, the Bundle itself stays while its source may yet turn out to want it.
        if matches!(cause, Some(Cause::Dropped(_))) && self.unsettled_source(key).is_some() {
            plan.withholds = true;
            plan.look_again(GRACE);
        }
        plan
    }

    pub(super) fn retire(
        &mut self,
        bundle: &Key,
        slots: &[Key],
        cause: Option<&Cause>,
        now: Timestamp,
        plan: &mut Plan,
    ) {
        let unsettled = slots.first().and_then(|_| self.unsettled_source(bundle));
        for key in slots {
            let since = self.slots.get(key).and_then(|slot| slot.leaving.as_ref()).map_or(now, |leaving| leaving.since);
            let observed = self.slots.get(key).and_then(|slot| slot.observed.as_deref());
            let mut leaving = None;
            match (observed, cause) {
                (Some(observed), _) if observed.is_removed() => {
                    plan.steps.push(Step {
                        key: key.clone(),
                        revision: None,
                        write: Some(Write::Delete(observed.version)),
                    });
                }
                // A cluster whose Cluster was deleted is no longer ours to change.
                (Some(observed), Some(cause)) if observed.removal.is_none() && self.cluster_of(key).is_some() => {
                    let obstacle = match cause {
                        Cause::Deleted(_) => None,
                        _ if now < after(since, GRACE) => Some("a moment, in case more changes follow".into()),
                        _ => unsettled.clone().or_else(|| self.obstacle(bundle, key)),
                    };
                    match &obstacle {
                        Some(_) => plan.withholds = true,
                        None => plan.orders.push((key.clone(), self.order(bundle, cause, now))),
                    }
                    let waits_for = obstacle.unwrap_or_else(|| "its order".into());
                    leaving = Some(Box::new(Leaving { since, waits_for }));
                }
                _ => {}
            }
            if let Some(slot) = self.slots.get_mut(key) {
                (slot.want, slot.leaving) = (None, leaving);
            }
            self.recount(key);
        }
        if plan.withholds {
            plan.look_again(GRACE);
        }
    }

    /// Why it is too early to say that a bundle is not wanted under another name or by another source.
    fn unsettled_source(&self, bundle: &Key) -> Option<String> {
        let source = self.bundles.get(bundle)?.source.as_ref()?;
        let is_starting = |entry: &SourceEntry| !entry.attempted && self.serves(entry.object.metadata());
        if let Some((id, _)) = self.sources_in(&bundle.namespace).find(|(_, entry)| is_starting(entry)) {
            return Some(format!("the first scan of {id}"));
        }
        let failed = within(&self.bundles, &bundle.namespace).any(|(key, entry)| {
            key != bundle && entry.deploying && entry.failure.is_some() && entry.source.as_ref() == Some(source)
        });
        (failed || self.has_unplanned_bundles(source)).then(|| format!("the other bundles of {source}"))
    }

    /// What stands in the way of a removal on one cluster.
    fn obstacle(&self, bundle: &Key, slot: &Key) -> Option<String> {
        let (entry, (_, cluster)) = (self.bundles.get(bundle)?, self.cluster_of(slot)?);
        let paused = entry.object.as_ref().is_some_and(|object| entry.deploying && object.spec.paused);
        if paused
            || cluster.object.spec.paused
            || self.source_of(bundle).is_some_and(|source| source.object.is_paused())
        {
            return Some("the end of the pause".into());
        }
        if cluster.is_off_schedule() {
            return Some("its Schedule to open".into());
        }
        // A bundle that has not arrived yet may be this one under a new name, about to take its objects over.
        let source = entry.source.as_ref()?;
        let absent = within(&self.slots, &slot.namespace).filter(|(_, slot)| slot.observed.is_none());
        let mut absent = absent.filter_map(|(_, slot)| slot.bundle());
        let sibling =
            absent.find(|other| self.bundles.get(other).is_some_and(|it| it.source.as_ref() == Some(source)))?;
        Some(format!("Bundle {} to reach the cluster", sibling.name))
    }

    fn order(&self, bundle: &Key, cause: &Cause, now: Timestamp) -> Write {
        let order = Removal { id: now.to_string(), reason: cause.reason() };
        let mut patch = json!({ "metadata": { "annotations": { labels::REMOVAL: order.to_annotation() } } });
        // Users set keepResources and delete at once, before a scan or a rollout can have carried it.
        let object = self.bundles.get(bundle).and_then(|entry| entry.object.as_ref());
        let kept = object.is_some_and(|object| object.spec.options.keep_resources);
        if kept || self.source_of(bundle).is_some_and(|source| source.object.keeps_resources()) {
            patch["spec"] = json!({ "options": { "keepResources": true } });
        }
        Write::Merge(patch)
    }

    pub(super) fn source_of(&self, bundle: &Key) -> Option<&SourceEntry> {
        self.sources.get(self.bundles.get(bundle)?.source.as_ref()?)
    }

    /// Whether every order that a deleted source calls for has been written, and its Bundles are gone.
    pub(crate) fn is_retired(&self, source: &Id) -> bool {
        let lacks_order = |key: &Key| {
            let observed = self.slots.get(key).and_then(|slot| slot.observed.as_ref());
            observed.is_some_and(|observed| observed.removal.is_none()) && self.cluster_of(key).is_some()
        };
        let mut own =
            within(&self.bundles, &source.key.namespace).filter(|(key, _)| self.holder(key).as_ref() == Some(source));
        own.all(|(_, entry)| {
            let remains = entry.object.as_ref().is_some_and(|object| object.metadata.deletion_timestamp.is_none());
            !entry.deploying && !remains && !entry.slots.iter().any(lacks_order)
        })
    }
}
