//! Qpid JMS after a failover. It attaches its links again under the same names, and does two things that need care:
//! it repeats a send whose outcome it did not hear, and it rolls back the transaction that it had open, together with
//! all that this receives on the new connection.

use weir_amqp::frame::Attach;
use weir_amqp::message::{Head, jms};
use weir_engine::{LinkNote, Message};

use super::Peer;
use crate::core::Hub;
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

impl Peer {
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
