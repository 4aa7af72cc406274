//! AMQP 1.0, section 5.3.

use weir_amqp::frame::{Sasl, SaslCode};
use weir_config::Action;

use super::{assert_usable, orders};
use crate::rig::{AMQP_HEADER, Client, Frame, PASSWORD, Rig, SASL_HEADER, user};

const REFUSED: Frame = Frame::Sasl(Sasl::Outcome { code: SaslCode::BadCredentials, data: None });

/// A broker that needs a login.
fn guarded() -> Rig {
    let broker = orders(&[]).0;
    broker.configure(|configuration| {
        configuration.broker.allow_anonymous = false;
        configuration.users.push(user("ann", &[Action::Send]));
    });
    broker
}

/// A client that has been offered the mechanisms, which are returned too.
pub(super) fn greet(broker: &Rig) -> (Client, Vec<String>) {
    let mut client = broker.dial();
    client.write(&SASL_HEADER);
    let frames = client.take_all();
    let [Frame::Header(SASL_HEADER), Frame::Sasl(Sasl::Mechanisms(names))] = &frames[..] else { panic!("{frames:?}") };
    (client, names.clone())
}

pub(super) fn init(mechanism: &str, response: Option<&str>) -> Sasl {
    Sasl::Init { mechanism: mechanism.into(), response: response.map(Into::into), hostname: None }
}

#[test]
fn mechanisms_are_announced_strongest_first() {
    assert_eq!(greet(&guarded()).1, ["SCRAM-SHA-256", "PLAIN"]);
    assert_eq!(greet(&orders(&[]).0).1, ["SCRAM-SHA-256", "PLAIN", "ANONYMOUS"]);
}

#[test]
fn client_that_skips_a_required_login_is_answered_with_the_sasl_header() {
    let mut client = guarded().dial();
    client.write(&AMQP_HEADER);
    assert_eq!(client.take_all(), [Frame::Header(SASL_HEADER)]);
    assert!(client.is_hung_up());
}

#[test]
fn mechanism_that_was_not_offered_fails_at_once() {
    let broker = guarded();
    for mechanism in ["CRAM-MD5", "ANONYMOUS", "EXTERNAL", "plain", ""] {
        for response in [None, Some("x")] {
            let (mut client, _) = greet(&broker);
            client.write_sasl(&init(mechanism, response));
            assert_eq!(client.take_all(), [REFUSED], "{mechanism}");
            assert!(client.is_hung_up());
        }
    }
}

#[test]
fn login_is_followed_by_new_headers_with_or_without_an_initial_response() {
    let (broker, credentials) = (guarded(), format!("\0ann\0{PASSWORD}"));
    for is_initial in [true, false] {
        let (mut client, _) = greet(&broker);
        client.write_sasl(&init("PLAIN", is_initial.then_some(&credentials)));
        if !is_initial {
            assert_eq!(client.take_all(), [Frame::Sasl(Sasl::Challenge(Vec::new()))]);
            client.write_sasl(&Sasl::Response(credentials.clone().into()));
        }
        client.write(&AMQP_HEADER);
        let succeeded = Frame::Sasl(Sasl::Outcome { code: SaslCode::Ok, data: None });
        assert_eq!(client.take_all(), [succeeded, Frame::Header(AMQP_HEADER)]);
        client.open(|_| ());
        client.begin(0);
        assert_usable(&mut client);
    }
}

#[test]
fn wrong_password_or_a_response_out_of_turn_fails_with_no_additional_data() {
    let broker = guarded();
    for frame in [init("PLAIN", Some("\0ann\0wrong")), Sasl::Response(b"x".into())] {
        let (mut client, _) = greet(&broker);
        client.write_sasl(&frame);
        assert_eq!(client.take_all(), [REFUSED]);
        assert!(client.is_hung_up());
    }
}

#[test]
fn empty_sasl_frame_or_an_amqp_frame_ends_the_connection() {
    for frame in [[0, 0, 0, 8, 2, 1, 0, 0], [0, 0, 0, 8, 2, 0, 0, 0]] {
        let (mut client, _) = greet(&guarded());
        client.write(&frame);
        assert!(client.is_hung_up());
    }
}

#[test]
fn channel_bytes_and_extended_header_of_a_sasl_frame_are_ignored() {
    let (mut client, _) = greet(&orders(&[]).0);
    client.write(b"\x00\x00\x00\x1d\x03\x01\xff\xff....\x00\x53\x41\xc0\x0c\x01\xa3\x09ANONYMOUS");
    assert_eq!(client.take_all(), [Frame::Sasl(Sasl::Outcome { code: SaslCode::Ok, data: None })]);
}
