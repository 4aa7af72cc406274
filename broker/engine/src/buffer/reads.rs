//! Reads of pages: asked for here, made by the caller, and counted by cause.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use weir_store::{Heads, Page, Segments, StoreError};

use super::Buffer;
use crate::format::{decode_facts, decode_head};
use crate::ledger::Ledger;
use crate::{DestinationId, Facts, Message};

/// Each read in flight can bring in about a megabyte that the budget does not count yet.
const READS_MAX: usize = 8;
/// Messages visited by one call to `scan`: about 200 µs of work.
const SCAN_STEP: usize = 1024;
/// Pages that a scan asks for ahead of the one that it is in.
const SCAN_AHEAD: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Delivery,
    Selector,
    Browse,
    Recovery,
    Maintenance,
}

impl Cause {
    /// In the order of the variants.
    pub(crate) const NAMES: [&str; 5] = ["delivery", "selector", "browse", "recovery", "maintenance"];
}

type PageKey = (u64, u64);

fn key(page: &Page) -> PageKey {
    (page.segment, page.offset)
}

/// A read to make, on any thread, and to give back through `Engine::handle_read`.
#[derive(Debug)]
pub struct Read {
    destination: DestinationId,
    page: Page,
    heads: Option<Arc<Heads>>,
    /// The messages wanted whole, rising. None where only heads are wanted.
    sequences: Vec<u64>,
    bytes_max: usize,
}

type Found = (Arc<Heads>, Vec<(u64, Option<Message>)>);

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
                heads.iter().try_for_each(|head| decode_head(head).map(drop)).map_err(unreadable)?;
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
}

#[derive(Default)]
pub(crate) struct Reads {
    pub counts: [u64; Cause::NAMES.len()],
    pub(super) heads_bytes: u64,
    heads: FxHashMap<PageKey, Arc<Heads>>,
    heads_by_age: VecDeque<PageKey>,
    damaged_pages: FxHashSet<PageKey>,
    flying: FxHashSet<PageKey>,
    outbox: VecDeque<Read>,
    /// Destinations whose read found no place, in turn.
    starved: VecDeque<DestinationId>,
    starved_set: FxHashSet<DestinationId>,
}

impl Reads {
    pub(super) fn is_idle(&self) -> bool {
        self.flying.is_empty()
    }

    pub(super) fn trim_heads(&mut self, bytes_max: u64) {
        while let Some(oldest) = self.heads_by_age.pop_front_if(|_| self.heads_bytes > bytes_max) {
            self.heads_bytes -= self.heads.remove(&oldest).map_or(0, |heads| heads.memory_bytes() as u64);
        }
    }

    fn start(&mut self, destination: DestinationId, page: Page, sequences: Vec<u64>, bytes_max: usize, cause: Cause) {
        if self.flying.len() >= READS_MAX {
            self.starved.extend(self.starved_set.insert(destination).then_some(destination));
        } else if self.flying.insert(key(&page)) {
            self.counts[cause as usize] += 1;
            self.outbox.push_back(Read {
                destination,
                page,
                heads: self.heads.get(&key(&page)).cloned(),
                sequences,
                bytes_max,
            });
        }
    }
}

/// How far a scan got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scan {
    Finished,
    /// It used up its turn, or the visitor stopped it.
    Unfinished,
    /// The destination's readers will be woken.
    Reading,
}

impl Buffer {
    pub(crate) fn poll_read(&mut self) -> Option<Read> {
        self.reads.outbox.pop_front()
    }

    /// Whether a message that is not in memory cannot be read either.
    pub(crate) fn is_damaged(&self, destination: DestinationId, sequence: u64) -> bool {
        self.shelves.get(&destination).is_some_and(|shelf| shelf.damaged.contains(sequence))
            || self.pages.find(destination.0, sequence).is_none_or(|page| self.reads.damaged_pages.contains(&key(page)))
    }

    /// Whether asking for the message would add nothing now. The destination's readers are woken when that changes.
    pub(crate) fn is_awaited(&self, destination: DestinationId, sequence: u64) -> bool {
        self.reads.starved_set.contains(&destination)
            || self.pages.find(destination.0, sequence).is_some_and(|page| self.reads.flying.contains(&key(page)))
    }

    /// Asks for the first of `wanted`, and for those after it in its page while they fit in `bytes_max`.
    pub(crate) fn load(&mut self, destination: DestinationId, wanted: &[u64], cause: Cause, bytes_max: usize) {
        let Some((&first, &page)) =
            wanted.first().and_then(|first| Some((first, self.pages.find(destination.0, *first)?)))
        else {
            return;
        };
        let follows =
            |sequence: &u64| (first..=page.last).contains(sequence) && self.get(destination, *sequence).is_none();
        let mut sequences: Vec<u64> = wanted.iter().copied().filter(follows).collect();
        sequences.sort_unstable();
        self.reads.start(destination, page, sequences, bytes_max, cause);
    }

    /// Shows `visit` the facts and AMQP head of each message, or `None` for a damaged one, reading no bodies.
    /// `ahead` says that later pages will be wanted too.
    pub(crate) fn scan(
        &mut self,
        destination: DestinationId,
        sequences: impl Iterator<Item = u64>,
        cause: Cause,
        ahead: bool,
        mut visit: impl FnMut(u64, Option<(Facts, &[u8])>) -> ControlFlow<()>,
    ) -> Scan {
        let shelf = self.shelves.get(&destination);
        let mut current: Option<(Page, Arc<Heads>)> = None;
        for (visited, sequence) in sequences.enumerate() {
            if visited == SCAN_STEP {
                return Scan::Unfinished;
            }
            let within = current.as_ref().is_some_and(|(page, _)| (page.first..=page.last).contains(&sequence));
            let resident = if within { None } else { shelf.and_then(|shelf| shelf.get(sequence)) };
            if !within && resident.is_none() {
                let pages = self.pages.shelf(destination.0);
                let pages = &pages[pages.partition_point(|page| page.last < sequence)..];
                let reads = &mut self.reads;
                current = None;
                if let Some(page) = pages.first().filter(|page| !reads.damaged_pages.contains(&key(page))) {
                    for page in pages.iter().take(if ahead { 1 + SCAN_AHEAD } else { 1 }) {
                        if !reads.heads.contains_key(&key(page)) && !reads.damaged_pages.contains(&key(page)) {
                            reads.start(destination, *page, Vec::new(), 0, cause);
                        }
                    }
                    let Some(heads) = reads.heads.get(&key(page)) else { return Scan::Reading };
                    current = Some((*page, heads.clone()));
                }
            }
            let paged = || decode_facts(current.as_ref()?.1.head(sequence)?).ok();
            if visit(sequence, resident.map(|message| (*message.facts(), message.head())).or_else(paged)).is_break() {
                return Scan::Unfinished;
            }
        }
        Scan::Finished
    }

    /// Returns the destinations whose readers to wake, and any fault that the read met.
    pub(crate) fn handle_read(
        &mut self,
        result: ReadResult,
        ledger: &Ledger,
    ) -> (Vec<DestinationId>, Option<StoreError>) {
        let ReadResult { read: Read { destination, page, .. }, path, found } = result;
        self.reads.flying.remove(&key(&page));
        // Not all who are woken will read again, so the last read to end wakes everyone.
        let turns = if self.reads.flying.is_empty() { usize::MAX } else { 1 }.min(self.reads.starved.len());
        let mut woken: Vec<_> = self.reads.starved.drain(..turns).collect();
        woken.iter().for_each(|destination| _ = self.reads.starved_set.remove(destination));
        woken.push(destination);
        // A checkpoint may have moved the page and deleted its file meanwhile.
        let current = self.pages.find(destination.0, page.first) == Some(&page);
        let Some(state) = ledger.destinations.get(&destination).filter(|_| current) else { return (woken, None) };
        let (heads, messages) = match found {
            Ok(found) => found,
            Err(error) => {
                if matches!(error, StoreError::Damaged { .. }) {
                    self.reads.damaged_pages.insert(key(&page));
                }
                return (woken, Some(error));
            }
        };
        if self.reads.heads.insert(key(&page), heads.clone()).is_none() {
            self.reads.heads_bytes += heads.memory_bytes() as u64;
            self.reads.heads_by_age.push_back(key(&page));
        }
        let (shelf, mut fault) = (self.shelves.entry(destination).or_default(), None);
        let sequences = || messages.iter().map(|(sequence, _)| *sequence);
        self.loads.extend(sequences().min().zip(sequences().max()).map(|(first, last)| (destination, first, last)));
        for (sequence, message) in messages.into_iter().filter(|(sequence, _)| state.stored.contains(*sequence)) {
            match message {
                Some(_) if shelf.get(sequence).is_some() => {}
                Some(message) => {
                    self.loaded_bytes += message.memory_bytes();
                    shelf.loaded.insert(sequence, message);
                }
                None => {
                    shelf.damaged.insert(sequence);
                    fault =
                        Some(StoreError::Damaged { file: path.clone(), fault: "a message fails its checksum".into() });
                }
            }
        }
        (woken, fault)
    }
}
