//! Joins the members' logic to the engine and to the connections that wait for it.

use weir_engine::{Engine, Notice};
use weir_member::{Event, Frame, Holder, LinkId, Members, Question, Reply};

use super::{Frontend, Holding, Hub, Pending};
use crate::peer::denial_error;

impl Hub {
    /// Does the work that is due, in the engine and then toward other members.
    pub(super) fn advance(&mut self) {
        self.engine.advance();
        self.members.advance(&mut self.engine, self.now_ms);
    }

    /// Does `pending` once the other members have answered.
    pub(crate) fn ask(&mut self, pending: Pending, question: Question) {
        let ticket = self.ticket(pending);
        self.members.ask(ticket, question, self.now_ms);
    }
}

impl Frontend {
    pub fn members(&self) -> &Members {
        &self.hub.members
    }

    /// For the caller's dealings with other members, whose methods need the engine too.
    pub fn members_and_engine(&mut self) -> (&mut Members, &mut Engine) {
        (&mut self.hub.members, &mut self.hub.engine)
    }

    /// Returns false if the link is no longer in use.
    pub fn handle_member_frames(&mut self, link: LinkId, frames: Vec<Frame>) -> bool {
        let hub = &mut self.hub;
        let in_use = |namespace: &str, id: &str, sole: bool| {
            // A silent holder is ended when the other member announces its rival.
            let holding = hub.containers.holding(namespace, id, sole, hub.now_ms, hub.now_ms);
            matches!(holding, Holding::InUse | Holding::Unheard)
        };
        hub.members.handle_frames(&mut hub.engine, (link, hub.now_ms), frames, &in_use)
    }

    pub(super) fn handle_member_events(&mut self) -> Option<Notice> {
        while let Some(event) = self.hub.members.poll_event() {
            match event {
                Event::Answered(ticket, reply) => {
                    self.hub.redeem(ticket).into_iter().zip([reply]).for_each(|(it, reply)| self.answered(it, reply))
                }
                Event::Unseated(mirror, denial) => {
                    if let Some(&(peer, link)) = self.hub.mirrors.get(&mirror) {
                        self.with_connection(peer, |peer, hub| peer.unseat(hub, link, denial));
                    }
                }
                Event::Toured(tour) => {
                    if let Some(&(peer, link)) = self.hub.tours.get(&tour) {
                        self.with_connection(peer, |peer, _| peer.chunks_read(link));
                    }
                }
                Event::Held(member, holder) => {
                    self.record_remote_client_id(member, &holder.namespace, &holder.container);
                    self.end_older_holders(member, &holder);
                }
                Event::Reach(member, fault) => {
                    if fault.is_none() {
                        self.announce_holders(member);
                    } else {
                        self.hub.sightings.lose(member);
                    }
                    let (warning, reason, message) = match fault {
                        None => (false, "MemberReached", format!("member {member} is connected")),
                        Some(fault) => (true, "MemberLost", format!("the link to member {member} has ended: {fault}")),
                    };
                    return Some(Notice { resource: None, warning, reason, message });
                }
            }
        }
        None
    }

    pub(crate) fn record_remote_client_id(&mut self, member: u32, namespace: &str, id: &str) {
        self.hub.sightings.record(member, namespace, id);
    }

    fn announce_holders(&mut self, member: u32) {
        let now_ms = self.hub.now_ms;
        for holder in self.connections.iter().filter_map(|peer| peer.holder(now_ms)) {
            self.hub.members.announce(&holder, Some(member));
        }
    }

    /// Members that could not ask each other may both have given out an id.
    fn end_older_holders(&mut self, member: u32, rival: &Holder) {
        let holding = self.hub.containers.holding(&rival.namespace, &rival.container, rival.sole, 0, self.hub.now_ms);
        if !matches!(holding, Holding::Free) {
            let same = self.connections.iter().filter(|peer| *peer.container == rival.container);
            for id in same.map(|peer| peer.id).collect::<Vec<_>>() {
                self.with_connection(id, |peer, hub| peer.yield_id(hub, member, rival));
            }
        }
    }

    fn answered(&mut self, pending: Pending, reply: Reply) {
        match (pending, reply) {
            (Pending::Open { peer }, reply) => self.with_connection(peer, |peer, hub| peer.claimed(hub, &reply)),
            (Pending::Attach { peer, link }, reply) => {
                self.with_connection(peer, |peer, hub| peer.told(hub, link, reply))
            }
            (Pending::Detach { peer, link, closed, .. }, Reply::Denied(denial)) => {
                self.done(Pending::Detach { peer, link, closed, error: Some(Box::new(denial_error(denial))) })
            }
            (pending, _) => self.done(pending),
        }
    }
}
