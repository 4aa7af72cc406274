//! The deduplication ids that destinations remember, and those that open transactions have sent.

use std::collections::BTreeMap;

use crate::format::{DeduplicationId, DestinationId, Guard, Guarded, TransactionId};

/// The most ids that a broker remembers. Each takes about 30 bytes of memory, and 18 of every checkpoint.
pub const DEDUPLICATION_IDS_MAX: usize = 1_000_000;
/// The last tenth is kept for destinations with fewer ids than this, so that one cannot take away the room of all.
const FEW_IDS: usize = 10_000;

#[derive(Debug, Default)]
pub(super) struct DeduplicationIds {
    remembered: BTreeMap<DestinationId, BTreeMap<DeduplicationId, u64>>,
    staged: BTreeMap<TransactionId, Vec<Guarded>>,
    /// The ids in both of those.
    count: usize,
}

impl DeduplicationIds {
    pub(super) fn new(
        remembered: BTreeMap<DestinationId, BTreeMap<DeduplicationId, u64>>,
        staged: BTreeMap<TransactionId, Vec<Guarded>>,
    ) -> Self {
        let in_transactions: usize = staged.values().flatten().map(|guarded| guarded.guards.len()).sum();
        Self { count: remembered.values().map(BTreeMap::len).sum::<usize>() + in_transactions, remembered, staged }
    }

    pub(super) fn remembered(&self) -> &BTreeMap<DestinationId, BTreeMap<DeduplicationId, u64>> {
        &self.remembered
    }

    pub(super) fn staged(&self) -> &BTreeMap<TransactionId, Vec<Guarded>> {
        &self.staged
    }

    pub(super) fn stage(&mut self, transaction: TransactionId, guarded: Guarded) {
        self.count += guarded.guards.len();
        self.staged.entry(transaction).or_default().push(guarded);
    }

    pub(super) fn unstage(&mut self, transaction: TransactionId) -> Vec<Guarded> {
        let staged = self.staged.remove(&transaction).unwrap_or_default();
        self.count -= staged.iter().map(|guarded| guarded.guards.len()).sum::<usize>();
        staged
    }

    pub(super) fn count_of(&self, destination: DestinationId) -> usize {
        self.remembered.get(&destination).map_or(0, BTreeMap::len)
    }

    pub(super) fn has_room(&self, destination: DestinationId) -> bool {
        self.count < DEDUPLICATION_IDS_MAX / 10 * 9
            || (self.count < DEDUPLICATION_IDS_MAX && self.count_of(destination) < FEW_IDS)
    }

    pub(super) fn remember(&mut self, guard: Guard, at_ms: u64) {
        let ids = self.remembered.entry(guard.destination).or_default();
        self.count += usize::from(ids.insert(guard.id, at_ms).is_none());
    }

    pub(super) fn forget(&mut self, destination: DestinationId, until_ms: u64) {
        let Some(ids) = self.remembered.get_mut(&destination) else { return };
        self.count -= ids.extract_if(.., |_, at_ms| *at_ms <= until_ms).count();
        if ids.is_empty() {
            self.remembered.remove(&destination);
        }
    }
}
