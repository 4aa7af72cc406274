//! The streams in which bridges send, and how many of them one user may make the broker remember.

use std::ops::RangeInclusive;

use crate::format::Command;
use crate::{Arrivals, DestinationId, Engine, StreamClaim};

/// For one user. A numbered stream costs a few bytes, and one with ids up to [`crate::REMEMBERED_IDS`] of those.
pub const NUMBERED_STREAMS_MAX: usize = 1024;
pub const DEDUPLICATED_STREAMS_MAX: usize = 32;
/// Forgetting a number makes its bridge send again what it had in doubt, so it is done only after this long unused.
const NUMBERED_STREAM_IDLE_MS: u64 = 7 * 24 * 3_600_000;
/// What came through a link that has only just ended may not be in the ledger yet.
const APPLIED_AFTER_MS: u64 = 60_000;

impl StreamClaim {
    /// Every claim of the same user and kind.
    fn siblings(self) -> RangeInclusive<Self> {
        let first = Self { destination: DestinationId(0), stream: 0, ..self };
        first..=Self { destination: DestinationId(u64::MAX), stream: u128::MAX, ..self }
    }
}

impl Engine {
    /// What has come in a bridge's stream.
    pub fn arrivals(&self, destination: DestinationId, stream: u128) -> Arrivals {
        let found = self.ledger.destinations.get(&destination).and_then(|found| found.streams.get(&stream));
        found.cloned().unwrap_or_default()
    }

    /// Counts a stream toward its user's limit, and returns whether there is room. To make room it forgets the same
    /// user's stream that has gone unused longest, but never another user's, nor one that `is_attached`.
    pub fn claim_stream(&mut self, claim: StreamClaim, is_attached: impl Fn(&StreamClaim) -> bool) -> bool {
        let maximum = if claim.numbered { NUMBERED_STREAMS_MAX } else { DEDUPLICATED_STREAMS_MAX };
        let is_gone = |other: &StreamClaim, _: &mut u64| !self.views.contains_key(&other.destination);
        self.stream_claims.extract_if(claim.siblings(), is_gone).for_each(drop);
        if !self.stream_claims.contains_key(&claim) && self.stream_claims.range(claim.siblings()).count() >= maximum {
            let spare = (self.stream_claims.range(claim.siblings()))
                .filter(|(other, used_ms)| !is_attached(other) && self.may_forget(other, **used_ms))
                .min_by_key(|(_, used_ms)| **used_ms);
            let Some((&spare, _)) = spare else { return false };
            self.stream_claims.remove(&spare);
            if self.journal.format >= 2 {
                self.journal.propose(Command::ForgetStream(spare));
            }
        }
        self.use_stream(claim);
        true
    }

    /// Records that a claimed stream has been in use until now.
    pub fn use_stream(&mut self, claim: StreamClaim) {
        self.stream_claims.insert(claim, self.now_ms);
        if self.journal.format >= 2 {
            self.journal.propose(Command::ClaimStream { claim, used_ms: self.now_ms });
        }
    }

    fn may_forget(&self, claim: &StreamClaim, used_ms: u64) -> bool {
        let streams = self.ledger.destinations.get(&claim.destination).map(|found| &found.streams);
        let unused_ms = self.now_ms.saturating_sub(used_ms);
        let is_applied = self.journal.is_idle() || unused_ms >= APPLIED_AFTER_MS;
        let is_empty = is_applied && streams.is_none_or(|streams| !streams.contains_key(&claim.stream));
        let is_stale = !claim.numbered || unused_ms >= NUMBERED_STREAM_IDLE_MS;
        is_empty || (is_stale && self.journal.format >= 2)
    }
}
