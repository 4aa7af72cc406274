//! Which destinations that discard their oldest may be over their limits.
//!
//! Such a destination takes a send first and makes room afterwards. So no send waits for a paged message to be read, and one
//! that is rolled back discards nothing.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use weir_config::WhenFull;

use crate::format::DestinationId;
use crate::ledger::Ledger;

#[derive(Default)]
pub(crate) struct Overflow {
    discarding: FxHashSet<DestinationId>,
    /// The index of the entry that has the last discards. Until that is applied, the ledger's figures still include those
    /// messages, and destinations that share a quota would discard for each other's excess.
    last_index: u64,
    due: BTreeSet<DestinationId>,
    /// The destinations that wait for the sizes of their oldest messages to be read.
    reading: BTreeSet<DestinationId>,
}

impl Overflow {
    /// Follows the destination's settings, or its end.
    pub(crate) fn review(&mut self, ledger: &Ledger, id: DestinationId) {
        if ledger.destination(id).is_some_and(|it| it.settings().when_full == WhenFull::DiscardOldest) {
            self.discarding.insert(id);
            self.due.insert(id);
        } else if self.discarding.remove(&id) {
            self.due.remove(&id);
            self.reading.remove(&id);
        }
    }

    pub(crate) fn discards(&self, id: DestinationId) -> bool {
        !self.discarding.is_empty() && self.discarding.contains(&id)
    }

    /// A message has been stored or committed.
    pub(crate) fn handle_grown(&mut self, id: DestinationId) {
        if self.discards(id) && !self.reading.contains(&id) {
            self.due.insert(id);
        }
    }

    pub(crate) fn has_work(&self, applied_index: u64) -> bool {
        !self.due.is_empty() && self.last_index <= applied_index
    }

    pub(crate) fn take_due(&mut self, applied_index: u64) -> Vec<DestinationId> {
        if self.has_work(applied_index) { std::mem::take(&mut self.due).into_iter().collect() } else { Vec::new() }
    }

    /// Discards have been proposed up to this index.
    pub(crate) fn set_discarded(&mut self, index: u64) {
        self.last_index = index;
    }

    pub(crate) fn wait_for_read(&mut self, id: DestinationId) {
        self.reading.insert(id);
    }

    pub(crate) fn handle_read(&mut self, id: DestinationId) {
        if self.reading.remove(&id) {
            self.due.insert(id);
        }
    }
}
