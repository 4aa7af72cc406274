//! How JMS names and spells the fields of an AMQP message.

use std::borrow::Cow;
use std::fmt::Write;

use super::{Head, Property};
use crate::codec::Item;

/// Annotations: when to deliver, as a time or as a delay, in milliseconds.
pub const DELIVERY_TIME: &str = "x-opt-delivery-time";
pub const DELIVERY_DELAY: &str = "x-opt-delivery-delay";
/// Annotation: 0 queue, 1 topic, 2 temporary queue, 3 temporary topic.
pub const DESTINATION_KIND: &str = "x-opt-jms-dest";
/// Annotation: the kind of `reply-to`, with the same numbers.
pub const REPLY_KIND: &str = "x-opt-jms-reply-to";
/// Annotation: 0 no body, 1 object, 2 map, 3 bytes, 4 stream, 5 text.
pub const MESSAGE_KIND: &str = "x-opt-jms-msg-type";

const TYPED_PREFIXES: [&str; 5] = ["AMQP_NO_PREFIX:", "AMQP_UUID:", "AMQP_ULONG:", "AMQP_BINARY:", "AMQP_STRING:"];

/// The JMS priority, from 0 to 9, for the priority in a message's header.
pub fn priority(priority: Option<u8>) -> u8 {
    priority.unwrap_or(4).min(9)
}

pub fn message_id<'a>(head: &Head<'a>) -> Option<Cow<'a, str>> {
    match head.property(Property::MessageId) {
        Item::String(text) if !text.starts_with("ID:") => Some(format!("ID:AMQP_NO_PREFIX:{text}").into()),
        id => id_text(id),
    }
}

pub fn correlation_id<'a>(head: &Head<'a>) -> Option<Cow<'a, str>> {
    id_text(head.property(Property::CorrelationId))
}

pub fn user_id<'a>(head: &Head<'a>) -> Option<Cow<'a, str>> {
    match head.property(Property::UserId) {
        Item::Binary(bytes) if !bytes.is_empty() => Some(String::from_utf8_lossy(bytes)),
        _ => None,
    }
}

/// A uuid in its usual form.
pub fn uuid(bytes: &[u8]) -> String {
    let mut text = String::new();
    for (at, byte) in bytes.iter().enumerate() {
        if matches!(at, 4 | 6 | 8 | 10) {
            text.push('-');
        }
        _ = write!(text, "{byte:02x}");
    }
    text
}

fn id_text(id: Item<'_>) -> Option<Cow<'_, str>> {
    let looks_typed = |rest: &str| TYPED_PREFIXES.iter().any(|prefix| rest.starts_with(prefix));
    Some(match id {
        Item::String(text) if text.strip_prefix("ID:").is_some_and(looks_typed) => {
            format!("ID:AMQP_STRING:{text}").into()
        }
        Item::String(text) => text.into(),
        Item::Uuid(bytes) => format!("ID:AMQP_UUID:{}", uuid(bytes)).into(),
        Item::ULong(number) => format!("ID:AMQP_ULONG:{number}").into(),
        Item::Binary(bytes) => {
            let mut text = String::from("ID:AMQP_BINARY:");
            for byte in bytes {
                _ = write!(text, "{byte:02X}");
            }
            text.into()
        }
        _ => return None,
    })
}
