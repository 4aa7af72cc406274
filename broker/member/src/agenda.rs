//! What is yet to be done, which every part of the crate adds to.

use std::collections::{BTreeSet, VecDeque};

use weir_engine::{CursorId, Engine, Ticket};

use crate::{Denial, Holder, Reply, TourId};

/// The engine's `Done` for this ticket belongs to [`crate::Members::handle_synced`].
pub const SYNC_TICKET: Ticket = Ticket(u64::MAX);

#[derive(Debug)]
pub enum Event {
    Answered(Ticket, Reply),
    /// The home member no longer knows this mirror's subscriber, and why.
    Unseated(CursorId, Denial),
    /// That member has given out a client id.
    Held(u32, Box<Holder>),
    /// A browser that was waiting for another member can go on.
    Toured(TourId),
    /// A link came up, or went down for this reason.
    Reach(u32, Option<String>),
}

/// Passed once all that had been proposed when it was made is on the disk.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Gate(u64);

#[derive(Default)]
pub(crate) struct Agenda {
    pub now_ms: u64,
    /// Cursors to examine.
    pub dirty: BTreeSet<CursorId>,
    pub timers: BTreeSet<(u64, CursorId)>,
    pub events: VecDeque<Event>,
    /// Something came since the last turn.
    pub prompted: bool,
    pub forwarded: u64,
    pub received: u64,
    syncs_asked: u64,
    syncs_done: u64,
    sync_wanted: bool,
}

impl Agenda {
    pub(crate) fn gate(&mut self) -> Gate {
        (self.sync_wanted, self.prompted) = (true, true);
        Gate(self.syncs_asked + 1)
    }

    pub(crate) fn has_passed(&self, gate: Gate) -> bool {
        gate.0 <= self.syncs_done
    }

    /// One barrier serves all the gates of a turn.
    pub(crate) fn ask_for_sync(&mut self, engine: &mut Engine) {
        if std::mem::take(&mut self.sync_wanted) {
            self.syncs_asked += 1;
            engine.barrier(SYNC_TICKET, true);
        }
    }

    pub(crate) fn synced(&mut self) {
        (self.syncs_done, self.prompted) = (self.syncs_done + 1, true);
    }

    pub(crate) fn run_timers(&mut self) {
        while let Some((_, cursor)) = self.timers.first().copied().filter(|(time, _)| *time <= self.now_ms) {
            self.timers.pop_first();
            self.dirty.insert(cursor);
        }
    }
}
