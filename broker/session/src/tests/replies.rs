//! Requests from other AMQP clients that Qpid JMS answers.

use weir_amqp::codec::{Encoded, Item};
use weir_amqp::condition;
use weir_amqp::message::{Property, jms};

use super::{ACCEPTED, condition_of, only, post, rejection, texts};
use crate::rig::{Client, Handle, Rig, message, queue, text, topic};

fn temporary(client: &mut Client, capabilities: &[&str]) -> (Handle, String) {
    let handle = client.receiver_with("", |_, source| {
        (source.address, source.dynamic) = (None, true);
        source.capabilities = capabilities.iter().map(|name| name.to_string()).collect();
    });
    (handle, client.answer(handle).unwrap().source.unwrap().address.unwrap())
}

fn byte(value: i8) -> Encoded {
    Encoded::new(|writer| writer.byte(value))
}

fn addressed(address: &str, kind: i8) -> Vec<u8> {
    message("anonymous", |draft| {
        draft.set(Property::To, Encoded::string(address));
        draft.annotations.set(jms::DESTINATION_KIND, byte(kind));
    })
}

#[test]
fn qpid_jms_alone_is_told_the_kind_of_a_reply_address() {
    let broker = Rig::new([topic("prices"), queue("answers"), topic("news")]);
    let (mut requester, mut jms, mut other) = (broker.connect(), broker.connect_jms(), broker.connect());
    let (for_jms, for_other) = (jms.receiver("prices"), other.receiver("prices"));
    let kinds = [
        ("answers".into(), Some(0)),
        ("news".into(), Some(1)),
        (temporary(&mut requester, &[]).1, Some(2)),
        (temporary(&mut requester, &["temporary-topic"]).1, Some(3)),
        ("nowhere".into(), None),
    ];
    for (address, kind) in kinds {
        let request = message("request", |draft| {
            draft.annotations.set("x-opt-mine", Encoded::long(1));
            draft.set(Property::ReplyTo, Encoded::string(&address));
        });
        post(&broker, "prices", &request);
        let received = only(jms.receive(for_jms, 1));
        assert_eq!(received.head().annotation(jms::REPLY_KIND), kind.map(Item::Byte));
        assert_eq!(received.head().annotation("x-opt-mine"), Some(Item::Long(1)));
        assert_eq!((received.head().property(Property::ReplyTo).text(), received.text()), (Some(&*address), "request"));
        assert_eq!(only(other.receive(for_other, 1)).bytes, request);
    }
}

#[test]
fn kind_that_the_requester_stated_is_left_alone() {
    let broker = Rig::new([queue("orders")]);
    let request = message("request", |draft| {
        draft.annotations.set(jms::REPLY_KIND, byte(1));
        draft.set(Property::ReplyTo, Encoded::string("orders"));
    });
    post(&broker, "orders", &request);
    let mut jms = broker.connect_jms();
    let receiver = jms.receiver("orders");
    assert_eq!(only(jms.receive(receiver, 1)).bytes, request);
}

#[test]
fn reply_to_a_temporary_queue_arrives_although_it_is_sent_as_to_a_topic() {
    let broker = Rig::new([]);
    let (mut requester, mut jms) = (broker.connect(), broker.connect_jms());
    let (replies, address) = temporary(&mut requester, &[]);
    let direct = jms
        .sender_with(|_, target| (target.address, target.capabilities) = (Some(address.clone()), vec!["topic".into()]));
    let anonymous = jms.sender_with(|_, _| ());
    assert_eq!(jms.send(direct, &text("direct")), ACCEPTED);
    assert_eq!(jms.send(anonymous, &addressed(&address, 1)), ACCEPTED);
    assert_eq!(texts(&requester.receive(replies, 10)), ["direct", "anonymous"]);
}

#[test]
fn declared_queue_is_no_topic_but_only_qpid_jms_is_held_to_its_annotation() {
    let broker = Rig::new([queue("orders")]);
    let (mut jms, mut other) = (broker.connect_jms(), broker.connect());
    let direct = jms
        .sender_with(|_, target| (target.address, target.capabilities) = (Some("orders".into()), vec!["topic".into()]));
    assert_eq!(condition_of(jms.link_error(direct)), condition::NOT_FOUND);
    let (from_jms, from_other) = (jms.sender_with(|_, _| ()), other.sender_with(|_, _| ()));
    assert_eq!(rejection(jms.send(from_jms, &addressed("orders", 1))).condition, condition::NOT_FOUND);
    assert_eq!(other.send(from_other, &addressed("orders", 1)), ACCEPTED);
}
