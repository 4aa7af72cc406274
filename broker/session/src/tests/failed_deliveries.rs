//! What counts against a message's redelivery limit, and what does not.

use weir_amqp::codec::{Encoded, Writer};
use weir_amqp::condition;
use weir_amqp::frame::Outcome;
use weir_amqp::message::Property;

use super::{available, delivery_counts, modified, only, orders, post, strict_orders, texts};
use crate::rig::{Client, Handle, Rig, message, queue};

const SILENCE_MS: u64 = 61_000;

/// Asks for the default outcome that Qpid JMS does.
fn jms_consumer(client: &mut Client) -> Handle {
    client.receiver_with("orders", |_, source| source.default_outcome = Some(modified(true, false)))
}

#[test]
fn killed_consumer_fails_only_its_oldest_message_and_the_rest_come_back_marked() {
    for is_jms in [false, true] {
        let broker = strict_orders(0, &["done", "fatal", "b", "c"]);
        let mut client = if is_jms { broker.connect_jms() } else { broker.connect() };
        let receiver = if is_jms { jms_consumer(&mut client) } else { client.receiver("orders") };
        let received = client.receive(receiver, 10);
        client.settle(&received[0], Outcome::Accepted);
        client.cut();
        assert_eq!(texts(&available(&broker, "failed")), ["fatal"]);
        let rest = available(&broker, "orders");
        assert_eq!((texts(&rest), delivery_counts(&rest)), (vec!["b", "c"], vec![1, 1]));
    }
}

#[test]
fn message_that_kills_every_consumer_reaches_its_limit_alone() {
    let broker = strict_orders(2, &["fatal", "b"]);
    for _ in 0..3 {
        let mut client = broker.connect();
        let receiver = client.receiver("orders");
        assert_eq!(texts(&client.receive(receiver, 10)), ["fatal", "b"]);
        client.cut();
    }
    assert_eq!(texts(&available(&broker, "failed")), ["fatal"]);
    assert_eq!(texts(&available(&broker, "orders")), ["b"]);
}

#[test]
fn killed_jms_transaction_fails_what_it_had_received_and_not_its_prefetch() {
    let broker = strict_orders(0, &["fatal", "b"]);
    let mut client = broker.connect_jms();
    let coordinator = client.coordinator();
    let (transaction, receiver) = (client.declare(coordinator), jms_consumer(&mut client));
    let received = client.receive(receiver, 10);
    client.accept_in(&transaction, &received[0]);
    client.cut();
    assert_eq!(texts(&available(&broker, "failed")), ["fatal"]);
}

#[test]
fn silence_is_no_failure_the_first_time_but_a_message_that_hangs_every_consumer_reaches_its_limit() {
    let broker = strict_orders(0, &["hangs", "b"]);
    for failed in [0, 1] {
        let mut client = broker.connect();
        let receiver = client.receiver("orders");
        client.receive(receiver, 10);
        broker.pass(20_000);
        broker.pass(SILENCE_MS);
        assert!(client.connection_error().is_some());
        assert_eq!(broker.depth("failed"), failed);
    }
    assert_eq!(texts(&available(&broker, "orders")), ["b"]);
}

#[test]
fn silence_after_a_restart_is_no_failure_either() {
    let broker = strict_orders(0, &["a"]);
    for restarts in [true, false] {
        let mut client = broker.connect();
        let receiver = client.receiver("orders");
        only(client.receive(receiver, 10));
        if restarts {
            broker.crash();
        } else {
            broker.pass(20_000);
            broker.pass(SILENCE_MS);
            assert!(client.connection_error().is_some());
        }
    }
    assert_eq!((broker.depth("orders"), broker.depth("failed")), (1, 0));
}

#[test]
fn client_that_gives_up_on_a_stalled_broker_fails_nothing() {
    let broker = strict_orders(0, &["a"]);
    let mut client = broker.connect_with(|open| open.idle_timeout_ms = 1000);
    let receiver = client.receiver("orders");
    only(client.receive(receiver, 10));
    broker.pass(5000);
    client.cut();

    let mut client = broker.connect();
    let receiver = client.receiver("orders");
    only(client.receive(receiver, 10));
    let error = |fields: &mut Writer<'_>| {
        fields.composite(0x1d, |error| _ = error.symbol(condition::RESOURCE_LIMIT_EXCEEDED));
    };
    client.write_frame(0, |writer| _ = writer.composite(0x18, error), &[]);
    assert_eq!((broker.depth("orders"), broker.depth("failed")), (1, 0));
}

#[test]
fn lost_bridge_of_another_broker_fails_nothing() {
    let broker = strict_orders(0, &["a"]);
    let mut client = broker.connect_with(|open| open.properties.set("product", Encoded::string("WeirClient")));
    let receiver = client.receiver("orders");
    only(client.receive(receiver, 10));
    client.cut();
    assert_eq!(delivery_counts(&available(&broker, "orders")), [1]);
}

#[test]
fn with_no_delay_set_a_message_that_keeps_failing_backs_off_and_others_pass_it() {
    let (broker, mut client) = orders(&["bad", "good"]);
    let receiver = client.receiver("orders");
    for _ in 0..6 {
        let received = only(client.receive(receiver, 1));
        assert_eq!(received.text(), "bad");
        client.settle(&received, modified(true, false));
    }
    let passing = only(client.receive(receiver, 1));
    assert_eq!(passing.text(), "good");
    client.settle(&passing, Outcome::Accepted);
    for rest_ms in [100, 200, 400] {
        broker.pass(rest_ms - 1);
        assert!(client.receive(receiver, 1).is_empty());
        broker.pass(3);
        let received = only(client.arrived(receiver));
        client.settle(&received, modified(true, false));
    }
    let reports = broker.with_engine(|engine| engine.cursors(engine.find("orders").unwrap().id));
    assert_eq!(reports[0].most_failed, Some((0, 9)));
}

#[test]
fn release_by_a_jms_listener_that_threw_is_a_failed_delivery() {
    for credit in [1, 10] {
        let broker = strict_orders(2, &["throws"]);
        let mut client = broker.connect_jms();
        let receiver = jms_consumer(&mut client);
        for count in 0..3 {
            let received = only(client.receive(receiver, credit));
            assert_eq!(received.head().header().delivery_count, count);
            client.settle(&received, Outcome::Released);
        }
        assert_eq!(broker.depth("failed"), 1);
    }
}

#[test]
fn prefetch_that_jms_gives_back_costs_nothing() {
    for is_transacted in [false, true] {
        let broker = strict_orders(0, &["a", "b", "c"]);
        let mut client = broker.connect_jms();
        if is_transacted {
            client.coordinator();
        }
        let receiver = jms_consumer(&mut client);
        let received = client.receive(receiver, 10);
        client.flow(receiver, 0);
        let given_back = &received[usize::from(!is_transacted)..];
        for prefetched in given_back {
            client.settle(prefetched, Outcome::Released);
        }
        assert_eq!(delivery_counts(&available(&broker, "orders")), vec![0; given_back.len()]);
    }
}

#[test]
fn message_that_jms_acknowledged_past_comes_back_marked_and_its_prefetch_does_not() {
    let broker = strict_orders(0, &["skipped", "done", "prefetched"]);
    let mut client = broker.connect_jms();
    let receiver = jms_consumer(&mut client);
    let received = client.receive(receiver, 10);
    client.settle(&received[1], Outcome::Accepted);
    client.close();
    assert_eq!(delivery_counts(&available(&broker, "orders")), [1, 0]);
}

#[test]
fn unit_of_order_stays_with_one_consumer_through_a_rollback() {
    let broker = Rig::new([queue("orders")]);
    for body in ["first", "second"] {
        post(&broker, "orders", &message(body, |draft| draft.set(Property::GroupId, Encoded::string("unit"))));
    }
    let mut client = broker.connect();
    let coordinator = client.coordinator();
    let (transaction, receiver) = (client.declare(coordinator), client.receiver("orders"));
    let first = only(client.receive(receiver, 2));
    client.accept_in(&transaction, &first);
    let second = only(client.arrived(receiver));
    let mut other = broker.connect();
    let waiting = other.receiver("orders");
    other.flow(waiting, 10);

    client.discharge(coordinator, &transaction, true);
    assert!(other.arrived(waiting).is_empty());
    client.settle(&second, Outcome::Released);
    assert_eq!(texts(&other.arrived(waiting)), ["first"]);
}
