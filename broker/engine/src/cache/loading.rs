//! Brings messages and their heads from the disk into the cache.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use weir_store::{Heads, Page, Sequences, StoreError};

use super::Cache;
use super::reads::{Read, ReadCause, ReadResult, Scan};
use crate::format::{DestinationId, Metadata, decode_metadata};
use crate::interface::Chunk;
use crate::ledger::Ledger;

/// One call to `scan` visits this many messages, which is about 200 µs of work.
const SCAN_STEP: usize = 1024;
/// A scan asks for this many pages ahead of the one that it is in.
const SCAN_AHEAD: usize = 2;
/// This many chunks of a large message are read ahead of the one that is being sent.
const CHUNKS_AHEAD: usize = 4;

impl Cache {
    pub(crate) fn poll_read(&mut self) -> Option<Read> {
        self.reads.poll()
    }

    /// Counts reads that were made elsewhere, by recovery or by a checkpoint.
    pub(crate) fn count_reads(&mut self, cause: ReadCause, reads: u64) {
        self.reads.count(cause, reads);
    }

    /// The reads so far, by the name of their cause.
    pub(crate) fn read_counts(&self) -> BTreeMap<String, u64> {
        self.reads.counts()
    }

    /// Whether a message that is not in memory cannot be read either.
    pub(crate) fn is_damaged(&self, destination: DestinationId, sequence: u64) -> bool {
        self.destinations.get(&destination).is_some_and(|cached| cached.damaged.contains(sequence))
            || self.pages.find(destination.0, sequence).is_none_or(|page| self.reads.is_damaged(page))
    }

    /// Whether asking for the message would add nothing now. The destination's readers are woken when that changes.
    pub(crate) fn is_awaited(&self, destination: DestinationId, sequence: u64) -> bool {
        self.reads.is_deferred(destination)
            || self.pages.find(destination.0, sequence).is_some_and(|page| self.reads.is_in_flight(page))
    }

    /// Asks for the first of `wanted`, and for those after it in its page while they fit in `bytes_max`.
    pub(crate) fn load(&mut self, destination: DestinationId, wanted: &[u64], cause: ReadCause, bytes_max: usize) {
        let Some(&first) = wanted.first() else { return };
        let Some(&page) = self.pages.find(destination.0, first) else { return };
        let is_needed =
            |sequence: &u64| (first..=page.last).contains(sequence) && self.get(destination, *sequence).is_none();
        let mut sequences: Vec<u64> = wanted.iter().copied().filter(is_needed).collect();
        sequences.sort_unstable();
        self.reads.start(destination, page, sequences, bytes_max, cause);
    }

    /// The first of `wanted`, and those after it until one is in another page.
    pub(crate) fn within_first_page(&self, destination: DestinationId, wanted: &[u64]) -> impl Iterator<Item = u64> {
        let page = wanted.first().and_then(|first| self.pages.find(destination.0, *first));
        wanted.iter().copied().take_while(move |next| page.is_some_and(|page| (page.first..=page.last).contains(next)))
    }

    /// The first of a large body's `chunks` from `position` on. It reads the next few ahead.
    pub(crate) fn chunk(&mut self, chunks: &Sequences, position: u64, cause: ReadCause) -> Chunk {
        const CHUNKS: DestinationId = DestinationId::CHUNKS;
        let upcoming: Vec<u64> = chunks.from(position).take(1 + CHUNKS_AHEAD).collect();
        let Some(&next) = upcoming.first() else { return Chunk::End };
        let chunk = self.get(CHUNKS, next).cloned();
        if let Some(absent) = upcoming.iter().position(|sequence| self.get(CHUNKS, *sequence).is_none()) {
            if !self.is_damaged(CHUNKS, upcoming[absent]) {
                self.load(CHUNKS, &upcoming[absent..], cause, 1 << 20);
            } else if absent == 0 {
                return Chunk::Lost;
            }
        }
        self.unload(CHUNKS, next);
        chunk.map_or(Chunk::Reading, |chunk| Chunk::Ready(chunk, next + 1))
    }

    /// Shows `visit` the metadata and the AMQP head of each message, or `None` for a damaged one. It reads no bodies.
    /// `reads_ahead` says that later pages will be wanted too.
    pub(crate) fn scan(
        &mut self,
        destination: DestinationId,
        sequences: impl Iterator<Item = u64>,
        cause: ReadCause,
        reads_ahead: bool,
        mut visit: impl FnMut(u64, Option<(Metadata, &[u8])>) -> ControlFlow<()>,
    ) -> Scan {
        let cached = self.destinations.get(&destination);
        let mut current: Option<(Page, Arc<Heads>)> = None;
        for (visited, sequence) in sequences.enumerate() {
            if visited == SCAN_STEP {
                return Scan::Unfinished;
            }
            let is_in_page = current.as_ref().is_some_and(|(page, _)| (page.first..=page.last).contains(&sequence));
            let resident = if is_in_page { None } else { cached.and_then(|cached| cached.get(sequence)) };
            if !is_in_page && resident.is_none() {
                let pages = self.pages.of_destination(destination.0);
                let pages = &pages[pages.partition_point(|page| page.last < sequence)..];
                current = None;
                if let Some(page) = pages.first().filter(|page| !self.reads.is_damaged(page)) {
                    for page in pages.iter().take(if reads_ahead { 1 + SCAN_AHEAD } else { 1 }) {
                        if self.reads.heads(page).is_none() && !self.reads.is_damaged(page) {
                            self.reads.start(destination, *page, Vec::new(), 0, cause);
                        }
                    }
                    let Some(heads) = self.reads.heads(page) else { return Scan::Reading };
                    current = Some((*page, heads.clone()));
                }
            }
            let paged = || decode_metadata(current.as_ref()?.1.head(sequence)?).ok();
            let found = resident.map(|message| (*message.metadata(), message.head())).or_else(paged);
            if visit(sequence, found).is_break() {
                return Scan::Unfinished;
            }
        }
        Scan::Finished
    }

    /// Whether [`Self::take_undeferred`] would return any destination.
    pub(crate) fn has_undeferred(&self) -> bool {
        self.reads.can_undefer()
    }

    /// Destinations whose reads had to wait for others to end, and whose readers are now to be woken.
    pub(crate) fn take_undeferred(&mut self) -> Vec<DestinationId> {
        self.reads.undefer()
    }

    /// Returns the destination whose readers are to be woken, and any fault that the read met.
    pub(crate) fn handle_read(&mut self, result: ReadResult, ledger: &Ledger) -> (DestinationId, Option<StoreError>) {
        let (id, page, path, found) = result.into_parts();
        self.reads.finish(&page);
        // A checkpoint may have moved the page and deleted its file meanwhile.
        if self.pages.find(id.0, page.first) != Some(&page) {
            return (id, None);
        }
        let Some(destination) = ledger.destination(id) else { return (id, None) };
        let (heads, messages) = match found {
            Ok(found) => found,
            Err(error) => {
                if matches!(error, StoreError::Damaged { .. }) {
                    self.reads.mark_damaged(&page);
                }
                return (id, Some(error));
            }
        };
        self.reads.keep_heads(&page, heads);
        let sequences = || messages.iter().map(|(sequence, _)| *sequence);
        if let Some((first, last)) = sequences().min().zip(sequences().max()) {
            self.loads.push_back((id, first, last));
        }
        let (cached, mut fault) = (self.destinations.entry(id).or_default(), None);
        for (sequence, message) in messages.into_iter().filter(|(sequence, _)| destination.stored().contains(*sequence))
        {
            match message {
                Some(_) if cached.get(sequence).is_some() => {}
                Some(message) => {
                    self.loaded_bytes += message.memory_bytes();
                    cached.loaded.insert(sequence, message);
                }
                None => {
                    cached.damaged.insert(sequence);
                    fault =
                        Some(StoreError::Damaged { file: path.clone(), fault: "a message fails its checksum".into() });
                }
            }
        }
        (id, fault)
    }
}
