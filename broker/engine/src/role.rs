//! Leading and following. A follower keeps only the ledger and the buffer: it applies what the group has committed and
//! takes its own checkpoints, but has no views, serves nobody and proposes nothing.

use std::mem::take;
use std::sync::Arc;

use weir_format::DecodeError;
use weir_store::{Coverage, EntryKind, Logged, Manifest};

use crate::buffer::Buffer;
use crate::checkpoints::Checkpoints;
use crate::format::{At, Command};
use crate::journal::Journal;
use crate::ledger::Ledger;
use crate::recovery::{replay, restore};
use crate::view::Removal;
use crate::{Engine, Event};

impl Engine {
    /// A follower.
    pub(crate) fn new(ledger: Ledger, buffer: Buffer, checkpoints: Checkpoints, now_ms: u64) -> Self {
        Self {
            now_ms,
            leads: false,
            next_id: 0,
            journal: Journal::new(0, 0, ledger.format),
            ledger,
            buffer,
            checkpoints,
            events: Default::default(),
            views: Default::default(),
            lanes: Default::default(),
            addresses: Default::default(),
            subscriptions: Default::default(),
            subscribing: Vec::new(),
            awake: Vec::new(),
            consumers: 0,
            timers: Default::default(),
            stalled_timers: Vec::new(),
            queued_timers: Default::default(),
            transactions: Default::default(),
            jobs: Vec::new(),
            waiting: Default::default(),
            arriving: Default::default(),
            proposed_notes: Default::default(),
            proposed_annotation_bytes: 0,
            stream_claims: Default::default(),
            pools: Vec::new(),
            charged: Default::default(),
            armed: Default::default(),
            membership: Default::default(),
            configuring: false,
            destroyed_messages: 0,
        }
    }

    /// Begins to propose, as after a restart. Every entry so far must have been applied, and from now on every entry of
    /// commands in this term must be the engine's own, with none left out.
    pub fn lead(&mut self, term: u64) {
        self.step_down();
        self.start(term, 0);
    }

    /// Forgets all that has been proposed and not applied, and every consumer, transaction and ticket.
    pub fn step_down(&mut self) {
        if self.leads {
            self.buffer.stop_paging();
            self.checkpoints.held_back.clear();
            let (ledger, buffer) = (take(&mut self.ledger), take(&mut self.buffer));
            *self = Self::new(ledger, buffer, self.checkpoints.clone(), self.now_ms);
        }
    }

    /// The term in which it leads.
    pub fn term(&self) -> Option<u64> {
        self.leads.then_some(self.journal.term)
    }

    pub fn applied(&self) -> &Coverage {
        &self.checkpoints.applied
    }

    /// Applies the next entry that the group has committed. A leader steps down before any of another term.
    pub fn handle_committed(&mut self, entry: &Logged) -> Result<(), DecodeError> {
        assert_eq!(entry.index, self.applied().index + 1, "entries are applied in order");
        assert!(self.term().is_none_or(|term| term == entry.term), "a leader applies only its own term's entries");
        if !self.leads {
            let configuration = self.ledger.configuration.clone();
            replay(&mut self.ledger, &mut self.buffer, entry)?;
            self.checkpoints.log_bytes += entry.length() as u64;
            if !Arc::ptr_eq(&configuration, &self.ledger.configuration) {
                self.follow_configuration();
            }
        } else if entry.kind == EntryKind::Commands {
            let own = self.journal.oldest_bytes();
            assert_eq!(own, Some(entry.length() as u64), "a leader's entries are committed as it proposed them");
            self.apply_own(self.journal.applied_index + 1);
        }
        self.checkpoints.applied.advance(entry);
        Ok(())
    }

    /// A follower should be given no more entries until its checkpoint is done.
    pub fn is_behind(&self) -> bool {
        !self.leads && self.checkpoint_is_behind()
    }

    /// Replaces all that it has with a checkpoint that the store has taken from another replica.
    pub fn handle_installed(&mut self, manifest: &Manifest) -> Result<(), DecodeError> {
        let (ledger, buffer) = restore(manifest)?;
        let (sizes, room) = (self.checkpoints.sizes, self.checkpoints.room);
        let checkpoints = Checkpoints::new(sizes, room, manifest.covers.clone(), 0, self.now_ms);
        *self = Self::new(ledger, buffer, checkpoints, self.now_ms);
        self.follow_configuration();
        Ok(())
    }

    /// The entries that it proposes are numbered from `index + 1`.
    pub(crate) fn start(&mut self, term: u64, index: u64) {
        (self.leads, self.next_id, self.journal) =
            (true, self.ledger.next_id, Journal::new(term, index, self.ledger.format));
        self.armed = self.ledger.armed(None);
        self.stream_claims = self.ledger.stream_claims.clone();
        self.build_views();
        self.journal.propose(Command::Restart);
        self.journal.require_sync();
    }

    pub(crate) fn follow_configuration(&mut self) {
        let settings = &self.ledger.configuration.broker;
        self.buffer.configure(settings.message_buffer_bytes, settings.swapping);
        self.events.push_back(Event::Configured);
    }

    fn build_views(&mut self) {
        let mut lanes = Vec::new();
        for (&destination, state) in &self.ledger.destinations {
            for (&cursor, state) in &state.cursors {
                let at = At { destination, cursor };
                let durable =
                    state.subscription.as_ref().filter(|subscription| subscription.key.durable && !state.closing);
                self.subscriptions.extend(durable.map(|subscription| (subscription.key.clone(), at)));
                lanes.push(at);
            }
        }
        self.ledger.destinations.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.add_view(id));
        lanes.into_iter().for_each(|at| self.add_lane(at));
        for (id, count) in
            self.ledger.destinations.iter().map(|(id, found)| (*id, found.uncommitted.len())).collect::<Vec<_>>()
        {
            self.count_removal(id, Removal::RolledBack, count);
        }
        self.configured();
    }
}
