//! Runs the work that the index calls for: one pass at a time for each object, retried with a capped back-off.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::hub::Hub;
use crate::id::{Id, Kind};
use crate::{Error, work};

/// Passes at once for each kind, so that unreachable remotes or clusters cannot starve the bundles.
const PASSES: usize = 64;
/// After this many failures in a row, what looks like a race is reported like any other error.
const RACES: u32 = 4;
/// No timer is set further ahead than this.
const HORIZON: Duration = Duration::from_secs(24 * 3600);

/// A pass's result: when to look again though nothing changes.
pub(crate) type Pass = Result<Option<Duration>, Error>;

/// How long to wait after this many failures in a row.
pub(crate) fn back_off(failures: u32) -> Duration {
    Duration::from_millis(125 << failures.min(8)).min(Duration::from_secs(30))
}

pub(crate) async fn run(hub: Arc<Hub>) {
    let mut queue = Queue::default();
    let mut tasks = JoinSet::new();
    let mut running = HashMap::new();
    loop {
        hub.with(|index| std::mem::take(&mut index.due)).into_iter().for_each(|id| queue.push(id));
        while let Some(id) = queue.pop(Instant::now()) {
            running.insert(tasks.spawn(work::pass(hub.clone(), id.clone())).id(), id);
        }
        let finished = tokio::select! {
            () = hub.work_is_due.notified() => continue,
            () = tokio::time::sleep_until(queue.next_timer()) => continue,
            Some(finished) = tasks.join_next_with_id() => finished,
        };
        let (task, pass) = finished.unwrap_or_else(|error| (error.id(), Err(Error::Task(error))));
        let Some(id) = running.remove(&task) else { continue };
        match &pass {
            Err(error) if queue.is_passing(&id, error) => tracing::debug!(object = %id, "{error}"),
            Err(error) => tracing::warn!(object = %id, "{error}"),
            Ok(_) => {}
        }
        queue.finish(id, &pass, Instant::now());
    }
}

#[derive(Default)]
struct Queue {
    jobs: HashMap<Id, Job>,
    lanes: BTreeMap<Kind, Lane>,
    timers: BTreeSet<(Instant, Id)>,
}

#[derive(Default)]
struct Lane {
    ready: VecDeque<Id>,
    running: usize,
}

struct Job {
    state: State,
    failures: u32,
}

#[derive(Clone, Copy)]
enum State {
    Sleeping(Instant),
    Ready,
    Running { again: bool },
}

impl Queue {
    /// News cuts the wait short and starts the back-off again, so that a fix does not wait for what it fixes.
    fn push(&mut self, id: Id) {
        if let Some(job) = self.jobs.get_mut(&id) {
            job.failures = job.failures.min(1);
        }
        self.wake(id);
    }

    fn wake(&mut self, id: Id) {
        let job = self.jobs.entry(id.clone()).or_insert(Job { state: State::Sleeping(Instant::now()), failures: 0 });
        match job.state {
            State::Ready => {}
            State::Running { .. } => job.state = State::Running { again: true },
            State::Sleeping(until) => {
                job.state = State::Ready;
                self.timers.remove(&(until, id.clone()));
                self.lanes.entry(id.kind).or_default().ready.push_back(id);
            }
        }
    }

    fn pop(&mut self, now: Instant) -> Option<Id> {
        while let Some((_, id)) = self.timers.first().filter(|(until, _)| *until <= now) {
            self.wake(id.clone());
        }
        let lane = self.lanes.values_mut().find(|lane| lane.running < PASSES && !lane.ready.is_empty())?;
        let id = lane.ready.pop_front()?;
        lane.running += 1;
        self.jobs.get_mut(&id)?.state = State::Running { again: false };
        Some(id)
    }

    fn is_passing(&self, id: &Id, error: &Error) -> bool {
        error.is_race() && self.jobs.get(id).is_none_or(|job| job.failures < RACES)
    }

    fn finish(&mut self, id: Id, pass: &Pass, now: Instant) {
        let Some(job) = self.jobs.remove(&id) else { return };
        self.lanes.entry(id.kind).or_default().running -= 1;
        let failures = if pass.is_ok() { 0 } else { job.failures.saturating_add(1) };
        let wait = match (pass, job.state) {
            (Ok(_), State::Running { again: true }) => Some(Duration::ZERO),
            (Ok(wait), _) => *wait,
            // Even with news, as a failing pass may be the cause of its own.
            (Err(_), _) => Some(back_off(failures)),
        };
        if let Some(until) = wait.map(|wait| now + wait.min(HORIZON)) {
            self.timers.insert((until, id.clone()));
            self.jobs.insert(id, Job { state: State::Sleeping(until), failures });
        }
    }

    fn next_timer(&self) -> Instant {
        self.timers.first().map_or_else(|| Instant::now() + HORIZON, |(until, _)| *until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn news_during_a_pass_brings_exactly_one_more() {
        let (mut queue, id, now) = (Queue::default(), Kind::Bundle.named("a", "b"), Instant::now());
        queue.push(id.clone());
        assert_eq!(queue.pop(now), Some(id.clone()));
        queue.push(id.clone());
        queue.push(id.clone());
        assert_eq!(queue.pop(now), None);
        queue.finish(id.clone(), &Ok(None), now);
        assert_eq!(queue.pop(now), Some(id.clone()));
        queue.finish(id, &Ok(None), now);
        assert_eq!(queue.pop(now + HORIZON), None);
        assert!(queue.jobs.is_empty());
    }

    #[test]
    fn failures_wait_longer_up_to_a_cap_and_news_does_not() {
        let (mut queue, id, mut now) = (Queue::default(), Kind::Bundle.named("a", "b"), Instant::now());
        let mut waits = Vec::new();
        queue.push(id.clone());
        for _ in 0..10 {
            assert_eq!(queue.pop(now), Some(id.clone()));
            queue.finish(id.clone(), &Err(Error::Invalid(String::new())), now);
            assert_eq!(queue.pop(now), None);
            waits.push((queue.next_timer() - now).as_millis());
            now = queue.next_timer();
        }
        assert_eq!(waits, [250, 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000, 30000]);
        queue.push(id.clone());
        assert_eq!(queue.pop(Instant::now()), Some(id));
    }

    #[test]
    fn a_race_that_is_lost_every_time_is_reported() {
        let (mut queue, id, now) = (Queue::default(), Kind::Bundle.named("a", "b"), Instant::now());
        let missing = kube::core::Status { code: 404, ..Default::default() };
        let race = || Error::request("create it", kube::Error::Api(missing.clone().into()));
        queue.push(id.clone());
        let is_quiet = [(); 6].map(|()| {
            assert_eq!(queue.pop(now + HORIZON), Some(id.clone()));
            let is_quiet = queue.is_passing(&id, &race());
            queue.finish(id.clone(), &Err(race()), now);
            is_quiet
        });
        assert_eq!(is_quiet, [true, true, true, true, false, false]);
    }

    #[test]
    fn a_full_lane_does_not_block_another() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        (0..2 * PASSES).for_each(|number| queue.push(Kind::GitRepo.named("a", &number.to_string())));
        queue.push(Kind::Bundle.named("a", "b"));
        let started: Vec<_> = std::iter::from_fn(|| queue.pop(now)).map(|id| id.kind).collect();
        assert_eq!((started.len(), started.last()), (PASSES + 1, Some(&Kind::Bundle)));
    }
}
