//! The requests of consumers: they come, are given credit, settle their messages, and go.

use weir_amqp::codec::Map;

use super::Engine;
use crate::cache::ReadCause;
use crate::format::{BlobId, Command, CursorId, Metadata, TransactionId};
use crate::interface::{Allowance, AnnotateError, Chunk, ConsumerId, ConsumerOptions, Settlement};
use crate::leader::annotations::Annotation;
use crate::leader::dispatch::Hold;
use crate::leader::transactions::Acknowledgement;
use crate::ledger::Removal;

impl Engine {
    /// Returns `None` if the cursor is gone.
    pub fn add_consumer(&mut self, cursor: CursorId, options: ConsumerOptions) -> Option<ConsumerId> {
        let leader = &mut self.leader;
        let number = leader.journal.new_id();
        let mut dispatcher = leader.dispatch.dispatcher(&self.ledger, cursor)?;
        if !dispatcher.add_consumer(number, options, &mut leader.journal, self.now_ms) {
            return None;
        }
        Some(ConsumerId { cursor, number })
    }

    /// Replaces what the consumer may be sent. Call it only when every event has been polled, since the allowance has to
    /// count the deliveries among those.
    pub fn allow(&mut self, id: ConsumerId, allowance: Allowance) {
        if let Some(mut dispatcher) = self.leader.dispatch.dispatcher(&self.ledger, id.cursor) {
            dispatcher.allow(id.number, allowance, &mut self.leader.journal, self.now_ms);
        }
    }

    /// The consumer gets nothing more, but can still settle what it has. A subscription that is not durable ends with
    /// its last consumer.
    pub fn stop_consumer(&mut self, id: ConsumerId) {
        if self.dispatcher(id.cursor).is_some_and(|mut dispatcher| dispatcher.stop_consumer(id.number)) {
            self.leader.forwarding.note_changed(&self.ledger, id.cursor);
            self.end_if_unclaimed(id.cursor);
        }
    }

    /// Removes the consumer, and settles what it still has as `unsettled` says.
    pub fn remove_consumer(&mut self, id: ConsumerId, unsettled: Settlement) {
        self.stop_consumer(id);
        let Some(consumer) = self.leader.dispatch.consumer(id) else { return };
        let sequences: Vec<u64> = consumer.unsettled().iter().map(|(sequence, _)| sequence).collect();
        for sequence in sequences {
            self.settle(id, sequence, unsettled, None);
        }
        if let Some(mut dispatcher) = self.leader.dispatch.dispatcher(&self.ledger, id.cursor) {
            dispatcher.remove_consumer(id.number, &mut self.leader.journal);
            self.leader.on_demand.touch(dispatcher.queue().at().destination, self.now_ms);
        }
    }

    /// Takes a consumer's answer to a delivery. In a transaction it takes effect with the commit.
    pub fn settle(
        &mut self,
        id: ConsumerId,
        sequence: u64,
        settlement: Settlement,
        transaction: Option<TransactionId>,
    ) {
        let leader = &mut self.leader;
        let Some(mut dispatcher) = leader.dispatch.dispatcher(&self.ledger, id.cursor) else { return };
        let Some(unsettled) = dispatcher.take_unsettled(id.number, sequence, settlement) else { return };
        let at = dispatcher.queue().at();
        if let Some(transaction) = transaction {
            self.enlist(transaction, id.number, Acknowledgement { at, sequence, unsettled, settlement });
            return;
        }
        dispatcher.settle(sequence, unsettled, settlement, &mut leader.journal, self.now_ms);
        if settlement == Settlement::Accept {
            leader.statistics.count_removed(&self.ledger, at.destination, Removal::Consumed, 1);
        }
    }

    /// Settles as seen what the consumer has left unsettled although it has accepted a later delivery.
    pub fn settle_passed(&mut self, id: ConsumerId) {
        let Some(consumer) = self.leader.dispatch.consumer(id) else { return };
        let passed = consumer.unsettled().iter().filter(|(_, delivery)| consumer.unsettled().is_passed(delivery));
        for sequence in passed.map(|(sequence, _)| sequence).collect::<Vec<_>>() {
            self.settle(id, sequence, Settlement::Seen, None);
        }
    }

    /// The earliest delivery that the consumer has not settled. If the consumer is at work on any, it is on this one.
    pub fn oldest_unsettled(&mut self, id: ConsumerId) -> Option<u64> {
        self.dispatcher(id.cursor)?.oldest_unsettled(id.number)
    }

    pub fn unsettled_count(&self, id: ConsumerId) -> usize {
        self.leader.dispatch.consumer(id).map_or(0, |consumer| consumer.unsettled().len())
    }

    /// The message is never to be given to this consumer again.
    pub fn refuse_for(&mut self, id: ConsumerId, sequence: u64) {
        if let Some(mut dispatcher) = self.dispatcher(id.cursor) {
            dispatcher.refuse_for(id.number, sequence);
        }
    }

    /// Adds to the annotations of a message that the consumer is about to give back. That needs format 2, so nothing
    /// is added until the upgrade to that is final.
    pub fn annotate(
        &mut self,
        id: ConsumerId,
        sequence: u64,
        added: &Map,
        transaction: Option<TransactionId>,
    ) -> Result<(), AnnotateError> {
        let leader = &mut self.leader;
        let Some(queue) = leader.dispatch.queue(id.cursor) else { return Ok(()) };
        let is_unsettled = queue.consumer(id.number).is_some_and(|it| it.unsettled().get(sequence).is_some());
        if added.is_empty() || !is_unsettled || leader.journal.format() < 2 {
            return Ok(());
        }
        let annotation = leader.annotations.reserve(&self.ledger, queue.at(), sequence, added)?;
        let Some(transaction) = transaction else {
            self.propose_annotation(annotation);
            return Ok(());
        };
        if let Err(annotation) = leader.transactions.annotate(transaction, annotation) {
            leader.annotations.give_up(&annotation);
        }
        Ok(())
    }

    pub(super) fn propose_annotation(&mut self, Annotation { at, sequence, merged }: Annotation) {
        let leader = &mut self.leader;
        leader.forwarding.note_annotated(&self.ledger, at.cursor, sequence, &merged);
        leader.journal.propose(Command::Annotate { at, sequence, annotations: merged });
        leader.dispatch.hold(at.cursor, Hold::Annotate);
        leader.dispatch.wake(at.cursor);
    }

    /// The piece of a large body at `position`, which starts at zero.
    pub fn chunk(&mut self, blob: BlobId, position: u64) -> Chunk {
        self.read_chunk(blob, position, ReadCause::Delivery)
    }

    /// A message that a consumer was given, and has let go of for lack of memory. It is waited for as a chunk is.
    pub fn reload(&mut self, consumer: ConsumerId, sequence: u64) -> Chunk {
        let Some(queue) = self.leader.dispatch.queue(consumer.cursor) else { return Chunk::Lost };
        let destination = queue.at().destination;
        if !self.ledger.destination(destination).is_some_and(|it| it.stored().contains(sequence)) {
            return Chunk::Lost;
        }
        match self.cache.get(destination, sequence) {
            Some(message) => Chunk::Ready(message.clone(), 0),
            None if self.cache.is_damaged(destination, sequence) => Chunk::Lost,
            None => {
                self.cache.load(destination, &[sequence], ReadCause::Delivery, 1);
                self.leader.reloading.insert(destination);
                Chunk::Reading
            }
        }
    }

    /// Like [`Self::chunk`], but its reads count as browsing.
    pub fn browse_chunk(&mut self, blob: BlobId, position: u64) -> Chunk {
        self.read_chunk(blob, position, ReadCause::Browse)
    }

    fn read_chunk(&mut self, blob: BlobId, position: u64, cause: ReadCause) -> Chunk {
        match self.ledger.chunks(blob) {
            Some(chunks) => self.cache.chunk(chunks, position, cause),
            None => Chunk::Lost,
        }
    }

    /// A number for a delivery tag, which tells the message from an earlier one that had the same sequence. There can be
    /// such a one after a store has gone back in time.
    pub fn stamp(&self, metadata: &Metadata) -> u64 {
        self.ledger.stamp(metadata)
    }
}
