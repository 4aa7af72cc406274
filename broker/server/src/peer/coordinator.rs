//! The link through which a client declares and discharges transactions.

use weir_amqp::connection::{LinkId, Part};
use weir_amqp::frame::{Control, DeliveryState};
use weir_amqp::{Error, condition};
use weir_engine::{Settlement, TransactionId};

use super::Peer;
use super::link::{Ending, Link, Role};
use super::opening::limit_error;
use crate::core::{Hub, Pending};

const CREDIT: u32 = 100;
const CONTROL_BYTES_MAX: usize = 4096;
/// For one connection.
const TRANSACTIONS_MAX: usize = 4096;

impl Peer {
    pub(super) fn coordinate(&mut self, hub: &mut Hub, part: &Part<'_>) {
        let Some(Link { role: Role::Coordinator(held), .. }) = self.links.get_mut(&part.link) else { return };
        held.extend_from_slice(part.payload);
        if held.len() > CONTROL_BYTES_MAX {
            let description = format!("a message to the coordinator may have {CONTROL_BYTES_MAX} bytes");
            return self.expel_link(hub, part.link, Error::new(condition::MESSAGE_SIZE_EXCEEDED, description));
        }
        if !part.last {
            return;
        }
        let message = std::mem::take(held);
        if !part.aborted
            && let Err(error) =
                Control::decode(&message).map_err(Error::from).and_then(|control| self.control(hub, part, control))
        {
            self.amqp.settle(part.delivery, DeliveryState::rejected(error));
        }
        self.renew_coordinator_credit(part.link);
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

    pub(super) fn roll_back_all(&mut self, hub: &mut Hub, coordinator: LinkId, ending: Ending) {
        let how = if ending == Ending::Expelled { Settlement::Seen } else { Settlement::Fail };
        self.transactions.extract_if(|_, link| *link == coordinator).for_each(|(id, _)| hub.engine.rollback(id, how));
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
                let (id, pending) =
                    (self.transaction(&id)?, Pending::Discharge { peer: self.id, delivery: part.delivery });
                self.transactions.remove(&id);
                if fail {
                    hub.engine.rollback(id, Settlement::Fail);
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
