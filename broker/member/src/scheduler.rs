//! The work that is pending: cursors to examine, timers, events for the caller and syncs of the log.

use std::collections::{BTreeSet, VecDeque};

use weir_engine::{CursorId, Engine, Ticket};

use crate::Event;

/// When the engine reports `Done` for this ticket, call [`crate::Members::handle_synced`].
pub const SYNC_TICKET: Ticket = Ticket(u64::MAX);

/// A point in the log. It is reached once everything that was proposed before it is on the disk. The default is a point
/// that has already been reached.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SyncPoint(u64);

#[derive(Default)]
pub(crate) struct Scheduler {
    pub now_ms: u64,
    /// Cursors to examine.
    pub dirty: BTreeSet<CursorId>,
    /// When to examine each cursor again.
    pub timers: BTreeSet<(u64, CursorId)>,
    pub events: VecDeque<Event>,
    /// Input has arrived since the last turn, so another turn is due at once.
    pub has_input: bool,
    /// How many messages other members have taken for good, and how many this member has stored for them.
    pub forwarded: u64,
    pub received: u64,
    syncs_asked: u64,
    syncs_done: u64,
    sync_wanted: bool,
}

impl Scheduler {
    /// Returns a point after everything proposed so far, and has the log synced at the end of this turn.
    pub(crate) fn request_sync(&mut self) -> SyncPoint {
        self.sync_wanted = true;
        self.has_input = true;
        SyncPoint(self.syncs_asked + 1)
    }

    pub(crate) fn is_synced(&self, sync_point: SyncPoint) -> bool {
        sync_point.0 <= self.syncs_done
    }

    /// Asks the engine for one sync, which serves every sync point that was made in this turn.
    pub(crate) fn start_sync(&mut self, engine: &mut Engine) {
        if std::mem::take(&mut self.sync_wanted) {
            self.syncs_asked += 1;
            engine.barrier(SYNC_TICKET, true);
        }
    }

    pub(crate) fn handle_synced(&mut self) {
        self.syncs_done += 1;
        self.has_input = true;
    }

    pub(crate) fn run_timers(&mut self) {
        while let Some((time_ms, cursor)) = self.timers.first().copied()
            && time_ms <= self.now_ms
        {
            self.timers.pop_first();
            self.dirty.insert(cursor);
        }
    }
}
