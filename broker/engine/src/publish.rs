//! How a message enters a destination.

use std::sync::Arc;

use weir_config::{DeliveryMode, DestinationKind};
use weir_selector::Selector;

use crate::format::{Command, Standing, Subscription};
use crate::ledger::Destination;
use crate::view::Removal;
use crate::{
    Abort, BlobId, CursorId, DestinationId, Engine, Event, LinkNote, Mark, Message, Refusal, Ticket, TransactionId,
    matches,
};

#[derive(Debug)]
pub struct Send {
    pub ticket: Ticket,
    pub destination: DestinationId,
    pub message: Message,
    pub transaction: Option<TransactionId>,
    /// How long it may wait for room.
    pub timeout_ms: u64,
    /// The sender's container, for subscriptions that leave out their own.
    pub container: Option<Arc<str>>,
    /// A bridge's stream and the message's mark in it, to be recorded with the message.
    pub stream: Option<(u128, Mark)>,
    /// To be recorded with the message, so that its link can tell afterwards whether it was stored.
    pub note: Option<LinkNote>,
}

/// Who among a topic's subscriptions may get a message.
#[derive(Clone, Copy)]
pub(crate) enum Audience<'a> {
    AllBut(Option<&'a str>),
    Only(CursorId),
}

impl Engine {
    /// Refuses the send, or else answers later with [`Event::Done`] or [`Event::Refused`]. Returns whether it has to
    /// wait for room. The message's blob, if it has one, is the engine's from here on.
    pub fn send(&mut self, send: Send) -> Result<bool, Refusal> {
        let (transaction, deadline_ms) = (send.transaction, self.now_ms.saturating_add(send.timeout_ms));
        if let Some(blob) = send.message.facts().blob {
            self.arriving.finish(blob.id);
        }
        let waits = self.admit(send, deadline_ms)?;
        if let Some(transaction) = transaction.filter(|_| waits).and_then(|id| self.transactions.get_mut(&id)) {
            transaction.waiting_sends += 1;
        }
        Ok(waits)
    }

    /// Counts a message for a temporary destination that is gone, in place of refusing it.
    pub fn drop_reply(&mut self, message: &Message) {
        message.facts().blob.inspect(|blob| self.abandon(blob.id));
        self.destroyed_messages += 1;
    }

    /// Starts the body of a large message. End it with [`Self::send`] or [`Self::abandon`].
    pub fn begin_blob(&mut self) -> BlobId {
        BlobId(self.new_id())
    }

    /// Adds to a body whose message has `size` so far.
    pub fn add_chunk(
        &mut self,
        destination: DestinationId,
        blob: BlobId,
        bytes: &[u8],
        size: u64,
    ) -> Result<(), Refusal> {
        let chunk = Message::chunk(bytes);
        if let Some(shortfall) = self.storage_shortfall(chunk.memory_bytes(), size) {
            return Err(self.explain(shortfall, destination, size));
        }
        let sequence = self.next_sequence(DestinationId::CHUNKS);
        self.journal.boundary();
        self.journal.propose(Command::Chunk { blob, sequence, chunk });
        Ok(())
    }

    pub fn abandon(&mut self, blob: BlobId) {
        if self.arriving.remove(blob) {
            self.waiting.room_changed();
        }
        self.journal.propose(Command::Abandon { blob });
    }

    pub(crate) fn accept(&mut self, send: Send) {
        let Send { ticket, destination, message, transaction, container, stream, note, .. } = send;
        let (durable, ordered) = (self.is_kept_safe(destination, &message), message.facts().ordered);
        if let Some(blob) = message.facts().blob {
            self.arriving.remove(blob.id);
        }
        self.journal.boundary();
        let taken = self.publish(destination, message, transaction, Audience::AllBut(container.as_deref()));
        self.views.entry(destination).and_modify(|view| view.accepted += 1);
        if let Some((stream, mark)) = stream {
            self.journal.propose(Command::Arrive { destination, stream, mark });
        }
        if let Some(note) = note {
            self.note_link(note);
        }
        let homeward = ordered && taken && self.is_kept_at_home(destination);
        let homeward = homeward.then(|| Some((destination, self.views.get(&destination)?.next_sequence - 1))).flatten();
        if let Some(transaction) = transaction.and_then(|id| self.operate(id)) {
            transaction.homeward.extend(homeward);
            // Only the commit promises anything.
            *transaction.sends.entry(destination).or_default() += u64::from(taken);
            self.events.push_back(Event::Done(ticket));
        } else if homeward.is_some() {
            self.answer_once_home(ticket, homeward.into_iter());
        } else {
            self.barrier(ticket, (durable && taken) || stream.is_some());
        }
    }

    /// Whether the message is synced before it is accepted or delivered. Most AMQP clients leave `durable` unset by
    /// default and still take `accepted` for a promise, so only the destination can waive that.
    fn is_kept_safe(&self, destination: DestinationId, message: &Message) -> bool {
        let is_lasting = |found: &Destination| {
            found.standing != Standing::Temporary
                && found.settings.overrides.delivery_mode != Some(DeliveryMode::NonPersistent)
        };
        message.facts().durable || self.ledger.destinations.get(&destination).is_some_and(|found| is_lasting(found))
    }

    /// The send will not be published.
    pub(crate) fn give_up(&mut self, send: &Send, abort: Abort) {
        send.message.facts().blob.inspect(|blob| self.abandon(blob.id));
        send.transaction.map(|id| self.abort(id, abort));
    }

    /// Proposes the message, whatever the limits. Returns false for a topic where nobody wants it.
    pub(crate) fn publish(
        &mut self,
        destination: DestinationId,
        mut message: Message,
        transaction: Option<TransactionId>,
        mut audience: Audience<'_>,
    ) -> bool {
        if let Audience::AllBut(_) = audience
            && self.is_kept_at_home(destination)
            && self.views.get(&destination).is_some_and(|view| view.settings.kind == DestinationKind::Topic)
        {
            message = message.with_audience(audience);
            audience = Audience::Only(self.outbox(destination));
        }
        let Some(state) = self.ledger.destinations.get(&destination) else { return false };
        let (facts, durable) = (*message.facts(), self.is_kept_safe(destination, &message));
        let flows = facts.due_at_ms.is_none() && !facts.ordered && !state.settings.paused.consumption;
        let (mut exposed, mut subscriptions) = (false, Vec::new());
        let wants = |id, subscription: &Subscription, selector: Option<&Selector>| match audience {
            Audience::Only(only) => only == id,
            Audience::AllBut(sender) => {
                (sender.is_none() || subscription.no_local.as_deref() != sender)
                    && selector.is_none_or(|selector| matches(selector, message.head(), 0))
            }
        };
        // A client may publish straight after subscribing, before the log has made the subscription.
        for (at, subscription) in self.subscribing.iter().filter(|(at, _)| at.destination == destination) {
            subscriptions.extend(
                wants(at.cursor, subscription, subscription.parse_selector().as_ref()).then_some((at.cursor, false)),
            );
        }
        for (&id, cursor) in &state.cursors {
            let Some(lane) = self.lanes.get_mut(&id) else { continue };
            let Some(subscription) = &cursor.subscription else {
                exposed = flows && lane.promise(self.journal.applied_index);
                continue;
            };
            if !cursor.closing && wants(id, subscription, lane.selector.as_ref()) {
                subscriptions.push((id, flows && lane.promise(self.journal.applied_index)));
            }
        }
        if state.kind == DestinationKind::Topic && subscriptions.is_empty() {
            self.count_removal(destination, Removal::NoSubscriber, 1);
            facts.blob.inspect(|blob| self.abandon(blob.id));
            return false;
        }
        if durable && transaction.is_none() && (exposed || subscriptions.iter().any(|(_, exposed)| *exposed)) {
            self.journal.require_sync();
        }
        let sequence = self.next_sequence(destination);
        self.charge(destination, sequence, facts.size);
        self.views.entry(destination).and_modify(|view| view.has_durable |= durable);
        self.journal.propose(Command::Publish { destination, sequence, message, transaction, exposed, subscriptions });
        true
    }

    pub(crate) fn count_removal(&mut self, destination: DestinationId, reason: Removal, count: u64) {
        self.views.entry(destination).and_modify(|view| view.removed[reason as usize] += count);
        // Only a declared destination has metrics of its own.
        let is_declared =
            || self.ledger.destinations.get(&destination).is_some_and(|it| it.standing == Standing::Declared);
        if reason.is_loss() && !is_declared() {
            self.destroyed_messages += count;
        }
    }

    fn next_sequence(&mut self, destination: DestinationId) -> u64 {
        let view = self.views.entry(destination).or_default();
        view.next_sequence += 1;
        view.next_sequence - 1
    }
}
