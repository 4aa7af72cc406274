//! How a message enters a destination: it is admitted by the limits, and then published to the log.

use weir_config::{DeliveryMode, DestinationKind};

use super::Engine;
use crate::format::{BlobId, Command, DestinationId, Lifecycle, Message, TransactionId};
use crate::interface::{Abort, Event, Limit, Refusal, Send, Ticket};
use crate::leader::quotas::{Shortfall, WaitingSend};
use crate::leader::statistics::Circumstances;
use crate::ledger::{Destination, Removal};
use crate::message::Audience;

/// How a message is to be published, beside its destination.
#[derive(Clone, Copy)]
pub(super) struct Publication<'a> {
    pub transaction: Option<TransactionId>,
    pub audience: Audience<'a>,
    /// The message is a copy that another member lends, so it counts toward no limit here.
    pub is_borrowed: bool,
}

impl<'a> Publication<'a> {
    pub(super) fn to(audience: Audience<'a>) -> Self {
        Self { transaction: None, audience, is_borrowed: false }
    }
}

impl Engine {
    /// Refuses the send, or else answers later with [`Event::Done`] or [`Event::Refused`]. Returns whether the send has to
    /// wait for room. The message's blob, if it has one, is the engine's from here on.
    pub fn send(&mut self, send: Send) -> Result<bool, Refusal> {
        let (transaction, deadline_ms) = (send.transaction, self.now_ms.saturating_add(send.timeout_ms));
        if let Some(blob) = send.message.metadata().blob {
            self.leader.quotas.finish_arriving(blob.id);
        }
        let waits = self.admit(send, deadline_ms)?;
        if waits && let Some(id) = transaction {
            self.leader.transactions.begin_wait(id);
        }
        Ok(waits)
    }

    /// Accepts the send, holds it until `deadline_ms`, or refuses it. Returns whether it is waiting.
    fn admit(&mut self, send: Send, deadline_ms: u64) -> Result<bool, Refusal> {
        let id = send.destination;
        if let Err(refusal) = self.check_open(&send) {
            return Err(self.refuse(&send, refusal));
        }
        let Some(shortfall) = self.shortfall(id, &send.message) else {
            self.accept(send);
            return Ok(false);
        };
        if deadline_ms > self.now_ms && self.leader.quotas.may_wait(id) {
            self.leader.quotas.wait(WaitingSend { send, deadline_ms }, shortfall);
            return Ok(true);
        }
        let refusal = self.leader.quotas.refusal(shortfall, id, send.message.metadata().size);
        Err(self.refuse(&send, refusal))
    }

    /// Checks all that no amount of waiting for room would change.
    fn check_open(&self, send: &Send) -> Result<(), Refusal> {
        let destination = self.ledger.destination(send.destination).filter(|it| it.is_in_service());
        let (settings, size) = (destination.ok_or(Refusal::Missing)?.settings(), send.message.metadata().size);
        if size > settings.maximum_message_size {
            return Err(Refusal::too_large(&settings.address, size, settings.maximum_message_size));
        }
        if settings.paused.production || settings.paused.insertion {
            return Err(Refusal::Paused(settings.address.clone()));
        }
        match send.transaction {
            Some(id) => self.leader.transactions.check(id).map_err(Refusal::Aborted),
            None => Ok(()),
        }
    }

    /// What keeps the message out of the destination for now: a limit, the disk, or an earlier send that waits.
    pub(super) fn shortfall(&self, id: DestinationId, message: &Message) -> Option<Shortfall> {
        let (quotas, metadata) = (&self.leader.quotas, message.metadata());
        quotas
            .shortfall(id, metadata.size)
            .or_else(|| self.storage_shortfall(message.memory_bytes(), metadata.size))
            .or_else(|| quotas.earlier_shortfall(id, metadata))
    }

    /// Whether the disk, or with swapping off the cache, lacks room for `bytes` more of a message of `size`.
    pub(super) fn storage_shortfall(&self, bytes: u64, size: u64) -> Option<Shortfall> {
        let in_memory = self.cache.message_bytes() + self.leader.journal.pending_bytes() + bytes;
        let needed = in_memory.max(self.leader.quotas.total().bytes + size);
        if !self.cache.is_swapping() && needed > self.cache.budget_bytes() {
            Some(Shortfall::of_broker(Limit::MessageBuffer, self.cache.budget_bytes()))
        } else if !self.disk_has_room(bytes) {
            Some(Shortfall::of_broker(Limit::Disk, 0))
        } else {
            None
        }
    }

    fn accept(&mut self, send: Send) {
        let Send { ticket, destination: id, message, transaction, container, stream, note, .. } = send;
        let is_durable = self.ledger.destination(id).is_some_and(|destination| is_durable(destination, &message));
        let is_ordered = message.metadata().ordered;
        if let Some(blob) = message.metadata().blob {
            self.leader.quotas.accept_arriving(blob.id);
        }
        self.leader.journal.boundary();
        let audience = Audience::AllBut(container.as_deref());
        let sequence = self.publish(id, message, Publication { transaction, audience, is_borrowed: false });

        let leader = &mut self.leader;
        leader.statistics.count_accepted(id);
        if let Some((stream, mark)) = stream {
            leader.journal.propose(Command::Arrive { destination: id, stream, mark });
        }
        if let Some(note) = note {
            leader.link_notes.note(note, &mut leader.journal);
        }
        let homeward = if is_ordered && self.ledger.is_kept_at_home(id) { sequence } else { None };
        if let Some(transaction) = transaction
            && let Some(work) = leader.transactions.operate(transaction, &mut leader.timers, self.now_ms)
        {
            if sequence.is_some() && work.staged.is_empty() {
                work.staged.push(transaction);
            }
            if let Some(sequence) = homeward {
                work.homeward.push((id, sequence));
            }
            *work.sends.entry(id).or_default() += u64::from(sequence.is_some());
            // Only the commit promises anything, so this answer need not wait for the log.
            self.events.push_back(Event::Done(ticket));
        } else if let Some(sequence) = homeward {
            leader.forwarding.answer_once_home(ticket, [(id, sequence)], &mut leader.journal);
        } else {
            self.barrier(ticket, (is_durable && sequence.is_some()) || stream.is_some());
        }
    }

    /// Proposes the message, whatever the limits, and returns its sequence. Returns `None` if no subscription wants it.
    pub(super) fn publish(&mut self, id: DestinationId, mut message: Message, how: Publication<'_>) -> Option<u64> {
        let (destination, leader) = (self.ledger.destination(id)?, &mut self.leader);
        let Publication { transaction, mut audience, is_borrowed } = how;
        let is_topic = destination.kind() == DestinationKind::Topic;
        if is_topic && matches!(audience, Audience::AllBut(_)) && self.ledger.is_kept_at_home(id) {
            message = message.with_audience(audience);
            audience = Audience::Only(leader.subscriptions.outbox(id, &mut leader.journal));
        }
        let (metadata, is_durable) = (*message.metadata(), is_durable(destination, &message));
        let is_deliverable =
            metadata.due_at_ms.is_none() && !metadata.ordered && !destination.settings().paused.consumption;
        let applied_index = leader.journal.applied_index();
        let (mut exposed, mut subscriptions) = (false, Vec::new());
        if is_topic {
            for cursor in leader.subscriptions.recipients((id, destination), &message, audience, &leader.dispatch) {
                subscriptions
                    .push((cursor, is_deliverable && leader.dispatch.expose_on_publish(cursor, applied_index)));
            }
            if subscriptions.is_empty() {
                leader.statistics.count_removed(&self.ledger, id, Removal::NoSubscriber, 1);
                self.abandon_blob_of(&message);
                return None;
            }
        } else {
            exposed = is_deliverable && leader.dispatch.expose_on_publish(id.queue_cursor(), applied_index);
        }
        // A consumer must not see a durable message that a crash could still take back.
        if is_durable && transaction.is_none() && (exposed || subscriptions.iter().any(|(_, exposed)| *exposed)) {
            leader.journal.require_sync();
        }
        let sequence = leader.catalog.new_sequence(id, is_durable);
        if is_borrowed {
            leader.quotas.add_copy(id, sequence);
        } else {
            leader.quotas.charge(id, metadata.size);
        }
        self.check_thresholds(id);
        let command = Command::Publish { destination: id, sequence, message, transaction, exposed, subscriptions };
        self.leader.journal.propose(command);
        Some(sequence)
    }

    /// The destination's usage has changed.
    pub(super) fn check_thresholds(&mut self, id: DestinationId) {
        let leader = &mut self.leader;
        if leader.quotas.check_thresholds(id, &mut leader.journal, &mut self.events) {
            self.cache.set_paging(id, leader.quotas.is_paging(id));
        }
    }

    /// Whether a threshold of the destination's or of the broker's is armed, so that producers are to be slowed.
    pub fn is_armed(&self, destination: Option<DestinationId>) -> bool {
        self.leader.quotas.armed(None).any() || self.leader.quotas.armed(destination).any()
    }

    /// Tries the sends that wait for room again, if any of them may now fit or has timed out.
    pub(super) fn admit_waiting_sends(&mut self) {
        for WaitingSend { send, deadline_ms } in self.leader.quotas.take_waiting(self.now_ms) {
            let (ticket, transaction) = (send.ticket, send.transaction);
            match self.admit(send, deadline_ms) {
                Ok(true) => continue,
                Ok(false) => {}
                Err(refusal) => self.events.push_back(Event::Refused(ticket, refusal)),
            }
            self.end_wait(transaction);
        }
    }

    /// Drops the waiting sends of producers that have gone. They get no event.
    pub fn withdraw(&mut self, is_gone: impl FnMut(Ticket) -> bool) {
        for send in self.leader.quotas.withdraw(is_gone) {
            self.give_up(&send, Abort::LinkClosed);
            self.end_wait(send.transaction);
        }
    }

    /// A send has stopped waiting, so a commit that waited for it may go ahead.
    fn end_wait(&mut self, transaction: Option<TransactionId>) {
        if let Some(id) = transaction
            && let Some(ticket) = self.leader.transactions.end_wait(id)
        {
            self.commit(id, ticket);
        }
    }

    fn refuse(&mut self, send: &Send, refusal: Refusal) -> Refusal {
        self.count_refusal(send.destination, &refusal);
        self.give_up(send, if let Refusal::Aborted(abort) = refusal { abort } else { Abort::SendRefused });
        refusal
    }

    /// The send will not be published, so its transaction cannot commit.
    fn give_up(&mut self, send: &Send, abort: Abort) {
        self.abandon_blob_of(&send.message);
        if let Some(id) = send.transaction {
            self.abort(id, abort);
        }
    }

    /// Counts a refusal. The caller uses this for those that it makes itself.
    pub fn count_refusal(&mut self, destination: DestinationId, refusal: &Refusal) {
        let circumstances = self.circumstances(destination);
        self.leader.statistics.count_refused(destination, refusal, circumstances, self.now_ms);
    }

    pub(super) fn circumstances(&self, id: DestinationId) -> Circumstances {
        Circumstances { stored_messages: self.leader.quotas.usage(id).messages, revision: self.ledger.revision() }
    }

    /// Counts a message for a temporary destination that is gone, in place of refusing it.
    pub fn drop_reply(&mut self, message: &Message) {
        self.abandon_blob_of(message);
        self.leader.statistics.count_destroyed();
    }

    /// Starts the body of a large message. End it with [`Self::send`] or [`Self::abandon`].
    pub fn begin_blob(&mut self) -> BlobId {
        BlobId(self.leader.journal.new_id())
    }

    /// Counts a large message that has `size` so far toward its destination's limits, before its next chunk is added. The
    /// message could have waited `timeout_ms` for room, so for that long it may exceed a limit together with what is stored.
    pub fn count_arriving(
        &mut self,
        destination: DestinationId,
        blob: BlobId,
        size: u64,
        timeout_ms: u64,
    ) -> Result<(), Refusal> {
        self.leader.quotas.count_arriving(destination, blob, size, timeout_ms, self.now_ms)
    }

    /// Adds to the body of a message that has `size` so far.
    pub fn add_chunk(
        &mut self,
        destination: DestinationId,
        blob: BlobId,
        bytes: &[u8],
        size: u64,
    ) -> Result<(), Refusal> {
        let chunk = Message::chunk(bytes);
        if let Some(shortfall) = self.storage_shortfall(chunk.memory_bytes(), size) {
            return Err(self.leader.quotas.refusal(shortfall, destination, size));
        }
        let sequence = self.leader.catalog.new_sequence(DestinationId::CHUNKS, false);
        self.leader.journal.boundary();
        self.leader.journal.propose(Command::Chunk { blob, sequence, chunk });
        Ok(())
    }

    /// Drops a body whose message will not be sent.
    pub fn abandon(&mut self, blob: BlobId) {
        self.leader.quotas.abandon_arriving(blob);
        self.leader.journal.propose(Command::Abandon { blob });
    }

    fn abandon_blob_of(&mut self, message: &Message) {
        if let Some(blob) = message.metadata().blob {
            self.abandon(blob.id);
        }
    }
}

/// Whether the message is synced before it is accepted or delivered. Most AMQP clients leave `durable` unset by default and
/// still take `accepted` for a promise, so only the destination can waive that.
fn is_durable(destination: &Destination, message: &Message) -> bool {
    let is_waived = destination.lifecycle() == Lifecycle::Temporary
        || destination.settings().overrides.delivery_mode == Some(DeliveryMode::NonPersistent);
    message.metadata().durable || !is_waived
}
