//! One consumer's selector, and the messages that it has been found to select.
//!
//! Each message's head is scanned once for each selector, and the matches are kept.

use std::ops::ControlFlow;

use weir_selector::Selector;
use weir_store::Sequences;

use super::ready::ReadySet;
use crate::cache::{Cache, ReadCause, Scan};
use crate::format::DestinationId;
use crate::ledger::Cursor;
use crate::message::matches;

/// One scan evaluates at most this many returned messages again.
const RECHECKS_MAX: usize = 1024;

pub(crate) struct Filter {
    selector: Selector,
    text: String,
    scanned_to: u64,
    has_caught_up: bool,
    matched: Sequences,
    /// The matches that are ready.
    ready: ReadySet,
    /// For a selector that looks at the delivery count, these messages have come back and must be evaluated again.
    recheck: Option<Sequences>,
}

impl Filter {
    pub(super) fn new(selector: Selector, text: String) -> Self {
        let counts_deliveries = text.contains("JMSXDeliveryCount") || text.contains("JMSRedelivered");
        let recheck = if counts_deliveries { Some(Sequences::default()) } else { None };
        let (matched, ready) = Default::default();
        Self { selector, text, scanned_to: 0, has_caught_up: false, matched, ready, recheck }
    }

    pub(crate) fn selector(&self) -> &Selector {
        &self.selector
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn ready(&self) -> &ReadySet {
        &self.ready
    }

    pub(super) fn matched(&self) -> &Sequences {
        &self.matched
    }

    pub(super) fn scanned_to(&self) -> u64 {
        self.scanned_to
    }

    /// Whether the scan has reached the end at least once.
    pub(super) fn has_caught_up(&self) -> bool {
        self.has_caught_up
    }

    /// Whether the selector has seen every message before `next_sequence` as it is now.
    pub(super) fn is_current(&self, next_sequence: u64) -> bool {
        self.scanned_to >= next_sequence && self.recheck.as_ref().is_none_or(|recheck| recheck.is_empty())
    }

    /// Whether the selector takes the message, or is yet to see it.
    pub(super) fn may_select(&self, sequence: u64) -> bool {
        let is_to_recheck = self.recheck.as_ref().is_some_and(|recheck| recheck.contains(sequence));
        sequence >= self.scanned_to || is_to_recheck || self.matched.contains(sequence)
    }

    pub(super) fn make_ready(&mut self, priority: u8, sequence: u64) {
        if self.matched.contains(sequence) {
            self.ready.insert(priority, sequence);
        }
    }

    pub(super) fn make_unready(&mut self, sequence: u64) {
        self.ready.remove(sequence);
    }

    pub(super) fn rebuild(&mut self, all_ready: &ReadySet) {
        self.ready = all_ready.common(&self.matched);
    }

    pub(super) fn forget(&mut self, sequence: u64) {
        self.matched.remove(sequence);
    }

    /// The message has come back from a consumer, so its delivery count may have changed.
    pub(super) fn handle_returned(&mut self, sequence: u64) {
        if let Some(recheck) = &mut self.recheck
            && recheck.insert(sequence)
        {
            self.matched.remove(sequence);
        }
    }

    /// Evaluates the next messages of a cursor whose destination is at `next_sequence`. Returns whether it should be called
    /// again at once.
    pub(super) fn scan(
        &mut self,
        cache: &mut Cache,
        (destination, next_sequence): (DestinationId, u64),
        cursor: &Cursor,
        all_ready: &ReadySet,
    ) -> bool {
        let start = self.scanned_to;
        let mut again = Vec::new();
        if let Some(recheck) = &mut self.recheck {
            for sequence in recheck.from(0).take(RECHECKS_MAX).collect::<Vec<_>>() {
                if sequence < start && cursor.live().contains(sequence) {
                    again.push(sequence);
                } else {
                    recheck.remove(sequence);
                }
            }
        }
        let sequences = again.into_iter().chain(cursor.live().from(start));
        let scan = cache.scan(destination, sequences, ReadCause::Selector, true, |sequence, found| {
            self.scanned_to = self.scanned_to.max(sequence + 1);
            let mut delivery_count = 0;
            if let Some(recheck) = &mut self.recheck {
                recheck.remove(sequence);
                delivery_count = cursor.delivery_count(sequence);
            }
            if found.is_some_and(|(_, head)| matches(&self.selector, head, delivery_count)) {
                self.matched.insert(sequence);
                if let Some(priority) = all_ready.priority_of(sequence) {
                    self.ready.insert(priority, sequence);
                }
            }
            ControlFlow::Continue(())
        });
        match scan {
            Scan::Finished => {
                self.scanned_to = next_sequence;
                self.has_caught_up = true;
                !self.is_current(next_sequence)
            }
            Scan::Unfinished => true,
            Scan::Reading => false,
        }
    }
}
