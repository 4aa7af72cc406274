//! The time of day, as the core tells it to the engine and the connections.

use std::time::{Duration, Instant, SystemTime};

/// The system's clock is followed only when it has been set by more than this.
const DRIFT_MS_MAX: u64 = 1000;

/// It advances with the monotonic clock, so that small corrections of the system's clock never make time go back.
pub(crate) struct Clock {
    /// One moment, by the monotonic clock and in milliseconds since 1970.
    anchor: (Instant, u64),
    last_ms: u64,
}

impl Clock {
    pub(crate) fn new() -> Self {
        let last_ms = wall_ms();
        Self { anchor: (Instant::now(), last_ms), last_ms }
    }

    pub(crate) fn last_ms(&self) -> u64 {
        self.last_ms
    }

    /// Milliseconds since 1970, and whether the system's clock has been set since the last reading.
    pub(crate) fn read(&mut self) -> (u64, bool) {
        self.last_ms = self.anchor.1 + self.anchor.0.elapsed().as_millis() as u64;
        let jumped = self.last_ms.abs_diff(wall_ms()) > DRIFT_MS_MAX;
        if jumped {
            *self = Self::new();
        }
        (self.last_ms, jumped)
    }
}

fn wall_ms() -> u64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO).as_millis() as u64
}
