//! The messages of a copy. Nothing reads them, so they are in memory only until a checkpoint has written them.

use weir_store::{Sequences, Stored};

use super::Cache;
use crate::format::{DestinationId, Message};
use crate::ledger::Ledger;

impl Cache {
    /// An empty cache for the ledger's generation and for its copy.
    pub(crate) fn for_ledger(ledger: &Ledger) -> Self {
        let mut cache = Self { generation: ledger.site().generation, ..Self::default() };
        cache.follow_copy(ledger);
        cache
    }

    pub(crate) fn insert_copied(&mut self, destination: DestinationId, sequence: u64, message: Message) {
        if let Some(copy) = &mut self.copy {
            copy.insert(destination, sequence, message);
        }
    }

    /// The messages of the copy that the next checkpoint has to write.
    pub(crate) fn fresh_copied(&self, destination: DestinationId) -> Vec<(u64, Stored)> {
        self.copy.as_ref().map(|copy| copy.fresh(destination)).unwrap_or_default()
    }

    /// Keeps only what the ledger's copy has.
    pub(crate) fn follow_copy(&mut self, ledger: &Ledger) {
        let Some(record) = &ledger.site().copy else {
            self.copy = None;
            return;
        };
        self.copy.take_if(|copy| copy.generation != record.generation);
        let copy = self.copy.get_or_insert_with(|| Box::new(Self { generation: record.generation, ..Self::default() }));
        copy.retain(|id| record.held.get(&id));
    }

    /// The copy has become the ledger, so its messages and pages replace the others.
    pub(crate) fn promote_copy(&mut self, ledger: &Ledger) {
        let mut next = self.copy.take().map_or_else(|| Self::for_ledger(ledger), |copy| *copy);
        next.retain(|id| Some(ledger.destination(id)?.stored()));
        next.configure(self.budget_bytes, self.swapping);
        next.reads = std::mem::take(&mut self.reads);
        next.set_pages(self.all_pages.clone(), &[]);
        *self = next;
    }

    pub(super) fn release_paged_copy(&mut self, paged_to: &[(u64, u64)]) {
        let Some(copy) = &mut self.copy else { return };
        copy.mark_paged(paged_to);
        for destination in copy.destinations.keys().copied().collect::<Vec<_>>() {
            copy.evict_kept(destination, u64::MAX);
        }
    }

    fn retain<'a>(&mut self, live_of: impl Fn(DestinationId) -> Option<&'a Sequences>) {
        for id in self.destinations.keys().copied().collect::<Vec<_>>() {
            let Some(live) = live_of(id) else {
                self.remove_destination(id);
                continue;
            };
            let resident = self.destinations[&id].resident.keys().copied();
            for sequence in resident.filter(|sequence| !live.contains(*sequence)).collect::<Vec<_>>() {
                self.remove(id, sequence);
            }
        }
    }
}
