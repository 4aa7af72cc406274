use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use weir_config::status::{Armed, Usage};
use weir_config::{ADDRESS_BYTES_MAX, Configuration, TEMPORARY_PREFIX};
use weir_store::Entry;

use crate::admission::Waiting;
use crate::arriving::Arriving;
use crate::buffer::{Buffer, Read, ReadResult};
use crate::checkpoints::Checkpoints;
use crate::exchange::Membership;
use crate::format::{At, Standing};
use crate::jobs::Running;
use crate::journal::Journal;
use crate::lane::Lane;
use crate::ledger::Ledger;
use crate::timers::Timer;
use crate::transactions::Transaction;
use crate::view::View;
use crate::{CursorId, DestinationId, Event, StreamClaim, Subscription, SubscriptionKey, Ticket, TransactionId};

/// More than this waiting for the log holds producers back. It is several syncs' worth on a fast disk.
const PENDING_BYTES_MAX: u64 = 8 << 20;

/// The broker's logic.
///
/// Each turn: give it the time with [`Self::set_time`], then its inputs (`handle_*`, sends, settlements), call
/// [`Self::advance`], and empty every `poll_*`. Turn again when there is input or at [`Self::next_deadline`].
pub struct Engine {
    pub(crate) now_ms: u64,
    pub(crate) leads: bool,
    pub(crate) ledger: Ledger,
    pub(crate) journal: Journal,
    pub(crate) buffer: Buffer,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) events: VecDeque<Event>,
    /// Counts what is proposed too.
    pub(crate) next_id: u64,
    pub(crate) views: FxHashMap<DestinationId, View>,
    pub(crate) lanes: FxHashMap<CursorId, Lane>,
    pub(crate) addresses: FxHashMap<String, DestinationId>,
    /// Counts what is proposed too.
    pub(crate) subscriptions: FxHashMap<SubscriptionKey, At>,
    /// Proposed, and not yet applied.
    pub(crate) subscribing: Vec<(At, Subscription)>,
    /// Lanes with work to do.
    pub(crate) awake: Vec<CursorId>,
    pub(crate) consumers: u64,
    pub(crate) timers: BTreeSet<(u64, Timer)>,
    /// Timers that are due, and wait for a read.
    pub(crate) stalled_timers: Vec<Timer>,
    /// Timers that are due, and wait their turn to read.
    pub(crate) queued_timers: VecDeque<Timer>,
    pub(crate) transactions: FxHashMap<TransactionId, Transaction>,
    pub(crate) jobs: Vec<Running>,
    pub(crate) waiting: Waiting,
    pub(crate) arriving: Arriving,
    /// The last message of each link whose note is proposed, and not yet applied.
    pub(crate) proposed_notes: FxHashMap<u128, u128>,
    /// Of annotations that wait for the log or for a commit.
    pub(crate) proposed_annotation_bytes: u64,
    /// With when each was last in use. Counts what is proposed too.
    pub(crate) stream_claims: BTreeMap<StreamClaim, u64>,
    /// The use of each quota, by its position in the configuration, and of the whole broker.
    pub(crate) pools: Vec<Usage>,
    pub(crate) charged: Usage,
    pub(crate) armed: Armed,
    pub(crate) membership: Membership,
    pub(crate) configuring: bool,
    pub(crate) destroyed_messages: u64,
}

/// A destination, as clients find it.
#[derive(Clone, Debug)]
pub struct Place {
    pub id: DestinationId,
    pub settings: Arc<weir_config::Destination>,
    pub temporary: bool,
    /// It stands for a temporary destination of another member, or for one that has ended, whose kind is not known here.
    pub stand_in: bool,
}

impl Place {
    /// A temporary destination that has ended, if the address could be that of one. No destination has its id.
    pub fn ended(address: &str) -> Option<Self> {
        let settings = || Arc::new(weir_config::Destination { address: address.into(), ..Default::default() });
        (address.starts_with(TEMPORARY_PREFIX) && address.len() <= ADDRESS_BYTES_MAX).then(|| Self {
            id: DestinationId(u64::MAX),
            settings: settings(),
            temporary: true,
            stand_in: true,
        })
    }
}

impl Engine {
    /// Milliseconds since 1970.
    pub fn set_time(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
    }

    /// Does a bounded amount of the work that is due.
    pub fn advance(&mut self) {
        self.run_timers();
        self.admit_queued_timers();
        self.review_waiting();
        for cursor in std::mem::take(&mut self.awake) {
            if let Some(lane) = self.lanes.get_mut(&cursor) {
                lane.awake = false;
                let at = lane.at;
                self.sweep(at);
                self.dispatch(at);
                self.stir(cursor);
            }
        }
        self.run_jobs();
        self.buffer.warm(&self.ledger);
        self.buffer.trim();
    }

    /// When to call [`Self::advance`] even if nothing happens. It may be in the past.
    pub fn next_deadline(&self) -> Option<u64> {
        let has_output = self.journal.has_output() || !self.events.is_empty() || self.has_news();
        if has_output || !self.awake.is_empty() || self.jobs.iter().any(Running::can_run) || self.waiting.needs_review()
        {
            return Some(self.now_ms);
        }
        let timer = self.timers.first().map(|(time, _)| *time);
        [timer, self.waiting.deadline_ms, self.checkpoint_deadline()].into_iter().flatten().min()
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        let event = self.events.pop_front()?;
        if let Event::Deliver(delivery) = &event
            && delivery.number.is_some()
        {
            self.numbered_delivery_left(delivery.consumer);
        }
        Some(event)
    }

    /// The next entry to append to the log, and whether it must be synced before [`Self::handle_written`].
    pub fn poll_entry(&mut self) -> Option<(Entry, bool)> {
        self.journal.poll()
    }

    /// Lets `wait` keep the next entry open, and returns whether it does. It is given the answers that wait for the
    /// entry and its bytes, if that needs a sync. The caller must then come back without [`Self::next_deadline`].
    pub fn gather(&mut self, wait: impl FnOnce(usize, usize) -> bool) -> bool {
        self.journal.gathering = self.journal.awaiting_sync().is_some_and(|(answers, bytes)| wait(answers, bytes));
        self.journal.gathering
    }

    /// The log of a broker without replicas has every entry up to `index`, synced where that was asked for.
    pub fn handle_written(&mut self, index: u64) {
        self.apply_own(index);
        let applied = &mut self.checkpoints.applied;
        (applied.term, applied.index) = (self.journal.term, self.journal.applied_index);
    }

    pub(crate) fn apply_own(&mut self, index: u64) {
        while let Some(batch) = self.journal.take_written(index) {
            self.checkpoints.log_bytes += batch.bytes;
            batch.commands.into_iter().for_each(|command| self.apply(command));
            self.events.extend(batch.events);
            batch.wakes.into_iter().for_each(|cursor| self.wake(cursor));
        }
        self.resume_held_work();
    }

    /// Gives back a written entry, for its memory.
    pub fn recycle(&mut self, entry: Entry) {
        self.journal.recycle(entry.into_buffer());
    }

    pub fn poll_read(&mut self) -> Option<Read> {
        self.buffer.poll_read()
    }

    pub fn handle_read(&mut self, result: ReadResult) {
        let (destinations, fault) = self.buffer.handle_read(result, &self.ledger);
        match fault {
            Some(error @ weir_store::StoreError::Damaged { .. }) => self.report_damage(&error),
            Some(error) => {
                tracing::error!(%error, "cannot read a segment, and will try again");
                self.timers.extend(destinations.into_iter().map(|id| (self.now_ms + 1000, Timer::Reread(id))));
                return;
            }
            None => {}
        }
        destinations.into_iter().for_each(|destination| self.wake_readers(destination));
    }

    /// Gives [`Event::Done`] once all that is proposed has been applied, and if `sync`, is on the disk.
    pub fn barrier(&mut self, ticket: Ticket, sync: bool) {
        if sync {
            self.journal.require_sync();
        }
        self.journal.defer(Event::Done(ticket));
    }

    /// The disk is behind. Take no more sends for now; this passes whether or not anyone consumes.
    pub fn is_congested(&self) -> bool {
        let pending_max =
            PENDING_BYTES_MAX.min(self.buffer.budget_bytes / 4).min(self.checkpoints.sizes.checkpoint_bytes());
        (self.journal.pending_bytes() > pending_max && !self.journal.is_idle()) || self.checkpoint_is_behind()
    }

    /// Everything proposed has been applied.
    pub fn is_idle(&self) -> bool {
        self.journal.is_idle()
    }

    pub fn configuration(&self) -> &Arc<Configuration> {
        &self.ledger.configuration
    }

    /// The destination in service at an address.
    pub fn find(&self, address: &str) -> Option<Place> {
        self.place(*self.addresses.get(address)?)
    }

    pub fn place(&self, id: DestinationId) -> Option<Place> {
        let destination = self.ledger.destinations.get(&id).filter(|destination| destination.in_service())?;
        Some(Place {
            id,
            settings: destination.settings.clone(),
            temporary: destination.standing == Standing::Temporary,
            stand_in: false,
        })
    }

    pub(crate) fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id - 1
    }

    pub(crate) fn wake(&mut self, cursor: CursorId) {
        if let Some(lane) = self.lanes.get_mut(&cursor) {
            lane.wake(&mut self.awake);
        }
    }

    pub(crate) fn wake_readers(&mut self, destination: DestinationId) {
        if destination == DestinationId::CHUNKS {
            return self.events.push_back(Event::ChunksRead);
        }
        for cursor in self.ledger.destinations.get(&destination).into_iter().flat_map(|found| found.cursors.keys()) {
            if let Some(lane) = self.lanes.get_mut(cursor) {
                lane.until_lookahead = 0;
                lane.wake(&mut self.awake);
            }
        }
        self.retry_stalled_timers();
        self.jobs.iter_mut().for_each(Running::unblock);
        if self.views.get(&destination).is_some_and(|view| view.wants_oldest) {
            self.oldest_arrival(destination);
        }
    }

    /// Work that stood back for the disk's sake tries again.
    pub(crate) fn resume_held_work(&mut self) {
        if !self.is_congested() {
            std::mem::take(&mut self.checkpoints.held_back).into_iter().for_each(|cursor| self.wake(cursor));
            self.jobs.iter_mut().for_each(Running::unblock);
        }
    }
}
