//! A consumer's link: the messages on their way out, and the outcomes that come back.

use std::collections::VecDeque;

use weir_amqp::codec::{Encoded, Map};
use weir_amqp::connection::{self, Connection, LinkId, Outgoing};
use weir_amqp::frame::{DeliveryState, Outcome};
use weir_amqp::message::{Head, Property, jms};
use weir_config::{Action, DestinationKind};
use weir_engine::{Allowance, ConsumerId, Delivery, DestinationId, Settlement};

use super::link::{Ending, Link, Role};
use super::outbound::{Outbound, Progress};
use super::{OUTPUT_BYTES_HIGH, Peer};
use crate::core::{Hub, Pending};

/// Shared among all consumers, this bounds the messages that wait for their sockets.
const QUEUED_BYTES_MAX: usize = 16 << 20;

pub(super) struct Outlet {
    pub consumer: ConsumerId,
    pub destination: DestinationId,
    /// The link has been detached, and outcomes are awaited until then.
    pub stopped_until_ms: Option<u64>,
    /// The largest message that the client takes. Zero is no limit.
    pub bytes_max: u64,
    browse: bool,
    settled: bool,
    default_outcome: Option<Settlement>,
    queue: VecDeque<Outbound>,
    /// The engine has nothing more, so the drain ends once the queue is written.
    drained: bool,
    /// It has given a message back, so it must take no later one until it is allowed more.
    declining: bool,
    stirred: bool,
    reading: bool,
}

impl Outlet {
    pub(super) fn new(
        consumer: ConsumerId,
        destination: DestinationId,
        browse: bool,
        settled: bool,
        default_outcome: Option<&Outcome>,
    ) -> Self {
        Self {
            consumer,
            destination,
            stopped_until_ms: None,
            bytes_max: 0,
            browse,
            settled,
            default_outcome: default_outcome.map(settlement),
            queue: VecDeque::new(),
            drained: false,
            declining: false,
            stirred: false,
            reading: false,
        }
    }

    pub(super) fn action(&self) -> Action {
        if self.browse { Action::Browse } else { Action::Receive }
    }

    /// Whether outcomes may still come after a detach. The deliveries of a link that is not closed stay live. And
    /// clients that ask for a failure by default release what they had only prefetched, some of them after closing.
    pub(super) fn awaits_outcomes(&self, hub: &Hub, closed: bool) -> bool {
        (!closed || self.default_outcome == Some(Settlement::Fail))
            && hub.engine.unsettled_count(self.consumer) > self.queue.len()
    }

    pub(super) fn stop(&mut self, hub: &mut Hub, until_ms: u64) {
        self.stopped_until_ms = Some(until_ms);
        hub.engine.stop_consumer(self.consumer);
        self.give_back_queue(hub);
    }

    /// Returns whether it left deliveries unsettled.
    pub(super) fn end(mut self, hub: &mut Hub, ending: Ending, is_jms: bool) -> bool {
        let had_unsettled = hub.engine.unsettled_count(self.consumer) > 0;
        self.give_back_queue(hub);
        let settlement = match (ending, self.default_outcome) {
            (_, Some(Settlement::Release)) => Settlement::Release,
            (Ending::Expelled, _) | (Ending::Clean, None) => Settlement::Seen,
            // It has given an outcome for all that its application saw.
            (Ending::Clean, _) if is_jms => Settlement::Release,
            (_, default_outcome) => default_outcome.unwrap_or(Settlement::Fail),
        };
        hub.consumers.remove(&self.consumer);
        hub.engine.remove_consumer(self.consumer, settlement);
        had_unsettled
    }

    /// No consumer can have acted on a message that was not sent whole.
    fn give_back_queue(&mut self, hub: &mut Hub) {
        for outbound in self.queue.drain(..) {
            hub.queued_bytes -= outbound.bytes;
            hub.engine.settle(self.consumer, outbound.sequence, Settlement::Release, None);
        }
    }

    fn pump(&mut self, hub: &mut Hub, amqp: &mut Connection, link: LinkId) {
        while let Some(outbound) = self.queue.front_mut().filter(|_| !self.reading) {
            let mut tag = [0; 16];
            tag[..8].copy_from_slice(&outbound.number.unwrap_or(self.consumer.cursor.0).to_be_bytes());
            tag[8..].copy_from_slice(&outbound.sequence.to_be_bytes());
            let tag = Some(&tag[..if outbound.number.is_some() { 8 } else { 16 }]);
            let (sequence, settled) = (outbound.sequence, self.settled);
            match outbound.write(hub, amqp, link, Outgoing { token: sequence, tag, settled, state: None }) {
                Progress::Sent if settled => hub.engine.settle(self.consumer, sequence, Settlement::Accept, None),
                Progress::Sent => {}
                Progress::Lost => hub.engine.settle(self.consumer, sequence, Settlement::Damaged, None),
                // The consumer has taken its credit back. Numbered messages must keep their order, so they stay.
                Progress::Blocked
                    if !outbound.started && outbound.number.is_none() && amqp.credit(link) == 0 && !self.browse =>
                {
                    return self.give_back_queue(hub);
                }
                Progress::Blocked => return,
                Progress::Reading => {
                    self.reading = true;
                    return;
                }
            }
            hub.queued_bytes -= self.queue.pop_front().map_or(0, |sent| sent.bytes);
        }
        if self.queue.is_empty() && std::mem::take(&mut self.drained) {
            amqp.finish_drain(link);
        }
    }
}

fn settlement(outcome: &Outcome) -> Settlement {
    match outcome {
        Outcome::Accepted => Settlement::Accept,
        Outcome::Rejected(_) => Settlement::Reject,
        Outcome::Modified { failed: true, .. } => Settlement::Fail,
        Outcome::Released | Outcome::Modified { .. } => Settlement::Release,
    }
}

impl Peer {
    pub(crate) fn deliver(&mut self, hub: &mut Hub, id: LinkId, delivery: Delivery) {
        let (consumer, sequence) = (delivery.consumer, delivery.sequence);
        let annotations = if self.is_jms { self.reply_kind(hub, delivery.message.head()) } else { None };
        let outbound = Outbound::new(delivery, annotations.as_ref(), hub.now_ms);
        // Every idle consumer may be sent one message of any size, which adds up where thousands share a slow socket.
        let swamped =
            hub.queued_bytes > 2 * QUEUED_BYTES_MAX && (self.stirred.len() > 8 || !self.amqp.can_transfer(id));
        match self.stir(id) {
            Some(outlet) if (1..outbound.length()).contains(&outlet.bytes_max) => {
                hub.engine.refuse_for(consumer, sequence)
            }
            Some(outlet) if outlet.declining || (swamped && !outlet.browse && outbound.number.is_none()) => {
                outlet.declining = true;
                hub.engine.allow(consumer, Allowance::default());
            }
            Some(outlet) => {
                hub.queued_bytes += outbound.bytes;
                return outlet.queue.push_back(outbound);
            }
            None => {}
        }
        hub.engine.settle(consumer, sequence, Settlement::Release, None);
    }

    /// The annotation that tells Qpid JMS the kind of a message's `reply-to`, where its sender wrote none. Qpid JMS
    /// would take it to be of the same kind as the destination that the message came from.
    fn reply_kind(&self, hub: &Hub, head: &[u8]) -> Option<Map> {
        let head = Head::parse(head).ok()?;
        let address = head.property(Property::ReplyTo).text()?;
        if head.annotation(jms::REPLY_KIND).is_some() {
            return None;
        }
        let place = self.find(hub, address).ok().filter(|place| !place.stand_in)?;
        let kind = i8::from(place.settings.kind == DestinationKind::Topic) + 2 * i8::from(place.temporary);
        Some([(jms::REPLY_KIND, Encoded::new(|writer| writer.byte(kind)))].into_iter().collect())
    }

    pub(crate) fn drained(&mut self, _: &mut Hub, id: LinkId) {
        self.stir(id).into_iter().for_each(|outlet| outlet.drained = !outlet.declining);
    }

    pub(crate) fn chunks_read(&mut self, id: LinkId) {
        self.stir(id).into_iter().for_each(|outlet| outlet.reading = false);
    }

    pub(super) fn flow(&mut self, hub: &mut Hub, id: LinkId) {
        let (credit, drain) = (self.amqp.credit(id), self.amqp.is_draining(id));
        if credit > 0
            && let Err(error) = self.recover_link(hub, id)
        {
            return self.expel_link(hub, id, error);
        }
        let Some(outlet) = self.stir(id) else { return };
        (outlet.drained, outlet.declining) = (false, false);
        let (idle, consumer) = (outlet.queue.is_empty(), outlet.consumer);
        let has_room = idle && self.amqp.output_length() < OUTPUT_BYTES_HIGH && self.amqp.can_transfer(id);
        let bytes = if has_room { turn_bytes(hub) } else { 0 };
        hub.engine.allow(consumer, Allowance { credit, bytes, drain });
    }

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
            let Some(Link { role: Role::Outlet(outlet), .. }) = self.links.get(&id) else { continue };
            let settlement = match outcome {
                _ if transaction.is_err() => Settlement::Fail,
                Some(outcome) => settlement(outcome),
                // Settling with no outcome is how several clients acknowledge.
                None => outlet.default_outcome.unwrap_or(Settlement::Accept),
            };
            let enlisted_in = *transaction.as_ref().unwrap_or(&None);
            for &(_, sequence) in run {
                if matches!(outcome, Some(Outcome::Modified { undeliverable_here: true, .. })) {
                    hub.engine.refuse_for(outlet.consumer, sequence);
                }
                hub.engine.settle(outlet.consumer, sequence, settlement, enlisted_in);
            }
            let is_finished = outlet.stopped_until_ms.is_some() && hub.engine.unsettled_count(outlet.consumer) == 0;
            match &transaction {
                Ok(_) => self.confirm(hub, to_confirm, state),
                // Qpid JMS goes on acknowledging in a transaction whose coordinator has been closed. It learns of the
                // rollback from its commit, and would not replace a consumer that was closed.
                Err(_) if self.is_jms => {}
                Err(error) => self.expel_link(hub, id, error.clone()),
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

    /// Moves queued messages into the output, while that has room.
    pub(super) fn pump_outlets(&mut self, hub: &mut Hub) {
        if std::mem::take(&mut self.window_opened) {
            for id in self.links_where(|link| matches!(&link.role, Role::Outlet(_))) {
                self.stir(id);
            }
        }
        for &id in &self.stirred {
            if let Some(Link { role: Role::Outlet(outlet), .. }) = self.links.get_mut(&id) {
                let was_reading = outlet.reading;
                outlet.pump(hub, &mut self.amqp, id);
                hub.awaiting_chunks.extend((outlet.reading && !was_reading).then_some((self.id, id)));
            }
        }
        // Each gets to go first in turn.
        let turn = self.stirred.len().min(1);
        self.stirred.rotate_left(turn);
    }

    /// Lets the engine fill the queues that are empty. Returns whether any other could be written at once.
    pub(super) fn renew_allowances(&mut self, hub: &mut Hub) -> bool {
        if self.amqp.output_length() >= OUTPUT_BYTES_HIGH {
            return false;
        }
        let bytes = turn_bytes(hub);
        self.stirred.retain(|&id| {
            let Some(Link { role: Role::Outlet(outlet), .. }) = self.links.get_mut(&id) else { return false };
            if outlet.queue.is_empty() {
                let bytes = if self.amqp.can_transfer(id) { bytes } else { drain_bytes(&self.amqp, id) };
                outlet.declining = false;
                hub.engine.allow(
                    outlet.consumer,
                    Allowance { credit: self.amqp.credit(id), bytes, drain: self.amqp.is_draining(id) },
                );
            }
            outlet.stirred = !outlet.queue.is_empty() && !outlet.reading && self.amqp.can_transfer(id);
            outlet.stirred
        });
        !self.stirred.is_empty()
    }

    /// An attached consumer's link, which is to be looked at when the connection is next written.
    fn stir(&mut self, id: LinkId) -> Option<&mut Outlet> {
        let Some(Link { role: Role::Outlet(outlet), .. }) = self.links.get_mut(&id) else { return None };
        outlet.stopped_until_ms.is_none().then(|| {
            self.stirred.extend((!std::mem::replace(&mut outlet.stirred, true)).then_some(id));
            &mut **outlet
        })
    }
}

/// A drain ends only once the engine has looked for a message, so it may look even while none could be written.
fn drain_bytes(amqp: &Connection, link: LinkId) -> u64 {
    amqp.is_draining(link).into()
}

/// What one consumer may be given before its socket has taken it.
fn turn_bytes(hub: &Hub) -> u64 {
    (QUEUED_BYTES_MAX / hub.consumers.len().max(1)).clamp(1, OUTPUT_BYTES_HIGH) as u64
}
