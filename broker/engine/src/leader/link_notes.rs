//! Notes for links whose clients may come back after a lost connection, not knowing how far they got.
//!
//! The notes are in the log, so they hold across a restart and a change of leader.

use rustc_hash::FxHashMap;

use crate::format::{Command, LinkNote};
use crate::leader::journal::Journal;
use crate::ledger::Ledger;

#[derive(Default)]
pub(crate) struct LinkNotes {
    /// The last message of each link whose note is proposed and not yet applied.
    proposed: FxHashMap<u128, u128>,
}

impl LinkNotes {
    /// Notes need format 2, so none is kept until the upgrade to that is final.
    pub(crate) fn are_kept(journal: &Journal) -> bool {
        journal.format() >= 2
    }

    pub(crate) fn note(&mut self, note: LinkNote, journal: &mut Journal) {
        if Self::are_kept(journal) {
            self.proposed.insert(note.link, note.last_message);
            journal.propose(Command::NoteLink(note));
        }
    }

    /// The last message that was noted for a link, even if the note is only proposed so far.
    pub(crate) fn recall(&self, ledger: &Ledger, link: u128) -> Option<u128> {
        self.proposed.get(&link).copied().or_else(|| ledger.link_note(link))
    }

    pub(crate) fn forget(&mut self, ledger: &Ledger, link: u128, journal: &mut Journal) {
        if self.recall(ledger, link).is_some() {
            journal.propose(Command::ForgetLink { link });
        }
    }

    pub(crate) fn handle_applied(&mut self, note: LinkNote) {
        // A later note for the same link may be on its way.
        if self.proposed.get(&note.link) == Some(&note.last_message) {
            self.proposed.remove(&note.link);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Fixture;

    #[test]
    fn latest_note_is_recalled_while_an_earlier_one_is_applied() {
        let (mut fixture, mut notes) = (Fixture::with([]), LinkNotes::default());
        let written = [1, 2].map(|last_message| LinkNote { link: 7, last_message });
        for note in written {
            notes.note(note, &mut fixture.journal);
        }
        for (command, note) in fixture.take_proposed().into_iter().zip(written) {
            fixture.apply(command);
            notes.handle_applied(note);
            assert_eq!(notes.recall(&fixture.ledger, 7), Some(2));
        }
        assert!(notes.proposed.is_empty());
    }
}
