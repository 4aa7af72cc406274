//! Paces the scrub, which reads the store to find damage early. It goes slowly enough that no client notices it.

use std::time::{Duration, Instant};

use weir_store::{Checkpointer, Scrub, StoreError};

use super::report::{DiskReport, Reporter};

const STEP_BYTES: u64 = 1 << 20;
const STEP_INTERVAL: Duration = Duration::from_millis(250);
/// Between passes it rests this many times as long as the last one took, within these bounds.
const REST_FACTOR: u32 = 20;
const REST_MIN: Duration = Duration::from_secs(5);
const REST_MAX: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Scrubber {
    scrub: Scrub,
    steps: u32,
    due: Instant,
}

impl Scrubber {
    pub(super) fn new() -> Self {
        Self { scrub: Scrub::default(), steps: 0, due: Instant::now() + REST_MIN }
    }

    pub(super) fn step_if_due(&mut self, checkpointer: &Checkpointer, report: &Reporter) {
        if Instant::now() < self.due {
            return;
        }
        let scrubbed = self.scrub.step(checkpointer, STEP_BYTES);
        for error in scrubbed.damage {
            if matches!(error, StoreError::Damaged { .. }) {
                report(DiskReport::Damaged(error));
            } else {
                tracing::error!(%error, "the scrub cannot read a segment");
            }
        }
        self.steps += 1;
        let mut pause = STEP_INTERVAL;
        if scrubbed.is_finished {
            pause = (STEP_INTERVAL * std::mem::take(&mut self.steps) * REST_FACTOR).clamp(REST_MIN, REST_MAX);
        }
        self.due = Instant::now() + pause;
    }
}
