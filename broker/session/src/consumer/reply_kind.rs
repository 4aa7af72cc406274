//! Tells Qpid JMS whether a message's `reply-to` is a queue or a topic.
//!
//! Qpid JMS reads that from an annotation, which other clients do not write. Without it, Qpid JMS would take `reply-to`
//! to be of the same kind as the destination that the message came from.

use weir_amqp::codec::{Encoded, Map};
use weir_amqp::message::{Head, Property, jms};
use weir_config::DestinationKind;
use weir_engine::{Engine, Message};

use crate::client::Client;

/// The annotation to add to a delivery, if this client needs one.
pub(super) fn reply_kind(engine: &Engine, client: &Client, message: &Message) -> Option<Map> {
    if !client.is_jms {
        return None;
    }
    let head = Head::parse(message.head()).ok()?;
    let address = head.property(Property::ReplyTo).text()?;
    if head.annotation(jms::REPLY_KIND).is_some() {
        return None;
    }
    let resolved = client.find_visible(engine, address, None).filter(|resolved| !resolved.stand_in)?;
    let kind = i8::from(resolved.settings.kind == DestinationKind::Topic) + 2 * i8::from(resolved.temporary);
    Some([(jms::REPLY_KIND, Encoded::new(|writer| writer.byte(kind)))].into_iter().collect())
}
