//! A transaction manager. It prepares sessions' transactions as XA branches, and ends each through whichever member it reaches.

use weir_engine::{
    Association, BranchAnswer, BranchEnd, BranchKey, BranchOwner, BranchRequest, BranchStart, Completion, Handover,
    Marker, Ticket, TransactionId, Xid,
};
use weir_member::Asker;

use super::clients::Awaited;
use super::promises::Work;
use super::{Broker, Member};

pub(super) struct Branch {
    xid: Xid,
    /// The number under which the promises know its commit.
    number: u64,
    /// The session waits for the branch's end, as an application waits for its manager.
    pub session: usize,
    work: Work,
    /// The step that is being asked for. A branch that is prepared and not yet decided has none.
    step: Option<Completion>,
    /// The member whose answer is awaited.
    asked: Option<usize>,
    /// An earlier request for the same step may have taken effect.
    is_repeated: bool,
}

impl Branch {
    pub(super) fn is_committing(&self) -> bool {
        self.step == Some(Completion::Commit)
    }
}

/// An answer that waits for a member's log, or for the other members.
pub(super) struct Reply {
    request: BranchRequest,
    answer: BranchAnswer,
    /// This is `None` where the manager itself has asked.
    asker: Option<Asker>,
}

fn key(xid: &Xid) -> BranchKey {
    BranchKey { xid: xid.clone(), owner: BranchOwner::default() }
}

impl Broker<'_> {
    /// Hands the transaction over to a new branch, and prepares that. Returns false if the member cannot do that yet.
    pub(super) fn prepare(&mut self, session: usize, index: usize, transaction: TransactionId, work: &Work) -> bool {
        let (number, ticket) = (self.number(), Ticket(self.number()));
        let xid: Xid = format!("1:{number:016x}:").parse().expect("it is valid");
        let association = Association { connection: session as u64, session: 0 };
        let start = BranchStart::New { client_id: String::new(), timeout_ms: u64::MAX, limit_ms: None };
        let engine = &mut self.members[index].node.engine;
        if engine.start_branch(&key(&xid), association, &start) != BranchAnswer::Done {
            return false;
        }
        let handover = Some(Handover { key: key(&xid), association, end: BranchEnd::Success });
        engine.mark(transaction, Marker { receives: work.receives.len() as u64, handover });
        engine.commit(transaction, ticket);
        let step = Some(Completion::Prepare);
        self.branches.push(Branch { xid, number, session, work: work.clone(), step, asked: None, is_repeated: false });
        self.ask(self.branches.len() - 1, index);
        true
    }

    /// Takes one branch a step further, unless it waits for an answer.
    pub(super) fn manage(&mut self) {
        let Some(position) = self.random.choice(0..self.branches.len()) else { return };
        if self.branches[position].asked.is_some() {
            return;
        }
        if self.branches[position].step.is_none() {
            let step = if self.random.u8(..4) == 0 { Completion::Rollback } else { Completion::Commit };
            self.decide(position, step);
        }
        // A member that takes no clients may not know of the others yet.
        let index = self.random.usize(..self.members.len());
        if self.members[index].takes_clients() && self.is_current(index) {
            self.ask(position, index);
        }
    }

    fn decide(&mut self, position: usize, step: Completion) {
        let branch = &mut self.branches[position];
        branch.step = Some(step);
        branch.is_repeated = false;
        let (number, work) = (branch.number, branch.work.clone());
        if step == Completion::Commit {
            self.promises.committing(number, work);
        } else {
            self.promises.rolling_back(&work);
        }
    }

    fn ask(&mut self, position: usize, index: usize) {
        let branch = &mut self.branches[position];
        branch.asked = Some(index);
        let request = BranchRequest::Complete(branch.xid.clone(), branch.step.expect("the step is decided"));
        self.carry_out_request(index, request, None);
    }

    pub(super) fn carry_out_request(&mut self, index: usize, request: BranchRequest, asker: Option<Asker>) {
        let BranchRequest::Complete(xid, completion) = &request else { panic!("nobody asks for {request:?}") };
        let ticket = Ticket(self.number());
        let Member { node, awaited, .. } = &mut self.members[index];
        let answer = node.engine.complete_branch(&key(xid), *completion, ticket);
        awaited.insert(ticket, Awaited::Branch(Reply { request, answer, asker }));
    }

    /// The member's own answer is on its disk.
    pub(super) fn pass_on(&mut self, index: usize, ticket: Ticket, reply: Reply) {
        let Member { forwarder, awaited, .. } = &mut self.members[index];
        if let Some(asker) = reply.asker {
            forwarder.answer_about_branch(asker, reply.answer);
        } else if forwarder.may_know_better(&reply.answer) {
            forwarder.ask_about_branch((ticket, self.now_ms), None, &reply.request, reply.answer.clone());
            awaited.insert(ticket, Awaited::Branch(reply));
        } else {
            self.hear_answer(&reply, reply.answer.clone());
        }
    }

    pub(super) fn hear_answer(&mut self, reply: &Reply, answer: BranchAnswer) {
        let is_meant =
            |branch: &Branch| matches!(&reply.request, BranchRequest::Complete(xid, _) if *xid == branch.xid);
        let position = self.branches.iter().position(is_meant).expect("only one request for a branch is under way");
        let branch = &mut self.branches[position];
        branch.asked = None;
        match (branch.step, answer) {
            (Some(Completion::Prepare), BranchAnswer::Done) => {
                branch.step = None;
                self.tally.prepared_branches += 1;
                return;
            }
            (Some(Completion::Prepare), BranchAnswer::ReadOnly) => {}
            (_, BranchAnswer::Unavailable(_)) => {
                branch.is_repeated = true;
                self.tally.unavailable_branches += 1;
                return;
            }
            (Some(Completion::Commit), BranchAnswer::Done) => self.promises.committed(branch.number, &branch.work),
            (Some(Completion::Commit), BranchAnswer::Unknown) if branch.is_repeated => {
                self.promises.committed_unanswered(branch.number, &branch.work);
            }
            (Some(Completion::Rollback), BranchAnswer::Done) => {}
            (Some(Completion::Rollback), BranchAnswer::Unknown) if branch.is_repeated => {}
            (step, answer) => panic!("{step:?} of {} was answered with {answer:?}", branch.xid),
        }
        let Branch { session, work, step, .. } = self.branches.swap_remove(position);
        if step == Some(Completion::Rollback) {
            self.release_prefetch(session);
            self.promises.finish_rolling_back(&work);
        }
    }

    /// The member's process has ended, so its answers will not come.
    pub(super) fn lose_requests(&mut self, index: usize) {
        for position in 0..self.branches.len() {
            let branch = &mut self.branches[position];
            if branch.step.is_none() {
                self.tally.crashes_while_prepared += 1;
            }
            if branch.asked != Some(index) {
                continue;
            }
            branch.asked = None;
            if branch.step == Some(Completion::Prepare) {
                self.decide(position, Completion::Rollback);
            }
            self.branches[position].is_repeated = true;
        }
    }
}
