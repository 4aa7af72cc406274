use weir_store::Sequences;

pub(crate) const LEVELS: usize = 10;

/// A set of messages in delivery order: by priority, then by arrival.
#[derive(Default)]
pub(crate) struct Levels {
    sets: [Sequences; LEVELS],
    count: u64,
    /// A bit for each set that is not empty, so that the others are never looked at.
    occupied: u16,
}

impl Levels {
    pub(crate) fn from_sets(sets: [Sequences; LEVELS]) -> Self {
        let occupied = sets.iter().enumerate().map(|(level, set)| u16::from(!set.is_empty()) << level).sum();
        Self { count: sets.iter().map(Sequences::len).sum(), occupied, sets }
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn insert(&mut self, level: u8, sequence: u64) {
        self.count += u64::from(self.sets[usize::from(level)].insert(sequence));
        self.occupied |= 1 << level;
    }

    pub(crate) fn remove(&mut self, sequence: u64) {
        if let Some(level) = self.occupied().find(|level| self.sets[*level].remove(sequence)) {
            self.count -= 1;
            self.occupied &= !(u16::from(self.sets[level].is_empty()) << level);
        }
    }

    pub(crate) fn level_of(&self, sequence: u64) -> Option<u8> {
        self.sets.iter().position(|set| set.contains(sequence)).map(|level| level as u8)
    }

    pub(crate) fn first(&self) -> Option<u64> {
        self.sets[self.occupied().next()?].first()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        self.occupied().flat_map(|level| self.sets[level].iter())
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
        self.sets.iter_mut().for_each(Sequences::shrink);
    }

    /// The levels that have messages, highest first.
    fn occupied(&self) -> impl Iterator<Item = usize> + use<> {
        let mut left = self.occupied;
        std::iter::from_fn(move || left.checked_ilog2().inspect(|level| left ^= 1 << level).map(|level| level as usize))
    }
}
