//! The next expiries and delivery times of 1,024 consecutive messages.

use crate::ledger::BUCKET_BITS;

/// A bucket remembers this many deadlines. When they are used up, its messages' heads are read for the next so many.
pub(super) const SOONEST_MAX: usize = 32;

/// A time, a message's position in its bucket, and whether the message expires or comes due. They are packed into one
/// number that sorts by time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Deadline(u64);

impl Deadline {
    pub(super) fn new(time_ms: u64, sequence: u64, is_expiry: bool) -> Self {
        Self((time_ms << BUCKET_BITS | sequence & ((1 << BUCKET_BITS) - 1)) << 1 | u64::from(is_expiry))
    }

    pub(super) fn time_ms(self) -> u64 {
        self.0 >> (BUCKET_BITS + 1)
    }

    pub(super) fn sequence(self, bucket: u64) -> u64 {
        bucket << BUCKET_BITS | (self.0 >> 1) & ((1 << BUCKET_BITS) - 1)
    }

    pub(super) fn is_expiry(self) -> bool {
        self.0 & 1 == 1
    }
}

pub(super) struct Bucket {
    /// The earliest deadlines, in order.
    soonest: Vec<Deadline>,
    /// No deadline that is left out of `soonest` is earlier than this.
    rest_from_ms: u64,
    /// While the heads are being read, this has the sequence to go on from and the deadlines found so far.
    paused_scan: Option<Box<(u64, Vec<Deadline>)>>,
}

impl Bucket {
    /// A bucket that knows none of its deadlines, except that none is before `rest_from_ms`.
    pub(super) fn new(rest_from_ms: u64) -> Self {
        Self { soonest: Vec::new(), rest_from_ms, paused_scan: None }
    }

    /// When the bucket has to be looked at next. It is `u64::MAX` for never.
    pub(super) fn next_ms(&self) -> u64 {
        self.soonest.first().map_or(self.rest_from_ms, |first| first.time_ms().min(self.rest_from_ms))
    }

    pub(super) fn soonest(&self) -> &[Deadline] {
        &self.soonest
    }

    pub(super) fn rest_from_ms(&self) -> u64 {
        self.rest_from_ms
    }

    pub(super) fn add(&mut self, deadline: Deadline) {
        if deadline.time_ms() >= self.rest_from_ms {
            return;
        }
        if self.soonest.len() == SOONEST_MAX {
            let latest = self.soonest[SOONEST_MAX - 1].max(deadline);
            self.rest_from_ms = self.rest_from_ms.min(latest.time_ms());
            if latest == deadline {
                return;
            }
            self.soonest.pop();
        }
        self.soonest.insert(self.soonest.partition_point(|earlier| *earlier < deadline), deadline);
    }

    /// The sequence at which a scan of the heads had to stop.
    pub(super) fn scanned_to(&self) -> Option<u64> {
        self.paused_scan.as_ref().map(|scan| scan.0)
    }

    pub(super) fn pause_scan(&mut self, scanned_to: u64, found: Vec<Deadline>) {
        self.paused_scan = Some(Box::new((scanned_to, found)));
    }

    /// Returns the deadlines that the scan had found before it stopped.
    pub(super) fn resume_scan(&mut self) -> Vec<Deadline> {
        self.paused_scan.take().map(|scan| scan.1).unwrap_or_default()
    }
}
