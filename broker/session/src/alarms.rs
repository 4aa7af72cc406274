//! The links of one connection that have asked to be looked at later.

use rustc_hash::FxHashSet;
use weir_amqp::connection::LinkId;

/// Only the earliest time is kept. When it comes, every link is looked at, and those that are not due ask again.
pub(crate) struct Alarms {
    links: FxHashSet<LinkId>,
    next_ms: u64,
}

impl Default for Alarms {
    fn default() -> Self {
        Self { links: FxHashSet::default(), next_ms: u64::MAX }
    }
}

impl Alarms {
    /// `u64::MAX` means never.
    pub(crate) fn set(&mut self, link: LinkId, time_ms: u64) {
        if time_ms < u64::MAX {
            self.links.insert(link);
            self.next_ms = self.next_ms.min(time_ms);
        }
    }

    pub(crate) fn next_ms(&self) -> u64 {
        self.next_ms
    }

    /// Makes the alarms go off now, whatever times they were set for.
    pub(crate) fn ring(&mut self, now_ms: u64) {
        self.next_ms = now_ms;
    }

    pub(crate) fn take(&mut self) -> FxHashSet<LinkId> {
        std::mem::take(self).links
    }
}
