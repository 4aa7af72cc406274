//! The selectors of one queue's consumers, and the messages that each has been found to select.
//!
//! Consumers with the same selector share a [`Filter`]. Filters that have come equally far through the backlog share a scan,
//! which reads each head once and asks an index which of them take it. So a message costs work only for those that do.

mod filter;
mod matches;
mod scans;

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;

use rustc_hash::FxHashMap;
use slab::Slab;
use weir_selector::{Fields, Selector};

pub(crate) use self::filter::Filter;
use self::matches::Matches;
use self::scans::Scans;
use super::ready::ReadySet;
use crate::cache::{Cache, ReadCause, Scan};
use crate::format::DestinationId;
use crate::ledger::Cursor;
use crate::message::Selectable;

/// One step of a scan ends once the selectors that it has evaluated have cost this much, which is under a millisecond.
const STEP_COST_MAX: u64 = 8192;
/// One turn evaluates at most this many returned messages again for each filter.
const RECHECKS_MAX: usize = 1024;

#[derive(Default)]
pub(super) struct Filters {
    /// A filter's position here is its *slot*.
    filters: Slab<Filter>,
    by_text: HashMap<String, usize>,
    by_consumer: FxHashMap<u64, usize>,
    scans: Scans,
    matches: Matches,
    /// The slots of the filters that look at the delivery count.
    counting: BTreeSet<usize>,
    /// Consumers that were parked, and whose filter has a ready message now.
    unparked: Vec<u64>,
}

/// What a scan reads.
pub(super) struct Backlog<'a> {
    pub destination: DestinationId,
    pub next_sequence: u64,
    pub cursor: &'a Cursor,
    pub ready: &'a ReadySet,
}

impl Filters {
    pub(super) fn consumer_count(&self) -> usize {
        self.by_consumer.len()
    }

    pub(super) fn of_consumer(&self, number: u64) -> Option<&Filter> {
        Some(&self.filters[*self.by_consumer.get(&number)?])
    }

    pub(super) fn add(&mut self, number: u64, selector: Selector, text: String) {
        let slot = *self.by_text.entry(text).or_insert_with_key(|text| {
            let slot = self.filters.insert(Filter::new(selector.clone(), text.clone()));
            self.scans.add(slot, selector);
            if self.filters[slot].counts_deliveries() {
                self.counting.insert(slot);
            }
            slot
        });
        self.filters[slot].add_consumer(number);
        self.by_consumer.insert(number, slot);
    }

    pub(super) fn remove(&mut self, number: u64) {
        let Some(slot) = self.by_consumer.remove(&number) else { return };
        self.unparked.retain(|other| *other != number);
        if self.filters[slot].remove_consumer(number) {
            self.by_text.remove(self.filters.remove(slot).text());
            self.scans.remove(slot);
            self.counting.remove(&slot);
        }
    }

    /// Keeps a consumer whose filter has nothing ready out of the rotation, until [`Self::take_unparked`] gives it back.
    pub(super) fn park(&mut self, number: u64) {
        self.filters[self.by_consumer[&number]].park(number);
    }

    pub(super) fn take_unparked(&mut self) -> impl Iterator<Item = u64> {
        self.unparked.drain(..)
    }

    /// The consumer's selector has seen every message before this sequence.
    pub(super) fn scanned_to(&self, number: u64) -> u64 {
        self.scans.position_of(self.by_consumer[&number])
    }

    /// Whether the consumer's selector has seen every message before `next_sequence` as it is now.
    pub(super) fn is_current(&self, number: u64, next_sequence: u64) -> bool {
        self.scanned_to(number) >= next_sequence && self.of_consumer(number).is_some_and(|it| it.recheck().is_empty())
    }

    /// The filters that take the message, or are yet to see it.
    pub(super) fn that_may_select(&self, sequence: u64) -> impl Iterator<Item = &Filter> {
        let rechecking =
            self.counting.iter().copied().filter(move |slot| self.filters[*slot].recheck().contains(sequence));
        let matching = self.matches.slots(sequence, self.filters.capacity());
        let matching =
            matching.filter(move |slot| self.filters.get(*slot).is_some_and(|it| it.matched().contains(sequence)));
        matching.chain(rechecking).chain(self.scans.slots_before(sequence)).map(|slot| &self.filters[slot])
    }

    pub(super) fn make_ready(&mut self, priority: u8, sequence: u64) {
        // A new message is the usual case, and no scan has come to it.
        if sequence >= self.scans.furthest() {
            return;
        }
        for slot in self.matches.slots(sequence, self.filters.capacity()) {
            if let Some(filter) = self.filters.get_mut(slot) {
                filter.make_ready(priority, sequence, &mut self.unparked);
            }
        }
    }

    pub(super) fn make_unready(&mut self, sequence: u64) {
        for slot in self.matches.slots(sequence, self.filters.capacity()) {
            if let Some(filter) = self.filters.get_mut(slot) {
                filter.make_unready(sequence);
            }
        }
    }

    /// The message has left the queue.
    pub(super) fn forget(&mut self, sequence: u64) {
        for slot in self.matches.remove(sequence, self.filters.capacity()) {
            if let Some(filter) = self.filters.get_mut(slot) {
                filter.forget(sequence);
            }
        }
    }

    /// The message has come back from a consumer, so its delivery count may have changed.
    pub(super) fn handle_returned(&mut self, sequence: u64) {
        for &slot in &self.counting {
            if sequence < self.scans.position_of(slot) {
                self.filters[slot].doubt(sequence);
            }
        }
    }

    pub(super) fn rebuild(&mut self, all_ready: &ReadySet) {
        for (_, filter) in &mut self.filters {
            filter.rebuild(all_ready, &mut self.unparked);
        }
    }

    pub(super) fn shrink(&mut self) {
        self.matches.shrink();
    }

    /// Lets the selectors see their next messages. A scan pauses while each of its filters `has_enough`. Returns whether
    /// this should be called again at once.
    pub(super) fn scan(
        &mut self,
        cache: &mut Cache,
        backlog: &Backlog<'_>,
        has_enough: impl Fn(&Filter) -> bool,
    ) -> bool {
        let mut is_unfinished = self.recheck(cache, backlog);
        let is_paused = |slots: &BTreeSet<usize>| slots.iter().all(|slot| has_enough(&self.filters[*slot]));
        let (steps, mut is_reading) = (self.scans.choose_steps(backlog.next_sequence, is_paused), false);
        for &slot in &steps {
            let before = self.scans.position_of(slot);
            let scan = self.step(slot, cache, backlog);
            is_reading |= scan == Scan::Reading;
            is_unfinished |=
                scan != Scan::Reading && (before + 1..backlog.next_sequence).contains(&self.scans.position_of(slot));
        }
        // Some scans may have had no step in this turn. The end of a read wakes the queue for them anyway.
        is_unfinished |= steps.len() > 1 && !is_reading;
        for slot in self.scans.take_caught_up(backlog.next_sequence) {
            self.filters[slot].set_caught_up();
        }
        is_unfinished
    }

    /// Advances the scan that the filter in `slot` belongs to, at most as far as the next scan ahead.
    fn step(&mut self, slot: usize, cache: &mut Cache, backlog: &Backlog<'_>) -> Scan {
        let (range, index) = self.scans.next_stretch(slot, backlog.next_sequence);
        let sequences = backlog.cursor.live().from(range.start).take_while(|sequence| *sequence < range.end);
        let (mut reached, mut cost, mut selected) = (range.start, 0, Vec::new());
        let scan = cache.scan(backlog.destination, sequences, ReadCause::Selector, true, |sequence, found| {
            reached = sequence + 1;
            let Some((_, head)) = found else { return ControlFlow::Continue(()) };
            let delivery_count = if self.counting.is_empty() { 0 } else { backlog.cursor.delivery_count(sequence) };
            cost += index.select(&Selectable::new(head, delivery_count), &mut selected);
            for slot in selected.drain(..) {
                self.matches.add(sequence, slot, &self.filters);
                self.filters[slot].add_match(sequence, backlog.ready, &mut self.unparked);
            }
            if cost < STEP_COST_MAX { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        self.scans.advance(slot, if scan == Scan::Finished { range.end } else { reached });
        scan
    }

    /// Evaluates returned messages again for the filters that count deliveries. Returns whether it could do more at once.
    fn recheck(&mut self, cache: &mut Cache, backlog: &Backlog<'_>) -> bool {
        let mut has_more = false;
        for &slot in &self.counting {
            let again = self.filters[slot].next_rechecks(backlog.cursor.live(), RECHECKS_MAX);
            let scan =
                cache.scan(backlog.destination, again.into_iter(), ReadCause::Selector, true, |sequence, found| {
                    self.filters[slot].end_doubt(sequence);
                    let fields = found.map(|(_, head)| Selectable::new(head, backlog.cursor.delivery_count(sequence)));
                    if fields.is_some_and(|fields| self.filters[slot].selector().matches(|name| fields.get(name))) {
                        self.matches.add(sequence, slot, &self.filters);
                        self.filters[slot].add_match(sequence, backlog.ready, &mut self.unparked);
                    }
                    ControlFlow::Continue(())
                });
            has_more |= scan != Scan::Reading && !self.filters[slot].recheck().is_empty();
        }
        has_more
    }
}
