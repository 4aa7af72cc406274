//! Commands that add, reveal and remove messages.

use super::{At, Effect, Fate, Ledger, Staged};
use crate::view::Removal;
use crate::{BlobId, CursorId, DestinationId, Facts, Message, TransactionId};

impl Ledger {
    pub(super) fn publish(
        &mut self,
        id: DestinationId,
        sequence: u64,
        message: Message,
        transaction: Option<TransactionId>,
        cursors: &[(CursorId, bool)],
    ) {
        let facts = *message.facts();
        let mut taken = false;
        if let Some(destination) = self.destinations.get_mut(&id).filter(|found| sequence >= found.next_sequence) {
            destination.next_sequence = sequence.saturating_add(1);
            for &(cursor, exposed) in cursors {
                if let Some(state) = destination.cursors.get_mut(&cursor).filter(|state| !state.closing) {
                    if !std::mem::replace(&mut taken, true) {
                        self.effects.push(Effect::Stored { destination: id, sequence, message: message.clone() });
                    }
                    state.live.insert(sequence);
                    if exposed {
                        state.exposed.insert(sequence);
                    }
                    self.effects.push(Effect::Changed { at: At { destination: id, cursor }, sequence });
                }
            }
            if taken {
                destination.add(sequence, &facts);
                match transaction {
                    Some(_) => _ = destination.uncommitted.insert(sequence),
                    None => destination.hide_if_paused(sequence),
                }
            }
        }
        if !taken {
            self.effects.push(Effect::Dropped { destination: id, reason: Removal::NoSubscriber });
            self.effects.push(Effect::Freed { destination: id, sequence, size: facts.size });
            facts.blob.inspect(|blob| self.drop_blob_if_unused(blob.id));
            return;
        }
        if let Some(blob) = facts.blob.and_then(|blob| self.blobs.get_mut(&blob.id)) {
            blob.references += 1;
        }
        if let Some(transaction) = transaction {
            self.saw_id(transaction.0);
            self.staged.entry(transaction).or_default().push(Staged { destination: id, sequence, size: facts.size });
        }
    }

    pub(crate) fn remove(&mut self, at: At, sequence: u64, size: u64) {
        let Some(destination) = self.destinations.get_mut(&at.destination) else { return };
        let Some(cursor) = destination.cursors.get_mut(&at.cursor) else { return };
        if !cursor.remove(sequence) {
            return;
        }
        let closing = cursor.closing;
        self.annotations.remove(at.cursor, sequence);
        self.effects.push(Effect::Left { cursor: at.cursor, sequence });
        if !destination.is_held_near(at.cursor, sequence) {
            self.effects.push(Effect::Freed { destination: at.destination, sequence, size });
            destination.free(sequence, size).inspect(|blob| self.release_blob(*blob));
        }
        if !self.exchange.borrowed.is_empty() {
            self.end_loan(at.cursor, sequence, Fate::Taken);
        }
        if closing {
            self.drop_cursor_if_closed(at);
        }
    }

    pub(crate) fn remove_everywhere(&mut self, destination: DestinationId, sequence: u64, size: u64) {
        let cursors =
            self.destinations.get(&destination).map(|found| found.cursors.keys().copied().collect::<Vec<_>>());
        self.effects.push(Effect::LeftAll { destination, sequence });
        let start = self.effects.len();
        cursors.into_iter().flatten().for_each(|cursor| self.remove(At { destination, cursor }, sequence, size));
        self.effects.extract_if(start.., |effect| matches!(effect, Effect::Left { .. })).for_each(drop);
    }

    pub(super) fn commit(&mut self, transaction: TransactionId) {
        for Staged { destination, sequence, .. } in self.staged.remove(&transaction).unwrap_or_default() {
            if self.destinations.get_mut(&destination).is_some_and(|found| found.uncommitted.remove(sequence)) {
                self.reveal(destination, sequence);
            }
        }
    }

    pub(super) fn rollback(&mut self, transaction: TransactionId) {
        for Staged { destination, sequence, size } in self.staged.remove(&transaction).unwrap_or_default() {
            self.remove_everywhere(destination, sequence, size);
        }
    }

    pub(super) fn due(&mut self, destination: DestinationId, sequence: u64) {
        if self.destinations.get_mut(&destination).is_some_and(|found| found.delayed.remove(sequence)) {
            self.reveal(destination, sequence);
        }
    }

    fn reveal(&mut self, id: DestinationId, sequence: u64) {
        if let Some(destination) = self.destinations.get_mut(&id) {
            destination.hide_if_paused(sequence);
            self.effects.push(Effect::Revealed { destination: id, sequence });
        }
    }

    pub(super) fn rested(&mut self, at: At, until_ms: u64) {
        if let Some(rested) = self.cursor_mut(at).map(|cursor| cursor.rest_until(until_ms)) {
            self.effects.extend(rested.iter().map(|sequence| Effect::Changed { at, sequence }));
            self.effects.push(Effect::Rested(at));
        }
    }

    pub(super) fn resolve(
        &mut self,
        at: At,
        target: u128,
        arrived: u64,
        is_meant: impl Fn(&super::Assignment) -> bool,
    ) {
        let Some(cursor) = self.cursor_mut(at) else { return };
        let doubtful: Vec<_> = cursor.assigned.extract_if(.., |_, assignment| is_meant(assignment)).collect();
        for (sequence, assignment) in doubtful {
            if assignment.target == target && assignment.number <= arrived {
                self.effects.push(Effect::Dropped { destination: at.destination, reason: Removal::Consumed });
                self.remove(at, sequence, assignment.size);
            } else {
                self.effects.push(Effect::Changed { at, sequence });
            }
        }
        self.effects.push(Effect::Concealed(at.cursor));
    }

    pub(super) fn add_chunk(&mut self, blob: BlobId, sequence: u64, message: Message) {
        self.saw_id(blob.0);
        let chunks = self.destinations.entry(DestinationId::CHUNKS).or_default();
        chunks.next_sequence = sequence.saturating_add(1);
        chunks.add(sequence, &Facts { priority: super::DEFAULT_PRIORITY, ..Facts::default() });
        self.blobs.entry(blob).or_default().chunks.insert(sequence);
        self.effects.push(Effect::Stored { destination: DestinationId::CHUNKS, sequence, message });
    }

    pub(super) fn release_blob(&mut self, id: BlobId) {
        self.blobs.entry(id).and_modify(|blob| blob.references = blob.references.saturating_sub(1));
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
