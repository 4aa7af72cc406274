//! The record of who did what.

use weir_config::audit::{AuditRecord, Outcome};

use super::Engine;
use crate::format::Command;
use crate::leader::timers::Timer;

/// Each text of a record is cut to this, because a request can name thousands of sequences.
const TEXT_BYTES_MAX: usize = 1024;

impl Engine {
    /// Proposes a record, at the present time. The first format has no trail.
    pub fn audit(&mut self, mut record: AuditRecord) {
        if self.term().is_none() || self.leader.journal.format() < 2 {
            return;
        }
        for text in [&mut record.user, &mut record.person, &mut record.detail, &mut record.result] {
            text.truncate(text.floor_char_boundary(TEXT_BYTES_MAX));
        }
        if record.outcome == Outcome::Refused {
            if self.leader.refusals.is_empty() {
                self.leader.timers.set(self.now_ms + 1000, Timer::Refusals);
            }
            if !self.leader.refusals.count(&record) {
                return;
            }
        }
        self.propose_record(AuditRecord { times: 1, ..record });
    }

    pub(super) fn sum_up_refusals(&mut self) {
        for record in self.leader.refusals.sum_up() {
            self.propose_record(record);
        }
    }

    fn propose_record(&mut self, record: AuditRecord) {
        let record = AuditRecord { at_ms: self.now_ms, last_at_ms: self.now_ms, ..record };
        self.leader.journal.propose(Command::Audit(Box::new(record)));
    }

    /// Every record, oldest first.
    pub fn audit_trail(&self) -> Vec<AuditRecord> {
        let mut records: Vec<AuditRecord> = self.ledger.audit().records().cloned().collect();
        records.sort_by_key(|record| record.at_ms);
        records
    }
}
