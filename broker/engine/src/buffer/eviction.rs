//! What leaves memory, and with swapping off, what is brought back.

use super::{Buffer, Cause, total_bytes};
use crate::DestinationId;
use crate::ledger::Ledger;

/// Bounds the list of loads, most of whose messages have long been consumed.
const LOADS_MAX: usize = 16_384;
/// However small the budget, a few of the largest pages' heads and of the largest reads must fit.
const HEADS_BYTES_MIN: u64 = 1 << 20;
const LOADED_BYTES_MIN: u64 = 2 << 20;

impl Buffer {
    /// A destination that is paging keeps no message that is in a page.
    pub(crate) fn set_paging(&mut self, destination: DestinationId, paging: bool) {
        if paging && self.swapping {
            self.paging.insert(destination);
            self.evict_kept(destination, u64::MAX);
        } else {
            self.paging.remove(&destination);
        }
    }

    pub(crate) fn stop_paging(&mut self) {
        self.paging.clear();
    }

    /// Whether a destination that is paging has messages that only a checkpoint can let go.
    pub(crate) fn wants_checkpoint(&self) -> bool {
        let mut shelves = self.paging.iter().filter_map(|destination| self.shelves.get(destination));
        shelves.any(|shelf| shelf.resident.last_key_value().is_some_and(|(last, _)| *last >= shelf.paged_to))
    }

    /// Evicts down to the budget. It runs last in a turn, so that whatever was read is used at least once.
    pub(crate) fn trim(&mut self) {
        self.reads.trim_heads((self.budget_bytes / 16).max(HEADS_BYTES_MIN));
        let loaded_max = (self.budget_bytes / 4).max(LOADED_BYTES_MIN);
        if !self.swapping {
            // Only a stored backlog larger than the buffer gets this far.
            while self.message_bytes() > self.budget_bytes + loaded_max && self.evict_oldest_load() {}
            return self.loads.drain(..self.loads.len().saturating_sub(LOADS_MAX)).for_each(drop);
        }
        while (self.loaded_bytes > loaded_max || self.loads.len() > LOADS_MAX) && self.evict_oldest_load() {}
        let used = self.message_bytes() + self.reads.heads_bytes;
        if used > self.budget_bytes && self.kept_bytes > 0 {
            // Freeing a little extra spreads the cost of finding the largest shelves over many messages.
            let mut excess = used - self.budget_bytes + self.budget_bytes / 32;
            let mut largest: Vec<_> = self.shelves.iter().map(|(id, shelf)| (shelf.kept_bytes, *id)).collect();
            largest.sort_unstable();
            while let Some((_, destination)) = largest.pop().filter(|(kept, _)| *kept > 0 && excess > 0) {
                excess = excess.saturating_sub(self.evict_kept(destination, excess));
            }
        }
    }

    /// With swapping off, reads stored messages until all are in memory or it is full.
    pub(crate) fn warm(&mut self, ledger: &Ledger) {
        let Some((from, start)) = self.warmed_to.filter(|_| self.reads.is_idle()) else { return };
        self.warmed_to = None;
        if self.message_bytes() >= self.budget_bytes {
            return;
        }
        for (&id, destination) in ledger.destinations.range(from..) {
            let absent = |sequence: &u64| self.get(id, *sequence).is_none() && !self.is_damaged(id, *sequence);
            let wanted: Vec<u64> =
                destination.stored.from(if id == from { start } else { 0 }).filter(absent).take(1024).collect();
            if let Some(&first) = wanted.first() {
                self.warmed_to = Some((id, first));
                return self.load(id, &wanted, Cause::Recovery, 1 << 20);
            }
        }
    }

    /// The last in line go first. Returns the bytes freed.
    fn evict_kept(&mut self, destination: DestinationId, bytes: u64) -> u64 {
        let Some(shelf) = self.shelves.get_mut(&destination) else { return 0 };
        let (mut freed, mut from) = (0, shelf.paged_to);
        for (&sequence, message) in shelf.resident.range(..shelf.paged_to).rev() {
            (freed, from) = (freed + message.memory_bytes(), sequence);
            if freed >= bytes {
                break;
            }
        }
        shelf.resident.extract_if(from..shelf.paged_to, |_, _| true).for_each(drop);
        shelf.kept_bytes -= freed;
        self.kept_bytes -= freed;
        freed
    }

    fn evict_oldest_load(&mut self) -> bool {
        let Some((destination, first, last)) = self.loads.pop_front() else { return false };
        if let Some(shelf) = self.shelves.get_mut(&destination) {
            self.loaded_bytes -= total_bytes(shelf.loaded.range(first..=last));
            shelf.loaded.extract_if(first..=last, |_, _| true).for_each(drop);
        }
        true
    }
}
