//! Hands ready messages to consumers with credit.
//!
//! A message is delivered once it is exposed in the log and in memory. Both are arranged ahead of need, so that a
//! steady consumer waits for neither.

use crate::buffer::Cause;
use crate::format::{Assignment, At, Command};
use crate::lane::{LEVELS, Lane, Unsettled};
use crate::ledger::{Cursor, DEFAULT_PRIORITY, Destination};
use crate::{ConsumerId, Delivery, Engine, Event, Facts, Message};

/// Deliveries from one lane in one turn.
const TURN_DELIVERIES_MAX: usize = 2048;
const LOOKAHEAD_MAX: u64 = 4096;
/// Bounds the memory of a consumer that takes and never settles.
pub(crate) const UNSETTLED_MAX: usize = 65_536;
/// Read ahead at once: the consumers' share of an eighth of the buffer, within these.
const READ_AHEAD_BYTES: std::ops::RangeInclusive<u64> = 8 << 10..=2 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Offer {
    /// Something changed, so offer again.
    Progress,
    /// There may be a message for it, after a sync, a read or a scan.
    Wait,
    Nothing,
    /// It has no credit or no room.
    Sated,
}

impl Engine {
    pub(crate) fn dispatch(&mut self, at: At) {
        let limit = self.scan_units(at);
        if self.lanes.get(&at.cursor).is_some_and(|lane| !lane.filters.is_empty()) {
            self.scan_filters(at);
        }
        // What one ordinary consumer cannot have now, no other can, and there may be thousands.
        let (mut passed, mut is_stuck) = (0, false);
        for turn in 0.. {
            let Some(lane) = self.lanes.get_mut(&at.cursor).filter(|lane| lane.holds == 0) else { return };
            if turn >= TURN_DELIVERIES_MAX && passed == 0 {
                return lane.wake(&mut self.awake);
            }
            let worth_trying = passed < lane.hungry.len() && (lane.ready.count() > 0 || lane.browsers > 0);
            let Some(number) = lane.hungry.pop_front_if(|_| worth_trying) else { break };
            let offer = if is_stuck && lane.is_ordinary(number) { Offer::Wait } else { self.offer(at, number, limit) };
            let Some(lane) = self.lanes.get_mut(&at.cursor) else { return };
            is_stuck = is_stuck || (matches!(offer, Offer::Wait | Offer::Nothing) && lane.is_ordinary(number));
            if is_stuck && lane.filters.is_empty() && lane.browsers == 0 && !lane.units.has_loans() {
                lane.hungry.push_front(number);
                break;
            }
            match offer {
                Offer::Sated => _ = lane.consumers.entry(number).and_modify(|consumer| consumer.hungry = false),
                _ => lane.hungry.push_back(number),
            }
            passed = if offer == Offer::Progress { 0 } else { passed + usize::from(offer != Offer::Sated) };
        }
        self.end_drains(at, limit);
    }

    fn end_drains(&mut self, at: At, limit: u64) {
        let draining =
            self.lanes.get_mut(&at.cursor).map(|lane| std::mem::take(&mut lane.draining)).unwrap_or_default();
        for number in draining {
            let offer = self.offer(at, number, limit);
            let Some(lane) = self.lanes.get_mut(&at.cursor) else { return };
            let Some(consumer) = lane.consumers.get_mut(&number) else { continue };
            let settled = consumer.drain_after <= self.journal.applied_index
                && consumer.stream.as_ref().is_none_or(|stream| stream.deferred == 0);
            if !consumer.allowance.drain || consumer.allowance.credit == 0 {
                consumer.allowance.drain = false;
            } else if offer == Offer::Nothing && settled {
                (consumer.allowance.credit, consumer.allowance.drain) = (0, false);
                self.events.push_back(Event::Drained(ConsumerId { cursor: at.cursor, number }));
            } else {
                lane.draining.push(number);
                if offer == Offer::Progress {
                    lane.wake(&mut self.awake);
                }
            }
        }
    }

    fn offer(&mut self, at: At, number: u64, limit: u64) -> Offer {
        let (Some((destination, cursor)), Some(lane)) = (self.ledger.get(at), self.lanes.get_mut(&at.cursor)) else {
            return Offer::Sated;
        };
        let consumer = lane.consumers.get(&number);
        let Some(consumer) = consumer.filter(|found| found.allowance.credit > 0 && found.allowance.bytes > 0) else {
            return Offer::Sated;
        };
        let browses = consumer.browse.is_some();
        let paused = !browses && destination.settings.paused.consumption;
        if paused || !destination.in_service() || consumer.unsettled.len() >= UNSETTLED_MAX {
            return Offer::Nothing;
        }
        let filter = lane.filters.get(&number);
        if filter.is_some_and(|filter| !filter.caught_up) && destination.levels().next().is_some() {
            return Offer::Wait;
        }
        let complete = limit == u64::MAX && filter.is_none_or(|filter| filter.is_current(destination.next_sequence));
        let plain = !browses && consumer.refused.is_empty() && !lane.units.has_loans();
        let needs_exposure = !browses && consumer.stream.is_none();
        let next = if plain {
            filter.map_or(&lane.ready, |filter| &filter.ready).first()
        } else {
            upcoming(destination, cursor, lane, number).next()
        };
        if browses {
            skip_to(destination, lane, number, next);
        }
        let Some(sequence) = next.filter(|next| browses || *next < limit) else {
            return if complete { Offer::Nothing } else { Offer::Wait };
        };
        let Some(message) = self.buffer.get(at.destination, sequence).cloned() else {
            if self.buffer.is_damaged(at.destination, sequence) {
                self.withhold(at, sequence);
                return Offer::Progress;
            }
            if !self.buffer.is_awaited(at.destination, sequence) {
                self.look_ahead(at, number);
            }
            return Offer::Wait;
        };
        if needs_exposure && !cursor.exposed.contains(sequence) {
            if !lane.exposing {
                self.look_ahead(at, number);
            }
            return Offer::Wait;
        }
        let delivery_count = cursor.delivery_count(sequence);
        self.deliver(at, number, sequence, message, delivery_count);
        Offer::Progress
    }

    fn deliver(&mut self, at: At, number: u64, sequence: u64, message: Message, delivery_count: u32) {
        let (Some(lane), Some(view)) = (self.lanes.get_mut(&at.cursor), self.views.get_mut(&at.destination)) else {
            return;
        };
        let Some(consumer) = lane.consumers.get_mut(&number) else { return };
        let facts = *message.facts();
        if let (Some(positions), Some(destination)) =
            (&mut consumer.browse, self.ledger.destinations.get(&at.destination))
        {
            positions[usize::from(destination.level(sequence))] = sequence + 1;
        }
        if facts.has_expired(self.now_ms) {
            return self.expire(at.destination, sequence);
        }
        consumer.delivered += 1;
        consumer.willing_ms = self.now_ms;
        consumer.allowance.credit -= 1;
        let bytes = message.memory_bytes() + facts.blob.map_or(0, |blob| blob.bytes);
        consumer.allowance.bytes = consumer.allowance.bytes.saturating_sub(bytes);
        let mut delivery = Delivery {
            consumer: ConsumerId { cursor: at.cursor, number },
            sequence,
            message,
            delivery_count,
            annotations: self.ledger.annotations.get(at.cursor, sequence).cloned(),
            number: None,
        };
        if let Some(stream) = &mut consumer.stream {
            stream.last_number += 1;
            stream.deferred += 1;
            delivery.number = Some(stream.last_number);
            let assignment = Assignment {
                bridge: stream.bridge,
                target: stream.target,
                number: stream.last_number,
                size: facts.size,
            };
            self.journal.propose(Command::Assign { at, sequence, assignment });
            self.journal.require_sync();
            self.journal.defer(Event::Deliver(delivery));
        } else {
            self.events.push_back(Event::Deliver(delivery));
        }
        if consumer.browse.is_none() {
            let Facts { size, redelivery_limit, .. } = facts;
            let (skips_delay, ordinal) = (consumer.skips_delay, consumer.delivered);
            let unsettled = Unsettled { size, redelivery_limit, since_ms: self.now_ms, skips_delay, ordinal };
            consumer.unsettled.insert(sequence, unsettled);
            lane.take(sequence);
            view.delivered += 1;
        }
        if self.buffer.swapping && view.settings.kind == weir_config::DestinationKind::Queue {
            self.buffer.unload(at.destination, sequence);
        }
        lane.until_lookahead = lane.until_lookahead.saturating_sub(1);
        if lane.until_lookahead == 0 && (lane.ready.count() > 0 || lane.browsers > 0) {
            self.look_ahead(at, number);
        }
    }

    /// Exposes the messages that the consumer is about to take, and starts reading the first that are not in memory.
    fn look_ahead(&mut self, at: At, number: u64) {
        let (Some((destination, cursor)), Some(lane)) = (self.ledger.get(at), self.lanes.get_mut(&at.cursor)) else {
            return;
        };
        let Some(consumer) = lane.consumers.get(&number) else { return };
        // Consumers without selectors take the same messages in turn, so one look serves them all.
        let (is_plain, choosy) = (consumer.browse.is_none() && !lane.filters.contains_key(&number), lane.filters.len());
        let plain = |all: usize| if is_plain { all.saturating_sub(choosy + lane.browsers) as u64 } else { 0 };
        let appetite = consumer.appetite().max(plain(lane.hungry.len())).min(LOOKAHEAD_MAX);
        let upcoming: Vec<u64> = upcoming(destination, cursor, lane, number).take(appetite as usize).collect();
        let cause = if consumer.browse.is_some() { Cause::Browse } else { Cause::Delivery };
        if consumer.browse.is_none() && consumer.stream.is_none() && !lane.exposing {
            let sequences: weir_store::Sequences =
                upcoming.iter().copied().filter(|next| !cursor.exposed.contains(*next)).collect();
            if !sequences.is_empty() {
                lane.exposing = true;
                self.journal.propose(Command::Expose { at, sequences });
                if self.views.get(&at.destination).is_some_and(|view| view.has_durable) {
                    self.journal.require_sync();
                }
            }
        }
        if self.buffer.resident_count(at.destination) == destination.messages {
            lane.until_lookahead = (upcoming.len() as u64 / 2).max(1);
            return;
        }
        let share = self.buffer.budget_bytes / 8 / self.consumers.max(1) * plain(lane.consumers.len()).max(1);
        let ahead_bytes = share.clamp(*READ_AHEAD_BYTES.start(), *READ_AHEAD_BYTES.end());
        let (mut resident, mut bytes) = (0, 0);
        while let Some(message) = upcoming
            .get(resident)
            .and_then(|next| self.buffer.get(at.destination, *next))
            .filter(|_| bytes < ahead_bytes)
        {
            (resident, bytes) = (resident + 1, bytes + message.memory_bytes());
        }
        lane.until_lookahead = (resident as u64 / 2).max(1);
        if bytes < ahead_bytes
            && upcoming.get(resident).is_some_and(|next| !self.buffer.is_damaged(at.destination, *next))
        {
            self.buffer.load(at.destination, &upcoming[resident..], cause, ahead_bytes as usize / 2);
        }
    }
}

/// The messages that a consumer would take, in order.
fn upcoming<'a>(
    destination: &'a Destination,
    cursor: &'a Cursor,
    lane: &'a Lane,
    number: u64,
) -> Box<dyn Iterator<Item = u64> + 'a> {
    let Some(consumer) = lane.consumers.get(&number) else { return Box::new(std::iter::empty()) };
    let filter = lane.filters.get(&number);
    let Some(positions) = consumer.browse else {
        let ready = filter.map_or(&lane.ready, |filter| &filter.ready);
        let ready: Box<dyn Iterator<Item = u64>> = if consumer.refused.is_empty() {
            Box::new(ready.iter())
        } else {
            Box::new(ready.iter_without(&consumer.refused))
        };
        let lent = move |next: u64| lane.units.has_loans() && lane.units.is_lent_to_another(next, number);
        return Box::new(ready.filter(move |next| !lent(*next)));
    };
    let wanted = filter.map_or(&cursor.live, |filter| &filter.matched);
    let in_use = move |level: &u8| *level == DEFAULT_PRIORITY || destination.levels().any(|(used, _)| used == *level);
    let on_level = move |level: u8| {
        let members = destination.levels().find(|(used, _)| *used == level).map_or(wanted, |(_, members)| members);
        members
            .from(positions[usize::from(level)])
            .filter(move |next| wanted.contains(*next) && destination.level(*next) == level)
    };
    let withheld = move |next: u64| {
        [&lane.busy, &lane.leaving, &cursor.held, &cursor.resting].iter().any(|set| set.contains(next))
            || cursor.assigned.contains_key(&next)
    };
    Box::new(
        (0..LEVELS as u8)
            .rev()
            .filter(in_use)
            .flat_map(on_level)
            .filter(move |next| !destination.is_unborn(*next) && !withheld(*next)),
    )
}

/// Moves a browser past all that comes before `next`, so that it is not looked at again.
fn skip_to(destination: &Destination, lane: &mut Lane, number: u64, next: Option<u64>) {
    let end = lane.filters.get(&number).map_or(destination.next_sequence, |filter| filter.scanned_to);
    let Some(positions) = lane.consumers.get_mut(&number).and_then(|consumer| consumer.browse.as_mut()) else { return };
    let level = next.map(|next| usize::from(destination.level(next)));
    positions[level.map_or(0, |level| level + 1)..].fill(end);
    level.zip(next).inspect(|(level, next)| positions[*level] = *next);
}
