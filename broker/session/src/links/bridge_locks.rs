//! Lets only one link at a time act for a bridge at each of its ends.
//!
//! A bridge that has lost its connection attaches again, while the broker may still take the old link for alive. The
//! newer link always wins, and the older one is closed.

use rustc_hash::FxHashMap;
use weir_engine::{CursorId, DestinationId};

use crate::ids::LinkKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum BridgeLock {
    /// To send the stream with this key to a destination.
    Target(DestinationId, u128),
    /// To receive from a cursor as the bridge with this key.
    Source(CursorId, u128),
}

#[derive(Default)]
pub(crate) struct BridgeLocks {
    holders: FxHashMap<BridgeLock, LinkKey>,
    /// Links that have lost their lock to a newer one, and are yet to be closed.
    displaced: Vec<LinkKey>,
}

impl BridgeLocks {
    /// Gives the lock to a link. Returns false if it was taken from another link, which has yet to be closed.
    pub(super) fn take(&mut self, lock: BridgeLock, link: LinkKey) -> bool {
        match self.holders.insert(lock, link) {
            Some(other) if other != link => {
                self.displaced.push(other);
                false
            }
            _ => true,
        }
    }

    pub(super) fn holder(&self, lock: BridgeLock) -> Option<LinkKey> {
        self.holders.get(&lock).copied()
    }

    pub(super) fn release(&mut self, lock: BridgeLock, link: LinkKey) {
        if self.holder(lock) == Some(link) {
            self.holders.remove(&lock);
        }
    }

    pub(crate) fn has_displaced(&self) -> bool {
        !self.displaced.is_empty()
    }

    pub(crate) fn take_displaced(&mut self) -> Vec<LinkKey> {
        std::mem::take(&mut self.displaced)
    }
}
