//! What becomes of a delivered message.

use crate::dispatch::UNSETTLED_MAX;
use crate::format::{At, Command, Return};
use crate::lane::Unsettled;
use crate::view::Removal;
use crate::{ConsumerId, Engine, TransactionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    Accept,
    /// The application never saw it.
    Release,
    /// The application may have seen it, but did nothing wrong: it counts as redelivered and keeps its redeliveries.
    Seen,
    /// It may have been what ended its consumer. The first time it counts as seen, and after that as failed.
    Suspect,
    Fail,
    /// It goes at once where it would after its last redelivery.
    Reject,
    /// Its body cannot be read from the disk.
    Damaged,
}

impl Engine {
    pub fn settle(
        &mut self,
        id: ConsumerId,
        sequence: u64,
        settlement: Settlement,
        transaction: Option<TransactionId>,
    ) {
        let Some(lane) = self.lanes.get_mut(&id.cursor) else { return };
        let Some(consumer) = lane.consumers.get_mut(&id.number) else { return };
        let Some(unsettled) = consumer.unsettled.remove(sequence, settlement == Settlement::Accept) else { return };
        let at = lane.at;
        if consumer.unsettled.len() == UNSETTLED_MAX - 1 {
            lane.wake(&mut self.awake);
        }
        match transaction {
            Some(transaction) => self.enlist(transaction, at, id.number, sequence, unsettled, settlement),
            None => self.conclude(at, sequence, unsettled, settlement),
        }
    }

    /// The message is never to be given to this consumer again.
    pub fn refuse_for(&mut self, id: ConsumerId, sequence: u64) {
        let Some(lane) = self.lanes.get_mut(&id.cursor) else { return };
        let (Some(consumer), Some((_, cursor))) = (lane.consumers.get_mut(&id.number), self.ledger.get(lane.at)) else {
            return;
        };
        consumer.refused = consumer.refused.common(&cursor.live);
        consumer.refused.insert(sequence);
    }

    pub(crate) fn conclude(&mut self, at: At, sequence: u64, unsettled: Unsettled, settlement: Settlement) {
        let Some((destination, cursor)) = self.ledger.get(at) else { return };
        let how = match settlement {
            Settlement::Accept => {
                self.journal.propose(Command::Remove { at, sequence, size: unsettled.size });
                return self.count_removal(at.destination, Removal::Consumed, 1);
            }
            Settlement::Damaged => {
                self.release(at, sequence);
                return self.withhold(at, sequence);
            }
            Settlement::Release => return self.release(at, sequence),
            _ if cursor.closing => return self.release(at, sequence),
            Settlement::Seen => Return::Seen,
            Settlement::Suspect
                if cursor.failures(sequence) == 0
                    && let Some(lane) = self.lanes.get_mut(&at.cursor)
                    && !lane.suspected.contains(sequence) =>
            {
                lane.suspected.insert(sequence);
                Return::Seen
            }
            Settlement::Reject => Return::Rejected,
            Settlement::Fail | Settlement::Suspect => {
                let redelivery = destination.settings.redelivery;
                if redelivery
                    .limit
                    .or(unsettled.redelivery_limit)
                    .is_some_and(|limit| cursor.failures(sequence) >= limit)
                {
                    Return::Exhausted
                } else {
                    let delay_ms = redelivery.rest_after_ms(cursor.failures(sequence));
                    // Rounding up lets retries share a few hundred sets however many messages wait.
                    let grain_ms = (delay_ms / 256).max(1);
                    let retry_at_ms = (self.now_ms.saturating_add(delay_ms) / grain_ms + 1).saturating_mul(grain_ms);
                    Return::Failed { retry_at_ms: (delay_ms > 0 && !unsettled.skips_delay).then_some(retry_at_ms) }
                }
            }
        };
        self.journal.propose(Command::Return { at, sequence, how });
        // Later messages must not pass it while it is on its way back.
        self.lanes.entry(at.cursor).and_modify(|lane| lane.holds += 1);
    }
}
