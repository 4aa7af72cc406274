//! Chooses the pages that a checkpoint rewrites, so that neither dead space nor small pages pile up.

use std::collections::{BTreeMap, BTreeSet};

use crate::Page;
use crate::page::PAGE_MESSAGES_MAX;

/// A slow shelf gets a small page from every checkpoint. This many in a row are merged.
const SMALL_PAGES_MAX: usize = 4;
const SMALL_PAGE_BYTES: u64 = 128 << 10;

/// A page that still holds a message.
pub(crate) struct LivePage {
    pub page: Page,
    pub live_count: u64,
}

impl LivePage {
    /// An estimate: it takes the page's messages to be of one size.
    fn live_bytes(&self) -> u64 {
        self.page.bytes() * self.live_count / u64::from(self.page.count.max(1))
    }

    fn is_small(&self) -> bool {
        self.live_count < PAGE_MESSAGES_MAX as u64 / 2 && self.live_bytes() < SMALL_PAGE_BYTES
    }
}

/// How many of a shelf's last pages to merge with its fresh messages.
pub(crate) fn pages_to_merge(pages: &[LivePage]) -> usize {
    let small = pages.iter().rev().take(4 * SMALL_PAGES_MAX).take_while(|page| page.is_small()).count();
    if small >= SMALL_PAGES_MAX { small } else { 0 }
}

#[derive(Default)]
pub(crate) struct Compactor {
    /// Each segment's live bytes at the last checkpoint.
    previous: BTreeMap<u64, u64>,
    /// Segments that cannot be emptied, because a page of theirs cannot be read.
    pub damaged: BTreeSet<u64>,
}

pub(crate) struct Choice {
    pub segments: BTreeSet<u64>,
    /// Another checkpoint would free more.
    pub more: bool,
}

impl Compactor {
    /// The segments to empty, emptiest first, moving about `budget_bytes` at most.
    pub(crate) fn choose<'a>(
        &mut self,
        pages: impl Iterator<Item = &'a LivePage>,
        lengths: &BTreeMap<u64, u64>,
        budget_bytes: u64,
        short_of_space: bool,
    ) -> Choice {
        let mut live = BTreeMap::<u64, u64>::new();
        pages.for_each(|page| *live.entry(page.page.segment).or_default() += page.live_bytes());
        let percent_max = if short_of_space { 75 } else { 50 };
        let mut sparse: Vec<(u64, u64, u64)> = (live.iter())
            .filter(|(segment, _)| !self.damaged.contains(segment))
            .filter_map(|(&segment, &bytes)| Some((100 * bytes / lengths.get(&segment)?.max(&1), segment, bytes)))
            .filter(|(percent, ..)| *percent < percent_max)
            .collect();
        sparse.sort_unstable();
        // A segment that is being drained will empty itself, unless so many are that waiting is costly.
        let hurry = short_of_space || sparse.len() > 4;
        let (mut segments, mut moved) = (BTreeSet::new(), 0);
        for &(_, segment, bytes) in &sparse {
            if (hurry || self.previous.get(&segment) == Some(&bytes)) && (moved == 0 || moved + bytes <= budget_bytes) {
                segments.insert(segment);
                moved += bytes;
            }
        }
        self.previous = live;
        Choice { more: segments.len() < sparse.len(), segments }
    }
}
