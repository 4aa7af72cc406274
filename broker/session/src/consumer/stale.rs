//! Messages that Qpid JMS has released after a failover, and yet hands to its application.
//!
//! After a failover, Qpid JMS rolls back the transaction that it had open, together with all that this receives on the
//! new connection. With that rollback it releases its prefetch, but does not empty it. No acknowledgement of those
//! *stale* messages ever comes, so a transaction that may hold one must not commit.

use rustc_hash::FxHashMap;
use weir_amqp::connection::{LinkId, SessionId};

/// For the consumers of one connection.
#[derive(Default)]
pub(super) struct StalePrefetches(FxHashMap<LinkId, Prefetch>);

struct Prefetch {
    session: SessionId,
    /// At most this many stale messages are left.
    count: u64,
    /// The consumer's releases are still coming. They all come before its session's next discharge.
    is_growing: bool,
}

impl StalePrefetches {
    pub(super) fn expect(&mut self, link: LinkId, session: SessionId) {
        self.0.insert(link, Prefetch { session, count: 0, is_growing: true });
    }

    pub(super) fn remove(&mut self, link: LinkId) {
        self.0.remove(&link);
    }

    pub(super) fn count_released(&mut self, link: LinkId, count: usize) {
        if let Some(prefetch) = self.0.get_mut(&link)
            && prefetch.is_growing
        {
            prefetch.count += count as u64;
        }
    }

    /// Returns whether the transaction that a session is discharging may have received a stale message.
    ///
    /// Each discharge is taken to use one stale message up. They come first in the prefetch, so none is left in a
    /// consumer that `has_acknowledged` a real message in this transaction.
    pub(super) fn count_discharge(&mut self, session: SessionId, has_acknowledged: impl Fn(LinkId) -> bool) -> bool {
        let mut may_hold_stale = false;
        self.0.retain(|link, prefetch| {
            if prefetch.session != session {
                return true;
            }
            may_hold_stale |= prefetch.count > 0;
            prefetch.count = prefetch.count.saturating_sub(1);
            prefetch.is_growing = false;
            prefetch.count > 0 && !has_acknowledged(*link)
        });
        may_hold_stale
    }
}
