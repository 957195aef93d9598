//! What may be deleted.

use kubernetes::kinds::{self, CLAIM, CRD, NAMESPACE, SECRET, STATEFUL_SET, VOLUME};
use kubernetes::{ApiError, Fields, MANAGER, ObjectKey};
use serde_json::Value;

use super::{ClaimOwners, Planner, Purpose, Search, Tier};
use crate::manifest::defines;
use crate::record::{Entry, Keep, Standing};
use crate::{Action, HoldReason, ReleaseId, Wait};

/// An object of the inventory that is no longer wanted.
pub(crate) struct Leftover<'a> {
    pub(crate) entry: &'a Entry,
    /// Its outline; `Null` if it does not exist, or could not be read.
    pub(crate) live: &'a Value,
    pub(crate) fate: Fate,
}

#[derive(Clone, Debug)]
pub(crate) enum Fate {
    Gone,
    Delete,
    Hold(HoldReason),
    Wait(Wait),
    /// It stays for good.
    Keep,
    /// It carries another release's marks now.
    Taken(ReleaseId),
    /// Another release wants it, and has yet to take it.
    Promised(ReleaseId),
    Postpone,
    Unknown(ApiError),
}

impl Fate {
    /// What to report; nothing for an object that was gone already.
    pub(crate) fn action(&self) -> Option<Action> {
        Some(match self {
            Self::Gone => return None,
            Self::Delete => Action::Deleted,
            Self::Hold(reason) => Action::Held(*reason),
            Self::Wait(wait) => wait.action(),
            Self::Keep => Action::Kept,
            Self::Taken(release) | Self::Promised(release) => Action::HandedOver(release.clone()),
            Self::Postpone => Action::Postponed,
            Self::Unknown(cause) => Action::Failed(cause.to_string()),
        })
    }

    pub(crate) fn is_terminating(&self) -> bool {
        matches!(self, Self::Wait(Wait::Finalizers(_)))
    }

    /// Whether nothing is left to do about the object once this fate is met.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self, Self::Gone | Self::Delete | Self::Keep | Self::Taken(_))
    }
}

/// Why objects of a kind are never deleted unasked.
pub(crate) fn holds_data(key: &ObjectKey) -> Option<HoldReason> {
    match key.type_name() {
        CRD => Some(HoldReason::Definition),
        NAMESPACE => Some(HoldReason::Namespace),
        CLAIM | VOLUME => Some(HoldReason::Storage),
        _ => None,
    }
}

/// Whether it is a Secret with a value that somebody else put there, and no deployer did.
fn has_added_values(live: &Value) -> bool {
    let is_deployer =
        |entry: &&Value| matches!(entry.text("/manager"), MANAGER | "helm" | "fleetagent" | "helm-controller");
    let is_added = |key: &str, _: &[u8]| {
        let has_it = |entry: &&Value| {
            ["f:data", "f:stringData"].iter().any(|map| !entry["fieldsV1"][map][format!("f:{key}")].is_null())
        };
        let holders: Vec<_> = live.items("/metadata/managedFields").iter().filter(has_it).collect();
        !holders.is_empty() && !holders.iter().any(is_deployer)
    };
    live.type_name() == SECRET && !secrets::generated::irreplaceable(live, is_added).is_empty()
}

/// Kubernetes' and Rancher's own namespaces.
fn is_reserved(key: &ObjectKey) -> bool {
    let name = key.name.as_str();
    key.type_name() == NAMESPACE
        && (matches!(name, "default" | "fleet-default" | "fleet-local")
            || name.starts_with("kube-")
            || name.starts_with("cattle-fleet-"))
}

pub(super) fn has_keep_policy(live: &Value) -> bool {
    live.annotation("helm.sh/resource-policy").is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

impl Planner {
    pub(super) fn leftovers(&self) -> Vec<Leftover<'_>> {
        let leftover = |entry| match self.reading(entry) {
            Ok(live) => Leftover { entry, live, fate: self.fate(entry, live) },
            Err(cause) => Leftover { entry, live: &Value::Null, fate: Fate::Unknown(cause.clone()) },
        };
        let all = self.state.inventory.entries().filter(|entry| self.is_concerned(entry)).map(leftover);
        let (mut resources, mut rest): (Vec<_>, Vec<_>) =
            all.partition(|it| Tier::of(&it.entry.key) <= Tier::CustomResources);
        for leftover in rest.iter_mut().filter(|it| matches!(it.fate, Fate::Delete)) {
            if let Some(first) = resources.iter().find(|resource| self.must_outlive(leftover.entry, resource)) {
                leftover.fate = Fate::Wait(Wait::After(first.entry.key.clone()));
            }
        }
        resources.append(&mut rest);
        resources.sort_by_key(|it| &it.entry.key);
        resources
    }

    fn is_concerned(&self, entry: &Entry) -> bool {
        match &self.purpose {
            Purpose::Sweep { concerned, .. } => concerned.contains(&entry.key),
            _ if self.manifest.objects.contains_key(&entry.key) => false,
            _ => entry.standing != Standing::Kept || self.reading(entry).is_ok_and(Value::is_null),
        }
    }

    /// Whether an object may be part of the operator that has yet to finalise a custom resource.
    fn must_outlive(&self, entry: &Entry, resource: &Leftover) -> bool {
        let key = &resource.entry.key;
        let is_defined_here = || {
            let mut definitions = self.state.inventory.entries().filter(|it| it.key.type_name() == CRD);
            definitions.any(|crd| self.reading(crd).is_ok_and(|crd| defines(crd, key)))
        };
        match resource.fate {
            _ if Tier::of(key) != Tier::CustomResources => false,
            Fate::Hold(_) if !resource.live.items("/metadata/finalizers").is_empty() => {
                entry.wait == Some(Wait::After(key.clone())) || (self.purpose == Purpose::Removal && is_defined_here())
            }
            ref fate => fate.is_terminating(),
        }
    }

    /// The fate of an object of the inventory, unless this plan leaves it alone or it could not be read.
    pub(crate) fn fate_of(&self, entry: &Entry) -> Option<Fate> {
        self.reading(entry).ok().filter(|_| self.is_concerned(entry)).map(|live| self.fate(entry, live))
    }

    /// Makes an entry say what its object waits for.
    pub(crate) fn note(&self, entry: &mut Entry, leftover: &Leftover, fate: &Fate) {
        // An approval is not stored, so an object that it has not yet deleted is still held.
        let stays_held = matches!(entry.standing, Standing::Held(_))
            && match fate {
                Fate::Unknown(_) => true,
                Fate::Delete | Fate::Wait(_) | Fate::Postpone => {
                    matches!(self.purpose, Purpose::Sweep { .. }) && !fate.is_terminating()
                }
                _ => false,
            };
        entry.wait = match fate {
            Fate::Wait(wait) => Some(wait.clone()),
            Fate::Hold(HoldReason::InUse) => self.needed_by(&entry.key, leftover.live).cloned().map(Wait::Needed),
            Fate::Hold(_) | Fate::Delete | Fate::Postpone | Fate::Unknown(_) => {
                entry.wait.take().filter(|wait| !matches!(wait, Wait::Needed(_)))
            }
            Fate::Gone | Fate::Keep | Fate::Taken(_) | Fate::Promised(_) => None,
        };
        match fate {
            Fate::Hold(reason) => entry.standing = Standing::Held(*reason),
            _ if stays_held => {}
            _ => entry.standing = Standing::Dropped,
        }
    }

    fn reading(&self, entry: &Entry) -> Result<&Value, &ApiError> {
        match self.facts.live.get(&entry.key) {
            Some(Ok(Some(live))) => Ok(live.outline()),
            Some(Ok(None)) | None => Ok(&Value::Null),
            Some(Err(cause)) => Err(cause),
        }
    }

    pub(crate) fn fate(&self, entry: &Entry, live: &Value) -> Fate {
        if let Some(fate) = self.reprieve(entry, live) {
            return fate;
        }
        if live.is_terminating() {
            return Fate::Wait(Wait::for_finalizers_of(live));
        }
        if self.needed_by(&entry.key, live).is_some() {
            return Fate::Hold(HoldReason::InUse);
        }
        match self.cost_of_deleting(entry, live) {
            Some(reason) if !self.is_approved(&entry.key) => Fate::Hold(reason),
            _ if self.postpone_deletes => Fate::Postpone,
            _ => match self.facts.users.get(&entry.key) {
                Some(wait) if wait.object().is_some_and(|user| self.is_kept(user)) => Fate::Keep,
                Some(wait) => Fate::Wait(wait.clone()),
                None => Fate::Delete,
            },
        }
    }

    fn is_kept(&self, key: &ObjectKey) -> bool {
        self.state
            .inventory
            .get(key)
            .filter(|_| !self.manifest.objects.contains_key(key))
            .is_some_and(|entry| entry.standing == Standing::Kept || matches!(self.fate_of(entry), Some(Fate::Keep)))
    }

    /// The fate of an object that is not ours to delete.
    fn reprieve(&self, entry: &Entry, live: &Value) -> Option<Fate> {
        if live.is_null() {
            return Some(Fate::Gone);
        }
        match ReleaseId::marked_on(live) {
            Some(owner) if owner == self.release => {}
            Some(owner) => return Some(Fate::Taken(owner)),
            None => return Some(Fate::Keep),
        }
        let mut others = self.claims.iter().filter(|(release, _)| **release != self.release);
        if let Some((heir, _)) = others.find(|(_, wanted)| wanted.contains(&entry.key)) {
            return Some(Fate::Promised(heir.clone()));
        }
        let is_kept = match entry.keep {
            _ if entry.standing == Standing::Kept => true,
            Keep::Always => true,
            Keep::IfAnnotated => has_keep_policy(live),
            Keep::UntilApproved => false,
        };
        (is_kept || is_reserved(&entry.key) || (self.purpose == Purpose::Removal && self.state.policy.keep_resources))
            .then_some(Fate::Keep)
    }

    pub(super) fn cost_of_deleting(&self, Entry { key, cost, .. }: &Entry, live: &Value) -> Option<HoldReason> {
        // The controller may not have put itself on the claims yet, so the policy counts as well as the references.
        let deletes_its_claims = key.type_name() == STATEFUL_SET
            && live.text("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete"
            && !live.items("/spec/volumeClaimTemplates").is_empty();
        let is_left_out = self.purpose != Purpose::Removal && self.state.policy.left_out.contains(&key.name);
        let known = holds_data(key)
            .or(key.stands_for_data().then_some(HoldReason::External))
            .or(has_added_values(live).then_some(HoldReason::Generated))
            .or(self.state.policy.holds(key).then_some(HoldReason::Listed));
        let ClaimOwners { uids, search } = &self.facts.claim_owners;
        known.or(*cost).or(is_left_out.then_some(HoldReason::LeftOut)).or(match search {
            _ if deletes_its_claims || uids.contains(live.text("/metadata/uid")) => Some(HoldReason::OwnsClaim),
            Search::Complete => None,
            Search::Forbidden if kinds::is_built_in(&key.group) => None,
            Search::Forbidden | Search::Failed => Some(HoldReason::MayOwnClaim),
        })
    }

    fn is_approved(&self, key: &ObjectKey) -> bool {
        let policy = &self.state.policy;
        matches!(&self.purpose, Purpose::Sweep { approved, .. } if approved.contains(key))
            || policy.may_prune(key)
            || (policy.delete_crds && key.type_name() == CRD)
            || (policy.delete_namespace && key.type_name() == NAMESPACE)
            || self.is_taken_along(key)
    }

    /// Whether an object goes with its Namespace or its CRD. It would be untrue to call it held.
    fn is_taken_along(&self, key: &ObjectKey) -> bool {
        let holds_it = |entry: &&Entry| match entry.key.type_name() {
            NAMESPACE => entry.key.name == key.namespace,
            CRD => self.reading(entry).is_ok_and(|crd| defines(crd, key)) && !kinds::is_built_in(&key.group),
            _ => false,
        };
        let goes =
            |entry| self.fate_of(entry).is_some_and(|fate| matches!(fate, Fate::Delete) || fate.is_terminating());
        (self.facts.doomed_home.is_some() && key.namespace == self.release.namespace)
            || self.state.inventory.entries().filter(holds_it).any(goes)
    }

    pub(crate) fn asks_to_delete_its_namespace(&self) -> bool {
        let policy = &self.state.policy;
        self.purpose == Purpose::Removal && policy.delete_namespace && !policy.keep_resources && !self.postpone_deletes
    }

    /// Whether a removal takes the release's namespace along, which need not be in the inventory.
    pub(crate) fn may_delete_release_namespace(&self, live: &Value) -> bool {
        let key = ObjectKey::of_namespace(&self.release.namespace);
        let is_anothers = ReleaseId::marked_on(live).is_some_and(|owner| owner != self.release);
        !is_reserved(&key) && !is_anothers && !has_keep_policy(live) && self.needed_by(&key, live).is_none()
    }

    /// An object that is to stay, and that deleting this Namespace or CRD would take along.
    fn needed_by(&self, key: &ObjectKey, live: &Value) -> Option<&ObjectKey> {
        let contains = |other: &&ObjectKey| match key.type_name() {
            NAMESPACE => other.namespace == key.name,
            _ => defines(live, other),
        };
        if !matches!(key.type_name(), NAMESPACE | CRD) {
            return None;
        }
        let approved = if let Purpose::Sweep { approved, .. } = &self.purpose { Some(approved) } else { None };
        let stays = |entry: &&Entry| {
            let Ok(live) = self.reading(entry) else { return true };
            let is_passed_over = approved.is_some_and(|it| it.contains(key) && !it.contains(&entry.key))
                && matches!(entry.standing, Standing::Held(_))
                && !live.is_terminating();
            self.reprieve(entry, live).map_or(is_passed_over, |fate| !matches!(fate, Fate::Gone))
        };
        let wanted = self.manifest.objects.keys().chain(self.state.inventory.wanted().filter(|_| approved.is_some()));
        let kept = self.state.inventory.entries().filter(|it| contains(&&it.key)).filter(stays).map(|it| &it.key);
        let claimed = self.claims.iter().filter(|(release, _)| **release != self.release).flat_map(|(_, keys)| keys);
        // The release's own namespace holds its records.
        let recorded = wanted.clone().next().filter(|_| *key == ObjectKey::of_namespace(&self.release.namespace));
        wanted.chain(kept).chain(claimed).find(contains).or(recorded)
    }
}
