//! The client ids that connections hold on this member. AMQP calls them container ids.
//!
//! Connections may share an id, unless one of them wants to be its *sole* holder, as every JMS connection does.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;

use crate::ids::ConnectionId;

/// The idle timeout that is announced to a sole holder. One that is silent for longer loses its id to the next
/// connection that asks, which is most often the same client after a broken connection.
pub(crate) const SOLE_IDLE_TIMEOUT_MS: u32 = 5_000;
const SILENT_HOLDER_MS: u64 = SOLE_IDLE_TIMEOUT_MS as u64 + 1_000;

/// When a connection was last heard from. The connection sets it at each read, and shares it with [`ClientIds`] so that
/// no read has to look its id up.
#[derive(Clone)]
pub(crate) struct LastHeard(Arc<AtomicU64>);

impl LastHeard {
    /// A connection that has not been opened has not been told to send anything, so it cannot be too silent.
    pub(crate) fn unopened() -> Self {
        Self(Arc::new(AtomicU64::new(u64::MAX)))
    }

    pub(crate) fn set(&self, now_ms: u64) {
        self.0.store(now_ms, Ordering::Relaxed);
    }

    fn time_ms(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// The connections that hold one id.
#[derive(Default)]
struct Holders {
    count: u32,
    sole: Option<(ConnectionId, LastHeard)>,
}

/// What a connection finds when it asks for an id.
pub(crate) enum Availability {
    Free,
    InUse,
    /// The holder has not been heard since the id was asked for, but it is too soon to take it for dead.
    Undecided,
    /// The holder has been silent for too long, and can be evicted.
    Abandoned(ConnectionId),
}

#[derive(Default)]
pub(crate) struct ClientIds {
    /// By namespace and id, since each namespace has ids of its own.
    holders: FxHashMap<(String, Arc<str>), Holders>,
    /// Silent holders that are yet to be closed.
    evicted: Vec<ConnectionId>,
}

impl ClientIds {
    /// For a connection that has wanted the id since `since_ms`.
    pub(crate) fn availability(
        &self,
        namespace: &str,
        id: &str,
        is_sole: bool,
        since_ms: u64,
        now_ms: u64,
    ) -> Availability {
        let Some(holders) = self.holders.get(&(namespace.into(), id.into())) else { return Availability::Free };
        match &holders.sole {
            None if is_sole => Availability::InUse,
            None => Availability::Free,
            Some((_, heard)) if heard.time_ms() >= since_ms => Availability::InUse,
            Some((holder, heard)) if now_ms > heard.time_ms() + SILENT_HOLDER_MS => Availability::Abandoned(*holder),
            Some(_) => Availability::Undecided,
        }
    }

    /// The id must be [free](Availability::Free).
    pub(crate) fn take(&mut self, namespace: &str, id: &Arc<str>, sole: Option<(ConnectionId, LastHeard)>) {
        let holders = self.holders.entry((namespace.into(), id.clone())).or_default();
        holders.count += 1;
        holders.sole = sole;
    }

    pub(crate) fn give_back(&mut self, namespace: &str, id: &Arc<str>) {
        if let Entry::Occupied(mut holders) = self.holders.entry((namespace.into(), id.clone())) {
            holders.get_mut().count -= 1;
            if holders.get().count == 0 {
                holders.remove();
            }
        }
    }

    /// Asks for a holder to be closed. One connection cannot reach another, so the frontend does that.
    pub(crate) fn evict(&mut self, holder: ConnectionId) {
        self.evicted.push(holder);
    }

    pub(crate) fn has_evicted(&self) -> bool {
        !self.evicted.is_empty()
    }

    pub(crate) fn take_evicted(&mut self) -> Vec<ConnectionId> {
        std::mem::take(&mut self.evicted)
    }
}
