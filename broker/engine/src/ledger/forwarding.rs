//! What a member has to remember of the messages that move between it and the others.
//!
//! Each member numbers what it hands to another, as a bridge does, and keeps the message reserved. The receiver logs the
//! number with the message. So the receiver's ledger alone says what became of every number:
//!
//! - A number past `last_number` never came.
//! - One in `returned` is the sender's again.
//! - One in `borrowed` is undecided.
//! - Any other has left the sender for good.

use weir_config::status::Usage;

use super::Ledger;
use super::destination::Destination;
use super::effect::{Effect, Removal};
use crate::format::{Account, Borrowed, CursorId, CursorRef, Fate, ForwardingCommand, History, Receipt};

impl Ledger {
    /// Where the message came from, if it is a copy that another member has lent.
    pub(crate) fn borrowed(&self, cursor: CursorId, sequence: u64) -> Option<&Borrowed> {
        self.forwarding.borrowed.get(&(cursor, sequence))
    }

    /// The cursor's borrowed copies, with their sequences.
    pub(crate) fn borrowed_at(&self, cursor: CursorId) -> impl Iterator<Item = (u64, &Borrowed)> {
        let copies = self.forwarding.borrowed.range((cursor, 0)..=(cursor, u64::MAX));
        copies.map(|((_, sequence), copy)| (*sequence, copy))
    }

    /// What the destination's borrowed copies add up to.
    pub(crate) fn borrowed_usage(&self, destination: &Destination) -> Usage {
        let mut usage = Usage::default();
        if !self.forwarding.borrowed.is_empty() {
            for (_, copy) in destination.occupied_cursors().flat_map(|(cursor, _)| self.borrowed_at(cursor)) {
                usage += Usage { messages: 1, bytes: copy.size };
            }
        }
        usage
    }

    /// The last number that has come from the member with this store.
    pub(crate) fn arrived(&self, source: u128) -> u64 {
        self.forwarding.inbound.get(&source).map_or(0, |inbound| inbound.last_number)
    }

    pub(crate) fn account(&self, source: u128) -> Account {
        let borrowed = self.forwarding.borrowed.values().filter(|copy| copy.source == source).map(|copy| copy.number);
        let returned = self.forwarding.inbound.get(&source).map(|inbound| inbound.returned.clone()).unwrap_or_default();
        Account { arrived: self.arrived(source), borrowed: borrowed.collect(), returned }
    }

    /// Frees every message that is reserved for a member or a bridge.
    pub(crate) fn forget_assignments(&mut self) {
        for destination in self.destinations.values_mut() {
            for (_, cursor) in destination.cursors_mut() {
                cursor.take_assignments(|_| true);
            }
        }
    }

    pub(super) fn apply_forwarding(&mut self, command: ForwardingCommand) {
        match command {
            ForwardingCommand::Hand { at, sequence, assignment } => {
                self.change_cursor(at, Effect::Reserved { at, sequence }, |cursor| cursor.assign(sequence, assignment));
            }
            ForwardingCommand::Reclaim { at, sequence, history } => {
                self.change_cursor(at, Effect::Reclaimed(at.cursor), |cursor| cursor.unassign(sequence));
                self.adopt_history(at, sequence, history);
            }
            ForwardingCommand::Receive { source, number, receipt } => self.receive(source, number, receipt),
            ForwardingCommand::GiveBack { at, sequence, size } => {
                if let Some(history) = self.get(at).map(|(_, cursor)| cursor.history(sequence)) {
                    self.end_loan(at.cursor, sequence, Fate::Returned(history));
                    self.effects.push(Effect::Dropped { destination: at.destination, reason: Removal::GivenBack });
                    self.remove(at, sequence, size);
                }
            }
            ForwardingCommand::Forget { source, numbers } => {
                let returned = &mut self.forwarding.inbound.entry(source).or_default().returned;
                for number in numbers {
                    returned.remove(&number);
                }
            }
        }
    }

    /// Records the fate of a borrowed copy. It does nothing for any other message.
    pub(super) fn end_loan(&mut self, cursor: CursorId, sequence: u64, fate: Fate) {
        if let Some(Borrowed { source, number, .. }) = self.forwarding.borrowed.remove(&(cursor, sequence)) {
            self.decide(source, number, fate);
        }
    }

    /// Whatever was borrowed for a cursor that is about to end stays with its lender.
    pub(super) fn return_loans(&mut self, at: CursorRef) {
        let Some((_, cursor)) = self.get(at) else { return };
        let copies = self.borrowed_at(at.cursor).map(|(sequence, _)| (sequence, cursor.history(sequence)));
        for (sequence, history) in copies.collect::<Vec<_>>() {
            self.end_loan(at.cursor, sequence, Fate::Returned(history));
        }
    }

    fn receive(&mut self, source: u128, number: u64, receipt: Receipt) {
        self.forwarding.inbound.entry(source).or_default().last_number = number;
        self.effects.push(Effect::Received);
        match receipt {
            Receipt::Passed => {}
            Receipt::Stored { at, sequence, history, borrowed }
                if self.get(at).is_some_and(|(_, cursor)| cursor.live().contains(sequence)) =>
            {
                if let Some((size, cursor)) = borrowed {
                    self.forwarding.borrowed.insert((at.cursor, sequence), Borrowed { source, number, size, cursor });
                    // In a whole queue, only this makes the message ready.
                    self.effects.push(Effect::Changed { at, sequence });
                }
                if history != History::default() {
                    self.adopt_history(at, sequence, Some(history));
                }
            }
            Receipt::Stored { .. } | Receipt::Refused => self.decide(source, number, Fate::Refused),
        }
    }

    fn decide(&mut self, source: u128, number: u64, fate: Fate) {
        if fate != Fate::Taken {
            self.forwarding.inbound.entry(source).or_default().returned.insert(number, fate);
        }
        self.effects.push(Effect::Decided { source, number, fate });
    }

    /// Takes over what happened to the message on another member, if anything did.
    fn adopt_history(&mut self, at: CursorRef, sequence: u64, history: Option<History>) {
        let Some(cursor) = self.cursor_mut(at).filter(|cursor| cursor.live().contains(sequence)) else { return };
        if let Some(history) = &history {
            cursor.set_history(sequence, history);
            self.effects.push(Effect::Recounted { cursor: at.cursor, sequence });
        }
        self.effects.push(Effect::Changed { at, sequence });
        if history.is_some_and(|history| history.retry_at_ms.is_some()) {
            self.effects.push(Effect::RetriesChanged(at));
        }
    }
}
