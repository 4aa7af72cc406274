//! Bridges send in *streams*, of which the broker remembers what has come. This limits how many one user may have.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::format::{Command, DestinationId, StreamClaim};
use crate::leader::journal::Journal;
use crate::ledger::Ledger;

/// The most numbered streams for one user. Each costs a few bytes.
pub const NUMBERED_STREAMS_MAX: usize = 1024;
/// The most streams with ids for one user. Each remembers up to [`crate::REMEMBERED_IDS`] of those.
pub const DEDUPLICATED_STREAMS_MAX: usize = 32;
/// Forgetting a number makes its bridge send again what it had in doubt, so that is done only after this long unused.
const NUMBERED_STREAM_IDLE_MS: u64 = 7 * 24 * 3_600_000;
/// What came through a link that ended less than this long ago may not be in the ledger yet.
const APPLIED_AFTER_MS: u64 = 60_000;

#[derive(Default)]
pub(crate) struct StreamClaims {
    /// When each stream was last in use. It includes the claims that are proposed and not yet applied.
    used_ms: BTreeMap<StreamClaim, u64>,
}

impl StreamClaims {
    pub(crate) fn new(ledger: &Ledger) -> Self {
        Self { used_ms: ledger.stream_claims().clone() }
    }

    /// Counts a stream toward its user's limit, and returns whether there is room. To make room it forgets the same
    /// user's stream that has gone unused longest, but never another user's, nor one that `is_attached`.
    pub(crate) fn claim(
        &mut self,
        claim: StreamClaim,
        is_attached: impl Fn(&StreamClaim) -> bool,
        ledger: &Ledger,
        journal: &mut Journal,
        now_ms: u64,
    ) -> bool {
        let maximum = if claim.numbered { NUMBERED_STREAMS_MAX } else { DEDUPLICATED_STREAMS_MAX };
        let is_gone = |other: &StreamClaim, _: &mut u64| ledger.destination(other.destination).is_none();
        self.used_ms.extract_if(of_same_user(claim), is_gone).for_each(drop);
        if !self.used_ms.contains_key(&claim) && self.used_ms.range(of_same_user(claim)).count() >= maximum {
            let is_spare = |(other, used_ms): &(&StreamClaim, &u64)| {
                !is_attached(other) && may_forget(other, now_ms.saturating_sub(**used_ms), ledger, journal)
            };
            let spare = self.used_ms.range(of_same_user(claim)).filter(is_spare).min_by_key(|(_, used_ms)| **used_ms);
            let Some((&spare, _)) = spare else { return false };
            self.used_ms.remove(&spare);
            if journal.format() >= 2 {
                journal.propose(Command::ForgetStream(spare));
            }
        }
        self.record_use(claim, journal, now_ms);
        true
    }

    /// Records that a claimed stream has been in use until now.
    pub(crate) fn record_use(&mut self, claim: StreamClaim, journal: &mut Journal, now_ms: u64) {
        self.used_ms.insert(claim, now_ms);
        if journal.format() >= 2 {
            journal.propose(Command::ClaimStream { claim, used_ms: now_ms });
        }
    }
}

/// Every claim that has the same user and is of the same kind.
fn of_same_user(claim: StreamClaim) -> RangeInclusive<StreamClaim> {
    let first = StreamClaim { destination: DestinationId(0), stream: 0, ..claim };
    first..=StreamClaim { destination: DestinationId(u64::MAX), stream: u128::MAX, ..claim }
}

fn may_forget(claim: &StreamClaim, unused_ms: u64, ledger: &Ledger, journal: &Journal) -> bool {
    let is_applied = journal.is_idle() || unused_ms >= APPLIED_AFTER_MS;
    let is_empty =
        is_applied && ledger.destination(claim.destination).is_none_or(|it| !it.streams().contains_key(&claim.stream));
    let is_stale = !claim.numbered || unused_ms >= NUMBERED_STREAM_IDLE_MS;
    is_empty || (is_stale && journal.format() >= 2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn user_at_its_limit_gives_up_its_oldest_idle_stream_and_never_anothers() {
        let (Fixture { ledger, mut journal, .. }, mut claims) = (Fixture::with([queue("q")]), StreamClaims::default());
        let claim = |user, stream| StreamClaim { user, numbered: false, destination: FIRST, stream };
        assert!(claims.claim(claim(2, 0), |_| true, &ledger, &mut journal, 0));
        for stream in 0..DEDUPLICATED_STREAMS_MAX as u128 {
            assert!(claims.claim(claim(1, stream), |_| true, &ledger, &mut journal, 1 + stream as u64));
        }
        assert!(!claims.claim(claim(1, 99), |_| true, &ledger, &mut journal, 100));
        assert!(claims.claim(claim(1, 99), |other| other.stream == 0, &ledger, &mut journal, 100));
        let is_kept = [claim(2, 0), claim(1, 0), claim(1, 1)].map(|it| claims.used_ms.contains_key(&it));
        assert_eq!(is_kept, [true, true, false]);
    }
}
