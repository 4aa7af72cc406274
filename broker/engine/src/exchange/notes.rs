//! A message in an outbox has a note for the next member: which of a topic's subscriptions may get it, or the temporary
//! destination that it is for. The note is a delivery annotation. No other stored message has those, so no client can
//! forge one.

use weir_amqp::codec::{Item, Reader, Writer};
use weir_amqp::message::{Header, section};

use crate::publish::Audience;
use crate::{CursorId, Message};

const KEY: &str = "weir:note";

impl Message {
    pub fn noted(&self, note: &str) -> Self {
        let (header, _, rest) = self.around_note();
        let mut head = header.to_vec();
        Writer::new(&mut head).descriptor(section::DELIVERY_ANNOTATIONS).map(|map| _ = map.symbol(KEY).string(note));
        head.extend_from_slice(rest);
        Self::assemble(self.facts(), &head, self.body())
    }

    pub fn note(&self) -> Option<&str> {
        self.around_note().1
    }

    pub(crate) fn with_audience(self, audience: Audience<'_>) -> Self {
        match audience {
            Audience::AllBut(None) => self,
            Audience::AllBut(Some(container)) => self.noted(&format!("not {container}")),
            Audience::Only(cursor) => self.noted(&format!("only {}", cursor.0)),
        }
    }

    pub(super) fn noted_audience(&self) -> Audience<'_> {
        let note = self.note().unwrap_or_default();
        let only = note.strip_prefix("only ").and_then(|cursor| cursor.parse().ok());
        only.map_or(Audience::AllBut(note.strip_prefix("not ")), |cursor| Audience::Only(CursorId(cursor)))
    }

    /// The head before the note, the note, and the head after it.
    pub(super) fn around_note(&self) -> (&[u8], Option<&str>, &[u8]) {
        let head = self.head();
        let rest = Header::split(head).map_or(head, |(_, rest)| rest);
        let (header, mut reader) = (&head[..head.len() - rest.len()], Reader::new(rest));
        match (reader.descriptor() == Ok(section::DELIVERY_ANNOTATIONS)).then(|| reader.item()) {
            Some(Ok(Item::Map(entries))) => (header, entries.find(KEY).and_then(Item::text), reader.rest()),
            _ => (header, None, rest),
        }
    }
}
