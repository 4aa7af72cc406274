//! AMQP 1.0, sections 2.6.1 to 2.6.6: attaching, detaching and recovering links.

use weir_amqp::condition;
use weir_amqp::frame::{Attach, Detach, Outcome, Role, SettleMode, Source, Target};

use super::{assert_usable, available, condition_of, fill, only, orders, texts};
use crate::rig::{Client, Frame, Handle, Rig, text, topic};

fn subscribe(client: &mut Client) -> Handle {
    client.receiver_with("prices", |attach, source| {
        attach.name = "mine".into();
        (source.durable, source.expiry_policy) = (2, Some("never".into()));
    })
}

fn recover(client: &mut Client) -> Handle {
    client.attach(Attach {
        name: "mine".into(),
        role: Role::Receiver,
        target: Some(Target::default()),
        ..Attach::default()
    })
}

#[test]
fn refused_link_is_attached_with_no_terminus_and_detached_at_once() {
    let (_, mut client) = orders(&[]);
    let (sender, receiver) = (client.sender("nowhere"), client.receiver("nowhere"));
    assert_eq!(client.answer(sender).unwrap().target, None);
    assert_eq!(client.answer(receiver).unwrap().source, None);
    for handle in [sender, receiver] {
        let detach = client.detached(handle).unwrap();
        assert!(detach.closed);
        assert_eq!(condition_of(detach.error), condition::NOT_FOUND);
    }
    assert_usable(&mut client);
}

#[test]
fn sender_with_no_target_is_refused() {
    let (_, mut client) = orders(&[]);
    let sender = client.attach(Attach { source: Some(Source::default()), ..Attach::default() });
    assert_eq!(condition_of(client.link_error(sender)), condition::INVALID_FIELD);
}

#[test]
fn detach_is_answered_alike() {
    let (_, mut client) = orders(&[]);
    for closed in [false, true] {
        let handle = client.receiver("orders");
        client.detach(handle, closed);
        assert_eq!(client.detached(handle), Some(Detach { handle, closed, error: None }));
    }
}

#[test]
fn input_in_flight_for_a_link_that_the_broker_closed_is_dropped() {
    let (broker, mut client) = orders(&[]);
    let sender = client.sender("nowhere");
    client.take_all();
    client.send(sender, &text("a"));
    client.detach(sender, true);
    assert_eq!((client.take_all(), broker.depth("orders")), (Vec::<Frame>::new(), 0));
}

#[test]
fn settle_modes_that_are_answered_are_the_ones_in_use() {
    let (broker, mut client) = orders(&["a", "b"]);
    let sender =
        client.sender_with(|attach, target| (attach.settles_second, target.address) = (true, Some("orders".into())));
    assert!(!client.answer(sender).unwrap().settles_second);

    for (asked, in_use) in [(SettleMode::Settled, SettleMode::Settled), (SettleMode::Mixed, SettleMode::Unsettled)] {
        let receiver = client.receiver_with("orders", |attach, _| attach.settle_mode = asked);
        assert_eq!(client.answer(receiver).unwrap().settle_mode, in_use);
        assert_eq!(only(client.receive(receiver, 1)).settled, in_use == SettleMode::Settled);
        assert_eq!(broker.depth("orders"), 1);
    }
}

#[test]
fn outcome_after_a_detach_that_did_not_close_the_link_is_applied() {
    let (broker, mut client) = orders(&["a", "b"]);
    let receiver = client.receiver("orders");
    let received = client.receive(receiver, 2);
    client.detach(receiver, false);
    client.settle(&received[0], Outcome::Accepted);
    broker.pass(1000);
    assert_eq!(texts(&available(&broker, "orders")), ["b"]);
}

#[test]
fn closing_a_link_returns_its_messages_at_once() {
    let (broker, mut client) = orders(&["a"]);
    let receiver = client.receiver("orders");
    client.flow(receiver, 1);
    client.detach(receiver, true);
    assert_eq!(texts(&available(&broker, "orders")), ["a"]);
}

#[test]
fn incomplete_unsettled_map_refuses_the_link_and_gets_no_new_delivery() {
    let (_, mut client) = orders(&["a"]);
    let receiver = client.receiver_with("orders", |attach, _| attach.incomplete_unsettled = true);
    assert!(client.receive(receiver, 1).is_empty());
    assert_eq!(condition_of(client.link_error(receiver)), condition::NOT_IMPLEMENTED);
}

#[test]
fn link_with_no_source_recovers_its_subscription_and_receives_from_it() {
    let broker = Rig::new([topic("prices")]);
    let mut client = broker.connect();
    let first = subscribe(&mut client);
    client.detach(first, false);
    fill(&broker, "prices", &["a"]);

    let recovered = recover(&mut client);
    assert_eq!(client.answer(recovered).unwrap().source.unwrap().address.as_deref(), Some("prices"));
    assert_eq!(texts(&client.receive(recovered, 10)), ["a"]);
    client.detach(recovered, true);
    assert_eq!(broker.status("prices").subscriptions, 0);
}

#[test]
fn recovered_link_takes_nothing_from_a_subscription_that_is_in_use() {
    let broker = Rig::new([topic("prices")]);
    let mut client = broker.connect();
    subscribe(&mut client);
    fill(&broker, "prices", &["a"]);
    let recovered = recover(&mut client);
    assert!(client.receive(recovered, 10).is_empty());
    assert_eq!(condition_of(client.link_error(recovered)), condition::RESOURCE_LOCKED);
}

#[test]
fn link_with_no_source_that_the_broker_does_not_know_gets_no_source() {
    let (_, mut client) = orders(&[]);
    let recovered = recover(&mut client);
    assert_eq!(client.answer(recovered).unwrap().source, None);
    assert_eq!(condition_of(client.link_error(recovered)), condition::NOT_FOUND);
}
