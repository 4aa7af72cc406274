//! Which of a topic's subscriptions have a message, found without asking each of thousands.

use std::collections::BTreeSet;

use weir_store::Sequences;

use super::numbers::Numbers;
use crate::format::CursorId;

/// This follows from the cursors, so no checkpoint has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Holders {
    /// The cursors that have any message.
    occupied: BTreeSet<CursorId>,
    /// How many cursors have each message, less one. So a message for a single subscription costs nothing here.
    others: Numbers,
}

impl Holders {
    pub(super) fn of<'a>(cursors: impl Iterator<Item = (CursorId, &'a Sequences)>) -> Self {
        let (mut holders, mut seen) = (Self::default(), Sequences::default());
        for (id, live) in cursors.filter(|(_, live)| !live.is_empty()) {
            holders.occupied.insert(id);
            holders.others.count(live.common(&seen));
            seen.add_all(live);
        }
        holders
    }

    pub(super) fn occupied(&self) -> impl Iterator<Item = CursorId> {
        self.occupied.iter().copied()
    }

    pub(super) fn set_occupied(&mut self, cursor: CursorId, is_occupied: bool) {
        if is_occupied {
            self.occupied.insert(cursor);
        } else {
            self.occupied.remove(&cursor);
        }
    }

    /// How many cursors have a stored message.
    pub(super) fn count(&self, sequence: u64) -> usize {
        1 + self.others.get(sequence)
    }

    /// A new message has gone to this many cursors, which is at least one.
    pub(super) fn add(&mut self, sequence: u64, count: usize) {
        self.others.replace(sequence, 0, count - 1);
    }

    /// One cursor has given the message up. Returns whether it was the last.
    pub(super) fn release(&mut self, sequence: u64) -> bool {
        let others = self.others.get(sequence);
        self.others.replace(sequence, others, others.saturating_sub(1));
        others == 0
    }

    pub(super) fn shrink(&mut self) {
        self.others.shrink();
    }
}
