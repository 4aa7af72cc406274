//! Fetching the note of a producer's link from the member that its client has failed over from.
//!
//! The client is about to repeat any send whose answer it did not get, and only that member knows whether the send was
//! stored.

use std::collections::BTreeMap;

use weir_engine::{Engine, LinkNote, Ticket};

use crate::format::{Frame, Reply};
use crate::{Event, Members};

/// How long to wait for the other member. This covers a change of leader and the restart of a container. Beyond it,
/// keeping producers waiting does more harm than storing one send twice.
const NOTE_WAIT_MS: u64 = 10_000;

struct NoteFetch {
    ticket: Ticket,
    member: u32,
    producer: u128,
    deadline_ms: u64,
}

#[derive(Default)]
pub(crate) struct NoteFetches {
    /// The list stays short: a client attaches its links one after another, so each client has at most one entry.
    open: Vec<NoteFetch>,
    /// For each member that was lost without a clean stop, the time until which it is waited for.
    expected_until_ms: BTreeMap<u32, u64>,
}

impl NoteFetches {
    pub(crate) fn deadline_ms(&self) -> Option<u64> {
        self.open.iter().map(|fetch| fetch.deadline_ms).min()
    }
}

impl Members {
    /// Answers with [`Event::Answered`] once the engine has the member's note for the link, or none is to be had.
    pub fn fetch_link_note(&mut self, ticket: Ticket, member: u32, producer: u128, now_ms: u64) {
        let deadline_ms = match self.links.get_mut(&member) {
            Some(link) if link.format < 2 => now_ms,
            Some(link) if link.is_up() => {
                link.send_now(Frame::FetchLinkNote(producer));
                now_ms + NOTE_WAIT_MS
            }
            Some(_) => now_ms + NOTE_WAIT_MS,
            None => self.note_fetches.expected_until_ms.get(&member).copied().unwrap_or(now_ms),
        };
        self.note_fetches.open.push(NoteFetch { ticket, member, producer, deadline_ms });
        self.scheduler.has_input = true;
    }

    pub(crate) fn handle_link_note(&mut self, engine: &mut Engine, member: u32, producer: u128, last: Option<u128>) {
        if self.end_note_fetches(|fetch| (fetch.member, fetch.producer) == (member, producer))
            && let Some(last_message) = last
        {
            engine.note_link(LinkNote { link: producer, last_message });
        }
    }

    /// Called when the link to a member has ended. The member is worth waiting for if it may have stored a send without
    /// answering.
    pub(crate) fn expect_return(&mut self, member: u32, is_worth_waiting_for: bool) {
        if is_worth_waiting_for {
            self.note_fetches.expected_until_ms.insert(member, self.scheduler.now_ms + NOTE_WAIT_MS);
        } else {
            self.note_fetches.expected_until_ms.remove(&member);
            self.end_note_fetches(|fetch| fetch.member == member);
        }
    }

    /// Sends the open requests again, once a new link to the member is up.
    pub(crate) fn repeat_note_fetches(&mut self, member: u32) {
        let Some(link) = self.links.get_mut(&member).filter(|link| link.format >= 2) else { return };
        for fetch in self.note_fetches.open.iter().filter(|fetch| fetch.member == member) {
            link.send_now(Frame::FetchLinkNote(fetch.producer));
        }
    }

    pub(crate) fn end_overdue_note_fetches(&mut self) {
        let now_ms = self.scheduler.now_ms;
        self.end_note_fetches(|fetch| fetch.deadline_ms <= now_ms);
    }

    /// Answers the requests for which `is_over` holds. Returns whether there were any.
    fn end_note_fetches(&mut self, is_over: impl Fn(&NoteFetch) -> bool) -> bool {
        let events_before = self.scheduler.events.len();
        for fetch in self.note_fetches.open.extract_if(.., |fetch| is_over(fetch)) {
            self.scheduler.events.push_back(Event::Answered(fetch.ticket, Reply::Done));
        }
        self.scheduler.events.len() > events_before
    }
}
