//! Counts what else goes when a bundle leaves a cluster, for the [brake](api::Loss::brake).

use std::collections::BTreeMap;

use api::{Brake, Departure, Dependent, EmptySibling, Loss, RemovalLimit, Tally, labels};
use jiff::Timestamp;

use crate::id::{Key, within};
use crate::index::{DeploymentEntry, Index, Removed};

/// What a change does to one deployment. Of a bundle's several, the first counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Going,
    Staying,
    Approved,
    Gone,
}

/// Counts for one bundle that leaves some clusters.
pub(super) struct Losses<'a> {
    index: &'a Index,
    bundle: &'a Key,
    /// When the change was noticed. What has first been applied since then came with it.
    since: Timestamp,
    /// All that is the same on each cluster.
    common: Loss,
}

fn tally(fates: impl Iterator<Item = Fate>) -> Tally {
    let mut tally = Tally::default();
    for fate in fates {
        *match fate {
            Fate::Going => &mut tally.going,
            Fate::Staying => &mut tally.staying,
            Fate::Approved => &mut tally.approved,
            Fate::Gone => &mut tally.gone,
        } += 1;
    }
    tally
}

impl Index {
    /// The limit that a bundle's source sets, or the Bundle itself if it has none.
    pub(super) fn removal_limit(&self, bundle: &Key) -> RemovalLimit {
        let own = || Some(&self.bundles.get(bundle)?.object.as_ref()?.metadata);
        let metadata = self.source_of(bundle).map(|source| source.object.metadata()).or_else(own);
        metadata.and_then(|metadata| RemovalLimit::of(metadata).ok()).unwrap_or_default()
    }
}

impl<'a> Losses<'a> {
    pub(super) fn new(index: &'a Index, bundle: &'a Key, departure: Departure, since: Timestamp) -> Self {
        let mut losses = Self { index, bundle, since, common: Loss { departure, ..Loss::default() } };
        match departure {
            Departure::Dropped => losses.common.sources_bundles = losses.sources_bundles(),
            Departure::Untargeted => losses.common.bundles_clusters = losses.bundles_clusters(),
        }
        let has_objects =
            |(_, deployment): (&Key, &DeploymentEntry)| deployment.want.is_some() && !deployment.is_empty();
        let is_emptied = !losses.family().any(|bundle| losses.deployments(bundle).any(has_objects));
        losses.common.empties_source = is_emptied;
        losses
    }

    pub(super) fn brake(&self, deployment: &Key, earlier: Option<&Brake>) -> Option<Brake> {
        self.of(deployment).brake(self.index.removal_limit(self.bundle), earlier)
    }

    fn of(&self, deployment: &Key) -> Loss {
        let here = || within(&self.index.deployments, &deployment.namespace);
        let removed = within(&self.index.recent_removals, &deployment.namespace);
        let fates = here().filter_map(|(_, it)| self.fate(it)).chain(removed.filter_map(|it| self.fate_after(it)));
        let staying = || here().filter(|(_, other)| !other.is_leaving());
        let empty =
            staying().filter(|(_, other)| other.is_empty() && other.bundle().is_some_and(|it| self.is_family(it)));
        Loss {
            clusters_bundles: tally(fates),
            needed_by: self.needed_by(deployment),
            empty_siblings: empty
                .map(|(key, other)| EmptySibling { name: key.name.to_string(), is_new: self.fate(other).is_none() })
                .collect(),
            ..self.common.clone()
        }
    }

    fn sources_bundles(&self) -> Tally {
        let mut fates = BTreeMap::new();
        for bundle in self.family() {
            let mut each = self.deployments(bundle).filter_map(|(_, deployment)| self.fate(deployment));
            let is_kept = self.index.bundles.get(bundle).is_some_and(|entry| entry.deploying);
            let fate = if is_kept { each.next().map(|_| Fate::Staying) } else { each.min() };
            fates.extend(fate.map(|fate| (bundle, fate)));
        }
        let source = self.index.bundles.get(self.bundle).and_then(|entry| entry.source.as_ref());
        for entry @ (_, removed) in self.index.recent_removals.iter().filter(|(_, it)| it.source.as_ref() == source) {
            if removed.departure == Departure::Dropped && !fates.contains_key(&removed.bundle) {
                fates.extend(self.fate_after(entry).map(|fate| (&removed.bundle, fate)));
            }
        }
        tally(fates.into_values())
    }

    fn bundles_clusters(&self) -> Tally {
        let removed = self.index.recent_removals.iter().filter(|(_, removed)| removed.bundle == *self.bundle);
        let present = self.deployments(self.bundle).filter_map(|(_, deployment)| self.fate(deployment));
        tally(present.chain(removed.filter_map(|entry| self.fate_after(entry))))
    }

    /// `None` for one that came with the change, or whose removal has been ordered.
    fn fate(&self, deployment: &DeploymentEntry) -> Option<Fate> {
        let observed = deployment.observed.as_deref().filter(|observed| observed.removal.is_none())?;
        match &deployment.leaving {
            Some(leaving) if leaving.departure.is_none() => Some(Fate::Staying),
            _ if !deployment.is_leaving() => {
                observed.applied_since.filter(|it| *it <= self.since).map(|_| Fate::Staying)
            }
            _ if observed.is_superseded => Some(Fate::Staying),
            _ if observed.is_released() => Some(Fate::Approved),
            _ => Some(Fate::Going),
        }
    }

    /// `None` for one that is back, has not had its order after all, or gave its objects away in an earlier change.
    fn fate_after(&self, (key, removed): (&Key, &Removed)) -> Option<Fate> {
        let observed = self.index.deployments.get(key).and_then(|deployment| deployment.observed.as_deref());
        if observed.is_some_and(|observed| observed.removal.is_none()) {
            return None;
        }
        let others = || within(&self.index.deployments, &key.namespace).filter(|(other, _)| *other != key);
        let is_taken = |object| others().flat_map(|(_, it)| &it.observed).any(|it| it.objects.contains(object));
        match removed.is_approved {
            // After an earlier change, the bundles that took its objects count in its place.
            _ if removed.objects.iter().all(is_taken) => (removed.at >= self.since).then_some(Fate::Staying),
            true => Some(Fate::Approved),
            false => Some(Fate::Gone),
        }
    }

    fn needed_by(&self, deployment: &Key) -> Option<String> {
        let here = || within(&self.index.deployments, &deployment.namespace);
        here().find(|(_, it)| !it.is_leaving() && it.observed.as_ref().is_some_and(|it| it.has_dependencies))?;
        let running = here().filter(|(_, it)| !it.is_leaving() || self.fate(it) == Some(Fate::Going));
        let dependents = running.filter_map(|(key, deployment)| {
            let bundle = self.index.bundles.get(deployment.bundle()?)?.object.as_deref()?;
            let mut labels = bundle.metadata.labels.clone().unwrap_or_default();
            labels.insert(labels::BUNDLE_NAME.into(), key.name.to_string());
            Some(Dependent {
                name: &key.name,
                labels,
                depends_on: &bundle.spec.depends_on,
                is_leaving: deployment.is_leaving(),
            })
        });
        Dependent::keeping(&deployment.name, &dependents.collect::<Vec<_>>())
    }

    /// The bundle and the others of its source.
    fn family(&self) -> impl Iterator<Item = &'a Key> {
        within(&self.index.bundles, &self.bundle.namespace).map(|(key, _)| key).filter(|key| self.is_family(key))
    }

    fn is_family(&self, other: &Key) -> bool {
        let source = |bundle| self.index.bundles.get(bundle).and_then(|entry| entry.source.as_ref());
        other == self.bundle || source(other).is_some_and(|its| Some(its) == source(self.bundle))
    }

    fn deployments(&self, bundle: &Key) -> impl Iterator<Item = (&'a Key, &'a DeploymentEntry)> + use<'a> {
        let index = self.index;
        let keys = index.bundles.get(bundle).into_iter().flat_map(|entry| &entry.deployments);
        keys.filter_map(|key| Some((key, &**index.deployments.get(key)?)))
    }
}
