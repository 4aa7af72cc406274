//! Segments: files of pages, each written whole by one checkpoint and never changed.

use crate::format::{FileHeader, HEADER_BYTES, PageBuilder, SEGMENT_MAGIC, SEGMENTS};
use crate::volume::NamedFile;
use crate::{Heads, Page, StoreError, Stored, Volume};

/// Small pages are gathered up to this before they are written.
const WRITE_BYTES: usize = 256 << 10;
/// Reading through a gap of this much costs about as much as another read.
const GAP_BYTES_MAX: usize = 16 << 10;

/// Reads pages.
#[derive(Clone)]
pub struct Segments(pub(crate) Volume);

impl Segments {
    pub fn path(&self, page: &Page) -> String {
        self.0.path(&SEGMENTS.name(page.segment))
    }

    pub fn read_heads(&self, page: &Page) -> Result<Heads, StoreError> {
        let file = self.0.open(&SEGMENTS.name(page.segment))?;
        if page.offset == HEADER_BYTES as u64 {
            match file.header(SEGMENT_MAGIC) {
                // The manifest has the location and checksum of every page, so a damaged header can simply be
                // rewritten.
                Err(StoreError::Damaged { .. }) if file.length()? >= HEADER_BYTES as u64 => {
                    tracing::warn!(file = file.path(), "repaired the damaged header of a segment");
                    file.write(0, &FileHeader::of_segment(page.segment).encode())?;
                }
                Err(error) => return Err(error),
                Ok(_) => {}
            }
        }
        let heads = Heads::parse(page, file.read(page.offset, page.heads_bytes as usize)?);
        heads.ok_or_else(|| file.damaged(format!("the page at offset {} fails its checksum", page.offset)))
    }

    /// Reads the first of `sequences`, and as many more as fit in `bytes_max`. A damaged message is `None`.
    pub fn read_messages(
        &self,
        page: &Page,
        heads: &Heads,
        sequences: &[u64],
        bytes_max: usize,
    ) -> Result<Vec<(u64, Option<Stored>)>, StoreError> {
        let file = self.0.open(&SEGMENTS.name(page.segment))?;
        let (mut messages, mut wanted, mut bytes) = (Vec::new(), Vec::new(), 0);
        for &sequence in sequences {
            let Some(at) = heads.position(sequence) else {
                messages.push((sequence, None));
                continue;
            };
            bytes += heads.head_at(at).len() + heads.body_span(at).len();
            if bytes > bytes_max && !wanted.is_empty() {
                break;
            }
            wanted.push((sequence, at, heads.body_span(at)));
        }
        for run in wanted.chunk_by(|(.., a), (.., b)| (a.end..a.end + GAP_BYTES_MAX).contains(&b.start)) {
            let (start, end) = (run[0].2.start, run[run.len() - 1].2.end);
            let bodies = file.read(page.offset + u64::from(page.heads_bytes) + start as u64, end - start)?;
            messages.extend(run.iter().map(|(sequence, at, span)| {
                let (head, body) = (heads.head_at(*at), &bodies[span.start - start..span.end - start]);
                let intact = crc32fast::hash(body) == heads.body_checksum(*at);
                (*sequence, intact.then(|| Stored::new([head, body].concat(), head.len())))
            }));
        }
        Ok(messages)
    }
}

/// Writes one segment. It creates no file unless it is given a message.
pub(crate) struct SegmentWriter<'a> {
    volume: &'a Volume,
    number: u64,
    file: Option<NamedFile>,
    written: u64,
    buffer: Vec<u8>,
    page: PageBuilder,
}

impl<'a> SegmentWriter<'a> {
    pub(crate) fn new(volume: &'a Volume, number: u64) -> Self {
        let buffer = FileHeader::of_segment(number).encode().into();
        Self { volume, number, file: None, written: 0, buffer, page: PageBuilder::default() }
    }

    /// Adds a message to the open page. Pages that end are appended to `pages`.
    pub(crate) fn push(&mut self, sequence: u64, message: &Stored, pages: &mut Vec<Page>) -> Result<(), StoreError> {
        self.page.push(sequence, message);
        if self.page.is_full() { self.end_page(pages) } else { Ok(()) }
    }

    pub(crate) fn end_page(&mut self, pages: &mut Vec<Page>) -> Result<(), StoreError> {
        let offset = self.written + self.buffer.len() as u64;
        if let Some(page) = self.page.finish(self.number, offset, &mut self.buffer) {
            pages.push(page);
        }
        if self.buffer.len() >= WRITE_BYTES { self.flush() } else { Ok(()) }
    }

    /// Syncs the segment and returns its length, or `None` if no message was written.
    pub(crate) fn finish(mut self) -> Result<Option<u64>, StoreError> {
        if self.written + self.buffer.len() as u64 == HEADER_BYTES as u64 {
            return Ok(None);
        }
        self.flush()?;
        if let Some(file) = &self.file {
            file.sync()?;
        }
        self.volume.sync()?;
        Ok(Some(self.written))
    }

    fn flush(&mut self) -> Result<(), StoreError> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(self.volume.create(&SEGMENTS.name(self.number))?),
        };
        file.write(self.written, &self.buffer)?;
        // The log's syncs would otherwise queue behind the whole segment at once.
        file.write_back(self.written, self.buffer.len() as u64);
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}
