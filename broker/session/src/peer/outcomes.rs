//! The outcomes that consumers give their deliveries.

use weir_amqp::connection::{self, LinkId};
use weir_amqp::frame::{DeliveryState, Outcome};
use weir_amqp::{Error, condition};
use weir_engine::Settlement;

use super::Peer;
use super::ending::Ending;
use super::link::{Link, Role};
use crate::frontend::{Hub, Pending};

pub(super) fn settlement(outcome: &Outcome) -> Settlement {
    match outcome {
        Outcome::Accepted => Settlement::Accept,
        Outcome::Rejected(_) => Settlement::Reject,
        Outcome::Modified { failed: true, .. } => Settlement::Fail,
        Outcome::Released | Outcome::Modified { .. } => Settlement::Release,
    }
}

impl Peer {
    /// `unconfirmed` is empty, or names each of `deliveries` for a client that settles second.
    pub(super) fn settle(
        &mut self,
        hub: &mut Hub,
        deliveries: &[(LinkId, u64)],
        mut unconfirmed: &[connection::Delivery],
        state: Option<&DeliveryState>,
    ) {
        let transaction = match state {
            Some(DeliveryState::Transactional { id, .. }) => self.transaction(id).map(Some),
            _ => Ok(None),
        };
        let outcome = state.and_then(DeliveryState::outcome);
        for run in deliveries.chunk_by(|a, b| a.0 == b.0) {
            let (id, to_confirm) = (run[0].0, unconfirmed.split_off(..run.len()).unwrap_or_default());
            let Some(Link { role: Role::Outlet(outlet), session, .. }) = self.links.get_mut(&id) else { continue };
            let settlement = match outcome {
                _ if transaction.is_err() => Settlement::Seen,
                Some(outcome) => settlement(outcome),
                // Settling with no outcome is how several clients acknowledge.
                None => outlet.default_outcome.unwrap_or(Settlement::Accept),
            };
            let enlisted_in = *transaction.as_ref().unwrap_or(&None);
            if enlisted_in.is_some() {
                (outlet.last_transaction, outlet.was_drained) = (enlisted_in, false);
            }
            // Qpid JMS releases a message whose listener has thrown. It gives its prefetch back in the same words, but
            // only in a transacted session, or once it has stopped the link and still holds an older message.
            let may_have_thrown = self.is_jms
                && outcome == Some(&Outcome::Released)
                && outlet.stopped_until_ms.is_none()
                && !self.transacted_sessions.contains(session);
            let (consumer, has_credit) = (outlet.consumer, self.amqp.credit(id) > 0);
            let mut fault = transaction.as_ref().err().cloned();
            for &(_, sequence) in run {
                if let Some(Outcome::Modified { undeliverable_here, annotations, .. }) = outcome {
                    if *undeliverable_here {
                        hub.engine.refuse_for(consumer, sequence);
                    }
                    if let Some(added) = annotations.as_deref().filter(|_| transaction.is_ok())
                        && let Err(error) = hub.engine.annotate(consumer, sequence, added, enlisted_in)
                    {
                        fault = Some(Error::new(condition::RESOURCE_LIMIT_EXCEEDED, error.to_string()));
                    }
                }
                let has_thrown =
                    may_have_thrown && (has_credit || hub.engine.oldest_unsettled(consumer) == Some(sequence));
                hub.engine.settle(
                    consumer,
                    sequence,
                    if has_thrown { Settlement::Fail } else { settlement },
                    enlisted_in,
                );
            }
            let is_finished = outlet.stopped_until_ms.is_some() && hub.engine.unsettled_count(consumer) == 0;
            if outcome == Some(&Outcome::Released) {
                self.count_released(id, run.len());
            }
            match fault {
                None => self.confirm(hub, to_confirm, state),
                // Qpid JMS goes on acknowledging in a transaction whose coordinator has been closed. It learns of the
                // rollback from its commit, and would not replace a consumer that was closed.
                Some(_) if self.is_jms && transaction.is_err() => {}
                Some(error) => self.expel_link(hub, id, error),
            }
            if is_finished {
                self.drop_link(hub, id, Ending::Clean);
            }
        }
    }

    /// Settles deliveries whose receiver settles second.
    fn confirm(&mut self, hub: &mut Hub, deliveries: &[connection::Delivery], state: Option<&DeliveryState>) {
        if deliveries.is_empty() {
            return;
        }
        // The receiver forgets a message once this is confirmed, so a crash must not bring the message back. Other
        // outcomes cannot wait, because a redelivery has the same tag.
        if state == Some(&DeliveryState::ACCEPTED) {
            return hub.barrier(Pending::Confirm { peer: self.id, accepted: deliveries.to_vec() }, true);
        }
        for &delivery in deliveries {
            self.amqp.confirm(delivery, state);
        }
    }
}
