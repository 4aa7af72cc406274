//! Notes for links whose clients may come back after a lost connection, not knowing how far they got.
//!
//! They are in the log, so they hold across a restart and a change of leader.

use crate::format::Command;
use crate::{Engine, LinkNote};

impl Engine {
    /// Notes need format 2, so none is kept until the upgrade to that is final.
    pub fn keeps_link_notes(&self) -> bool {
        self.journal.format >= 2
    }

    pub fn note_link(&mut self, note: LinkNote) {
        if self.keeps_link_notes() {
            self.proposed_notes.insert(note.link, note.last_message);
            self.journal.propose(Command::NoteLink(note));
        }
    }

    /// The last message that was noted for a link which did not end cleanly. It may be only proposed so far.
    pub fn recall_link(&self, link: u128) -> Option<u128> {
        let applied = || self.ledger.link_notes.by_link.get(&link).map(|(last_message, _)| last_message);
        self.proposed_notes.get(&link).or_else(applied).copied()
    }

    pub fn forget_link(&mut self, link: u128) {
        if self.recall_link(link).is_some() {
            self.journal.propose(Command::ForgetLink { link });
        }
    }

    pub(crate) fn link_noted(&mut self, note: LinkNote) {
        if self.proposed_notes.get(&note.link) == Some(&note.last_message) {
            self.proposed_notes.remove(&note.link);
        }
    }
}
