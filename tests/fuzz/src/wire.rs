//! What clients send, and what other brokers answer.

use weir_amqp::codec::{Encoded, Map, Writer};
use weir_amqp::connection::{Connection, Event, Outgoing};
use weir_amqp::frame::{Attach, Control, DeliveryState, Open, Role, Sasl, SaslCode, Source, Target};
use weir_amqp::message::{BodyMeter, Draft, Head, Header, Property, section};
use weir_config::Overrides;
use weir_engine::{Message, matches};
use weir_selector::Selector;

pub const EXAMPLE_SELECTOR: &str =
    "n BETWEEN -1 AND 2.5e3 / 2 AND (JMSType LIKE 'a\\_%' ESCAPE '\\' OR JMSMessageID NOT IN ('x')) AND y IS NULL";

/// A server that agrees to everything.
pub fn frames(mut input: &[u8]) {
    let mut server = Connection::server(vec!["ANONYMOUS".into()]);
    while let Some(event) = server.handle_input(&mut input) {
        answer(&mut server, event);
    }
}

/// A client, as bridges and the command line use it.
pub fn answers(mut input: &[u8]) {
    let mut client = Connection::client();
    while let Some(event) = client.handle_input(&mut input) {
        converse(&mut client, event);
    }
}

fn answer(server: &mut Connection, event: Event<'_>) {
    match event {
        Event::Sasl(_) => server.send_sasl(&Sasl::Outcome { code: SaslCode::Ok, data: None }),
        Event::Open(_) => server.open(Open::default()),
        Event::Attach { link, attach, .. } => {
            _ = server.accept(link, attach.answer());
            server.grant(link, 10, false);
        }
        Event::Flow { link: Some(link), .. } => {
            server.transfer(link, Outgoing::default(), [&[1; 600], &[2]], true);
            server.finish_drain(link);
        }
        Event::Transfer(part) => server.settle(part.delivery, DeliveryState::ACCEPTED),
        Event::Detach { link, closed, error } => server.detach(link, closed, error),
        Event::LinkFailed { link, error } => server.detach(link, true, Some(error)),
        _ => {}
    }
}

pub fn example_frames() -> Vec<u8> {
    example_exchange().0
}

pub fn example_answers() -> Vec<u8> {
    example_exchange().1
}

/// What that client says to that server, and what it is answered.
fn example_exchange() -> (Vec<u8>, Vec<u8>) {
    let (mut client, mut server) = (Connection::client(), Connection::server(vec!["ANONYMOUS".into()]));
    let (mut said, mut answered) = (Vec::new(), Vec::new());
    for _ in 0..6 {
        let bytes = client.output().to_vec();
        client.consume_output(bytes.len());
        let mut input = &bytes[..];
        while let Some(event) = server.handle_input(&mut input) {
            answer(&mut server, event);
        }
        said.extend(&bytes);
        let bytes = server.output().to_vec();
        server.consume_output(bytes.len());
        let mut input = &bytes[..];
        while let Some(event) = client.handle_input(&mut input) {
            converse(&mut client, event);
        }
        answered.extend(&bytes);
    }
    (said, answered)
}

fn converse(client: &mut Connection, event: Event<'_>) {
    match event {
        Event::Sasl(Sasl::Mechanisms(_)) => {
            client.send_sasl(&Sasl::Init { mechanism: "ANONYMOUS".into(), response: None, hostname: None })
        }
        Event::Sasl(_) => client.open(Open::default()),
        Event::Open(_) => {
            let (session, mut source) = (client.begin().expect("there is always channel 0"), Source::default());
            source.set_selector("a = 1");
            let receiver = Attach { role: Role::Receiver, source: Some(source), ..Attach::default() };
            _ = client.attach(session, Attach { target: Some(Target::default()), ..Attach::default() });
            _ = client.attach(session, receiver).map(|link| client.grant(link, 2, true));
        }
        Event::Flow { link: Some(link), .. } => {
            _ = client.transfer(link, Outgoing::default(), [&example_message(), &[]], true)
        }
        Event::Transfer(part) => {
            client.settle(part.delivery, DeliveryState::ACCEPTED);
            client.detach(part.link, true, None);
        }
        _ => {}
    }
}

/// Takes a message as the broker does. One that is accepted must still be valid after an edit.
pub fn message(input: &[u8]) {
    _ = (Control::decode(input), Header::split(input));
    let Ok(head) = Head::parse(input).and_then(|head| head.validate().map(|()| head)) else { return };
    let measure = |step: usize| {
        let mut meter = BodyMeter::default();
        input[head.length()..]
            .chunks(step)
            .try_for_each(|piece| meter.feed(piece))
            .and(meter.finish())
            .ok()
            .map(|()| meter.payload_bytes())
    };
    assert_eq!(measure(usize::MAX), measure(3), "a size must not depend on the frames");
    let overrides = Overrides { priority: Some(1), time_to_live_ms: Some(5), ..Overrides::default() };
    let message = Message::compose(&head, input, None, head.counted_bytes(), &overrides, 1);
    assert_eq!(Head::parse(message.head()).and_then(|edited| edited.validate()), Ok(()));
    let (added, mut annotated): (Map, _) = ([("x-opt-a", Encoded::long(1))].into_iter().collect(), Vec::new());
    let bare = head.annotate(&added, &mut annotated);
    annotated.extend(&input[bare..]);
    assert_eq!(Head::parse(&annotated).and_then(|edited| edited.validate()), Ok(()));
    matches(&Selector::parse(EXAMPLE_SELECTOR).expect("it is valid"), message.head(), 0);
}

pub fn example_message() -> Vec<u8> {
    let mut draft = Draft::default();
    draft.header.durable = true;
    draft.annotations.set("x-opt-delivery-delay", Encoded::long(5));
    draft.set(Property::MessageId, Encoded::string("ID:1"));
    draft.set(Property::Subject, Encoded::string("a_b"));
    draft.application.set("n", Encoded::long(1));
    let mut bytes = draft.encode();
    Writer::new(&mut bytes).descriptor(section::DATA).binary(b"body");
    bytes
}

/// A selector, and after a zero byte, the message to try it on.
pub fn selector(input: &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == 0);
    let text = parts.next().and_then(|text| str::from_utf8(text).ok());
    if let Some(selector) = text.and_then(|text| Selector::parse(text).ok()) {
        matches(&selector, parts.next().unwrap_or(&example_message()), 0);
    }
}
