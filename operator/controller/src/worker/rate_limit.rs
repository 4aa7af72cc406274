//! Limits on how often things are done.

use std::{sync::Mutex, time::Duration};

use tokio::time::{Instant, sleep_until};
use weir_config::ExponentialBackoff;

use crate::context::lock;

/// Spaces out the callers that share it.
pub struct Throttle {
    gap: Duration,
    next: Mutex<Instant>,
}

impl Throttle {
    pub fn per_second(count: u32) -> Self {
        Self { gap: Duration::from_secs(1) / count, next: Mutex::new(Instant::now()) }
    }

    /// Reserves the next free slot, and returns its time.
    pub fn reserve(&self) -> Instant {
        let mut next = lock(&self.next);
        let turn = Instant::now().max(*next);
        *next = turn + self.gap;
        turn
    }

    pub async fn wait(&self) {
        sleep_until(self.reserve()).await;
    }
}

/// Counts failures in a row, and gives the wait that each calls for.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    const WAITS: ExponentialBackoff =
        ExponentialBackoff { first: Duration::from_millis(250), longest: Duration::from_secs(16) };

    pub fn fail(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        Self::WAITS.wait(self.failures - 1)
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }
}

/// Lets work start at once after a quiet spell, and holds a stream of it to a share of the time. A lone edit is pushed
/// immediately, while thousands of new queues go in a few large configurations.
pub struct DutyCycle {
    /// The time at which the pauses owed for the work so far will have been served.
    rested_at: Instant,
}

impl DutyCycle {
    /// Each second of work uses up this many seconds of the time budget.
    const FACTOR: u32 = 8;
    /// Work may start while no more than this much time is owed, which corresponds to half a second of work.
    const CREDIT: Duration = Duration::from_secs(4);
    const WAIT_MAX: Duration = Duration::from_secs(2);

    pub fn new(now: Instant) -> Self {
        Self { rested_at: now }
    }

    /// Records a piece of work, and returns the earliest time at which the next may start.
    pub fn spend(&mut self, started: Instant, now: Instant) -> Instant {
        let owed = self.rested_at.max(started) + (now - started) * Self::FACTOR;
        self.rested_at = owed.min(now + Self::CREDIT + Self::WAIT_MAX);
        now + self.rested_at.saturating_duration_since(now + Self::CREDIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lone_work_starts_at_once_and_a_stream_is_held_to_its_share() {
        let (mut now, cost) = (Instant::now(), Duration::from_millis(100));
        let mut duty_cycle = DutyCycle::new(now);
        assert_eq!(duty_cycle.spend(now, now + cost), now + cost);
        for _ in 0..20 {
            now = duty_cycle.spend(now, now + cost);
        }
        assert_eq!(duty_cycle.spend(now, now + cost), now + cost * DutyCycle::FACTOR);
    }
}
