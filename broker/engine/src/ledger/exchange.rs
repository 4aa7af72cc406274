//! What a member has to remember of its dealings with the others.
//!
//! Each member numbers what it hands to another, as a bridge does, and keeps the message reserved. The receiver logs the
//! number with the message. So the receiver's ledger alone says what became of every number: past `last_number` it
//! never came; in `returned` it is the sender's again; in `borrowed` it is undecided; and any other has left the sender
//! for good.

use super::{At, Borrowed, Effect, Exchange, Fate, History, Ledger, Receipt, Step};
use crate::CursorId;
use crate::view::Removal;

impl Exchange {
    pub(crate) fn borrowed_at(&self, cursor: CursorId) -> impl Iterator<Item = (u64, &Borrowed)> {
        self.borrowed.range((cursor, 0)..=(cursor, u64::MAX)).map(|((_, sequence), copy)| (*sequence, copy))
    }
}

impl Ledger {
    pub(super) fn exchange(&mut self, step: Step) {
        match step {
            Step::Hand { at, sequence, assignment } => {
                self.change(at, Effect::Handed { at, sequence }, |cursor| {
                    cursor.assigned.extend(cursor.live.contains(sequence).then_some((sequence, assignment)));
                });
            }
            Step::Reclaim { at, sequence, history } => {
                self.change(at, Effect::Concealed(at.cursor), |cursor| _ = cursor.assigned.remove(&sequence));
                self.adopt(at, sequence, history);
            }
            Step::Receive { source, number, receipt } => self.receive(source, number, receipt),
            Step::GiveBack { at, sequence, size } => {
                if let Some(history) = self.get(at).map(|(_, cursor)| cursor.history(sequence)) {
                    self.end_loan(at.cursor, sequence, Fate::Returned(history));
                    self.effects.push(Effect::Dropped { destination: at.destination, reason: Removal::GivenBack });
                    self.remove(at, sequence, size);
                }
            }
            Step::Forget { source, numbers } => {
                let returned = &mut self.exchange.inbound.entry(source).or_default().returned;
                numbers.iter().for_each(|number| _ = returned.remove(number));
            }
        }
    }

    /// If the message is a borrowed copy, that is its fate.
    pub(super) fn end_loan(&mut self, cursor: CursorId, sequence: u64, fate: Fate) {
        if let Some(Borrowed { source, number, .. }) = self.exchange.borrowed.remove(&(cursor, sequence)) {
            self.decide(source, number, fate);
        }
    }

    /// Whatever was borrowed for a cursor that is about to end stays with its lender.
    pub(super) fn return_loans(&mut self, at: At) {
        let Some((_, cursor)) = self.get(at) else { return };
        let copies = self.exchange.borrowed_at(at.cursor).map(|(sequence, _)| (sequence, cursor.history(sequence)));
        for (sequence, history) in copies.collect::<Vec<_>>() {
            self.end_loan(at.cursor, sequence, Fate::Returned(history));
        }
    }

    /// Frees every message that is reserved for a member or a bridge.
    pub(crate) fn forget_assignments(&mut self) {
        let cursors = self.destinations.values_mut().flat_map(|destination| destination.cursors.values_mut());
        cursors.for_each(|cursor| cursor.assigned.clear());
    }

    fn receive(&mut self, source: u128, number: u64, receipt: Receipt) {
        self.exchange.inbound.entry(source).or_default().last_number = number;
        self.effects.push(Effect::Received);
        match receipt {
            Receipt::Passed => {}
            Receipt::Stored { at, sequence, history, borrowed }
                if self.get(at).is_some_and(|(_, cursor)| cursor.live.contains(sequence)) =>
            {
                if let Some((size, cursor)) = borrowed {
                    self.exchange.borrowed.insert((at.cursor, sequence), Borrowed { source, number, size, cursor });
                }
                if history != History::default() {
                    self.adopt(at, sequence, Some(history));
                }
            }
            Receipt::Stored { .. } | Receipt::Refused => self.decide(source, number, Fate::Refused),
        }
    }

    fn decide(&mut self, source: u128, number: u64, fate: Fate) {
        if fate != Fate::Taken {
            self.exchange.inbound.entry(source).or_default().returned.insert(number, fate);
        }
        self.effects.push(Effect::Decided { source, number, fate });
    }

    fn adopt(&mut self, at: At, sequence: u64, history: Option<History>) {
        let Some(cursor) = self.cursor_mut(at).filter(|cursor| cursor.live.contains(sequence)) else { return };
        history.inspect(|history| cursor.set_history(sequence, history));
        self.effects.push(Effect::Changed { at, sequence });
        self.effects.extend(history.and_then(|history| history.retry_at_ms).map(|_| Effect::Rested(at)));
    }
}
