//! How long a GitRepo's polls and scans take, for the metrics.

use std::time::Duration;

#[derive(Default)]
pub(crate) struct Timings {
    pub(crate) polls: Histogram,
    pub(crate) scans: Histogram,
}

#[derive(Default)]
pub(crate) struct Histogram {
    pub(crate) successes: u64,
    pub(crate) failures: u64,
    /// For each of [`Self::BOUNDS`], how many took no longer.
    pub(crate) within: [u64; Self::BOUNDS.len()],
    pub(crate) total: Duration,
    pub(crate) last: Duration,
}

impl Histogram {
    /// In seconds.
    pub(crate) const BOUNDS: [f64; 10] = [0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 60.0, 300.0];

    pub(crate) fn record(&mut self, took: Duration, succeeded: bool) {
        *if succeeded { &mut self.successes } else { &mut self.failures } += 1;
        for (count, bound) in self.within.iter_mut().zip(Self::BOUNDS) {
            *count += u64::from(took.as_secs_f64() <= bound);
        }
        (self.total, self.last) = (self.total + took, took);
    }
}
