//! When to take a checkpoint, and how much room the disk has.

use std::collections::BTreeSet;

use weir_store::{Checkpointed, Coverage, Room, Sizes, Snapshot, StoreError};

use crate::buffer::Cause;
use crate::{CursorId, DestinationId, Engine, Event};

/// How long a change may wait for a checkpoint: at most, and when memory or disk is waiting to be freed.
const RESTING_INTERVAL_MS: u64 = 5_000;
const URGENT_INTERVAL_MS: u64 = 250;

/// The disk is reported full once the largest message that is stored in one piece would not fit.
const PIECE_BYTES_MAX: u64 = 1 << 20;

#[derive(Clone)]
pub(crate) struct Checkpoints {
    pub sizes: Sizes,
    pub room: Room,
    /// What the next checkpoint would cover.
    pub applied: Coverage,
    /// Applied since the last checkpoint began.
    pub log_bytes: u64,
    pub count: u64,
    pub damaged_files: BTreeSet<String>,
    /// Lanes that wait for the log or the disk to catch up.
    pub held_back: BTreeSet<CursorId>,
    /// For the checkpoint under way: where each destination's fresh messages end.
    running: Option<Vec<(DestinationId, u64)>>,
    began_ms: u64,
    more_to_do: bool,
    failed: bool,
    was_full: bool,
}

impl Checkpoints {
    pub(crate) fn new(sizes: Sizes, room: Room, applied: Coverage, log_bytes: u64, now_ms: u64) -> Self {
        Self {
            sizes,
            room,
            applied,
            log_bytes,
            count: 0,
            damaged_files: BTreeSet::new(),
            held_back: BTreeSet::new(),
            running: None,
            began_ms: now_ms,
            more_to_do: true,
            failed: false,
            was_full: false,
        }
    }
}

impl Engine {
    /// A snapshot to save, if one is due. Answer it with [`Self::handle_checkpoint`].
    pub fn poll_checkpoint(&mut self) -> Option<Snapshot> {
        self.checkpoint_deadline().filter(|deadline| *deadline <= self.now_ms).and_then(|_| self.force_checkpoint())
    }

    /// A snapshot to save now, unless one is being saved.
    pub fn force_checkpoint(&mut self) -> Option<Snapshot> {
        if self.checkpoints.running.is_some() {
            return None;
        }
        let state = self.ledger.save();
        self.lanes.values_mut().for_each(|lane| lane.ready.shrink());
        let occupied = || self.ledger.destinations.iter().filter(|(_, destination)| destination.messages > 0);
        let shelves = occupied().map(|(id, found)| found.shelf(*id, self.buffer.fresh(*id)));
        let covers = self.checkpoints.applied.clone();
        let snapshot = Snapshot { covers, state, shelves: shelves.collect(), short_of_space: self.is_short_of_space() };
        self.checkpoints.running = Some(occupied().map(|(id, found)| (*id, found.next_sequence)).collect());
        (self.checkpoints.log_bytes, self.checkpoints.began_ms) = (0, self.now_ms);
        Some(snapshot)
    }

    /// `None` says that the disk had no room for it.
    pub fn handle_checkpoint(&mut self, outcome: Option<Checkpointed>, room: Room) {
        let paged_to = self.checkpoints.running.take().unwrap_or_default();
        self.checkpoints.failed = outcome.is_none();
        self.checkpoints.more_to_do = outcome.as_ref().is_none_or(|outcome| outcome.more_to_compact);
        if let Some(outcome) = outcome {
            self.checkpoints.count += 1;
            self.buffer.set_pages(outcome.pages, &paged_to);
            self.buffer.reads.counts[Cause::Maintenance as usize] += outcome.reads;
            outcome.damage.iter().for_each(|error| self.report_damage(error));
        }
        self.handle_room(room);
    }

    pub fn handle_room(&mut self, room: Room) {
        self.checkpoints.room = room;
        let full = self.checkpoints.failed
            || room.usable_bytes
                <= self.buffer.fresh_bytes + self.checkpoints.sizes.log_file_bytes.min(PIECE_BYTES_MAX);
        if full != std::mem::replace(&mut self.checkpoints.was_full, full) {
            let (reason, message) = if full {
                ("DiskFull", "the disk is full, so sends are refused")
            } else {
                ("DiskAvailable", "the disk has room again")
            };
            self.events.push_back(Event::notice(None, full, reason, message.into()));
        }
        self.waiting.room_changed();
        self.resume_held_work();
    }

    /// Whether the last checkpoint covers the whole log.
    pub fn is_checkpointed(&self) -> bool {
        let checkpoints = &self.checkpoints;
        self.is_idle() && checkpoints.log_bytes == 0 && checkpoints.running.is_none() && !checkpoints.failed
    }

    /// A file that has been found damaged, if any has.
    pub fn damaged_file(&self) -> Option<&str> {
        self.checkpoints.damaged_files.first().map(String::as_str)
    }

    pub(crate) fn disk_is_full(&self) -> bool {
        self.checkpoints.was_full
    }

    /// Whether the next checkpoint could still write `bytes` more.
    pub(crate) fn disk_has_room(&self, bytes: u64) -> bool {
        let needed = self.buffer.fresh_bytes + self.journal.pending_bytes() + bytes;
        !self.checkpoints.failed && needed < self.checkpoints.room.usable_bytes
    }

    pub(crate) fn checkpoint_deadline(&self) -> Option<u64> {
        let checkpoints = &self.checkpoints;
        let pressed = checkpoints.log_bytes >= checkpoints.sizes.checkpoint_bytes()
            || self.buffer.fresh_bytes > self.fresh_bytes_max() / 3;
        let interval_ms = match () {
            _ if checkpoints.running.is_some() => return None,
            _ if pressed && !checkpoints.failed => 0,
            _ if checkpoints.log_bytes == 0 && !checkpoints.more_to_do && !self.buffer.wants_checkpoint() => {
                return None;
            }
            _ if self.is_short_of_space() || self.buffer.wants_checkpoint() => URGENT_INTERVAL_MS,
            _ => RESTING_INTERVAL_MS,
        };
        // The clock may have been set back.
        Some(if checkpoints.began_ms > self.now_ms { self.now_ms } else { checkpoints.began_ms + interval_ms })
    }

    pub(crate) fn checkpoint_is_behind(&self) -> bool {
        let checkpoints = &self.checkpoints;
        let behind = self.buffer.fresh_bytes > self.fresh_bytes_max()
            || checkpoints.log_bytes > 2 * checkpoints.sizes.checkpoint_bytes();
        behind && !checkpoints.failed
    }

    pub fn report_damage(&mut self, error: &StoreError) {
        if self.checkpoints.damaged_files.insert(error.file().into()) {
            self.events.push_back(Event::notice(None, true, "StoreDamaged", error.to_string()));
        }
    }

    fn fresh_bytes_max(&self) -> u64 {
        let for_disk = self.checkpoints.sizes.checkpoint_bytes() * 3 / 2;
        if self.buffer.swapping { for_disk.min(self.buffer.budget_bytes * 3 / 4) } else { for_disk }
    }

    pub fn is_short_of_space(&self) -> bool {
        self.checkpoints.failed || self.checkpoints.room.usable_bytes < 2 * self.checkpoints.sizes.checkpoint_bytes()
    }
}
