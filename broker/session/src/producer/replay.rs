//! After a failover, Qpid JMS repeats a send whose outcome it did not hear. This keeps it from being stored twice.

use weir_amqp::message::{Head, jms};
use weir_engine::{Engine, LinkNote, Message};

use crate::security::digest;

/// For a producer whose last stored message the engine keeps a note of.
pub(crate) struct Replay {
    note_key: u128,
    /// Only the first send on a link can be a repeat.
    has_sent: bool,
}

impl Replay {
    pub(crate) fn new(note_key: u128) -> Self {
        Self { note_key, has_sent: false }
    }

    /// Returns the note to store with the message, and whether the message is stored already.
    pub(super) fn check(&mut self, engine: &Engine, message: &Message) -> (Option<LinkNote>, bool) {
        let is_first = !self.has_sent;
        self.has_sent = true;
        let head = Head::parse(message.head()).unwrap_or_default();
        let Some(last_message) = jms::message_id(&head).map(|id| digest(id.as_bytes())) else { return (None, false) };
        let is_repeat = is_first && engine.recall_link(self.note_key) == Some(last_message);
        (Some(LinkNote { link: self.note_key, last_message }), is_repeat)
    }

    /// The client has closed the link, so it will repeat nothing.
    pub(super) fn forget(self, engine: &mut Engine) {
        engine.forget_link(self.note_key);
    }
}
