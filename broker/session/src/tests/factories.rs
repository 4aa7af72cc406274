//! What a ConnectionFactory sets for its clients.

use weir_config::{ConnectionFactory, MessageDefaults};

use super::{ACCEPTED, available, fill, post, rejection, texts};
use crate::rig::{Frame, Rig, message, queue, text};

fn broker_with(mut factory: ConnectionFactory) -> Rig {
    let broker = Rig::new([queue("orders")]);
    factory.id.uid = "factory".into();
    broker.configure(|configuration| {
        (configuration.broker.default_factory, configuration.factories) = (Some("factory".into()), vec![factory]);
    });
    broker
}

#[test]
fn defaults_apply_only_where_the_sender_set_nothing() {
    let defaults = MessageDefaults { priority: Some(7), time_to_live_ms: Some(5000), time_to_deliver_ms: None };
    let broker = broker_with(ConnectionFactory { defaults, ..Default::default() });
    post(
        &broker,
        "orders",
        &message("own", |draft| (draft.header.priority, draft.header.ttl_ms) = (Some(5), Some(50_000))),
    );
    fill(&broker, "orders", &["plain"]);
    let priorities: Vec<_> = available(&broker, "orders").iter().map(|it| it.head().header().priority).collect();
    assert_eq!(priorities, [Some(7), Some(5)]);
    broker.pass(6000);
    assert_eq!(texts(&available(&broker, "orders")), ["own"]);
}

#[test]
fn default_delay_holds_a_message_back() {
    let defaults = MessageDefaults { time_to_deliver_ms: Some(5000), ..Default::default() };
    let broker = broker_with(ConnectionFactory { defaults, ..Default::default() });
    fill(&broker, "orders", &["later"]);
    broker.pass(4999);
    assert!(available(&broker, "orders").is_empty());
    broker.pass(1);
    assert_eq!(texts(&available(&broker, "orders")), ["later"]);
}

#[test]
fn transaction_timeout_takes_the_place_of_the_brokers() {
    for (timeout_ms, commits) in [(1000, false), (40_000, true)] {
        let broker = broker_with(ConnectionFactory { transaction_timeout_ms: Some(timeout_ms), ..Default::default() });
        broker.configure(|configuration| configuration.broker.transaction_timeout_ms = 10_000);
        let mut client = broker.connect();
        let (coordinator, sender) = (client.coordinator(), client.sender("orders"));
        let transaction = client.declare(coordinator);
        client.send_in(&transaction, sender, &text("a"));
        broker.pass(if commits { 20_000 } else { 5000 });
        let answer = client.discharge(coordinator, &transaction, false);
        if commits {
            assert_eq!(answer, ACCEPTED);
        } else {
            assert!(rejection(answer).condition.starts_with("amqp:transaction:"));
        }
    }
}

#[test]
fn idle_timeout_is_asked_for_by_half_and_drops_a_silent_client() {
    for timeout_ms in [4000, 600_000] {
        let broker = broker_with(ConnectionFactory { idle_timeout_ms: Some(timeout_ms), ..Default::default() });
        let mut client = broker.connect();
        let asked = client.take(|frame| if let Frame::Open(open) = frame { Some(open.idle_timeout_ms) } else { None });
        assert_eq!(asked, Some(timeout_ms / 2));
        for (eighths, is_closed) in [(7, false), (5, true)] {
            for _ in 0..eighths {
                broker.pass(u64::from(timeout_ms) / 8);
            }
            assert_eq!(client.connection_error().is_some(), is_closed);
        }
    }
}
