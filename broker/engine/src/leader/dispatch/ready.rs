//! A set of messages in the order of their delivery.

use weir_store::Sequences;

pub(super) const PRIORITIES: usize = 10;

/// The order is by priority, highest first, and then by arrival.
#[derive(Default)]
pub(crate) struct ReadySet {
    sets: [Sequences; PRIORITIES],
    count: u64,
    /// A bit for each set that is not empty, so that the others are never looked at.
    occupied: u16,
}

impl ReadySet {
    pub(crate) fn from_sets(sets: [Sequences; PRIORITIES]) -> Self {
        let occupied = sets.iter().enumerate().map(|(priority, set)| u16::from(!set.is_empty()) << priority).sum();
        Self { count: sets.iter().map(Sequences::len).sum(), occupied, sets }
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn insert(&mut self, priority: u8, sequence: u64) {
        self.count += u64::from(self.sets[usize::from(priority)].insert(sequence));
        self.occupied |= 1 << priority;
    }

    pub(crate) fn remove(&mut self, sequence: u64) {
        if let Some(priority) = self.occupied().find(|priority| self.sets[*priority].remove(sequence)) {
            self.count -= 1;
            self.occupied &= !(u16::from(self.sets[priority].is_empty()) << priority);
        }
    }

    pub(crate) fn priority_of(&self, sequence: u64) -> Option<u8> {
        self.sets.iter().position(|set| set.contains(sequence)).map(|priority| priority as u8)
    }

    pub(crate) fn first(&self) -> Option<u64> {
        self.sets[self.occupied().next()?].first()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        self.occupied().flat_map(|priority| self.sets[priority].iter())
    }

    pub(crate) fn iter_before(&self, end: u64) -> impl Iterator<Item = u64> + '_ {
        self.sets.iter().rev().flat_map(move |set| set.from(0).take_while(move |sequence| *sequence < end))
    }

    pub(crate) fn iter_without<'a>(&'a self, other: &'a Sequences) -> impl Iterator<Item = u64> + 'a {
        self.sets.iter().rev().flat_map(|set| set.without(other))
    }

    pub(crate) fn common(&self, other: &Sequences) -> Self {
        Self::from_sets(self.sets.each_ref().map(|set| set.common(other)))
    }

    pub(crate) fn shrink(&mut self) {
        for set in &mut self.sets {
            set.shrink();
        }
    }

    /// The priorities that have messages, highest first.
    fn occupied(&self) -> impl Iterator<Item = usize> + use<> {
        let mut left = self.occupied;
        std::iter::from_fn(move || {
            let highest = left.checked_ilog2()?;
            left ^= 1 << highest;
            Some(highest as usize)
        })
    }
}
