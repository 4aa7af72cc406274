//! How connections and links are named across the whole broker.

use weir_amqp::connection::LinkId;

/// Chosen by the caller, in rising order and never twice. Administrators see it in the list of connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConnectionId(pub usize);

/// One link of one connection. A `LinkId` alone is unique only within its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LinkKey {
    pub connection: ConnectionId,
    pub link: LinkId,
}
