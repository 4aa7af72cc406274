//! A consumer's link: the messages on their way out, and what becomes of those that it leaves unsettled.

use std::collections::VecDeque;

use weir_amqp::codec::{Encoded, Map};
use weir_amqp::connection::{Connection, LinkId, Outgoing};
use weir_amqp::frame::Outcome;
use weir_amqp::message::{Head, Property, jms};
use weir_config::{Action, DestinationKind};
use weir_engine::{Allowance, ConsumerId, Delivery, DestinationId, Settlement, TransactionId};
use weir_member::{Sight, TourId};

use super::ending::Ending;
use super::link::{Link, Role, find_visible};
use super::outbound::{Outbound, Progress};
use super::outcomes::settlement;
use super::{OUTPUT_BYTES_HIGH, Peer};
use crate::frontend::Hub;

/// Shared among all consumers, this bounds the messages that wait for their sockets.
const QUEUED_BYTES_MAX: usize = 16 << 20;

pub(super) struct Outlet {
    pub consumer: ConsumerId,
    pub destination: DestinationId,
    /// The link has been detached, and outcomes are awaited until then.
    pub stopped_until_ms: Option<u64>,
    /// The largest message that the client takes. Zero is no limit.
    pub bytes_max: u64,
    /// The last one that it acknowledged a message in.
    pub last_transaction: Option<TransactionId>,
    /// The client has asked to drain it since that acknowledgement.
    pub was_drained: bool,
    /// A browser sees the other members' parts first, and gets nothing from the engine until then.
    pub tour: Option<TourId>,
    browse: bool,
    settled: bool,
    pub default_outcome: Option<Settlement>,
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
            last_transaction: None,
            was_drained: false,
            tour: None,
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

    /// Returns whether it left deliveries unsettled. `is_transacting` says that it has acknowledged a message in a
    /// transaction that is still open.
    pub(super) fn end(mut self, hub: &mut Hub, ending: Ending, is_jms: bool, is_transacting: bool) -> bool {
        let had_unsettled = hub.engine.unsettled_count(self.consumer) > 0;
        self.give_back_queue(hub);
        self.end_tour(hub);
        // An application can have been working on its oldest message. The rest were only prefetched.
        let (oldest, rest) = match (ending, self.default_outcome) {
            (_, Some(Settlement::Release)) => (None, Settlement::Release),
            (Ending::Expelled, _) | (Ending::Clean, None) => (None, Settlement::Seen),
            // It has given an outcome for all that its application saw, but for what it acknowledged out of order.
            (Ending::Clean, _) if is_jms => {
                hub.engine.settle_passed(self.consumer);
                (None, Settlement::Release)
            }
            // Qpid JMS acknowledges in the transaction before its application gets a message.
            (_, None | Some(Settlement::Fail)) if is_jms && is_transacting => (None, Settlement::Seen),
            (Ending::Doubtful, None | Some(Settlement::Fail)) => (Some(Settlement::Suspect), Settlement::Seen),
            (_, None | Some(Settlement::Fail)) => (Some(Settlement::Fail), Settlement::Seen),
            (_, Some(default_outcome)) => (None, default_outcome),
        };
        if let Some(settlement) = oldest
            && let Some(sequence) = hub.engine.oldest_unsettled(self.consumer)
        {
            hub.engine.settle(self.consumer, sequence, settlement, None);
        }
        hub.consumers.remove(&self.consumer);
        hub.engine.remove_consumer(self.consumer, rest);
        had_unsettled
    }

    /// No consumer can have acted on a message that was not sent whole.
    fn give_back_queue(&mut self, hub: &mut Hub) {
        for outbound in self.queue.drain(..) {
            hub.queued_bytes -= outbound.bytes;
            hub.engine.settle(self.consumer, outbound.sequence, Settlement::Release, None);
        }
    }

    fn end_tour(&mut self, hub: &mut Hub) {
        if let Some(tour) = self.tour.take() {
            hub.tours.remove(&tour);
            hub.members.end_tour(tour);
        }
    }

    /// What the engine may give it.
    fn allowance(&self, amqp: &Connection, link: LinkId, bytes: u64) -> Allowance {
        if self.tour.is_some() {
            return Allowance::default();
        }
        Allowance { credit: amqp.credit(link), bytes, drain: amqp.is_draining(link) }
    }

    fn is_too_large(&self, outbound: &Outbound) -> bool {
        self.bytes_max > 0 && outbound.length() > self.bytes_max
    }

    /// `jms_namespace` is that of the client, if it is Qpid JMS.
    fn pump(&mut self, hub: &mut Hub, amqp: &mut Connection, link: LinkId, jms_namespace: Option<&str>) {
        self.write_queue(hub, amqp, link);
        while let Some(tour) = self.tour.filter(|_| self.queue.is_empty() && amqp.can_transfer(link)) {
            match hub.members.next_sight(tour, amqp.credit(link)) {
                Sight::Message(message, delivery_count) => {
                    let annotations = jms_namespace.and_then(|namespace| reply_kind(hub, namespace, message.head()));
                    let outbound = Outbound::toured(tour, message, delivery_count, annotations.as_ref(), hub.now_ms);
                    if !self.is_too_large(&outbound) {
                        hub.queued_bytes += outbound.bytes;
                        self.queue.push_back(outbound);
                        self.write_queue(hub, amqp, link);
                    }
                }
                Sight::Waiting => return,
                Sight::End => self.end_tour(hub),
            }
        }
    }

    fn write_queue(&mut self, hub: &mut Hub, amqp: &mut Connection, link: LinkId) {
        while let Some(outbound) = self.queue.front_mut().filter(|_| !self.reading) {
            let (tag, tag_bytes) = outbound.tag(self.consumer.cursor);
            let tag = Some(&tag[..tag_bytes]);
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

impl Peer {
    pub(crate) fn deliver(&mut self, hub: &mut Hub, id: LinkId, delivery: Delivery) {
        let (consumer, sequence) = (delivery.consumer, delivery.sequence);
        let mut annotations = delivery.added_annotations();
        if self.is_jms
            && let Some(kind) = reply_kind(hub, self.namespace(), delivery.message.head())
        {
            annotations.get_or_insert_default().merge(&kind);
        }
        let outbound = Outbound::new(delivery, annotations.as_ref(), hub);
        // Every idle consumer may be sent one message of any size, which adds up where thousands share a slow socket.
        let swamped =
            hub.queued_bytes > 2 * QUEUED_BYTES_MAX && (self.stirred.len() > 8 || !self.amqp.can_transfer(id));
        match self.stir(id) {
            Some(outlet) if outlet.is_too_large(&outbound) => hub.engine.refuse_for(consumer, sequence),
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

    pub(crate) fn drained(&mut self, _: &mut Hub, id: LinkId) {
        self.stir(id).into_iter().for_each(|outlet| outlet.drained = !outlet.declining);
    }

    pub(crate) fn chunks_read(&mut self, id: LinkId) {
        self.stir(id).into_iter().for_each(|outlet| outlet.reading = false);
    }

    pub(super) fn flow(&mut self, hub: &mut Hub, id: LinkId) {
        if self.amqp.credit(id) > 0
            && let Err(error) = self.recover_link(hub, id)
        {
            return self.expel_link(hub, id, error);
        }
        let Some(outlet) = self.stir(id) else { return };
        (outlet.drained, outlet.declining) = (false, false);
        let Some(Link { role: Role::Outlet(outlet), .. }) = self.links.get(&id) else { return };
        let has_room =
            outlet.queue.is_empty() && self.amqp.output_length() < OUTPUT_BYTES_HIGH && self.amqp.can_transfer(id);
        let bytes = if has_room { turn_bytes(hub) } else { 0 };
        hub.engine.allow(outlet.consumer, outlet.allowance(&self.amqp, id, bytes));
    }

    /// Moves queued messages into the output, while that has room.
    pub(super) fn pump_outlets(&mut self, hub: &mut Hub) {
        if std::mem::take(&mut self.window_opened) {
            for id in self.links_where(|link| matches!(&link.role, Role::Outlet(_))) {
                self.stir(id);
            }
        }
        let jms_namespace = self.container_namespace.as_deref().filter(|_| self.is_jms);
        for &id in &self.stirred {
            if let Some(Link { role: Role::Outlet(outlet), .. }) = self.links.get_mut(&id) {
                let was_reading = outlet.reading;
                outlet.pump(hub, &mut self.amqp, id, jms_namespace);
                if outlet.reading && !was_reading && outlet.tour.is_none() {
                    hub.awaiting_chunks.push((self.id, id));
                }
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
                hub.engine.allow(outlet.consumer, outlet.allowance(&self.amqp, id, bytes));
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

/// The annotation that tells Qpid JMS the kind of a message's `reply-to`, where its sender wrote none. Qpid JMS would
/// take it to be of the same kind as the destination that the message came from.
fn reply_kind(hub: &Hub, namespace: &str, head: &[u8]) -> Option<Map> {
    let head = Head::parse(head).ok()?;
    let address = head.property(Property::ReplyTo).text()?;
    if head.annotation(jms::REPLY_KIND).is_some() {
        return None;
    }
    let place = find_visible(hub, namespace, address).filter(|place| !place.stand_in)?;
    let kind = i8::from(place.settings.kind == DestinationKind::Topic) + 2 * i8::from(place.temporary);
    Some([(jms::REPLY_KIND, Encoded::new(|writer| writer.byte(kind)))].into_iter().collect())
}

/// A drain ends only once the engine has looked for a message, so it may look even while none could be written.
fn drain_bytes(amqp: &Connection, link: LinkId) -> u64 {
    amqp.is_draining(link).into()
}

/// What one consumer may be given before its socket has taken it.
fn turn_bytes(hub: &Hub) -> u64 {
    (QUEUED_BYTES_MAX / hub.consumers.len().max(1)).clamp(1, OUTPUT_BYTES_HIGH) as u64
}
