//! The little that the queues of one broker have in common.

use rustc_hash::FxHashMap;
use weir_store::Sequences;

use crate::format::{CursorId, DestinationId};

#[derive(Default)]
pub(super) struct Shared {
    /// The queues that have work to do, in the order in which they were woken.
    awake: Vec<CursorId>,
    consumer_count: u64,
    /// The messages that have expired and are still stored. A topic's subscriptions share one set.
    expired: FxHashMap<DestinationId, Sequences>,
    no_sequences: Sequences,
}

impl Shared {
    pub(super) fn add_awake(&mut self, cursor: CursorId) {
        self.awake.push(cursor);
    }

    pub(super) fn has_awake(&self) -> bool {
        !self.awake.is_empty()
    }

    pub(super) fn take_awake(&mut self) -> Vec<CursorId> {
        std::mem::take(&mut self.awake)
    }

    pub(super) fn consumer_count(&self) -> u64 {
        self.consumer_count
    }

    pub(super) fn add_consumer(&mut self) {
        self.consumer_count += 1;
    }

    pub(super) fn remove_consumers(&mut self, count: usize) {
        self.consumer_count -= count as u64;
    }

    pub(super) fn expired(&self, id: DestinationId) -> &Sequences {
        self.expired.get(&id).unwrap_or(&self.no_sequences)
    }

    pub(super) fn add_expired(&mut self, id: DestinationId, sequence: u64) {
        self.expired.entry(id).or_default().insert(sequence);
    }

    pub(super) fn remove_expired(&mut self, id: DestinationId, sequence: u64) {
        if let Some(expired) = self.expired.get_mut(&id)
            && expired.remove(sequence)
            && expired.is_empty()
        {
            self.expired.remove(&id);
        }
    }

    pub(super) fn remove_destination(&mut self, id: DestinationId) {
        self.expired.remove(&id);
    }
}
