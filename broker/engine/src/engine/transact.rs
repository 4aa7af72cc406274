//! Begins, commits and rolls back local transactions.

use super::Engine;
use crate::format::{Command, TransactionId};
use crate::interface::{Abort, Event, Settlement, Ticket};
use crate::leader::transactions::{Acknowledgement, Commit, Rollback, Work, settlement_after};
use crate::ledger::Removal;

impl Engine {
    pub fn begin(&mut self) -> TransactionId {
        let id = TransactionId(self.leader.journal.new_id());
        self.leader.transactions.begin(id);
        id
    }

    /// Answers with [`Event::Done`] once the commit is on the disk, or with [`Event::Aborted`].
    pub fn commit(&mut self, id: TransactionId, ticket: Ticket) {
        match self.leader.transactions.commit(id, ticket, &mut self.leader.timers) {
            Commit::Deferred => {}
            Commit::Unknown => self.events.push_back(Event::Aborted(ticket, Abort::Unknown)),
            Commit::Aborted(abort, work) => {
                self.undo(id, work, Settlement::Seen);
                self.leader.journal.defer(Event::Aborted(ticket, abort));
            }
            Commit::Empty => self.events.push_back(Event::Done(ticket)),
            Commit::Ready(work) => self.carry_out(id, work, ticket),
        }
    }

    /// Proposes all of a transaction's work in one entry, so that it takes effect together or not at all.
    fn carry_out(&mut self, id: TransactionId, work: Work, ticket: Ticket) {
        self.leader.journal.boundary();
        if !work.sends.is_empty() {
            self.leader.journal.propose(Command::Commit { transaction: id });
        }
        for annotation in work.annotations {
            self.propose_annotation(annotation);
        }
        for acknowledgement in work.acknowledgements {
            self.settle_acknowledged(acknowledgement);
        }
        if work.homeward.is_empty() {
            self.barrier(ticket, true);
        } else {
            self.leader.forwarding.answer_once_home(ticket, work.homeward, &mut self.leader.journal);
        }
    }

    /// Undoes the sends, and settles the acknowledged messages as `how` says.
    pub fn rollback(&mut self, id: TransactionId, how: Settlement) {
        if let Some(rollback) = self.leader.transactions.roll_back(id, how, &mut self.leader.timers) {
            self.finish_rollback(id, rollback);
        }
    }

    /// Rolls the transaction back, and leaves its commit to fail. Returns whether it had anything to undo.
    pub fn abort(&mut self, id: TransactionId, abort: Abort) -> bool {
        let Some(rollback) = self.leader.transactions.abort(id, abort, &mut self.leader.timers) else { return false };
        let had_begun = rollback.had_begun;
        self.finish_rollback(id, rollback);
        had_begun
    }

    fn finish_rollback(&mut self, id: TransactionId, rollback: Rollback) {
        if rollback.has_waiting_sends {
            self.leader.quotas.handle_room_changed();
        }
        if let Some(ticket) = rollback.commit {
            self.events.push_back(Event::Aborted(ticket, Abort::Unknown));
        }
        self.undo(id, rollback.work, rollback.settlement);
    }

    fn undo(&mut self, id: TransactionId, work: Work, how: Settlement) {
        if !work.sends.is_empty() {
            self.leader.journal.propose(Command::Rollback { transaction: id });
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
