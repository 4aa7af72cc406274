//! What the running broker reads: whole conversations, logins, and the admin port's inputs.

use weir_amqp::codec::{Encoded, Writer};
use weir_amqp::frame::{Outcome, Sasl};
use weir_amqp::message::{Head, Property, section};
use weir_config::Action;
use weir_server::{content, parsers};
use weir_session::rig::{self, AMQP_HEADER, PASSWORD, Rig, SASL_HEADER, message, queue, text, topic, user};

/// The client's two messages in the example of RFC 7677, on a line each.
pub const EXAMPLE_SCRAM: &str = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO\n\
    c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
pub const EXAMPLE_SUBJECT: &[u8] = b"\x31\x0c\x30\x0a\x06\x03\x55\x04\x03\x0c\x03ann";
pub const EXAMPLE_QUERY: &str = "/v1/messages?address=orders&selector=n%20%3D%201&limit=5&all=true&sequences=1,2";
/// Well formed, and wrongly signed.
pub const EXAMPLE_TOKEN: &str = "dXNlcg.1900000000000.c2lnbmF0dXJl";

fn open_broker() -> Rig {
    Rig::new([queue("orders"), topic("prices")])
}

fn guarded_broker() -> Rig {
    let broker = open_broker();
    broker.configure(|configuration| {
        configuration.broker.allow_anonymous = false;
        configuration.users.push(user("user", &[Action::Send]));
    });
    broker
}

/// The broker has to write only valid frames, and to hold nothing for a client that has gone.
fn converse(broker: &Rig, mut input: &[u8]) {
    let mut client = broker.dial();
    while !input.is_empty() && !client.is_hung_up() {
        // Frame by frame, so that a disposition can follow the transfer that it is for.
        let stated = input.first_chunk().map_or(0, |size| u32::from_be_bytes(*size) as usize);
        let length = if input.starts_with(b"AMQP") { 8 } else { stated.max(8) };
        let (frame, rest) = input.split_at(length.min(input.len()));
        client.write(frame);
        client.frames.clear();
        input = rest;
    }
    client.cut();
    broker.pass(60_000);
    assert_eq!((broker.status("orders").consumers, broker.status("prices").consumers), (0, 0));
    assert!(broker.with_engine(|engine| engine.transactions().is_empty()));
}

pub fn broker(input: &[u8]) {
    converse(&open_broker(), input);
}

pub fn example_conversation() -> Vec<u8> {
    let mut client = open_broker().connect();
    let (sender, anonymous, coordinator) =
        (client.sender("orders"), client.sender_with(|_, _| ()), client.coordinator());
    let receiver = client.receiver_with("orders", |_, source| source.set_selector("n IS NULL"));
    let subscriber = client.receiver_with("prices", |_, source| source.durable = 2);
    client.sender_with(|_, target| target.dynamic = true);
    client.send(sender, &text("a"));
    client.send(anonymous, &message("b", |draft| draft.set(Property::To, Encoded::string("prices"))));
    let (transaction, received) = (client.declare(coordinator), client.receive(receiver, 2));
    client.accept_in(&transaction, &received[0]);
    client.send_in(&transaction, sender, &text("c"));
    client.discharge(coordinator, &transaction, false);
    client.flow_with(subscriber, |flow| (flow.link_credit, flow.drain) = (Some(5), true));
    let published = client.arrived(subscriber);
    client.settle(&published[0], Outcome::Released);
    client.detach(subscriber, true);
    client.end();
    client.close();
    client.written
}

pub fn login(input: &[u8]) {
    converse(&guarded_broker(), input);
}

pub fn example_login() -> Vec<u8> {
    let mut client = guarded_broker().dial();
    client.write(&SASL_HEADER);
    client.write_sasl(&Sasl::Init { mechanism: "PLAIN".into(), response: None, hostname: None });
    client.write_sasl(&Sasl::Response(format!("\0user\0{PASSWORD}").into()));
    client.write(&AMQP_HEADER);
    client.open(|_| ());
    client.written
}

pub fn scram(input: &[u8]) {
    let mut lines = input.splitn(2, |byte| *byte == b'\n');
    let is_in = rig::parsers::scram(lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    assert_eq!(is_in, input == EXAMPLE_SCRAM.as_bytes(), "only the right proof logs in");
}

pub fn subject(input: &[u8]) {
    let is_named = parsers::subject(input);
    assert!(is_named || input != EXAMPLE_SUBJECT);
}

pub fn query(input: &[u8]) {
    let is_valid = parsers::query(input);
    assert!(is_valid || input != EXAMPLE_QUERY.as_bytes());
}

pub fn token(input: &[u8]) {
    let token = String::from_utf8_lossy(input);
    assert!(
        !guarded_broker().with_frontend(|frontend| parsers::session_token(frontend, &token)),
        "no token can be guessed"
    );
}

/// A message as the admin API and the command line show it.
pub fn content(input: &[u8]) {
    let Ok(head) = Head::parse(input) else { return };
    let body = &input[head.length()..];
    _ = (content::head(&head), content::body(body, false, 20));
    assert_eq!(content::whole_body(body)["truncated"], false);
}

pub fn example_content() -> Vec<u8> {
    let mut bytes = message("", |draft| draft.application.set("n", Encoded::long(1)));
    bytes.truncate(Head::parse(&bytes).expect("it is valid").length());
    Writer::new(&mut bytes).descriptor(section::VALUE).map(|entries| {
        entries.string("list").list(|list| _ = list.double(0.5).binary(b"b").symbols(&["s".into()]));
    });
    bytes
}
