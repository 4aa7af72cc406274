//! Aliases, patterns, copies, and the settings that change what a queue keeps or who gets it.

mod copies;
mod deduplication;
mod exclusive;
mod names;
mod on_demand;
mod overflow;
mod selectors;
mod topic_patterns;

use weir_amqp::codec::Encoded;
use weir_amqp::message::Property;
use weir_config::{CopySource, Destination, OnDemand};

use super::{available, texts};
use crate::rig::{Client, Handle, Received, Rig, message, queue, topic};

const IDLE_MS: u64 = 10_000;

fn queue_pattern(pattern: &str, maximum: u32) -> Destination {
    let on_demand = Some(OnDemand { maximum, idle_time_ms: IDLE_MS });
    Destination { address_pattern: Some(pattern.into()), on_demand, ..queue(pattern) }
}

fn topic_pattern(pattern: &str) -> Destination {
    Destination { address_pattern: Some(pattern.into()), ..topic(pattern) }
}

/// A queue that copies from each address what the selector beside it takes.
fn copying(address: &str, sources: &[(&str, &str)]) -> Destination {
    let source = |(address, selector): &(&str, &str)| CopySource {
        address: address.to_string(),
        kind: None,
        selector: selector.to_string(),
    };
    Destination { copy_from: sources.iter().map(source).collect(), ..queue(address) }
}

fn in_namespace(namespace: &str, mut destination: Destination) -> Destination {
    destination.id.namespace = namespace.into();
    destination
}

fn with_property(body: &str, name: &str, value: &str) -> Vec<u8> {
    message(body, |draft| draft.application.set(name, Encoded::string(value)))
}

/// The bodies that a queue would deliver, with spaces between.
fn contents(broker: &Rig, address: &str) -> String {
    texts(&available(broker, address)).join(" ")
}

fn removed(broker: &Rig, address: &str, reason: &str) -> u64 {
    broker.status(address).removed.get(reason).copied().unwrap_or(0)
}

fn durable_subscriber(client: &mut Client, name: &str, address: &str) -> Handle {
    client.receiver_with(address, |attach, source| {
        attach.name = name.into();
        (source.durable, source.expiry_policy) = (2, Some("never".into()));
        source.capabilities = vec!["topic".into()];
    })
}

/// Each message as its body and the address in its `to`.
fn addressed(received: &[Received]) -> Vec<String> {
    let describe =
        |it: &Received| format!("{} to {}", it.text(), it.head().property(Property::To).text().unwrap_or_default());
    received.iter().map(describe).collect()
}
