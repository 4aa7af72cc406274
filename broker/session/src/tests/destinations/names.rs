//! Aliases, and the prefixes that state a kind.

use weir_amqp::codec::Encoded;
use weir_amqp::condition;
use weir_amqp::message::Property;
use weir_config::{Action, Destination};

use super::{contents, in_namespace};
use crate::rig::{Rig, message, queue, text, topic, user};
use crate::tests::{ACCEPTED, condition_of, fill, post, texts};

fn with_alias(alias: &str, destination: Destination) -> Destination {
    Destination { aliases: vec![alias.into()], ..destination }
}

#[test]
fn alias_and_prefix_reach_the_same_queue_and_the_attach_echoes_the_name() {
    let broker = Rig::new([with_alias("jms/Orders", queue("orders"))]);
    for name in ["orders", "jms/Orders", "queue://orders", "queue://jms/Orders"] {
        let mut client = broker.connect();
        let (sender, anonymous) = (client.sender(name), client.sender_with(|_, _| ()));
        assert_eq!(client.answer(sender).unwrap().target.unwrap().address.as_deref(), Some(name));
        assert_eq!(client.send(sender, &text("a")), ACCEPTED);
        assert_eq!(client.send(anonymous, &message("b", |it| it.set(Property::To, Encoded::string(name)))), ACCEPTED);
    }
    broker.crash();
    assert_eq!(contents(&broker, "jms/Orders"), "a b a b a b a b");
}

#[test]
fn queue_and_topic_that_share_a_name_are_told_apart_by_prefix_or_capability() {
    let broker = Rig::new([with_alias("sales", queue("sales.queue")), with_alias("sales", topic("sales.topic"))]);
    let mut client = broker.connect();
    let subscriber = client.receiver("topic://sales");
    let by_capability = client.sender_with(|_, target| {
        (target.address, target.capabilities) = (Some("sales".into()), vec!["topic".into()]);
    });
    assert_eq!(client.send(by_capability, &text("capability")), ACCEPTED);
    fill(&broker, "topic://sales", &["prefix"]);
    fill(&broker, "sales", &["unstated"]);
    assert_eq!(texts(&client.receive(subscriber, 10)), ["capability", "prefix"]);
    assert_eq!(contents(&broker, "queue://sales"), "unstated");
}

#[test]
fn prefix_of_the_other_kind_is_refused() {
    let broker = Rig::new([queue("orders"), topic("news")]);
    let mut client = broker.connect();
    for name in ["topic://orders", "queue://news"] {
        for link in [client.sender(name), client.receiver(name)] {
            assert!(client.link_error(link).is_some(), "{name}");
        }
    }
}

#[test]
fn address_that_looks_like_a_prefix_or_a_pattern_is_still_an_address() {
    let names = ["queue://orders", "orders", "all.*", "all.>"];
    let broker = Rig::new(names.map(queue));
    for name in names {
        post(&broker, name, &text(name));
    }
    assert_eq!(names.map(|name| contents(&broker, name)), names);
}

#[test]
fn permission_and_tenancy_apply_to_the_real_address() {
    let broker = Rig::new([
        in_namespace("shop", with_alias("secret.orders", queue("open.orders"))),
        in_namespace("shop", with_alias("open.payroll", queue("secret.payroll"))),
        in_namespace("bank", with_alias("open.loans", queue("open.bank"))),
    ]);
    let mut clerk = user("clerk", &[Action::Send, Action::Receive]);
    (clerk.id.namespace, clerk.permissions[0].address) = ("shop".into(), "open.*".into());
    broker.configure(|configuration| configuration.users.push(clerk));
    let mut client = broker.log_in("clerk");
    let allowed = client.sender("secret.orders");
    assert_eq!(client.send(allowed, &text("a")), ACCEPTED);
    for (name, refusal) in [("open.payroll", condition::UNAUTHORIZED_ACCESS), ("open.loans", condition::NOT_FOUND)] {
        for link in [client.sender(name), client.receiver(name)] {
            assert_eq!(condition_of(client.link_error(link)), refusal, "{name}");
        }
    }
}

#[test]
fn expired_and_failed_messages_go_to_their_own_destinations() {
    let mut orders = Destination {
        error_destination: Some("failed".into()),
        expiry_destination: Some("expired".into()),
        expiration_policy: weir_config::ExpirationPolicy::Redirect,
        ..queue("orders")
    };
    orders.redelivery.limit = Some(0);
    let broker = Rig::new([orders, queue("failed"), queue("expired")]);
    fill(&broker, "orders", &["poison"]);
    post(&broker, "orders", &message("late", |draft| draft.header.ttl_ms = Some(1000)));
    let mut client = broker.connect();
    let receiver = client.receiver("orders");
    let poison = crate::tests::only(client.receive(receiver, 1));
    client.settle(&poison, crate::tests::modified(true, false));
    broker.pass(3000);
    assert_eq!(["orders", "failed", "expired"].map(|it| contents(&broker, it)), ["", "poison", "late"]);
}
