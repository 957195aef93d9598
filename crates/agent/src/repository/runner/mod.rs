//! Drives a [`Coordinator`] until nothing is left to do, or the run's time is up.
//!
//! One loop asks for the action of each bundle that may have one, and starts it, then waits for an action to end, for a change to objects
//! that something waits on, or for a retry to be due. An action that is under way at the deadline is cancelled and
//! awaited, so that it frees its release's lock.

mod job;

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{LocalBoxFuture, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use release::Run;
use tokio::sync::{OnceCell, Semaphore, mpsc};
use tokio::time::{Instant, sleep_until};

pub(super) use self::job::Job;
use self::job::{Done, HealthUpdate, Shared};
use super::journal::Deadline;
use super::survey::GOAL;
use super::{DeployOptions, Outcome};
use crate::Destination;
use crate::coordinator::{Action, Coordinator, Id};

/// How many bundles are rendered or applied at once.
const CONCURRENCY: usize = 16;

pub(super) struct Runner<'a> {
    shared: Shared<'a>,
    coordinator: Coordinator,
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        destination: &'a Destination,
        options: &DeployOptions,
        deadline: &'a Deadline,
        coordinator: Coordinator,
    ) -> Self {
        let (permits, all_claims) = (Semaphore::new(CONCURRENCY), OnceCell::new());
        Self {
            shared: Shared { destination, deadline, force: options.force, waits: options.wait, permits, all_claims },
            coordinator,
        }
    }

    /// The coordinator must know each job's bundle.
    pub(super) async fn run(self, jobs: Vec<Job<'a>>) -> Vec<Outcome> {
        let Self { shared, mut coordinator } = self;
        let mut jobs: BTreeMap<_, _> = jobs.into_iter().map(|job| (job.id.clone(), job)).collect();
        let mut running = FuturesUnordered::<LocalBoxFuture<(Id, Done)>>::new();
        let (sender, mut updates) = mpsc::unbounded_channel::<HealthUpdate>();
        let mut due: BTreeSet<_> = jobs.keys().cloned().collect();
        let (mut unfinished, mut timers) = (due.clone(), BTreeSet::<(Instant, Id)>::new());
        loop {
            let is_stopped = shared.deadline.stop.is_cancelled();
            // Advancing one bundle may wake others, as when it is given up.
            due.extend(coordinator.take_woken());
            while let Some(id) = due.pop_first().filter(|_| !is_stopped) {
                let Some(job) = jobs.get_mut(&id).filter(|job| !job.is_busy_or_abandoned()) else { continue };
                // Only in some states can its objects be tracked for those that wait for it.
                if job.enter(coordinator.advance(&id, GOAL, Instant::now())) {
                    coordinator.changed(&id);
                }
                match job.state.action() {
                    Action::Finish => {}
                    Action::Wait(until) => timers.extend(until.map(|until| (until, id.clone()))),
                    action => {
                        let (id, run) = (id.clone(), Run { claims: coordinator.claims(), ..shared.deadline.run() });
                        running.push(job.start(action, run, &shared).map(|done| (id, done)).boxed_local());
                    }
                }
                let _ = if job.is_at_rest() { unfinished.remove(&id) } else { unfinished.insert(id.clone()) };
                if let Some(awaited) = job.awaited().cloned() {
                    let cause = jobs.get_mut(&awaited).and_then(|job| job.track(shared.destination, &sender));
                    jobs.get(&id).into_iter().for_each(|job| job.tell_wait(&awaited, cause.as_deref()));
                }
                due.extend(coordinator.take_woken());
            }
            if running.is_empty() && (is_stopped || unfinished.is_empty()) {
                break;
            }
            let timer = timers.first().map(|(until, _)| *until);
            tokio::select! {
                Some((id, done)) = running.next() => {
                    let outcome = jobs.get_mut(&id).map(|job| job.finish(done));
                    outcome.into_iter().for_each(|outcome| coordinator.record(&id, GOAL, outcome, Instant::now()));
                    due.insert(id);
                }
                Some(update) = updates.recv() => {
                    let (id, job) = (update.id.clone(), jobs.get_mut(&update.id));
                    if let Some(health) = job.and_then(|job| job.on_health_update(update)) {
                        coordinator.set_health(&id, GOAL, health);
                    }
                    if jobs.get_mut(&id).is_some_and(Job::is_due_for_a_sweep) {
                        coordinator.invalidate(&id, GOAL);
                    }
                    // Those that wait for it show the cause, which may be new even if its state is not.
                    coordinator.changed(&id);
                    due.insert(id);
                }
                () = sleep_until(timer.unwrap_or_else(Instant::now)), if timer.is_some() => {
                    due.extend(timers.pop_first().map(|(_, id)| id));
                }
                () = shared.deadline.stop.cancelled(), if !is_stopped => {}
            }
        }
        let hold_errors: Vec<_> = jobs.values().map(|job| job.hold_error(&jobs, shared.deadline)).collect();
        let closing = jobs.into_values().zip(hold_errors).map(|(job, error)| job.close(error, &shared));
        join_all(closing).await.into_iter().flatten().collect()
    }
}
