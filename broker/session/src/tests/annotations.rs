//! AMQP 1.0, section 3.4.5: the annotations of a `modified` outcome are merged into the message's.

use weir_amqp::codec::Encoded;
use weir_amqp::condition;
use weir_amqp::frame::{DeliveryState, Outcome};

use super::{available, condition_of, fill, only, orders, post, strict_orders};
use crate::rig::{Received, Rig, message, topic};

fn adding(failed: bool, entries: &[(&str, &str)]) -> Outcome {
    let annotations = entries.iter().map(|(key, value)| (*key, Encoded::string(value))).collect();
    Outcome::Modified { failed, undeliverable_here: false, annotations: Some(Box::new(annotations)) }
}

fn annotation(received: &Received, key: &str) -> Option<String> {
    received.head().annotation(key).and_then(|value| value.text().map(String::from))
}

#[test]
fn annotations_replace_those_of_the_same_key_add_up_and_survive_a_restart() {
    let (broker, mut client) = orders(&[]);
    let own = |draft: &mut weir_amqp::message::Draft| {
        draft.annotations.set("x-opt-kept", Encoded::string("own"));
        draft.annotations.set("x-opt-replaced", Encoded::string("own"));
    };
    post(&broker, "orders", &message("a", own));
    let receiver = client.receiver("orders");
    let first = only(client.receive(receiver, 10));
    client.settle(&first, adding(false, &[("x-opt-replaced", "first")]));
    let second = only(client.arrived(receiver));
    assert_eq!(annotation(&second, "x-opt-replaced").unwrap(), "first");
    client.settle(&second, adding(true, &[("x-opt-new", "second")]));
    broker.crash();
    let last = only(available(&broker, "orders"));
    let values = ["x-opt-kept", "x-opt-replaced", "x-opt-new"].map(|key| annotation(&last, key).unwrap());
    assert_eq!((values, last.text()), (["own", "first", "second"].map(String::from), "a"));
}

#[test]
fn annotations_go_with_the_message_to_its_error_destination() {
    let broker = strict_orders(0, &["a"]);
    let mut client = broker.connect();
    let receiver = client.receiver("orders");
    let received = only(client.receive(receiver, 1));
    client.settle(&received, adding(true, &[("x-opt-why", "no stock")]));
    assert_eq!(annotation(&only(available(&broker, "failed")), "x-opt-why").unwrap(), "no stock");
}

#[test]
fn annotations_of_one_subscriber_do_not_reach_another() {
    let broker = Rig::new([topic("news")]);
    let mut client = broker.connect();
    let (one, other) = (client.receiver("news"), client.receiver("news"));
    fill(&broker, "news", &["a"]);
    let received = only(client.receive(one, 1));
    client.settle(&received, adding(false, &[("x-opt-note", "mine")]));
    assert_eq!(annotation(&only(client.receive(one, 1)), "x-opt-note").unwrap(), "mine");
    assert_eq!(annotation(&only(client.receive(other, 1)), "x-opt-note"), None);
}

#[test]
fn annotations_in_a_transaction_take_effect_only_if_it_commits() {
    for fail in [false, true] {
        let (broker, mut client) = orders(&["a"]);
        let coordinator = client.coordinator();
        let (id, receiver) = (client.declare(coordinator), client.receiver("orders"));
        let received = only(client.receive(receiver, 1));
        let outcome = Some(adding(false, &[("x-opt-note", "seen")]));
        client.dispose(&received, true, Some(DeliveryState::Transactional { id: id.clone(), outcome }));
        client.discharge(coordinator, &id, fail);
        assert_eq!(annotation(&only(available(&broker, "orders")), "x-opt-note").is_none(), fail);
    }
}

#[test]
fn annotations_over_the_limit_close_the_link_and_the_message_stays() {
    let (broker, mut client) = orders(&["a"]);
    let receiver = client.receiver("orders");
    let received = only(client.receive(receiver, 1));
    client.settle(&received, adding(false, &[("x-opt-trace", &"x".repeat(20_000))]));
    assert_eq!(condition_of(client.link_error(receiver)), condition::RESOURCE_LIMIT_EXCEEDED);
    assert_eq!(annotation(&only(available(&broker, "orders")), "x-opt-trace"), None);
}
