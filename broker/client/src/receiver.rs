//! What bridges and listeners have in common as consumers.

use weir_amqp::codec::{DecodeError, Map};
use weir_amqp::frame::{Attach, Outcome, Role, SettleMode, Source, Target};
use weir_amqp::message::Head;
use weir_config::DestinationKind;

/// More than a Weir broker takes before a body: 64 KiB of fixed sections and 256 KiB of application properties.
const HEAD_BYTES_MAX: usize = 512 << 10;

/// How to consume from a destination.
pub struct ReceiverOptions<'a> {
    pub address: &'a str,
    pub kind: DestinationKind,
    pub selector: &'a str,
    /// Read a topic through a durable subscription, which belongs to the connection's container.
    pub durable: bool,
}

impl ReceiverOptions<'_> {
    /// The name of the link, and so of the subscription. It differs for each topic, because a subscription that is
    /// attached to another topic starts empty. It has no `|`, which JMS reads as the start of a suffix.
    pub fn name(&self) -> String {
        self.address.replace('%', "%25").replace('|', "%7C")
    }

    pub fn is_subscription(&self) -> bool {
        self.durable && self.kind == DestinationKind::Topic
    }

    /// What is unsettled when the link is lost goes back at no cost in redeliveries.
    pub fn attach(&self, properties: Map) -> Attach {
        let outcomes = ["accepted", "rejected", "released", "modified"];
        let mut source = Source {
            address: Some(self.address.into()),
            default_outcome: Some(Outcome::Released),
            outcomes: outcomes.map(|name| format!("amqp:{name}:list")).into(),
            capabilities: vec![if self.kind == DestinationKind::Topic { "topic" } else { "queue" }.into()],
            ..Source::default()
        };
        if self.is_subscription() {
            (source.durable, source.expiry_policy) = (2, Some("never".into()));
        }
        if !self.selector.trim().is_empty() {
            source.set_selector(self.selector);
        }
        Attach {
            name: self.name(),
            role: Role::Receiver,
            settle_mode: SettleMode::Unsettled,
            source: Some(source),
            target: Some(Target::default()),
            properties,
            ..Attach::default()
        }
    }
}

/// Where the body starts, once enough of a message has come to tell.
pub fn head_length(start: &[u8], complete: bool) -> Result<Option<usize>, DecodeError> {
    match Head::parse(start) {
        Ok(head) if complete || head.length() < start.len() => Ok(Some(head.length())),
        Err(error) if complete || error != DecodeError::Truncated => Err(error),
        _ if start.len() > HEAD_BYTES_MAX => Err(DecodeError::Expected("at most 512 KiB before the body")),
        _ => Ok(None),
    }
}
