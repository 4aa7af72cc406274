//! A connection's links, and how they end.

use rustc_hash::FxHashSet;
use weir_amqp::connection::{LinkId, Part, SessionId};
use weir_amqp::frame::Attach;
use weir_amqp::{Error, condition};
use weir_config::Action;
use weir_engine::{Abort, DestinationId, Place, SubscriptionKey};
use weir_member::Question;

use super::Peer;
use super::coordinator::Coordinator;
use super::ending::Ending;
use super::inlet::Inlet;
use super::members::Errand;
use super::outlet::Outlet;
use super::source::{Lookup, subscribe_error};
use crate::frontend::{Hub, Pending, Seat};

/// How long outcomes are awaited from a client, other than Qpid JMS, that has detached a consumer.
const LATE_OUTCOMES_MS: u64 = 250;

pub(super) struct Link {
    pub session: SessionId,
    /// The temporary destination that it made, and that ends with it.
    pub temporary: Option<DestinationId>,
    pub seat: Option<Seat>,
    /// The durable subscription that a closing detach ends.
    pub durable: Option<Box<SubscriptionKey>>,
    pub errand: Option<Box<Errand>>,
    pub role: Role,
}

pub(super) enum Role {
    /// It waits for the log before it can be answered.
    Attaching(Box<Attach>),
    Inlet(Box<Inlet>),
    Outlet(Box<Outlet>),
    Coordinator(Coordinator),
    /// It has named a durable subscription, to end it or to go on receiving from it.
    Lookup(Box<Lookup>),
}

/// The links that have a pacer, credit to take back or outcomes to stop waiting for, and when the first is due.
pub(super) struct Alarms {
    links: FxHashSet<LinkId>,
    pub next_ms: u64,
}

impl Default for Alarms {
    fn default() -> Self {
        Self { links: FxHashSet::default(), next_ms: u64::MAX }
    }
}

impl Alarms {
    pub(super) fn set(&mut self, link: LinkId, time_ms: u64) {
        if time_ms < u64::MAX {
            self.links.insert(link);
            self.next_ms = self.next_ms.min(time_ms);
        }
    }
}

impl Peer {
    pub(super) fn receive(&mut self, hub: &mut Hub, part: Part<'_>) {
        // A link that has lost its seat is about to be closed, and its successor must not miss anything that it stores.
        let is_seated = |link: &&Link| link.seat.is_none_or(|seat| hub.seats.get(&seat) == Some(&(self.id, part.link)));
        match self.links.get(&part.link).filter(is_seated).map(|link| &link.role) {
            Some(Role::Inlet(_)) => self.take_in(hub, part),
            Some(Role::Coordinator(_)) => self.coordinate(hub, &part),
            _ => {}
        }
    }

    /// The client detached. It is answered once what it did through the link has been applied.
    pub(super) fn detach(&mut self, hub: &mut Hub, id: LinkId, closed: bool, ending: Ending) {
        let durable = self.links.get_mut(&id).and_then(|link| link.durable.take()).filter(|_| closed);
        let errand = self.links.get_mut(&id).and_then(|link| link.errand.take());
        errand.iter().for_each(|errand| errand.leave(hub));
        let until_ms = if self.is_jms { u64::MAX } else { hub.now_ms + LATE_OUTCOMES_MS };
        match self.links.get_mut(&id) {
            Some(Link { role: Role::Outlet(outlet), temporary: None, seat: None, .. })
                if ending == Ending::Clean && durable.is_none() && outlet.awaits_outcomes(hub, closed) =>
            {
                outlet.stop(hub, until_ms);
                self.alarms.set(id, until_ms);
            }
            _ => self.drop_link(hub, id, ending),
        }
        self.deferred_links += 1;
        if errand.is_some() {
            let question = durable.map_or(Question::Flush, |key| Question::Unsubscribe(*key));
            return hub.ask(Pending::Detach { peer: self.id, link: id, closed, error: None }, question);
        }
        let error = durable
            .as_ref()
            .and_then(|key| hub.engine.unsubscribe(key).err())
            .map(|error| Box::new(subscribe_error(error)));
        hub.barrier(Pending::Detach { peer: self.id, link: id, closed, error }, durable.is_some());
    }

    /// Closes a link for a reason of the broker's.
    pub(crate) fn expel_link(&mut self, hub: &mut Hub, id: LinkId, error: Error) {
        let detached = matches!(self.links.get(&id), Some(Link { role: Role::Outlet(outlet), .. }) if outlet.stopped_until_ms.is_some());
        if self.links.contains_key(&id) && !detached {
            self.amqp.detach(id, true, Some(error));
        }
        // Work for a transaction may be on its way to this link, and a commit without that would be partial.
        let carries_work = |link: &&Link| match &link.role {
            Role::Inlet(inlet) => inlet.place.as_ref().is_none_or(|place| !place.temporary),
            Role::Outlet(outlet) => !detached && hub.engine.unsettled_count(outlet.consumer) > 0,
            _ => false,
        };
        if let Some(session) = self.links.get(&id).filter(carries_work).map(|link| link.session) {
            let in_session =
                |coordinator: &LinkId| self.links.get(coordinator).is_some_and(|link| link.session == session);
            // Some clients keep their coordinator in a session of its own.
            let has_own = self.transactions.values().any(in_session) || self.is_jms;
            for (transaction, _) in
                self.transactions.iter().filter(|(_, coordinator)| !has_own || in_session(coordinator))
            {
                hub.engine.abort(*transaction, Abort::LinkClosed);
            }
        }
        self.drop_link(hub, id, Ending::Expelled);
    }

    /// Of one session, or of all.
    pub(super) fn drop_links(&mut self, hub: &mut Hub, session: Option<SessionId>, ending: Ending) {
        let mut doomed = match session {
            Some(session) => self.session_links.remove(&session).into_iter().flatten().collect(),
            None => self.links_where(|_| true),
        };
        // A consumer has to know whether its transaction was open, so coordinators go last.
        doomed.sort_by_key(|id| matches!(self.links.get(id), Some(Link { role: Role::Coordinator(_), .. })));
        for id in doomed {
            self.drop_link(hub, id, ending);
        }
    }

    pub(super) fn drop_link(&mut self, hub: &mut Hub, id: LinkId, ending: Ending) {
        let Some(link) = self.links.remove(&id) else { return };
        if let Some(of_session) = self.session_links.get_mut(&link.session) {
            of_session.remove(&id);
        }
        match link.role {
            Role::Inlet(inlet) => {
                self.inlets -= 1;
                self.posting.remove(&id);
                inlet.end(hub, (self.id, id), ending, &mut self.amqp);
            }
            Role::Outlet(outlet) => {
                self.stale.remove(&id);
                let is_transacting = outlet.last_transaction.is_some_and(|id| self.has_transaction(id));
                if outlet.end(hub, ending, self.is_jms, is_transacting) && self.sessions.contains(&link.session) {
                    self.amqp.forget_unsettled(link.session, id);
                }
            }
            Role::Coordinator(coordinator) => self.end_coordinator(hub, id, &coordinator, ending),
            Role::Attaching(_) | Role::Lookup(_) => {}
        }
        link.errand.inspect(|errand| errand.leave(hub));
        link.seat.inspect(|seat| hub.leave_seat(*seat, (self.id, id)));
        if let Some(temporary) = link.temporary {
            hub.temporaries.remove(&temporary);
            hub.engine.destroy(temporary);
        }
    }

    /// Looks at the links that have alarms. It stops waiting for the outcomes of those whose time is up by `until_ms`.
    pub(super) fn tick_links(&mut self, hub: &mut Hub, until_ms: u64) {
        for id in std::mem::take(&mut self.alarms).links {
            match self.links.get(&id).map(|link| &link.role) {
                Some(Role::Outlet(outlet)) => match outlet.stopped_until_ms {
                    Some(due_ms) if due_ms > until_ms => self.alarms.set(id, due_ms),
                    _ => self.drop_link(hub, id, Ending::Clean),
                },
                _ => self.pace(hub, id),
            }
        }
    }

    /// Closes the links that the configuration no longer allows.
    pub(super) fn review_links(&mut self, hub: &mut Hub) {
        for id in self.links_where(|_| true) {
            let used = match self.links.get(&id).map(|link| &link.role) {
                Some(Role::Inlet(inlet)) => inlet.place.as_ref().map(|place| (place.id, Action::Send)),
                Some(Role::Outlet(outlet)) => Some((outlet.destination, outlet.action())),
                _ => None,
            };
            let Some((destination, action)) = used else { continue };
            let place = hub.engine.place(destination).ok_or_else(deleted_error);
            match place.and_then(|place| self.authorize(hub, &place, action).map(|()| place)) {
                Ok(place) => {
                    if let Some(Link { role: Role::Inlet(inlet), .. }) = self.links.get_mut(&id) {
                        inlet.place = inlet.place.take().filter(|old| old.stand_in).or(Some(place));
                    }
                }
                Err(error) => self.expel_link(hub, id, error),
            }
        }
        self.pace_producers(hub);
    }

    /// The destination at an address, if the client can see it.
    pub(super) fn find(&self, hub: &Hub, address: &str) -> Result<Place, Error> {
        find_visible(hub, self.namespace(), address)
            .ok_or_else(|| Error::new(condition::NOT_FOUND, format!("no queue or topic has the address {address:?}")))
    }

    /// Anyone who knows a temporary destination's address may send to it, and only its connection may read it.
    pub(super) fn authorize(&self, hub: &Hub, place: &Place, action: Action) -> Result<(), Error> {
        let (address, broker) = (&place.settings.address, &hub.engine.configuration().broker);
        let description = match (&self.principal, place.temporary) {
            (_, true) if action == Action::Send || hub.temporaries.get(&place.id) == Some(&self.id) => return Ok(()),
            (Some(principal), false) if principal.may(broker, action, &place.settings) => return Ok(()),
            (Some(principal), false) => {
                format!("user {:?} lacks the permission {action:?} on {address:?}", principal.name())
            }
            _ => format!("only the connection that made {address:?} may receive from it"),
        };
        Err(Error::new(condition::UNAUTHORIZED_ACCESS, description))
    }

    /// The destinations that its producers are attached to.
    pub(crate) fn producer_targets(&self) -> impl Iterator<Item = DestinationId> {
        self.links.values().filter_map(|link| {
            if let Role::Inlet(inlet) = &link.role { inlet.place.as_ref().map(|place| place.id) } else { None }
        })
    }

    /// In the order in which they were attached.
    pub(super) fn links_where(&self, wanted: impl Fn(&Link) -> bool) -> Vec<LinkId> {
        let mut ids: Vec<LinkId> = self.links.iter().filter(|(_, link)| wanted(link)).map(|(id, _)| *id).collect();
        ids.sort_unstable();
        ids
    }
}

/// The destination at an address, if a client of this namespace can see it.
pub(super) fn find_visible(hub: &Hub, namespace: &str, address: &str) -> Option<Place> {
    let broker = &hub.engine.configuration().broker;
    let is_visible = |place: &Place| place.temporary || broker.reaches(namespace, &place.settings.id.namespace);
    hub.engine.find_for_client(address).filter(is_visible)
}

pub(crate) fn deleted_error() -> Error {
    Error::new(condition::RESOURCE_DELETED, "the destination has been deleted")
}

pub(crate) fn displaced_error() -> Error {
    Error::new(condition::LINK_STOLEN, "another connection has taken this subscription over")
}
