//! The broker's behaviour on the wire, in memory. See [`crate::rig`].

mod annotations;
mod anonymous_terminus;
mod branches;
mod budget;
mod connections;
mod destinations;
mod durability;
mod factories;
mod failed_deliveries;
mod failover;
mod flow_control;
mod large_sends;
mod links;
mod messages;
mod outcomes;
mod relays;
mod replies;
mod sasl;
mod sessions;
mod sites;
mod streams;
mod tags;
mod takeover;
mod termini;
mod tokens;
mod transactions;
mod transfers;

use weir_amqp::Error;
use weir_amqp::frame::{DeliveryState, Outcome};
use weir_config::Destination;

use crate::rig::{Client, Handle, Received, Rig, queue, text};

const ACCEPTED: Option<DeliveryState> = Some(DeliveryState::ACCEPTED);

/// A broker with the queue `orders`, which holds these messages, and a client of it.
fn orders(bodies: &[&str]) -> (Rig, Client) {
    let broker = Rig::new([queue("orders")]);
    fill(&broker, "orders", bodies);
    let client = broker.connect();
    (broker, client)
}

/// A broker whose queue `orders` holds these messages, and moves one to `failed` once it is past `limit`.
fn strict_orders(limit: u32, bodies: &[&str]) -> Rig {
    let mut orders = Destination { error_destination: Some("failed".into()), ..queue("orders") };
    orders.redelivery.limit = Some(limit);
    let broker = Rig::new([orders, queue("failed")]);
    fill(&broker, "orders", bodies);
    broker
}

#[track_caller]
fn fill(broker: &Rig, address: &str, bodies: &[&str]) {
    for body in bodies {
        post(broker, address, &text(body));
    }
}

/// Sends a message through a connection of its own.
#[track_caller]
fn post(broker: &Rig, address: &str, message: &[u8]) {
    let mut client = broker.connect();
    let sender = client.sender(address);
    assert_eq!(client.send(sender, message), ACCEPTED);
    client.close();
}

/// What a new consumer gets. It releases that again.
fn available(broker: &Rig, address: &str) -> Vec<Received> {
    let mut client = broker.connect();
    let receiver = client.receiver_with(address, |_, source| source.default_outcome = Some(Outcome::Released));
    let received = client.receive(receiver, 1000);
    client.close();
    received
}

fn texts(received: &[Received]) -> Vec<&str> {
    received.iter().map(Received::text).collect()
}

fn delivery_counts(received: &[Received]) -> Vec<u32> {
    received.iter().map(|received| received.head().header().delivery_count).collect()
}

#[track_caller]
fn only(received: Vec<Received>) -> Received {
    let [received] = received.try_into().expect("exactly one message has arrived");
    received
}

#[track_caller]
fn rejection(state: Option<DeliveryState>) -> Error {
    match state.and_then(DeliveryState::into_outcome) {
        Some(Outcome::Rejected(Some(error))) => *error,
        outcome => panic!("expected a rejection, not {outcome:?}"),
    }
}

#[track_caller]
fn condition_of(error: Option<Error>) -> String {
    error.expect("the broker has sent an error").condition
}

fn modified(failed: bool, undeliverable_here: bool) -> Outcome {
    Outcome::Modified { failed, undeliverable_here, annotations: None }
}

/// Shows that the connection and its current session still work.
#[track_caller]
fn assert_usable(client: &mut Client) {
    let sender: Handle = client.sender("orders");
    assert_eq!(client.send(sender, &text("still here")), ACCEPTED);
}
