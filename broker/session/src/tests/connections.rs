//! AMQP 1.0, sections 2.2 to 2.4, and the open and close frames.

use weir_amqp::codec::Encoded;
use weir_amqp::condition;
use weir_amqp::connection::{FRAME_BYTES_MAX, SESSIONS_MAX};
use weir_amqp::frame::{DeliveryState, Open, Transfer};
use weir_amqp::message::Property;

use super::{ACCEPTED, assert_usable, condition_of, only, orders, post, rejection};
use crate::rig::{AMQP_HEADER, Frame, SASL_HEADER, message, text};

#[test]
fn supported_header_is_answered_with_the_same_and_open_is_the_first_frame() {
    let (_, mut client) = orders(&[]);
    let frames = client.take_all();
    assert!(matches!(frames[..], [Frame::Header(AMQP_HEADER), Frame::Open(_), Frame::Begin(_)]), "{frames:?}");
}

#[test]
fn unsupported_header_is_answered_with_a_supported_one_and_a_hang_up() {
    let (broker, _) = orders(&[]);
    for header in [b"AMQP\x00\x00\x09\x01", b"AMQP\x00\x01\x01\x00", b"AMQP\x02\x01\x00\x00", b"GET / HT"] {
        let mut client = broker.dial();
        client.write(header);
        assert_eq!(client.take_all(), [Frame::Header(SASL_HEADER)]);
        assert!(client.is_hung_up());
    }
}

#[test]
fn malformed_frame_header_closes_the_connection_with_a_framing_error() {
    let [a, b, c, d] = (FRAME_BYTES_MAX + 1).to_be_bytes();
    let too_short = [0, 0, 0, 7, 2, 0, 0, 0];
    let offset_in_header = [0, 0, 0, 8, 1, 0, 0, 0];
    let unknown_type = [0, 0, 0, 8, 2, 9, 0, 0];
    for header in [too_short, offset_in_header, unknown_type, [a, b, c, d, 2, 0, 0, 0]] {
        let (_, mut client) = orders(&[]);
        client.write(&header);
        assert_eq!(condition_of(client.connection_error()), condition::FRAMING_ERROR);
        assert!(client.is_hung_up());
    }
}

#[test]
fn extended_header_and_empty_frames_are_ignored() {
    let (_, mut client) = orders(&[]);
    client.write(&[0, 0, 0, 12, 3, 0, 0, 0, 1, 2, 3, 4]);
    client.write(&[0, 0, 0, 8, 2, 0, 0, 7]);
    assert_usable(&mut client);
}

#[test]
fn frame_before_open_is_answered_with_open_and_close() {
    let mut client = orders(&[]).0.dial();
    client.write(&AMQP_HEADER);
    client.begin(0);
    let frames = client.take_all();
    assert!(matches!(frames[..], [Frame::Header(_), Frame::Open(_), Frame::Close(Some(_))]), "{frames:?}");
}

#[test]
fn open_on_another_channel_than_zero_is_a_framing_error() {
    let mut client = orders(&[]).0.dial();
    client.write(&AMQP_HEADER);
    client.write_frame(1, |writer| Open::default().encode(writer), &[]);
    assert_eq!(condition_of(client.connection_error()), condition::FRAMING_ERROR);
}

#[test]
fn channel_over_channel_max_is_a_framing_error() {
    let (_, mut client) = orders(&[]);
    client.begin(SESSIONS_MAX - 1);
    assert_usable(&mut client);
    client.begin(SESSIONS_MAX);
    assert_eq!(condition_of(client.connection_error()), condition::FRAMING_ERROR);
}

#[test]
fn broker_uses_no_channel_over_the_clients_channel_max() {
    let mut client = orders(&[]).0.connect_with(|open| open.channel_max = 0);
    client.take_all();
    client.begin(1);
    let frames = client.take_all();
    assert!(matches!(frames[..], [Frame::Close(Some(_))]), "{frames:?}");
}

#[test]
fn close_on_any_channel_is_answered_and_nothing_follows() {
    let (broker, mut client) = orders(&[]);
    let receiver = client.receiver("orders");
    client.flow(receiver, 1);
    client.take_all();
    client.write_frame(9, |writer| _ = writer.composite(0x18, |_| ()), &[]);
    post(&broker, "orders", &text("late"));
    assert_eq!(client.take_all(), [Frame::Close(None)]);
    assert!(client.is_hung_up());
}

#[test]
fn input_after_an_error_is_discarded() {
    let (broker, mut client) = orders(&[]);
    let sender = client.sender("orders");
    client.open(|_| ());
    assert_eq!(condition_of(client.connection_error()), condition::ILLEGAL_STATE);
    assert_eq!(client.send(sender, &text("a")), None);
    assert_eq!(broker.depth("orders"), 0);
}

#[test]
fn socket_is_dropped_if_the_client_never_answers_a_close() {
    let (broker, mut client) = orders(&[]);
    client.open(|_| ());
    let connections = || broker.with_frontend(|frontend| frontend.connection_count());
    assert_eq!(connections(), 1, "the broker reads on after its close");
    broker.pass(2000);
    assert_eq!(connections(), 0);
}

#[test]
fn heartbeats_are_sent_within_the_clients_idle_time_out() {
    let broker = orders(&[]).0;
    let mut client = broker.connect_with(|open| open.idle_timeout_ms = 1000);
    for _ in 0..5 {
        client.take_all();
        for _ in 0..20 {
            broker.pass(50);
        }
        assert!(client.take_all().contains(&Frame::Empty));
    }
}

#[test]
fn silent_client_is_closed_after_twice_the_announced_idle_time_out() {
    let (broker, mut silent) = orders(&[]);
    let mut alive = broker.connect();
    let announced_ms =
        silent.take(|frame| if let Frame::Open(open) = frame { Some(open.idle_timeout_ms) } else { None });
    let step_ms = u64::from(announced_ms.unwrap()) / 4;
    for _ in 0..8 {
        broker.pass(step_ms);
        alive.heartbeat();
    }
    assert_eq!(silent.connection_error(), None);
    broker.pass(step_ms);
    broker.pass(step_ms);
    assert_eq!(condition_of(silent.connection_error()), condition::RESOURCE_LIMIT_EXCEEDED);
    assert_usable(&mut alive);
}

#[test]
fn idle_time_out_that_is_too_short_is_refused_with_an_error() {
    let mut client = orders(&[]).0.connect_with(|open| open.idle_timeout_ms = 1);
    assert_eq!(condition_of(client.connection_error()), condition::INVALID_FIELD);
}

#[test]
fn transfers_and_errors_keep_to_the_smallest_frame_size() {
    let broker = orders(&[]).0;
    let mut client = broker.connect_with(|open| open.max_frame_size = 512);
    let (body, address) = ("b".repeat(5000), "a".repeat(1000));
    let (sender, receiver) = (client.sender("orders"), client.receiver("orders"));
    assert_eq!(client.send(sender, &text(&body)), ACCEPTED);
    assert_eq!(only(client.receive(receiver, 1)).text(), body);

    let (anonymous, coordinator) = (client.sender_with(|_, _| ()), client.coordinator());
    let state = DeliveryState::Transactional { id: client.declare(coordinator), outcome: None };
    let unroutable = message("", |draft| draft.set(Property::To, Encoded::string(&address)));
    let id = client.start_send(anonymous, &unroutable, |transfer: &mut Transfer<'_>| {
        (transfer.tag, transfer.state) = (&[7; 32], Some(state.clone()));
    });
    assert_eq!(rejection(client.state_of(id)).condition, condition::NOT_FOUND);
    let refused = client.sender(&address);
    assert_eq!(condition_of(client.link_error(refused)), condition::NOT_FOUND);
    assert!(client.frame_bytes_max <= 512, "a frame had {} bytes", client.frame_bytes_max);
}

#[test]
fn attach_that_cannot_be_answered_within_the_frame_size_is_refused() {
    let broker = orders(&["a"]).0;
    let mut client = broker.connect_with(|open| open.max_frame_size = 512);
    let receiver =
        client.receiver_with("orders", |_, source| source.set_selector(&format!("a = '{}'", "x".repeat(600))));
    assert_eq!(condition_of(client.link_error(receiver)), condition::FRAME_SIZE_TOO_SMALL);
    assert_eq!(broker.status("orders").consumers, 0);

    client.receiver("orders");
    client.receiver_with("orders", |attach, _| attach.name = "n".repeat(600));
    assert_eq!(condition_of(client.connection_error()), condition::FRAME_SIZE_TOO_SMALL);
    assert_eq!(broker.status("orders").consumers, 0);
    assert!(client.frame_bytes_max <= 512 && client.is_hung_up());
}
