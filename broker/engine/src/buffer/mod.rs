//! The messages that are in memory, inside one byte budget, and the reads that bring others there.
//!
//! A message is *fresh* until a checkpoint has put it in a page, and cannot leave memory before. After that it is
//! *kept* while there is room. One that had to be read back is *loaded*, and is the last to be evicted, because someone
//! is about to want it.

mod eviction;
mod reads;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use reads::Reads;
pub(crate) use reads::Scan;
pub use reads::{Cause, Read, ReadResult};
use rustc_hash::{FxHashMap, FxHashSet};
use weir_store::{PageTable, Sequences, Stored};

use crate::{DestinationId, Message};

#[derive(Default)]
struct Shelf {
    /// Fresh from `paged_to` on, and kept before it.
    resident: BTreeMap<u64, Message>,
    loaded: BTreeMap<u64, Message>,
    paged_to: u64,
    kept_bytes: u64,
    damaged: Sequences,
}

#[derive(Default)]
pub(crate) struct Buffer {
    pub budget_bytes: u64,
    pub swapping: bool,
    pub fresh_bytes: u64,
    kept_bytes: u64,
    loaded_bytes: u64,
    shelves: FxHashMap<DestinationId, Shelf>,
    /// Destinations that keep nothing.
    paging: FxHashSet<DestinationId>,
    /// The runs that were loaded, oldest first.
    loads: VecDeque<(DestinationId, u64, u64)>,
    /// With swapping off, how far everything stored has been brought into memory.
    warmed_to: Option<(DestinationId, u64)>,
    pages: Arc<PageTable>,
    pub reads: Reads,
}

impl Buffer {
    pub(crate) fn configure(&mut self, budget_bytes: u64, swapping: bool) {
        if (budget_bytes, swapping) != (self.budget_bytes, self.swapping) {
            self.warmed_to = (!swapping).then_some((DestinationId::CHUNKS, 0));
        }
        (self.budget_bytes, self.swapping) = (budget_bytes, swapping);
    }

    pub(crate) fn message_bytes(&self) -> u64 {
        self.fresh_bytes + self.kept_bytes + self.loaded_bytes
    }

    pub(crate) fn get(&self, destination: DestinationId, sequence: u64) -> Option<&Message> {
        self.shelves.get(&destination)?.get(sequence)
    }

    pub(crate) fn resident_count(&self, destination: DestinationId) -> u64 {
        self.shelves.get(&destination).map_or(0, |shelf| (shelf.resident.len() + shelf.loaded.len()) as u64)
    }

    pub(crate) fn insert(&mut self, destination: DestinationId, sequence: u64, message: Message) {
        self.fresh_bytes += message.memory_bytes();
        self.shelves.entry(destination).or_default().resident.insert(sequence, message);
    }

    pub(crate) fn remove(&mut self, destination: DestinationId, sequence: u64) {
        let Some(shelf) = self.shelves.get_mut(&destination) else { return };
        match shelf.resident.remove(&sequence).map(|message| message.memory_bytes()) {
            Some(bytes) if sequence >= shelf.paged_to => self.fresh_bytes -= bytes,
            Some(bytes) => {
                shelf.kept_bytes -= bytes;
                self.kept_bytes -= bytes;
            }
            None => self.unload(destination, sequence),
        }
    }

    /// Drops a message that was read back for one use.
    pub(crate) fn unload(&mut self, destination: DestinationId, sequence: u64) {
        let message = self.shelves.get_mut(&destination).and_then(|shelf| shelf.loaded.remove(&sequence));
        self.loaded_bytes -= message.map_or(0, |message| message.memory_bytes());
    }

    pub(crate) fn drop_shelf(&mut self, destination: DestinationId) {
        self.paging.remove(&destination);
        let Some(shelf) = self.shelves.remove(&destination) else { return };
        self.fresh_bytes -= total_bytes(shelf.resident.range(shelf.paged_to..));
        self.kept_bytes -= shelf.kept_bytes;
        self.loaded_bytes -= total_bytes(&shelf.loaded);
    }

    pub(crate) fn fresh(&self, destination: DestinationId) -> Vec<(u64, Stored)> {
        let fresh = self.shelves.get(&destination).into_iter().flat_map(|shelf| shelf.resident.range(shelf.paged_to..));
        fresh.map(|(sequence, message)| (*sequence, message.stored().clone())).collect()
    }

    /// Takes a checkpoint's pages, which hold each destination's messages up to the sequence given.
    pub(crate) fn set_pages(&mut self, pages: Arc<PageTable>, paged_to: &[(DestinationId, u64)]) {
        self.pages = pages;
        for &(destination, boundary) in paged_to {
            let Some(shelf) = self.shelves.get_mut(&destination) else { continue };
            let bytes = total_bytes(shelf.resident.range(shelf.paged_to..boundary.max(shelf.paged_to)));
            shelf.paged_to = boundary;
            shelf.kept_bytes += bytes;
            self.kept_bytes += bytes;
            self.fresh_bytes -= bytes;
            if self.paging.contains(&destination) {
                self.set_paging(destination, true);
            }
        }
    }
}

impl Shelf {
    fn get(&self, sequence: u64) -> Option<&Message> {
        self.resident.get(&sequence).or_else(|| self.loaded.get(&sequence))
    }
}

fn total_bytes<'a>(messages: impl IntoIterator<Item = (&'a u64, &'a Message)>) -> u64 {
    messages.into_iter().map(|(_, message)| message.memory_bytes()).sum()
}
