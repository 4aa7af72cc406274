//! Copies a checkpoint to another store, one page at a time and segment by segment, so a backlog needs no memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use crate::format::{FileHeader, HEADER_BYTES, INCOMING, SEGMENTS};
use crate::volume::NamedFile;
use crate::{Checkpointer, Coverage, Manifest, Page, StoreError, Volume};

/// Returns the pages as a stack: popping yields them in the order in which they are copied.
fn pages_to_copy(manifest: &Manifest) -> Vec<Page> {
    let mut pages: Vec<Page> = manifest.pages.pages().copied().collect();
    pages.sort_unstable_by_key(|page| std::cmp::Reverse((page.segment, page.offset)));
    pages
}

/// The last checkpoint, being sent. Its segments are not deleted while this lives.
pub struct Export {
    pub manifest: Manifest,
    volume: Volume,
    remaining: Vec<Page>,
    _pin: Arc<[u64]>,
}

impl Export {
    pub fn open(volume: &Volume) -> Result<Self, StoreError> {
        let mut pins = volume.pins();
        let (manifest, _) = Manifest::read(volume)?;
        let pin: Arc<[u64]> = manifest.segments.keys().copied().collect();
        pins.retain(|pin| pin.strong_count() > 0);
        pins.push(Arc::downgrade(&pin));
        Ok(Self { remaining: pages_to_copy(&manifest), manifest, volume: volume.clone(), _pin: pin })
    }

    /// Reads whole pages until they total `bytes`. The result is empty once all have been read. Each page is verified,
    /// so that damage does not spread to the other store.
    pub fn read(&mut self, bytes: usize) -> Result<Vec<u8>, StoreError> {
        let mut run = Vec::new();
        while run.len() < bytes
            && let Some(page) = self.remaining.pop()
        {
            let read = self.read_page(&page)?;
            if page.verify(&read).is_none() {
                let fault = format!("the page at offset {} fails its checksum", page.offset);
                return Err(StoreError::Damaged { file: self.volume.path(&SEGMENTS.name(page.segment)), fault });
            }
            if run.is_empty() { run = read } else { run.extend(read) }
        }
        Ok(run)
    }

    /// Reads any page of the manifest, and leaves it to the receiver to verify.
    pub fn read_page(&self, page: &Page) -> Result<Vec<u8>, StoreError> {
        self.volume.open(&SEGMENTS.name(page.segment))?.read(page.offset, page.bytes() as usize)
    }
}

/// Another store's checkpoint, being received into files that are no part of this store yet. There is one at a time.
pub struct Import {
    manifest: Manifest,
    volume: Volume,
    remaining: Vec<Page>,
    /// The length of each incoming file, keyed by the sender's segment number.
    lengths: BTreeMap<u64, u64>,
    /// Each page's offset here, keyed by its segment and offset at the sender. They differ because dead pages are not
    /// copied.
    offsets: BTreeMap<(u64, u64), u64>,
    current: Option<NamedFile>,
}

impl Import {
    pub fn new(volume: &Volume, manifest: Manifest) -> Self {
        let (lengths, offsets) = Default::default();
        Self { remaining: pages_to_copy(&manifest), manifest, volume: volume.clone(), lengths, offsets, current: None }
    }

    /// The checkpoint of a store that holds nothing.
    pub fn empty(volume: &Volume, store_id: u128, covers: Coverage) -> Self {
        Self::new(volume, Manifest { store_id, covers, ..Manifest::default() })
    }

    pub fn covers(&self) -> &Coverage {
        &self.manifest.covers
    }

    pub fn is_complete(&self) -> bool {
        self.remaining.is_empty()
    }

    /// Writes the pages that one call of [`Export::read`] returned.
    pub fn write(&mut self, mut run: &[u8]) -> Result<(), StoreError> {
        while !run.is_empty() {
            let page = self.remaining.pop().filter(|page| page.bytes() <= run.len() as u64);
            let misfit =
                || StoreError::io(self.volume.path(""), std::io::Error::other("a page does not fit its place"));
            let page = page.ok_or_else(misfit)?;
            let length = self.lengths.entry(page.segment).or_insert(HEADER_BYTES as u64);
            let file = match &mut self.current {
                Some(file) => file,
                none => none.insert(self.volume.create(&INCOMING.name(page.segment))?),
            };
            let bytes;
            (bytes, run) = run.split_at(page.bytes() as usize);
            file.write(*length, bytes)?;
            self.offsets.insert((page.segment, page.offset), *length);
            *length += page.bytes();
            if self.remaining.last().is_none_or(|next| next.segment != page.segment) {
                file.sync()?;
                self.current = None;
            }
        }
        Ok(())
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        for number in self.lengths.keys() {
            _ = self.volume.remove(&INCOMING.name(*number));
        }
    }
}

impl Checkpointer {
    /// Makes a complete import this store's checkpoint. After an error the store must be opened again.
    pub fn install(&mut self, mut import: Import) -> Result<Manifest, StoreError> {
        assert!(import.is_complete(), "only a whole checkpoint is installed");
        let mut manifest = std::mem::take(&mut import.manifest);
        let numbers: BTreeMap<u64, u64> = import.lengths.keys().copied().zip(self.manifest.next_segment..).collect();
        for (&theirs, &ours) in &numbers {
            self.volume.open(&INCOMING.name(theirs))?.write(0, &FileHeader::of_segment(ours).encode())?;
            self.volume.rename(&INCOMING.name(theirs), &SEGMENTS.name(ours))?;
        }
        self.volume.sync()?;
        for page in Arc::make_mut(&mut manifest.pages).0.values_mut().flatten() {
            page.offset = import.offsets[&(page.segment, page.offset)];
            page.segment = numbers[&page.segment];
        }
        manifest.next_segment = self.manifest.next_segment + numbers.len() as u64;
        manifest.segments =
            std::mem::take(&mut import.lengths).into_iter().map(|(n, bytes)| (numbers[&n], bytes)).collect();
        self.volume.with_reserve(|| manifest.prepare(&self.volume))?;
        Manifest::commit(&self.volume)?;
        self.manifest = Manifest { state: Bytes::new(), ..manifest.clone() };
        Ok(manifest)
    }
}
