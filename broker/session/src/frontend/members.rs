//! Joins the other members to the connections that wait for them.

use weir_amqp::{Error, condition};
use weir_engine::{CursorId, Engine, Notice};
use weir_member::{ClientIdHolder, Denial, Event, Frame, LinkId, Members, Reply};

use super::Frontend;
use crate::admission::Availability;
use crate::errors::denial_error;
use crate::links::Links;
use crate::pending::{BranchReply, Pending};
use crate::requests::answer_member;
use crate::security::Principal;

impl Frontend {
    pub fn members(&self) -> &Members {
        &self.shared.backend.members
    }

    /// For the caller's dealings with other members, whose methods need the engine too.
    pub fn members_and_engine(&mut self) -> (&mut Members, &mut Engine) {
        (&mut self.shared.backend.members, &mut self.shared.backend.engine)
    }

    /// Returns whether the link to that member is still wanted.
    pub fn handle_member_frames(&mut self, link: LinkId, frames: Vec<Frame>) -> bool {
        let (backend, client_ids) = (&mut self.shared.backend, &self.shared.admission.client_ids);
        let now_ms = backend.now_ms();
        // An abandoned id counts as free. Its holder is closed when the other member announces the new one.
        let is_in_use = |namespace: &str, id: &str, is_sole: bool| {
            let availability = client_ids.availability(namespace, id, is_sole, now_ms, now_ms);
            matches!(availability, Availability::InUse | Availability::Undecided)
        };
        backend.members.handle_frames(&mut backend.engine, (link, now_ms), frames, &is_in_use)
    }

    /// Stops at an event that an administrator should hear of, and returns that.
    pub(super) fn route_member_events(&mut self) -> Option<Notice> {
        while let Some(event) = self.shared.backend.members.poll_event() {
            match event {
                Event::Answered(ticket, reply) => {
                    if let Some(pending) = self.shared.backend.redeem(ticket) {
                        self.handle_member_reply(pending, reply);
                    }
                }
                Event::BranchAnswered(ticket, answer) => {
                    if let Some(Pending::Branch(reply)) = self.shared.backend.redeem(ticket) {
                        self.send_branch_reply(BranchReply { answer, ..*reply });
                    }
                }
                Event::BranchAsked(asker, login, request) => {
                    let principal = match login {
                        Some(login) => self.user(&login).map(Principal::User),
                        None if self.shared.backend.settings().allow_anonymous => Some(Principal::Anonymous),
                        None => None,
                    };
                    answer_member(&mut self.shared.backend, principal.as_ref(), asker, request);
                }
                Event::SubscriberDetached(mirror, denial) => self.handle_subscription_lost(mirror, denial),
                Event::BrowseReady(remote_browse) => {
                    if let Some(link) = self.shared.registry.consumers.link_of_remote_browse(remote_browse) {
                        self.with_link(link, |links, _, id| links.handle_chunk_read(id));
                    }
                }
                Event::ClientIdHeld(member, holder) => {
                    self.record_remote_client_id(member, &holder.namespace, &holder.container);
                    self.close_older_holders(member, &holder);
                }
                Event::LinkChanged(member, None) => {
                    self.announce_holders(member);
                    let message = format!("member {member} is connected");
                    return Some(Notice { resource: None, warning: false, reason: "MemberReached", message });
                }
                Event::LinkChanged(member, Some(fault)) => {
                    self.shared.backend.remote_client_ids.count_loss(member);
                    let message = format!("the link to member {member} has ended: {fault}");
                    return Some(Notice { resource: None, warning: true, reason: "MemberLost", message });
                }
            }
        }
        None
    }

    fn handle_member_reply(&mut self, pending: Pending, reply: Reply) {
        match (pending, reply) {
            (Pending::Open { connection }, reply) => {
                self.with_connection(connection, |connection, shared| connection.handle_claim_reply(shared, &reply));
            }
            (Pending::Attach { link }, reply) => {
                self.with_link(link, |links, cx, id| links.handle_member_reply(cx, id, reply))
            }
            (Pending::Detach { link, closed, .. }, Reply::Denied(denial)) => {
                self.complete(Pending::Detach { link, closed, error: Some(Box::new(denial_error(denial))) });
            }
            (pending, _) => self.complete(pending),
        }
    }

    fn handle_subscription_lost(&mut self, mirror: CursorId, denial: Denial) {
        let Some(link) = self.shared.registry.link_of_mirror(mirror) else { return };
        if denial == Denial::HomeUnreachable {
            // A client's failover restores its consumers only after the loss of its whole connection.
            let description = "the home member, which keeps this connection's subscriptions, was lost; connect again";
            let error = Error::new(condition::CONNECTION_FORCED, description);
            self.with_connection(link.connection, |connection, shared| connection.expel(shared, &error));
        } else {
            self.with_link(link, Links::handle_subscription_lost);
        }
    }

    pub(crate) fn record_remote_client_id(&mut self, member: u32, namespace: &str, id: &str) {
        self.shared.backend.remote_client_ids.record(member, namespace, id);
    }

    /// Tells a member that has just come within reach of every client id that is held here.
    fn announce_holders(&mut self, member: u32) {
        let now_ms = self.now_ms();
        for holder in self.connections.iter().filter_map(|connection| connection.holder(now_ms)) {
            self.shared.backend.members.announce(&holder, Some(member));
        }
    }

    /// Two members that could not ask each other may both have given out an id.
    fn close_older_holders(&mut self, member: u32, other: &ClientIdHolder) {
        let client_ids = &self.shared.admission.client_ids;
        let availability = client_ids.availability(&other.namespace, &other.container, other.sole, 0, self.now_ms());
        if matches!(availability, Availability::Free) {
            return;
        }
        let clients = self.connections.iter().map(|connection| connection.client());
        let ids: Vec<_> =
            clients.filter(|client| *client.id == other.container).map(|client| client.connection).collect();
        for id in ids {
            self.with_connection(id, |connection, shared| connection.handle_duplicate_id(shared, member, other));
        }
    }
}
