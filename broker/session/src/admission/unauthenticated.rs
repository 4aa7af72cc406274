//! The connections that have not yet logged in and been given a client id.

use std::collections::BTreeSet;

use crate::ids::ConnectionId;

/// Past this many, a new connection displaces the oldest, so that idle sockets cannot keep real clients out.
const CONNECTIONS_MAX: usize = 4096;

/// Ids rise, so the first is the oldest.
#[derive(Default)]
pub(crate) struct Unauthenticated(BTreeSet<ConnectionId>);

impl Unauthenticated {
    /// Returns the connection that has to make room for this one.
    pub(crate) fn insert(&mut self, id: ConnectionId) -> Option<ConnectionId> {
        let displaced = if self.0.len() >= CONNECTIONS_MAX { self.0.pop_first() } else { None };
        self.0.insert(id);
        displaced
    }

    pub(crate) fn remove(&mut self, id: ConnectionId) {
        self.0.remove(&id);
    }
}
