//! One selector of a queue, with its consumers and the messages that it selects.

use std::collections::BTreeSet;

use weir_selector::Selector;
use weir_store::Sequences;

use crate::leader::dispatch::ready::ReadySet;

pub(crate) struct Filter {
    selector: Selector,
    text: String,
    consumers: BTreeSet<u64>,
    /// The consumers that have credit and wait for a match, in the order in which they are to be offered one.
    parked: Vec<u64>,
    has_caught_up: bool,
    matched: Sequences,
    /// The matches that are ready.
    ready: ReadySet,
    /// For a selector that looks at the delivery count, these messages have come back and must be evaluated again.
    recheck: Sequences,
}

impl Filter {
    pub(super) fn new(selector: Selector, text: String) -> Self {
        let (consumers, parked, matched, ready, recheck) = Default::default();
        Self { selector, text, consumers, parked, has_caught_up: false, matched, ready, recheck }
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

    pub(crate) fn matched(&self) -> &Sequences {
        &self.matched
    }

    /// The numbers of the consumers that have this selector.
    pub(crate) fn consumers(&self) -> impl Iterator<Item = u64> {
        self.consumers.iter().copied()
    }

    /// Whether its scan has reached the end at least once.
    pub(crate) fn has_caught_up(&self) -> bool {
        self.has_caught_up
    }

    pub(super) fn set_caught_up(&mut self) {
        self.has_caught_up = true;
    }

    pub(super) fn counts_deliveries(&self) -> bool {
        self.text.contains("JMSXDeliveryCount") || self.text.contains("JMSRedelivered")
    }

    pub(super) fn add_consumer(&mut self, number: u64) {
        self.consumers.insert(number);
    }

    /// Returns whether that was its last consumer.
    pub(super) fn remove_consumer(&mut self, number: u64) -> bool {
        self.parked.retain(|other| *other != number);
        self.consumers.remove(&number);
        self.consumers.is_empty()
    }

    pub(super) fn park(&mut self, number: u64) {
        self.parked.push(number);
    }

    pub(super) fn add_match(&mut self, sequence: u64, all_ready: &ReadySet, unparked: &mut Vec<u64>) {
        self.matched.insert(sequence);
        if let Some(priority) = all_ready.priority_of(sequence) {
            self.make_ready(priority, sequence, unparked);
        }
    }

    pub(super) fn make_ready(&mut self, priority: u8, sequence: u64, unparked: &mut Vec<u64>) {
        if self.matched.contains(sequence) {
            self.ready.insert(priority, sequence);
            unparked.append(&mut self.parked);
        }
    }

    pub(super) fn make_unready(&mut self, sequence: u64) {
        self.ready.remove(sequence);
    }

    pub(super) fn forget(&mut self, sequence: u64) {
        self.matched.remove(sequence);
    }

    pub(super) fn rebuild(&mut self, all_ready: &ReadySet, unparked: &mut Vec<u64>) {
        self.ready = all_ready.common(&self.matched);
        unparked.append(&mut self.parked);
    }

    pub(super) fn recheck(&self) -> &Sequences {
        &self.recheck
    }

    /// The message counts as no match until it has been evaluated again.
    pub(super) fn doubt(&mut self, sequence: u64) {
        self.recheck.insert(sequence);
        self.matched.remove(sequence);
    }

    pub(super) fn end_doubt(&mut self, sequence: u64) {
        self.recheck.remove(sequence);
    }

    /// The first messages to evaluate again. Those that are no longer `live` are forgotten.
    pub(super) fn next_rechecks(&mut self, live: &Sequences, count: usize) -> Vec<u64> {
        let (next, gone): (Vec<u64>, Vec<u64>) = self.recheck.iter().take(count).partition(|it| live.contains(*it));
        for sequence in gone {
            self.recheck.remove(sequence);
        }
        next
    }
}
