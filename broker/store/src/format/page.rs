//! A page is a directory of its messages, then their heads, then their bodies. The first two are read and checked as
//! one, so that whatever needs only heads reads no bodies.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{u32_at, u64_at};

/// A page ends at whichever of these limits it reaches first. They keep the page table of a backlog near 50 bytes for a
/// thousand messages.
pub(crate) const PAGE_MESSAGES_MAX: usize = 1024;
const PAGE_HEADS_BYTES_MAX: usize = 256 << 10;
const PAGE_BODIES_BYTES_MAX: usize = 2 << 20;
/// A directory entry has the sequence (8 bytes), the end of the head (4), the end of the body (4) and the checksum of
/// the body (4).
const DIRECTORY_ENTRY_BYTES: usize = 20;

/// A message as the store sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    head_length: u32,
    bytes: Bytes,
}

impl Stored {
    pub fn new(bytes: Vec<u8>, head_length: usize) -> Self {
        Self { head_length: head_length as u32, bytes: bytes.into() }
    }

    pub fn head(&self) -> &[u8] {
        self.bytes.get(..self.head_length as usize).unwrap_or_default()
    }

    pub fn body(&self) -> &[u8] {
        self.bytes.get(self.head_length as usize..).unwrap_or_default()
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }
}

/// The location of a run of one destination's messages. Some of the messages may have been removed since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    pub first: u64,
    pub last: u64,
    pub count: u32,
    pub segment: u64,
    pub offset: u64,
    pub heads_bytes: u32,
    pub bodies_bytes: u32,
    pub heads_checksum: u32,
}

impl Page {
    pub fn bytes(&self) -> u64 {
        u64::from(self.heads_bytes) + u64::from(self.bodies_bytes)
    }

    /// The directory and heads in `bytes`, if those are this whole page and pass every checksum.
    pub fn verify(&self, bytes: &[u8]) -> Option<Heads> {
        if bytes.len() as u64 != self.bytes() {
            return None;
        }
        let (heads, bodies) = bytes.split_at(self.heads_bytes as usize);
        let heads = Heads::parse(self, heads.into())?;
        let is_intact = |at| crc32fast::hash(&bodies[heads.body_span(at)]) == heads.body_checksum(at);
        if (0..self.count as usize).all(is_intact) { Some(heads) } else { None }
    }

    /// The messages in `bytes` with their sequences, if [`Self::verify`] passes.
    pub fn messages(&self, bytes: &[u8]) -> Option<Vec<(u64, Stored)>> {
        let heads = self.verify(bytes)?;
        let bodies = &bytes[self.heads_bytes as usize..];
        let message = |(at, sequence): (usize, &u64)| {
            let head = heads.head_at(at);
            (*sequence, Stored::new([head, &bodies[heads.body_span(at)]].concat(), head.len()))
        };
        Some(heads.sequences.iter().enumerate().map(message).collect())
    }
}

/// Each destination's pages, in order and not overlapping.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PageTable(pub(crate) BTreeMap<u64, Vec<Page>>);

impl PageTable {
    pub fn of_destination(&self, destination: u64) -> &[Page] {
        self.0.get(&destination).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, destination: u64, sequence: u64) -> Option<&Page> {
        let pages = self.of_destination(destination);
        pages.get(pages.partition_point(|page| page.last < sequence)).filter(|page| page.first <= sequence)
    }

    pub fn destinations(&self) -> impl Iterator<Item = (u64, &[Page])> {
        self.0.iter().map(|(destination, pages)| (*destination, pages.as_slice()))
    }

    /// The pages of the destinations to which `renumber` gives a number, under those numbers.
    pub fn renumbered(&self, renumber: impl Fn(u64) -> Option<u64>) -> Self {
        Self(self.0.iter().filter_map(|(old, pages)| Some((renumber(*old)?, pages.clone()))).collect())
    }

    pub(crate) fn pages(&self) -> impl Iterator<Item = &Page> {
        self.0.values().flatten()
    }
}

/// A page's directory and message heads, verified against their checksum.
#[derive(Debug)]
pub struct Heads {
    bytes: Vec<u8>,
    sequences: Vec<u64>,
}

impl Heads {
    pub(crate) fn parse(page: &Page, bytes: Vec<u8>) -> Option<Self> {
        let directory = bytes.get(..page.count as usize * DIRECTORY_ENTRY_BYTES)?;
        let sequences = directory.chunks(DIRECTORY_ENTRY_BYTES).map(|entry| u64_at(entry, 0)).collect();
        let heads_bytes = bytes.len() - directory.len();
        let heads = Self { bytes, sequences };
        let within = |range: Range<usize>, end| range.start <= range.end && range.end <= end;
        let in_bounds =
            |at| within(heads.span(at, 8), heads_bytes) && within(heads.body_span(at), page.bodies_bytes as usize);
        if crc32fast::hash(&heads.bytes) != page.heads_checksum || !(0..heads.sequences.len()).all(in_bounds) {
            return None;
        }
        Some(heads)
    }

    pub(crate) fn sequences(&self) -> &[u64] {
        &self.sequences
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + 8 * self.sequences.len()
    }

    pub fn head(&self, sequence: u64) -> Option<&[u8]> {
        self.position(sequence).map(|at| self.head_at(at))
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.sequences.len()).map(|at| self.head_at(at))
    }

    pub(crate) fn position(&self, sequence: u64) -> Option<usize> {
        // Most pages have no gaps.
        let guess = sequence.checked_sub(*self.sequences.first()?)? as usize;
        if self.sequences.get(guess) == Some(&sequence) {
            Some(guess)
        } else {
            self.sequences.binary_search(&sequence).ok()
        }
    }

    pub(crate) fn head_at(&self, at: usize) -> &[u8] {
        &self.bytes[self.sequences.len() * DIRECTORY_ENTRY_BYTES..][self.span(at, 8)]
    }

    pub(crate) fn body_span(&self, at: usize) -> Range<usize> {
        self.span(at, 12)
    }

    pub(crate) fn body_checksum(&self, at: usize) -> u32 {
        u32_at(&self.bytes, at * DIRECTORY_ENTRY_BYTES + 16)
    }

    fn span(&self, at: usize, field: usize) -> Range<usize> {
        let end = |at: usize| u32_at(&self.bytes, at * DIRECTORY_ENTRY_BYTES + field) as usize;
        at.checked_sub(1).map_or(0, end)..end(at)
    }
}

#[derive(Default)]
pub(crate) struct PageBuilder {
    directory: Vec<u8>,
    heads: Vec<u8>,
    bodies: Vec<u8>,
}

impl PageBuilder {
    pub(crate) fn push(&mut self, sequence: u64, message: &Stored) {
        self.heads.extend_from_slice(message.head());
        self.bodies.extend_from_slice(message.body());
        self.directory.extend(sequence.to_le_bytes());
        for number in [self.heads.len() as u32, self.bodies.len() as u32, crc32fast::hash(message.body())] {
            self.directory.extend(number.to_le_bytes());
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.directory.len() >= PAGE_MESSAGES_MAX * DIRECTORY_ENTRY_BYTES
            || self.heads.len() >= PAGE_HEADS_BYTES_MAX
            || self.bodies.len() >= PAGE_BODIES_BYTES_MAX
    }

    /// Appends the page to `output` and resets the builder. Returns `None` if the page is empty. `offset` is the page's
    /// position in the segment.
    pub(crate) fn finish(&mut self, segment: u64, offset: u64, output: &mut Vec<u8>) -> Option<Page> {
        let last_entry = self.directory.len().checked_sub(DIRECTORY_ENTRY_BYTES)?;
        let (first, last) = (u64_at(&self.directory, 0), u64_at(&self.directory, last_entry));
        let count = (self.directory.len() / DIRECTORY_ENTRY_BYTES) as u32;
        self.directory.append(&mut self.heads);
        let (heads_bytes, heads_checksum) = (self.directory.len() as u32, crc32fast::hash(&self.directory));
        let bodies_bytes = self.bodies.len() as u32;
        output.append(&mut self.directory);
        output.append(&mut self.bodies);
        Some(Page { first, last, count, segment, offset, heads_bytes, bodies_bytes, heads_checksum })
    }
}
