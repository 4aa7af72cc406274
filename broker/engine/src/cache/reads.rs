//! Reads of pages. They are asked for here, made by the engine's caller on another thread, and counted by cause.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use weir_store::{Heads, Page, Segments, StoreError};

use crate::format::{DestinationId, Message, decode_head};

/// Reads in flight bring in bytes that the budget does not count yet. Small ones may be many, so that they share a wake-up.
const READ_BYTES_MAX: u64 = 4 << 20;
const READS_MAX: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadCause {
    Delivery,
    Selector,
    Browse,
    Recovery,
    Maintenance,
}

/// The metric labels of the causes, in the order of the variants.
const CAUSE_NAMES: [&str; 5] = ["delivery", "selector", "browse", "recovery", "maintenance"];

/// How far a scan of heads got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scan {
    Finished,
    /// The scan used up its share of the turn, or its visitor stopped it.
    Unfinished,
    /// The scan waits for a read, after which the destination's readers are woken.
    Reading,
}

/// A page is known by its segment and its offset there.
type PageKey = (u64, u64);

fn key(page: &Page) -> PageKey {
    (page.segment, page.offset)
}

/// A read to make, on any thread, and to give back through `Engine::handle_read`.
#[derive(Debug)]
pub struct Read {
    destination: DestinationId,
    page: Page,
    /// The page's heads, if they are in memory already.
    heads: Option<Arc<Heads>>,
    /// The messages that are wanted whole, in rising order. It is empty if only the heads are wanted.
    sequences: Vec<u64>,
    bytes_max: usize,
}

/// A page's heads, and the messages that were asked for. A message that fails its checksum is `None`.
pub(super) type Found = (Arc<Heads>, Vec<(u64, Option<Message>)>);

#[derive(Debug)]
pub struct ReadResult {
    read: Read,
    path: String,
    found: Result<Found, StoreError>,
}

impl Read {
    pub fn run(self, segments: &Segments) -> ReadResult {
        ReadResult { path: segments.path(&self.page), found: self.find(segments), read: self }
    }

    fn find(&self, segments: &Segments) -> Result<Found, StoreError> {
        let unreadable = |error| StoreError::unreadable(segments.path(&self.page), error);
        let heads = match &self.heads {
            Some(heads) => heads.clone(),
            None => {
                let heads = segments.read_heads(&self.page)?;
                for head in heads.iter() {
                    decode_head(head).map_err(unreadable)?;
                }
                Arc::new(heads)
            }
        };
        let mut messages = Vec::new();
        if !self.sequences.is_empty() {
            for (sequence, stored) in segments.read_messages(&self.page, &heads, &self.sequences, self.bytes_max)? {
                messages.push((sequence, stored.map(Message::try_from).transpose().map_err(unreadable)?));
            }
        }
        Ok((heads, messages))
    }
}

impl ReadResult {
    pub fn error(&self) -> Option<&StoreError> {
        self.found.as_ref().err()
    }

    /// The destination, the page, the path of the page's file, and what was found there.
    pub(super) fn into_parts(self) -> (DestinationId, Page, String, Result<Found, StoreError>) {
        (self.read.destination, self.read.page, self.path, self.found)
    }
}

/// The reads that are under way, and the heads that earlier ones have brought.
#[derive(Default)]
pub(super) struct Reads {
    counts: [u64; CAUSE_NAMES.len()],
    heads: FxHashMap<PageKey, Arc<Heads>>,
    heads_by_age: VecDeque<PageKey>,
    heads_bytes: u64,
    damaged_pages: FxHashSet<PageKey>,
    /// Each with the most that it can bring.
    in_flight: FxHashMap<PageKey, u64>,
    in_flight_bytes: u64,
    outbox: VecDeque<Read>,
    /// The destinations whose read had to wait because too many were in flight, as a queue and as a set.
    deferred: VecDeque<DestinationId>,
    deferred_set: FxHashSet<DestinationId>,
}

impl Reads {
    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub(super) fn is_in_flight(&self, page: &Page) -> bool {
        self.in_flight.contains_key(&key(page))
    }

    pub(super) fn is_deferred(&self, destination: DestinationId) -> bool {
        self.deferred_set.contains(&destination)
    }

    pub(super) fn is_damaged(&self, page: &Page) -> bool {
        self.damaged_pages.contains(&key(page))
    }

    pub(super) fn mark_damaged(&mut self, page: &Page) {
        self.damaged_pages.insert(key(page));
    }

    pub(super) fn count(&mut self, cause: ReadCause, reads: u64) {
        self.counts[cause as usize] += reads;
    }

    pub(super) fn counts(&self) -> BTreeMap<String, u64> {
        CAUSE_NAMES.into_iter().map(String::from).zip(self.counts).collect()
    }

    pub(super) fn start(
        &mut self,
        destination: DestinationId,
        page: Page,
        sequences: Vec<u64>,
        bytes_max: usize,
        cause: ReadCause,
    ) {
        if self.room() == 0 {
            if self.deferred_set.insert(destination) {
                self.deferred.push_back(destination);
            }
        } else if !self.is_in_flight(&page) {
            // A read brings at least one message, which may be far larger than `bytes_max` where the page has few.
            let usual_bytes = page.bytes() / u64::from(page.count.max(1));
            let bytes = u64::from(page.heads_bytes) + (bytes_max as u64).max(usual_bytes).min(page.bytes());
            self.in_flight.insert(key(&page), bytes);
            self.in_flight_bytes += bytes;
            self.count(cause, 1);
            let heads = self.heads(&page).cloned();
            self.outbox.push_back(Read { destination, page, heads, sequences, bytes_max });
        }
    }

    pub(super) fn poll(&mut self) -> Option<Read> {
        self.outbox.pop_front()
    }

    pub(super) fn finish(&mut self, page: &Page) {
        self.in_flight_bytes -= self.in_flight.remove(&key(page)).unwrap_or(0);
    }

    /// How many more reads may start, if they are small.
    fn room(&self) -> usize {
        if self.in_flight_bytes < READ_BYTES_MAX { READS_MAX - self.in_flight.len() } else { 0 }
    }

    pub(super) fn can_undefer(&self) -> bool {
        !self.deferred.is_empty() && self.room() > 0
    }

    /// Returns as many of the deferred destinations as could read now. Waking all would cost their square.
    pub(super) fn undefer(&mut self) -> Vec<DestinationId> {
        let count = self.deferred.len().min(self.room());
        let woken: Vec<_> = self.deferred.drain(..count).collect();
        for destination in &woken {
            self.deferred_set.remove(destination);
        }
        woken
    }

    pub(super) fn heads(&self, page: &Page) -> Option<&Arc<Heads>> {
        self.heads.get(&key(page))
    }

    pub(super) fn heads_bytes(&self) -> u64 {
        self.heads_bytes
    }

    pub(super) fn keep_heads(&mut self, page: &Page, heads: Arc<Heads>) {
        let bytes = heads.memory_bytes() as u64;
        if self.heads.insert(key(page), heads).is_none() {
            self.heads_bytes += bytes;
            self.heads_by_age.push_back(key(page));
        }
    }

    pub(super) fn trim_heads(&mut self, bytes_max: u64) {
        while self.heads_bytes > bytes_max
            && let Some(oldest) = self.heads_by_age.pop_front()
        {
            self.heads_bytes -= self.heads.remove(&oldest).map_or(0, |heads| heads.memory_bytes() as u64);
        }
    }
}
