//! Causes as they are shown, including those that lie in the bundle rather than in one of its objects.

use api::ObjectRef;
use health::{Cause, Explanation, Link};
use jiff::Timestamp;
use release::{FieldOwner, Note, settle_contest};
use serde::Serialize;

use super::model::{FieldStatus, Health, HeldObject, ObjectStatus, key_of};

pub(super) const APPLY_FAILED: &str = "ApplyFailed";
pub(super) const APPLYING: &str = "Applying";
pub(super) const REMOVING: &str = "Removing";
pub(super) const NOT_READY: &str = "ObjectNotReady";
const FIELDS_NAMED: usize = 3;

/// One cause of a bundle's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Diagnosis {
    /// The cause in one word.
    pub reason: String,
    /// The bundle's object that it concerns, if it concerns one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// The way from the bundle to the cause.
    pub chain: Vec<Link>,
    /// The cause.
    pub cause: String,
    /// What to do.
    pub advice: String,
}

impl Diagnosis {
    pub(super) fn new(reason: &str, cause: impl ToString, advice: impl ToString) -> Self {
        Self { reason: reason.into(), cause: cause.to_string(), advice: advice.to_string(), ..Self::default() }
    }

    pub(super) fn headline(&self) -> String {
        let cause = self.cause.split_whitespace().collect::<Vec<_>>().join(" ");
        self.object.as_ref().map_or_else(|| cause.clone(), |object| format!("{}: {cause}", key_of(object)))
    }

    fn about(self, object: &ObjectRef, finding: &str) -> Self {
        Self { object: Some(object.clone()), chain: vec![Link::new(key_of(object), finding)], ..self }
    }

    fn of_cause(cause: &Cause) -> Self {
        Self::new(cause.reason(), cause, cause.advice())
    }

    pub(super) fn explained(object: &ObjectRef, explanation: &Explanation) -> Self {
        Self { object: Some(object.clone()), chain: explanation.chain.clone(), ..Self::of_cause(&explanation.cause) }
    }

    /// An object of which no more is known than its own message.
    pub(super) fn unexplained(status: &ObjectStatus) -> Self {
        if status.health == Health::Unknown {
            let general =
                || Self::new("Unreadable", &status.message, "Check the API service or webhook behind its kind.");
            let refusal = Cause::of_refusal(&status.message).as_ref().map(Self::of_cause);
            return refusal.unwrap_or_else(general).about(&status.object, "cannot be read");
        }
        Self::new(NOT_READY, &status.message, "Look at it with kubectl describe.")
            .about(&status.object, &status.message)
    }

    /// What the deployer said of a revision that is not applied.
    pub(super) fn unapplied(reason: &str, message: &str) -> Self {
        // A hook's log may hold a Secret's value.
        let message = message.split("\nits log ends").next().unwrap_or_default();
        let refused = message.lines().find_map(|line| Some((line, Cause::of_refusal(line)?)));
        if let Some((line, cause)) = refused {
            return Self { chain: vec![Link::new("Apply", line.trim())], ..Self::of_cause(&cause) };
        }
        let advice = match reason {
            "WaitingForDependency" => "Run moorline why on that bundle. This one follows by itself once it is ready.",
            "RenderFailed" => "Correct the bundle in git. moorline lint finds most mistakes beforehand.",
            "ValuesUnavailable" => "Create the object that is named, or correct the reference to it.",
            "ContentUnavailable" => "Check that the hub is running. It rebuilds what is missing.",
            APPLYING | REMOVING => "Wait. If the deployer was stopped, the next run carries on from here.",
            _ => "Remove the cause. A hub then tries again by itself; otherwise run moorline deploy again.",
        };
        Self::new(reason, message, advice)
    }

    pub(super) fn offline(since: Option<Timestamp>, detail: &str) -> Self {
        let since = since.map_or("has not been seen yet".into(), |time| format!("has been offline since {time:.0}"));
        let advice = "Check the cluster's API server, the network and credentials that lead to it, and that the hub \
                      or agent which serves it is running.";
        Self::new("ClusterOffline", format!("the cluster {since}: {detail}"), advice)
    }

    pub(super) fn held(bundle: &str, held: &HeldObject) -> Self {
        let cause = format!("{} is no longer in git, and is held because {}", held.object, held.reason);
        Self::new("ObjectHeld", cause, format!("Run moorline approve {bundle} to delete it, or put it back in git."))
    }

    /// The ways in which an object differs from git, those that need a decision first.
    pub(super) fn of_changes(status: &ObjectStatus) -> Vec<Self> {
        const RESTORE: &str = "Deploy again, or force an update, to restore it; correctDrift.enabled does so at once.";
        let mut found: Vec<_> = status.contested.iter().map(|field| Self::contested(&status.object, field)).collect();
        match status.health {
            Health::Missing => {
                found.push(Self::new("Missing", "it is missing", RESTORE).about(&status.object, "missing"))
            }
            Health::NotOwned => {
                let advice = "Remove it from one of the two, or set helm.takeOwnership to take it.";
                found.push(Self::new("NotOwned", &status.message, advice).about(&status.object, "not this bundle's"));
            }
            _ if status.drifted.is_empty() => {}
            _ => {
                let named = status.drifted.iter().take(FIELDS_NAMED);
                let mut parts: Vec<_> = named.map(|field| Note::Drifted(field.clone().into()).to_string()).collect();
                let more = status.drifted.len().saturating_sub(FIELDS_NAMED);
                parts.extend((more > 0).then(|| format!("and {more} more")));
                let advice = format!("{RESTORE} To keep the change, commit it.");
                found.push(Self::new("Drifted", parts.join(", "), advice).about(&status.object, "differs from git"));
            }
        }
        found
    }

    fn contested(object: &ObjectRef, field: &FieldStatus) -> Self {
        let manager = field.manager.as_deref().unwrap_or("another writer");
        let lines = |owner| settle_contest(&key_of(object), &field.clone().into(), owner);
        let cause = format!("{} is contested: {manager} keeps taking it back, so it is no longer restored", field.path);
        let advice = format!(
            "To leave the field to {manager}, add to fleet.yaml:\n{}\nTo keep restoring it:\n{}",
            lines(FieldOwner::Cluster).trim_end(),
            lines(FieldOwner::Git).trim_end()
        );
        Self::new("FieldContested", cause, advice).about(object, "differs from git")
    }
}
