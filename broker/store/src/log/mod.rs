//! The log: checksummed records in files of a fixed size, each named for its first index.
//!
//! A file's records end where the next file's begin, whatever else it holds. That is how a torn tail is cut and a
//! suffix truncated: by starting a new file. Retired files are kept as spares and overwritten, because a sync that
//! allocates nothing is faster.

mod reader;
mod replay;

pub use reader::{Bookmark, read_around};
pub(crate) use replay::Replay;

use crate::format::{ALIGNMENT, Entry, FileHeader, HEADER_BYTES, LOG_MAGIC, LOGS, SPARES, witness};
use crate::volume::Handle;
use crate::{StoreError, Volume};

/// As many as one checkpoint retires, and one over.
const SPARES_MAX: usize = 5;
/// In a new file, small records are preceded by this many zeros, so that only one sync in many allocates.
const PREPARE_BYTES: u64 = 256 << 10;
/// What asks for no sync is sent to the disk in runs of this much, so that the sync at a file's end is short.
const WRITE_BACK_BYTES: u64 = 1 << 20;

/// What asks for no sync gets one this soon all the same, and so does the witness of the last sync.
pub const LAZY_SYNC_MS: u64 = 200;

pub struct Log {
    volume: Volume,
    random: fastrand::Rng,
    /// First indexes, rising. The last is being written.
    files: Vec<u64>,
    spares: Vec<u64>,
    current: Option<Current>,
    last_index: u64,
    synced_index: u64,
    unsynced_bytes: u64,
}

struct Current {
    file: Handle,
    /// The format that its header states.
    version: u32,
    salt: u32,
    offset: u64,
    /// Everything before this has been written before.
    prepared: u64,
    /// Everything before this is on the disk, or on its way.
    written_back: u64,
    has_unsynced_witness: bool,
}

impl Log {
    /// Continues after `last_index`, which is synced. The first append starts a file.
    pub(crate) fn resume(volume: Volume, last_index: u64, seed: u64) -> Result<Self, StoreError> {
        let names = volume.list()?;
        let (files, spares) = (LOGS.among(&names), SPARES.among(&names));
        let random = fastrand::Rng::with_seed(seed);
        Ok(Self {
            volume,
            random,
            files,
            spares,
            current: None,
            last_index,
            synced_index: last_index,
            unsynced_bytes: 0,
        })
    }

    pub fn last_index(&self) -> u64 {
        self.last_index
    }

    /// The first index of each file, rising.
    pub fn files(&self) -> &[u64] {
        &self.files
    }

    pub fn unsynced_bytes(&self) -> u64 {
        self.unsynced_bytes
    }

    /// Group commit: appends the entries, and syncs once if any is marked as needing it. After [`StoreError::Full`]
    /// the same group may be tried again.
    pub fn commit(&mut self, group: &mut [(Entry, bool)]) -> Result<(), StoreError> {
        let written = self.last_index;
        group.iter_mut().filter(|(entry, _)| entry.index > written).try_for_each(|(entry, _)| self.append(entry))?;
        if group.iter().any(|(_, needs_sync)| *needs_sync) {
            return self.sync();
        }
        if let Some(current) = self.current.as_mut().filter(|it| it.offset - it.written_back >= WRITE_BACK_BYTES) {
            current.file.write_back(current.written_back, current.offset - current.written_back);
            current.written_back = current.offset;
        }
        Ok(())
    }

    /// After [`StoreError::Full`] the same entry may be tried again.
    pub fn append(&mut self, entry: &mut Entry) -> Result<(), StoreError> {
        assert_eq!(entry.index, self.last_index + 1, "log entries are consecutive");
        self.volume.clone().with_reserve(|| self.write(entry))?;
        self.last_index = entry.index;
        self.unsynced_bytes += entry.length() as u64;
        Ok(())
    }

    /// Whether appending the entry takes one write, to a file that is already started.
    pub fn fits(&self, entry: &Entry) -> bool {
        let Some(current) = &self.current else { return false };
        // An earlier release must meet the new version in a header before it meets an entry that it cannot read.
        if current.version < self.volume.format() {
            return false;
        }
        current.offset == HEADER_BYTES as u64
            || current.offset + entry.length() as u64 <= self.volume.sizes().log_file_bytes
    }

    pub fn sync(&mut self) -> Result<(), StoreError> {
        if let Some(current) = self.current.as_mut().filter(|_| self.synced_index < self.last_index) {
            current.file.sync()?;
            current.written_back = current.offset;
            // Until another record follows, nothing else could tell damage to these from a write that was torn. The
            // entries are safe without it, so they do not wait for its sync.
            current.has_unsynced_witness = true;
            match current.file.write(current.offset, &witness(current.salt, self.last_index)) {
                Err(StoreError::Full { .. }) => {}
                written => written?,
            }
        }
        (self.synced_index, self.unsynced_bytes) = (self.last_index, 0);
        Ok(())
    }

    /// Syncs the entries, and then the witness of that sync. Call it once no entry has come for a moment, since the next
    /// entry's sync would do as well.
    pub fn sync_with_witness(&mut self) -> Result<(), StoreError> {
        self.sync()?;
        if let Some(current) = self.current.as_mut().filter(|current| current.has_unsynced_witness) {
            current.file.sync()?;
            current.has_unsynced_witness = false;
        }
        Ok(())
    }

    /// Drops every entry after `index`, durably.
    pub fn truncate_after(&mut self, index: u64) -> Result<(), StoreError> {
        self.sync()?;
        self.current = None;
        while let Some(first) = self.files.pop_if(|first| *first > index + 1) {
            self.volume.remove(&LOGS.name(first))?;
            self.volume.sync()?;
        }
        self.last_index = self.last_index.min(index);
        self.synced_index = self.last_index;
        self.current = Some(self.volume.clone().with_reserve(|| self.start_file())?);
        Ok(())
    }

    /// Continues after `index`, which is past the end and which a checkpoint covers.
    pub fn skip_to(&mut self, index: u64) -> Result<(), StoreError> {
        self.seal()?;
        (self.last_index, self.synced_index, self.unsynced_bytes) = (index, index, 0);
        Ok(())
    }

    /// Gives up the files that hold nothing after `index`, which a checkpoint covers.
    pub fn retire(&mut self, index: u64) -> Result<(), StoreError> {
        let covered = self.files.iter().skip(1).take_while(|next| **next <= index + 1).count();
        self.retire_oldest(covered)
    }

    /// Gives up every file, once a checkpoint covers the last entry. A clean stop so leaves no tail to doubt.
    pub fn seal(&mut self) -> Result<(), StoreError> {
        self.current = None;
        self.retire_oldest(self.files.len())?;
        self.spares.drain(..).try_for_each(|spare| self.volume.remove(&SPARES.name(spare)))?;
        self.volume.sync()
    }

    fn retire_oldest(&mut self, count: usize) -> Result<(), StoreError> {
        for _ in 0..count {
            let (name, spare) = (LOGS.name(self.files[0]), self.free_spare_number());
            if self.spares.len() < SPARES_MAX && self.volume.rename(&name, &SPARES.name(spare)).is_ok() {
                self.spares.push(spare);
            } else {
                self.volume.remove(&name)?;
            }
            self.files.remove(0);
        }
        // A file must not come back under its old name once it holds a new header.
        if count > 0 { self.volume.sync() } else { Ok(()) }
    }

    fn free_spare_number(&self) -> u64 {
        self.spares.iter().max().map_or(0, |highest| highest + 1)
    }

    fn write(&mut self, entry: &mut Entry) -> Result<(), StoreError> {
        let (length, file_bytes) = (entry.length() as u64, self.volume.sizes().log_file_bytes);
        if !self.fits(entry) {
            self.sync()?;
            self.current = None;
        }
        let current = match &mut self.current {
            Some(current) => current,
            None => {
                let started = self.start_file()?;
                self.current.insert(started)
            }
        };
        let end = current.offset + length;
        if end > current.prepared && length < PREPARE_BYTES / 16 && end < file_bytes {
            current.prepared = (end + PREPARE_BYTES).min(file_bytes);
            current.file.write(end, &vec![0; (current.prepared - end) as usize])?;
        }
        current.file.write(current.offset, entry.seal(current.salt, self.synced_index))?;
        current.offset = end.next_multiple_of(ALIGNMENT as u64);
        Ok(())
    }

    /// A file gets its name in the log only once its header is synced.
    fn start_file(&mut self) -> Result<Current, StoreError> {
        let file_bytes = self.volume.sizes().log_file_bytes;
        let name = SPARES.name(self.spares.last().copied().unwrap_or(0));
        let reused = !self.spares.is_empty();
        let file = if reused { self.volume.open(&name)? } else { self.volume.create(&name)? };
        let prepared = if reused { file.length()? } else { 0 };
        file.allocate(file_bytes)?;
        let (version, salt, first) = (self.volume.format(), self.random.u32(..), self.last_index + 1);
        file.write(0, &FileHeader { magic: LOG_MAGIC, version, check: salt, number: first }.encode())?;
        file.sync()?;
        self.volume.rename(&name, &LOGS.name(first))?;
        self.spares.pop();
        self.files.retain(|existing| *existing != first);
        self.files.push(first);
        self.volume.sync()?;
        let (file, offset) = (self.volume.open(&LOGS.name(first))?, HEADER_BYTES as u64);
        Ok(Current { file, version, salt, offset, prepared, written_back: offset, has_unsynced_witness: false })
    }
}
