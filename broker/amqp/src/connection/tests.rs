use super::*;
use crate::frame::{Attach, DeliveryState, Role};

/// A client that sends and a server that receives, joined in memory.
struct Pair {
    client: Connection,
    server: Connection,
    sender: LinkId,
    receiver: LinkId,
}

fn carry(from: &mut Connection, to: &mut Connection, mut handle: impl FnMut(&mut Connection, Event<'_>)) {
    let bytes = from.output().to_vec();
    from.consume_output(bytes.len());
    let mut input = bytes.as_slice();
    while let Some(event) = to.handle_input(&mut input) {
        handle(to, event);
    }
    assert!(input.is_empty());
}

fn pair(credit: u32) -> Pair {
    let (mut client, mut server) = (Connection::client(), Connection::server(vec!["ANONYMOUS".into()]));
    let (mut sender, mut receiver) = (None, None);
    for _ in 0..5 {
        carry(&mut client, &mut server, |server, event| match event {
            Event::Sasl(_) => server.send_sasl(&Sasl::Outcome { code: SaslCode::Ok, data: None }),
            Event::Open(_) => server.open(Open { idle_timeout_ms: 1000, ..Open::default() }),
            Event::Attach { link, attach, .. } => {
                server.accept(link, attach.answer()).unwrap();
                server.grant(link, credit, false);
                receiver = Some(link);
            }
            _ => {}
        });
        carry(&mut server, &mut client, |client, event| match event {
            Event::Sasl(Sasl::Mechanisms(names)) => {
                client.send_sasl(&Sasl::Init { mechanism: names[0].clone(), response: None, hostname: None });
            }
            Event::Sasl(_) => client.open(Open::default()),
            Event::Open(_) => {
                let session = client.begin().unwrap();
                sender = client.attach(session, Attach { role: Role::Sender, ..Attach::default() }).ok();
            }
            _ => {}
        });
    }
    Pair { client, server, sender: sender.unwrap(), receiver: receiver.unwrap() }
}

impl Pair {
    fn send(&mut self, token: u64, bytes: &[u8]) -> usize {
        self.client.transfer(self.sender, Outgoing { token, ..Outgoing::default() }, [&bytes[..1], &bytes[1..]], true)
    }
}

#[test]
fn large_message_is_split_into_frames_and_arrives_whole() {
    let mut pair = pair(1);
    let message: Vec<u8> = (0..300_000).map(|number| number as u8).collect();
    assert_eq!(pair.send(0, &message), message.len());
    let (mut received, mut marks) = (Vec::new(), Vec::new());
    carry(&mut pair.client, &mut pair.server, |_, event| {
        let Event::Transfer(part) = event else { panic!("{event:?}") };
        received.extend_from_slice(part.payload);
        marks.push((part.first, part.last));
    });
    assert_eq!(received, message);
    assert_eq!(marks, [(true, false), (false, false), (false, true)]);
}

#[test]
fn consecutive_settlements_share_one_frame() {
    let mut pair = pair(3);
    for token in 10..13 {
        pair.send(token, b"x");
    }
    assert_eq!(pair.send(13, b"x"), 0, "credit is used up");
    carry(&mut pair.client, &mut pair.server, |server, event| {
        let Event::Transfer(part) = event else { panic!("{event:?}") };
        server.settle(part.delivery, DeliveryState::ACCEPTED);
    });
    let mut settled = Vec::new();
    carry(&mut pair.server, &mut pair.client, |_, event| {
        let Event::Disposition { deliveries, .. } = event else { panic!("{event:?}") };
        settled.push(deliveries.iter().map(|(_, token)| *token).collect::<Vec<_>>());
    });
    assert_eq!(settled, [[10, 11, 12]]);
}

#[test]
fn transfers_in_flight_are_tolerated_when_credit_is_taken_back() {
    let mut pair = pair(2);
    pair.server.grant(pair.receiver, 0, false);
    pair.send(0, b"x");
    carry(&mut pair.client, &mut pair.server, |_, event| assert!(matches!(event, Event::Transfer(_))));
    carry(&mut pair.server, &mut pair.client, |_, _| ());
    assert_eq!(pair.client.credit(pair.sender), 0);
}

#[test]
fn drain_uses_up_the_credit() {
    let mut pair = pair(0);
    pair.server.grant(pair.receiver, 5, true);
    carry(&mut pair.server, &mut pair.client, |_, _| ());
    assert!(pair.client.is_draining(pair.sender));
    pair.send(0, b"x");
    pair.client.finish_drain(pair.sender);
    carry(&mut pair.client, &mut pair.server, |_, _| ());
    assert_eq!(pair.server.credit(pair.receiver), 0);
}

#[test]
fn detach_is_answered_before_the_end_of_its_session() {
    let mut pair = pair(0);
    let session = pair.client.links[&pair.sender].session;
    pair.client.detach(pair.sender, true, None);
    pair.client.end(session, None);
    carry(&mut pair.client, &mut pair.server, |_, _| ());
    let (mut output, mut codes) = (pair.server.output(), Vec::new());
    while let Some(length) = output.first_chunk().map(|length| u32::from_be_bytes(*length) as usize) {
        codes.push(output[10]);
        output = &output[length..];
    }
    assert_eq!(codes, [0x16, 0x17]);
}

#[test]
fn heartbeats_keep_a_connection_and_silence_ends_it() {
    let mut pair = pair(0);
    for now_ms in (0..10_000).step_by(250) {
        pair.client.handle_tick(now_ms).unwrap();
        carry(&mut pair.client, &mut pair.server, |_, _| ());
        pair.server.handle_tick(now_ms).unwrap();
    }
    assert!(matches!(pair.server.handle_tick(13_000), Err(Event::Failed(_))));
}

#[test]
fn oversized_frame_is_refused_from_its_header() {
    let mut pair = pair(0);
    let event = pair.server.handle_input(&mut [0x7f, 0, 0, 0, 2, 0, 0, 0].as_slice());
    assert!(matches!(event, Some(Event::Failed(error)) if error.condition == condition::FRAMING_ERROR));
}

#[test]
fn damaged_frames_never_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut pair = pair(5);
        pair.send(0, b"payload");
        let session = pair.client.begin().unwrap();
        pair.client.attach(session, Attach { source: Some(Default::default()), ..Attach::default() }).unwrap();
        pair.client.detach(pair.sender, true, Some(Error::new("a", "b")));
        let mut bytes = pair.client.output().to_vec();
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
        let mut input = bytes.as_slice();
        let events = std::iter::from_fn(|| pair.server.handle_input(&mut input)).count();
        assert!(events <= 5);
    }
}
