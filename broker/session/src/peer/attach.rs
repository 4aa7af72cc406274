//! Answering an attach, and making the links that send to the broker.

use weir_amqp::codec::{Encoded, Item};
use weir_amqp::connection::{LinkId, SessionId};
use weir_amqp::frame::{self, Attach, Target};
use weir_amqp::{Error, condition};
use weir_config::{Action, DestinationKind};
use weir_engine::{DEDUPLICATED_STREAMS_MAX, DestinationId, NUMBERED_STREAMS_MAX, Place, StreamClaim};

use super::Peer;
use super::ending::Ending;
use super::failover::Replay;
use super::inlet::{Inlet, Ordering};
use super::link::{Link, Role};
use super::members::is_misplaced_bridge;
use super::opening::{NAME_BYTES_MAX, limit_error};
use super::terminus::target_in_force;
use crate::frontend::{Hub, Pending, Seat};
use crate::security::{Principal, digest, random_name};

/// For the whole broker.
const TEMPORARIES_MAX: usize = 50_000;

/// An attach that can be answered, or `None` for one that has to wait for what it has proposed.
pub(super) type Attached = Result<Option<(Attach, Role)>, Error>;

impl Peer {
    pub(super) fn attach(&mut self, hub: &mut Hub, session: SessionId, id: LinkId, attach: Box<Attach>) {
        if let Some(error) =
            self.surplus_sessions.contains(&session).then(|| self.count_session(session).err()).flatten()
        {
            return self.amqp.refuse(id, error);
        }
        if attach.role == frame::Role::Receiver {
            // What the client's last consumer left must be back before its next one starts.
            self.tick_links(hub, u64::MAX);
        }
        let role = Role::Attaching(attach);
        self.links.insert(id, Link { session, temporary: None, seat: None, durable: None, errand: None, role });
        self.session_links.entry(session).or_default().insert(id);
        if self.deferred_links > 0 { self.defer_attach(hub, id, false) } else { self.continue_attach(hub, id) }
    }

    fn defer_attach(&mut self, hub: &mut Hub, id: LinkId, sync: bool) {
        self.deferred_links += 1;
        hub.barrier(Pending::Attach { peer: self.id, link: id }, sync);
    }

    pub(crate) fn continue_attach(&mut self, hub: &mut Hub, id: LinkId) {
        let Some(Link { role: Role::Attaching(attach), .. }) = self.links.get(&id) else { return };
        let attach = attach.clone();
        let attached = match attach.role {
            _ if attach.name.len() > NAME_BYTES_MAX => {
                Err(Error::new(condition::INVALID_FIELD, format!("a link name may have {NAME_BYTES_MAX} bytes")))
            }
            _ if attach.incomplete_unsettled => Err(Error::new(
                condition::NOT_IMPLEMENTED,
                "unsettled deliveries cannot be resumed; attach without an unsettled map",
            )),
            _ if is_misplaced_bridge(hub, &attach) => Err(Error::new(
                condition::NOT_ALLOWED,
                "only the home member, member 0, serves bridges; connect to that one, or connect again",
            )),
            frame::Role::Sender => self.attach_sender(hub, id, &attach),
            frame::Role::Receiver => self.attach_receiver(hub, id, &attach),
        };
        let Some(link) = self.links.get_mut(&id) else { return };
        match attached {
            Ok(None) if link.errand.as_ref().is_some_and(|errand| errand.is_waiting()) => {}
            Ok(None) => {
                let sync = link.seat.is_some();
                self.defer_attach(hub, id, sync);
            }
            Ok(Some((answer, role))) => {
                link.role = role;
                self.inlets += usize::from(matches!(link.role, Role::Inlet(_)));
                if let Err(error) = self.amqp.accept(id, answer) {
                    return self.expel_link(hub, id, error);
                }
                match link.role {
                    Role::Inlet(_) => self.pace(hub, id),
                    Role::Coordinator(_) => self.renew_coordinator_credit(id),
                    _ => self.flow(hub, id),
                }
            }
            Err(error) => {
                self.amqp.refuse(id, error);
                self.drop_link(hub, id, Ending::Expelled);
            }
        }
    }

    fn attach_sender(&mut self, hub: &mut Hub, id: LinkId, attach: &Attach) -> Attached {
        let target =
            attach.target.as_ref().ok_or_else(|| Error::new(condition::INVALID_FIELD, "a sender needs a target"))?;
        let mut answer = attach.answer();
        if target.coordinator {
            let capabilities = ["amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn"]
                .map(String::from)
                .into();
            answer.target = Some(Target { capabilities, ..target.clone() });
            return Ok(Some((answer, Role::Coordinator(self.new_coordinator(hub, id, attach)))));
        }
        let replay = self.note_key(attach).filter(|_| !target.dynamic).map(Replay::new);
        if let Some(replay) = &replay
            && !self.recall_note(hub, id, replay.link)
        {
            return Ok(None);
        }
        let address = target.address.as_deref().filter(|address| !address.is_empty());
        if address.is_none() && !target.dynamic {
            answer.target = Some(target_in_force(target, None));
            return Ok(Some((answer, Role::Inlet(Box::new(Inlet::new(attach, None, None, replay))))));
        }
        let Some(place) = self.resolve(hub, id, address, target.dynamic, &target.capabilities)? else {
            return Ok(None);
        };
        self.authorize(hub, &place, Action::Send)?;
        answer.target = Some(target_in_force(target, Some(&place)));
        if self.is_weir {
            let may_impersonate =
                self.principal.as_ref().is_some_and(|it| it.is_allowed(Action::Impersonate, &place.settings.address));
            answer.properties.set("weir:may-impersonate", Encoded::bool(may_impersonate));
        }
        let key = |name| attach.properties.get(name).and_then(Item::text).map(|key| digest(key.as_bytes()));
        let (numbered, deduplicated) = (key("weir:stream"), key("weir:deduplicate"));
        let ordering = match numbered.or(deduplicated) {
            None => (attach.properties.get("weir:in-order") == Some(Item::Bool(true))).then(Ordering::default),
            Some(stream) => {
                // What the stream's last link sent must be on the disk before this one is told how far it got.
                if !self.sit(hub, id, Seat::Target(place.id, stream)) {
                    return Ok(None);
                }
                let claim = self.claim_stream(hub, place.id, stream, numbered.is_some())?;
                let arrivals = hub.engine.arrivals(place.id, stream);
                answer.properties.set("weir:target", Encoded::string(&format!("{}/{}", hub.store_id, place.id.0)));
                answer.properties.set("weir:arrived", Encoded::long(arrivals.last_number as i64));
                Some(Ordering::resume(stream, arrivals, numbered.is_some(), claim))
            }
        };
        Ok(Some((answer, Role::Inlet(Box::new(Inlet::new(attach, Some(place), ordering, replay))))))
    }

    /// Counts a stream toward its user's limit. This broker's own bridges have none, since people declare them.
    fn claim_stream(
        &self,
        hub: &mut Hub,
        destination: DestinationId,
        stream: u128,
        numbered: bool,
    ) -> Result<Option<StreamClaim>, Error> {
        let Some(name) = self.principal.as_ref().filter(|_| self.is_client()).map(Principal::name) else {
            return Ok(None);
        };
        let claim = StreamClaim { user: digest(name.as_bytes()), numbered, destination, stream };
        if hub.engine.claim_stream(claim, |it| hub.seats.contains_key(&Seat::Target(it.destination, it.stream))) {
            return Ok(Some(claim));
        }
        let (maximum, property) = if numbered {
            (NUMBERED_STREAMS_MAX, "weir:stream")
        } else {
            (DEDUPLICATED_STREAMS_MAX, "weir:deduplicate")
        };
        Err(limit_error("streams", format!("user {name:?} may have {maximum} different {property} keys in use")))
    }

    /// Claims a seat. Returns false the first time, when the link has to wait for any other to leave it.
    pub(super) fn sit(&mut self, hub: &mut Hub, id: LinkId, seat: Seat) -> bool {
        let Some(link) = self.links.get_mut(&id) else { return false };
        let seated = link.seat.replace(seat) == Some(seat);
        hub.take_seat(seat, (self.id, id)) && seated
    }

    /// The destination that a terminus names or asks for, or `None` while that is being made.
    pub(super) fn resolve(
        &mut self,
        hub: &mut Hub,
        id: LinkId,
        address: Option<&str>,
        dynamic: bool,
        capabilities: &[String],
    ) -> Result<Option<Place>, Error> {
        let asked = capabilities.iter().find_map(|capability| match capability.as_str() {
            "queue" | "temporary-queue" => Some(DestinationKind::Queue),
            "topic" | "temporary-topic" => Some(DestinationKind::Topic),
            _ => None,
        });
        if !dynamic {
            let place = self.find(hub, address.unwrap_or_default())?;
            return check_kind(&place, asked).map(|()| Some(place));
        }
        if let Some(temporary) = self.links.get(&id).and_then(|link| link.temporary) {
            return Ok(hub.engine.place(temporary));
        }
        if hub.temporaries.len() >= TEMPORARIES_MAX {
            return Err(limit_error(
                "temporaryDestinations",
                format!("a broker may have {TEMPORARIES_MAX} temporary destinations"),
            ));
        }
        let (temporary, _) = hub.engine.create_temporary(asked.unwrap_or_default(), self.namespace(), &random_name());
        hub.temporaries.insert(temporary, self.id);
        self.links.entry(id).and_modify(|link| link.temporary = Some(temporary));
        Ok(None)
    }
}

/// A temporary address is never mistyped, but a client that was only told the address may have to guess its kind.
pub(super) fn check_kind(place: &Place, asked: Option<DestinationKind>) -> Result<(), Error> {
    let (address, kind) = (&place.settings.address, place.settings.kind);
    match asked.filter(|asked| *asked != kind && !place.temporary && !place.stand_in) {
        Some(asked) => Err(Error::new(condition::NOT_FOUND, format!("{address:?} is a {kind:?}, not a {asked:?}"))),
        None => Ok(()),
    }
}
