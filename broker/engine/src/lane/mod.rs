//! A lane is what the engine keeps for a cursor beside the ledger: who is consuming, and what is ready for them.

mod deliveries;
mod levels;
mod readiness;
mod scans;
mod units;

use std::collections::{BTreeMap, VecDeque};

pub(crate) use deliveries::{Deliveries, Unsettled};
pub(crate) use levels::{LEVELS, Levels};
pub(crate) use units::{UnitId, Units};
use weir_selector::Selector;
use weir_store::Sequences;

use crate::dispatch::UNSETTLED_MAX;
use crate::format::At;
use crate::{Allowance, CursorId};

/// A consumer that has taken this many messages is evidently streaming, and gets messages exposed ahead of its credit.
const STREAMING_AFTER: u64 = 16;
const AHEAD_OF_CREDIT_MAX: u64 = 1024;

pub(crate) struct Lane {
    pub at: At,
    /// A subscription's, applied as messages are published.
    pub selector: Option<Selector>,
    pub ready: Levels,
    /// With a consumer or a transaction, changed by a command on its way, or damaged.
    pub busy: Sequences,
    pub transacted: Sequences,
    pub damaged: Sequences,
    /// To be expired, redirected or discarded.
    pub leaving: Sequences,
    /// A consumer has fallen silent while it had one of these.
    pub suspected: Sequences,
    pub units: Units,
    pub consumers: BTreeMap<u64, Box<Consumer>>,
    /// Consumers that have credit, in turn.
    pub hungry: VecDeque<u64>,
    pub draining: Vec<u64>,
    /// Of the consumers that have selectors.
    pub filters: BTreeMap<u64, Filter>,
    pub browsers: usize,
    /// Commands on their way that must be applied before anything more is delivered.
    pub holds: u64,
    /// An `Expose` is on its way.
    pub exposing: bool,
    /// Deliveries until it is time to expose and read ahead again.
    pub until_lookahead: u64,
    /// Messages published as exposed since the log stood at this index.
    promised: (u64, u64),
    /// The entry that brings the last ordered copy from the home member.
    pub last_ordered_copy: u64,
    /// Another member has asked for what no selector here takes, so their scans must not rest.
    pub scans_all: bool,
    /// The last message that another member moved here past a limit, because a consumer was waiting for it.
    pub guest: Option<u64>,
    pub awake: bool,
}

#[derive(Default)]
pub(crate) struct Consumer {
    pub allowance: Allowance,
    /// A drain ends no sooner than this entry is applied.
    pub drain_after: u64,
    pub hungry: bool,
    /// Its link is gone, but outcomes may still come.
    pub stopped: bool,
    /// It stands for a consumer on another member.
    pub remote: bool,
    /// When it was last ready for a message.
    pub willing_ms: u64,
    /// It has been unwilling for so long that other members may have its messages.
    pub stuck: bool,
    pub delivered: u64,
    pub unsettled: Deliveries,
    /// Messages that it said it cannot take.
    pub refused: Sequences,
    /// For a browser, how far it has come on each level.
    pub browse: Option<[u64; LEVELS]>,
    pub stream: Option<Stream>,
    pub skips_delay: bool,
}

/// A bridge's numbering of the messages that it takes.
pub(crate) struct Stream {
    pub bridge: u128,
    pub target: u128,
    pub last_number: u64,
    /// Deliveries that wait for their number to be synced.
    pub deferred: u32,
}

pub(crate) struct Filter {
    pub selector: Selector,
    pub text: String,
    pub scanned_to: u64,
    /// The scan has reached the end at least once.
    pub caught_up: bool,
    pub matched: Sequences,
    pub ready: Levels,
    /// Messages to evaluate again, for a selector that looks at the delivery count.
    pub recheck: Option<Sequences>,
}

impl Consumer {
    /// Whether it would take a message now.
    pub(crate) fn is_willing(&self) -> bool {
        self.allowance.credit > 0 && self.allowance.bytes > 0 && self.unsettled.len() < UNSETTLED_MAX
    }

    /// How many messages it is likely to take before long.
    pub(crate) fn appetite(&self) -> u64 {
        let ahead = if self.delivered < STREAMING_AFTER { 0 } else { self.delivered.min(AHEAD_OF_CREDIT_MAX) };
        if self.stopped { 0 } else { u64::from(self.allowance.credit) + ahead }
    }
}

impl Lane {
    pub(crate) fn new(at: At) -> Self {
        Self {
            at,
            selector: None,
            ready: Levels::default(),
            busy: Sequences::default(),
            transacted: Sequences::default(),
            damaged: Sequences::default(),
            leaving: Sequences::default(),
            suspected: Sequences::default(),
            units: Units::default(),
            consumers: BTreeMap::new(),
            hungry: VecDeque::new(),
            draining: Vec::new(),
            filters: BTreeMap::new(),
            browsers: 0,
            holds: 0,
            exposing: false,
            until_lookahead: 0,
            promised: (0, 0),
            last_ordered_copy: 0,
            scans_all: false,
            guest: None,
            awake: false,
        }
    }

    pub(crate) fn wake(&mut self, awake: &mut Vec<CursorId>) {
        if !std::mem::replace(&mut self.awake, true) {
            awake.push(self.at.cursor);
        }
    }

    /// Consumers, not browsers, whose links are attached.
    pub(crate) fn active_consumers(&self) -> impl Iterator<Item = (u64, &Consumer)> {
        let active = self.consumers.iter().filter(|(_, consumer)| !consumer.stopped && consumer.browse.is_none());
        active.map(|(number, consumer)| (*number, &**consumer))
    }

    /// The active consumers that are not stuck. Only these keep messages on this member, or draw them here.
    pub(crate) fn working_consumers(&self) -> impl Iterator<Item = (u64, &Consumer)> {
        self.active_consumers().filter(|(_, consumer)| !consumer.stuck)
    }

    /// Whether a working consumer has no selector.
    pub(crate) fn has_plain_consumer(&self) -> bool {
        self.working_consumers().any(|(number, _)| !self.filters.contains_key(&number))
    }

    /// Whether the consumer would take whichever message is next, like any other that is ordinary.
    pub(crate) fn is_ordinary(&self, number: u64) -> bool {
        let takes_any =
            |it: &Consumer| it.browse.is_none() && it.refused.is_empty() && it.unsettled.len() < UNSETTLED_MAX;
        self.consumers.get(&number).is_some_and(|it| takes_any(it))
            && !self.filters.contains_key(&number)
            && !self.units.is_borrower(number)
    }

    /// Whether a working consumer's selector takes the message, or is yet to see it.
    pub(crate) fn may_be_selected(&self, sequence: u64) -> bool {
        let mut filters = self.working_consumers().filter_map(|(number, _)| self.filters.get(&number));
        filters.any(|filter| {
            let again = filter.recheck.as_ref().is_some_and(|recheck| recheck.contains(sequence));
            sequence >= filter.scanned_to || again || filter.matched.contains(sequence)
        })
    }

    /// Whether a message published now is about to be delivered. It is then exposed in the entry that publishes it,
    /// which saves its delivery a sync.
    pub(crate) fn promise(&mut self, applied_index: u64) -> bool {
        let promised = if self.promised.0 == applied_index { self.promised.1 } else { 0 };
        let next = self.hungry.iter().take(4).filter_map(|number| self.consumers.get_key_value(number));
        let next = next.chain(self.consumers.first_key_value()).map(|(number, consumer)| (number, &**consumer));
        let takes_any = |(number, consumer): &(&u64, &Consumer)| {
            consumer.browse.is_none() && consumer.stream.is_none() && !self.filters.contains_key(number)
        };
        let appetite = next.filter(takes_any).map(|(_, found)| found.appetite()).max();
        let promise = promised + self.ready.count() < appetite.unwrap_or(0);
        self.promised = (applied_index, promised + u64::from(promise));
        promise
    }

    pub(crate) fn make_ready(&mut self, level: u8, sequence: u64) {
        self.ready.insert(level, sequence);
        for filter in self.filters.values_mut().filter(|filter| filter.matched.contains(sequence)) {
            filter.ready.insert(level, sequence);
        }
    }

    pub(crate) fn unready(&mut self, sequence: u64) {
        self.ready.remove(sequence);
        self.filters.values_mut().for_each(|filter| filter.ready.remove(sequence));
    }

    pub(crate) fn take(&mut self, sequence: u64) {
        self.unready(sequence);
        self.busy.insert(sequence);
    }

    /// The transaction that acknowledged the message did not consume it, so the later ones of its unit lose their turn.
    pub(crate) fn end_loan(&mut self, sequence: u64) {
        for demoted in self.units.end_loan(sequence, &self.busy) {
            self.unready(demoted);
        }
    }

    /// The message has left the cursor. Returns its unit of order, if that may be able to go on.
    pub(crate) fn forget(&mut self, sequence: u64) -> Option<UnitId> {
        if !self.busy.remove(sequence) {
            self.unready(sequence);
        }
        self.leaving.remove(sequence);
        if !self.suspected.is_empty() {
            self.suspected.remove(sequence);
        }
        self.filters.values_mut().for_each(|filter| _ = filter.matched.remove(sequence));
        self.units.remove(sequence)
    }
}
