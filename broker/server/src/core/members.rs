//! Joins the members' logic to the engine and to the connections that wait for it.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::mpsc::UnboundedSender;
use weir_engine::Notice;
use weir_member::{Event, Frame, Holder, Introduction, LinkId, Question, Reply};

use super::{Core, Holding, Hub, Pending};
use crate::peer::denial_error;

static LINKS_MADE: AtomicU64 = AtomicU64::new(0);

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

    pub(crate) fn link_member(
        &mut self,
        other: Introduction,
        socket: UnboundedSender<Vec<Frame>>,
    ) -> Result<LinkId, String> {
        self.members.connect(&mut self.engine, other, LINKS_MADE.fetch_add(1, Ordering::Relaxed), socket)
    }

    /// A link has ended, or with none, an attempt to make one has failed.
    pub(crate) fn lose_member(&mut self, member: u32, link: Option<LinkId>, fault: String) {
        self.members.handle_fault(&mut self.engine, member, link, fault, self.now_ms);
    }

    pub(crate) fn hear_member(&mut self, link: LinkId, frames: Vec<Frame>) -> bool {
        let in_use = |namespace: &str, id: &str, sole: bool| {
            // A silent holder is ended when the other member announces its rival.
            let holding = self.containers.holding(namespace, id, sole, self.now_ms, self.now_ms);
            matches!(holding, Holding::InUse | Holding::Unheard)
        };
        self.members.handle_frames(&mut self.engine, (link, self.now_ms), frames, &in_use)
    }
}

impl Core {
    pub(super) fn handle_member_events(&mut self) {
        while let Some(event) = self.hub.members.poll_event() {
            match event {
                Event::Answered(ticket, reply) => {
                    self.hub.redeem(ticket).into_iter().zip([reply]).for_each(|(it, reply)| self.answered(it, reply))
                }
                Event::Unseated(mirror, denial) => {
                    if let Some(&(peer, link)) = self.hub.mirrors.get(&mirror) {
                        self.with_peer(peer, |peer, hub| peer.unseat(hub, link, denial));
                    }
                }
                Event::Toured(tour) => {
                    if let Some(&(peer, link)) = self.hub.tours.get(&tour) {
                        self.with_peer(peer, |peer, _| peer.chunks_read(link));
                    }
                }
                Event::Held(member, holder) => {
                    self.hub.sightings.record(member, &holder.namespace, &holder.container);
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
                    self.record(Notice { resource: None, warning, reason, message });
                }
            }
        }
    }

    fn announce_holders(&mut self, member: u32) {
        let now_ms = self.hub.now_ms;
        for holder in self.peers.values().filter_map(|peer| peer.holder(now_ms)) {
            self.hub.members.announce(&holder, Some(member));
        }
    }

    /// Members that could not ask each other may both have given out an id.
    fn end_older_holders(&mut self, member: u32, rival: &Holder) {
        let holding = self.hub.containers.holding(&rival.namespace, &rival.container, rival.sole, 0, self.hub.now_ms);
        if !matches!(holding, Holding::Free) {
            let same = self.peers.iter().filter(|(_, peer)| *peer.container == rival.container);
            for id in same.map(|(id, _)| *id).collect::<Vec<_>>() {
                self.with_peer(id, |peer, hub| peer.yield_id(hub, member, rival));
            }
        }
    }

    fn answered(&mut self, pending: Pending, reply: Reply) {
        match (pending, reply) {
            (Pending::Open { peer }, reply) => self.with_peer(peer, |peer, hub| peer.claimed(hub, &reply)),
            (Pending::Attach { peer, link }, reply) => self.with_peer(peer, |peer, hub| peer.told(hub, link, reply)),
            (Pending::Detach { peer, link, closed, .. }, Reply::Denied(denial)) => {
                self.done(Pending::Detach { peer, link, closed, error: Some(Box::new(denial_error(denial))) })
            }
            (pending, _) => self.done(pending),
        }
    }
}
