//! Getting a container id, which JMS calls a client id, from a holder that may be dead.

use weir_amqp::codec::Encoded;
use weir_amqp::{Error, condition};

use super::{Peer, Stage};
use crate::frontend::{Holding, Hub};

/// How often a rival looks at the holder again.
const CONTEST_STEP_MS: u64 = 100;

impl Peer {
    /// Takes the id that it has wanted since `since_ms`, refuses the connection, or waits to hear from the id's holder.
    pub(super) fn claim_container(&mut self, hub: &mut Hub, since_ms: u64) {
        let broker = &hub.engine.configuration().broker;
        let namespace = self.principal.as_ref().map_or("", |principal| principal.namespace(broker)).to_owned();
        match hub.containers.holding(&namespace, &self.container, self.is_sole, since_ms, hub.now_ms) {
            Holding::Free => {
                hub.containers.take(&namespace, &self.container, self.is_sole.then(|| (self.id, self.pulse.clone())));
                if self.is_jms {
                    self.sighting = hub.sightings.take(&namespace, &self.container);
                }
                self.container_namespace = Some(namespace);
                hub.strangers.remove(&self.id);
                if hub.members.has_links() && self.is_client() { self.claim_elsewhere(hub) } else { self.grant_id(hub) }
            }
            Holding::InUse => self.refuse_container(hub),
            Holding::Unheard => self.enter(Stage::Contesting(since_ms), hub.now_ms + CONTEST_STEP_MS),
            Holding::Silent(holder) => {
                hub.silent_holders.push(holder);
                self.enter(Stage::Contesting(since_ms), hub.now_ms + CONTEST_STEP_MS);
            }
        }
    }

    pub(super) fn refuse_container(&mut self, hub: &mut Hub) {
        self.refuse(hub, &container_error(format!("client id {:?} is in use", self.container)));
    }

    pub(crate) fn give_way(&mut self, hub: &mut Hub) {
        let why = format!("this connection was silent, and another has asked for client id {:?}", self.container);
        self.dismiss(hub, &Error::new(condition::CONNECTION_FORCED, why));
    }
}

pub(super) fn container_error(description: String) -> Error {
    Error::new(condition::INVALID_FIELD, description).with("invalid-field", Encoded::symbol("container-id"))
}
