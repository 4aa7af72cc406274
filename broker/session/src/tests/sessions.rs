//! AMQP 1.0, section 2.5, and the begin and end frames.

use weir_amqp::condition;
use weir_amqp::connection::LINKS_MAX;
use weir_amqp::frame::{Attach, Begin};

use super::{assert_usable, available, condition_of, orders, texts};
use crate::rig::{Client, Frame, text};

#[test]
fn begin_is_answered_with_the_clients_channel() {
    let (_, mut client) = orders(&[]);
    client.take_all();
    client.begin(7);
    assert!(matches!(client.take_all()[..], [Frame::Begin(Begin { remote_channel: Some(7), .. })]));
}

#[test]
fn end_is_answered_and_returns_the_sessions_messages_and_its_channel() {
    let broker = orders(&["a"]).0;
    let mut client = broker.connect_with(|open| open.channel_max = 0);
    let receiver = client.receiver("orders");
    assert_eq!(texts(&client.receive(receiver, 1)), ["a"]);
    client.end();
    assert_eq!(client.take_all().last(), Some(&Frame::End(None)));
    assert_eq!(texts(&available(&broker, "orders")), ["a"]);
    client.begin(0);
    assert_usable(&mut client);
}

#[test]
fn frame_for_an_unattached_handle_ends_only_its_session() {
    let misuses: [fn(&mut Client); 3] = [
        |client| client.flow(99, 1),
        |client| client.detach(99, true),
        |client| _ = client.transfer(99, &text("x"), |_| ()),
    ];
    for misuse in misuses {
        let (broker, mut client) = orders(&["a"]);
        client.begin(1);
        let receiver = client.receiver("orders");
        client.flow(receiver, 1);
        misuse(&mut client);
        assert_eq!(condition_of(client.session_error()), condition::UNATTACHED_HANDLE);
        assert_eq!(broker.with_frontend(|frontend| frontend.counters().protocol_errors), 1);
        assert_eq!(texts(&available(&broker, "orders")), ["a"]);
        client.channel = 0;
        assert_usable(&mut client);
    }
}

#[test]
fn session_that_ended_with_an_error_discards_input_until_the_clients_end() {
    let (broker, mut client) = orders(&[]);
    let sender = client.sender("orders");
    client.flow(99, 1);
    client.take_all();
    client.send(sender, &text("a"));
    client.flow(98, 1);
    client.end();
    assert_eq!((client.take_all(), broker.depth("orders")), (vec![], 0));
    client.begin(0);
    assert_usable(&mut client);
}

#[test]
fn handle_in_use_or_over_handle_max_closes_the_connection() {
    for (handle, expected) in [(0, condition::HANDLE_IN_USE), (LINKS_MAX, condition::FRAMING_ERROR)] {
        let (_, mut client) = orders(&[]);
        client.sender("orders");
        let attach = Attach { name: "second".into(), handle, ..Attach::default() };
        client.write_frame(0, |writer| attach.encode(writer), &[]);
        assert_eq!(condition_of(client.connection_error()), expected);
    }
}

#[test]
fn broker_uses_no_handle_over_the_clients_handle_max() {
    let (_, mut client) = orders(&[]);
    let begin = Begin { incoming_window: 10, outgoing_window: 10, handle_max: 0, ..Begin::default() };
    client.write_frame(1, |writer| begin.encode(writer), &[]);
    client.channel = 1;
    let (first, second) = (client.sender("orders"), client.sender("orders"));
    assert!(client.answer(first).is_some() && client.answer(second).is_none());
    assert_eq!(condition_of(client.connection_error()), condition::RESOURCE_LIMIT_EXCEEDED);
}

#[test]
fn transfers_keep_within_the_incoming_window() {
    let (_, mut client) = orders(&["a", "b", "c", "d"]);
    let receiver = client.receiver("orders");
    client.flow_with(receiver, |flow| (flow.link_credit, flow.incoming_window) = (Some(10), 2));
    assert_eq!(texts(&client.arrived(receiver)), ["a", "b"]);

    // Without next-incoming-id the window counts from the session's start.
    let of_session = |flow: &mut weir_amqp::frame::Flow| (flow.handle, flow.delivery_count) = (None, None);
    client.flow_with(receiver, |flow| {
        of_session(flow);
        (flow.next_incoming_id, flow.incoming_window) = (None, 3);
    });
    assert_eq!(texts(&client.arrived(receiver)), ["c"]);
    client.flow_with(receiver, of_session);
    assert_eq!(texts(&client.arrived(receiver)), ["d"]);
}

#[test]
fn echo_of_a_session_follows_its_next_outgoing_id_and_has_no_link_state() {
    let (_, mut client) = orders(&[]);
    client.take_all();
    client.flow_with(0, |flow| (flow.handle, flow.next_outgoing_id, flow.echo) = (None, 41, true));
    let [Frame::Flow(flow)] = &client.take_all()[..] else { panic!("expected one flow") };
    assert_eq!(flow.next_incoming_id, Some(41));
    assert_eq!((flow.handle, flow.delivery_count, flow.link_credit, flow.echo), (None, None, None, false));
}
