//! Fetching the note of a producer's link from the member that its client has failed over from.
//!
//! The client is about to repeat any send whose answer it did not hear, and only that member knows whether it has it.

use std::collections::BTreeMap;

use weir_engine::{Engine, LinkNote, Ticket};

use crate::format::{Frame, Reply};
use crate::{Event, Members};

/// Covers a change of leader and the restart of a container. Past it, keeping producers waiting does more harm than
/// storing one send twice.
const RETURN_WAIT_MS: u64 = 10_000;

struct Recall {
    ticket: Ticket,
    member: u32,
    producer: u128,
    deadline_ms: u64,
}

#[derive(Default)]
pub(crate) struct Recalls {
    /// A client attaches its links one after another, so it has at most one of these.
    open: Vec<Recall>,
    /// Until when each member that was lost without a farewell is waited for.
    expected_until_ms: BTreeMap<u32, u64>,
}

impl Recalls {
    pub(crate) fn deadline_ms(&self) -> Option<u64> {
        self.open.iter().map(|recall| recall.deadline_ms).min()
    }
}

impl Members {
    /// Answers with [`Event::Answered`] once the engine has the member's note for the link, or none is to be had.
    pub fn recall_link(&mut self, ticket: Ticket, member: u32, producer: u128, now_ms: u64) {
        let deadline_ms = match self.links.get_mut(&member) {
            Some(link) if link.format < 2 => now_ms,
            Some(link) if link.is_up() => {
                link.say_now(Frame::Recall(producer));
                now_ms + RETURN_WAIT_MS
            }
            Some(_) => now_ms + RETURN_WAIT_MS,
            None => self.recalls.expected_until_ms.get(&member).copied().unwrap_or(now_ms),
        };
        self.recalls.open.push(Recall { ticket, member, producer, deadline_ms });
        self.agenda.prompted = true;
    }

    pub(crate) fn take_recalled(&mut self, engine: &mut Engine, member: u32, producer: u128, last: Option<u128>) {
        if self.end_recalls(|recall| (recall.member, recall.producer) == (member, producer))
            && let Some(last_message) = last
        {
            engine.note_link(LinkNote { link: producer, last_message });
        }
    }

    /// The link to the member has ended. It is worth waiting for if it may have stored a send without answering.
    pub(crate) fn expect_return(&mut self, member: u32, is_worth_waiting_for: bool) {
        if is_worth_waiting_for {
            self.recalls.expected_until_ms.insert(member, self.agenda.now_ms + RETURN_WAIT_MS);
        } else {
            self.recalls.expected_until_ms.remove(&member);
            self.end_recalls(|recall| recall.member == member);
        }
    }

    /// A new link to the member is up.
    pub(crate) fn repeat_recalls(&mut self, member: u32) {
        let Some(link) = self.links.get_mut(&member).filter(|link| link.format >= 2) else { return };
        for recall in self.recalls.open.iter().filter(|recall| recall.member == member) {
            link.say_now(Frame::Recall(recall.producer));
        }
    }

    pub(crate) fn end_overdue_recalls(&mut self) {
        let now_ms = self.agenda.now_ms;
        self.end_recalls(|recall| recall.deadline_ms <= now_ms);
    }

    /// Returns whether there were any.
    fn end_recalls(&mut self, is_over: impl Fn(&Recall) -> bool) -> bool {
        let events_before = self.agenda.events.len();
        for recall in self.recalls.open.extract_if(.., |recall| is_over(recall)) {
            self.agenda.events.push_back(Event::Answered(recall.ticket, Reply::Done));
        }
        self.agenda.events.len() > events_before
    }
}
