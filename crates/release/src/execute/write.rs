//! Brings one object to its manifest: by apply if that can do it, else by a plain update, else by replacing it.

use std::borrow::Cow;
use std::time::Duration;

use serde_json::{Value, json};

use super::Executor;
use super::apply::ONLY_IF_ABSENT;
use crate::backoff::Backoff;
use crate::cluster::{ApiError, Commit, Dependents, Outcome};
use crate::compact::Compact;
use crate::kinds::{SERVICE, STATEFUL_SET, is_built_in};
use crate::object::{Fields, differ_in_content};
use crate::ownership::{Contests, overlay, server_changes};
use crate::plan::{Intent, Step};
use crate::record::Applied;
use crate::{Action, Change, Note, Problem};

/// How long an object that keeps changing under us, or whose CRD was only just written, is tried for.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Written {
    pub(super) change: Change,
    pub(super) applied: Option<Applied>,
    pub(super) contests: Contests,
    /// Its `resourceVersion` now, if it exists.
    pub(super) version: Option<String>,
}

/// What a write would come to.
pub(crate) struct Rehearsal {
    pub(crate) action: Action,
    pub(crate) result: Value,
    pub(crate) notes: Vec<Note>,
}

/// The way through for a change that apply refuses.
enum Detour {
    /// Write the whole object, which the server would store as given here.
    Update {
        body: Value,
        result: Value,
    },
    Replace(Dependents),
}

pub(super) fn applied(step: &Step, stored: &Value) -> Applied {
    Applied { digest: step.object.digest.clone(), accepted: server_changes(&step.decision.body.whole(), stored) }
}

fn outcome(problem: &Problem) -> Option<Outcome> {
    if let Problem::Api(error) = problem { Some(error.outcome()) } else { None }
}

impl<'a> Executor<'a> {
    /// Carries a step out. If the object turns out to have changed, it is read and decided on again.
    pub(super) async fn write(&self, planned: &Step<'a>) -> Result<Written, Problem> {
        let mut step = Cow::Borrowed(planned);
        let mut backoff = Backoff::within(PATIENCE);
        loop {
            let problem = match self.attempt(&step, &planned.live).await {
                Ok(Some(mut written)) => {
                    // The release's namespace is created ahead of its turn, to hold the record.
                    if matches!((&planned.intent, &written.change.action), (Intent::Create, Action::Changed)) {
                        written.change.action = Action::Created;
                    }
                    return Ok(written);
                }
                Ok(None) => None,
                Err(problem) => Some(problem),
            };
            if let Some(problem) = problem
                && !(self.may_pass(&step, &problem) && backoff.again().await)
            {
                return Err(problem);
            }
            let live = self.cluster.get(&step.object.address()?).await?;
            step = Cow::Owned(self.planner.step_from(step.object, live));
        }
    }

    fn may_pass(&self, step: &Step, problem: &Problem) -> bool {
        // A server takes a moment to serve a CRD that was just written, and another to use its new schema.
        let has_new_crd = || self.plan.steps.iter().any(|it| it.intent.writes() && it.object.defines(&step.object.key));
        match outcome(problem) {
            Some(Outcome::Stale) => true,
            Some(Outcome::NotFound) => step.live.exists() || has_new_crd(),
            _ => matches!(problem, Problem::Invalid(_)) && has_new_crd(),
        }
    }

    /// `None` when the object is to be read first. `before` is the object as it was ahead of the first attempt.
    async fn attempt(&self, step: &Step<'a>, before: &Compact) -> Result<Option<Written>, Problem> {
        let key = &step.object.key;
        let mut notes = step.decision.notes.clone();
        let (action, stored) = match &step.intent {
            Intent::Read => return Ok(None),
            Intent::Refuse(problem) => return Err(problem.clone()),
            Intent::CreateOnceGone => {
                return self.wait_until_gone(&step.object.address()?, step.live.outline()).await.map(|()| None);
            }
            Intent::Leave => (Action::Unchanged, None),
            Intent::Create => {
                (Action::Created, Some(self.create(step, &step.decision.body, Commit::Yes, &mut notes).await?))
            }
            Intent::Replace => {
                let dependents = self.check_replacement(step, HEADLESS).await?;
                (Action::Replaced, Some(self.replace(step, dependents, &mut notes).await?))
            }
            Intent::Update => {
                let stored = self.update(step, &mut notes).await?;
                let action = match stored["metadata"]["uid"] == step.live.outline()["metadata"]["uid"] {
                    false => Action::Replaced,
                    true if differ_in_content(&before.whole(), &stored) => Action::Changed,
                    true => Action::Unchanged,
                };
                (action, Some(stored))
            }
        };
        let mut applied = match &stored {
            Some(stored) => Some(applied(step, stored)),
            None => self.planner.state.inventory.get(key).and_then(|it| it.applied.clone()),
        };
        let version = stored.as_ref().unwrap_or(step.live.outline())["metadata"]["resourceVersion"].as_str();
        // Another release's CRD may yet gain the field, so its absence counts as drift, which the next repair mends.
        let has_foreign_schema =
            !is_built_in(&key.group) && !self.plan.steps.iter().any(|other| other.object.defines(key));
        if has_foreign_schema && notes.iter().any(|note| matches!(note, Note::Unknown(_))) {
            applied.iter_mut().for_each(|applied| applied.accepted.clear());
        }
        let change = Change { key: key.clone(), action, notes };
        Ok(Some(Written {
            change,
            applied,
            contests: step.decision.contests.clone(),
            version: version.map(Into::into),
        }))
    }

    async fn create(
        &self,
        step: &Step<'_>,
        body: &Compact,
        commit: Commit,
        notes: &mut Vec<Note>,
    ) -> Result<Value, Problem> {
        self.apply(step.object, body, ONLY_IF_ABSENT, commit, notes).await.map_err(|problem| match outcome(&problem) {
            Some(Outcome::InvalidFields) => Problem::Invalid(problem.to_string()),
            _ => problem,
        })
    }

    async fn update(&self, step: &Step<'a>, notes: &mut Vec<Note>) -> Result<Value, Problem> {
        let step = &*self.with_managers(step).await?;
        let refusal = match self.inherit_and_apply(step, notes).await {
            Err(Problem::Api(refusal)) if refusal.outcome() == Outcome::InvalidFields => refusal,
            result => return result,
        };
        // Inheriting has moved the object to a new version.
        let step = &self.read_again(step).await?;
        match self.detour(step, &refusal).await? {
            Detour::Replace(dependents) => self.replace(step, dependents, notes).await,
            Detour::Update { body, .. } => {
                let updated = self.cluster.update(&step.object.address()?, &body, Commit::Yes).await?;
                self.inherit_and_apply(&self.planner.step_from(step.object, Some(updated)), notes).await
            }
        }
    }

    /// The step for the object as it is now, if that is still an update.
    async fn read_again(&self, step: &Step<'a>) -> Result<Step<'a>, Problem> {
        let live = self.cluster.get(&step.object.address()?).await?;
        let step = self.planner.step_from(step.object, live);
        if matches!(step.intent, Intent::Update) { Ok(step) } else { Err(ApiError::changed_meanwhile().into()) }
    }

    /// An object with no `managedFields` shows no list keys. A dry run of an empty apply has the server work them out.
    async fn with_managers<'s>(&self, step: &'s Step<'a>) -> Result<Cow<'s, Step<'a>>, Problem> {
        if !step.live.outline().items("/metadata/managedFields").is_empty() {
            return Ok(Cow::Borrowed(step));
        }
        let (key, version) = (&step.object.key, &step.live.outline()["metadata"]["resourceVersion"]);
        let metadata = json!({ "name": key.name, "resourceVersion": version });
        let empty = json!({ "apiVersion": step.object.api_version(), "kind": key.kind, "metadata": metadata });
        let tracked = self.cluster.apply(&step.object.address()?, &empty, Commit::DryRun).await?;
        let mut live = step.live.to_value();
        live.put(&["metadata", "managedFields"], tracked["metadata"]["managedFields"].clone());
        Ok(Cow::Owned(self.planner.step_from(step.object, Some(live))))
    }

    async fn inherit_and_apply(&self, step: &Step<'_>, notes: &mut Vec<Note>) -> Result<Value, Problem> {
        let mut version = step.live.outline().text("/metadata/resourceVersion").to_owned();
        if let Some(managers) = &step.decision.managers {
            let operations = json!([
                { "op": "replace", "path": "/metadata/resourceVersion", "value": version },
                { "op": "add", "path": "/metadata/managedFields", "value": managers },
            ]);
            let patched = self.cluster.json_patch(&step.object.address()?, &operations, Commit::Yes).await?;
            version = patched.text("/metadata/resourceVersion").into();
        }
        self.apply(step.object, &step.decision.body, Some(&version), Commit::Yes, notes).await
    }

    /// The server words each refusal differently, so it is asked instead, with dry runs, what it would accept.
    async fn detour(&self, step: &Step<'_>, refusal: &ApiError) -> Result<Detour, Problem> {
        let body = self.overlaid(step);
        if body != *step.live.whole() {
            match self.cluster.update(&step.object.address()?, &body, Commit::DryRun).await {
                Ok(result) => return Ok(Detour::Update { body, result }),
                Err(error) if error.outcome() == Outcome::InvalidFields => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.check_replacement(step, &refusal.to_string()).await.map(Detour::Replace)
    }

    fn overlaid(&self, step: &Step<'_>) -> Value {
        overlay(&step.decision, self.planner.last_of(step.object).map(Compact::whole).as_deref(), &step.live.whole())
    }

    /// Nothing is deleted unless the server has said that it would create the successor.
    async fn check_replacement(&self, step: &Step<'_>, refusal: &str) -> Result<Dependents, Problem> {
        let mut successor = step.decision.successor_to(&step.live.whole());
        if step.object.key.type_name() == SERVICE {
            release_reservations(&mut successor, step.live.outline());
        }
        let replacement =
            self.planner.replacement(step).map_err(|advice| Problem::Immutable { refusal: refusal.into(), advice });
        match self.cluster.create(&step.object.address()?, &successor, Commit::DryRun).await {
            Err(error) if error.outcome() == Outcome::AlreadyExists => replacement,
            Err(error) if matches!(error.outcome(), Outcome::InvalidFields | Outcome::BadRequest) => {
                Err(Problem::Invalid(error.to_string()))
            }
            Err(error) => replacement.and(Err(error.into())),
            Ok(_) => Err(ApiError::changed_meanwhile().into()),
        }
    }

    async fn replace(&self, step: &Step<'_>, dependents: Dependents, notes: &mut Vec<Note>) -> Result<Value, Problem> {
        let at = step.object.address()?;
        self.cluster.delete(&at, step.live.outline(), dependents).await?;
        self.wait_until_gone(&at, step.live.outline()).await?;
        notes.extend(replacement_note(step));
        let successor = step.decision.successor_to(&step.live.whole());
        self.create(step, &successor.into(), Commit::Yes, notes).await
    }

    /// What the step would do, by dry runs alone.
    pub(crate) async fn rehearse(&self, step: &Step<'a>) -> Result<Rehearsal, Problem> {
        let (body, mut notes) = (&*step.decision.body, step.decision.notes.clone());
        let (action, result) = match &step.intent {
            Intent::Leave => (Action::Unchanged, step.live.to_value()),
            Intent::Refuse(problem) => return Err(problem.clone()),
            Intent::Read => {
                return Err(self
                    .cluster
                    .get(&step.object.address()?)
                    .await
                    .err()
                    .unwrap_or_else(ApiError::changed_meanwhile)
                    .into());
            }
            Intent::CreateOnceGone => (Action::Created, body.to_value()),
            Intent::Create => match self.create(step, body, Commit::DryRun, &mut notes).await {
                // Its namespace or its CRD is still to come.
                Err(problem) if outcome(&problem) == Some(Outcome::NotFound) => (Action::Created, body.to_value()),
                result => (Action::Created, result?),
            },
            Intent::Replace => {
                self.check_replacement(step, HEADLESS).await.map(|_| (Action::Replaced, body.to_value()))?
            }
            Intent::Update if step.decision.needs_managers => (Action::Changed, self.overlaid(step)),
            // With no version: an object whose status moves meanwhile must not escape the check.
            Intent::Update => match self.apply(step.object, body, None, Commit::DryRun, &mut notes).await {
                Err(Problem::Api(refusal)) if refusal.outcome() == Outcome::InvalidFields => {
                    match self.detour(&self.read_again(step).await?, &refusal).await? {
                        Detour::Update { result, .. } => (Action::Changed, result),
                        Detour::Replace(_) => (Action::Replaced, body.to_value()),
                    }
                }
                result => {
                    let mut result = result?;
                    step.decision.seized.iter().for_each(|path| path.remove(&mut result));
                    (Action::Changed, result)
                }
            },
        };
        notes.extend(replacement_note(step).filter(|_| action == Action::Replaced));
        Ok(Rehearsal { action, result, notes })
    }
}

const HEADLESS: &str = "a Service cannot stop being headless";

fn replacement_note(step: &Step) -> Option<Note> {
    let warning = "its pods and claims are kept, so claims that exist keep their old size and class";
    (step.object.key.type_name() == STATEFUL_SET).then(|| Note::Warning(warning.into()))
}

/// A Service's successor cannot be given what the live one has reserved, not even in a dry run.
fn release_reservations(successor: &mut Value, live: &Value) {
    for field in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
        if successor["spec"][field] == live["spec"][field] && live["spec"]["clusterIP"] != "None" {
            successor.discard("/spec", field);
        }
    }
    for port in successor.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten() {
        if live.items("/spec/ports").iter().any(|held| held["nodePort"] == port["nodePort"]) {
            port.discard("", "nodePort");
        }
    }
}
