//! Local transactions. Sends are staged in the log as they come; acknowledgements wait here. A commit is one entry.

use std::collections::BTreeMap;

use crate::annotate::Annotation;
use crate::format::{At, Command};
use crate::lane::Unsettled;
use crate::timers::Timer;
use crate::view::Removal;
use crate::{DestinationId, Engine, Event, Settlement, Ticket, TransactionId};

/// Sends and acknowledgements in one transaction.
pub const TRANSACTION_OPERATIONS_MAX: u64 = 100_000;

/// Why a transaction was rolled back without its client asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Abort {
    #[error("the transaction was rolled back because one of its sends was refused")]
    SendRefused,
    #[error("the transaction was rolled back because it was open for longer than transactionTimeout")]
    TimedOut,
    #[error("the transaction was rolled back because it has more than {TRANSACTION_OPERATIONS_MAX} operations")]
    TooLarge,
    #[error("the transaction was rolled back by an administrator")]
    Administrator,
    #[error("the transaction was rolled back because a destination that it sent to has been destroyed")]
    Destroyed,
    #[error("the transaction was rolled back because the broker closed a link of its session")]
    LinkClosed,
    #[error("the transaction was rolled back because it received a message before an earlier one of its unit of order")]
    OutOfTurn,
    #[error("the transaction was rolled back because it may hold a message that its client gave back after a failover")]
    Stale,
    #[error("the transaction is not known")]
    Unknown,
}

impl Abort {
    /// What becomes of the messages that the transaction received. Only what the application did counts against them.
    fn settlement(self) -> Settlement {
        match self {
            Self::SendRefused | Self::TimedOut | Self::TooLarge | Self::Unknown => Settlement::Fail,
            Self::Administrator | Self::Destroyed | Self::LinkClosed | Self::OutOfTurn | Self::Stale => {
                Settlement::Seen
            }
        }
    }
}

pub(crate) struct Acknowledgement {
    pub at: At,
    sequence: u64,
    unsettled: Unsettled,
    settlement: Settlement,
}

#[derive(Default)]
pub(crate) struct Transaction {
    /// Of its first operation. JMS sessions keep an empty transaction open at all times.
    pub started_ms: Option<u64>,
    deadline_ms: u64,
    pub operations: u64,
    pub sends: BTreeMap<DestinationId, u64>,
    /// The ordered messages that it sent and that have to go to the home member. The last is not enough: it may expire.
    pub homeward: Vec<(DestinationId, u64)>,
    pub acknowledgements: Vec<Acknowledgement>,
    pub annotations: Vec<Annotation>,
    pub waiting_sends: u32,
    /// A commit that waits for those sends.
    commit: Option<Ticket>,
    /// Its work has been undone, and its client is yet to hear.
    aborted: Option<Abort>,
}

impl Engine {
    pub fn begin(&mut self) -> TransactionId {
        let id = TransactionId(self.new_id());
        self.transactions.insert(id, Transaction::default());
        id
    }

    /// Answers with [`Event::Done`] once the commit is on the disk, or with [`Event::Aborted`].
    pub fn commit(&mut self, id: TransactionId, ticket: Ticket) {
        if let Some(transaction) = self.transactions.get_mut(&id).filter(|found| found.waiting_sends > 0) {
            transaction.commit = Some(ticket);
            return;
        }
        let Some(mut transaction) = self.take_transaction(id) else {
            return self.events.push_back(Event::Aborted(ticket, Abort::Unknown));
        };
        if let Some(abort) = transaction.aborted {
            self.undo(id, &mut transaction, Settlement::Seen);
            return self.journal.defer(Event::Aborted(ticket, abort));
        }
        if transaction.operations == 0 {
            return self.events.push_back(Event::Done(ticket));
        }
        self.journal.boundary();
        if !transaction.sends.is_empty() {
            self.journal.propose(Command::Commit { transaction: id });
        }
        for annotation in transaction.annotations {
            self.propose_annotation(annotation);
        }
        for acknowledgement in transaction.acknowledgements {
            let settlement = acknowledgement.settlement;
            self.discharge_acknowledgement(acknowledgement, settlement);
        }
        if transaction.homeward.is_empty() {
            return self.barrier(ticket, true);
        }
        self.answer_once_home(ticket, transaction.homeward.into_iter());
    }

    /// Undoes the sends, and settles the acknowledged messages as `how`.
    pub fn rollback(&mut self, id: TransactionId, how: Settlement) {
        if let Some(mut transaction) = self.take_transaction(id) {
            self.events.extend(transaction.commit.map(|ticket| Event::Aborted(ticket, Abort::Unknown)));
            self.undo(id, &mut transaction, how);
        }
    }

    /// Rolls the transaction back, and leaves its commit to fail. Returns whether it had anything to undo.
    pub fn abort(&mut self, id: TransactionId, abort: Abort) -> bool {
        let Some(mut transaction) = self.take_transaction(id) else { return false };
        let had_work = transaction.started_ms.take().is_some();
        self.undo(id, &mut transaction, abort.settlement());
        transaction.aborted.get_or_insert(abort);
        self.transactions.insert(id, transaction);
        had_work
    }

    pub(crate) fn abort_senders_to(&mut self, destination: DestinationId) {
        let senders = self.transactions.iter().filter(|(_, transaction)| transaction.sends.contains_key(&destination));
        senders.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| _ = self.abort(id, Abort::Destroyed));
    }

    pub(crate) fn check_transaction(&self, id: TransactionId) -> Result<(), Abort> {
        let transaction = self.transactions.get(&id).ok_or(Abort::Unknown)?;
        let too_large = (transaction.operations >= TRANSACTION_OPERATIONS_MAX).then_some(Abort::TooLarge);
        transaction.aborted.or(too_large).map_or(Ok(()), Err)
    }

    /// Counts an operation. The first starts the time-out.
    pub(crate) fn operate(&mut self, id: TransactionId) -> Option<&mut Transaction> {
        let transaction = self.transactions.get_mut(&id)?;
        transaction.operations += 1;
        if transaction.started_ms.is_none() {
            transaction.started_ms = Some(self.now_ms);
            transaction.deadline_ms =
                self.now_ms.saturating_add(self.ledger.configuration.broker.transaction_timeout_ms);
            self.timers.insert((transaction.deadline_ms, Timer::Transaction(id)));
        }
        Some(transaction)
    }

    pub(crate) fn enlist(
        &mut self,
        id: TransactionId,
        at: At,
        consumer: u64,
        sequence: u64,
        unsettled: Unsettled,
        settlement: Settlement,
    ) {
        let acknowledgement = Acknowledgement { at, sequence, unsettled, settlement };
        let is_early = settlement == Settlement::Accept && self.is_out_of_turn(at, consumer, sequence);
        let fault = self.check_transaction(id).err().or(is_early.then_some(Abort::OutOfTurn));
        if let Some(abort) = fault.filter(|_| self.transactions.get(&id).is_some_and(|it| it.aborted.is_none())) {
            self.abort(id, abort);
        }
        // One that has been rolled back holds what comes later too. That would otherwise return to the same consumer
        // again and again, and a client that receives until there is no more would never get to its commit.
        let Some(transaction) =
            self.operate(id).filter(|it| (it.acknowledgements.len() as u64) < TRANSACTION_OPERATIONS_MAX)
        else {
            return self.undo_acknowledgement(acknowledgement, fault.map_or(Settlement::Seen, Abort::settlement));
        };
        transaction.acknowledgements.push(acknowledgement);
        let Some(lane) = self.lanes.get_mut(&at.cursor) else { return };
        lane.transacted.insert(sequence);
        let lends = settlement == Settlement::Accept && fault.is_none();
        if let Some(unit) = lends.then(|| lane.units.lend(sequence, consumer)).flatten() {
            self.promote(at, unit);
            self.tell_lender(at, sequence, true);
        }
    }

    /// A client may keep the next of a unit in its prefetch while the one before comes back. Qpid JMS does after a
    /// commit that fails.
    fn is_out_of_turn(&self, at: At, consumer: u64, sequence: u64) -> bool {
        let (Some((destination, cursor)), Some(lane)) = (self.ledger.get(at), self.lanes.get(&at.cursor)) else {
            return false;
        };
        let is_in_unit = destination.ordered.contains(sequence) && cursor.live.contains(sequence) && !cursor.closing;
        is_in_unit && (!lane.units.has_turn(sequence) || lane.units.is_lent_to_another(sequence, consumer))
    }

    /// A send of the transaction has stopped waiting, one way or the other.
    pub(crate) fn waiter_left(&mut self, id: Option<TransactionId>) {
        let Some((id, transaction)) = id.and_then(|id| Some((id, self.transactions.get_mut(&id)?))) else { return };
        transaction.waiting_sends -= 1;
        transaction.commit.take().inspect(|ticket| self.commit(id, *ticket));
    }

    fn take_transaction(&mut self, id: TransactionId) -> Option<Transaction> {
        let transaction = self.transactions.remove(&id)?;
        self.timers.remove(&(transaction.deadline_ms, Timer::Transaction(id)));
        if transaction.waiting_sends > 0 {
            self.waiting.room_changed();
        }
        Some(transaction)
    }

    fn undo(&mut self, id: TransactionId, transaction: &mut Transaction, how: Settlement) {
        if !transaction.sends.is_empty() {
            self.journal.propose(Command::Rollback { transaction: id });
        }
        for (destination, count) in std::mem::take(&mut transaction.sends) {
            self.count_removal(destination, Removal::RolledBack, count);
        }
        for annotation in std::mem::take(&mut transaction.annotations) {
            self.drop_annotation(&annotation);
        }
        // What it received after it had been rolled back cannot be at fault.
        let how = if transaction.aborted.is_some() { Settlement::Seen } else { how };
        for acknowledgement in std::mem::take(&mut transaction.acknowledgements) {
            self.undo_acknowledgement(acknowledgement, how);
        }
    }

    fn undo_acknowledgement(&mut self, acknowledgement: Acknowledgement, how: Settlement) {
        let settlement = if acknowledgement.settlement == Settlement::Release { Settlement::Release } else { how };
        self.discharge_acknowledgement(acknowledgement, settlement);
    }

    fn discharge_acknowledgement(&mut self, acknowledgement: Acknowledgement, settlement: Settlement) {
        let Acknowledgement { at, sequence, unsettled, .. } = acknowledgement;
        if let Some(lane) = self.lanes.get_mut(&at.cursor) {
            lane.transacted.remove(sequence);
            if settlement != Settlement::Accept {
                lane.end_loan(sequence);
                self.tell_lender(at, sequence, false);
            }
        }
        self.conclude(at, sequence, unsettled, settlement);
    }
}
