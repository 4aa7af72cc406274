//! What each open transaction has sent and acknowledged.
//!
//! A transaction's sends are staged in the log as they come, and its acknowledgements wait here. So a commit is one entry.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::format::{CursorRef, DestinationId, TransactionId};
use crate::interface::{Abort, Settlement, TRANSACTION_OPERATIONS_MAX, Ticket, TransactionReport};
use crate::leader::annotations::Annotation;
use crate::leader::dispatch::Unsettled;
use crate::leader::timers::{Timer, Timers};

/// A consumer's answer to a delivery, which takes effect with the commit.
pub(crate) struct Acknowledgement {
    pub at: CursorRef,
    pub sequence: u64,
    pub unsettled: Unsettled,
    pub settlement: Settlement,
}

/// What a transaction has done, for the engine to carry out or to undo.
#[derive(Default)]
pub(crate) struct Work {
    /// How many messages are staged in each destination that the transaction sent to.
    pub sends: BTreeMap<DestinationId, u64>,
    /// The transactions under which those are staged. An XA branch has one for each that was handed over to it.
    pub staged: Vec<TransactionId>,
    /// Some of those have deduplication ids, which the commit has to check.
    pub has_guards: bool,
    /// The ordered messages that have to reach the home member. Waiting for the last is not enough, as that may expire.
    pub homeward: Vec<(DestinationId, u64)>,
    pub acknowledgements: Vec<Acknowledgement>,
    pub annotations: Vec<Annotation>,
}

impl Work {
    pub(crate) fn is_empty(&self) -> bool {
        self.sends.is_empty() && self.acknowledgements.is_empty() && self.annotations.is_empty()
    }

    pub(crate) fn destinations(&self) -> BTreeSet<DestinationId> {
        let received_from = self.acknowledgements.iter().map(|acknowledgement| acknowledgement.at.destination);
        self.sends.keys().copied().chain(received_from).collect()
    }

    /// The acknowledgements that consume their message.
    pub(crate) fn receives(&self) -> impl Iterator<Item = &Acknowledgement> {
        self.acknowledgements.iter().filter(|acknowledgement| acknowledgement.settlement == Settlement::Accept)
    }

    pub(crate) fn report(&self, id: TransactionId, age_ms: u64) -> TransactionReport {
        let (sends, receives) = (self.sends.values().sum(), self.acknowledgements.len() as u64);
        TransactionReport { id, age_ms, sends, receives, destinations: self.destinations(), branch: None }
    }

    fn operations(&self) -> u64 {
        self.sends.values().sum::<u64>() + self.acknowledgements.len() as u64
    }

    fn append(&mut self, later: Self) {
        for (destination, count) in later.sends {
            *self.sends.entry(destination).or_default() += count;
        }
        self.staged.extend(later.staged);
        self.has_guards |= later.has_guards;
        self.homeward.extend(later.homeward);
        self.acknowledgements.extend(later.acknowledgements);
        self.annotations.extend(later.annotations);
    }
}

/// What a request to commit comes to.
pub(crate) enum Commit {
    /// Sends of the transaction still wait for room. [`Transactions::end_wait`] gives the ticket back.
    Deferred,
    Unknown,
    /// The transaction has been rolled back already. The work is what it has acknowledged since.
    Aborted(Abort, Work),
    /// The transaction has done nothing, so there is nothing to log.
    Empty,
    Ready(Work),
}

/// What rolling a transaction back leaves for the engine to do.
pub(crate) struct Rollback {
    pub work: Work,
    /// What becomes of the messages that the transaction has acknowledged.
    pub settlement: Settlement,
    /// Whether the transaction had done anything since it began or was last aborted.
    pub had_begun: bool,
    /// Sends of the transaction wait for room, and are now to be refused.
    pub has_waiting_sends: bool,
    /// A commit that waited for those sends, and is now to fail.
    pub commit: Option<Ticket>,
}

#[derive(Default)]
pub(crate) struct Transactions {
    open: FxHashMap<TransactionId, Transaction>,
    timeout_ms: u64,
}

#[derive(Default)]
struct Transaction {
    /// The time of the first operation. JMS sessions keep an empty transaction open at all times, which must not time out.
    started_ms: Option<u64>,
    /// The time-out of its client's ConnectionFactory, which replaces the broker's.
    timeout_ms: Option<u64>,
    deadline_ms: u64,
    operations: u64,
    work: Work,
    waiting_sends: u32,
    /// A commit that waits for those sends.
    commit: Option<Ticket>,
    /// The transaction's work has been undone for this reason, and its client is yet to hear.
    aborted: Option<Abort>,
}

impl Transactions {
    pub(crate) fn set_timeout(&mut self, timeout_ms: u64) {
        self.timeout_ms = timeout_ms;
    }

    pub(crate) fn begin(&mut self, id: TransactionId) {
        self.open.insert(id, Transaction::default());
    }

    /// Gives the transaction another time-out than the broker's. One that is running already is not changed.
    pub(crate) fn limit(&mut self, id: TransactionId, timeout_ms: Option<u64>) {
        if let Some(transaction) = self.open.get_mut(&id) {
            transaction.timeout_ms = timeout_ms;
        }
    }

    /// The longest that a transaction may be open, given the time-out of its client's ConnectionFactory.
    pub(crate) fn longest_ms(&self, limit_ms: Option<u64>) -> u64 {
        limit_ms.unwrap_or(self.timeout_ms)
    }

    /// Begins the transaction that gathers an XA branch's work. Its time-out runs from now, and ends at the time returned.
    pub(crate) fn begin_timed(&mut self, id: TransactionId, timeout_ms: u64, timers: &mut Timers, now_ms: u64) -> u64 {
        let deadline_ms = now_ms.saturating_add(timeout_ms);
        timers.set(deadline_ms, Timer::Transaction(id));
        self.open.insert(id, Transaction { started_ms: Some(now_ms), deadline_ms, ..Transaction::default() });
        deadline_ms
    }

    /// Adds the work of another transaction. Gives it back, with the reason, if this one cannot take it.
    pub(crate) fn absorb(&mut self, id: TransactionId, work: Work) -> Result<(), (Abort, Box<Work>)> {
        let abort = match self.open.get_mut(&id) {
            None => Abort::Unknown,
            Some(Transaction { aborted: Some(abort), .. }) => *abort,
            Some(transaction) if transaction.operations + work.operations() > TRANSACTION_OPERATIONS_MAX => {
                Abort::TooLarge
            }
            Some(transaction) => {
                transaction.operations += work.operations();
                transaction.work.append(work);
                return Ok(());
            }
        };
        Err((abort, Box::new(work)))
    }

    pub(crate) fn work(&self, id: TransactionId) -> Option<&Work> {
        Some(&self.open.get(&id)?.work)
    }

    /// Why the transaction has been rolled back, if it has.
    pub(crate) fn abort_reason(&self, id: TransactionId) -> Option<Abort> {
        self.open.get(&id)?.aborted
    }

    /// Whether the transaction can take another operation, and otherwise why not.
    pub(crate) fn check(&self, id: TransactionId) -> Result<(), Abort> {
        let transaction = self.open.get(&id).ok_or(Abort::Unknown)?;
        match transaction.aborted {
            Some(abort) => Err(abort),
            None if transaction.operations >= TRANSACTION_OPERATIONS_MAX => Err(Abort::TooLarge),
            None => Ok(()),
        }
    }

    /// Whether the transaction is open and has not been aborted.
    pub(crate) fn is_active(&self, id: TransactionId) -> bool {
        self.open.get(&id).is_some_and(|transaction| transaction.aborted.is_none())
    }

    /// Counts operations, and returns the work to record them in. The first operation starts the time-out.
    pub(crate) fn operate(
        &mut self,
        id: TransactionId,
        count: u64,
        timers: &mut Timers,
        now_ms: u64,
    ) -> Option<&mut Work> {
        let transaction = self.open.get_mut(&id)?;
        transaction.operations += count;
        if transaction.started_ms.is_none() {
            transaction.started_ms = Some(now_ms);
            transaction.deadline_ms = now_ms.saturating_add(transaction.timeout_ms.unwrap_or(self.timeout_ms));
            timers.set(transaction.deadline_ms, Timer::Transaction(id));
        }
        Some(&mut transaction.work)
    }

    /// Gives the acknowledgement back if the transaction is unknown or can hold no more.
    ///
    /// A transaction that has been aborted holds what comes later too. Those messages would otherwise return to the same
    /// consumer again and again, and a client that receives until there is no more would never get to its commit.
    pub(crate) fn acknowledge(
        &mut self,
        id: TransactionId,
        acknowledgement: Acknowledgement,
        timers: &mut Timers,
        now_ms: u64,
    ) -> Result<(), Acknowledgement> {
        match self.operate(id, 1, timers, now_ms) {
            Some(work) if (work.acknowledgements.len() as u64) < TRANSACTION_OPERATIONS_MAX => {
                work.acknowledgements.push(acknowledgement);
                Ok(())
            }
            _ => Err(acknowledgement),
        }
    }

    /// Gives the annotation back if the transaction is unknown.
    pub(crate) fn annotate(&mut self, id: TransactionId, annotation: Annotation) -> Result<(), Annotation> {
        let Some(transaction) = self.open.get_mut(&id) else { return Err(annotation) };
        transaction.work.annotations.push(annotation);
        Ok(())
    }

    /// A send of the transaction waits for room.
    pub(crate) fn begin_wait(&mut self, id: TransactionId) {
        if let Some(transaction) = self.open.get_mut(&id) {
            transaction.waiting_sends += 1;
        }
    }

    /// A send has stopped waiting, one way or the other. Returns the ticket of a commit that is to be asked for again.
    pub(crate) fn end_wait(&mut self, id: TransactionId) -> Option<Ticket> {
        let transaction = self.open.get_mut(&id)?;
        transaction.waiting_sends -= 1;
        transaction.commit.take()
    }

    /// Ends the transaction, unless the commit has to be deferred.
    pub(crate) fn commit(&mut self, id: TransactionId, ticket: Ticket, timers: &mut Timers) -> Commit {
        if let Some(transaction) = self.open.get_mut(&id).filter(|it| it.waiting_sends > 0) {
            transaction.commit = Some(ticket);
            return Commit::Deferred;
        }
        let Some(transaction) = self.remove(id, timers) else { return Commit::Unknown };
        match transaction.aborted {
            Some(abort) => Commit::Aborted(abort, transaction.work),
            None if transaction.operations == 0 => Commit::Empty,
            None => Commit::Ready(transaction.work),
        }
    }

    /// Ends an XA branch's transaction, which from now on can neither time out nor be aborted, and returns its work.
    pub(crate) fn take(&mut self, id: TransactionId, timers: &mut Timers) -> Work {
        self.remove(id, timers).map(|transaction| transaction.work).unwrap_or_default()
    }

    fn remove(&mut self, id: TransactionId, timers: &mut Timers) -> Option<Transaction> {
        let transaction = self.open.remove(&id)?;
        timers.cancel(transaction.deadline_ms, Timer::Transaction(id));
        Some(transaction)
    }

    /// Ends the transaction at its client's request.
    pub(crate) fn roll_back(&mut self, id: TransactionId, how: Settlement, timers: &mut Timers) -> Option<Rollback> {
        let mut transaction = self.open.remove(&id)?;
        Some(Rollback { commit: transaction.commit, ..transaction.take_work(id, how, timers) })
    }

    /// Gives up the transaction's work. The transaction stays open, so that its commit can fail with the reason.
    pub(crate) fn abort(&mut self, id: TransactionId, abort: Abort, timers: &mut Timers) -> Option<Rollback> {
        let transaction = self.open.get_mut(&id)?;
        let rollback = transaction.take_work(id, settlement_after(abort), timers);
        transaction.aborted.get_or_insert(abort);
        Some(rollback)
    }

    /// The transactions that have sent to a destination.
    pub(crate) fn senders_to(&self, destination: DestinationId) -> Vec<TransactionId> {
        self.open.iter().filter(|(_, it)| it.work.sends.contains_key(&destination)).map(|(id, _)| *id).collect()
    }

    /// The transactions that have done something.
    pub(crate) fn reports(&self, now_ms: u64) -> Vec<TransactionReport> {
        let mut reports = Vec::new();
        for (&id, Transaction { started_ms, work, .. }) in &self.open {
            if let Some(started_ms) = started_ms {
                reports.push(work.report(id, now_ms.saturating_sub(*started_ms)));
            }
        }
        reports
    }
}

impl Transaction {
    fn take_work(&mut self, id: TransactionId, how: Settlement, timers: &mut Timers) -> Rollback {
        timers.cancel(self.deadline_ms, Timer::Transaction(id));
        Rollback {
            work: std::mem::take(&mut self.work),
            // Messages that the transaction received after it had been aborted cannot be at fault.
            settlement: if self.aborted.is_some() { Settlement::Seen } else { how },
            had_begun: self.started_ms.take().is_some(),
            has_waiting_sends: self.waiting_sends > 0,
            commit: None,
        }
    }
}

/// What becomes of the messages that an aborted transaction received. Only what the application did counts against them.
pub(crate) fn settlement_after(abort: Abort) -> Settlement {
    match abort {
        Abort::SendRefused | Abort::TimedOut | Abort::TooLarge | Abort::BranchFailed | Abort::Unknown => {
            Settlement::Fail
        }
        Abort::Administrator
        | Abort::Destroyed
        | Abort::LinkClosed
        | Abort::OutOfTurn
        | Abort::Stale
        | Abort::BranchLost => Settlement::Seen,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{FIRST, QUEUE};

    const ID: TransactionId = TransactionId(7);

    fn begun() -> (Transactions, Timers) {
        let mut transactions = Transactions::default();
        transactions.set_timeout(1000);
        transactions.begin(ID);
        (transactions, Timers::default())
    }

    fn acknowledgement(sequence: u64) -> Acknowledgement {
        let unsettled = Unsettled { size: 1, redelivery_limit: None, since_ms: 0, skips_delay: false, ordinal: 1 };
        Acknowledgement { at: QUEUE, sequence, unsettled, settlement: Settlement::Accept }
    }

    #[test]
    fn time_out_runs_from_the_first_operation_until_the_commit() {
        let (mut transactions, mut timers) = begun();
        assert_eq!(timers.next_ms(), None);
        for now_ms in [50, 60] {
            transactions.operate(ID, 1, &mut timers, now_ms).unwrap().sends.insert(FIRST, 1);
        }
        assert_eq!(timers.next_ms(), Some(1050));
        assert!(
            matches!(transactions.commit(ID, Ticket(1), &mut timers), Commit::Ready(work) if work.sends.len() == 1)
        );
        assert_eq!((timers.next_ms(), transactions.check(ID)), (None, Err(Abort::Unknown)));
    }

    #[test]
    fn commit_waits_for_the_sends_that_wait_for_room() {
        let (mut transactions, mut timers) = begun();
        transactions.begin_wait(ID);
        assert!(matches!(transactions.commit(ID, Ticket(1), &mut timers), Commit::Deferred));
        assert_eq!(transactions.end_wait(ID), Some(Ticket(1)));
        assert!(matches!(transactions.commit(ID, Ticket(1), &mut timers), Commit::Empty));
    }

    #[test]
    fn aborted_transaction_keeps_its_first_reason_and_holds_later_messages_without_blaming_them() {
        let (mut transactions, mut timers) = begun();
        let mut settlements = Vec::new();
        for (sequence, abort) in [(0, Abort::TimedOut), (1, Abort::SendRefused)] {
            assert!(transactions.acknowledge(ID, acknowledgement(sequence), &mut timers, 0).is_ok());
            let rollback = transactions.abort(ID, abort, &mut timers).unwrap();
            assert_eq!(rollback.work.acknowledgements[0].sequence, sequence);
            settlements.push(rollback.settlement);
        }
        assert_eq!(settlements, [Settlement::Fail, Settlement::Seen]);
        assert!(matches!(transactions.commit(ID, Ticket(1), &mut timers), Commit::Aborted(Abort::TimedOut, _)));
    }

    #[test]
    fn transaction_takes_no_more_than_its_limit_of_operations() {
        let (mut transactions, mut timers) = begun();
        for sequence in 0..TRANSACTION_OPERATIONS_MAX {
            assert_eq!(transactions.check(ID), Ok(()));
            assert!(transactions.acknowledge(ID, acknowledgement(sequence), &mut timers, 0).is_ok());
        }
        assert_eq!(transactions.check(ID), Err(Abort::TooLarge));
        assert!(transactions.acknowledge(ID, acknowledgement(0), &mut timers, 0).is_err());
    }
}
