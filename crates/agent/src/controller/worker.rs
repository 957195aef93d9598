//! Carries out the coordinator's actions for one BundleDeployment, and keeps its status true in between.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use api::{BundleDeployment, Condition, DeploymentStatus, labels};
use jiff::Timestamp;
use kube::ResourceExt;
use kubernetes::{ObjectKey, ObjectRef};
use release::{Progress, Release, ReleaseId, Run};
use status::{BundleStatus, Context, Tracker};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::inputs::Inputs;
use super::reconcile::{Memory, Reconciler};
use super::removed_api::RemovedApis;
use super::report::{self, Observed, Verdict};
use super::shared::{Shared, Ticket};
use super::{copies, permits, status_writer};
use crate::Error;
use crate::coordinator::{Action, Failure, Health, Objects, Outcome, State};
use crate::owner::is_anothers;
use crate::pipeline::release_id;

/// An attempt that takes less is not reported until it has ended, which saves a write for most.
const SLOW: Duration = Duration::from_secs(1);

type Latest = watch::Receiver<Arc<BundleDeployment>>;

/// Serves one BundleDeployment until `stop`.
pub(super) async fn run(shared: Arc<Shared>, latest: Latest, waker: Arc<Notify>, stop: CancellationToken) {
    let deployment = latest.borrow().clone();
    let (status, wanted) = watch::channel(deployment.status.clone());
    let writer = status_writer::keep_written(shared.hub.api(&shared.namespace), latest.clone(), wanted);
    let mut memory = Memory::default();
    memory.releases.extend(reported_release(&deployment.status));
    memory.equivalence = report::equivalence(&deployment.status);
    let observed = Observed { equivalence: memory.equivalence.clone(), ..Observed::default() };
    let notes = Notes { least_sequence: deployment.status.least_sequence(), ..Notes::default() };
    let worker = Worker {
        shared,
        ticket: Ticket::of(&deployment),
        reporter: StatusReporter { deployment, status, observed, notes },
        latest,
        stop,
        memory,
        ordered: Instant::now(),
        cluster_inputs: Inputs::default(),
        hub_inputs: Inputs::default(),
        tracker: None,
        error: None,
    };
    // The worker is never dropped midway: it must free its release's lock.
    tokio::select! {
        () = worker.serve(&waker) => {}
        Some(()) = writer => {}
    }
}

struct Worker {
    shared: Arc<Shared>,
    ticket: Ticket,
    reporter: StatusReporter,
    latest: Latest,
    stop: CancellationToken,
    memory: Memory,
    /// When the current goal arrived.
    ordered: Instant,
    cluster_inputs: Inputs,
    hub_inputs: Inputs,
    tracker: Option<Tracker>,
    /// That of the last attempt at this goal, if it counts as a failure.
    error: Option<Error>,
}

struct StatusReporter {
    /// As the current attempt, or the last one, took it.
    deployment: Arc<BundleDeployment>,
    status: watch::Sender<DeploymentStatus>,
    observed: Observed,
    notes: Notes,
}

/// What the hub decides by, beyond the deployment's state.
#[derive(Default)]
struct Notes {
    is_superseded: bool,
    least_sequence: Option<u64>,
}

impl Worker {
    async fn serve(mut self, waker: &Notify) {
        let stop = self.stop.clone();
        let mut removed_apis = RemovedApis::default();
        self.shared.invalidate(&self.ticket);
        while !stop.is_cancelled() {
            self.take_orders();
            let (state, _) = self.shared.advance(&self.ticket);
            let until = match state.action() {
                Action::Wait(until) => until,
                Action::Finish => None,
                Action::Render => {
                    // Boxed, so that a worker that waits takes no room for an attempt.
                    Box::pin(self.reconcile()).await;
                    continue;
                }
                // The cluster may have changed during the wait, so every attempt starts by reading it.
                Action::Apply(_) | Action::Remove => {
                    self.shared.invalidate(&self.ticket);
                    continue;
                }
            };
            self.report(&state);
            tokio::select! {
                () = stop.cancelled() => {}
                () = sleep_until(until.unwrap_or_else(Instant::now)), if until.is_some() => {}
                Ok(()) = self.latest.changed() => {}
                () = waker.notified() => {}
                Some(status) = next(self.tracker.as_mut()) => {
                    if self.reporter.observed.may_have_freed_objects(&status) {
                        self.shared.invalidate(&self.ticket);
                    }
                    self.reporter.observed.status = Some(status);
                    self.tell_objects();
                }
                () = self.cluster_inputs.changed() => self.shared.invalidate(&self.ticket),
                () = self.hub_inputs.changed() => self.shared.invalidate(&self.ticket),
                () = removed_apis.found(self.shared.destination.cluster(), self.reporter.observed.status.as_ref()) => {
                    self.shared.invalidate(&self.ticket);
                }
            }
        }
    }

    /// Takes the BundleDeployment as it is now, and says whether it asks for something else than before.
    fn take_orders(&mut self) -> bool {
        let latest = self.latest.borrow_and_update().clone();
        let previous = std::mem::replace(&mut self.reporter.deployment, latest.clone());
        if previous.occasion() != latest.occasion() {
            (self.ticket, self.ordered, self.error) = (Ticket::of(&latest), Instant::now(), None);
            if self.reporter.status.borrow().conditions.failing(Condition::DEPLOYED).is_some() {
                self.reporter.report(&Verdict::in_progress(&latest, None));
            }
        }
        let is_news = orders_differ(&previous, &latest);
        if is_news {
            self.shared.invalidate(&self.ticket);
        }
        is_news
    }

    /// Makes one attempt, and looks at what it left.
    async fn reconcile(&mut self) {
        let (stop, due) = (self.stop.clone(), Instant::now());
        let owner = permits::owner(&self.reporter.deployment, self.error.as_ref());
        let Some(_permit) = stop.run_until_cancelled(self.shared.permits.acquire(&owner)).await else { return };
        if self.take_orders() {
            return;
        }
        stop.run_until_cancelled(self.refresh_inputs()).await;
        let Some(mut result) = owner.scope(Box::pin(self.attempt(due))).await else {
            return self.shared.invalidate(&self.ticket);
        };
        if !result.as_ref().is_err_and(Error::is_unreachable) {
            let Some(looked) = stop.run_until_cancelled(self.look()).await else { return };
            result = result.and(looked);
        }
        self.error = result.err().filter(|error| {
            self.shared.record(&self.ticket, Outcome::Failed(Failure::of(error)));
            self.shared.ask(|coordinator| coordinator.has_failed(&self.ticket.id))
        });
        self.error.iter().for_each(|error| tracing::warn!(%error, "not deployed"));
    }

    async fn refresh_inputs(&mut self) {
        let deployment = &self.reporter.deployment;
        let (mut in_cluster, mut on_hub) = (Vec::new(), Vec::new());
        if deployment.removal().is_none() {
            let options = &deployment.spec.options;
            in_cluster.extend(
                bundle::values_from(options)
                    .into_iter()
                    .map(|it| ObjectRef::new("v1", it.kind, &it.namespace, &it.name)),
            );
            in_cluster.extend(copies::places(&options.downstream_resources, options.release_namespace()));
            on_hub.extend(copies::places(&options.downstream_resources, deployment.label(labels::BUNDLE_NAMESPACE)));
        }
        tokio::join!(
            self.cluster_inputs.refresh(&self.shared.cluster_inputs, in_cluster),
            self.hub_inputs.refresh(&self.shared.hub_inputs, on_hub)
        );
    }

    /// Gives nothing if a newer goal, or the end, cut the attempt short. A retry leaves the last error on show.
    async fn attempt(&mut self, due: Instant) -> Option<Result<(), Error>> {
        let (cancel, StatusReporter { deployment, status, observed, .. }) = (self.stop.child_token(), &self.reporter);
        let (occasion, synced) = (deployment.occasion(), status.borrow().sync_generation.unwrap_or_default());
        let is_news = self.error.is_none() && status.borrow().applied_deployment_id != occasion;
        let (progress, mut steps) = watch::channel(None);
        steps.mark_changed();
        let run = Run {
            force: deployment.spec.options.force_sync_generation != synced,
            cancel: cancel.clone(),
            progress: Some(Arc::new(move |step| _ = describe(step).map(|step| progress.send(Some(step))))),
            ..Run::default()
        };
        let reconciler = Reconciler {
            shared: &self.shared,
            ticket: &self.ticket,
            deployment,
            memory: &mut self.memory,
            ordered: self.ordered,
            due: due.into_std(),
            originals: &self.hub_inputs.seen,
            holds_objects: !observed.held.is_empty(),
            taken: taken_objects(observed),
            run,
        };
        let mut reconciling = pin!(reconciler.reconcile());
        loop {
            let slow_step = async {
                sleep(SLOW).await;
                steps.changed().await.map(|()| steps.borrow().clone())
            };
            tokio::select! {
                result = &mut reconciling => return (!cancel.is_cancelled()).then_some(result),
                Ok(()) = self.latest.changed() => {
                    if self.latest.borrow().occasion() != occasion {
                        cancel.cancel();
                    }
                }
                Ok(step) = slow_step, if is_news && !cancel.is_cancelled() => {
                    self.reporter.report(&Verdict::in_progress(deployment, step));
                }
            }
        }
    }

    /// Reads what the bundle's releases hold, and starts tracking its objects anew.
    async fn look(&mut self) -> Result<(), Error> {
        let (destination, deployment) = (&self.shared.destination, &self.reporter.deployment);
        let mut observed = Observed { equivalence: self.memory.equivalence.clone(), ..Observed::default() };
        observed.disposals.objects.extend(self.memory.disposals.clone());
        let (name, written, mut tracked) = (deployment.name_any(), self.memory.written.take(), None);
        let (current, owner) = (release_id(&name, &deployment.spec.options), deployment.owner());
        let stamp_of = |id: &ReleaseId| written.as_ref().filter(|(written, _)| written == id).map(|(_, stamp)| stamp);
        for id in &self.memory.releases {
            let release = match stamp_of(id) {
                Some(stamp) => Release::open_after(destination.cluster(), id.clone(), stamp).await?,
                None => Release::open(destination.cluster(), id.clone()).await?,
            };
            if Context::of(&release).is_some_and(|it| it.bundle == name && !is_anothers(&it, owner.as_ref())) {
                observed.held.extend(release.lingering());
                let is_running = release.head().is_some_and(|head| head.status != release::Status::Uninstalled);
                // What a removed bundle has left is watched until it is gone.
                if (is_running || deployment.removal().is_some()) && (tracked.is_none() || *id == current) {
                    tracked = Some(release);
                }
            }
        }
        let mut tracker = None;
        if let Some(release) = tracked {
            let tracking = destination.observer().track_after(&release, stamp_of(release.id()));
            observed.status = Some(tracker.insert(tracking.await?).next().await);
        }
        (self.tracker, self.reporter.observed) = (tracker, observed);
        self.tell_objects();
        Ok(())
    }

    fn tell_objects(&self) {
        let (Ticket { id, goal }, observed) = (&self.ticket, &self.reporter.observed);
        let have_drifted = observed.status.as_ref().is_some_and(BundleStatus::needs_repair);
        let are_taken = !taken_objects(observed).is_empty();
        let objects =
            Objects { have_drifted, are_taken, held: observed.held.iter().map(|held| held.key.clone()).collect() };
        self.shared.update(|coordinator| coordinator.observe(id, goal, objects));
    }

    fn is_leaving(&self) -> bool {
        self.reporter.deployment.annotations().contains_key(labels::HELD_REMOVAL)
    }

    /// Tells the hub, and the bundles that depend on this one.
    fn report(&mut self, state: &State) {
        self.reporter.notes = Notes {
            is_superseded: self.is_leaving() && self.shared.ask(|it| it.is_superseded(&self.ticket.id)),
            least_sequence: if let Some(Error::OutdatedOrder { least }) = self.error { Some(least) } else { None },
        };
        let StatusReporter { deployment, observed, status, .. } = &self.reporter;
        let Some(verdict) = Verdict::of(state, deployment, self.error.as_ref(), observed) else { return };
        self.reporter.report(&verdict);
        let state = match deployment.state_with(&status.borrow()) {
            // A hot fix is what a freeze is for, and must not hold up the bundles that depend on this one.
            api::State::Modified if deployment.rollout().freeze.is_some() => api::State::Ready,
            state => state,
        };
        let health = Health { state, has_failed: false };
        self.shared.update(|coordinator| coordinator.set_health(&self.ticket.id, &self.ticket.goal, health));
    }
}

impl StatusReporter {
    /// Has the status written if it changed.
    fn report(&self, verdict: &Verdict) {
        let now = Timestamp::now();
        let mut next = report::status(&self.deployment, &self.status.borrow(), verdict, &self.observed, now);
        let superseded = self.notes.is_superseded.then(|| "other bundles want all of its objects".to_owned());
        let outdated = self.notes.least_sequence.map(|least| least.to_string());
        for (kind, message) in [(Condition::SUPERSEDED, superseded), (Condition::OUTDATED, outdated)] {
            match message {
                Some(message) => next.conditions.set(kind, true, "", &message, now),
                None => next.conditions.remove(kind),
            }
        }
        self.status.send_if_modified(|status| std::mem::replace(status, next) != *status);
    }
}

fn taken_objects(observed: &Observed) -> Vec<(ObjectKey, ReleaseId)> {
    let objects = observed.status.iter().flat_map(|status| &status.objects);
    objects.filter_map(|it| Some((it.object.key(), it.taken_by.clone()?))).collect()
}

/// Whether the hub now asks for something else. What is only staged is not asked for yet.
fn orders_differ(old: &BundleDeployment, new: &BundleDeployment) -> bool {
    let (was, is) = (&old.spec, &new.spec);
    let is_noted_otherwise = |key| labels::annotation(&old.metadata, key) != labels::annotation(&new.metadata, key);
    old.occasion() != new.occasion()
        || [labels::OWNER, labels::SEQUENCE, labels::REMOVAL_APPROVAL].into_iter().any(is_noted_otherwise)
        || old.approved() != new.approved()
        || (&was.options, &was.values_hash, &was.depends_on) != (&is.options, &is.values_hash, &is.depends_on)
        || (was.paused, was.off_schedule) != (is.paused, is.off_schedule)
}

fn describe(step: Progress) -> Option<String> {
    match step {
        Progress::Hook { key, event } => Some(format!("running {event} hook {key}")),
        Progress::Waiting(what) => Some(what),
        Progress::Planned { .. } | Progress::Changed(_) => None,
    }
}

async fn next(tracker: Option<&mut Tracker>) -> Option<BundleStatus> {
    Some(tracker?.next().await)
}

/// The release in a status, where it is written `namespace/name:revision`.
fn reported_release(status: &DeploymentStatus) -> Option<ReleaseId> {
    let (namespace, rest) = status.release.split_once('/')?;
    Some(ReleaseId { namespace: namespace.into(), name: rest.split(':').next()?.into() })
}
