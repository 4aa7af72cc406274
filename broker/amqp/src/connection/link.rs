use super::session::{Session, WINDOW};
use super::{Connection, Event, LINKS_MAX, SessionId};
use crate::frame::{AMQP_FRAME, Attach, Detach, Flow, Role};
use crate::{Error, condition};

/// Never reused within a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LinkId(u64);

impl LinkId {
    pub fn number(self) -> u64 {
        self.0
    }
}

pub(super) struct Link {
    pub session: SessionId,
    pub name: String,
    pub handle: u32,
    /// The role of this end of the link.
    pub role: Role,
    pub attach_sent: bool,
    pub attach_received: bool,
    pub detach_sent: bool,
    /// Whether the peer's detach closed the link, once the detach has arrived.
    pub detach_received: Option<bool>,
    pub delivery_count: u32,
    pub credit: u32,
    /// We have taken credit back, after which sending without credit is not an error. The transfers may already have
    /// been in flight, and Qpid Proton reacts to a limit that it has already passed by sending everything that it has
    /// queued.
    pub credit_lowered: bool,
    pub drain: bool,
    /// The receiver has asked for a drain, and has not yet been sent the flow that ends it.
    pub drain_unanswered: bool,
    /// The delivery that is coming in claims to resume one that we have no record of.
    pub ignoring: bool,
    /// The id of a delivery whose last frame is still to come, and whether it is settled.
    pub unfinished: Option<(u32, bool)>,
}

impl Connection {
    /// Attaches a link of our own. The peer's answer comes as [`Event::Attach`].
    pub fn attach(&mut self, session: SessionId, attach: Attach) -> Result<LinkId, Error> {
        let id = self.add_link(session, &attach.name, attach.role)?;
        if let Err(error) = self.accept(id, attach) {
            self.forget(id);
            return Err(error);
        }
        Ok(id)
    }

    /// Answers the peer's attach. If the answer is too large for the peer, nothing is sent: `refuse` with the error.
    pub fn accept(&mut self, id: LinkId, attach: Attach) -> Result<(), Error> {
        let Some(link) = self.links.get_mut(&id).filter(|link| !link.attach_sent) else { return Ok(()) };
        let Some(session) = self.sessions.get(&link.session) else { return Ok(()) };
        let attach = Attach { handle: link.handle, initial_delivery_count: 0, ..attach };
        if !self.output.frame_within(self.frame_bytes_max, session.channel, |writer| attach.encode(writer)) {
            let description = format!("the link's attach does not fit in a frame of {} bytes", self.frame_bytes_max);
            return Err(Error::new(condition::FRAME_SIZE_TOO_SMALL, description));
        }
        link.attach_sent = true;
        if link.attach_received {
            // The name is needed only to match the two attaches. It is freed because a refused link can stay for long.
            link.name = String::new();
        }
        self.answer_spent_drain(id);
        Ok(())
    }

    /// Answers the peer's attach with no terminus, and closes the link.
    pub fn refuse(&mut self, id: LinkId, error: Error) {
        self.detach(id, true, Some(error));
    }

    /// Detaches a link, or answers the peer's detach. Its unsettled deliveries stay, so that late outcomes count.
    pub fn detach(&mut self, id: LinkId, closed: bool, mut error: Option<Error>) {
        if let Some(link) = self.links.get(&id).filter(|link| !link.attach_sent) {
            let refusal = Attach { name: link.name.clone(), role: link.role, ..Attach::default() };
            // Where not even the link's name fits in a frame, there is no way to refuse the link alone.
            if let Err(too_large) = self.accept(id, refusal) {
                return self.close(Some(&too_large));
            }
        }
        if let Some(error) = &mut error {
            error.fit(self.frame_bytes_max);
        }
        let Some(link) = self.links.get_mut(&id).filter(|link| !link.detach_sent) else { return };
        let Some(session) = self.sessions.get(&link.session) else { return };
        link.detach_sent = true;
        let detach = Detach { handle: link.handle, closed, error };
        self.output.frame(AMQP_FRAME, session.channel, |writer| detach.encode(writer));
        self.forget_if_detached(id);
    }

    pub fn credit(&self, id: LinkId) -> u32 {
        self.links.get(&id).map_or(0, |link| link.credit)
    }

    /// Whether the receiver wants the credit used up now.
    pub fn is_draining(&self, id: LinkId) -> bool {
        self.links.get(&id).is_some_and(|link| link.drain && link.credit > 0)
    }

    /// As the receiver, sets the sender's credit, which may be less than it had.
    pub fn grant(&mut self, id: LinkId, credit: u32, drain: bool) {
        if let Some(link) = self.links.get_mut(&id) {
            link.credit_lowered |= credit < link.credit;
            link.credit = credit;
            link.drain = drain;
            self.send_flow(id);
        }
    }

    /// As the sender, gives up the credit of a drain.
    pub fn finish_drain(&mut self, id: LinkId) {
        if let Some(link) = self.links.get_mut(&id).filter(|link| link.drain) {
            link.delivery_count = link.delivery_count.wrapping_add(std::mem::take(&mut link.credit));
            self.answer_spent_drain(id);
        }
    }

    /// Ends a drain that has no credit left, whether it never had any or transfers used it all. Some receivers count
    /// their credit, but others wait for this flow.
    pub(super) fn answer_spent_drain(&mut self, id: LinkId) {
        let Some(link) = self.links.get_mut(&id) else { return };
        if link.drain_unanswered && link.credit == 0 && link.unfinished.is_none() && link.attach_sent {
            link.drain_unanswered = false;
            self.send_flow(id);
        }
    }

    fn send_flow(&mut self, id: LinkId) {
        let Some(link) = self.links.get(&id).filter(|link| link.attach_sent && !link.detach_sent) else { return };
        let Some(session) = self.sessions.get_mut(&link.session) else { return };
        let flow = Flow {
            handle: Some(link.handle),
            delivery_count: (link.attach_received || link.role == Role::Sender).then_some(link.delivery_count),
            link_credit: Some(link.credit),
            drain: link.drain,
            ..session.flow()
        };
        self.output.frame(AMQP_FRAME, session.channel, |writer| flow.encode(writer));
    }

    fn add_link(&mut self, session: SessionId, name: &str, role: Role) -> Result<LinkId, Error> {
        let handle = match self.sessions.get_mut(&session) {
            Some(owner) if self.links.len() < LINKS_MAX as usize => owner.handles.take(owner.handle_max),
            _ => None,
        };
        let Some(handle) = handle else {
            let description = format!("no handle is free; a connection may have {LINKS_MAX} links");
            return Err(Error::new(condition::RESOURCE_LIMIT_EXCEEDED, description));
        };
        let link = Link {
            session,
            name: name.to_owned(),
            handle,
            role,
            attach_sent: false,
            attach_received: false,
            detach_sent: false,
            detach_received: None,
            delivery_count: 0,
            credit: 0,
            credit_lowered: false,
            drain: false,
            drain_unanswered: false,
            ignoring: false,
            unfinished: None,
        };
        let id = LinkId(self.next_id());
        self.links.insert(id, link);
        if let Some(session) = self.sessions.get_mut(&session) {
            session.links.insert(id);
        }
        Ok(id)
    }

    fn forget_if_detached(&mut self, id: LinkId) {
        if self.links.get(&id).is_some_and(|link| link.detach_sent && link.detach_received.is_some()) {
            self.forget(id);
        }
    }

    fn forget(&mut self, id: LinkId) {
        if let Some(link) = self.links.remove(&id)
            && let Some(session) = self.sessions.get_mut(&link.session)
        {
            session.links.remove(&id);
            session.handles.give_back(link.handle);
        }
    }

    pub(super) fn handle_attach(&mut self, channel: u16, attach: Box<Attach>) -> Result<Option<Event<'static>>, Error> {
        let Some((session, state)) = self.session_on(channel)? else { return Ok(None) };
        if attach.handle >= LINKS_MAX {
            let description = format!("handle {} is over handle-max, which is {}", attach.handle, LINKS_MAX - 1);
            return Err(Error::new(condition::FRAMING_ERROR, description));
        }
        if state.remote_handles.contains_key(&attach.handle) {
            return Err(Error::new(condition::HANDLE_IN_USE, format!("handle {} is attached", attach.handle)));
        }
        let role = attach.role.opposite();
        let answers = |link: &Link| {
            !link.attach_received && link.session == session && link.role == role && link.name == attach.name
        };
        // A server attaches no links of its own, so the peer's attach cannot be an answer.
        let ours = if self.mechanisms.is_none() { self.links.iter().find(|(_, link)| answers(link)) } else { None };
        let id = match ours {
            Some((id, _)) => *id,
            None => self.add_link(session, &attach.name, role)?,
        };
        if let (Some(link), Some(state)) = (self.links.get_mut(&id), self.sessions.get_mut(&session)) {
            state.remote_handles.insert(attach.handle, id);
            link.attach_received = true;
            if role == Role::Receiver {
                link.delivery_count = attach.initial_delivery_count;
            }
        }
        Ok(Some(Event::Attach { session, link: id, attach }))
    }

    pub(super) fn handle_detach(&mut self, channel: u16, detach: Detach) -> Result<Option<Event<'static>>, Error> {
        let Some((session_id, session)) = self.session_on(channel)? else { return Ok(None) };
        let id = match session.link_on(detach.handle) {
            Ok(id) => id,
            Err(error) => return Ok(self.fail_session(session_id, error)),
        };
        session.remote_handles.remove(&detach.handle);
        let Some(link) = self.links.get_mut(&id) else { return Ok(None) };
        link.detach_received = Some(detach.closed);
        let answers_ours = link.detach_sent;
        self.forget_if_detached(id);
        if answers_ours {
            return Ok(None);
        }
        Ok(Some(Event::Detach { link: id, closed: detach.closed, error: detach.error }))
    }

    pub(super) fn handle_flow(&mut self, channel: u16, flow: &Flow) -> Result<Option<Event<'static>>, Error> {
        let Some((session_id, session)) = self.session_on(channel)? else { return Ok(None) };
        session.next_incoming_id = Some(flow.next_outgoing_id);
        let was_closed = session.remote_window == 0;
        let in_flight = session.next_outgoing_id.wrapping_sub(flow.next_incoming_id.unwrap_or(0));
        session.remote_window = flow.incoming_window.saturating_sub(in_flight);
        let window_opened = was_closed && session.remote_window > 0;
        let Some(handle) = flow.handle else {
            if flow.echo {
                let (channel, echo) = (session.channel, session.flow());
                self.output.frame(AMQP_FRAME, channel, |writer| echo.encode(writer));
            }
            return Ok(window_opened.then_some(Event::Flow { link: None, window_opened, drain: false }));
        };
        let id = match session.link_on(handle) {
            Ok(id) => id,
            Err(error) => return Ok(self.fail_session(session_id, error)),
        };
        let Some(link) = self.links.get_mut(&id) else { return Ok(None) };
        match link.role {
            Role::Sender if flow.transaction.is_some() && !link.detach_sent => {
                let error = Error::new(condition::NOT_IMPLEMENTED, "transactional acquisition is not supported");
                return Ok(Some(Event::LinkFailed { link: id, error }));
            }
            Role::Sender => {
                let in_flight = link.delivery_count.wrapping_sub(flow.delivery_count.unwrap_or(0));
                link.credit = flow.link_credit.map_or(link.credit, |credit| credit.saturating_sub(in_flight));
                link.drain = flow.drain;
                link.drain_unanswered = flow.drain;
            }
            Role::Receiver => {
                let count = flow.delivery_count.unwrap_or(link.delivery_count);
                let given_up = count.wrapping_sub(link.delivery_count);
                if given_up <= WINDOW {
                    link.credit = link.credit.saturating_sub(given_up);
                    link.delivery_count = count;
                }
            }
        }
        if link.drain_unanswered && link.credit == 0 && link.unfinished.is_none() {
            self.answer_spent_drain(id);
        } else if flow.echo {
            self.send_flow(id);
        }
        Ok(Some(Event::Flow { link: Some(id), window_opened, drain: flow.drain }))
    }
}

impl Session {
    pub(super) fn link_on(&self, handle: u32) -> Result<LinkId, Error> {
        let missing = || Error::new(condition::UNATTACHED_HANDLE, format!("handle {handle} is not attached"));
        self.remote_handles.get(&handle).copied().ok_or_else(missing)
    }
}
