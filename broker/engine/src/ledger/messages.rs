//! Commands that add, reveal and remove messages.

use bytes::Bytes;
use weir_config::DestinationKind;
use weir_store::Sequences;

use super::Ledger;
use super::annotations::Annotations;
use super::destination::DEFAULT_PRIORITY;
use super::effect::{Effect, Removal};
use crate::format::{
    Assignment, Batch, BlobId, CursorRef, DestinationId, Fate, Guarded, Message, Metadata, Placement, Staged,
    TransactionId,
};

/// A message that leaves more cursors than this at once has one effect for them all.
const EFFECTS_APART_MAX: usize = 16;

impl Ledger {
    /// Gives the message to each of the placement's cursors that is still open. Returns false if there is none.
    pub(super) fn publish(&mut self, place: &Placement, message: Message, transaction: Option<TransactionId>) -> bool {
        let (&Placement { destination: id, sequence, .. }, metadata) = (place, *message.metadata());
        if !self.store(place, message, transaction.is_some()) {
            self.effects.push(Effect::Dropped { destination: id, reason: Removal::NoSubscriber });
            self.effects.push(Effect::Freed { destination: id, sequence, size: metadata.size });
            if let Some(blob) = metadata.blob {
                self.drop_blob_if_unused(blob.id);
            }
            return false;
        }
        if let Some(blob) = metadata.blob {
            self.refer_to_blob(blob.id);
        }
        if let Some(transaction) = transaction {
            self.reserve_id(transaction.0);
            self.staged.entry(transaction).or_default().push(Staged { destination: id, sequence, size: metadata.size });
        }
        true
    }

    pub(super) fn publish_batch(&mut self, Batch { transaction, forms, guards, at_ms }: Batch) {
        // The body must outlast a placement that no cursor takes, since a later one may be taken.
        let blob = forms.first().and_then(|(message, _)| message.metadata().blob);
        if let Some(blob) = blob {
            self.refer_to_blob(blob.id);
        }
        let mut messages = Vec::new();
        for (message, placements) in forms {
            for place in placements {
                if self.publish(&place, message.clone(), transaction) && !guards.is_empty() {
                    let size = message.metadata().size;
                    messages.push(Staged { destination: place.destination, sequence: place.sequence, size });
                }
            }
        }
        if let Some(blob) = blob {
            self.release_blob(blob.id);
        }
        match transaction {
            _ if guards.is_empty() => {}
            Some(transaction) => {
                // A restart rolls back what is in `staged`, and the guards may be all that this transaction has.
                self.reserve_id(transaction.0);
                self.staged.entry(transaction).or_default();
                self.deduplication.stage(transaction, Guarded { guards, messages });
            }
            None => self.check_guards(Guarded { guards, messages }, at_ms),
        }
    }

    /// Returns false if no cursor took the message.
    fn store(&mut self, place: &Placement, message: Message, is_staged: bool) -> bool {
        let &Placement { destination: id, sequence, exposed, .. } = place;
        let Some(destination) = self.destinations.get_mut(&id).filter(|it| sequence >= it.next_sequence()) else {
            return false;
        };
        destination.advance_past(sequence);
        let (metadata, queue) = (*message.metadata(), [(id.queue_cursor(), exposed)]);
        let (mut unstored, mut holders) = (Some(message), 0);
        for &(cursor, is_exposed) in if place.subscriptions.is_empty() { &queue[..] } else { &place.subscriptions } {
            if !destination.give(cursor, sequence, is_exposed) {
                continue;
            }
            holders += 1;
            if let Some(message) = unstored.take() {
                self.effects.push(Effect::Stored { destination: id, sequence, message });
            }
            self.effects.push(Effect::Changed { at: CursorRef { destination: id, cursor }, sequence });
        }
        if holders == 0 {
            return false;
        }
        destination.add(sequence, &metadata, holders);
        if is_staged {
            destination.stage(sequence, metadata.size);
        } else {
            destination.hide_if_paused(sequence);
        }
        true
    }

    pub(super) fn remove(&mut self, at: CursorRef, sequence: u64, size: u64) {
        let Some(destination) = self.destinations.get_mut(&at.destination) else { return };
        let Some(was_last) = destination.take_from(at.cursor, sequence) else { return };
        let is_topic = destination.kind() == DestinationKind::Topic;
        self.annotations.remove(at.cursor, sequence);
        self.effects.push(Effect::Left { cursor: at.cursor, sequence });
        if was_last {
            self.effects.push(Effect::Freed { destination: at.destination, sequence, size });
            if let Some(blob) = destination.free(sequence, size) {
                self.release_blob(blob);
            }
        }
        if !self.forwarding.borrowed.is_empty() {
            self.end_loan(at.cursor, sequence, Fate::Taken);
        }
        if is_topic {
            self.drop_cursor_if_closed(at);
        }
    }

    pub(super) fn remove_everywhere(&mut self, destination: DestinationId, sequence: u64, size: u64) {
        let Some(holders) = self.destination(destination).map(|it| it.holders_of(sequence).collect::<Vec<_>>()) else {
            return;
        };
        let (start, are_many) = (self.effects.len(), holders.len() > EFFECTS_APART_MAX);
        if are_many {
            self.effects.push(Effect::LeftEverywhere { destination, sequence });
        }
        for cursor in holders {
            self.remove(CursorRef { destination, cursor }, sequence, size);
        }
        if are_many {
            self.effects.extract_if(start.., |effect| matches!(effect, Effect::Left { .. })).for_each(drop);
        }
    }

    /// Drops the messages that salvage could not read. `bytes` is the size of those that are left.
    pub(crate) fn drop_unreadable(&mut self, id: DestinationId, unreadable: &Sequences, bytes: u64) {
        for sequence in unreadable.iter() {
            self.remove_everywhere(id, sequence, 0);
        }
        self.effects.clear();
        if let Some(destination) = self.destinations.get_mut(&id) {
            destination.set_bytes(bytes);
        }
    }

    pub(super) fn commit(&mut self, transaction: TransactionId) {
        for Staged { destination: id, sequence, size } in self.staged.remove(&transaction).unwrap_or_default() {
            if let Some(destination) = self.destinations.get_mut(&id)
                && destination.unstage(sequence, size)
            {
                destination.hide_if_paused(sequence);
                self.effects.push(Effect::ChangedEverywhere { destination: id, sequence });
            }
        }
    }

    pub(super) fn rollback(&mut self, transaction: TransactionId) {
        self.deduplication.unstage(transaction);
        for Staged { destination, sequence, size } in self.staged.remove(&transaction).unwrap_or_default() {
            self.remove_everywhere(destination, sequence, size);
        }
    }

    pub(super) fn end_delivery_delays(&mut self, id: DestinationId, sequences: &Sequences) {
        let Some(destination) = self.destinations.get_mut(&id) else { return };
        for sequence in sequences.iter() {
            if destination.end_delay(sequence) {
                destination.hide_if_paused(sequence);
                self.effects.push(Effect::ChangedEverywhere { destination: id, sequence });
            }
        }
    }

    pub(super) fn end_retry_delays(&mut self, at: CursorRef, until_ms: u64) {
        let Some(cursor) = self.cursor_mut(at) else { return };
        let due = cursor.end_retry_delays(until_ms);
        self.effects.extend(due.iter().map(|sequence| Effect::Changed { at, sequence }));
        self.effects.push(Effect::RetriesChanged(at));
    }

    /// Ends the assignments that `is_meant` picks. Those that have `arrived` at `target` are consumed, and the rest are
    /// free to be delivered again.
    pub(super) fn resolve(
        &mut self,
        at: CursorRef,
        target: u128,
        arrived: u64,
        is_meant: impl Fn(&Assignment) -> bool,
    ) {
        let Some(cursor) = self.cursor_mut(at) else { return };
        for (sequence, assignment) in cursor.take_assignments(is_meant) {
            if assignment.target == target && assignment.number <= arrived {
                self.effects.push(Effect::Dropped { destination: at.destination, reason: Removal::Consumed });
                self.remove(at, sequence, assignment.size);
            } else {
                self.effects.push(Effect::Changed { at, sequence });
            }
        }
        self.effects.push(Effect::Resolved(at.cursor));
    }

    pub(super) fn annotate(&mut self, at: CursorRef, sequence: u64, annotations: Bytes) {
        self.effects.push(Effect::Annotated { cursor: at.cursor, bytes: Annotations::cost(&annotations) });
        if self.get(at).is_some_and(|(_, cursor)| cursor.live().contains(sequence)) {
            self.annotations.set(at.cursor, sequence, annotations);
        }
    }

    pub(super) fn add_chunk(&mut self, blob: BlobId, sequence: u64, message: Message) {
        self.reserve_id(blob.0);
        let chunks = self.destinations.entry(DestinationId::CHUNKS).or_default();
        chunks.advance_past(sequence);
        chunks.add(sequence, &Metadata { priority: DEFAULT_PRIORITY, ..Metadata::default() }, 1);
        self.blobs.entry(blob).or_default().chunks.insert(sequence);
        self.effects.push(Effect::Stored { destination: DestinationId::CHUNKS, sequence, message });
    }

    fn refer_to_blob(&mut self, id: BlobId) {
        if let Some(blob) = self.blobs.get_mut(&id) {
            blob.references += 1;
        }
    }

    pub(super) fn release_blob(&mut self, id: BlobId) {
        if let Some(blob) = self.blobs.get_mut(&id) {
            blob.references = blob.references.saturating_sub(1);
        }
        self.drop_blob_if_unused(id);
    }

    pub(super) fn drop_blob_if_unused(&mut self, id: BlobId) {
        if self.blobs.get(&id).is_some_and(|blob| blob.references == 0)
            && let Some(blob) = self.blobs.remove(&id)
            && let Some(chunks) = self.destinations.get_mut(&DestinationId::CHUNKS)
        {
            for sequence in blob.chunks.iter() {
                chunks.free(sequence, 0);
                self.effects.push(Effect::Freed { destination: DestinationId::CHUNKS, sequence, size: 0 });
            }
        }
    }
}
