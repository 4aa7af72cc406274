//! What an administrator may learn about a connection.

use weir_config::admin::Client;
use weir_engine::{ConsumerId, DestinationId, TransactionId};

use super::Peer;
use super::link::Role;

impl Peer {
    pub(crate) fn client(&self) -> Client {
        Client {
            connection: self.id.0 as u64,
            user: self.principal.as_ref().map_or("", |principal| principal.name()).into(),
            client_id: self.container.to_string(),
            remote_address: self.address.map(|address| address.to_string()),
        }
    }

    /// The namespace of its login.
    pub(crate) fn tenant(&self) -> &str {
        self.namespace()
    }

    pub(crate) fn consumers(&self) -> impl Iterator<Item = (DestinationId, ConsumerId)> {
        self.links.values().filter_map(|link| {
            if let Role::Outlet(outlet) = &link.role { Some((outlet.destination, outlet.consumer)) } else { None }
        })
    }

    pub(crate) fn transaction_ids(&self) -> impl Iterator<Item = TransactionId> {
        self.transactions.keys().copied()
    }
}
