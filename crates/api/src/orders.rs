//! What the hub and its operators ask of an agent, beyond a BundleDeployment's spec.
//!
//! All of it travels as annotations, which do not raise `metadata.generation`.

use kubernetes::ObjectKey;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::store::{from_versioned, to_versioned};
use crate::{BundleDeployment, Condition, ModifiedStatus, ObjectRef, labels};

/// An order to uninstall, written because the user's intent changed. Nothing else lets an agent uninstall.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    /// Tells this order from an earlier one that was withdrawn.
    pub id: String,
    /// What the user did.
    pub reason: String,
}

impl Removal {
    /// The value of the annotation [`labels::REMOVAL`].
    pub fn to_annotation(&self) -> String {
        to_versioned(self)
    }

    /// What the agent writes to `status.appliedDeploymentID` once nothing is left to remove or to approve.
    pub fn receipt(&self) -> String {
        format!("removed:{}", self.id)
    }
}

/// An operator's leave to delete held objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Approval {
    /// The revision or removal under which the objects were held. Under any other, the approval is void.
    occasion: String,
    objects: Vec<ObjectRef>,
}

/// Why an object that git has dropped is still in the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hold {
    pub state: HoldState,
    /// What its deletion would cost, if it needs an approval.
    pub reason: String,
    /// What else keeps it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub waits_for: String,
    /// An approval stands, and has not been carried out.
    pub approved: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HoldState {
    /// An approval deletes it.
    #[default]
    Held,
    /// It would take along something that is to stay, so no approval deletes it.
    Needed,
    /// It needs no approval, and is deleted once its wait is over.
    Postponed,
    /// It has been deleted, and has not gone yet.
    Terminating,
}

impl Hold {
    pub fn needs_approval(&self) -> bool {
        matches!(self.state, HoldState::Held | HoldState::Needed)
    }
}

/// What became of an approved object that is no longer listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Disposal {
    Deleted,
    /// Somebody else had deleted it.
    Gone,
    /// It turned out to be another release's, or marked to be kept.
    Kept,
}

/// The message of the condition [`Condition::APPROVED`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Disposals {
    pub objects: Vec<(ObjectKey, Disposal)>,
}

/// A part of a source's newest commit that a cluster is to have, and has not been given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outstanding {
    /// The hub has not read the source as it now stands, so this could be any bundle.
    Scan,
    /// The order to remove a bundle, which the hub may yet decide against.
    Removal { name: String },
    /// A bundle's new revision.
    Bundle {
        name: String,
        /// What keeps it.
        reason: String,
    },
}

impl std::fmt::Display for Outstanding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Scan => f.write_str("the hub has not been able to read the source"),
            Self::Removal { name } => write!(f, "the hub has yet to decide on the removal of bundle {name}"),
            Self::Bundle { name, reason } => write!(f, "bundle {name} has not reached this cluster: {reason}"),
        }
    }
}

/// The hub's word on what a cluster is to have of a source's newest commit.
///
/// The hub gives it after all its other writes for that commit, so an agent that reads it has seen those.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    /// The deployment's [occasion](BundleDeployment::occasion). Under any other, this is void.
    pub occasion: String,
    /// The [`Self::digest`] of the source's bundles that the cluster has been given. Once it has others, a later commit
    /// has begun to arrive.
    pub given: String,
    /// Some of what the cluster is to have besides; empty if there is nothing.
    pub outstanding: Vec<Outstanding>,
}

impl Delivery {
    /// Of names and `deploymentID`s, in the order of the names. Deployments with a removal order are left out.
    pub fn digest<'a>(bundles: impl Iterator<Item = (&'a str, &'a str)>) -> String {
        let listed: String = bundles.flat_map(|(name, revision)| [name, " ", revision, "\n"]).collect();
        crate::store::digest(listed.as_bytes())
    }

    /// The value of the annotation [`labels::DELIVERY`].
    pub fn to_annotation(&self) -> String {
        to_versioned(self)
    }
}

impl ModifiedStatus {
    /// The entry for an object that git has dropped, and that is still there.
    pub fn held(object: ObjectRef, hold: &Hold) -> Self {
        Self { object, delete: true, exist: true, patch: to_versioned(hold), ..Self::default() }
    }

    /// An agent of the first release gives no more than the object.
    pub fn hold(&self) -> Hold {
        from_versioned(self.patch.as_bytes())
            .unwrap_or_else(|_| Hold { reason: "deleting it may delete data".into(), ..Hold::default() })
    }

    /// Whether this is such an entry.
    pub fn is_held(&self) -> bool {
        self.delete && self.exist
    }
}

impl BundleDeployment {
    /// The order to uninstall, if there is one. An unreadable order is none.
    pub fn removal(&self) -> Option<Removal> {
        self.annotation(labels::REMOVAL)
    }

    /// Whether the agent has carried the current order out.
    pub fn is_removed(&self) -> bool {
        self.removal().is_some_and(|order| order.receipt() == self.status.applied_deployment_id)
    }

    /// The dropped objects that are still there, each as the agent last reported it and with the approval as it is now.
    pub fn holds(&self) -> Vec<(ObjectRef, Hold)> {
        let approved: Vec<_> = self.approved().iter().map(ObjectRef::key).collect();
        let current = |entry: &ModifiedStatus| {
            let mut hold = entry.hold();
            let is_approved = hold.needs_approval() && approved.contains(&entry.object.key());
            match self.pause() {
                _ if hold.state != HoldState::Held => {}
                Some(pause) if is_approved => hold.waits_for = pause.into(),
                _ if is_approved && hold.approved => {}
                _ => hold.waits_for.clear(),
            }
            (entry.object.clone(), Hold { approved: is_approved, ..hold })
        };
        self.status.modified_status.iter().filter(|entry| entry.is_held()).map(current).collect()
    }

    /// What keeps the agent from acting on any approval. It carries a removal out regardless.
    pub fn pause(&self) -> Option<&'static str> {
        match &self.spec {
            _ if self.removal().is_some() => None,
            spec if spec.paused => Some("the bundle is paused"),
            spec => spec.off_schedule.then_some("the cluster's Schedule is closed"),
        }
    }

    /// Whether the agent's report on an object was made in the knowledge of its approval.
    pub fn has_seen_approval_of(&self, key: &ObjectKey) -> bool {
        self.status.modified_status.iter().any(|it| it.is_held() && it.object.key() == *key && it.hold().approved)
    }

    /// `None` if the agent does not say.
    pub fn disposal_of(&self, key: &ObjectKey) -> Option<Disposal> {
        let told: Disposals =
            from_versioned(self.status.conditions.get(Condition::APPROVED)?.message.as_bytes()).ok()?;
        told.objects.into_iter().find_map(|(other, disposal)| (other == *key).then_some(disposal))
    }

    /// The dropped objects that the agent reports to be still there.
    pub fn held(&self) -> impl Iterator<Item = &ObjectRef> {
        self.status.modified_status.iter().filter(|entry| entry.is_held()).map(|entry| &entry.object)
    }

    /// The value of the annotation [`labels::APPROVAL`] that lets these objects go.
    pub fn approval_of(&self, objects: Vec<ObjectRef>) -> String {
        to_versioned(&Approval { occasion: self.occasion(), objects })
    }

    /// The held objects that may be deleted now.
    pub fn approved(&self) -> Vec<ObjectRef> {
        let approval = self.annotation::<Approval>(labels::APPROVAL);
        approval
            .filter(|approval| approval.occasion == self.occasion())
            .map(|approval| approval.objects)
            .unwrap_or_default()
    }

    /// `None` until the hub has given one for this occasion.
    pub fn delivery(&self) -> Option<Delivery> {
        self.annotation::<Delivery>(labels::DELIVERY).filter(|delivery| delivery.occasion == self.occasion())
    }

    /// Whether the hub is to give it a [`Delivery`], or to keep that current. Most deployments never need one.
    pub fn awaits_delivery(&self) -> bool {
        let conditions = &self.status.conditions;
        let deletes = conditions.get(Condition::PRUNING).is_some() || (self.removal().is_some() && !self.is_removed());
        // Deleting what was dropped, such as a webhook with no backend, may be what cures a failure.
        let deletes = deletes || conditions.failing(Condition::DEPLOYED).is_some();
        let asks =
            conditions.failing(Condition::READY).is_some_and(|it| it.reason() == crate::Reason::WaitingForCommit);
        deletes || ((asks || !self.spec.depends_on.is_empty()) && self.delivery().is_none())
    }

    /// What it is to reach: what `appliedDeploymentID` says once it has.
    pub fn occasion(&self) -> String {
        self.removal().map_or_else(|| self.spec.deployment_id.clone(), |order| order.receipt())
    }

    /// Whose its release is to be.
    pub fn owner(&self) -> Option<crate::Owner> {
        self.annotation(labels::OWNER)
    }

    pub(crate) fn annotation<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        from_versioned(self.metadata.annotations.as_ref()?.get(key)?.as_bytes()).ok()
    }
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;

    use super::*;

    fn order(deployment: &mut BundleDeployment, id: &str) -> Removal {
        let order = Removal { id: id.into(), reason: "gone".into() };
        deployment.annotations_mut().insert(labels::REMOVAL.into(), order.to_annotation());
        order
    }

    #[test]
    fn a_receipt_answers_only_its_own_order() {
        let mut deployment = BundleDeployment::default();
        deployment.status.applied_deployment_id = order(&mut deployment, "1").receipt();
        assert!(deployment.is_removed());
        order(&mut deployment, "2");
        assert!(!deployment.is_removed());
    }

    #[test]
    fn an_approval_shows_before_the_agent_has_seen_it_and_no_longer_once_it_is_withdrawn() {
        let (mut deployment, claim) =
            (BundleDeployment::default(), ObjectRef::new("v1", "PersistentVolumeClaim", "a", "b"));
        let told = |deployment: &BundleDeployment| deployment.holds().pop().map(|(_, it)| (it.approved, it.waits_for));
        deployment.status.modified_status = vec![ModifiedStatus::held(claim.clone(), &Hold::default())];
        let approval = deployment.approval_of(vec![claim.clone()]);
        deployment.annotations_mut().insert(labels::APPROVAL.into(), approval);
        deployment.spec.paused = true;
        assert_eq!(told(&deployment), Some((true, "the bundle is paused".into())));

        let seen = Hold { approved: true, waits_for: "a sibling".into(), ..Hold::default() };
        (deployment.spec.paused, deployment.status.modified_status) = (false, vec![ModifiedStatus::held(claim, &seen)]);
        assert_eq!(told(&deployment), Some((true, "a sibling".into())));
        deployment.annotations_mut().clear();
        assert_eq!(told(&deployment), Some((false, String::new())));
    }

    #[test]
    fn an_approval_does_not_outlive_its_occasion() {
        let mut deployment = BundleDeployment::default();
        let claim = vec![ObjectRef { kind: "PersistentVolumeClaim".into(), name: "data".into(), ..Default::default() }];
        let approval = deployment.approval_of(claim.clone());
        deployment.annotations_mut().insert(labels::APPROVAL.into(), approval);
        assert_eq!(deployment.approved(), claim);

        let mut next = deployment.clone();
        next.spec.deployment_id = "next".into();
        assert_eq!(next.approved(), []);
        order(&mut deployment, "1");
        assert_eq!(deployment.approved(), []);
    }
}
