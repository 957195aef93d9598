//! Which release wants which objects, and which bundle has which release.

use std::collections::{BTreeMap, BTreeSet};

use kubernetes::ObjectKey;
use release::{Claims, ReleaseId};

use super::waits::Awaited;
use super::{Coordinator, Id};

/// The BundleDeployment that made a release.
#[derive(Clone, PartialEq)]
pub(crate) struct Deployer {
    pub(crate) bundle: String,
    pub(crate) uid: String,
}

impl Coordinator {
    /// For [`release::Run::claims`]. An action must use those of the moment at which it was given.
    pub(crate) fn claims(&self) -> Claims {
        self.claims.clone()
    }

    pub(crate) fn is_claimed(&self, object: &ObjectKey) -> bool {
        self.claims.values().any(|claims| claims.contains(object))
    }

    /// Takes what a release in the cluster wants, unless a render has said otherwise.
    pub(crate) fn add_claims(&mut self, release: ReleaseId, objects: BTreeSet<ObjectKey>) {
        if !self.claims.contains_key(&release) {
            self.claims.insert_mut(release, objects);
            self.waits.wake(&Awaited::Anything);
        }
    }

    pub(crate) fn add_release(&mut self, release: ReleaseId, deployer: Deployer) {
        self.releases.insert(release, deployer);
    }

    /// A release has no record any more.
    pub(crate) fn forget_release(&mut self, release: &ReleaseId) {
        if self.users_of(release).next().is_none() {
            self.claims.remove_mut(release);
            self.waits.wake(&Awaited::Anything);
        }
        self.releases.remove(release);
    }

    pub(crate) fn releases_of<'a>(&'a self, deployer: &'a Deployer) -> impl Iterator<Item = &'a ReleaseId> {
        self.releases.iter().filter(move |(_, other)| *other == deployer).map(|(release, _)| release)
    }

    /// The bundles that are to have this release.
    pub(crate) fn users_of<'a>(&'a self, release: &'a ReleaseId) -> impl Iterator<Item = &'a str> {
        self.entries.iter().filter(move |(_, entry)| entry.spec.release() == Some(release)).map(|(id, _)| &*id.name)
    }

    /// Whether other bundles want this one's release, or every object of it, so that its removal would delete nothing.
    pub(crate) fn is_superseded(&self, id: &Id) -> bool {
        let Some(release) = self.entries.get(id).and_then(|entry| entry.spec.release()) else { return false };
        let staying = || self.others(id).filter(|(_, it)| !it.spec.is_leaving).filter_map(|(_, it)| it.spec.release());
        let is_wanted = |object| staying().any(|other| self.claims.get(other).is_some_and(|it| it.contains(object)));
        staying().any(|other| other == release) || self.claims.get(release).is_some_and(|own| own.iter().all(is_wanted))
    }

    /// The releases that nothing wants and nothing is removing, with their bundles. `uid_of` gives the UID of a bundle's
    /// BundleDeployment: one that has been made anew answers for an earlier one's release only until its first attempt.
    pub(crate) fn orphans(&self, uid_of: impl Fn(&str) -> Option<String>) -> BTreeMap<ReleaseId, String> {
        let wanted: BTreeSet<_> = self.entries.values().filter_map(|entry| entry.spec.release()).collect();
        let is_abandoned = |deployer: &Deployer| {
            let entry = self.entries.get(&Id::new(&deployer.bundle));
            entry.is_none_or(|entry| entry.has_tried && uid_of(&deployer.bundle).as_ref() != Some(&deployer.uid))
        };
        let orphans =
            self.releases.iter().filter(|(release, deployer)| !wanted.contains(release) && is_abandoned(deployer));
        orphans.map(|(release, deployer)| (release.clone(), deployer.bundle.clone())).collect()
    }

    pub(super) fn drop_unused_claims(&mut self) {
        let wanted: BTreeSet<_> = self.entries.values().filter_map(|entry| entry.spec.release()).collect();
        for id in self.claims.clone().keys().filter(|id| !self.releases.contains_key(id) && !wanted.contains(id)) {
            self.claims.remove_mut(id);
        }
    }
}
