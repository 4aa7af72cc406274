//! The states of a queue's messages and its consumers, as administrators see them.

use std::collections::BTreeMap;

use weir_config::status::MessageState;
use weir_store::Sequences;

use super::QueueState;
use crate::interface::{ConsumerId, ConsumerReport};
use crate::ledger::{Cursor, Destination};

impl QueueState {
    /// The states of one message. This must agree with [`Self::state_counts`].
    pub(crate) fn states(&self, destination: &Destination, cursor: &Cursor, sequence: u64) -> Vec<MessageState> {
        let has = |set: &Sequences| set.contains(sequence);
        let is_ready = self.ready.priority_of(sequence).is_some();
        let is_in = |state: &MessageState| match state {
            MessageState::Visible => is_ready && !is_paused(destination),
            MessageState::Ordered => has(destination.ordered()),
            MessageState::Delayed => has(destination.delayed()) || has(cursor.retrying()),
            MessageState::Receive => {
                (has(&self.busy) && !has(&self.damaged)) || cursor.assigned().contains_key(&sequence)
            }
            MessageState::Send => has(destination.uncommitted()),
            MessageState::Transaction => has(destination.uncommitted()) || has(&self.transacted),
            MessageState::Paused => has(destination.hidden()) || (is_ready && is_paused(destination)),
            MessageState::RedeliveryCountExceeded => has(cursor.held()),
        };
        MessageState::ALL.into_iter().filter(is_in).collect()
    }

    /// How many messages are in each state.
    pub(crate) fn state_counts(&self, destination: &Destination, cursor: &Cursor) -> BTreeMap<MessageState, u64> {
        let live = |set: &Sequences| if set.is_empty() { 0 } else { set.common(cursor.live()).len() };
        let (visible, paused) = if is_paused(destination) { (0, self.ready.count()) } else { (self.ready.count(), 0) };
        let in_doubt = cursor.assigned().keys().filter(|sequence| !self.busy.contains(**sequence)).count() as u64;
        let count = |state| match state {
            MessageState::Visible => visible,
            MessageState::Ordered => live(destination.ordered()),
            MessageState::Delayed => live(destination.delayed()) + cursor.retrying().len(),
            MessageState::Receive => self.busy.len().saturating_sub(self.damaged.len()) + in_doubt,
            MessageState::Send => live(destination.uncommitted()),
            MessageState::Transaction => live(destination.uncommitted()) + self.transacted.len(),
            MessageState::Paused => live(destination.hidden()) + paused,
            MessageState::RedeliveryCountExceeded => cursor.held().len(),
        };
        MessageState::ALL.into_iter().map(|state| (state, count(state))).collect()
    }

    pub(crate) fn damaged_count(&self) -> u64 {
        self.damaged.len()
    }

    /// The consumers that are connected to this member.
    pub(crate) fn consumer_reports(&self, now_ms: u64) -> Vec<ConsumerReport> {
        let mut reports = Vec::new();
        for (number, consumer) in self.consumers().filter(|(_, consumer)| !consumer.is_remote()) {
            let (filter, ready) = (self.filter(number), self.ready_for(number));
            let mut available = None;
            if filter.is_none_or(|filter| filter.has_caught_up()) {
                available = Some(ready.count() - ready.common(consumer.refused()).count());
            }
            let oldest = consumer.unsettled().iter().next();
            reports.push(ConsumerReport {
                id: ConsumerId { cursor: self.at.cursor, number },
                browser: consumer.is_browser(),
                standby: !consumer.is_browser() && self.is_standby(number),
                selector: filter.map(|filter| filter.text().into()),
                credit: consumer.credit(),
                available,
                delivered: consumer.delivered(),
                unsettled: consumer.unsettled().len() as u64,
                oldest_unsettled_ms: oldest.map(|(_, delivery)| now_ms.saturating_sub(delivery.since_ms)),
            });
        }
        reports
    }
}

fn is_paused(destination: &Destination) -> bool {
    destination.settings().paused.consumption || !destination.is_in_service()
}
