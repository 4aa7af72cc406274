//! Commands that add, reveal and remove messages.

use bytes::Bytes;
use weir_store::Sequences;

use super::Ledger;
use super::annotations::Annotations;
use super::destination::DEFAULT_PRIORITY;
use super::effect::{Effect, Removal};
use crate::format::{
    Assignment, BlobId, CursorId, CursorRef, DestinationId, Fate, Message, Metadata, Staged, TransactionId,
};

impl Ledger {
    /// Gives the message to each of `cursors` that is still open. The flag says whether it is exposed there.
    pub(super) fn publish(
        &mut self,
        id: DestinationId,
        sequence: u64,
        message: Message,
        transaction: Option<TransactionId>,
        cursors: &[(CursorId, bool)],
    ) {
        let metadata = *message.metadata();
        if !self.store(id, sequence, message, transaction.is_some(), cursors) {
            self.effects.push(Effect::Dropped { destination: id, reason: Removal::NoSubscriber });
            self.effects.push(Effect::Freed { destination: id, sequence, size: metadata.size });
            if let Some(blob) = metadata.blob {
                self.drop_blob_if_unused(blob.id);
            }
            return;
        }
        if let Some(blob) = metadata.blob.and_then(|blob| self.blobs.get_mut(&blob.id)) {
            blob.references += 1;
        }
        if let Some(transaction) = transaction {
            self.reserve_id(transaction.0);
            self.staged.entry(transaction).or_default().push(Staged { destination: id, sequence, size: metadata.size });
        }
    }

    /// Returns false if no cursor took the message.
    fn store(
        &mut self,
        id: DestinationId,
        sequence: u64,
        message: Message,
        is_staged: bool,
        cursors: &[(CursorId, bool)],
    ) -> bool {
        let Some(destination) = self.destinations.get_mut(&id).filter(|it| sequence >= it.next_sequence()) else {
            return false;
        };
        destination.advance_past(sequence);
        let metadata = *message.metadata();
        let mut unstored = Some(message);
        for &(cursor, is_exposed) in cursors {
            let Some(taker) = destination.cursor_mut(cursor).filter(|it| !it.is_closing()) else { continue };
            if let Some(message) = unstored.take() {
                self.effects.push(Effect::Stored { destination: id, sequence, message });
            }
            taker.add(sequence, is_exposed);
            self.effects.push(Effect::Changed { at: CursorRef { destination: id, cursor }, sequence });
        }
        if unstored.is_some() {
            return false;
        }
        destination.add(sequence, &metadata);
        if is_staged {
            destination.stage(sequence);
        } else {
            destination.hide_if_paused(sequence);
        }
        true
    }

    pub(super) fn remove(&mut self, at: CursorRef, sequence: u64, size: u64) {
        let Some(destination) = self.destinations.get_mut(&at.destination) else { return };
        let Some(cursor) = destination.cursor_mut(at.cursor) else { return };
        if !cursor.remove(sequence) {
            return;
        }
        let is_closing = cursor.is_closing();
        self.annotations.remove(at.cursor, sequence);
        self.effects.push(Effect::Left { cursor: at.cursor, sequence });
        if !destination.is_live_elsewhere(at.cursor, sequence) {
            self.effects.push(Effect::Freed { destination: at.destination, sequence, size });
            if let Some(blob) = destination.free(sequence, size) {
                self.release_blob(blob);
            }
        }
        if !self.forwarding.borrowed.is_empty() {
            self.end_loan(at.cursor, sequence, Fate::Taken);
        }
        if is_closing {
            self.drop_cursor_if_closed(at);
        }
    }

    fn remove_everywhere(&mut self, destination: DestinationId, sequence: u64, size: u64) {
        self.effects.push(Effect::LeftEverywhere { destination, sequence });
        let start = self.effects.len();
        for at in self.cursors_of(destination) {
            self.remove(at, sequence, size);
        }
        // The one effect above stands for these.
        self.effects.extract_if(start.., |effect| matches!(effect, Effect::Left { .. })).for_each(drop);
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
        for Staged { destination: id, sequence, .. } in self.staged.remove(&transaction).unwrap_or_default() {
            if let Some(destination) = self.destinations.get_mut(&id)
                && destination.commit(sequence)
            {
                destination.hide_if_paused(sequence);
                self.effects.push(Effect::ChangedEverywhere { destination: id, sequence });
            }
        }
    }

    pub(super) fn rollback(&mut self, transaction: TransactionId) {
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
        chunks.add(sequence, &Metadata { priority: DEFAULT_PRIORITY, ..Metadata::default() });
        self.blobs.entry(blob).or_default().chunks.insert(sequence);
        self.effects.push(Effect::Stored { destination: DestinationId::CHUNKS, sequence, message });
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
