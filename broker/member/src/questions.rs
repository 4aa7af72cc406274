//! What this member asks the others on its clients' behalf.

use std::collections::{BTreeMap, BTreeSet};

use weir_config::HOME_MEMBER;
use weir_engine::{CursorId, Engine, Place, Subscription, Ticket};

use crate::agenda::Gate;
use crate::format::{Denial, Frame, Holder, Name, Question, Reply};
use crate::{Event, Members};

/// A member that has not answered by then holds up no connection. It counts as unreachable.
const CLAIM_WAIT_MS: u64 = 3000;
/// Covers a change of leader at the home member, and is under the 15 s for which Qpid JMS tries to connect.
const HOME_WAIT_MS: u64 = 10_000;

struct Asked {
    ticket: Ticket,
    deadline_ms: u64,
    /// The members that are yet to answer.
    awaited: BTreeSet<u32>,
    /// Until the home member can be reached.
    unsent: Option<Question>,
    /// With no answer, the asker goes on as if all were well.
    optional: bool,
}

#[derive(Default)]
pub(crate) struct Questions {
    last_id: u64,
    open: BTreeMap<u64, Asked>,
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
            let frame = Frame::Ask(id, Box::new(question.clone()));
            match member {
                _ if claims => link.say_now(frame),
                HOME_MEMBER if link.is_up() => link.say(self.agenda.gate(), frame),
                _ => continue,
            }
            awaited.insert(member);
        }
        let wait_ms = match (claims, awaited.is_empty()) {
            (_, true) if optional => 0,
            (true, _) => CLAIM_WAIT_MS,
            (false, _) => HOME_WAIT_MS,
        };
        let (deadline_ms, unsent) = (now_ms + wait_ms, awaited.is_empty().then_some(question));
        self.questions.deadlines.insert((deadline_ms, id));
        self.questions.open.insert(id, Asked { ticket, deadline_ms, awaited, unsent, optional });
        self.agenda.prompted = true;
    }

    /// Tells one member, or all within reach, who has a client id here. They get [`Event::Held`].
    pub fn announce(&mut self, holder: &Holder, only: Option<u32>) {
        for (_, link) in self.links.iter_mut().filter(|(member, _)| only.is_none_or(|only| only == **member)) {
            link.say_now(Frame::Holds(Box::new(holder.clone())));
            self.agenda.prompted = true;
        }
    }

    /// Asks for a seat at a subscription, and returns the mirror in which its messages will come. That exists by the
    /// time of a good answer. Whatever the answer, end with [`Self::leave`].
    pub fn join(
        &mut self,
        engine: &mut Engine,
        (ticket, now_ms): (Ticket, u64),
        topic: &Place,
        subscription: Subscription,
        login: Option<String>,
    ) -> CursorId {
        let mirror = engine.add_mirror(topic.id, &subscription.key.name);
        self.mirrors.insert(mirror);
        self.ask(ticket, Question::Join { mirror, topic: Name::of(&topic.settings), subscription, login }, now_ms);
        mirror
    }

    /// The mirror's subscriber takes no more. What it leaves goes back.
    pub fn leave(&mut self, mirror: CursorId) {
        if !self.mirrors.remove(&mirror) {
            return;
        }
        self.agenda.dirty.insert(mirror);
        let joins = |asked: &Asked| matches!(asked.unsent, Some(Question::Join { mirror: it, .. }) if it == mirror);
        match self.questions.open.iter().find(|(_, asked)| joins(asked)) {
            Some((&id, _)) => self.finish(id, None),
            None => self.links.get_mut(&HOME_MEMBER).into_iter().for_each(|home| {
                home.say(Gate::default(), Frame::Leave(mirror));
            }),
        }
    }

    pub(crate) fn take_answer(&mut self, member: u32, id: u64, reply: Reply) {
        let Some(asked) = self.questions.open.get_mut(&id) else { return };
        if asked.awaited.remove(&member) && (asked.awaited.is_empty() || matches!(reply, Reply::Denied(_))) {
            self.finish(id, Some(reply));
        }
    }

    pub(crate) fn ask_home_what_waited(&mut self) {
        let Some(home) = self.links.get_mut(&HOME_MEMBER) else { return };
        for (&id, asked) in self.questions.open.iter_mut().filter(|(_, asked)| !asked.optional) {
            if let Some(question) = asked.unsent.take() {
                home.say(self.agenda.gate(), Frame::Ask(id, Box::new(question)));
                asked.awaited.insert(HOME_MEMBER);
            }
        }
    }

    /// No answer will come from the member. If it is the home member, it has also forgotten every seat.
    pub(crate) fn stop_awaiting(&mut self, member: u32) {
        let open = self.questions.open.iter_mut();
        let unanswered =
            open.filter_map(|(id, it)| (it.awaited.remove(&member) && it.awaited.is_empty()).then_some(*id));
        unanswered.collect::<Vec<_>>().into_iter().for_each(|id| self.finish(id, None));
        if member == HOME_MEMBER {
            let waits = |asked: &Asked| {
                if let Some(Question::Join { mirror, .. }) = asked.unsent { Some(mirror) } else { None }
            };
            let waiting: BTreeSet<CursorId> = self.questions.open.values().filter_map(waits).collect();
            for mirror in self.mirrors.extract_if(|mirror| !waiting.contains(mirror)) {
                self.agenda.dirty.insert(mirror);
                self.agenda.events.push_back(Event::Unseated(mirror, Denial::HomeUnreachable));
            }
        }
    }

    pub(crate) fn end_overdue_questions(&mut self) {
        while let Some(&(_, id)) = self.questions.deadlines.first().filter(|(time, _)| *time <= self.agenda.now_ms) {
            self.finish(id, None);
        }
    }

    fn finish(&mut self, id: u64, reply: Option<Reply>) {
        let Some(asked) = self.questions.open.remove(&id) else { return };
        self.questions.deadlines.remove(&(asked.deadline_ms, id));
        let silence = if asked.optional { Reply::Done } else { Reply::Denied(Denial::HomeUnreachable) };
        self.agenda.events.push_back(Event::Answered(asked.ticket, reply.unwrap_or(silence)));
    }
}
