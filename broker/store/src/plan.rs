//! Chooses the pages that a checkpoint rewrites, so that neither dead space nor small pages pile up.

use std::collections::{BTreeMap, BTreeSet};

use crate::format::PAGE_MESSAGES_MAX;
use crate::{Page, Shelf};

/// A slow shelf gets a small page from every checkpoint. This many in a row are merged.
const SMALL_PAGES_MAX: usize = 4;
const SMALL_PAGE_BYTES: u64 = 128 << 10;

/// A page that still holds a message.
pub(crate) struct LivePage {
    pub page: Page,
    live_count: u64,
    /// An estimate, since the sizes of its messages are known only on the disk.
    live_bytes: u64,
}

pub(crate) fn live_pages(pages: &[Page], shelf: &Shelf) -> Vec<LivePage> {
    let estimate = |page: &Page| {
        let live_count = shelf.live.count_within(page.first..=page.last);
        LivePage { page: *page, live_count, live_bytes: page.bytes() * live_count / u64::from(page.count.max(1)) }
    };
    let mut pages: Vec<LivePage> = pages.iter().map(estimate).filter(|page| page.live_count > 0).collect();
    // Where it is the large messages that have gone, the shelf's total shows the estimates to be too high.
    let estimated: u64 = pages.iter().map(|page| page.live_bytes).sum();
    let excess = shelf.live_bytes.map_or(1, |actual| (estimated / actual.max(1)).max(1));
    pages.iter_mut().filter(|page| page.live_count < page.page.count.into()).for_each(|page| page.live_bytes /= excess);
    pages
}

/// How many of a shelf's last pages to merge with its fresh messages. What they hold is taken from the budget.
pub(crate) fn pages_to_merge(pages: &[LivePage], budget_bytes: &mut u64) -> usize {
    let is_small =
        |page: &&LivePage| page.live_count < PAGE_MESSAGES_MAX as u64 / 2 && page.live_bytes < SMALL_PAGE_BYTES;
    let small: Vec<&LivePage> = pages.iter().rev().take(16 * SMALL_PAGES_MAX).take_while(is_small).collect();
    let left = budget_bytes.checked_sub(small.iter().map(|page| page.live_bytes).sum());
    left.filter(|_| small.len() >= SMALL_PAGES_MAX).map_or(0, |left| {
        *budget_bytes = left;
        small.len()
    })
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
        pages.for_each(|page| *live.entry(page.page.segment).or_default() += page.live_bytes);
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
