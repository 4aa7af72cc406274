//! Commands on their way through the log: proposed, written, and not yet applied.

use std::collections::VecDeque;

use weir_store::{Entry, EntryKind};

use crate::format::Command;
use crate::{CursorId, Event};

/// An entry ends at the first boundary between operations past this size.
const ENTRY_BYTES: usize = 1 << 20;
/// Written entries' buffers that are kept for reuse, and the largest that is.
const BUFFERS_MAX: usize = 4;
const BUFFER_BYTES_MAX: usize = 2 * ENTRY_BYTES;

#[derive(Default)]
pub(crate) struct Batch {
    pub index: u64,
    pub bytes: u64,
    pub commands: Vec<Command>,
    /// Released once the commands are applied.
    pub events: Vec<Event>,
    pub wakes: Vec<CursorId>,
    sync: bool,
}

/// With replicas its indexes are its own, since the log has other entries between them.
pub(crate) struct Journal {
    pub term: u64,
    pub applied_index: u64,
    /// The ledger's format once all that is proposed has been applied.
    pub format: u32,
    /// The open entry is to gather more before it is written.
    pub gathering: bool,
    entry: Entry,
    open: Batch,
    outbox: VecDeque<(Entry, bool)>,
    flying: VecDeque<Batch>,
    flying_bytes: u64,
    buffers: Vec<Vec<u8>>,
}

impl Journal {
    pub(crate) fn new(term: u64, applied_index: u64, format: u32) -> Self {
        Self {
            term,
            format,
            applied_index,
            gathering: false,
            entry: Entry::new(EntryKind::Commands, term, applied_index + 1, Vec::new()),
            open: Batch::default(),
            outbox: VecDeque::new(),
            flying: VecDeque::new(),
            flying_bytes: 0,
            buffers: Vec::new(),
        }
    }

    pub(crate) fn propose(&mut self, command: Command) {
        assert!(command.format() <= self.format, "a command waits until every replica can read it");
        weir_format::encode_into(&command, self.entry.buffer());
        self.open.commands.push(command);
    }

    /// Nothing proposed so far is applied until it is on the disk.
    pub(crate) fn require_sync(&mut self) {
        self.open.sync = true;
    }

    /// Releases the event once everything proposed so far is applied.
    pub(crate) fn defer(&mut self, event: Event) {
        self.open.events.push(event);
    }

    /// Wakes the cursor once everything proposed so far is applied, and returns the index at which that is so.
    pub(crate) fn wake_when_applied(&mut self, cursor: CursorId) -> u64 {
        let last = if self.is_open() { Some(&mut self.open) } else { self.flying.back_mut() };
        last.into_iter().for_each(|batch| batch.wakes.push(cursor));
        self.entry.index - u64::from(!self.is_open())
    }

    /// Marks a point between two operations, where an entry may end.
    pub(crate) fn boundary(&mut self) {
        if self.entry.length() >= ENTRY_BYTES {
            self.seal();
        }
    }

    pub(crate) fn pending_bytes(&self) -> u64 {
        self.flying_bytes + self.entry.length() as u64
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.flying.is_empty() && !self.is_open()
    }

    pub(crate) fn has_output(&self) -> bool {
        (self.is_open() && !self.gathering) || !self.outbox.is_empty()
    }

    /// How many answers wait for the open entry and how long that is, if it needs a sync and is the next to be written.
    pub(crate) fn awaiting_sync(&self) -> Option<(usize, usize)> {
        (self.open.sync && self.outbox.is_empty()).then(|| (self.open.events.len(), self.entry.length()))
    }

    /// The next entry to write, and whether to sync it.
    pub(crate) fn poll(&mut self) -> Option<(Entry, bool)> {
        if self.outbox.is_empty() && self.is_open() && !self.gathering {
            self.seal();
        }
        self.outbox.pop_front()
    }

    pub(crate) fn oldest_bytes(&self) -> Option<u64> {
        self.flying.front().map(|batch| batch.bytes)
    }

    pub(crate) fn take_written(&mut self, index: u64) -> Option<Batch> {
        let batch = self.flying.pop_front_if(|batch| batch.index <= index)?;
        self.flying_bytes -= batch.bytes;
        self.applied_index = batch.index;
        Some(batch)
    }

    pub(crate) fn recycle(&mut self, buffer: Vec<u8>) {
        if self.buffers.len() < BUFFERS_MAX && buffer.capacity() <= BUFFER_BYTES_MAX {
            self.buffers.push(buffer);
        }
    }

    fn is_open(&self) -> bool {
        !self.open.commands.is_empty() || !self.open.events.is_empty()
    }

    fn seal(&mut self) {
        let next =
            Entry::new(EntryKind::Commands, self.term, self.entry.index + 1, self.buffers.pop().unwrap_or_default());
        let entry = std::mem::replace(&mut self.entry, next);
        let batch = Batch { index: entry.index, bytes: entry.length() as u64, ..std::mem::take(&mut self.open) };
        self.flying_bytes += batch.bytes;
        self.outbox.push_back((entry, batch.sync));
        self.flying.push_back(batch);
    }
}
