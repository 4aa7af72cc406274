//! How many bridges' streams one user may make the broker remember.

use weir_amqp::codec::Encoded;
use weir_amqp::condition;
use weir_engine::{DEDUPLICATED_STREAMS_MAX, NUMBERED_STREAMS_MAX, StreamClaim};

use super::{ACCEPTED, condition_of, orders};
use crate::rig::{Client, Handle, Rig, text};

const WEEK_MS: u64 = 7 * 24 * 3_600_000;

fn stream(client: &mut Client, property: &str, key: usize) -> Handle {
    client.sender_with(|attach, target| {
        attach.properties.set(property, Encoded::string(&key.to_string()));
        target.address = Some("orders".into());
    })
}

/// Sends one message with this tag in a stream, through a connection of its own.
fn send_in_stream(broker: &Rig, property: &str, key: usize, tag: &'static [u8]) {
    let mut client = broker.connect();
    let sender = stream(&mut client, property, key);
    let id = client.start_send(sender, &text("a"), |transfer| transfer.tag = tag);
    assert_eq!(client.state_of(id), ACCEPTED);
    client.close();
    broker.pass(1);
}

#[test]
fn keys_past_the_limit_replace_the_users_least_used_one_even_after_a_restart() {
    let (broker, _) = orders(&[]);
    for key in 0..DEDUPLICATED_STREAMS_MAX {
        send_in_stream(&broker, "weir:deduplicate", key, &[7; 16]);
    }
    broker.crash();
    send_in_stream(&broker, "weir:deduplicate", 0, &[7; 16]);
    let stored = broker.depth("orders");
    send_in_stream(&broker, "weir:deduplicate", DEDUPLICATED_STREAMS_MAX, &[7; 16]);
    send_in_stream(&broker, "weir:deduplicate", 0, &[7; 16]);
    assert_eq!(broker.depth("orders"), stored + 1);
    send_in_stream(&broker, "weir:deduplicate", 1, &[7; 16]);
    assert_eq!(broker.depth("orders"), stored + 2);
}

#[test]
fn user_with_every_key_attached_is_refused_another_and_other_users_are_not() {
    let (broker, mut client) = orders(&[]);
    for key in 0..DEDUPLICATED_STREAMS_MAX {
        stream(&mut client, "weir:deduplicate", key);
    }
    let surplus = stream(&mut client, "weir:deduplicate", DEDUPLICATED_STREAMS_MAX);
    assert_eq!(condition_of(client.link_error(surplus)), condition::RESOURCE_LIMIT_EXCEEDED);
    send_in_stream(&broker, "weir:stream", 1000, &[0, 0, 0, 0, 0, 0, 0, 1]);
    assert!(broker.with_engine(|engine| {
        let destination = engine.find("orders").unwrap().id;
        engine.claim_stream(StreamClaim { user: 1, numbered: false, destination, stream: 1 }, |_| true)
    }));
}

#[test]
fn numbered_stream_is_forgotten_only_after_a_week_unused() {
    let (broker, _) = orders(&[]);
    for key in 0..NUMBERED_STREAMS_MAX {
        send_in_stream(&broker, "weir:stream", key, &[0, 0, 0, 0, 0, 0, 0, 1]);
    }
    let mut client = broker.connect();
    let surplus = stream(&mut client, "weir:stream", NUMBERED_STREAMS_MAX);
    assert_eq!(condition_of(client.link_error(surplus)), condition::RESOURCE_LIMIT_EXCEEDED);
    broker.pass(WEEK_MS);
    send_in_stream(&broker, "weir:stream", NUMBERED_STREAMS_MAX, &[0, 0, 0, 0, 0, 0, 0, 1]);
}
