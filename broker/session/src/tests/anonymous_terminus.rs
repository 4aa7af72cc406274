//! "Using the AMQP Anonymous Terminus for Message Routing", version 1.0.

use weir_amqp::codec::{Encoded, Item};
use weir_amqp::message::Property;
use weir_amqp::{Error, condition};
use weir_config::Action;

use super::{ACCEPTED, available, orders, rejection, texts};
use crate::rig::{Frame, Rig, message, queue, text, user};

fn to(address: &str, body: &str) -> Vec<u8> {
    message(body, |draft| draft.set(Property::To, Encoded::string(address)))
}

#[track_caller]
fn assert_names_delivery(error: &Error, condition: &str, id: u32) {
    assert_eq!(error.condition, condition);
    assert_eq!(error.info.get("delivery-tag"), Some(Item::Binary(&id.to_be_bytes())));
}

#[test]
fn relay_is_offered_and_routes_each_message_by_its_address() {
    let broker = Rig::new([queue("orders"), queue("invoices")]);
    let mut client = broker.connect();
    let offered = client.take(|frame| if let Frame::Open(open) = frame { Some(open.offered.clone()) } else { None });
    assert!(offered.unwrap().contains(&"ANONYMOUS-RELAY".into()));
    let sender = client.sender_with(|_, _| ());
    assert_eq!(client.answer(sender).unwrap().target.unwrap().address, None);
    for address in ["orders", "invoices"] {
        assert_eq!(client.send(sender, &to(address, address)), ACCEPTED);
        assert_eq!(texts(&available(&broker, address)), [address]);
    }
}

#[test]
fn unroutable_message_is_rejected_with_its_delivery_tag_and_the_link_goes_on() {
    let (_, mut client) = orders(&[]);
    let sender = client.sender_with(|_, _| ());
    for unroutable in [to("nowhere", "a"), to("nowhere", &"x".repeat(700_000)), text("no address")] {
        let id = client.start_send(sender, &unroutable, |_| ());
        assert_names_delivery(&rejection(client.state_of(id)), condition::NOT_FOUND, id);
    }
    assert_eq!(client.send(sender, &to("orders", "a")), ACCEPTED);
}

#[test]
fn unroutable_message_that_cannot_be_rejected_closes_the_link_with_its_delivery_tag() {
    let (_, mut client) = orders(&[]);
    let presettling = client.sender_with(|_, _| ());
    let lacking =
        client.sender_with(|attach, _| attach.source.as_mut().unwrap().outcomes = vec!["amqp:accepted:list".into()]);
    for sender in [presettling, lacking] {
        let id = client.start_send(sender, &to("nowhere", "a"), |transfer| transfer.settled = sender == presettling);
        assert_eq!(client.state_of(id), None);
        assert_names_delivery(&client.link_error(sender).unwrap(), condition::NOT_FOUND, id);
    }
}

#[test]
fn message_gets_the_error_that_an_attach_to_its_address_would() {
    let broker = orders(&[]).0;
    broker.configure(|configuration| configuration.users.push(user("reader", &[Action::Receive])));
    let mut client = broker.log_in("reader");
    let (direct, anonymous) = (client.sender("orders"), client.sender_with(|_, _| ()));
    let refusal = client.link_error(direct).unwrap();
    assert_eq!(refusal.condition, condition::UNAUTHORIZED_ACCESS);
    assert_names_delivery(&rejection(client.send(anonymous, &to("orders", "a"))), &refusal.condition, 0);
}

#[test]
fn unroutable_message_keeps_its_transaction_from_committing() {
    let (broker, mut client) = orders(&[]);
    let (coordinator, sender) = (client.coordinator(), client.sender_with(|_, _| ()));
    let transaction = client.declare(coordinator);
    client.send_in(&transaction, sender, &to("orders", "a"));
    assert_eq!(rejection(client.send_in(&transaction, sender, &to("nowhere", "b"))).condition, condition::NOT_FOUND);
    assert_eq!(
        rejection(client.discharge(coordinator, &transaction, false)).condition,
        condition::TRANSACTION_ROLLBACK
    );
    assert_eq!(broker.depth("orders"), 0);
}
