//! What a selector sees of a message.

use std::borrow::Cow;

use weir_amqp::codec::Item;
use weir_amqp::message::{Head, Property, PropertyLookup, jms};
use weir_selector::{Selector, Value};

/// Whether the message with this AMQP head, delivered `delivery_count` times before, is selected.
pub fn matches(selector: &Selector, head: &[u8], delivery_count: u32) -> bool {
    let head = Head::parse(head).unwrap_or_default();
    let properties = PropertyLookup::new(head);
    selector.matches(|name| match name.strip_prefix("JMS").and_then(|name| header(&head, name, delivery_count)) {
        Some(value) => value,
        None => properties.get(name).map_or(Value::Null, value),
    })
}

fn header<'a>(head: &Head<'a>, name: &str, delivery_count: u32) -> Option<Value<'a>> {
    let text = |text: Option<Cow<'a, str>>| text.map_or(Value::Null, Value::String);
    let time = |item: Option<Item<'_>>| Value::Long(item.and_then(Item::integer).unwrap_or(0));
    Some(match name {
        "DeliveryMode" => Value::String(if head.header().durable { "PERSISTENT" } else { "NON_PERSISTENT" }.into()),
        "Priority" => Value::Long(jms::priority(head.header().priority).into()),
        "Timestamp" => time(Some(head.property(Property::CreationTime))),
        "Expiration" => time(Some(head.property(Property::AbsoluteExpiryTime))),
        "DeliveryTime" => time(head.annotation(jms::DELIVERY_TIME).or(Some(head.property(Property::CreationTime)))),
        "Type" => value(head.property(Property::Subject)),
        "MessageID" => text(jms::message_id(head)),
        "CorrelationID" => text(jms::correlation_id(head)),
        "Destination" => value(head.property(Property::To)),
        "ReplyTo" => value(head.property(Property::ReplyTo)),
        "Redelivered" => Value::Bool(delivery_count > 0),
        "XDeliveryCount" => Value::Long(i64::from(delivery_count) + 1),
        "XGroupID" => value(head.property(Property::GroupId)),
        "XGroupSeq" => value(head.property(Property::GroupSequence)),
        "XUserID" => text(jms::user_id(head)),
        _ => return None,
    })
}

fn value(item: Item<'_>) -> Value<'_> {
    match item {
        Item::Null => Value::Null,
        Item::Bool(value) => Value::Bool(value),
        Item::Float(value) => Value::Float(value),
        Item::Double(value) => Value::Double(value),
        Item::String(text) | Item::Symbol(text) => Value::String(text.into()),
        _ => item.integer().map_or(Value::Other, Value::Long),
    }
}
