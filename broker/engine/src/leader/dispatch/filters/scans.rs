//! How far through a queue's backlog each filter has come. Filters at one position are one scan, and a scan that catches up
//! with another joins it. So in time all of them share one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;
use slab::Slab;
use weir_selector::{Selector, SelectorIndex};

/// The hindmost scan takes this many steps in a turn, and the others one, so that it catches up.
const CATCH_UP_STEPS: usize = 3;

#[derive(Default)]
pub(super) struct Scans {
    scans: Slab<SharedScan>,
    by_position: BTreeMap<u64, usize>,
    by_slot: FxHashMap<usize, usize>,
    turns: usize,
}

#[derive(Default)]
struct SharedScan {
    /// Its selectors have seen every message before this sequence.
    position: u64,
    slots: BTreeSet<usize>,
    index: SelectorIndex<usize>,
    /// The slots that have never reached the end of the backlog.
    newcomers: BTreeSet<usize>,
}

impl Scans {
    /// A new filter starts at the beginning.
    pub(super) fn add(&mut self, slot: usize, selector: Selector) {
        let key = *self.by_position.entry(0).or_insert_with(|| self.scans.insert(SharedScan::default()));
        let scan = &mut self.scans[key];
        scan.slots.insert(slot);
        scan.newcomers.insert(slot);
        scan.index.insert(slot, selector);
        self.by_slot.insert(slot, key);
    }

    pub(super) fn remove(&mut self, slot: usize) {
        let Some(key) = self.by_slot.remove(&slot) else { return };
        let scan = &mut self.scans[key];
        scan.slots.remove(&slot);
        scan.newcomers.remove(&slot);
        scan.index.remove(slot);
        if scan.slots.is_empty() {
            self.by_position.remove(&self.scans.remove(key).position);
        }
    }

    pub(super) fn position_of(&self, slot: usize) -> u64 {
        self.scans[self.by_slot[&slot]].position
    }

    pub(super) fn furthest(&self) -> u64 {
        self.by_position.last_key_value().map_or(0, |(position, _)| *position)
    }

    /// The slots of the filters that are yet to see the message.
    pub(super) fn slots_before(&self, sequence: u64) -> impl Iterator<Item = usize> {
        self.by_position.range(..=sequence).flat_map(|(_, key)| self.scans[*key].slots.iter().copied())
    }

    /// The steps of one turn, each given as a slot of the scan that is to take it. The foremost scan always gets one, since it
    /// serves the consumers that keep up, and so does each other in turn.
    pub(super) fn choose_steps(&mut self, end: u64, is_paused: impl Fn(&BTreeSet<usize>) -> bool) -> Vec<usize> {
        let behind = self.by_position.range(..end).map(|(_, key)| &self.scans[*key].slots);
        let due: Vec<usize> =
            behind.filter(|slots| !is_paused(slots)).filter_map(|slots| slots.first().copied()).collect();
        let [hindmost, ref between @ .., foremost] = due[..] else { return due };
        self.turns = self.turns.wrapping_add(1);
        let one_between = between.get(self.turns % between.len().max(1)).copied();
        [hindmost; CATCH_UP_STEPS].into_iter().chain(one_between).chain([foremost]).collect()
    }

    /// The sequences that the slot's scan may go through before it meets another or the end, and its selectors.
    pub(super) fn next_stretch(&self, slot: usize, end: u64) -> (Range<u64>, &SelectorIndex<usize>) {
        let scan = &self.scans[self.by_slot[&slot]];
        let next_scan = self.by_position.range(scan.position + 1..).next().map(|(position, _)| *position);
        (scan.position..next_scan.unwrap_or(end), &scan.index)
    }

    /// Moves the slot's scan on, and joins it with any that is there.
    pub(super) fn advance(&mut self, slot: usize, position: u64) {
        let key = self.by_slot[&slot];
        self.by_position.remove(&std::mem::replace(&mut self.scans[key].position, position));
        let Some(other) = self.by_position.insert(position, key) else { return };
        let is_smaller = self.scans[key].slots.len() < self.scans[other].slots.len();
        let (mut smaller, kept) =
            if is_smaller { (self.scans.remove(key), other) } else { (self.scans.remove(other), key) };
        self.by_position.insert(position, kept);
        let larger = &mut self.scans[kept];
        larger.newcomers.extend(smaller.newcomers);
        for slot in smaller.slots {
            larger.slots.insert(slot);
            larger.index.insert(slot, smaller.index.remove(slot).expect("each slot of a scan is in its index"));
            self.by_slot.insert(slot, kept);
        }
    }

    /// The slots that have just reached the end for the first time.
    pub(super) fn take_caught_up(&mut self, end: u64) -> BTreeSet<usize> {
        self.by_position.get(&end).map(|key| std::mem::take(&mut self.scans[*key].newcomers)).unwrap_or_default()
    }
}
