//! The container ids that connections hold. JMS calls them client ids.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;

use crate::peer::PeerId;

/// The idle timeout that is announced to a connection which wants its id for itself alone. A holder that is silent for
/// longer gives way to a rival, which is most often the same client after a broken connection.
pub(crate) const SOLE_IDLE_TIMEOUT_MS: u32 = 5_000;
const SILENT_HOLDER_MS: u64 = SOLE_IDLE_TIMEOUT_MS as u64 + 1_000;

/// When a connection was last heard from. Only its connection sets it.
#[derive(Clone)]
pub(crate) struct Pulse(Arc<AtomicU64>);

impl Pulse {
    /// A connection that has not been opened has not been told to send anything, so it cannot be too silent.
    pub(crate) fn unopened() -> Self {
        Self(Arc::new(AtomicU64::new(u64::MAX)))
    }

    pub(crate) fn beat(&self, now_ms: u64) {
        self.0.store(now_ms, Ordering::Relaxed);
    }

    fn last_ms(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// The connections that use one id.
#[derive(Default)]
struct Container {
    connections: u32,
    sole: Option<(PeerId, Pulse)>,
}

/// What a connection that wants an id finds.
pub(crate) enum Holding {
    Free,
    InUse,
    /// The holder has not been heard since the rival came, and it is too soon to say why.
    Unheard,
    Silent(PeerId),
}

/// Each namespace has ids of its own.
#[derive(Default)]
pub(crate) struct Containers(FxHashMap<(String, Arc<str>), Container>);

impl Containers {
    /// For a connection that has wanted the id since `since_ms`, perhaps for itself alone.
    pub(crate) fn holding(&self, namespace: &str, id: &str, sole: bool, since_ms: u64, now_ms: u64) -> Holding {
        let Some(container) = self.0.get(&(namespace.into(), id.into())) else { return Holding::Free };
        match &container.sole {
            None if sole => Holding::InUse,
            None => Holding::Free,
            Some((_, pulse)) if pulse.last_ms() >= since_ms => Holding::InUse,
            Some((holder, pulse)) if now_ms > pulse.last_ms() + SILENT_HOLDER_MS => Holding::Silent(*holder),
            Some(_) => Holding::Unheard,
        }
    }

    /// The id must be [free](Holding::Free).
    pub(crate) fn take(&mut self, namespace: &str, id: &Arc<str>, sole: Option<(PeerId, Pulse)>) {
        let container = self.0.entry((namespace.into(), id.clone())).or_default();
        (container.connections, container.sole) = (container.connections + 1, sole);
    }

    pub(crate) fn give_back(&mut self, namespace: String, id: &Arc<str>) {
        if let Entry::Occupied(mut container) = self.0.entry((namespace, id.clone())) {
            container.get_mut().connections -= 1;
            if container.get().connections == 0 {
                container.remove();
            }
        }
    }
}
