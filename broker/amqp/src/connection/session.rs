use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;

use super::{Connection, Event, LINKS_MAX, LinkId};
use crate::frame::{AMQP_FRAME, Begin, Flow};
use crate::{Error, condition};

/// We pace senders by link credit and by the socket, so the session's window stays wide open.
pub(super) const WINDOW: u32 = i32::MAX as u32;

/// Never reused within a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SessionId(u64);

/// Hands out the lowest numbers that are free, for channels and handles.
#[derive(Default)]
pub(super) struct NumberPool {
    next: u32,
    free: BinaryHeap<Reverse<u32>>,
}

impl NumberPool {
    pub(super) fn take(&mut self, maximum: u32) -> Option<u32> {
        if let Some(Reverse(number)) = self.free.pop() {
            return Some(number);
        }
        if self.next > maximum {
            return None;
        }
        self.next += 1;
        Some(self.next - 1)
    }

    pub(super) fn give_back(&mut self, number: u32) {
        self.free.push(Reverse(number));
    }
}

#[derive(Default)]
pub(super) struct Session {
    pub channel: u16,
    /// We have sent an end, and ignore every frame on the session but the peer's end.
    pub ending: bool,
    pub next_outgoing_id: u32,
    /// `None` until the peer has begun.
    pub next_incoming_id: Option<u32>,
    pub frames_since_flow: u32,
    pub remote_window: u32,
    pub handle_max: u32,
    pub handles: NumberPool,
    pub links: BTreeSet<LinkId>,
    pub remote_handles: FxHashMap<u32, LinkId>,
    /// The number of the next delivery. Its low 32 bits are the delivery-id on the wire.
    pub next_delivery: u64,
    /// The link and the caller's token of each unsettled delivery that we sent, by number.
    pub unsettled: BTreeMap<u64, (LinkId, u64)>,
}

impl Session {
    pub(super) fn flow(&mut self) -> Flow {
        self.frames_since_flow = 0;
        Flow {
            next_incoming_id: self.next_incoming_id,
            incoming_window: WINDOW,
            next_outgoing_id: self.next_outgoing_id,
            outgoing_window: WINDOW,
            ..Flow::default()
        }
    }
}

impl Connection {
    /// Begins a session. Links may be attached to it at once.
    pub fn begin(&mut self) -> Result<SessionId, Error> {
        self.add_session(None)
    }

    pub fn end(&mut self, id: SessionId, error: Option<&Error>) {
        let Some(session) = self.sessions.get_mut(&id).filter(|session| !session.ending) else { return };
        session.ending = true;
        session.unsettled.clear();
        for link in std::mem::take(&mut session.links) {
            self.links.remove(&link);
        }
        let channel = session.channel;
        self.send_ending(0x17, channel, error);
    }

    /// Ends a session whose input cannot be processed. The connection's other sessions go on.
    pub(super) fn fail_session(&mut self, session: SessionId, error: Error) -> Option<Event<'static>> {
        self.end(session, Some(&error));
        Some(Event::End { session, error: Some(error), misused: true })
    }

    fn add_session(&mut self, remote_channel: Option<u16>) -> Result<SessionId, Error> {
        let Some(channel) = self.channels.take(self.channel_max.into()).map(|number| number as u16) else {
            let description = format!("a connection may have {} sessions", u32::from(self.channel_max) + 1);
            return Err(Error::new(condition::RESOURCE_LIMIT_EXCEEDED, description));
        };
        let id = SessionId(self.next_id());
        self.sessions.insert(id, Session { channel, handle_max: LINKS_MAX - 1, ..Session::default() });
        let begin = Begin {
            remote_channel,
            next_outgoing_id: 0,
            incoming_window: WINDOW,
            outgoing_window: WINDOW,
            handle_max: LINKS_MAX - 1,
        };
        self.output.frame(AMQP_FRAME, channel, |writer| begin.encode(writer));
        Ok(id)
    }

    pub(super) fn handle_begin(&mut self, channel: u16, begin: &Begin) -> Result<Option<Event<'static>>, Error> {
        let illegal = |what: &str| Error::new(condition::ILLEGAL_STATE, format!("begin on channel {channel} {what}"));
        if self.remote_channels.contains_key(&channel) {
            return Err(illegal("repeats an open session"));
        }
        let id = match begin.remote_channel {
            None => self.add_session(Some(channel))?,
            Some(ours) => {
                let answers = |session: &Session| session.channel == ours && session.next_incoming_id.is_none();
                *self.sessions.iter().find(|(_, session)| answers(session)).ok_or_else(|| illegal("answers nothing"))?.0
            }
        };
        self.remote_channels.insert(channel, id);
        if let Some(session) = self.sessions.get_mut(&id) {
            session.next_incoming_id = Some(begin.next_outgoing_id);
            session.remote_window = begin.incoming_window;
            session.handle_max = session.handle_max.min(begin.handle_max);
        }
        Ok(begin.remote_channel.is_none().then_some(Event::Begin(id)))
    }

    pub(super) fn handle_end(&mut self, channel: u16, error: Option<Error>) -> Result<Option<Event<'static>>, Error> {
        let event = self.session_on(channel)?.map(|(session, _)| Event::End { session, error, misused: false });
        if let Some(id) = self.remote_channels.remove(&channel) {
            // Qpid JMS reports a detach that is never answered as a failure of the connection, a minute later.
            for link in self.sessions.get(&id).map(|session| session.links.clone()).unwrap_or_default() {
                if let Some(closed) = self.links.get(&link).and_then(|link| link.detach_received) {
                    self.detach(link, closed, None);
                }
            }
            self.end(id, None);
            if let Some(session) = self.sessions.remove(&id) {
                self.channels.give_back(session.channel.into());
            }
        }
        Ok(event)
    }

    /// The session that the peer has on a channel, or `None` if we are ending it.
    pub(super) fn session_on(&mut self, channel: u16) -> Result<Option<(SessionId, &mut Session)>, Error> {
        let found = self.remote_channels.get(&channel).and_then(|id| Some((*id, self.sessions.get_mut(id)?)));
        let missing = || Error::new(condition::ILLEGAL_STATE, format!("channel {channel} has no session"));
        let (id, session) = found.ok_or_else(missing)?;
        Ok(if session.ending { None } else { Some((id, session)) })
    }
}
