//! Hands ready messages to consumers with credit.
//!
//! A message is delivered once it is exposed in the log and is in memory. Both are arranged ahead of need, so that a steady
//! consumer waits for neither.

use std::ops::RangeInclusive;

use weir_config::DestinationKind;
use weir_store::Sequences;

use super::{Dispatcher, QueueState, Turn};
use crate::cache::ReadCause;
use crate::format::{Command, Message};
use crate::interface::{ConsumerId, Delivery, Event};
use crate::leader::dispatch::consumer::Consumer;
use crate::leader::dispatch::filter::Filter;
use crate::leader::dispatch::ready::PRIORITIES;
use crate::ledger::DEFAULT_PRIORITY;

/// One queue makes about this many deliveries in one turn, so that it cannot keep the others waiting.
const TURN_DELIVERIES_MAX: usize = 2048;
/// At most this many messages are exposed and read ahead at once.
const LOOK_AHEAD_MAX: u64 = 4096;
/// A queue reads ahead its consumers' share of an eighth of the cache, within these bounds.
const READ_AHEAD_BYTES: RangeInclusive<u64> = 8 << 10..=2 << 20;

/// What came of offering a consumer its next message.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Offer {
    /// Something changed, so it is worth offering again.
    Progress,
    /// There may be a message for the consumer after a sync, a read or a scan.
    Wait,
    /// There is no message for the consumer.
    Nothing,
    /// The consumer has no allowance left.
    NoCredit,
}

impl QueueState {
    /// Decides whether a message that is published now is about to be delivered. Such a message is exposed in the entry that
    /// publishes it, which saves its delivery a second sync.
    pub(crate) fn expose_on_publish(&mut self, applied_index: u64) -> bool {
        let (index, count) = self.published_exposed;
        let on_their_way = if index == applied_index { count } else { 0 };
        let next_in_rotation = self.rotation.iter().take(4).filter_map(|number| self.consumers.get_key_value(number));
        let mut demand = 0;
        for (number, consumer) in next_in_rotation.chain(self.consumers.first_key_value()) {
            if !consumer.is_browser() && !consumer.is_numbered() && !self.filters.contains_key(number) {
                demand = demand.max(consumer.expected_demand());
            }
        }
        let is_wanted = on_their_way + self.ready.count() < demand;
        self.published_exposed = (applied_index, on_their_way + u64::from(is_wanted));
        is_wanted
    }

    /// Whether the consumer would take whichever message is next. All such consumers get the same answer to an offer.
    fn is_ordinary(&self, number: u64) -> bool {
        let takes_any = |it: &Consumer| !it.is_browser() && it.refused().is_empty() && !it.has_too_many_unsettled();
        self.consumer(number).is_some_and(takes_any)
            && !self.filters.contains_key(&number)
            && !self.units.is_borrower(number)
    }

    fn may_have_messages(&self) -> bool {
        self.ready.count() > 0 || self.browser_count > 0
    }
}

impl Dispatcher<'_> {
    /// Offers messages to the consumers in rotation, until none of them can take one or the turn is used up.
    pub(crate) fn dispatch(&mut self, turn: &mut Turn<'_>) {
        let limit = self.scan_units(turn.cache);
        self.scan_filters(turn.cache);
        if self.queue.is_on_hold() {
            return;
        }
        // What one ordinary consumer cannot have now, no other can, and there may be thousands of them.
        let mut ordinary_must_wait = false;
        // This counts the consumers in a row that had credit and got nothing.
        let mut passed = 0;
        for offers in 0.. {
            if offers >= TURN_DELIVERIES_MAX && passed == 0 {
                self.wake();
                return;
            }
            if passed >= self.queue.rotation.len() || !self.queue.may_have_messages() {
                break;
            }
            let Some(number) = self.queue.rotation.pop_front() else { break };
            let is_skipped = ordinary_must_wait && self.queue.is_ordinary(number);
            let offer = if is_skipped { Offer::Wait } else { self.offer(number, limit, turn) };
            let queue = &mut *self.queue;
            if !ordinary_must_wait && matches!(offer, Offer::Wait | Offer::Nothing) {
                ordinary_must_wait = queue.is_ordinary(number);
            }
            if ordinary_must_wait && queue.filters.is_empty() && queue.browser_count == 0 && !queue.units.has_loans() {
                queue.rotation.push_front(number);
                break;
            }
            match offer {
                Offer::Progress => passed = 0,
                Offer::Wait | Offer::Nothing => passed += 1,
                Offer::NoCredit => {
                    if let Some(consumer) = queue.consumers.get_mut(&number) {
                        consumer.leave_rotation();
                    }
                    continue;
                }
            }
            queue.rotation.push_back(number);
        }
        self.end_drains(limit, turn);
    }

    /// An `Expose` command has been applied.
    pub(crate) fn handle_exposed(&mut self) {
        self.queue.is_exposing = false;
        self.wake();
    }

    fn end_drains(&mut self, limit: u64, turn: &mut Turn<'_>) {
        for number in std::mem::take(&mut self.queue.draining) {
            let offer = self.offer(number, limit, turn);
            let Some(consumer) = self.queue.consumers.get_mut(&number) else { continue };
            if !consumer.is_draining() || consumer.credit() == 0 {
                consumer.cancel_drain();
            } else if offer == Offer::Nothing && consumer.may_end_drain(turn.journal.applied_index()) {
                consumer.end_drain();
                turn.events.push_back(Event::Drained(ConsumerId { cursor: self.queue.at.cursor, number }));
            } else {
                self.queue.draining.push(number);
                if offer == Offer::Progress {
                    self.wake();
                }
            }
        }
    }

    /// Messages from the sequence `limit` on may only be browsed, since they might pass an ordered one.
    fn offer(&mut self, number: u64, limit: u64, turn: &mut Turn<'_>) -> Offer {
        let (queue, destination) = (&*self.queue, self.destination);
        let Some(consumer) = queue.consumer(number).filter(|consumer| consumer.has_allowance()) else {
            return Offer::NoCredit;
        };
        let is_browser = consumer.is_browser();
        let is_paused = !is_browser && destination.settings().paused.consumption;
        if is_paused || !destination.is_in_service() || consumer.has_too_many_unsettled() {
            return Offer::Nothing;
        }
        let filter = queue.filter(number);
        // A match of a higher priority may lie further on, so the first one found is not yet the first to deliver.
        if filter.is_some_and(|filter| !filter.has_caught_up()) && destination.other_priorities().next().is_some() {
            return Offer::Wait;
        }
        let has_seen_all = limit == u64::MAX && filter.is_none_or(|it| it.is_current(destination.next_sequence()));
        let needs_exposure = !is_browser && !consumer.is_numbered();
        let next = if !is_browser && consumer.refused().is_empty() && !queue.units.has_loans() {
            filter.map_or(&queue.ready, Filter::ready).first()
        } else {
            self.upcoming(number).next()
        };
        if is_browser {
            self.skip_browser_to(number, next);
        }
        let Some(sequence) = next.filter(|next| is_browser || *next < limit) else {
            return if has_seen_all { Offer::Nothing } else { Offer::Wait };
        };
        let id = self.queue.at.destination;
        let Some(message) = turn.cache.get(id, sequence).cloned() else {
            if turn.cache.is_damaged(id, sequence) {
                self.withhold(sequence);
                return Offer::Progress;
            }
            if !turn.cache.is_awaited(id, sequence) {
                self.look_ahead(number, turn);
            }
            return Offer::Wait;
        };
        if needs_exposure && !self.cursor.exposed().contains(sequence) {
            if !self.queue.is_exposing {
                self.look_ahead(number, turn);
            }
            return Offer::Wait;
        }
        self.deliver(number, sequence, message, turn);
        Offer::Progress
    }

    fn deliver(&mut self, number: u64, sequence: u64, message: Message, turn: &mut Turn<'_>) {
        let at = self.queue.at;
        let Some(consumer) = self.queue.consumers.get_mut(&number) else { return };
        let is_browser = consumer.is_browser();
        if is_browser {
            consumer.browse_to(self.destination.priority(sequence), sequence + 1);
        }
        if message.metadata().has_expired(turn.now_ms) {
            self.shared.add_expired(at.destination, sequence);
            self.reconsider(sequence);
            turn.expired.push(sequence);
            return;
        }
        consumer.record_delivery(sequence, &message, turn.now_ms);
        let assignment = consumer.next_assignment(message.metadata().size);
        let delivery = Delivery {
            consumer: ConsumerId { cursor: at.cursor, number },
            sequence,
            message,
            delivery_count: self.cursor.delivery_count(sequence),
            annotations: self.ledger.annotations().get(at.cursor, sequence).cloned(),
            number: assignment.map(|assignment| assignment.number),
        };
        if let Some(assignment) = assignment {
            // A bridge may send the message only once its number would survive a crash.
            turn.journal.propose(Command::Assign { at, sequence, assignment });
            turn.journal.require_sync();
            turn.journal.defer(Event::Deliver(delivery));
        } else {
            turn.events.push_back(Event::Deliver(delivery));
        }
        if !is_browser {
            self.take(sequence);
            turn.delivered += 1;
        }
        // A topic's message stays in memory, since its other subscriptions may want it next.
        if self.destination.kind() == DestinationKind::Queue {
            turn.cache.unload(at.destination, sequence);
        }
        self.queue.until_look_ahead = self.queue.until_look_ahead.saturating_sub(1);
        if self.queue.until_look_ahead == 0 && self.queue.may_have_messages() {
            self.look_ahead(number, turn);
        }
    }

    /// Exposes the messages that the consumer is about to take, and starts reading the first that are not in memory.
    fn look_ahead(&mut self, number: u64, turn: &mut Turn<'_>) {
        let queue = &*self.queue;
        let Some(consumer) = queue.consumer(number) else { return };
        // Consumers without selectors take the same messages in turn, so one look serves them all.
        let is_plain = !consumer.is_browser() && !queue.filters.contains_key(&number);
        let others = queue.filters.len() + queue.browser_count;
        let plain_among = |count: usize| if is_plain { count.saturating_sub(others) as u64 } else { 0 };
        let demand = consumer.expected_demand().max(plain_among(queue.rotation.len())).min(LOOK_AHEAD_MAX);
        let sharers = plain_among(queue.consumers.len()).max(1);
        let upcoming: Vec<u64> = self.upcoming(number).take(demand as usize).collect();
        let cause = if consumer.is_browser() { ReadCause::Browse } else { ReadCause::Delivery };
        if !consumer.is_browser() && !consumer.is_numbered() && !queue.is_exposing {
            self.expose(&upcoming, turn);
        }
        self.read_ahead(&upcoming, sharers, cause, turn);
    }

    fn expose(&mut self, upcoming: &[u64], turn: &mut Turn<'_>) {
        let sequences: Sequences = upcoming.iter().copied().filter(|it| !self.cursor.exposed().contains(*it)).collect();
        if sequences.is_empty() {
            return;
        }
        self.queue.is_exposing = true;
        turn.journal.propose(Command::Expose { at: self.queue.at, sequences });
        if turn.has_durable {
            turn.journal.require_sync();
        }
    }

    /// `sharers` is the number of consumers that the messages are read for.
    fn read_ahead(&mut self, upcoming: &[u64], sharers: u64, cause: ReadCause, turn: &mut Turn<'_>) {
        let (id, cache) = (self.queue.at.destination, &mut *turn.cache);
        if cache.count(id) == self.destination.usage().messages {
            self.queue.until_look_ahead = (upcoming.len() as u64 / 2).max(1);
            return;
        }
        let share = cache.budget_bytes() / 8 / self.shared.consumer_count().max(1) * sharers;
        let ahead_bytes = share.clamp(*READ_AHEAD_BYTES.start(), *READ_AHEAD_BYTES.end());
        let (mut resident, mut bytes) = (0, 0);
        while bytes < ahead_bytes
            && let Some(message) = upcoming.get(resident).and_then(|next| cache.get(id, *next))
        {
            resident += 1;
            bytes += message.memory_bytes();
        }
        self.queue.until_look_ahead = (resident as u64 / 2).max(1);
        if bytes < ahead_bytes && upcoming.get(resident).is_some_and(|next| !cache.is_damaged(id, *next)) {
            cache.load(id, &upcoming[resident..], cause, ahead_bytes as usize / 2);
        }
    }

    /// The messages that a consumer would take, in order.
    fn upcoming(&self, number: u64) -> Box<dyn Iterator<Item = u64> + '_> {
        let queue = &*self.queue;
        let Some(consumer) = queue.consumer(number) else { return Box::new(std::iter::empty()) };
        if let Some(positions) = consumer.browse_positions() {
            return Box::new(self.upcoming_for_browser(number, positions));
        }
        let ready: Box<dyn Iterator<Item = u64>> = if consumer.refused().is_empty() {
            Box::new(queue.ready_for(number).iter())
        } else {
            Box::new(queue.ready_for(number).iter_without(consumer.refused()))
        };
        Box::new(ready.filter(move |next| !queue.units.has_loans() || !queue.units.is_lent_to_another(*next, number)))
    }

    /// A browser also sees the messages that only wait for their turn in a unit of order.
    fn upcoming_for_browser(&self, number: u64, positions: [u64; PRIORITIES]) -> impl Iterator<Item = u64> {
        let (queue, destination, cursor) = (&*self.queue, self.destination, self.cursor);
        let wanted = queue.filter(number).map_or(cursor.live(), Filter::matched);
        let members_of = move |priority: u8| match destination.other_priorities().find(|(it, _)| *it == priority) {
            Some((_, members)) => Some((priority, members)),
            None if priority == DEFAULT_PRIORITY => Some((priority, wanted)),
            None => None,
        };
        let is_shown = move |next: u64| {
            let is_withheld = cursor.held().contains(next)
                || cursor.retrying().contains(next)
                || cursor.assigned().contains_key(&next);
            destination.is_visible(next) && queue.is_free(next) && !is_withheld
        };
        (0..PRIORITIES as u8).rev().filter_map(members_of).flat_map(move |(priority, members)| {
            let unseen = members.from(positions[usize::from(priority)]);
            unseen.filter(move |next| {
                wanted.contains(*next) && destination.priority(*next) == priority && is_shown(*next)
            })
        })
    }

    /// Moves a browser past all that comes before `next`, so that none of it is looked at again.
    fn skip_browser_to(&mut self, number: u64, next: Option<u64>) {
        let end = self.queue.filter(number).map_or(self.destination.next_sequence(), Filter::scanned_to);
        let Some(browser) = self.queue.consumers.get_mut(&number) else { return };
        let Some(next) = next else { return browser.skip_priorities(0, end) };
        let priority = self.destination.priority(next);
        browser.skip_priorities(priority + 1, end);
        browser.browse_to(priority, next);
    }
}
