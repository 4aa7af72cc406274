//! Reads every page in turn, so that damage is found before a consumer needs the page.

use std::ops::Bound;

use crate::{Checkpointer, Page, Segments, StoreError};

/// Opening a file and seeking costs about as much as reading this much.
const PAGE_BYTES_MIN: u64 = 64 << 10;

/// How far a pass has come. It names a message and not a page, since checkpoints move pages meanwhile.
#[derive(Default)]
pub struct Scrub {
    /// The destination and the last sequence of the page that was checked last.
    after: Option<(u64, u64)>,
}

#[derive(Debug, Default)]
pub struct ScrubOutcome {
    pub damage: Vec<StoreError>,
    /// The pass is over, and the next step begins another.
    pub is_finished: bool,
}

impl Scrub {
    /// Checks the next pages, about `bytes` of them.
    pub fn step(&mut self, checkpointer: &Checkpointer, bytes: u64) -> ScrubOutcome {
        let (segments, mut scrubbed) = (Segments(checkpointer.volume.clone()), ScrubOutcome::default());
        let (after, mut read_bytes) = (self.after, 0);
        let from = after.map_or(Bound::Unbounded, |(destination, _)| Bound::Included(destination));
        for (&destination, pages) in checkpointer.manifest.pages.0.range((from, Bound::Unbounded)) {
            let checked = pages.partition_point(|page| Some((destination, page.last)) <= after);
            for page in &pages[checked..] {
                if read_bytes >= bytes {
                    return scrubbed;
                }
                if let Err(damage) = check(&segments, page) {
                    scrubbed.damage.push(damage);
                }
                read_bytes += page.bytes().max(PAGE_BYTES_MIN);
                self.after = Some((destination, page.last));
            }
        }
        self.after = None;
        ScrubOutcome { is_finished: true, ..scrubbed }
    }
}

fn check(segments: &Segments, page: &Page) -> Result<(), StoreError> {
    let heads = segments.read_heads(page)?;
    let messages = segments.read_messages(page, &heads, heads.sequences(), usize::MAX)?;
    if messages.iter().any(|(_, message)| message.is_none()) {
        let fault = format!("a body in the page at offset {} fails its checksum", page.offset);
        return Err(StoreError::Damaged { file: segments.path(page), fault });
    }
    Ok(())
}
