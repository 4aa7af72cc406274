//! The wait before a retry, for everything that retries with exponential back-off.

use std::time::Duration;

/// A wait that starts at `first` and doubles with each further failure, until it reaches `longest`.
#[derive(Clone, Copy, Debug)]
pub struct ExponentialBackoff {
    pub first: Duration,
    pub longest: Duration,
}

impl ExponentialBackoff {
    /// The wait after a failure that follows `earlier_failures` others in a row.
    pub fn wait(self, earlier_failures: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(earlier_failures)).min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wait_doubles_up_to_the_longest_and_never_overflows() {
        let backoff = ExponentialBackoff { first: Duration::from_millis(100), longest: Duration::from_secs(1) };
        let waits_ms = [0, 1, 3, 4, 32, u32::MAX].map(|failures| backoff.wait(failures).as_millis());
        assert_eq!(waits_ms, [100, 200, 800, 1000, 1000, 1000]);
    }
}
