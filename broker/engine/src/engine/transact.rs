//! Begins, commits and rolls back local transactions.

use std::cell::LazyCell;

use rustc_hash::FxHashSet;

use super::Engine;
use crate::format::{Command, DestinationId, TransactionId};
use crate::interface::{Abort, Event, Marker, Settlement, Ticket};
use crate::leader::transactions::{Acknowledgement, Commit, Rollback, Work, settlement_after};
use crate::ledger::Removal;

impl Engine {
    pub fn begin(&mut self) -> TransactionId {
        let id = TransactionId(self.leader.journal.new_id());
        self.leader.transactions.begin(id);
        id
    }

    /// Gives a transaction that has done nothing yet another time-out than the broker's.
    pub fn limit_transaction(&mut self, id: TransactionId, timeout_ms: Option<u64>) {
        self.leader.transactions.limit(id, timeout_ms);
    }

    /// Gives an open transaction a marker, which its commit acts on.
    pub fn mark(&mut self, id: TransactionId, marker: Marker) {
        if self.leader.transactions.work(id).is_some() {
            self.leader.branches.mark(id, marker);
        }
    }

    pub fn is_marked(&self, id: TransactionId) -> bool {
        self.leader.branches.is_marked(id)
    }

    /// Answers with [`Event::Done`] once the commit is on the disk, or with [`Event::Aborted`]. A transaction whose marker
    /// names an XA branch is done as soon as the branch has its work.
    pub fn commit(&mut self, id: TransactionId, ticket: Ticket) {
        let (work, aborted) = match self.leader.transactions.commit(id, ticket, &mut self.leader.timers) {
            Commit::Deferred => return,
            Commit::Unknown => (Work::default(), Some(Abort::Unknown)),
            Commit::Aborted(abort, work) => (work, Some(abort)),
            Commit::Empty => (Work::default(), None),
            Commit::Ready(work) => (work, None),
        };
        let marker = self.leader.branches.take_marker(id);
        let outcome = match aborted.or_else(|| self.fault_in(&work, marker.as_ref())) {
            Some(abort) => {
                self.undo(work, Settlement::Seen);
                Err(abort)
            }
            None => Ok(work),
        };
        let outcome = match (marker.and_then(|marker| marker.handover), outcome) {
            (Some(handover), outcome) => self.hand_over_work(&handover, outcome),
            (None, Ok(work)) if !work.is_empty() => {
                let homeward = self.carry_out(work);
                return self.answer_commit(ticket, homeward);
            }
            (None, outcome) => outcome.map(drop),
        };
        match outcome {
            Ok(()) => self.events.push_back(Event::Done(ticket)),
            Err(abort) => self.leader.journal.defer(Event::Aborted(ticket, abort)),
        }
    }

    /// Why the work of a transaction that has not been aborted must still not take effect.
    fn fault_in(&mut self, work: &Work, marker: Option<&Marker>) -> Option<Abort> {
        if marker.is_some_and(|marker| marker.receives != work.receives().count() as u64) {
            return Some(Abort::Stale);
        }
        let leader = &mut self.leader;
        let branch = marker.and_then(|marker| leader.branches.find(&marker.handover.as_ref()?.key));
        let earlier_work = branch.and_then(|branch| leader.transactions.work(branch));
        // Most transactions have no two messages of one unit of order, and then this is never built.
        let own: LazyCell<FxHashSet<_>, _> = LazyCell::new(|| {
            let receives = earlier_work.into_iter().chain([work]).flat_map(|work| &work.acknowledgements);
            receives.map(|receive| (receive.at.cursor, receive.sequence)).collect()
        });
        for &Acknowledgement { at, sequence, .. } in work.receives() {
            if let Some(dispatcher) = leader.dispatch.dispatcher(&self.ledger, at.cursor)
                && dispatcher.would_pass_earlier(sequence, |earlier| own.contains(&(at.cursor, earlier)))
            {
                return Some(Abort::OutOfTurn);
            }
        }
        None
    }

    /// Proposes all of the work in one entry, so that it takes effect together or not at all. Returns the ordered messages
    /// that have yet to reach the home member.
    pub(super) fn carry_out(&mut self, mut work: Work) -> Vec<(DestinationId, u64)> {
        self.leader.journal.boundary();
        for transaction in work.staged {
            if work.has_guards {
                self.leader.journal.propose(Command::CheckGuards { transaction, at_ms: self.now_ms });
            }
            self.leader.journal.propose(Command::Commit { transaction });
        }
        for annotation in work.annotations {
            self.propose_annotation(annotation);
        }
        for acknowledgement in work.acknowledgements {
            self.settle_acknowledged(acknowledgement);
        }
        // A prepared branch commits even though a destination that it sent to has been destroyed or retained.
        work.homeward.retain(|(id, _)| self.ledger.destination(*id).is_some_and(|it| it.is_in_service()));
        work.homeward
    }

    pub(super) fn answer_commit(&mut self, ticket: Ticket, homeward: Vec<(DestinationId, u64)>) {
        if homeward.is_empty() {
            self.barrier(ticket, true);
        } else {
            self.leader.forwarding.answer_once_home(ticket, homeward, &mut self.leader.journal);
        }
    }

    /// Undoes the sends, and settles the acknowledged messages as `how` says.
    pub fn rollback(&mut self, id: TransactionId, how: Settlement) {
        self.leader.branches.take_marker(id);
        if let Some(rollback) = self.leader.transactions.roll_back(id, how, &mut self.leader.timers) {
            self.finish_rollback(rollback);
        }
    }

    /// Rolls the transaction back, and leaves its commit to fail. Returns whether it had anything to undo.
    pub fn abort(&mut self, id: TransactionId, abort: Abort) -> bool {
        let Some(rollback) = self.leader.transactions.abort(id, abort, &mut self.leader.timers) else { return false };
        let had_begun = rollback.had_begun;
        self.finish_rollback(rollback);
        had_begun
    }

    /// Aborts the transaction, unless that has been done. Doing it for each send would give back the messages that the
    /// transaction has received since, and a client that receives until there is no more would never stop.
    pub fn abort_for_send(&mut self, id: TransactionId, abort: Abort) {
        if self.leader.transactions.is_active(id) {
            self.abort(id, abort);
        }
    }

    fn finish_rollback(&mut self, rollback: Rollback) {
        if rollback.has_waiting_sends {
            self.leader.quotas.handle_room_changed();
        }
        if let Some(ticket) = rollback.commit {
            self.events.push_back(Event::Aborted(ticket, Abort::Unknown));
        }
        self.undo(rollback.work, rollback.settlement);
    }

    pub(super) fn undo(&mut self, work: Work, how: Settlement) {
        for transaction in work.staged {
            self.leader.journal.propose(Command::Rollback { transaction });
        }
        for (destination, count) in work.sends {
            self.leader.statistics.count_removed(&self.ledger, destination, Removal::RolledBack, count);
        }
        for annotation in work.annotations {
            self.leader.annotations.give_up(&annotation);
        }
        for acknowledgement in work.acknowledgements {
            self.undo_acknowledgement(acknowledgement, how);
        }
    }

    /// Adds an answer of the consumer with this number to a transaction.
    pub(super) fn enlist(&mut self, id: TransactionId, consumer: u64, acknowledgement: Acknowledgement) {
        let Acknowledgement { at, sequence, settlement, .. } = acknowledgement;
        let is_accepted = settlement == Settlement::Accept;
        let mut fault = self.leader.transactions.check(id).err();
        if fault.is_none()
            && is_accepted
            && self.dispatcher(at.cursor).is_some_and(|it| it.is_out_of_turn(consumer, sequence))
        {
            fault = Some(Abort::OutOfTurn);
        }
        if let Some(abort) = fault
            && self.leader.transactions.is_active(id)
        {
            self.abort(id, abort);
        }
        let leader = &mut self.leader;
        if let Err(refused) = leader.transactions.acknowledge(id, acknowledgement, &mut leader.timers, self.now_ms) {
            self.undo_acknowledgement(refused, fault.map_or(Settlement::Seen, settlement_after));
            return;
        }
        let Some(mut dispatcher) = leader.dispatch.dispatcher(&self.ledger, at.cursor) else { return };
        dispatcher.set_transacted(sequence, true);
        if is_accepted && fault.is_none() && dispatcher.lend_unit(sequence, consumer) {
            leader.forwarding.note_acknowledged(&self.ledger, dispatcher.queue(), sequence, true);
        }
    }

    fn undo_acknowledgement(&mut self, mut acknowledgement: Acknowledgement, how: Settlement) {
        // A message that the application never saw is not at fault, whatever became of the transaction.
        if acknowledgement.settlement != Settlement::Release {
            acknowledgement.settlement = how;
        }
        self.settle_acknowledged(acknowledgement);
    }

    fn settle_acknowledged(&mut self, Acknowledgement { at, sequence, unsettled, settlement }: Acknowledgement) {
        let leader = &mut self.leader;
        let Some(mut dispatcher) = leader.dispatch.dispatcher(&self.ledger, at.cursor) else { return };
        dispatcher.set_transacted(sequence, false);
        if settlement == Settlement::Accept {
            leader.statistics.count_removed(&self.ledger, at.destination, Removal::Consumed, 1);
        } else {
            dispatcher.end_loan(sequence);
            leader.forwarding.note_acknowledged(&self.ledger, dispatcher.queue(), sequence, false);
        }
        dispatcher.settle(sequence, unsettled, settlement, &mut leader.journal, self.now_ms);
    }
}
