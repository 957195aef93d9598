//! A bundle that changes its namespace loses its objects. When most of a source's do so at once, that is likely a slip in
//! a label or a setting, and they keep their old revision until a person approves.

use api::{Brake, HeldRemoval};
use jiff::Timestamp;

use crate::id::{Key, within};
use crate::index::{DeploymentEntry, Index};
use crate::model::deployment::Observed;
use crate::model::targeting::Outcome;

/// Why a deployment does not get a revision that is in another namespace.
pub(super) enum Relocation {
    /// Other bundles have yet to be planned, and may be moving too.
    Undecided,
    /// The stored Bundles may be only some of those that move.
    Unscanned,
    Held(HeldRemoval),
}

/// The namespace that the wanted revision is in, if objects would be left behind in another.
fn destination<'a>(observed: &Observed, outcome: &'a Outcome) -> Option<&'a str> {
    let (from, to) = (observed.live.options.release_namespace(), outcome.as_ref().ok()?.options.release_namespace());
    let has_objects = || observed.objects.iter().any(|object| object.namespace == from);
    (from != to && observed.removal.is_none() && has_objects()).then_some(to)
}

pub(super) fn held(observed: &Observed) -> Option<&HeldRemoval> {
    observed.held.as_deref().filter(|held| matches!(held.brake, Brake::Relocations { .. }))
}

impl Index {
    pub(super) fn relocation(&self, bundle: &Key, key: &Key, outcome: &Outcome, now: Timestamp) -> Option<Relocation> {
        let observed = self.observed(key)?;
        let (to, source) = (destination(observed, outcome)?, self.bundles.get(bundle)?.source.as_ref()?);
        let held = held(observed);
        if held.is_some() && observed.is_released() {
            return None;
        }
        if held.is_none() && self.sources.get(source).is_some_and(|source| source.scan.is_none()) {
            return Some(Relocation::Unscanned);
        }
        if held.is_none() && (self.has_unplanned_bundles(source) || self.is_being_retargeted(bundle, key)) {
            return Some(Relocation::Undecided);
        }
        let here = within(&self.deployments, &key.namespace).filter(|(other, _)| *other != key).map(|(_, it)| it);
        let siblings = here.filter(|it| it.observed.as_ref().is_some_and(|it| it.source.as_ref() == Some(source)));
        let moves = |it: &DeploymentEntry| destination(it.observed.as_ref()?, &it.want.as_ref()?.outcome).map(drop);
        let (going, of) = siblings.fold((1, 1), |(going, of), it| (going + usize::from(moves(it).is_some()), of + 1));
        let brake = Brake::of_relocations(going, of, self.removal_limit(bundle), held.map(|held| &held.brake))?;
        let id = held.map_or_else(|| now.to_string(), |held| held.id.clone());
        Some(Relocation::Held(HeldRemoval { id, cause: format!("the bundle is now in the namespace {to}"), brake }))
    }
}
