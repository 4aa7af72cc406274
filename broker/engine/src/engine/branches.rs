//! The requests of XA transaction managers, and of administrators who end a branch in a manager's place.
//!
//! A session does its work in a local transaction. When the manager ends the session's part in a branch, the client gives
//! that transaction a marker and commits it, which hands its work over to the branch.

use std::collections::BTreeSet;

use weir_config::status::BranchStatus;

use super::Engine;
use crate::format::{
    BranchAnswer, BranchKey, Command, Completion, DestinationId, Heuristic, RECOVER_PAGE_MAX, TransactionId, Xid,
};
use crate::interface::{Abort, Association, BranchEnd, BranchStart, Handover, Settlement, Ticket};
use crate::leader::branches::{Phase, Prepared};
use crate::leader::transactions::{Work, settlement_after};

impl Engine {
    /// A session begins to work in a branch.
    pub fn start_branch(&mut self, key: &BranchKey, association: Association, start: &BranchStart) -> BranchAnswer {
        self.try_start(key, association, start).err().unwrap_or(BranchAnswer::Done)
    }

    fn try_start(
        &mut self,
        key: &BranchKey,
        association: Association,
        start: &BranchStart,
    ) -> Result<(), BranchAnswer> {
        let leader = &mut self.leader;
        if leader.journal.format() < 2 {
            return Err(BranchAnswer::Unavailable("XA waits until the upgrade of this broker is final".into()));
        }
        if let BranchStart::New { client_id, timeout_ms, limit_ms } = start {
            leader.branches.check_new(key)?;
            let id = TransactionId(leader.journal.new_id());
            let timeout_ms = leader.transactions.longest_ms(*limit_ms).min(*timeout_ms);
            let deadline_ms = leader.transactions.begin_timed(id, timeout_ms, &mut leader.timers, self.now_ms);
            leader.branches.open(id, key.clone(), client_id.clone(), deadline_ms, &mut leader.timers);
        }
        let id = leader.branches.find(key).ok_or(BranchAnswer::Unknown)?;
        if let Some(abort) = leader.transactions.abort_reason(id) {
            return Err(rolled_back(abort));
        }
        leader.branches.associate(id, association, start)
    }

    /// A session stops working in a branch, and has no work to hand over.
    pub fn end_branch(&mut self, handover: &Handover) -> BranchAnswer {
        let Some(id) = self.leader.branches.find(&handover.key) else { return BranchAnswer::Unknown };
        if let Err(answer) = self.leader.branches.dissociate(id, handover.association, handover.end) {
            return answer;
        }
        if handover.end == BranchEnd::Fail {
            self.abort(id, Abort::BranchFailed);
            return BranchAnswer::Done;
        }
        self.leader.transactions.abort_reason(id).map_or(BranchAnswer::Done, rolled_back)
    }

    /// Gives a local transaction's work to its branch. If the transaction has failed, so does the branch.
    pub(super) fn hand_over_work(&mut self, handover: &Handover, outcome: Result<Work, Abort>) -> Result<(), Abort> {
        let Some(id) = self.leader.branches.find(&handover.key) else {
            self.undo(outcome?, Settlement::Seen);
            return Err(Abort::BranchLost);
        };
        let taken = match outcome {
            Ok(work) if self.leader.branches.dissociate(id, handover.association, handover.end).is_err() => {
                Err((Abort::BranchLost, Box::new(work)))
            }
            Ok(work) => self.leader.transactions.absorb(id, work),
            Err(abort) => {
                _ = self.leader.branches.dissociate(id, handover.association, handover.end);
                Err((abort, Box::default()))
            }
        };
        if let Err((abort, work)) = taken {
            // What the branch received earlier goes back first, so that units of order keep their order.
            self.abort(id, abort);
            self.undo(*work, settlement_after(abort));
            return Err(abort);
        }
        if handover.end == BranchEnd::Fail {
            self.abort(id, Abort::BranchFailed);
        }
        Ok(())
    }

    /// Takes a step toward a branch's end. Pass the answer on only once the ticket is done. Even "unknown" may rest on a
    /// commit that is proposed and could still be lost.
    pub fn complete_branch(&mut self, key: &BranchKey, completion: Completion, ticket: Ticket) -> BranchAnswer {
        let mut homeward = Vec::new();
        let found = self.leader.branches.find(key).and_then(|id| Some((id, self.leader.branches.phase(id)?)));
        let answer = match (found, completion) {
            (None, _) => BranchAnswer::Unknown,
            (Some((id, Phase::Heuristic(_))), Completion::Forget) => {
                self.end_prepared(id, None, |_, _| ());
                BranchAnswer::Done
            }
            (Some(_), Completion::Forget) => BranchAnswer::Unknown,
            (Some((_, Phase::Heuristic(heuristic))), Completion::Commit | Completion::Rollback) => {
                BranchAnswer::Heuristic(heuristic)
            }
            (Some((id, Phase::Prepared)), Completion::Commit) => {
                homeward = self.end_prepared(id, None, Self::carry_out);
                BranchAnswer::Done
            }
            (Some((id, Phase::Prepared)), Completion::Rollback) => {
                let how = self.leader.branches.prepared(id).map_or(Settlement::Fail, Prepared::settlement_on_rollback);
                self.end_prepared(id, None, |engine, work| engine.undo(work, how));
                BranchAnswer::Done
            }
            (Some((_, Phase::Prepared | Phase::Heuristic(_))), _) => BranchAnswer::AlreadyPrepared,
            (Some(_), Completion::Commit) => BranchAnswer::NotPrepared,
            (Some((id, phase)), _) => return self.complete_open(id, phase, completion, ticket),
        };
        self.answer_commit(ticket, homeward);
        answer
    }

    /// Prepares an open branch, commits it in one phase, or rolls it back.
    fn complete_open(
        &mut self,
        id: TransactionId,
        phase: Phase,
        completion: Completion,
        ticket: Ticket,
    ) -> BranchAnswer {
        let aborted = self.leader.transactions.abort_reason(id);
        let answer = if completion == Completion::Rollback && phase == Phase::Active {
            // The branch stays until its sessions have ended their work, which is then rolled back too.
            self.abort(id, Abort::BranchFailed);
            BranchAnswer::Done
        } else if completion == Completion::Rollback {
            self.discard_branch(id, Settlement::Fail);
            BranchAnswer::Done
        } else if let Some(abort) = aborted {
            self.discard_branch(id, Settlement::Seen);
            rolled_back(abort)
        } else if phase == Phase::Active {
            BranchAnswer::NotEnded
        } else if self.leader.transactions.work(id).is_none_or(Work::is_empty) {
            self.discard_branch(id, Settlement::Seen);
            if completion == Completion::Prepare { BranchAnswer::ReadOnly } else { BranchAnswer::Done }
        } else {
            let work = self.leader.transactions.take(id, &mut self.leader.timers);
            if completion == Completion::Prepare {
                self.prepare(id, work);
                self.barrier(ticket, true);
            } else {
                self.leader.branches.discard(id, &mut self.leader.timers);
                let homeward = self.carry_out(work);
                self.answer_commit(ticket, homeward);
            }
            return BranchAnswer::Done;
        };
        self.barrier(ticket, false);
        answer
    }

    fn prepare(&mut self, id: TransactionId, work: Work) {
        let leader = &mut self.leader;
        let client_id = leader.branches.prepare(id, Prepared::new(work, self.now_ms), &mut leader.timers);
        if let (Some(key), Some(prepared)) = (leader.branches.key(id), leader.branches.prepared(id)) {
            let (key, branch) = (Box::new(key.clone()), Box::new(prepared.record(id, client_id)));
            leader.journal.boundary();
            leader.journal.propose(Command::PrepareBranch { key, branch });
        }
    }

    /// Lets `finish` carry a prepared branch's work out or undo it, and proposes the branch's end in the same entry.
    fn end_prepared<T>(
        &mut self,
        id: TransactionId,
        heuristic: Option<Heuristic>,
        finish: impl FnOnce(&mut Self, Work) -> T,
    ) -> T {
        let key = self.leader.branches.key(id).cloned().map(Box::new);
        let work = self.leader.branches.complete(id, heuristic, &mut self.leader.timers);
        let result = finish(self, work);
        if let Some(key) = key {
            self.leader.journal.propose(Command::EndBranch { key, heuristic });
        }
        result
    }

    /// Rolls an open branch back and forgets it. `how` is for the messages that it has received.
    pub(super) fn discard_branch(&mut self, id: TransactionId, how: Settlement) {
        self.leader.branches.discard(id, &mut self.leader.timers);
        self.rollback(id, how);
    }

    /// A connection has ended, so the open branches that it was working in are rolled back. If it was lost, so are those
    /// in which it had ended its work, because their manager has most likely gone with it.
    pub fn abandon_branches(&mut self, connection: u64, is_lost: bool, how: Settlement) {
        for (id, was_working) in self.leader.branches.remove_connection(connection) {
            if is_lost || was_working {
                self.discard_branch(id, how);
            }
        }
    }

    /// Ends a prepared branch in its manager's place. Returns false if the branch is not prepared.
    pub fn force_branch(&mut self, id: TransactionId, heuristic: Heuristic) -> bool {
        if self.leader.branches.phase(id) != Some(Phase::Prepared) {
            return false;
        }
        self.end_prepared(id, Some(heuristic), |engine, work| match heuristic {
            Heuristic::Committed => _ = engine.carry_out(work),
            Heuristic::RolledBack => engine.undo(work, settlement_after(Abort::Administrator)),
        });
        true
    }

    /// Forgets a heuristic outcome that no manager will ask for. Returns false if the branch has none.
    pub fn forget_branch(&mut self, id: TransactionId) -> bool {
        let is_heuristic = matches!(self.leader.branches.phase(id), Some(Phase::Heuristic(_)));
        if is_heuristic {
            self.end_prepared(id, None, |_, _| ());
        }
        is_heuristic
    }

    pub fn has_branch(&self, key: &BranchKey) -> bool {
        self.leader.branches.find(key).is_some()
    }

    /// A prepared or heuristically completed branch with this Xid. `is_allowed` is given the key and the destinations of each.
    pub fn find_prepared(
        &self,
        xid: &Xid,
        is_allowed: impl Fn(&BranchKey, &BTreeSet<DestinationId>) -> bool,
    ) -> Option<BranchKey> {
        let branches = &self.leader.branches;
        let mut with_xid = branches.starting_at(Some(xid)).take_while(|(key, _)| key.xid == *xid);
        let found =
            with_xid.find(|(key, id)| branches.prepared(*id).is_some_and(|it| is_allowed(key, it.destinations())));
        found.map(|(key, _)| key.clone())
    }

    /// The next page of the branches that are prepared or heuristically completed, as far as `is_allowed` lets them be seen.
    pub fn recover_branches(
        &self,
        after: Option<&Xid>,
        is_allowed: impl Fn(&BranchKey, &BTreeSet<DestinationId>) -> bool,
    ) -> Vec<Xid> {
        let (branches, mut xids) = (&self.leader.branches, Vec::new());
        for (key, id) in branches.starting_at(after) {
            let is_new = Some(&key.xid) != xids.last().or(after);
            if is_new && branches.prepared(id).is_some_and(|it| is_allowed(key, it.destinations())) {
                xids.push(key.xid.clone());
            }
            if xids.len() == RECOVER_PAGE_MAX {
                break;
            }
        }
        xids
    }

    pub fn branch_status(&self) -> BranchStatus {
        let mut status = BranchStatus::default();
        for (_, prepared) in self.leader.branches.all_prepared() {
            if prepared.heuristic().is_some() {
                status.heuristic += 1;
            } else {
                status.prepared += 1;
                status.oldest_prepared_age_seconds =
                    status.oldest_prepared_age_seconds.max(prepared.age_ms(self.now_ms) / 1000);
            }
        }
        status
    }

    /// A new leader keeps the messages that prepared branches have received from all consumers.
    pub(super) fn reserve_prepared_receives(&mut self) {
        let leader = &mut self.leader;
        for receive in leader.branches.all_prepared().flat_map(|(_, prepared)| prepared.work().receives()) {
            if let Some(mut dispatcher) = leader.dispatch.dispatcher(&self.ledger, receive.at.cursor) {
                dispatcher.take(receive.sequence);
                dispatcher.set_transacted(receive.sequence, true);
            }
        }
    }
}

fn rolled_back(abort: Abort) -> BranchAnswer {
    if abort == Abort::TimedOut { BranchAnswer::TimedOut } else { BranchAnswer::RolledBack(abort.to_string()) }
}
