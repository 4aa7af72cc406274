//! A checkpoint writes one segment and then the manifest, however many shelves there are.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use crate::format::{Manifest, NEXT_MANIFEST, SEGMENTS};
use crate::plan::{self, Compactor, LivePage};
use crate::segment::SegmentWriter;
use crate::{Coverage, Page, PageTable, Segments, Sequences, StoreError, Stored, Volume};

/// The caller's state after one entry of the log.
pub struct Snapshot {
    pub covers: Coverage,
    pub state: Vec<u8>,
    /// A shelf that is left out holds nothing.
    pub shelves: Vec<Shelf>,
    pub short_of_space: bool,
}

pub struct Shelf {
    pub id: u64,
    pub live: Sequences,
    /// About what the live messages take at most, where that is known.
    pub live_bytes: Option<u64>,
    /// The live messages that are in no page yet, in order. They all come after those that are.
    pub fresh: Vec<(u64, Stored)>,
}

#[derive(Debug)]
pub struct Checkpointed {
    pub pages: Arc<PageTable>,
    pub reads: u64,
    pub damage: Vec<StoreError>,
    /// Another checkpoint would free more space.
    pub more_to_compact: bool,
}

pub struct Checkpointer {
    pub(crate) volume: Volume,
    pub(crate) manifest: Manifest,
    pub(crate) compactor: Compactor,
}

impl Checkpointer {
    /// After [`StoreError::Full`] nothing has changed, and a later checkpoint may succeed. After any other error the
    /// store must be opened again.
    pub fn run(&mut self, snapshot: &Snapshot) -> Result<Checkpointed, StoreError> {
        assert!(snapshot.covers.index >= self.manifest.covers.index, "a checkpoint never goes back");
        let volume = self.volume.clone();
        // With no room to compact, there may still be room to record that whole segments are dead.
        match volume.with_reserve(|| self.attempt(snapshot, true)) {
            Err(StoreError::Full { .. }) => self.attempt(snapshot, false),
            result => result,
        }
    }

    /// Deletes the segments that the manifest no longer needs. Call it once readers have the new page table.
    pub fn collect(&self) -> Result<(), StoreError> {
        let mut dead = SEGMENTS.among(&self.volume.list()?);
        let pinned: Vec<Arc<[u64]>> = self.volume.pins().iter().filter_map(Weak::upgrade).collect();
        dead.retain(|number| !self.manifest.segments.contains_key(number));
        dead.retain(|number| pinned.iter().all(|segments| segments.binary_search(number).is_err()));
        dead.into_iter().try_for_each(|number| self.volume.remove(&SEGMENTS.name(number)))
    }

    fn attempt(&mut self, snapshot: &Snapshot, compact: bool) -> Result<Checkpointed, StoreError> {
        let result = self.write(snapshot, compact);
        if let Err(StoreError::Full { .. }) = result {
            self.volume.remove(&SEGMENTS.name(self.manifest.next_segment))?;
            self.volume.remove(NEXT_MANIFEST)?;
        }
        result
    }

    fn write(&mut self, snapshot: &Snapshot, compact: bool) -> Result<Checkpointed, StoreError> {
        let old = &self.manifest;
        let live_pages = |shelf: &Shelf| -> Vec<LivePage> { plan::live_pages(old.pages.shelf(shelf.id), shelf) };
        let shelves: Vec<Vec<LivePage>> = snapshot.shelves.iter().map(live_pages).collect();
        let budget_bytes = self.volume.sizes().checkpoint_bytes() / if snapshot.short_of_space { 2 } else { 1 };
        let choice =
            self.compactor.choose(shelves.iter().flatten(), &old.segments, budget_bytes, snapshot.short_of_space);

        let mut rewriter = Rewriter {
            writer: SegmentWriter::new(&self.volume, old.next_segment),
            segments: Segments(self.volume.clone()),
            damaged: &mut self.compactor.damaged,
            damage: Vec::new(),
            reads: 0,
        };
        let mut table = PageTable::default();
        // Merging frees no disk, so it waits while that is short.
        let mut merge_budget_bytes = if snapshot.short_of_space { 0 } else { budget_bytes };
        for (shelf, pages) in snapshot.shelves.iter().zip(&shelves) {
            let merge_from = pages.len() - plan::pages_to_merge(pages, &mut merge_budget_bytes);
            let moves =
                |at: usize, page: &Page| compact && (at >= merge_from || choice.segments.contains(&page.segment));
            table.0.insert(shelf.id, rewriter.rewrite(shelf, pages, moves)?);
        }
        let Rewriter { writer, damage, reads, .. } = rewriter;
        let written = writer.finish()?;

        let length = |segment| old.segments.get(&segment).copied().or(written).unwrap_or(0);
        let manifest = Manifest {
            store_id: old.store_id,
            covers: snapshot.covers.clone(),
            next_segment: old.next_segment + u64::from(written.is_some()),
            segments: table.pages().map(|page| (page.segment, length(page.segment))).collect::<BTreeMap<_, _>>(),
            pages: Arc::new(table),
            state: snapshot.state.clone().into(),
        };
        manifest.prepare(&self.volume)?;
        Manifest::commit(&self.volume)?;
        self.manifest = Manifest { state: bytes::Bytes::new(), ..manifest };
        Ok(Checkpointed { pages: self.manifest.pages.clone(), reads, damage, more_to_compact: choice.more })
    }
}

struct Rewriter<'a> {
    writer: SegmentWriter<'a>,
    segments: Segments,
    damaged: &'a mut BTreeSet<u64>,
    damage: Vec<StoreError>,
    reads: u64,
}

impl Rewriter<'_> {
    /// A shelf's new pages: the old ones that stay, and new ones for those that move and for its fresh messages.
    fn rewrite(
        &mut self,
        shelf: &Shelf,
        old: &[LivePage],
        moves: impl Fn(usize, &Page) -> bool,
    ) -> Result<Vec<Page>, StoreError> {
        let mut pages = Vec::with_capacity(old.len() + 1);
        for (at, LivePage { page, .. }) in old.iter().enumerate() {
            match (moves(at, page) && !self.damaged.contains(&page.segment)).then(|| self.read(page, &shelf.live)) {
                Some(Ok(messages)) => {
                    messages
                        .iter()
                        .try_for_each(|(sequence, message)| self.writer.push(*sequence, message, &mut pages))?;
                }
                stays => {
                    if let Some(Err(error)) = stays {
                        self.damaged.insert(page.segment);
                        self.damage.push(error);
                    }
                    self.writer.end_page(&mut pages)?;
                    pages.push(*page);
                }
            }
        }
        shelf.fresh.iter().try_for_each(|(sequence, message)| self.writer.push(*sequence, message, &mut pages))?;
        self.writer.end_page(&mut pages)?;
        Ok(pages)
    }

    fn read(&mut self, page: &Page, live: &Sequences) -> Result<Vec<(u64, Stored)>, StoreError> {
        self.reads += 1;
        let sequences: Vec<u64> = live.from(page.first).take_while(|sequence| *sequence <= page.last).collect();
        let messages = self.segments.read_messages(page, &self.segments.read_heads(page)?, &sequences, usize::MAX)?;
        let sound = |(sequence, message): (u64, Option<Stored>)| Some((sequence, message?));
        let damaged =
            || StoreError::Damaged { file: self.segments.path(page), fault: "a message fails its checksum".into() };
        messages.into_iter().map(sound).collect::<Option<_>>().ok_or_else(damaged)
    }
}
