//! Limits how often a bridge or a listener repeats a warning.

use std::time::Duration;

use tokio::time::Instant;

/// A full target or a failing endpoint can give cause for a warning many times a second, and each warning is a
/// Kubernetes Event.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

/// The reasons that one resource has warned of lately.
#[derive(Default)]
pub struct WarningThrottle {
    recent: Vec<(&'static str, Instant)>,
}

impl WarningThrottle {
    /// Returns whether a warning with this reason may be given now. If so, it counts as given.
    pub fn admit(&mut self, reason: &'static str) -> bool {
        self.recent.retain(|(_, at)| at.elapsed() < REPEAT_AFTER);
        let is_new = self.recent.iter().all(|(earlier, _)| *earlier != reason);
        if is_new {
            self.recent.push((reason, Instant::now()));
        }
        is_new
    }
}
