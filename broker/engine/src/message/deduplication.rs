//! The id by which a sender tells the broker that two messages are the same.

use std::borrow::Cow;

use ring::digest::{Context, SHA256};
use weir_amqp::codec::Item;
use weir_amqp::message::{Head, jms};

use crate::format::{DeduplicationId, Message};

/// The application property that holds the id.
pub const DEDUPLICATION_ID: &str = "weir_deduplication_id";

impl Message {
    /// The id as bytes. A number or a uuid is the same id as its usual text, since clients differ in the types that they use.
    pub(crate) fn deduplication_text(&self) -> Option<Cow<'_, [u8]>> {
        Some(match Head::parse(self.head()).ok()?.application_property(DEDUPLICATION_ID)? {
            Item::String(text) | Item::Symbol(text) => text.as_bytes().into(),
            Item::Binary(bytes) => bytes.into(),
            Item::Uuid(bytes) => jms::uuid(bytes).into_bytes().into(),
            Item::ULong(number) => number.to_string().into_bytes().into(),
            other => other.integer()?.to_string().into_bytes().into(),
        })
    }
}

impl DeduplicationId {
    /// `address` keeps apart the addresses that one pattern serves, and is empty for any other destination.
    pub(crate) fn new(address: &str, text: &[u8]) -> Self {
        let mut digest = Context::new(&SHA256);
        for part in [address.as_bytes(), b"\0", text] {
            digest.update(part);
        }
        Self(*digest.finish().as_ref().first_chunk().expect("a digest has 32 bytes"))
    }
}
