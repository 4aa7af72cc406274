//! Notes that this broker's bridges and listeners leave for themselves, to find after a restart or a change of leader.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::Engine;
use crate::format::Command;

impl Engine {
    /// Proposes a note, or with `None` its removal. Returns false while the format is too old to keep one.
    pub fn note_service(&mut self, key: String, value: Option<Bytes>) -> bool {
        if self.journal.format < 2 {
            return false;
        }
        self.journal.propose(Command::NoteService { key, value });
        true
    }

    /// Those that have been applied.
    pub fn service_notes(&self) -> &BTreeMap<String, Bytes> {
        &self.ledger.service_notes
    }
}
