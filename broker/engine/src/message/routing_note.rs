//! A message that waits to go to another member carries a routing note. The note says which of a topic's subscriptions
//! may get the message, or which temporary destination it is for. It starts with the message's origin if the
//! home member has yet to check whether it is a repeat.
//!
//! The note is a delivery annotation. The broker strips those from what clients send, so no client can forge one.

use weir_amqp::codec::{Item, Reader, Writer};
use weir_amqp::message::{Header, section};

use crate::format::{CursorId, Message};

const KEY: &str = "weir:note";

/// Who among a topic's subscriptions may get a message.
#[derive(Clone, Copy)]
pub(crate) enum Audience<'a> {
    /// Every subscription, except those that leave out what this container sends.
    AllBut(Option<&'a str>),
    Only(CursorId),
}

/// How a message comes to a destination.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A client has sent it there. It may be a repeat, and queues get their copies of it.
    Send,
    /// It is such a copy, and may be a repeat in its queue.
    Copy,
    /// The broker has moved it, which is no new send.
    Move,
}

impl Origin {
    fn word(self) -> &'static str {
        match self {
            Self::Send => "send ",
            Self::Copy => "copy ",
            Self::Move => "",
        }
    }
}

impl Message {
    pub fn noted(&self, note: &str) -> Self {
        let (header, _, rest) = self.split_at_note();
        let mut head = header.to_vec();
        Writer::new(&mut head).descriptor(section::DELIVERY_ANNOTATIONS).map(|map| _ = map.symbol(KEY).string(note));
        head.extend_from_slice(rest);
        Self::assemble(self.metadata(), &head, self.body())
    }

    pub fn note(&self) -> Option<&str> {
        self.split_at_note().1
    }

    pub(crate) fn with_origin(&self, origin: Origin) -> Self {
        self.noted(origin.word())
    }

    pub(crate) fn noted_origin(&self) -> Origin {
        let note = self.note().unwrap_or_default();
        [Origin::Send, Origin::Copy].into_iter().find(|it| note.starts_with(it.word())).unwrap_or(Origin::Move)
    }

    pub(crate) fn with_audience(self, audience: Audience<'_>) -> Self {
        let origin = self.noted_origin().word();
        match audience {
            Audience::AllBut(None) => self,
            Audience::AllBut(Some(container)) => self.noted(&format!("{origin}not {container}")),
            Audience::Only(cursor) => self.noted(&format!("{origin}only {}", cursor.0)),
        }
    }

    pub(crate) fn noted_audience(&self) -> Audience<'_> {
        let note = &self.note().unwrap_or_default()[self.noted_origin().word().len()..];
        let only = note.strip_prefix("only ").and_then(|cursor| cursor.parse().ok());
        only.map_or(Audience::AllBut(note.strip_prefix("not ")), |cursor| Audience::Only(CursorId(cursor)))
    }

    /// The head before the note, the note, and the head after it.
    pub(super) fn split_at_note(&self) -> (&[u8], Option<&str>, &[u8]) {
        let head = self.head();
        let rest = Header::split(head).map_or(head, |(_, rest)| rest);
        let (header, mut reader) = (&head[..head.len() - rest.len()], Reader::new(rest));
        if reader.descriptor() == Ok(section::DELIVERY_ANNOTATIONS)
            && let Ok(Item::Map(entries)) = reader.item()
        {
            return (header, entries.find(KEY).and_then(Item::text), reader.rest());
        }
        (header, None, rest)
    }
}
