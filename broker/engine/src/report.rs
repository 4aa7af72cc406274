//! What the engine tells about itself.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use weir_config::status::{DestinationStatus, MessageState, QuotaStatus, Status, StoreStatus, Usage};
use weir_store::Sequences;

use crate::buffer::{Cause, Scan};
use crate::exchange::REPLIES_PREFIX;
use crate::format::{At, Standing};
use crate::ledger::Destination;
use crate::view::{Removal, View};
use crate::{ConsumerId, CursorId, DestinationId, Engine, Subscription, TransactionId};

/// Exported from the start, so that the first refusal shows as an increase.
const REFUSAL_REASONS: [&str; 4] = ["size", "maximum", "quota", "disk"];

#[derive(Debug)]
pub struct CursorReport {
    pub cursor: CursorId,
    pub subscription: Option<Subscription>,
    pub messages: u64,
    pub states: BTreeMap<MessageState, u64>,
    /// Ordered messages behind another of their unit.
    pub waiting_their_turn: u64,
    /// Taken by a bridge, which has not learnt whether its target has them.
    pub in_doubt: u64,
    /// Lent to another member, or on their way to one.
    pub with_members: u64,
    /// They were with a member that has lost its volume since, and may have been consumed there.
    pub undecided: u64,
    /// Consumers of the subscription on other members.
    pub remote_consumers: u64,
    pub damaged: u64,
    /// Expired or past their limit, with their error destination out of service.
    pub stranded: u64,
    /// Of the messages that are still being delivered, the one that has failed most often, and how often.
    pub most_failed: Option<(u64, u32)>,
    pub consumers: Vec<ConsumerReport>,
}

#[derive(Debug)]
pub struct ConsumerReport {
    pub id: ConsumerId,
    pub browser: bool,
    pub selector: Option<String>,
    pub credit: u32,
    /// Ready messages that it would take, once its selector has seen them all.
    pub available: Option<u64>,
    pub delivered: u64,
    pub unsettled: u64,
    pub oldest_unsettled_ms: Option<u64>,
}

#[derive(Debug)]
pub struct TransactionReport {
    pub id: TransactionId,
    pub age_ms: u64,
    pub sends: u64,
    pub receives: u64,
    pub destinations: BTreeSet<DestinationId>,
}

impl Engine {
    /// Fills in what the engine knows; connections, producers, bridges and listeners are the caller's.
    /// Also returns the id of each destination listed.
    pub fn status(&mut self) -> (Status, Vec<DestinationId>) {
        let shown = self.ledger.destinations.iter().filter(|(id, found)| {
            **id != DestinationId::CHUNKS && (found.messages > 0 || !found.address.starts_with(REPLIES_PREFIX))
        });
        let ids: Vec<DestinationId> = shown.map(|(id, _)| *id).collect();
        let destinations: Vec<_> = ids.iter().filter_map(|id| self.destination_status(*id)).collect();
        let stored = destinations.iter().fold(Usage::default(), |total, next| Usage {
            messages: total.messages + next.stored.messages,
            bytes: total.bytes + next.stored.bytes,
        });
        let (broker, checkpoints) = (&self.ledger.configuration.broker, &self.checkpoints);
        let store = StoreStatus {
            lost_store: None,
            volume_bytes: checkpoints.room.space.total_bytes,
            free_bytes: checkpoints.room.space.free_bytes,
            full: self.disk_is_full(),
            buffer_bytes: self.buffer.budget_bytes,
            buffer_used_bytes: self.buffer.message_bytes(),
            damaged_files: checkpoints.damaged_files.iter().cloned().collect(),
            reads: Cause::NAMES.iter().map(|name| name.to_string()).zip(self.buffer.reads.counts).collect(),
            checkpoints: checkpoints.count,
            destroyed_messages: self.destroyed_messages,
        };
        let (name, namespace, quotas) = (broker.name.clone(), broker.namespace.clone(), self.quota_statuses());
        (Status { name, namespace, stored, armed: self.armed, store, destinations, quotas, ..Status::default() }, ids)
    }

    pub fn destination_status(&mut self, id: DestinationId) -> Option<DestinationStatus> {
        let arrival = self.oldest_arrival(id);
        let (destination, view) = (self.ledger.destinations.get(&id)?, self.views.get(&id)?);
        let (mut states, mut consumers, mut subscriptions, mut pending) = (BTreeMap::new(), 0, 0, 0);
        for (&cursor, state) in destination.cursors.iter().filter(|(_, state)| !state.closing) {
            let counts = self.state_counts(At { destination: id, cursor });
            pending += state.live.len().saturating_sub(counts.get(&MessageState::Visible).copied().unwrap_or(0));
            counts.into_iter().for_each(|(state, count)| *states.entry(state).or_default() += count);
            let attached = self.lanes.get(&cursor).into_iter().flat_map(|lane| lane.active_consumers());
            consumers += attached.filter(|(_, consumer)| !consumer.remote).count() as u64;
            subscriptions += u64::from(state.subscription.as_ref().is_some_and(|found| !found.is_members()));
        }
        let settings = &destination.settings;
        let rejected = REFUSAL_REASONS.into_iter().map(|reason| (reason, 0)).chain(view.rejected.clone());
        let removed =
            Removal::NAMES.into_iter().zip(view.removed).filter(|(name, count)| *count > 0 || *name == "consumed");
        Some(DestinationStatus {
            id: destination.owner.clone(),
            address: destination.address.clone(),
            kind: destination.kind,
            retained: destination.standing == Standing::Retained,
            temporary: destination.standing == Standing::Temporary,
            stored: destination.usage(),
            borrowed: self.borrowed_usage(destination.cursors.keys().copied()),
            pending,
            consumers,
            producers: 0,
            subscriptions,
            states,
            paged_messages: destination.messages.saturating_sub(self.buffer.resident_count(id))
                + self.paged_blobs(id, destination),
            arriving_bytes: self.arriving.at(id).all,
            oldest_message_age_seconds: arrival.map_or(0, |arrival| self.now_ms.saturating_sub(arrival) / 1000),
            armed: view.armed,
            bytes: settings.bytes,
            messages: settings.messages,
            quota: settings.quota.clone(),
            error_destination: settings.error_destination.clone(),
            accepted: view.accepted,
            delivered: view.delivered,
            removed: removed.map(|(name, count)| (name.into(), count)).collect(),
            rejected: rejected.map(|(reason, count)| (reason.into(), count)).collect(),
        })
    }

    /// Messages whose head is in memory, and whose large body is not.
    fn paged_blobs(&self, id: DestinationId, destination: &Destination) -> u64 {
        let paged = destination.blobs.iter().filter(|(sequence, blob)| {
            let first = self.ledger.blobs.get(blob).and_then(|blob| blob.chunks.first());
            self.buffer.get(id, **sequence).is_some()
                && first.is_some_and(|first| self.buffer.get(DestinationId::CHUNKS, first).is_none())
        });
        paged.count() as u64
    }

    pub fn cursors(&self, id: DestinationId) -> Vec<CursorReport> {
        let (Some(destination), Some(view)) = (self.ledger.destinations.get(&id), self.views.get(&id)) else {
            return Vec::new();
        };
        let open = destination.cursors.iter().filter(|(_, state)| !state.closing);
        let report = |cursor: CursorId, state: &crate::ledger::Cursor| {
            let lane = self.lanes.get(&cursor)?;
            let consumers =
                lane.consumers.iter().filter(|(_, consumer)| !consumer.remote).map(|(&number, consumer)| {
                    let filter = lane.filters.get(&number);
                    let ready = filter.map_or(Some(&lane.ready), |filter| filter.caught_up.then_some(&filter.ready));
                    ConsumerReport {
                        id: ConsumerId { cursor, number },
                        browser: consumer.browse.is_some(),
                        selector: filter.map(|filter| filter.text.clone()),
                        credit: consumer.allowance.credit,
                        available: ready.map(|ready| ready.count() - ready.common(&consumer.refused).count()),
                        delivered: consumer.delivered,
                        unsettled: consumer.unsettled.len() as u64,
                        oldest_unsettled_ms: (consumer.unsettled.iter().next())
                            .map(|(_, held)| self.now_ms.saturating_sub(held.since_ms)),
                    }
                });
            let mut stranded = view.expired.common(&state.live);
            if destination.settings.error_destination.is_some() {
                stranded.add_all(&state.held);
            }
            let reserved = state.assigned.iter().filter(|(sequence, _)| !lane.busy.contains(**sequence));
            let with_members = reserved.clone().filter(|(_, to)| self.is_with_member(to)).count() as u64;
            let undecided = reserved.clone().filter(|(_, to)| self.is_with_lost_store(to)).count() as u64;
            Some(CursorReport {
                cursor,
                subscription: state.subscription.clone(),
                messages: state.live.len(),
                states: self.state_counts(lane.at),
                waiting_their_turn: state.live.common(&destination.ordered).without(&lane.units.turns()).len(),
                in_doubt: reserved.count() as u64 - with_members - undecided,
                undecided,
                with_members,
                remote_consumers: lane.active_consumers().filter(|(_, consumer)| consumer.remote).count() as u64,
                damaged: lane.damaged.len(),
                stranded: stranded.without(&lane.busy).without(&lane.leaving).len(),
                most_failed: state.most_failed(),
                consumers: consumers.collect(),
            })
        };
        open.filter_map(|(cursor, state)| report(*cursor, state)).collect()
    }

    /// The transactions that have done something.
    pub fn transactions(&self) -> Vec<TransactionReport> {
        let report = |(&id, transaction): (&TransactionId, &crate::transactions::Transaction)| {
            let received = transaction.acknowledgements.iter().map(|acknowledgement| acknowledgement.at.destination);
            Some(TransactionReport {
                id,
                age_ms: self.now_ms.saturating_sub(transaction.started_ms?),
                sends: transaction.sends.values().sum(),
                receives: transaction.acknowledgements.len() as u64,
                destinations: transaction.sends.keys().copied().chain(received).collect(),
            })
        };
        self.transactions.iter().filter_map(report).collect()
    }

    /// The states of one message. It must agree with [`Self::state_counts`].
    pub(crate) fn states(&self, at: At, sequence: u64) -> Vec<MessageState> {
        let (Some((destination, cursor)), Some(lane)) = (self.ledger.get(at), self.lanes.get(&at.cursor)) else {
            return Vec::new();
        };
        let has = |set: &Sequences| set.contains(sequence);
        let ready = lane.ready.level_of(sequence).is_some();
        let received = (has(&lane.busy) && !has(&lane.damaged)) || cursor.assigned.contains_key(&sequence);
        let holds = |state: &MessageState| match state {
            MessageState::Visible => ready && !is_paused(destination),
            MessageState::Ordered => has(&destination.ordered),
            MessageState::Delayed => has(&destination.delayed) || has(&cursor.resting),
            MessageState::Receive => received,
            MessageState::Send => has(&destination.uncommitted),
            MessageState::Transaction => has(&destination.uncommitted) || has(&lane.transacted),
            MessageState::Paused => has(&destination.hidden) || (ready && is_paused(destination)),
            MessageState::RedeliveryCountExceeded => has(&cursor.held),
        };
        MessageState::ALL.into_iter().filter(holds).collect()
    }

    fn state_counts(&self, at: At) -> BTreeMap<MessageState, u64> {
        let (Some((destination, cursor)), Some(lane)) = (self.ledger.get(at), self.lanes.get(&at.cursor)) else {
            return BTreeMap::new();
        };
        let live = |set: &Sequences| if set.is_empty() { 0 } else { set.common(&cursor.live).len() };
        let (visible, paused) = if is_paused(destination) { (0, lane.ready.count()) } else { (lane.ready.count(), 0) };
        let in_doubt = cursor.assigned.keys().filter(|sequence| !lane.busy.contains(**sequence)).count() as u64;
        let count = |state| match state {
            MessageState::Visible => visible,
            MessageState::Ordered => live(&destination.ordered),
            MessageState::Delayed => live(&destination.delayed) + cursor.resting.len(),
            MessageState::Receive => lane.busy.len().saturating_sub(lane.damaged.len()) + in_doubt,
            MessageState::Send => live(&destination.uncommitted),
            MessageState::Transaction => live(&destination.uncommitted) + lane.transacted.len(),
            MessageState::Paused => live(&destination.hidden) + paused,
            MessageState::RedeliveryCountExceeded => cursor.held.len(),
        };
        MessageState::ALL.into_iter().map(|state| (state, count(state))).collect()
    }

    pub fn quota_statuses(&self) -> Vec<QuotaStatus> {
        let quotas = &self.ledger.configuration.quotas;
        let mut statuses: Vec<QuotaStatus> = (quotas.iter().zip(&self.pools))
            .map(|(quota, pool)| QuotaStatus {
                id: quota.id.clone(),
                used: if quota.shared { *pool } else { Usage::default() },
                bytes_maximum: quota.bytes_maximum,
                messages_maximum: quota.messages_maximum,
                ..QuotaStatus::default()
            })
            .collect();
        for (position, View { charged, .. }) in self.views.values().filter_map(|view| Some((view.quota?, view))) {
            let status = &mut statuses[position];
            status.destinations += 1;
            status.used = Usage {
                messages: status.used.messages.max(charged.messages),
                bytes: status.used.bytes.max(charged.bytes),
            };
        }
        let waiting = self.waiting.sends().filter_map(|send| self.views.get(&send.destination)?.quota);
        waiting.for_each(|position| statuses[position].waiting_sends += 1);
        statuses
    }

    /// When the first message arrived. While its head is being read, the last answer stands.
    pub(crate) fn oldest_arrival(&mut self, id: DestinationId) -> Option<u64> {
        let (view, first) = (self.views.get_mut(&id)?, self.ledger.destinations.get(&id)?.stored.first());
        if first != view.oldest.map(|(sequence, _)| sequence) {
            let scan = self.buffer.scan(id, first.into_iter(), Cause::Maintenance, false, |sequence, found| {
                view.oldest = found.map(|(facts, _)| (sequence, facts.stored_at_ms));
                ControlFlow::Continue(())
            });
            view.wants_oldest = scan == Scan::Reading;
        }
        view.oldest = view.oldest.filter(|_| first.is_some());
        view.oldest.map(|(_, arrival)| arrival)
    }
}

fn is_paused(destination: &Destination) -> bool {
    destination.settings.paused.consumption || !destination.in_service()
}
