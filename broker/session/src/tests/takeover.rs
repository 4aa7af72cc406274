//! A client that reconnects while the broker still believes in its old connection.

use weir_amqp::condition;
use weir_amqp::frame::Open;

use super::{condition_of, delivery_counts, fill, only, texts};
use crate::rig::{Client, Frame, Handle, Rig, topic};

fn subscriber(broker: &Rig) -> (Client, Handle) {
    let mut client = broker.connect_with(|open| open.container_id = "billing".into());
    let receiver = client.receiver_with("news", |attach, source| {
        attach.name = "all".into();
        (source.durable, source.expiry_policy) = (2, Some("never".into()));
    });
    (client, receiver)
}

/// A connection that wants its client id for itself alone, as Qpid JMS does.
fn sole(broker: &Rig) -> Client {
    broker.connect_with(|open| {
        (open.container_id, open.desired) = ("billing".into(), vec!["sole-connection-for-container".into()]);
    })
}

fn answer(client: &mut Client) -> Option<Open> {
    client.take(|frame| if let Frame::Open(open) = frame { Some(Open::clone(open)) } else { None })
}

#[test]
fn new_link_takes_a_durable_subscription_over_with_its_messages_in_order_and_none_failed() {
    let mut news = topic("news");
    news.redelivery.limit = Some(0);
    let broker = Rig::new([news]);
    let (mut old, old_link) = subscriber(&broker);
    fill(&broker, "news", &["a", "b"]);
    only(old.receive(old_link, 1));

    let (mut new, new_link) = subscriber(&broker);
    assert_eq!(condition_of(old.link_error(old_link)), condition::LINK_STOLEN);
    // Its answer is a closing detach, which must not end the subscription.
    old.detach(old_link, true);
    let received = new.receive(new_link, 10);
    assert_eq!((texts(&received), delivery_counts(&received)), (vec!["a", "b"], vec![1, 0]));
}

#[test]
fn silent_holder_of_a_client_id_gives_way_within_seconds() {
    let broker = Rig::new([]);
    let mut dead = sole(&broker);
    assert_eq!(answer(&mut dead).unwrap().idle_timeout_ms, 5000);
    broker.pass(1000);
    let mut newcomer = sole(&broker);
    broker.pass(4000);
    assert!(answer(&mut newcomer).is_none());
    broker.pass(1100);
    broker.pass(100);
    assert_eq!(condition_of(dead.connection_error()), condition::CONNECTION_FORCED);
    assert!(answer(&mut newcomer).is_some() && newcomer.connection_error().is_none());
}

#[test]
fn holder_that_is_heard_keeps_its_client_id() {
    let broker = Rig::new([]);
    let mut holder = sole(&broker);
    broker.pass(1000);
    let mut newcomer = sole(&broker);
    holder.heartbeat();
    broker.pass(100);
    assert_eq!(condition_of(newcomer.connection_error()), condition::INVALID_FIELD);
    assert!(holder.connection_error().is_none());
}

#[test]
fn holder_with_no_rival_may_be_silent_as_long_as_any_client() {
    let broker = Rig::new([]);
    let mut holder = sole(&broker);
    for _ in 0..5 {
        broker.pass(10_000);
    }
    assert!(holder.connection_error().is_none());
}
