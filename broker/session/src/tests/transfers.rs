//! AMQP 1.0, sections 2.6.12 to 2.6.14, and the transfer frame.

use weir_amqp::codec::Writer;
use weir_amqp::condition;
use weir_amqp::frame::Outcome;
use weir_amqp::message::section;

use super::{ACCEPTED, available, condition_of, only, orders, post, rejection, texts};
use crate::rig::{Client, text};

#[test]
fn frames_of_two_links_may_be_interleaved() {
    let (broker, mut client) = orders(&[]);
    let (first, second, message) = (client.sender("orders"), client.sender("orders"), text("split"));
    let id = client.transfer(first, &message[..5], |transfer| transfer.more = true);
    assert_eq!(client.send(second, &text("whole")), ACCEPTED);
    client.transfer(first, &message[5..], |transfer| transfer.delivery_id = None);
    assert_eq!(client.state_of(id), ACCEPTED);
    assert_eq!(texts(&available(&broker, "orders")), ["whole", "split"]);
}

#[test]
fn transfer_that_belongs_to_no_delivery_ends_the_session() {
    let misuses: [fn(&mut Client); 3] = [
        |client| _ = client.transfer(0, &text("a"), |transfer| transfer.delivery_id = None),
        |client| {
            client.transfer(0, &[0], |transfer| transfer.more = true);
            client.transfer(0, &text("a"), |_| ());
        },
        |client| {
            let receiver = client.receiver("orders");
            client.transfer(receiver, &text("a"), |_| ());
        },
    ];
    for misuse in misuses {
        let (broker, mut client) = orders(&[]);
        client.sender("orders");
        misuse(&mut client);
        assert!(client.session_error().is_some() && !client.is_hung_up());
        assert_eq!(broker.depth("orders"), 0);
    }
}

#[test]
fn aborted_delivery_is_discarded_whatever_its_more_flag_and_payload() {
    let (broker, mut client) = orders(&[]);
    let (sender, message) = (client.sender("orders"), text("aborted"));
    let id = client.transfer(sender, &message[..5], |transfer| transfer.more = true);
    client.transfer(sender, &message[5..], |transfer| {
        (transfer.delivery_id, transfer.more, transfer.aborted) = (None, true, true);
    });
    assert_eq!(client.state_of(id), None);
    assert_eq!(client.send(sender, &text("next")), ACCEPTED);
    assert_eq!(texts(&available(&broker, "orders")), ["next"]);
}

#[test]
fn delivery_is_settled_if_any_of_its_transfers_is() {
    for settled_first in [true, false] {
        let (broker, mut client) = orders(&[]);
        let (sender, message) = (client.sender("orders"), text("a"));
        let id = client
            .transfer(sender, &message[..5], |transfer| (transfer.more, transfer.settled) = (true, settled_first));
        client.transfer(sender, &message[5..], |transfer| {
            (transfer.delivery_id, transfer.settled) = (None, !settled_first)
        });
        assert_eq!((client.state_of(id), broker.depth("orders")), (None, 1));
    }
}

#[test]
fn resumed_delivery_that_the_broker_does_not_know_is_ignored() {
    let (broker, mut client) = orders(&[]);
    let (sender, message) = (client.sender("orders"), text("resumed"));
    client.transfer(sender, &message, |transfer| transfer.resume = true);
    client.transfer(sender, &message[..5], |transfer| (transfer.resume, transfer.more) = (true, true));
    client.transfer(sender, &message[5..], |transfer| transfer.delivery_id = None);
    assert_eq!(client.send(sender, &text("new")), ACCEPTED);
    assert_eq!(texts(&available(&broker, "orders")), ["new"]);
}

#[test]
fn unknown_message_format_is_rejected() {
    let (_, mut client) = orders(&[]);
    let sender = client.sender("orders");
    let id = client.transfer(sender, &text("a"), |transfer| transfer.format = 0x8001_3700);
    assert_eq!(rejection(client.state_of(id)).condition, condition::NOT_IMPLEMENTED);
}

#[test]
fn deliveries_have_consecutive_ids_and_distinct_tags_of_at_most_32_bytes() {
    let (_, mut client) = orders(&["a", "b", "c"]);
    let receiver = client.receiver("orders");
    let received = client.receive(receiver, 3);
    assert_eq!(received.iter().map(|delivery| delivery.id).collect::<Vec<_>>(), [0, 1, 2]);
    let tags: std::collections::HashSet<_> = received.iter().map(|delivery| &delivery.tag).collect();
    assert!(tags.len() == 3 && tags.iter().all(|tag| (1..=32).contains(&tag.len())));
}

#[test]
fn large_message_with_only_a_body_has_no_empty_transfer() {
    let (broker, mut client) = orders(&[]);
    let mut message = Vec::new();
    Writer::new(&mut message).descriptor(section::DATA).binary(&vec![7; 600_000]);
    post(&broker, "orders", &message);
    let receiver = client.receiver("orders");
    let received = only(client.receive(receiver, 1));
    assert!(!received.transfers.contains(&0), "{:?}", received.transfers);
    assert!(received.bytes == message);
}

#[test]
fn message_over_the_receivers_max_message_size_is_not_sent_even_by_a_byte() {
    let (broker, mut client) = orders(&["a"]);
    let size = text("a").len() as u64;
    let receiver = client.receiver_with("orders", |attach, _| attach.max_message_size = size);
    let received = only(client.receive(receiver, 2));
    // The delivery count makes the header longer.
    client.settle(&received, super::modified(true, false));
    broker.pass(10_000);
    assert!(client.arrived(receiver).is_empty());
    assert_eq!(texts(&available(&broker, "orders")), ["a"]);
}

#[test]
fn refused_send_closes_the_link_of_a_sender_whose_outcomes_lack_rejected() {
    let (_, mut client) = orders(&[]);
    let mut sender_with = |outcomes: &[&str]| {
        client.sender_with(|attach, target| {
            target.address = Some("orders".into());
            attach.source.as_mut().unwrap().outcomes =
                outcomes.iter().map(|name| format!("amqp:{name}:list")).collect();
        })
    };
    let (unlisted, allowing, lacking) =
        (sender_with(&[]), sender_with(&["accepted", "rejected"]), sender_with(&["accepted"]));
    for sender in [unlisted, allowing] {
        assert_eq!(rejection(client.send(sender, b"no section")).condition, condition::DECODE_ERROR);
        assert_eq!(client.detached(sender), None);
    }
    assert_eq!(client.send(lacking, &text("a")).and_then(|state| state.into_outcome()), Some(Outcome::Accepted));
    assert_eq!(client.send(lacking, b"no section"), None);
    assert_eq!(condition_of(client.link_error(lacking)), condition::DECODE_ERROR);
}
