//! AMQP 1.0, sections 3.3 and 3.4: what each outcome does to a message.

use weir_amqp::codec::Writer;
use weir_amqp::frame::{DeliveryState, Disposition, Outcome, Role};

use super::{ACCEPTED, available, fill, modified, only, orders, texts};
use crate::rig::{Rig, queue};

/// Longer than any wait before a first redelivery.
const BACK_OFF_MS: u64 = 10_000;

#[test]
fn acquired_message_goes_to_no_other_link_and_an_accepted_one_never_returns() {
    let (broker, mut client) = orders(&["a"]);
    let receiver = client.receiver("orders");
    let received = only(client.receive(receiver, 10));
    assert_eq!(received.head().header().delivery_count, 0);
    assert!(available(&broker, "orders").is_empty());
    client.settle(&received, Outcome::Accepted);
    client.settle(&received, Outcome::Released);
    client.cut();
    assert_eq!(broker.depth("orders"), 0);
}

#[test]
fn only_a_failed_delivery_raises_the_delivery_count() {
    for (outcome, count) in [(Outcome::Released, 0), (modified(false, false), 0), (modified(true, false), 1)] {
        let (broker, mut client) = orders(&["a"]);
        let receiver = client.receiver("orders");
        let received = only(client.receive(receiver, 1));
        client.settle(&received, outcome);
        broker.pass(BACK_OFF_MS);
        assert_eq!(only(available(&broker, "orders")).head().header().delivery_count, count);
    }
}

#[test]
fn message_that_is_undeliverable_here_goes_only_to_other_links() {
    let (broker, mut client) = orders(&["a"]);
    let receiver = client.receiver("orders");
    let received = only(client.receive(receiver, 10));
    client.settle(&received, modified(false, true));
    assert!(client.arrived(receiver).is_empty());
    assert_eq!(texts(&available(&broker, "orders")), ["a"]);
}

#[test]
fn rejected_message_is_not_delivered_again_and_goes_to_the_error_destination() {
    let orders = weir_config::Destination { error_destination: Some("failed".into()), ..queue("orders") };
    let broker = Rig::new([orders, queue("failed")]);
    fill(&broker, "orders", &["a"]);
    let mut client = broker.connect();
    let receiver = client.receiver("orders");
    let received = only(client.receive(receiver, 10));
    client.settle(&received, Outcome::Rejected(None));
    assert!(client.arrived(receiver).is_empty());
    assert_eq!(texts(&available(&broker, "failed")), ["a"]);
}

#[test]
fn default_outcome_applies_to_a_settlement_with_no_state_and_to_a_lost_link() {
    for (default_outcome, depth) in [(Outcome::Accepted, 0), (Outcome::Released, 2)] {
        let (broker, mut client) = orders(&["a", "b"]);
        let receiver = client.receiver_with("orders", |_, source| source.default_outcome = Some(default_outcome));
        let received = client.receive(receiver, 2);
        client.dispose(&received[0], true, None);
        client.cut();
        assert_eq!(broker.depth("orders"), depth);
    }
}

#[test]
fn received_state_and_a_senders_disposition_change_nothing() {
    let (broker, mut client) = orders(&["a"]);
    let receiver = client.receiver("orders");
    let received = only(client.receive(receiver, 10));
    let progress = |writer: &mut Writer<'_>| {
        writer.composite(0x15, |fields| {
            fields.bool(true).uint(received.id).null().null().composite(0x23, |state| _ = state.uint(0).ulong(0));
        });
    };
    client.write_frame(0, progress, &[]);
    let of_sender = Disposition { role: Role::Sender, first: 0, last: 0, settled: true, state: ACCEPTED };
    client.write_frame(0, |writer| of_sender.encode(writer), &[]);
    assert_eq!((broker.depth("orders"), client.arrived(receiver).len()), (1, 0));
    client.settle(&received, Outcome::Accepted);
    assert_eq!(broker.depth("orders"), 0);
}

#[test]
fn one_disposition_settles_a_range_across_links() {
    let (broker, mut client) = orders(&["a", "b", "c"]);
    for _ in 0..3 {
        let receiver = client.receiver("orders");
        client.flow(receiver, 1);
    }
    let range = Disposition { role: Role::Receiver, first: 0, last: 1, settled: true, state: ACCEPTED };
    client.write_frame(0, |writer| range.encode(writer), &[]);
    client.close();
    assert_eq!(texts(&available(&broker, "orders")), ["c"]);
}

#[test]
fn acceptance_by_a_receiver_that_settles_second_is_confirmed_once_it_would_survive_a_power_cut() {
    let (broker, mut client) = orders(&["a"]);
    let receiver = client.receiver_with("orders", |attach, _| attach.settles_second = true);
    let received = only(client.receive(receiver, 1));
    broker.hold_log(true);
    client.dispose(&received, false, ACCEPTED);
    assert_eq!(client.settlement(Role::Sender, received.id), None);
    broker.hold_log(false);
    assert_eq!(client.settlement(Role::Sender, received.id).unwrap().state, ACCEPTED);
    broker.crash();
    assert_eq!(broker.depth("orders"), 0);
}

#[test]
fn release_by_a_receiver_that_settles_second_is_confirmed_before_the_tag_is_used_again() {
    let (broker, mut client) = orders(&["a"]);
    let receiver = client.receiver_with("orders", |attach, _| attach.settles_second = true);
    let received = only(client.receive(receiver, 2));
    broker.hold_log(true);
    let released = Some(DeliveryState::Outcome(Outcome::Released));
    client.dispose(&received, false, released.clone());
    assert_eq!(client.settlement(Role::Sender, received.id).unwrap().state, released);
}

#[test]
fn outcome_that_came_too_late_to_be_applied_is_not_confirmed() {
    let (broker, mut client) = orders(&["a"]);
    let receiver = client.receiver_with("orders", |attach, _| attach.settles_second = true);
    let received = only(client.receive(receiver, 1));
    client.detach(receiver, true);
    client.dispose(&received, false, ACCEPTED);
    assert_eq!((client.settlement(Role::Sender, received.id), broker.depth("orders")), (None, 1));
}
