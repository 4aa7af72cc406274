use std::ops::RangeInclusive;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// A set of sequence numbers: a few bytes for a run of any length, and about a bit for each number at worst.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sequences(RoaringTreemap);

impl Sequences {
    pub fn insert(&mut self, sequence: u64) -> bool {
        self.0.insert(sequence)
    }

    #[inline]
    pub fn remove(&mut self, sequence: u64) -> bool {
        self.0.remove(sequence)
    }

    #[inline]
    pub fn contains(&self, sequence: u64) -> bool {
        self.0.contains(sequence)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> u64 {
        self.0.len()
    }

    pub fn first(&self) -> Option<u64> {
        self.0.min()
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        self.0.iter()
    }

    /// The members that are `start` or more.
    pub fn from(&self, start: u64) -> impl Iterator<Item = u64> + '_ {
        let (start_high, start_low) = ((start >> 32) as u32, start as u32);
        self.0.bitmaps().filter(move |(high, _)| *high >= start_high).flat_map(move |(high, bitmap)| {
            let lows = bitmap.range(if high == start_high { start_low } else { 0 }..);
            lows.map(move |low| u64::from(high) << 32 | u64::from(low))
        })
    }

    pub fn count_within(&self, range: RangeInclusive<u64>) -> u64 {
        let count = |(high, bitmap): (u32, &roaring::RoaringBitmap)| {
            let base = u64::from(high) << 32;
            let (start, end) = (base.max(*range.start()), (base | u64::from(u32::MAX)).min(*range.end()));
            if start <= end { bitmap.range_cardinality(start as u32..=end as u32) } else { 0 }
        };
        self.0.bitmaps().map(count).sum()
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0 |= &other.0;
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.0 -= &other.0;
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    pub fn common(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    /// Finds the runs, which insertion alone does not.
    pub fn shrink(&mut self) {
        self.0.optimize();
    }
}

impl FromIterator<u64> for Sequences {
    fn from_iter<T: IntoIterator<Item = u64>>(sequences: T) -> Self {
        Self(sequences.into_iter().collect())
    }
}

impl IntoIterator for Sequences {
    type Item = u64;
    type IntoIter = roaring::treemap::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl Extend<u64> for Sequences {
    fn extend<T: IntoIterator<Item = u64>>(&mut self, sequences: T) {
        self.0.extend(sequences);
    }
}
