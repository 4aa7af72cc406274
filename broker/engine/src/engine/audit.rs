//! The record of who did what.

use weir_config::audit::AuditRecord;

use super::Engine;
use crate::format::Command;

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
        let record = AuditRecord { at_ms: self.now_ms, last_at_ms: self.now_ms, times: 1, ..record };
        self.leader.journal.propose(Command::Audit(Box::new(record)));
    }

    /// Every record, oldest first.
    pub fn audit_trail(&self) -> Vec<AuditRecord> {
        let mut records: Vec<AuditRecord> = self.ledger.audit().records().cloned().collect();
        records.sort_by_key(|record| record.at_ms);
        records
    }
}
