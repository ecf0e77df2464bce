//! Stops calls to a backend that keeps failing, so that they fail at once and it can recover.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// In a row, with no answer between them.
const FAILURES_TO_OPEN: u32 = 10;
pub const PROBE_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Breaker {
    failures: AtomicU32,
    last_probe: Mutex<Option<Instant>>,
}

impl Breaker {
    pub fn is_open(&self) -> bool {
        self.failures.load(Relaxed) >= FAILURES_TO_OPEN
    }

    /// While it is open, one call now and then finds out whether the backend is back.
    pub fn admits(&self) -> bool {
        !self.is_open() || {
            let mut last_probe = self.last_probe.lock();
            let is_due = last_probe.is_none_or(|at| at.elapsed() >= PROBE_EVERY);
            if is_due {
                *last_probe = Some(Instant::now());
            }
            is_due
        }
    }

    pub fn note(&self, has_failed: bool) {
        if !has_failed {
            self.failures.store(0, Relaxed);
        } else if self.failures.fetch_add(1, Relaxed) + 1 == FAILURES_TO_OPEN {
            *self.last_probe.lock() = Some(Instant::now());
        }
    }
}
