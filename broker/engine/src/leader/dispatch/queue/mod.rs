//! What the leader keeps for one queue or subscription beside the ledger: its consumers, and what is ready for them.
//!
//! This file has the state and the questions that can be asked of it. The files beside it have what a [`Dispatcher`] does.

mod consumers;
mod delivery;
mod readiness;
mod removal;
mod report;
mod scans;
mod settlement;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use weir_selector::Selector;
use weir_store::Sequences;

use super::consumer::Consumer;
use super::filter::Filter;
use super::holds::{Hold, Holds};
use super::ready::ReadySet;
use super::shared::Shared;
use super::units::{UnitId, Units};
use crate::cache::Cache;
use crate::format::{CursorRef, DestinationId, Subscription};
use crate::interface::Event;
use crate::leader::journal::Journal;
use crate::ledger::{Cursor, Destination, Ledger, Removal};

pub(crate) struct QueueState {
    at: CursorRef,
    /// The destination's settings as they were when `ready` was last rebuilt.
    settings: Arc<weir_config::Destination>,
    subscription_selector: Option<Selector>,
    /// The messages that a consumer could be given now.
    ready: ReadySet,
    /// The messages that a consumer or a transaction has, that a proposed command changes, or that are damaged.
    busy: Sequences,
    /// The busy messages that an open transaction has acknowledged.
    transacted: Sequences,
    /// The busy messages that cannot be read.
    damaged: Sequences,
    /// The messages that are to be expired, redirected or discarded.
    leaving: Sequences,
    /// The messages that a consumer had when it fell silent.
    suspected: Sequences,
    units: Units,
    consumers: BTreeMap<u64, Box<Consumer>>,
    /// The selectors of the consumers that have one, by the consumer's number.
    filters: BTreeMap<u64, Filter>,
    browser_count: usize,
    /// The consumers that have credit, in the order in which they are offered messages.
    rotation: VecDeque<u64>,
    draining: Vec<u64>,
    holds: Holds,
    /// An `Expose` command is proposed and not yet applied.
    is_exposing: bool,
    /// After this many more deliveries it is time to expose and to read ahead again.
    until_look_ahead: u64,
    /// An index of the log, and how many messages have been published as exposed since it was applied.
    published_exposed: (u64, u64),
    /// Another member has asked for what no selector here takes, so the selectors' scans must not pause.
    scans_everything: bool,
    is_awake: bool,
}

/// One queue with its part of the ledger, for as long as it takes to change the queue.
pub(crate) struct Dispatcher<'a> {
    queue: &'a mut QueueState,
    shared: &'a mut Shared,
    ledger: &'a Ledger,
    destination: &'a Destination,
    cursor: &'a Cursor,
}

/// What a queue is lent for one turn of deliveries, and what it leaves for the engine to do afterwards.
pub(crate) struct Turn<'a> {
    pub now_ms: u64,
    /// Whether any of the destination's messages has to survive a crash, so that exposing it needs a sync.
    pub has_durable: bool,
    pub cache: &'a mut Cache,
    pub journal: &'a mut Journal,
    pub events: &'a mut VecDeque<Event>,
    /// How many messages went to consumers that are not browsers.
    pub delivered: u64,
    /// The messages that turned out to have expired, which the destination's other queues have to hear of.
    pub expired: Vec<u64>,
}

/// What is to become of a message that leaves without a consumer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Disposal {
    Remove(Removal),
    /// The message moves to this error destination, for this reason.
    Redirect(DestinationId, &'static str),
    /// The message's error destination is out of service, or it has no reason to leave any more.
    Stay,
    Damaged,
}

impl<'a> Dispatcher<'a> {
    pub(super) fn new(queue: &'a mut QueueState, shared: &'a mut Shared, ledger: &'a Ledger) -> Option<Self> {
        let (destination, cursor) = ledger.get(queue.at)?;
        Some(Self { queue, shared, ledger, destination, cursor })
    }

    pub(crate) fn queue(&self) -> &QueueState {
        self.queue
    }

    fn wake(&mut self) {
        self.queue.wake(self.shared);
    }
}

impl QueueState {
    pub(super) fn new(at: CursorRef) -> Self {
        Self {
            at,
            settings: Arc::default(),
            subscription_selector: None,
            ready: ReadySet::default(),
            busy: Sequences::default(),
            transacted: Sequences::default(),
            damaged: Sequences::default(),
            leaving: Sequences::default(),
            suspected: Sequences::default(),
            units: Units::default(),
            consumers: BTreeMap::new(),
            filters: BTreeMap::new(),
            browser_count: 0,
            rotation: VecDeque::new(),
            draining: Vec::new(),
            holds: Holds::default(),
            is_exposing: false,
            until_look_ahead: 0,
            published_exposed: (0, 0),
            scans_everything: false,
            is_awake: false,
        }
    }

    pub(crate) fn at(&self) -> CursorRef {
        self.at
    }

    /// The selector of the subscription, which is applied as messages are published.
    pub(crate) fn subscription_selector(&self) -> Option<&Selector> {
        self.subscription_selector.as_ref()
    }

    pub(crate) fn ready(&self) -> &ReadySet {
        &self.ready
    }

    pub(crate) fn busy(&self) -> &Sequences {
        &self.busy
    }

    pub(crate) fn leaving(&self) -> &Sequences {
        &self.leaving
    }

    /// Whether nobody has the message, and it is not about to leave.
    pub(crate) fn is_free(&self, sequence: u64) -> bool {
        !self.busy.contains(sequence) && !self.leaving.contains(sequence)
    }

    pub(crate) fn is_on_hold(&self) -> bool {
        !self.holds.is_empty()
    }

    pub(crate) fn units(&self) -> &Units {
        &self.units
    }

    pub(crate) fn consumer(&self, number: u64) -> Option<&Consumer> {
        self.consumers.get(&number).map(Box::as_ref)
    }

    /// The consumer's selector, if it has one.
    pub(crate) fn filter(&self, number: u64) -> Option<&Filter> {
        self.filters.get(&number)
    }

    /// The ready messages that the consumer's selector takes, which are all of them if it has none.
    pub(crate) fn ready_for(&self, number: u64) -> &ReadySet {
        self.filter(number).map_or(&self.ready, Filter::ready)
    }

    pub(crate) fn consumers(&self) -> impl Iterator<Item = (u64, &Consumer)> {
        self.consumers.iter().map(|(number, consumer)| (*number, &**consumer))
    }

    /// The consumers whose links are attached, without the browsers.
    pub(crate) fn active_consumers(&self) -> impl Iterator<Item = (u64, &Consumer)> {
        self.consumers().filter(|(_, consumer)| !consumer.is_stopped() && !consumer.is_browser())
    }

    /// The active consumers that are not stuck. Only these keep messages on this member, or draw them here.
    pub(crate) fn working_consumers(&self) -> impl Iterator<Item = (u64, &Consumer)> {
        self.active_consumers().filter(|(_, consumer)| !consumer.is_stuck())
    }

    /// Whether a working consumer has no selector.
    pub(crate) fn has_plain_consumer(&self) -> bool {
        self.working_consumers().any(|(number, _)| !self.filters.contains_key(&number))
    }

    /// Whether a working consumer's selector takes the message, or is yet to see it.
    pub(crate) fn may_be_selected(&self, sequence: u64) -> bool {
        self.working_consumers().filter_map(|(number, _)| self.filter(number)).any(|it| it.may_select(sequence))
    }

    pub(super) fn set_subscription(&mut self, subscription: Option<&Subscription>) {
        self.subscription_selector = subscription.and_then(Subscription::parse_selector);
    }

    pub(super) fn is_built_for(&self, destination: &Destination) -> bool {
        Arc::ptr_eq(&self.settings, destination.settings())
    }

    pub(super) fn wake(&mut self, shared: &mut Shared) {
        if !self.is_awake {
            self.is_awake = true;
            shared.add_awake(self.at.cursor);
        }
    }

    pub(super) fn fall_asleep(&mut self) {
        self.is_awake = false;
    }

    pub(super) fn hold(&mut self, hold: Hold) {
        self.holds.add(hold);
    }

    pub(super) fn lift_hold(&mut self, hold: Hold) {
        self.holds.lift(hold);
    }

    pub(super) fn look_ahead_soon(&mut self) {
        self.until_look_ahead = 0;
    }

    pub(super) fn shrink(&mut self) {
        self.ready.shrink();
    }

    /// The message has left the cursor. Returns its unit of order, if that may be able to go on.
    pub(super) fn forget(&mut self, sequence: u64) -> Option<UnitId> {
        if !self.busy.remove(sequence) {
            self.make_unready(sequence);
        }
        self.leaving.remove(sequence);
        if !self.suspected.is_empty() {
            self.suspected.remove(sequence);
        }
        for filter in self.filters.values_mut() {
            filter.forget(sequence);
        }
        self.units.remove(sequence)
    }

    fn make_ready(&mut self, priority: u8, sequence: u64) {
        self.ready.insert(priority, sequence);
        for filter in self.filters.values_mut() {
            filter.make_ready(priority, sequence);
        }
    }

    fn make_unready(&mut self, sequence: u64) {
        self.ready.remove(sequence);
        for filter in self.filters.values_mut() {
            filter.make_unready(sequence);
        }
    }
}
