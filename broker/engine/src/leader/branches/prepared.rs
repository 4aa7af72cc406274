//! A prepared branch's work, and how it goes into the log and comes back from the ledger.

use std::collections::BTreeSet;

use crate::format::{DestinationId, Heuristic, PreparedBranch, PreparedReceive, TransactionId};
use crate::interface::{Settlement, TransactionReport};
use crate::leader::dispatch::Unsettled;
use crate::leader::transactions::{Acknowledgement, Work};
use crate::ledger::Ledger;

pub(crate) struct Prepared {
    work: Work,
    prepared_at_ms: u64,
    destinations: BTreeSet<DestinationId>,
    /// An earlier leader prepared the branch.
    is_inherited: bool,
    heuristic: Option<Heuristic>,
}

impl Prepared {
    pub(crate) fn new(work: Work, now_ms: u64) -> Self {
        Self { destinations: work.destinations(), work, prepared_at_ms: now_ms, is_inherited: false, heuristic: None }
    }

    pub(super) fn restore(ledger: &Ledger, record: &PreparedBranch) -> Self {
        let has_guards = record.staged.iter().any(|transaction| ledger.has_guards(*transaction));
        let mut work = Work { staged: record.staged.clone(), has_guards, ..Work::default() };
        for staged in record.staged.iter().flat_map(|transaction| ledger.staged(*transaction)) {
            let Some(destination) = ledger.destination(staged.destination) else { continue };
            *work.sends.entry(staged.destination).or_default() += 1;
            let keeps_order = destination.ordered().contains(staged.sequence) || destination.settings().is_whole();
            if keeps_order && ledger.is_kept_at_home(staged.destination) {
                work.homeward.push((staged.destination, staged.sequence));
            }
        }
        for &PreparedReceive { at, sequence, size, redelivery_limit } in &record.receives {
            let unsettled = Unsettled { size, redelivery_limit, since_ms: 0, skips_delay: false, ordinal: 0 };
            work.acknowledgements.push(Acknowledgement { at, sequence, unsettled, settlement: Settlement::Accept });
        }
        Self {
            work,
            prepared_at_ms: record.prepared_at_ms,
            destinations: record.destinations.iter().copied().collect(),
            is_inherited: true,
            heuristic: record.heuristic,
        }
    }

    /// Acknowledgements that only give a message back are left out, because a restart gives it back anyway.
    pub(crate) fn record(&self, id: TransactionId, client_id: String) -> PreparedBranch {
        let receive = |&Acknowledgement { at, sequence, unsettled, .. }: &Acknowledgement| PreparedReceive {
            at,
            sequence,
            size: unsettled.size,
            redelivery_limit: unsettled.redelivery_limit,
        };
        PreparedBranch {
            id,
            client_id,
            prepared_at_ms: self.prepared_at_ms,
            staged: self.work.staged.clone(),
            receives: self.work.receives().map(receive).collect(),
            destinations: self.destinations.iter().copied().collect(),
            heuristic: self.heuristic,
        }
    }

    pub(crate) fn work(&self) -> &Work {
        &self.work
    }

    pub(crate) fn destinations(&self) -> &BTreeSet<DestinationId> {
        &self.destinations
    }

    pub(crate) fn heuristic(&self) -> Option<Heuristic> {
        self.heuristic
    }

    pub(crate) fn age_ms(&self, now_ms: u64) -> u64 {
        now_ms.saturating_sub(self.prepared_at_ms)
    }

    /// What a rollback by the branch's manager means for its messages. After a restart or a failover of the broker, the
    /// manager may be rolling back only because it did not hear that the branch was prepared.
    pub(crate) fn settlement_on_rollback(&self) -> Settlement {
        if self.is_inherited { Settlement::Seen } else { Settlement::Fail }
    }

    pub(crate) fn report(&self, id: TransactionId, now_ms: u64) -> TransactionReport {
        TransactionReport { destinations: self.destinations.clone(), ..self.work.report(id, self.age_ms(now_ms)) }
    }

    pub(super) fn complete(&mut self, heuristic: Option<Heuristic>) -> Work {
        self.heuristic = heuristic;
        std::mem::take(&mut self.work)
    }
}
