//! How connections are named.

/// Chosen by the caller, in rising order and never twice. Administrators see it in the list of connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConnectionId(pub usize);
