//! What a connection needs from other members: its client id from all, and its subscriptions from the home member.

use weir_amqp::codec::Encoded;
use weir_amqp::connection::LinkId;
use weir_amqp::frame::Attach;
use weir_amqp::{Error, condition};
use weir_engine::{CursorId, Place, Subscription, SubscriptionKey};
use weir_member::{Denial, Holder, Question, Reply};

use super::container::container_error;
use super::link::{Link, Role};
use super::source::subscribe_error;
use super::{Peer, Stage, deleted_error, displaced_error};
use crate::frontend::{Hub, Pending};
use crate::security::Principal;

/// A link's dealings with another member, which is mostly the home member.
#[derive(Default)]
pub(super) struct Errand {
    mirror: Option<CursorId>,
    reply: Option<Reply>,
}

impl Errand {
    pub(super) fn is_waiting(&self) -> bool {
        self.reply.is_none()
    }

    /// The link takes no more from its subscription.
    pub(super) fn leave(&self, hub: &mut Hub) {
        if let Some(mirror) = self.mirror {
            hub.mirrors.remove(&mirror);
            hub.members.leave(mirror);
        }
    }
}

impl Peer {
    /// Clients with failover take this error as a reason to try again, which may bring them to another member.
    pub(super) fn check_serving(&self, hub: &Hub) -> Result<(), Error> {
        let why = match hub.members.is_leaving() {
            true => "this member is leaving the broker; connect again",
            false if self.is_client() && !hub.is_configured() => "this broker has no configuration yet; connect again",
            false => return Ok(()),
        };
        Err(Error::new(condition::CONNECTION_FORCED, why))
    }

    /// The connection holds its id here already, so of two that claim one at once on two members, never both get it.
    pub(super) fn claim_elsewhere(&mut self, hub: &mut Hub) {
        let (namespace, container, sole) = (self.namespace().into(), self.container.to_string(), self.is_sole);
        self.is_claiming = true;
        self.enter(Stage::Queued, u64::MAX);
        hub.ask(Pending::Open { peer: self.id }, Question::Claim { namespace, container, sole });
    }

    pub(crate) fn claimed(&mut self, hub: &mut Hub, reply: &Reply) {
        self.is_claiming = false;
        match reply {
            _ if self.stage != Stage::Queued => {}
            Reply::Denied(_) => self.refuse_container(hub),
            _ => self.grant_id(hub),
        }
    }

    pub(super) fn grant_id(&mut self, hub: &mut Hub) {
        self.granted_ms = Some(hub.now_ms);
        // A member may have been too slow to answer, or have come within reach since it was asked.
        self.holder(hub.now_ms).inspect(|holder| hub.members.announce(holder, None));
        self.join_pool(hub);
    }

    /// `None` unless it is a client that has been given its id.
    pub(crate) fn holder(&self, now_ms: u64) -> Option<Holder> {
        let namespace = self.container_namespace.clone().filter(|_| self.is_client())?;
        let age_ms = now_ms.saturating_sub(self.granted_ms?);
        Some(Holder { namespace, container: self.container.to_string(), sole: self.is_sole, age_ms })
    }

    /// Of two that cannot share an id, the older goes: it is most often what a client left behind when it failed over.
    pub(crate) fn yield_id(&mut self, hub: &mut Hub, member: u32, rival: &Holder) {
        let yields = |own: Holder| own.namespace == rival.namespace && own.age_ms >= rival.age_ms;
        if self.holder(hub.now_ms).is_some_and(yields) {
            let why = format!("client id {:?} is in use by a newer connection, on member {member}", self.container);
            self.dismiss(hub, &Error::new(condition::CONNECTION_FORCED, why));
        }
    }

    /// The mirror of a subscription at the home member, or `None` until that has answered.
    pub(super) fn join(
        &mut self,
        hub: &mut Hub,
        id: LinkId,
        topic: &Place,
        subscription: Subscription,
    ) -> Result<Option<CursorId>, Error> {
        let login = self.login_name();
        let Some(link) = self.links.get_mut(&id) else { return Ok(None) };
        match link.errand.as_deref() {
            Some(Errand { reply: Some(Reply::Denied(denial)), .. }) => Err(denial_error(*denial)),
            Some(Errand { mirror, reply }) => Ok(mirror.filter(|_| reply.is_some())),
            None => {
                let ticket = hub.ticket(Pending::Attach { peer: self.id, link: id });
                let mirror = hub.members.join(&mut hub.engine, (ticket, hub.now_ms), topic, subscription, login);
                hub.mirrors.insert(mirror, (self.id, id));
                (link.errand, self.has_joined) = (Some(Box::new(Errand { mirror: Some(mirror), reply: None })), true);
                Ok(None)
            }
        }
    }

    /// A durable subscription at the home member with its topic's address, or `None` until that has answered.
    pub(super) fn look_up_at_home(
        &mut self,
        hub: &mut Hub,
        id: LinkId,
        keys: Vec<SubscriptionKey>,
    ) -> Result<Option<(Subscription, String)>, Error> {
        let login = self.login_name();
        let Some(link) = self.links.get_mut(&id) else { return Ok(None) };
        match link.errand.as_ref().and_then(|errand| errand.reply.clone()) {
            Some(Reply::Found(subscription, address)) => Ok(Some((subscription, address))),
            Some(Reply::Denied(denial)) => Err(denial_error(denial)),
            _ => {
                link.errand = Some(Box::default());
                hub.ask(Pending::Attach { peer: self.id, link: id }, Question::LookUp { keys, login });
                Ok(None)
            }
        }
    }

    /// Fetches a producer's note from the member that its client came from. Returns false until that has answered.
    pub(super) fn recall_note(&mut self, hub: &mut Hub, id: LinkId, note_key: u128) -> bool {
        let Some(link) = self.links.get_mut(&id) else { return true };
        if link.errand.is_some() {
            return link.errand.take_if(|errand| !errand.is_waiting()).is_some();
        }
        let Some(sighting) = self.sighting.filter(|_| !self.has_sent) else { return true };
        link.errand = Some(Box::default());
        let ticket = hub.ticket(Pending::Attach { peer: self.id, link: id });
        hub.members.recall_link(ticket, sighting.member, note_key, hub.now_ms);
        false
    }

    /// Another member has answered for a link that is attaching.
    pub(crate) fn told(&mut self, hub: &mut Hub, id: LinkId, reply: Reply) {
        if let Some(errand) = self.links.get_mut(&id).and_then(|link| link.errand.as_mut()) {
            errand.reply = Some(reply);
            self.continue_attach(hub, id);
        }
    }

    pub(crate) fn unseat(&mut self, hub: &mut Hub, id: LinkId, denial: Denial) {
        if denial == Denial::HomeUnreachable {
            // Failover restores a client's consumers only after the loss of its whole connection.
            let description = "the home member, which keeps this connection's subscriptions, was lost; connect again";
            self.expel(hub, &Error::new(condition::CONNECTION_FORCED, description));
        } else if self.is_durable_subscriber(hub, id) {
            self.expel_link(hub, id, displaced_error());
        } else {
            self.expel_link(hub, id, deleted_error());
        }
    }

    /// Whether the link receives from a durable subscription to a topic that is in service.
    fn is_durable_subscriber(&self, hub: &Hub, id: LinkId) -> bool {
        match self.links.get(&id) {
            Some(Link { role: Role::Outlet(outlet), durable: Some(_), .. }) => {
                hub.engine.place(outlet.destination).is_some()
            }
            _ => false,
        }
    }

    fn login_name(&self) -> Option<String> {
        if let Some(Principal::User(user)) = &self.principal { Some(user.login.clone()) } else { None }
    }
}

/// What a bridge has sent or taken is recorded in one store, so it must always come back to the same member.
pub(super) fn is_misplaced_bridge(hub: &Hub, attach: &Attach) -> bool {
    let marks = ["weir:stream", "weir:deduplicate", "weir:bridge"];
    hub.engine.is_away() && marks.iter().any(|key| attach.properties.get(key).is_some())
}

pub(crate) fn denial_error(denial: Denial) -> Error {
    match denial {
        Denial::Subscribe(error) => subscribe_error(error),
        Denial::ClientIdInUse => container_error("the client id is in use".into()),
        Denial::Unauthorized => Error::new(
            condition::UNAUTHORIZED_ACCESS,
            "the user lacks the permission Receive on the subscription's topic",
        ),
        Denial::NoTopic => Error::new(condition::NOT_FOUND, "the home member does not have this topic in service"),
        Denial::HomeUnreachable => {
            Error::new(condition::PRECONDITION_FAILED, "the home member, which keeps subscriptions, cannot be reached")
                .with("retryable", Encoded::bool(true))
        }
    }
}
