//! One connection's claim to its client id.

use weir_member::ClientIdHolder;

use crate::admission::{Availability, ClientIds, LastHeard};
use crate::client::Client;

pub(super) struct ClientIdClaim {
    /// The client wants its id for itself alone.
    is_sole: bool,
    is_held: bool,
    last_heard: LastHeard,
}

impl ClientIdClaim {
    pub(super) fn new(is_sole: bool) -> Self {
        Self { is_sole, is_held: false, last_heard: LastHeard::unopened() }
    }

    pub(super) fn is_sole(&self) -> bool {
        self.is_sole
    }

    /// The client has shown that it is alive, so it keeps its id against any connection that is asking for it.
    pub(super) fn handle_heard(&self, now_ms: u64) {
        self.last_heard.set(now_ms);
    }

    /// Takes the id if it is free on this member, and evicts a holder that has abandoned it.
    pub(super) fn try_take(
        &mut self,
        ids: &mut ClientIds,
        client: &Client,
        since_ms: u64,
        now_ms: u64,
    ) -> Availability {
        let availability = ids.availability(&client.namespace, &client.id, self.is_sole, since_ms, now_ms);
        match availability {
            Availability::Free => {
                let sole = if self.is_sole { Some((client.connection, self.last_heard.clone())) } else { None };
                ids.take(&client.namespace, &client.id, sole);
                self.is_held = true;
            }
            Availability::Abandoned(holder) => ids.evict(holder),
            Availability::InUse | Availability::Undecided => {}
        }
        availability
    }

    pub(super) fn give_back(&mut self, ids: &mut ClientIds, client: &Client) {
        if self.is_held {
            self.is_held = false;
            ids.give_back(&client.namespace, &client.id);
        }
    }

    /// What other members are told of this connection. It is `None` unless a client has been granted its id.
    pub(super) fn holder(&self, client: &Client, now_ms: u64) -> Option<ClientIdHolder> {
        if !self.is_held || client.is_internal() {
            return None;
        }
        Some(ClientIdHolder {
            namespace: client.namespace.clone(),
            container: client.id.to_string(),
            sole: self.is_sole,
            age_ms: now_ms.saturating_sub(client.id_granted_ms?),
        })
    }
}
