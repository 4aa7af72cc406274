//! Qpid JMS after a failover. It attaches its links again under the same names, and does three things that need care.
//!
//! - It repeats a send whose outcome it did not hear.
//! - It rolls back the transaction that it had open, together with all that this receives on the new connection.
//! - With that rollback it releases its prefetch, and yet goes on to hand those *stale* messages to the application.
//!   No acknowledgement of them ever comes, so a transaction that holds one must not commit.

use weir_amqp::connection::{LinkId, SessionId};
use weir_amqp::frame::Attach;
use weir_amqp::message::{Head, jms};
use weir_engine::{LinkNote, Message, TransactionId};

use super::Peer;
use super::link::{Link, Role};
use crate::frontend::Hub;
use crate::security::digest;

/// A producer whose last stored message is noted.
pub(super) struct Replay {
    pub link: u128,
    /// Only the first send on a link can be a repeat.
    has_sent: bool,
}

impl Replay {
    pub(super) fn new(link: u128) -> Self {
        Self { link, has_sent: false }
    }

    /// What to record with the message, and whether it is stored already.
    pub(super) fn note(&mut self, hub: &Hub, message: &Message) -> (Option<LinkNote>, bool) {
        let is_first = !std::mem::replace(&mut self.has_sent, true);
        let head = Head::parse(message.head()).unwrap_or_default();
        let Some(last_message) = jms::message_id(&head).map(|id| digest(id.as_bytes())) else { return (None, false) };
        let is_repeat = is_first && hub.engine.recall_link(self.link) == Some(last_message);
        (Some(LinkNote { link: self.link, last_message }), is_repeat)
    }
}

/// The messages that one consumer has released and may still have in its prefetch.
pub(super) struct Stale {
    session: SessionId,
    /// At most this many are left.
    count: u64,
    /// Its releases are still coming. They all come before its next discharge.
    is_growing: bool,
}

impl Peer {
    /// The first transaction since a failover has been rolled back. A rollback that the application asks for drains
    /// the links first and empties the prefetch, so only the other kind leaves stale messages.
    pub(super) fn expect_stale(&mut self, session: SessionId, transaction: TransactionId) {
        for id in self.session_links.get(&session).into_iter().flatten() {
            if let Some(Link { role: Role::Outlet(outlet), .. }) = self.links.get(id)
                && outlet.last_transaction == Some(transaction)
                && !outlet.was_drained
            {
                self.stale.insert(*id, Stale { session, count: 0, is_growing: true });
            }
        }
    }

    pub(super) fn count_released(&mut self, id: LinkId, count: usize) {
        if let Some(stale) = self.stale.get_mut(&id).filter(|stale| stale.is_growing) {
            stale.count += count as u64;
        }
    }

    /// Whether the transaction that is being discharged may have received a stale message. Those come first in the
    /// prefetch, so none is left once a real one has been acknowledged.
    pub(super) fn may_hold_stale(&mut self, session: SessionId, transaction: TransactionId) -> bool {
        let mut may_hold = false;
        self.stale.retain(|id, stale| {
            if stale.session != session {
                return true;
            }
            let Some(Link { role: Role::Outlet(outlet), .. }) = self.links.get(id) else { return false };
            may_hold |= stale.count > 0;
            (stale.count, stale.is_growing) = (stale.count.saturating_sub(1), false);
            stale.count > 0 && outlet.last_transaction != Some(transaction)
        });
        may_hold
    }

    /// What the link's note is kept under, if Qpid JMS has named it. Such a name is unique to one session of one
    /// connection, and no user can touch another's notes.
    pub(super) fn note_key(&self, attach: &Attach) -> Option<u128> {
        let user = self.principal.as_ref()?.name();
        let is_generated = self.is_jms && attach.name.starts_with("qpid-jms:");
        is_generated.then(|| digest(format!("{user}\0{}\0{}", self.container, attach.name).as_bytes()))
    }

    /// Notes a session's coordinator. Returns whether the session may have lost a transaction with a connection.
    pub(super) fn note_coordinator(&self, hub: &mut Hub, link: u128) -> bool {
        if hub.engine.recall_link(link).is_some() {
            return true;
        }
        hub.engine.note_link(LinkNote { link, last_message: 0 });
        !hub.engine.keeps_link_notes()
    }
}
