//! `dependsOn`: which bundles an entry means, and whether they let their dependent go ahead.

use std::collections::BTreeSet;

use api::{Dependency, State};

use super::{Commit, Coordinator, Entry, Hold, Id, Intent, Phase};

/// A longer cycle is reported as a wait for the next bundle on it. Looking further would cost every long chain.
const LONGEST_CYCLE: usize = 32;

impl Coordinator {
    pub(super) fn hold_on_deploy(&self, id: &Id, own: &Entry) -> Option<Hold> {
        if own.spec.depends_on.is_empty() || own.spec.intent == Intent::Remove {
            return None;
        }
        match own.spec.depends_on.iter().find_map(|dependency| self.unmet(own, dependency)) {
            Some(hold @ Hold::Dependency { .. }) if self.waits_for_itself(id, &hold) => {
                self.path(id, id).map(Hold::Cycle).or(Some(hold))
            }
            Some(hold) => Some(hold),
            // A dependency that is Ready now may be about to get its part of the same commit.
            None => (own.spec.commit == Commit::Arriving).then_some(Hold::Commit),
        }
    }

    /// Follows what each blocked bundle waits for.
    fn waits_for_itself(&self, id: &Id, hold: &Hold) -> bool {
        let mut hold = Some(hold.clone());
        for _ in 0..self.entries.len().min(LONGEST_CYCLE) {
            let Some(Hold::Dependency { id: next, .. }) = hold else { return false };
            let Some(entry) =
                self.entries.get(&next).filter(|it| next == *id || matches!(it.phase, Phase::Blocked { .. }))
            else {
                return false;
            };
            if next == *id {
                return true;
            }
            hold = entry.spec.depends_on.iter().find_map(|dependency| self.unmet(entry, dependency));
        }
        false
    }

    fn unmet(&self, own: &Entry, dependency: &Dependency) -> Option<Hold> {
        let (removed, staying): (Vec<_>, Vec<_>) =
            self.meant(own, dependency).partition(|(_, other)| other.spec.intent == Intent::Remove);
        if staying.is_empty() {
            return Some(removed.first().map_or_else(
                || Hold::NoDependency(Box::new(dependency.clone())),
                |(id, _)| Hold::DependencyRemoved((*id).clone()),
            ));
        }
        let (id, other) =
            staying.into_iter().find(|(_, other)| !other.reported_state().is_some_and(|it| dependency.accepts(it)))?;
        // One that only waits in its turn has not failed, whatever Fleet's state for that is.
        let only_waits = matches!(other.phase, Phase::Blocked { .. });
        let state = other.reported_state().filter(|state| !(only_waits && *state == State::ErrApplied));
        Some(Hold::Dependency { id: id.clone(), state: state.unwrap_or(State::WaitApplied) })
    }

    /// A name means a Bundle in the same namespace. A selector alone looks at every bundle of the cluster.
    fn meant<'a>(&'a self, own: &'a Entry, dependency: &'a Dependency) -> impl Iterator<Item = (&'a Id, &'a Entry)> {
        let name = &dependency.name;
        let named = self.entries.range(Id::new(name)..).take_while(move |(id, _)| name.is_empty() || id.name == *name);
        named.filter(move |(id, other)| own.means(dependency, id, other))
    }

    /// A chain of `dependsOn` from one bundle to another, both included.
    pub(super) fn path(&self, from: &Id, to: &Id) -> Option<Vec<String>> {
        let (mut chains, mut seen) = (vec![vec![from]], BTreeSet::new());
        while let Some(chain) = chains.pop() {
            let last = self.entries.get(*chain.last()?)?;
            for (id, _) in last.spec.depends_on.iter().flat_map(|dependency| self.meant(last, dependency)) {
                let longer = [&chain[..], &[id]].concat();
                if id == to {
                    return Some(longer.into_iter().map(|id| id.name.clone()).collect());
                }
                chains.extend(seen.insert(id).then_some(longer));
            }
        }
        None
    }
}

impl Entry {
    pub(super) fn needs(&self, id: &Id, other: &Self) -> bool {
        self.spec.depends_on.iter().any(|dependency| self.means(dependency, id, other))
    }

    fn means(&self, dependency: &Dependency, id: &Id, other: &Self) -> bool {
        dependency.means(&id.name, &other.spec.labels)
            && (dependency.name.is_empty() || self.spec.source.namespace == other.spec.source.namespace)
    }

    /// Its state under its present goal, once that is known.
    fn reported_state(&self) -> Option<State> {
        match self.phase {
            Phase::Abandoned => Some(State::ErrApplied),
            _ => self.health.map(|health| health.state),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entry(fields: serde_json::Value) -> Dependency {
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn name_and_selector_must_both_hold() {
        let labels = api::StringMap::from([("tier".into(), "base".into())]);
        let selector = json!({"matchLabels": {"tier": "base"}});
        assert!(entry(json!({"name": "db"})).means("db", &api::StringMap::new()));
        assert!(entry(json!({"selector": selector})).means("db", &labels));
        assert!(!entry(json!({"name": "web", "selector": selector})).means("db", &labels));
        assert!(!entry(json!({"name": "db", "selector": selector})).means("db", &api::StringMap::new()));
        assert!(!entry(json!({})).means("db", &labels));
    }

    #[test]
    fn only_ready_is_accepted_unless_the_entry_says_otherwise() {
        assert!(entry(json!({})).accepts(State::Ready));
        assert!(!entry(json!({})).accepts(State::Modified));
        assert!(entry(json!({"acceptedStates": ["Ready", "Modified"]})).accepts(State::Modified));
    }
}
