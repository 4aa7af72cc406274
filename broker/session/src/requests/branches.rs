//! Completing and recovering XA branches, for a client of this member or of another.

use std::collections::BTreeSet;

use weir_config::audit::AuditRecord;
use weir_engine::{BranchAnswer, BranchKey, BranchRequest, DestinationId, Engine};
use weir_member::Asker;

use crate::backend::Backend;
use crate::pending::{BranchReply, Pending, Requester};
use crate::security::Principal;

/// Carries the request out as far as this member can. The answer follows once what it says is on the disk.
pub(super) fn request(backend: &mut Backend, principal: Option<&Principal>, to: Requester, request: BranchRequest) {
    let reply = BranchReply { to, request: request.clone(), answer: BranchAnswer::Unknown };
    let ticket = backend.ticket(Pending::Branch(Box::new(reply)));
    let engine = &mut backend.engine;
    let answer = match (principal, request) {
        (None, _) => {
            engine.barrier(ticket, false);
            BranchAnswer::Unavailable("a member does not know this user yet".into())
        }
        (Some(principal), BranchRequest::Complete(xid, completion)) => {
            let mut key = BranchKey { xid, owner: principal.branch_owner(&engine.configuration().broker) };
            if !engine.has_branch(&key)
                && let Some(managed) = engine.find_prepared(&key.xid, |key, used| may_end(engine, principal, key, used))
            {
                let (user, action) = (principal.name().into(), format!("{completion:?}").to_lowercase());
                let detail = format!("another user's branch {}, over AMQP", managed.xid);
                engine.audit(AuditRecord { user, action, detail, ..AuditRecord::default() });
                key = managed;
            }
            engine.complete_branch(&key, completion, ticket)
        }
        (Some(principal), BranchRequest::Recover { after }) => {
            let xids = engine.recover_branches(after.as_ref(), |key, used| may_end(engine, principal, key, used));
            engine.barrier(ticket, true);
            BranchAnswer::Recovered(xids)
        }
    };
    backend.set_branch_answer(ticket, answer);
}

/// Another member asks on behalf of one of its clients. `principal` is `None` if that user is not known here.
pub(crate) fn answer_member(backend: &mut Backend, principal: Option<&Principal>, asker: Asker, asked: BranchRequest) {
    request(backend, principal, Requester::Member(asker), asked);
}

/// Puts a client's request to the other members if they may know better. Otherwise the reply is given back, to be sent.
pub(crate) fn consult_members(backend: &mut Backend, reply: Box<BranchReply>) -> Option<Box<BranchReply>> {
    let Requester::Client { login, .. } = &reply.to else { return Some(reply) };
    if !backend.members.may_know_better(&reply.answer) {
        return Some(reply);
    }
    let (login, request, answer) = (login.clone(), reply.request.clone(), reply.answer.clone());
    let (ticket, now_ms) = (backend.ticket(Pending::Branch(reply)), backend.now_ms());
    backend.members.ask_about_branch((ticket, now_ms), login.as_deref(), &request, answer);
    None
}

/// A user sees and ends its own branches, and those of others where it has Manage on all that they have used.
fn may_end(engine: &Engine, principal: &Principal, key: &BranchKey, used: &BTreeSet<DestinationId>) -> bool {
    let broker = &engine.configuration().broker;
    key.owner == principal.branch_owner(broker)
        || (principal.reaches(broker, &key.owner.namespace) && principal.manages_all(engine, used.iter().copied()))
}
