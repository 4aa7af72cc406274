//! What a connection has to get past before it is open: a login, its client id, and its factory's pool.

mod client_ids;
mod pools;
mod unauthenticated;

pub(crate) use client_ids::{Availability, ClientIds, LastHeard, SOLE_IDLE_TIMEOUT_MS};
pub use pools::PoolWaiter;
pub(crate) use pools::Pools;
pub(crate) use unauthenticated::Unauthenticated;
use weir_config::status::Counters;

use crate::security::Directory;

/// Shared by all connections. No link sees any of it.
pub(crate) struct Admission {
    pub directory: Directory,
    /// A login waits for the OpenID provider to be asked for its keys, and the caller has not been told yet.
    pub wants_keys: bool,
    pub unauthenticated: Unauthenticated,
    pub client_ids: ClientIds,
    pub pools: Pools,
    pub counters: Counters,
}

impl Admission {
    pub(crate) fn new() -> Self {
        Self {
            directory: Directory::new(),
            wants_keys: false,
            unauthenticated: Unauthenticated::default(),
            client_ids: ClientIds::default(),
            pools: Pools::default(),
            counters: Counters::default(),
        }
    }
}
