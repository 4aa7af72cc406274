//! What this member asks the others on its clients' behalf.

use std::collections::{BTreeMap, BTreeSet};

use weir_config::HOME_MEMBER;
use weir_engine::{CursorId, DestinationInfo, Engine, Subscription, Ticket};

use crate::format::{ClientIdHolder, Denial, DestinationName, Frame, Question, Reply};
use crate::scheduler::SyncPoint;
use crate::{Event, Members};

/// A connection waits no longer than this for another member's answer about its client id. A silent member counts as
/// unreachable.
const CLAIM_WAIT_MS: u64 = 3000;
/// Covers a change of leader at the home member, and is under the 15 s for which Qpid JMS tries to connect.
const HOME_WAIT_MS: u64 = 10_000;

struct OpenQuestion {
    ticket: Ticket,
    deadline_ms: u64,
    /// The members that are yet to answer.
    awaited: BTreeSet<u32>,
    /// The question, while it waits for the home member to become reachable.
    unsent: Option<Question>,
    /// If no answer comes, the request counts as granted.
    optional: bool,
}

#[derive(Default)]
pub(crate) struct Questions {
    last_id: u64,
    open: BTreeMap<u64, OpenQuestion>,
    deadlines: BTreeSet<(u64, u64)>,
}

impl Questions {
    pub(crate) fn deadline_ms(&self) -> Option<u64> {
        self.deadlines.first().map(|(time, _)| *time)
    }
}

impl Members {
    /// Answers with [`Event::Answered`]. A claim goes to every member within reach, and the rest to the home member.
    pub fn ask(&mut self, ticket: Ticket, question: Question, now_ms: u64) {
        self.questions.last_id += 1;
        let (id, claims) = (self.questions.last_id, matches!(question, Question::Claim { .. }));
        let optional = claims || matches!(question, Question::Flush);
        let mut awaited = BTreeSet::new();
        for (&member, link) in &mut self.links {
            let frame = Frame::ask(id, question.clone());
            match member {
                _ if claims => link.send_now(frame),
                HOME_MEMBER if link.is_up() => link.send_after_sync(self.scheduler.request_sync(), frame),
                _ => continue,
            }
            awaited.insert(member);
        }
        let wait_ms = match (claims, awaited.is_empty()) {
            (_, true) if optional => 0,
            (true, _) => CLAIM_WAIT_MS,
            (false, _) => HOME_WAIT_MS,
        };
        let deadline_ms = now_ms + wait_ms;
        let unsent = if awaited.is_empty() { Some(question) } else { None };
        self.questions.deadlines.insert((deadline_ms, id));
        self.questions.open.insert(id, OpenQuestion { ticket, deadline_ms, awaited, unsent, optional });
        self.scheduler.has_input = true;
    }

    /// Tells one member, or all within reach, who has a client id here. They get [`Event::ClientIdHeld`].
    pub fn announce(&mut self, holder: &ClientIdHolder, only: Option<u32>) {
        for (_, link) in self.links.iter_mut().filter(|(member, _)| only.is_none_or(|only| only == **member)) {
            link.send_now(Frame::ClientIdHeld(Box::new(holder.clone())));
            self.scheduler.has_input = true;
        }
    }

    /// Asks the home member to attach a subscriber to a subscription, and returns the mirror in which the subscriber's
    /// messages will arrive. The mirror exists by the time a positive answer arrives. Whatever the answer, finish with
    /// [`Self::leave`].
    pub fn join(
        &mut self,
        engine: &mut Engine,
        (ticket, now_ms): (Ticket, u64),
        topic: &DestinationInfo,
        subscription: Subscription,
        login: Option<String>,
    ) -> CursorId {
        let mirror = engine.add_mirror(topic.id, &subscription.key.name);
        self.mirrors.insert(mirror);
        self.ask(
            ticket,
            Question::Join { mirror, topic: DestinationName::of(&topic.settings), subscription, login },
            now_ms,
        );
        mirror
    }

    /// Detaches a mirror's subscriber. The messages that it has not consumed go back to the home member.
    pub fn leave(&mut self, mirror: CursorId) {
        if !self.mirrors.remove(&mirror) {
            return;
        }
        self.scheduler.dirty.insert(mirror);
        let joins = |asked: &OpenQuestion| matches!(asked.unsent, Some(Question::Join { mirror: joining, .. }) if joining == mirror);
        match self.questions.open.iter().find(|(_, asked)| joins(asked)) {
            Some((&id, _)) => self.finish(id, None),
            None => {
                if let Some(home) = self.links.get_mut(&HOME_MEMBER) {
                    home.send_after_sync(SyncPoint::default(), Frame::Leave(mirror));
                }
            }
        }
    }

    pub(crate) fn handle_answer(&mut self, member: u32, id: u64, reply: Reply) {
        let Some(asked) = self.questions.open.get_mut(&id) else { return };
        if asked.awaited.remove(&member) && (asked.awaited.is_empty() || matches!(reply, Reply::Denied(_))) {
            self.finish(id, Some(reply));
        }
    }

    pub(crate) fn send_waiting_questions(&mut self) {
        let Some(home) = self.links.get_mut(&HOME_MEMBER) else { return };
        for (&id, asked) in self.questions.open.iter_mut().filter(|(_, asked)| !asked.optional) {
            if let Some(question) = asked.unsent.take() {
                home.send_after_sync(self.scheduler.request_sync(), Frame::ask(id, question));
                asked.awaited.insert(HOME_MEMBER);
            }
        }
    }

    /// Gives up on the answers of a member whose link has ended. If that is the home member, it has also forgotten
    /// every subscriber of this member.
    pub(crate) fn stop_awaiting(&mut self, member: u32) {
        let mut unanswered = Vec::new();
        for (&id, asked) in &mut self.questions.open {
            if asked.awaited.remove(&member) && asked.awaited.is_empty() {
                unanswered.push(id);
            }
        }
        for id in unanswered {
            self.finish(id, None);
        }
        if member == HOME_MEMBER {
            let waits = |asked: &OpenQuestion| {
                if let Some(Question::Join { mirror, .. }) = asked.unsent { Some(mirror) } else { None }
            };
            let waiting: BTreeSet<CursorId> = self.questions.open.values().filter_map(waits).collect();
            for mirror in self.mirrors.extract_if(|mirror| !waiting.contains(mirror)) {
                self.scheduler.dirty.insert(mirror);
                self.scheduler.events.push_back(Event::SubscriberDetached(mirror, Denial::HomeUnreachable));
            }
        }
    }

    pub(crate) fn end_overdue_questions(&mut self) {
        while let Some(&(deadline_ms, id)) = self.questions.deadlines.first()
            && deadline_ms <= self.scheduler.now_ms
        {
            self.finish(id, None);
        }
    }

    fn finish(&mut self, id: u64, reply: Option<Reply>) {
        let Some(asked) = self.questions.open.remove(&id) else { return };
        self.questions.deadlines.remove(&(asked.deadline_ms, id));
        let default_reply = if asked.optional { Reply::Done } else { Reply::Denied(Denial::HomeUnreachable) };
        self.scheduler.events.push_back(Event::Answered(asked.ticket, reply.unwrap_or(default_reply)));
    }
}
