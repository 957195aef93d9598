//! Pauses that grow, up to a deadline.

use std::time::Duration;

use tokio::time::{Instant, sleep};

pub(crate) struct Backoff {
    next: Duration,
    deadline: Instant,
}

const FIRST: Duration = Duration::from_millis(25);
const LONGEST: Duration = Duration::from_secs(1);

impl Backoff {
    pub(crate) fn within(limit: Duration) -> Self {
        Self { next: FIRST, deadline: Instant::now() + limit }
    }

    /// Pauses, and says whether there is time for another attempt.
    pub(crate) async fn again(&mut self) -> bool {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return false;
        }
        // Jitter parts two deployers that collided.
        sleep(self.next.mul_f64(rand::random_range(0.75..1.25)).min(left)).await;
        self.next = (self.next * 2).min(LONGEST);
        true
    }
}
