//! What a selector sees of a message.

use std::borrow::Cow;
use std::cell::OnceCell;

use weir_amqp::codec::Item;
use weir_amqp::message::{Head, Property, PropertyLookup, jms};
use weir_selector::{Fields, Selector, Value};

/// The identifiers that [`header`] knows.
const HEADERS: [&str; 15] = [
    "JMSDeliveryMode",
    "JMSPriority",
    "JMSTimestamp",
    "JMSExpiration",
    "JMSDeliveryTime",
    "JMSType",
    "JMSMessageID",
    "JMSCorrelationID",
    "JMSDestination",
    "JMSReplyTo",
    "JMSRedelivered",
    "JMSXDeliveryCount",
    "JMSXGroupID",
    "JMSXGroupSeq",
    "JMSXUserID",
];

/// Whether the message with this AMQP head, delivered `delivery_count` times before, is selected.
pub fn matches(selector: &Selector, head: &[u8], delivery_count: u32) -> bool {
    let fields = Selectable::new(head, delivery_count);
    selector.matches(|name| fields.get(name))
}

/// A message as any number of selectors see it. Its head is parsed once, and only if one of them looks.
pub(crate) struct Selectable<'a> {
    head: &'a [u8],
    delivery_count: u32,
    parsed: OnceCell<(Head<'a>, PropertyLookup<'a>)>,
}

impl<'a> Selectable<'a> {
    pub(crate) fn new(head: &'a [u8], delivery_count: u32) -> Self {
        Self { head, delivery_count, parsed: OnceCell::new() }
    }

    fn parsed(&self) -> &(Head<'a>, PropertyLookup<'a>) {
        self.parsed.get_or_init(|| {
            let head = Head::parse(self.head).unwrap_or_default();
            (head, PropertyLookup::new(head))
        })
    }
}

impl<'a> Fields<'a> for Selectable<'a> {
    fn get(&self, identifier: &str) -> Value<'a> {
        let (head, properties) = self.parsed();
        match identifier.strip_prefix("JMS").and_then(|name| header(head, name, self.delivery_count)) {
            Some(value) => value,
            None => properties.get(identifier).map_or(Value::Null, value),
        }
    }

    fn identifiers(&self, mut visit: impl FnMut(&str)) {
        for identifier in HEADERS.into_iter().chain(self.parsed().0.application_properties().map(|(key, _)| key)) {
            visit(identifier);
        }
    }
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
