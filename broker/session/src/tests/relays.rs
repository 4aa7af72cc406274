//! What the relay of a bridge asks for in its open, and in its requests.

use weir_amqp::codec::Encoded;
use weir_amqp::message::Property;

use super::branches::session::XaSession;
use super::{ACCEPTED, available, orders, texts};
use crate::rig::{Rig, message};

fn relay(broker: &Rig, mode: &str, body: &str) {
    let mut client = broker.connect_with(|open| open.properties.set("weir:relay", Encoded::string(mode)));
    let sender = client.sender("orders");
    let sent = message(body, |draft| draft.set(Property::MessageId, Encoded::string("ID:1")));
    assert_eq!(client.send(sender, &sent), ACCEPTED);
    client.close();
}

#[test]
fn repeated_id_is_dropped_only_from_the_same_source_and_even_after_a_crash() {
    let (broker, _) = orders(&[]);
    relay(&broker, "deduplicate:a", "first");
    broker.crash();
    relay(&broker, "deduplicate:a", "repeat");
    relay(&broker, "deduplicate:b", "other source");
    relay(&broker, "in-order", "unchecked");
    assert_eq!(texts(&available(&broker, "orders")), ["first", "other source", "unchecked"]);
}

#[test]
fn no_other_client_may_speak_for_a_relay() {
    let (broker, _) = orders(&[]);
    let answer = XaSession::new(&broker).ask_with("relay-state", &[("target", Encoded::string("state"))]);
    assert_eq!(answer, "amqp:unauthorized-access");
}
