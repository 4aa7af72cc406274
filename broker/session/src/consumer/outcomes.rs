//! What a consumer's outcomes mean for its messages, and what becomes of those that it leaves with no outcome.

use weir_amqp::frame::Outcome;
use weir_amqp::{Error, condition};
use weir_engine::{ConsumerId, Engine, Settlement, TransactionId};

use crate::ending::Ending;

/// The part of a disposition frame that is about one consumer.
pub(crate) struct Disposition<'a> {
    pub outcome: Option<&'a Outcome>,
    /// The transaction that the outcome is part of. It is an error if the frame names one that is not open.
    pub transaction: &'a Result<Option<TransactionId>, Error>,
    pub is_session_transacted: bool,
    /// Whether the link has credit left.
    pub has_credit: bool,
}

pub(super) fn settlement(outcome: &Outcome) -> Settlement {
    match outcome {
        Outcome::Accepted => Settlement::Accept,
        Outcome::Rejected(_) => Settlement::Reject,
        Outcome::Modified { failed: true, .. } => Settlement::Fail,
        Outcome::Released | Outcome::Modified { .. } => Settlement::Release,
    }
}

impl Disposition<'_> {
    pub(super) fn open_transaction(&self) -> Option<TransactionId> {
        *self.transaction.as_ref().unwrap_or(&None)
    }

    /// Settles these messages in the engine. An error is one to close the link with.
    ///
    /// `releases_failures` says that the client is plain Qpid JMS and has not detached the link.
    pub(super) fn apply(
        &self,
        engine: &mut Engine,
        consumer: ConsumerId,
        default_outcome: Option<Settlement>,
        releases_failures: bool,
        sequences: impl Iterator<Item = u64>,
    ) -> Result<(), Error> {
        let settlement = match self.outcome {
            _ if self.transaction.is_err() => Settlement::Seen,
            Some(outcome) => settlement(outcome),
            // Settling with no outcome is how several clients acknowledge.
            None => default_outcome.unwrap_or(Settlement::Accept),
        };
        // Qpid JMS releases a message whose listener has thrown, and that must count as a failed delivery. It also
        // releases its prefetch, which must not. But it does that only in a transacted session, or once it has taken
        // the link's credit away and still holds an older message.
        let may_have_thrown =
            releases_failures && self.outcome == Some(&Outcome::Released) && !self.is_session_transacted;
        let transaction = self.open_transaction();
        let mut result = self.transaction.clone().map(drop);
        for sequence in sequences {
            if let Some(Outcome::Modified { undeliverable_here, annotations, .. }) = self.outcome {
                if *undeliverable_here {
                    engine.refuse_for(consumer, sequence);
                }
                if self.transaction.is_ok()
                    && let Some(added) = annotations.as_deref()
                    && let Err(error) = engine.annotate(consumer, sequence, added, transaction)
                {
                    result = Err(Error::new(condition::RESOURCE_LIMIT_EXCEEDED, error.to_string()));
                }
            }
            let has_thrown =
                may_have_thrown && (self.has_credit || engine.oldest_unsettled(consumer) == Some(sequence));
            engine.settle(consumer, sequence, if has_thrown { Settlement::Fail } else { settlement }, transaction);
        }
        result
    }
}

/// Removes a consumer from the engine, and settles the deliveries that it has left unsettled.
///
/// `is_transacting` says that it has acknowledged a message in a transaction that is still open.
pub(super) fn settle_leftovers(
    engine: &mut Engine,
    consumer: ConsumerId,
    default_outcome: Option<Settlement>,
    ending: Ending,
    is_jms: bool,
    is_transacting: bool,
) {
    // An application can have been working only on its oldest message, so no other is blamed for a failure.
    let (oldest, rest) = match (ending, default_outcome) {
        (_, Some(Settlement::Release)) => (None, Settlement::Release),
        (Ending::Expelled, _) | (Ending::Clean, None) => (None, Settlement::Seen),
        // Qpid JMS has given an outcome for all that its application saw, except for messages that it passed over
        // when it acknowledged a later one.
        (Ending::Clean, _) if is_jms => {
            engine.settle_passed(consumer);
            (None, Settlement::Release)
        }
        // Qpid JMS acknowledges in the transaction before its application gets a message, so the rollback blames that
        // message, and none of these is at fault.
        (_, None | Some(Settlement::Fail)) if is_jms && is_transacting => (None, Settlement::Seen),
        (Ending::Doubtful, None | Some(Settlement::Fail)) => (Some(Settlement::Suspect), Settlement::Seen),
        (_, None | Some(Settlement::Fail)) => (Some(Settlement::Fail), Settlement::Seen),
        (_, Some(default_outcome)) => (None, default_outcome),
    };
    if let Some(settlement) = oldest
        && let Some(sequence) = engine.oldest_unsettled(consumer)
    {
        engine.settle(consumer, sequence, settlement, None);
    }
    engine.remove_consumer(consumer, rest);
}
