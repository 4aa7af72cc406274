//! The link through which a client declares and discharges transactions.

use weir_amqp::connection::{Delivery, LinkId, Part};
use weir_amqp::frame::{Attach, Control, DeliveryState};
use weir_amqp::{Error, condition};
use weir_engine::{Abort, Settlement, TransactionId};

use super::Peer;
use super::ending::Ending;
use super::link::{Link, Role};
use super::opening::limit_error;
use crate::frontend::{Hub, Pending};

const CREDIT: u32 = 100;
const CONTROL_BYTES_MAX: usize = 4096;
/// A client that has failed over has attached all its links again within this time.
const RECOVERY_MS: u64 = 30_000;
/// For one connection.
const TRANSACTIONS_MAX: usize = 4096;

pub(super) struct Coordinator {
    /// The frames of a control message so far.
    message: Vec<u8>,
    allows_rejection: bool,
    /// What its note is kept under.
    note: Option<u128>,
    /// Its session had a coordinator on a connection that was lost.
    is_recovered: bool,
    /// It was attached soon enough after the connection to have been part of a failover.
    came_with_connection: bool,
    has_discharged: bool,
}

impl Peer {
    pub(super) fn new_coordinator(&mut self, hub: &mut Hub, id: LinkId, attach: &Attach) -> Coordinator {
        self.transacted_sessions.extend(self.links.get(&id).map(|link| link.session));
        let note = self.note_key(attach);
        Coordinator {
            message: Vec::new(),
            allows_rejection: attach.allows_rejection(),
            note,
            is_recovered: note.is_some_and(|link| self.note_coordinator(hub, link)),
            came_with_connection: hub.now_ms < self.granted_ms.unwrap_or(0) + RECOVERY_MS,
            has_discharged: false,
        }
    }

    pub(super) fn coordinate(&mut self, hub: &mut Hub, part: &Part<'_>) {
        let Some(Link { role: Role::Coordinator(coordinator), .. }) = self.links.get_mut(&part.link) else { return };
        coordinator.message.extend_from_slice(part.payload);
        if coordinator.message.len() > CONTROL_BYTES_MAX {
            let description = format!("a message to the coordinator may have {CONTROL_BYTES_MAX} bytes");
            return self.expel_link(hub, part.link, Error::new(condition::MESSAGE_SIZE_EXCEEDED, description));
        }
        if !part.last {
            return;
        }
        let message = std::mem::take(&mut coordinator.message);
        if part.settled && !part.aborted {
            let description = "a message to the coordinator must not be sent settled, because it needs an answer";
            return self.expel_link(hub, part.link, Error::new(condition::ILLEGAL_STATE, description));
        }
        if !part.aborted
            && let Err(error) =
                Control::decode(&message).map_err(Error::from).and_then(|control| self.control(hub, part, control))
        {
            self.refuse_control(hub, part.link, part.delivery, error);
        }
        self.renew_coordinator_credit(part.link);
    }

    /// Tells the client that a declare or a discharge has failed.
    pub(crate) fn refuse_control(&mut self, hub: &mut Hub, link: LinkId, delivery: Delivery, error: Error) {
        match self.links.get(&link) {
            Some(Link { role: Role::Coordinator(coordinator), .. }) if !coordinator.allows_rejection => {
                self.expel_link(hub, link, error);
            }
            _ => self.amqp.settle(delivery, DeliveryState::rejected(reword_rollback(error, self.is_jms))),
        }
    }

    pub(super) fn renew_coordinator_credit(&mut self, link: LinkId) {
        if self.amqp.credit(link) < CREDIT / 2 {
            self.amqp.grant(link, CREDIT, false);
        }
    }

    /// The open transaction of this connection's with an id from the wire.
    pub(super) fn transaction(&self, id: &[u8]) -> Result<TransactionId, Error> {
        let id = id
            .try_into()
            .ok()
            .map(|id| TransactionId(u64::from_be_bytes(id)))
            .filter(|id| self.transactions.contains_key(id));
        id.ok_or_else(|| Error::new(condition::UNKNOWN_TRANSACTION, "this connection has no such open transaction"))
    }

    pub(crate) fn has_transaction(&self, id: TransactionId) -> bool {
        self.transactions.contains_key(&id)
    }

    pub(super) fn end_coordinator(&mut self, hub: &mut Hub, id: LinkId, coordinator: &Coordinator, ending: Ending) {
        let how = match ending {
            Ending::Expelled => Settlement::Seen,
            Ending::Doubtful => Settlement::Suspect,
            Ending::Clean | Ending::Lost => Settlement::Fail,
        };
        for (transaction, _) in self.transactions.extract_if(|_, link| *link == id) {
            hub.engine.rollback(transaction, how);
        }
        if let (Some(link), Ending::Clean) = (coordinator.note, ending) {
            hub.engine.forget_link(link);
        }
    }

    /// Counts a discharge, and returns whether it is the first since a failover. Qpid JMS turns that commit into a
    /// rollback, which is no fault of the messages in it.
    fn count_discharge(&mut self, hub: &Hub, id: LinkId) -> bool {
        let Some(Link { role: Role::Coordinator(coordinator), .. }) = self.links.get_mut(&id) else { return false };
        let is_first = !std::mem::replace(&mut coordinator.has_discharged, true);
        let has_moved = coordinator.came_with_connection
            && self.sighting.is_some_and(|sighting| hub.sightings.shows_failover(sighting));
        is_first && (coordinator.is_recovered || has_moved)
    }

    /// Whether a message of this transaction has begun to arrive, and has not ended.
    fn is_posting(&self, transaction: &[u8]) -> bool {
        self.posting.iter().any(|id| match self.links.get(id) {
            Some(Link { role: Role::Inlet(inlet), .. }) => {
                inlet.partial.as_ref().is_some_and(|partial| partial.transaction.as_deref() == Some(transaction))
            }
            _ => false,
        })
    }

    fn control(&mut self, hub: &mut Hub, part: &Part<'_>, control: Control) -> Result<(), Error> {
        match control {
            Control::Declare { global: true } => {
                return Err(Error::new(condition::NOT_IMPLEMENTED, "only local transactions are supported"));
            }
            Control::Declare { .. } if self.transactions.len() >= TRANSACTIONS_MAX => {
                return Err(limit_error(
                    "transactions",
                    format!("a connection may have {TRANSACTIONS_MAX} open transactions"),
                ));
            }
            Control::Declare { .. } => {
                let id = hub.engine.begin();
                self.transactions.insert(id, part.link);
                self.amqp.settle(part.delivery, DeliveryState::Declared(id.0.to_be_bytes().into()));
            }
            Control::Discharge { id, fail } => {
                let is_posting = self.is_posting(&id);
                let id = self.transaction(&id)?;
                if is_posting {
                    hub.engine.rollback(id, Settlement::Fail);
                    self.transactions.remove(&id);
                    let description = "the transaction was discharged before one of its messages had been sent whole";
                    self.expel_link(hub, part.link, Error::new(condition::TRANSACTION_ROLLBACK, description));
                    return Ok(());
                }
                let pending = Pending::Discharge { peer: self.id, link: part.link, delivery: part.delivery };
                self.transactions.remove(&id);
                let follows_failover = self.count_discharge(hub, part.link);
                if let Some(session) = self.links.get(&part.link).map(|link| link.session) {
                    if self.may_hold_stale(session, id) && !fail {
                        hub.engine.abort(id, Abort::Stale);
                    }
                    if follows_failover && fail {
                        self.expect_stale(session, id);
                    }
                }
                if fail {
                    hub.engine.rollback(id, if follows_failover { Settlement::Seen } else { Settlement::Fail });
                    hub.barrier(pending, false);
                } else {
                    let ticket = hub.ticket(pending);
                    hub.engine.commit(id, ticket);
                }
            }
        }
        Ok(())
    }
}

/// Qpid JMS takes a rejection with `amqp:transaction:rollback` to mean that the commit is in doubt, and one with any
/// other condition to mean that it was rolled back.
pub(super) fn reword_rollback(mut error: Error, is_jms: bool) -> Error {
    if is_jms && error.condition == condition::TRANSACTION_ROLLBACK {
        error.condition = condition::PRECONDITION_FAILED.into();
    }
    error
}
