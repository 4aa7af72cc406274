//! Keeps the engine's views in step with the ledger.

use weir_config::status::Usage;
use weir_config::{DestinationKind, TEMPORARY_PREFIX};

use crate::format::{At, Command, Subscription};
use crate::lane::Lane;
use crate::ledger::{BUCKET_BITS, Effect};
use crate::timers::Timer;
use crate::view::View;
use crate::{ConsumerId, CursorId, DestinationId, Engine, Event, Message};

/// A subscription that is not durable ends if no consumer has come for it by then.
const UNCLAIMED_SUBSCRIPTION_MS: u64 = 10_000;

impl Engine {
    pub(crate) fn apply(&mut self, command: Command) {
        self.ledger.apply(command);
        let mut effects = std::mem::take(&mut self.ledger.effects);
        effects.drain(..).for_each(|effect| self.react(effect));
        effects.shrink_to(64);
        self.ledger.effects = effects;
    }

    fn react(&mut self, effect: Effect) {
        match effect {
            Effect::Stored { destination, sequence, message } => self.stored(destination, sequence, message),
            Effect::Changed { at, sequence } => self.reconsider(at, sequence),
            Effect::Left { cursor, sequence } => self.left(cursor, sequence),
            Effect::Revealed { destination, sequence } => self.reconsider_everywhere(destination, sequence),
            Effect::LeftAll { destination, sequence } => {
                self.cursors_of(destination).into_iter().for_each(|cursor| self.left(cursor, sequence))
            }
            Effect::Dropped { destination, reason } if self.views.contains_key(&destination) => {
                self.count_removal(destination, reason, 1)
            }
            Effect::Dropped { .. } => self.destroyed_messages += 1,
            Effect::Freed { destination, sequence, size } => self.freed(destination, sequence, size),
            Effect::Returned { at, sequence } => {
                self.lift_hold(at.cursor);
                self.schedule_retry(at);
                self.release(at, sequence);
            }
            Effect::Exposed(cursor) => {
                self.lanes.entry(cursor).and_modify(|lane| lane.exposing = false);
                self.wake(cursor);
            }
            Effect::Concealed(cursor) => self.lift_hold(cursor),
            Effect::Rested(at) => self.schedule_retry(at),
            Effect::Handed { at, sequence } => self.release(at, sequence),
            Effect::Received => self.membership.news.received = true,
            Effect::Decided { source, number, fate } => self.membership.news.decided.push((source, number, fate)),
            Effect::LinkNoted(note) => self.link_noted(note),
            Effect::Annotated { cursor, bytes } => {
                self.proposed_annotation_bytes -= bytes;
                self.lift_hold(cursor);
            }
            Effect::Configured => self.configured(),
            Effect::DestinationAdded(id) => self.add_view(id),
            Effect::DestinationDropped { id, messages } => self.drop_view(id, messages),
            Effect::CursorAdded(at) => self.add_lane(at),
            Effect::CursorClosing(at) => {
                self.cancel_consumers(at.cursor);
                self.rebuild(at);
            }
            Effect::CursorDropped(cursor) => {
                self.cancel_consumers(cursor);
                self.stir(cursor);
                self.lanes.remove(&cursor).inspect(|lane| self.consumers -= lane.consumers.len() as u64);
            }
        }
    }

    pub(crate) fn reconsider_everywhere(&mut self, destination: DestinationId, sequence: u64) {
        self.cursors_of(destination)
            .into_iter()
            .for_each(|cursor| self.reconsider(At { destination, cursor }, sequence));
    }

    fn cursors_of(&self, destination: DestinationId) -> Vec<CursorId> {
        self.ledger.destinations.get(&destination).into_iter().flat_map(|found| found.cursors.keys().copied()).collect()
    }

    fn stored(&mut self, destination: DestinationId, sequence: u64, message: Message) {
        let facts = *message.facts();
        self.buffer.insert(destination, sequence, message);
        facts.due_at_ms.inspect(|time| self.add_deadline(destination, sequence, *time, false));
        facts.expires_at_ms.inspect(|time| self.add_deadline(destination, sequence, *time, true));
    }

    fn left(&mut self, cursor: CursorId, sequence: u64) {
        let Some(lane) = self.lanes.get_mut(&cursor) else { return };
        let at = lane.at;
        if let Some(unit) = lane.forget(sequence) {
            lane.wake(&mut self.awake);
            self.promote(at, unit);
        }
    }

    fn freed(&mut self, destination: DestinationId, sequence: u64, size: u64) {
        self.buffer.remove(destination, sequence);
        self.gone_home(destination, Some(sequence));
        let view = self.views.get_mut(&destination).filter(|_| destination != DestinationId::CHUNKS);
        self.waiting.room_made(destination, view.as_ref().and_then(|view| view.quota));
        let Some(view) = view else { return };
        view.expired.remove(sequence);
        let bucket = sequence >> BUCKET_BITS;
        if view.buckets.contains_key(&bucket)
            && self.ledger.destinations.get(&destination).is_none_or(|found| !found.deadlines.contains_key(&bucket))
        {
            self.drop_bucket(destination, bucket);
        }
        self.discharge(destination, Some(sequence), Usage { messages: 1, bytes: size });
    }

    pub(crate) fn add_view(&mut self, id: DestinationId) {
        let Some(destination) = self.ledger.destinations.get(&id) else { return };
        if destination.in_service() {
            self.addresses.insert(destination.address.clone(), id);
        }
        let copies = destination.cursors.keys().flat_map(|cursor| self.ledger.exchange.borrowed_at(*cursor));
        let copies: Vec<_> = copies.map(|(sequence, copy)| (sequence, copy.size)).collect();
        let view = View::new(destination, &copies, self.ledger.armed(Some(id)));
        if id != DestinationId::CHUNKS {
            self.charged += view.charged;
        }
        self.views.insert(id, view);
        self.restore_deadlines(id);
    }

    fn drop_view(&mut self, id: DestinationId, messages: u64) {
        let Some(view) = self.views.get(&id) else { return };
        let (charged, buckets) = (view.charged, view.buckets.keys().copied().collect::<Vec<_>>());
        if self.addresses.get(&view.settings.address) == Some(&id) {
            self.addresses.remove(&view.settings.address);
        }
        // A reply to a requester that has gone is no reason to fail, or its worker would retry for ever.
        if !view.settings.address.starts_with(TEMPORARY_PREFIX) {
            self.abort_senders_to(id);
        }
        self.gone_home(id, None);
        self.discharge(id, None, charged);
        buckets.into_iter().for_each(|bucket| self.drop_bucket(id, bucket));
        if self.views.remove(&id).is_some_and(|view| view.settings.kind == DestinationKind::Topic) {
            self.subscriptions.retain(|_, at| at.destination != id);
            self.subscribing.retain(|(at, _)| at.destination != id);
        }
        self.buffer.drop_shelf(id);
        self.waiting.room_changed();
        self.destroyed_messages += messages;
    }

    pub(crate) fn add_lane(&mut self, at: At) {
        let Some((_, cursor)) = self.ledger.get(at) else { return };
        if cursor.subscription.as_ref().is_some_and(|subscription| !subscription.key.durable) {
            self.timers.insert((self.now_ms + UNCLAIMED_SUBSCRIPTION_MS, Timer::Unclaimed(at.cursor)));
        }
        self.subscribing.retain(|(pending, _)| *pending != at);
        let lane = self.lanes.entry(at.cursor).or_insert_with(|| Lane::new(at));
        lane.selector = cursor.subscription.as_ref().and_then(Subscription::parse_selector);
        self.schedule_retry(at);
        self.rebuild(at);
    }

    pub(crate) fn cancel_consumers(&mut self, cursor: CursorId) {
        let numbers = self.lanes.get(&cursor).into_iter().flat_map(|lane| lane.consumers.keys());
        self.events.extend(numbers.map(|&number| Event::Cancelled(ConsumerId { cursor, number })));
    }

    fn lift_hold(&mut self, cursor: CursorId) {
        self.lanes.entry(cursor).and_modify(|lane| lane.holds -= 1);
        self.wake(cursor);
    }
}
