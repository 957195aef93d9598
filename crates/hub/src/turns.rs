//! Keeps long uses of the index from following one another.
//!
//! Whoever waits for the index blocks a thread of the runtime. One plan for thousands of clusters after another would
//! therefore stop every task, and with them the renewal of the Leases.

use std::time::{Duration, Instant};

use work::{Owner, Pool};

/// A shorter turn needs no rest after it.
const SHORT: Duration = Duration::from_millis(5);

/// They are shared fairly between namespaces and sources.
pub(crate) struct Turns(Pool);

impl Default for Turns {
    fn default() -> Self {
        Self(Pool::new(1, 0))
    }
}

impl Turns {
    /// The next turn starts only after as long again as this one took.
    pub(crate) async fn take<T>(&self, blocking: impl FnOnce() -> T) -> T {
        let turn = self.0.acquire(&Owner::current(), 1).await;
        let started = Instant::now();
        let result = blocking();
        let took = started.elapsed();
        // The caller goes on at once, so that its plan is fresh when it is written.
        tokio::spawn(async move {
            if took >= SHORT {
                tokio::time::sleep(took).await;
            }
            drop(turn);
        });
        result
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn other_tasks_run_between_two_long_turns() {
        let (turns, renewals) = (Turns::default(), Cell::new(0));
        let renew = async {
            loop {
                tokio::time::sleep(Duration::from_millis(1)).await;
                renewals.set(renewals.get() + 1);
            }
        };
        let plan = || {
            std::thread::sleep(SHORT);
            renewals.get()
        };
        let plans = futures::future::join_all([(); 5].map(|()| turns.take(plan)));
        let seen = tokio::select! { biased; seen = renew => seen, seen = plans => seen };
        assert!(seen.is_sorted_by(|earlier, later| earlier < later), "{seen:?}");
    }
}
