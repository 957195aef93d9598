//! One bundle of a run: its actions, and what the user is told of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use kubernetes::Backoff;
use release::{Claims, Release, ReleaseId, Run};
use status::{BundleStatus, HeldObject};
use tokio::sync::{OnceCell, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use crate::coordinator::{self, Action, Apply, Failure, Health, Hold, Id, State};
use crate::owner::refuse_if_managed;
use crate::pipeline::Decision;
use crate::repository::journal::{Deadline, Journal, is_write};
use crate::repository::members::Member;
use crate::repository::survey::id_of;
use crate::repository::{DeployOptions, Ending, Outcome, wait};
use crate::{Destination, Error, Installed};

pub(super) struct Shared<'a> {
    pub(super) destination: &'a Destination,
    pub(super) deadline: &'a Deadline,
    pub(super) force: bool,
    pub(super) waits: bool,
    pub(super) permits: Semaphore,
    /// With those of releases outside the run, which are read before the first removal.
    pub(super) all_claims: OnceCell<Claims>,
}

pub(in crate::repository) struct Job<'a> {
    pub(super) id: Id,
    pub(super) state: State,
    work: Work<'a>,
    release: ReleaseId,
    journal: Arc<Journal>,
    /// The last render, until it is applied.
    decision: Option<Box<Decision>>,
    error: Option<Error>,
    /// A new revision has been written, which `--force` asks for only once.
    has_revision: bool,
    /// It has been applied once more since it became ready, to delete what its old pods used.
    has_swept: bool,
    tracker: Option<AbortOnDropHandle<()>>,
    /// Counts its actions, so that sender from before the last one can be told.
    generation: u32,
    status: Option<BundleStatus>,
}

#[derive(Clone, Copy)]
enum Work<'a> {
    Deploy(&'a Member),
    Remove(&'a Installed),
    Follow,
}

/// The end of an action.
pub(super) enum Done {
    Rendered(coordinator::Outcome, Result<Option<Box<Decision>>, Error>),
    Applied { result: Result<(), Error>, has_revision: bool, prune: bool },
    Removed(Result<coordinator::Outcome, Error>),
}

/// What a tracker has seen.
pub(super) struct HealthUpdate {
    pub(super) id: Id,
    generation: u32,
    status: Result<BundleStatus, Error>,
}

impl<'a> Job<'a> {
    pub(in crate::repository) fn deploy(
        member: &'a Member,
        first: Result<Decision, Error>,
        options: &DeployOptions,
    ) -> Self {
        let mut job = Self::new(member.id(), Work::Deploy(member), member.desired.release_id(), options);
        job.journal.expect_warnings(&member.scan_warnings);
        job.journal.warn(&member.warnings);
        job.keep(first.map(|it| Some(it.into())));
        job
    }

    pub(in crate::repository) fn remove(installed: &'a Installed, options: &DeployOptions) -> Self {
        Self::new(id_of(installed), Work::Remove(installed), installed.id().clone(), options)
    }

    pub(in crate::repository) fn follow(installed: &Installed, options: &DeployOptions) -> Self {
        Self::new(id_of(installed), Work::Follow, installed.id().clone(), options)
    }

    fn new(id: Id, work: Work<'a>, release: ReleaseId, options: &DeployOptions) -> Self {
        let (journal, state) = (Journal::new(&id.name, options), State::Stale);
        let (decision, error, has_revision, has_swept, tracker, generation, status) = Default::default();
        Self {
            id,
            state,
            work,
            release,
            journal,
            decision,
            error,
            has_revision,
            has_swept,
            tracker,
            generation,
            status,
        }
    }

    pub(super) fn is_busy_or_abandoned(&self) -> bool {
        matches!(self.state, State::Busy | State::Abandoned(_))
    }

    /// Whether nothing more will happen to it, unless something happens to another bundle.
    pub(super) fn is_at_rest(&self) -> bool {
        matches!(self.state, State::Applied { .. } | State::Removed { .. } | State::Paused | State::Abandoned(_))
    }

    /// The bundle whose objects it waits for, which may be itself.
    pub(super) fn awaited(&self) -> Option<&Id> {
        match &self.state {
            State::Starting => Some(&self.id),
            State::AwaitingDependency { hold: Hold::Dependency { id, .. }, .. } => Some(id),
            _ => None,
        }
    }

    /// Says whether the state is new.
    pub(super) fn enter(&mut self, state: State) -> bool {
        if std::mem::replace(&mut self.state, state) == self.state {
            return false;
        }
        if !matches!(self.state, State::Rendered(_)) {
            self.decision = None;
        }
        match (&self.state, &self.error) {
            (State::Failed { .. } | State::AwaitingHandover { .. }, Some(error)) => {
                self.journal.doing(&format!("trying again: {error}"));
            }
            _ if self.is_at_rest() => self.journal.idle(),
            _ => {}
        }
        true
    }

    pub(super) fn start<'s>(&mut self, action: Action, run: Run, shared: &'s Shared) -> LocalBoxFuture<'s, Done>
    where
        'a: 's,
    {
        (self.state, self.tracker, self.status, self.generation) = (State::Busy, None, None, self.generation + 1);
        let (journal, force) = (self.journal.clone(), shared.force && !self.has_revision);
        let (work, decision) = (self.work, self.decision.take());
        let acting = async move {
            let _permit = shared.permits.acquire().await;
            match (work, action, decision) {
                (Work::Deploy(member), Action::Apply(how), Some(decision)) => {
                    apply(member, *decision, how, run, &journal, shared).await
                }
                (Work::Deploy(member), ..) => {
                    let decision = shared.deadline.read(member.decide(shared.destination, force)).await;
                    Done::Rendered(member.outcome(&decision), decision.map(|it| Some(it.into())))
                }
                (Work::Remove(installed), Action::Remove, _) => {
                    Done::Removed(remove(installed, run, &journal, shared).await)
                }
                (Work::Remove(_) | Work::Follow, ..) => Done::Rendered(
                    coordinator::Outcome::Rendered { claims: Some(Vec::new()), is_deployed: false },
                    Ok(None),
                ),
            }
        };
        acting.boxed_local()
    }

    pub(super) fn finish(&mut self, done: Done) -> coordinator::Outcome {
        let (outcome, result, state) = match done {
            Done::Rendered(outcome, result) => (outcome, result, State::Stale),
            Done::Applied { result, has_revision, prune } => {
                self.has_revision |= has_revision;
                let has_dropped = !prune && self.journal.has(|action| *action == release::Action::Postponed);
                let state = State::Applied { pruning: None, due: None };
                (coordinator::Outcome::Applied { has_dropped }, result.map(|()| None), state)
            }
            Done::Removed(Ok(outcome)) => (outcome, Ok(None), State::Removed { due: None }),
            Done::Removed(Err(error)) => (coordinator::Outcome::Removed, Err(error), State::Stale),
        };
        // This stands only if the run stops here. Otherwise the coordinator has the next word.
        self.state = if result.is_ok() { state } else { State::Stale };
        self.journal.idle();
        self.keep(result);
        self.error.as_ref().map_or(outcome, |error| coordinator::Outcome::Failed(Failure::of(error)))
    }

    fn keep(&mut self, result: Result<Option<Box<Decision>>, Error>) {
        (self.decision, self.error) = result.map_or_else(|error| (None, Some(error)), |decision| (decision, None));
    }

    /// Starts following its objects, once it has been applied. Gives what keeps them from being ready.
    pub(super) fn track(
        &mut self,
        destination: &Destination,
        sender: &mpsc::UnboundedSender<HealthUpdate>,
    ) -> Option<String> {
        if self.tracker.is_none() && matches!(self.state, State::Starting | State::Applied { .. } | State::Paused) {
            let (destination, release, sender) = (destination.clone(), self.release.clone(), sender.clone());
            let (id, generation) = (self.id.clone(), self.generation);
            let tell = move |status| sender.send(HealthUpdate { id: id.clone(), generation, status }).is_ok();
            self.tracker = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                let tracking =
                    async { destination.observer().track(&Release::open(destination.cluster(), release).await?).await };
                match tracking.await {
                    Ok(mut tracker) => while tell(Ok(tracker.next().await)) {},
                    Err(error) => _ = tell(Err(error.into())),
                }
            })));
        }
        self.status.as_ref().map(|status| status.message.clone())
    }

    pub(super) fn on_health_update(&mut self, sender: HealthUpdate) -> Option<Health> {
        match Some(sender.status).filter(|_| sender.generation == self.generation)? {
            Ok(status) => {
                let status = self.status.insert(status);
                Some(Health { state: status.state, has_failed: status.has_failed() })
            }
            Err(error) => {
                self.error = Some(error);
                Some(Health { state: api::State::Pending, has_failed: true })
            }
        }
    }

    /// Says once that its rollout is over, if some dropped objects were waiting for that.
    pub(super) fn is_due_for_a_sweep(&mut self) -> bool {
        let is_due = self.status.as_ref().is_some_and(|status| status.state.is_ready())
            && matches!(self.work, Work::Deploy(_))
            && self.journal.has(|action| matches!(action, release::Action::Waiting(_)));
        is_due && !std::mem::replace(&mut self.has_swept, true)
    }

    pub(super) fn tell_wait(&self, on: &Id, cause: Option<&str>) {
        let waiting = if *on == self.id { "waiting".into() } else { format!("waiting for bundle {}", on.name) };
        match cause {
            Some(cause) => self.journal.doing(&format!("{waiting}: {cause}")),
            None if *on == self.id => {}
            None => self.journal.doing(&waiting),
        }
    }

    /// Why its objects are not ready, at the end of the run.
    fn unready(&self, deadline: &Deadline) -> Error {
        match &self.status {
            Some(status) if status.has_failed() => Error::NotReady(status.message.clone()),
            status => {
                deadline.or(status.as_ref().map_or(Error::TimedOut, |it| Error::NotReadyInTime(it.message.clone())))
            }
        }
    }

    /// The error of a bundle that another has kept from being deployed or removed.
    pub(super) fn hold_error(&self, jobs: &BTreeMap<Id, Self>, deadline: &Deadline) -> Option<Error> {
        let (State::AwaitingDependency { hold, .. } | State::AwaitingRemoval(hold) | State::Abandoned(Some(hold))) =
            &self.state
        else {
            return None;
        };
        Some(Error::Dependency(match hold {
            Hold::Dependency { id, .. } => {
                match jobs.get(id).filter(|job| job.status.is_some()).map(|job| job.unready(deadline)) {
                    Some(error @ (Error::NotReady(_) | Error::NotReadyInTime(_))) => {
                        format!("bundle {}: {error}", id.name)
                    }
                    Some(error) => return Some(error),
                    None => return Some(deadline.or(Error::Dependency(format!("bundle {} failed", id.name)))),
                }
            }
            // Without its operator, a dependent's finalizers might never be cleared.
            Hold::Dependent(id) => format!("bundle {} needs it, and is still there", id.name),
            Hold::DependencyRemoved(id) => format!("bundle {} has left the repository", id.name),
            Hold::NoDependency(dependency) => coordinator::absence(dependency),
            Hold::Cycle(names) => return Some(Error::Cycle(names.clone())),
            Hold::Commit | Hold::Incomplete(_) | Hold::Unrendered(_) | Hold::Unapplied(_) => return None,
        }))
    }

    /// `None` if there is nothing to tell of it.
    pub(super) async fn close(mut self, hold_error: Option<Error>, shared: &Shared<'_>) -> Option<Outcome> {
        let (deadline, has_failed) = (shared.deadline, self.status.as_ref().is_some_and(BundleStatus::has_failed));
        let ending = match (self.work, hold_error.or(self.error.take()), &self.state) {
            (Work::Follow, ..) => return None,
            (_, Some(error), State::Failed { .. } | State::AwaitingHandover { .. }) => Err(deadline.or(error)),
            (_, Some(error), _) => {
                Err(wait::with_cause(shared.destination, &self.release, deadline.explain(error)).await)
            }
            (_, None, State::Removed { .. }) => Ok(Ending::Removed),
            (Work::Remove(installed), None, _) if installed.is_removed() => return None,
            (Work::Remove(_), None, _) => Ok(Ending::Spared),
            (Work::Deploy(member), None, _) if member.paused => Ok(Ending::Paused),
            (_, None, State::Applied { .. }) if !(shared.waits && (has_failed || self.status.is_none())) => {
                Ok(if self.has_revision || self.journal.has(is_write) { Ending::Deployed } else { Ending::Unchanged })
            }
            (_, None, _) => Err(self.unready(deadline)),
        };
        Some(self.journal.close(Some(self.release), ending))
    }
}

async fn apply(
    member: &Member,
    decision: Decision,
    how: Apply,
    run: Run,
    journal: &Arc<Journal>,
    shared: &Shared<'_>,
) -> Done {
    let mut has_revision = false;
    let applying = async {
        if !shared.force {
            shared.deadline.read(refuse_if_managed(shared.destination, &decision.release)).await?;
        }
        journal.expect_held(&decision.release);
        journal.warn(&decision.warnings);
        if decision.revision.is_some() {
            journal.doing(&format!("applying revision {}", decision.release.next_revision()));
        }
        let is_owed = !decision.is_deployed();
        let run = journal.follow(Run { force: shared.force, postpone_deletes: !how.prune, ..member.noted_in(run) });
        let result = member.desired.apply(shared.destination, decision, &run).await;
        let was_refused =
            matches!(result, Err(Error::Release(release::Error::Refused(_) | release::Error::Busy { .. })));
        has_revision = is_owed && !was_refused;
        result.map(|report| journal.file(report))
    };
    Done::Applied { result: applying.await, has_revision, prune: how.prune }
}

/// Goes on until the objects are gone, or the run's time is up.
async fn remove(
    installed: &Installed,
    run: Run,
    journal: &Arc<Journal>,
    shared: &Shared<'_>,
) -> Result<coordinator::Outcome, Error> {
    let read_all = async || Ok(Installed::minding_all(shared.destination, run.clone()).await?.claims);
    let claims = shared.deadline.read(shared.all_claims.get_or_try_init(read_all)).await?.clone();
    journal.expect_held(&installed.release);
    if !installed.is_removed() {
        journal.doing("removing");
    }
    let run = journal.follow(Run { claims, ..run });
    let mut backoff = Backoff::default();
    loop {
        let removed = installed.operate(shared.destination, async |release| release.remove(&run).await).await;
        let removed = match removed {
            Err(error) if !matches!(error, Error::Release(release::Error::Cancelled)) => return Err(error),
            removed => removed.map(|report| journal.file(report)),
        };
        let release = installed.open(shared.destination).await?;
        let awaited = release.lingering().into_iter().filter(|it| it.hold.is_none() && release.is_being_removed());
        // The others wait for one that is terminating.
        let Some(first) =
            awaited.map(|it| HeldObject::from(&it)).max_by_key(|it| it.hold.state == api::HoldState::Terminating)
        else {
            removed?;
            // The release's own namespace takes the record along.
            return match journal.find(|it| matches!(it, release::Action::Terminating(_)) && release.head().is_none()) {
                Some(change) => Err(Error::StillThere(format!("{}: {}", change.key, change.action))),
                None => Ok(coordinator::Outcome::of_removal(&release.lingering())),
            };
        };
        journal.doing(&first.sentence());
        let timeout = || shared.deadline.or(Error::StillThere(first.sentence()));
        shared.deadline.pause(&mut backoff).await.ok_or_else(timeout)?;
    }
}
