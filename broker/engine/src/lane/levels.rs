use weir_store::Sequences;

pub(crate) const LEVELS: usize = 10;

/// A set of messages in delivery order: by priority, then by arrival.
#[derive(Default)]
pub(crate) struct Levels {
    sets: [Sequences; LEVELS],
    count: u64,
}

impl Levels {
    pub(crate) fn from_sets(sets: [Sequences; LEVELS]) -> Self {
        Self { count: sets.iter().map(Sequences::len).sum(), sets }
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn insert(&mut self, level: u8, sequence: u64) {
        self.count += u64::from(self.sets[usize::from(level)].insert(sequence));
    }

    pub(crate) fn remove(&mut self, sequence: u64) {
        self.count -=
            u64::from(self.count > 0 && self.sets.iter_mut().any(|set| !set.is_empty() && set.remove(sequence)));
    }

    pub(crate) fn level_of(&self, sequence: u64) -> Option<u8> {
        self.sets.iter().position(|set| set.contains(sequence)).map(|level| level as u8)
    }

    pub(crate) fn first(&self) -> Option<u64> {
        self.sets.iter().rev().find_map(Sequences::first)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        self.sets.iter().rev().flat_map(|set| set.from(0))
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
}
