use super::*;
use crate::codec::{DecodeError, Encoded, Item, Map, Reader, Writer};
use crate::frame::{DeliveryState, Disposition, Outcome, Performative};

fn measure(body: &[u8], step: usize) -> Result<u64, DecodeError> {
    let mut meter = BodyMeter::default();
    for chunk in body.chunks(step) {
        meter.feed(chunk)?;
    }
    meter.finish()?;
    Ok(meter.payload_bytes())
}

#[test]
fn payload_is_the_same_however_the_body_is_cut() {
    let data = |length: usize| Encoded::new(|writer| writer.descriptor(section::DATA).binary(&vec![7; length]));
    let footer = Encoded::new(|writer| {
        writer.descriptor(section::FOOTER).map(|map| {
            map.symbol("a").int(1);
        })
    });
    let text = Encoded::new(|writer| writer.descriptor(section::VALUE).string("hello"));
    let described = Encoded::new(|writer| writer.descriptor(section::VALUE).descriptor(9).string("hello"));
    let sections = [data(300).bytes(), data(5).bytes(), footer.bytes()].concat();
    for step in 1..20 {
        assert_eq!(measure(&sections, step), Ok(305));
        assert_eq!(measure(text.bytes(), step), Ok(5));
        assert_eq!(measure(described.bytes(), step), Ok(10));
        assert_eq!(measure(&sections[..100], step), Err(DecodeError::Truncated));
        assert!(measure(&[text.bytes(), text.bytes()].concat(), step).is_err());
    }
}

#[test]
fn draft_reads_back_and_counts_what_the_size_rule_names() {
    let mut draft = Draft::default();
    draft.header.priority = Some(7);
    draft.set(Property::Subject, Encoded::string("type"));
    draft.set(Property::CorrelationId, Encoded::string("abc"));
    draft.set(Property::To, Encoded::string("not counted"));
    draft.application.set("n", Encoded::long(5));
    let bytes = draft.encode();
    let head = Head::parse(&bytes).unwrap();
    assert_eq!(head.validate(), Ok(()));
    assert_eq!(head.application_property("n"), Some(Item::Long(5)));
    assert_eq!(head.counted_bytes(), 4 + 3 + (9 + 3 + 9));
    assert_eq!(Draft::new(&head), draft);
}

#[test]
fn ids_are_spelled_as_jms_does() {
    let spell = |id: Encoded| {
        let mut draft = Draft::default();
        draft.set(Property::MessageId, id.clone());
        draft.set(Property::CorrelationId, id);
        let bytes = draft.encode();
        let head = Head::parse(&bytes).unwrap();
        [jms::message_id(&head), jms::correlation_id(&head)].map(|id| id.unwrap().into_owned())
    };
    assert_eq!(spell(Encoded::string("a")), ["ID:AMQP_NO_PREFIX:a", "a"]);
    assert_eq!(spell(Encoded::string("ID:a")), ["ID:a"; 2]);
    assert_eq!(spell(Encoded::string("ID:AMQP_ULONG:1")), ["ID:AMQP_STRING:ID:AMQP_ULONG:1"; 2]);
    assert_eq!(spell(Encoded::new(|writer| writer.binary(&[0xab]))), ["ID:AMQP_BINARY:AB"; 2]);
}

#[test]
fn annotations_of_a_modified_outcome_replace_and_add_and_leave_the_bare_message() {
    let added: Map = [("x-opt-b", Encoded::long(3)), ("x-opt-c", Encoded::long(4))].into_iter().collect();
    let outcome =
        Outcome::Modified { failed: true, undeliverable_here: false, annotations: Some(Box::new(added.clone())) };
    let (sent, mut frame) =
        (Disposition { state: Some(DeliveryState::Outcome(outcome)), ..Default::default() }, Vec::new());
    sent.encode(&mut Writer::new(&mut frame));
    assert!(matches!(Performative::decode(&frame), Ok(Performative::Disposition(decoded)) if decoded == sent));

    let (header, bare) = (b"\x00\x53\x70\x45".as_slice(), b"\x00\x53\x73\x45\x00\x53\x77\x40".as_slice());
    let own = Encoded::new(|writer| {
        writer.descriptor(section::MESSAGE_ANNOTATIONS).map(|map| {
            map.ulong(9).long(1).symbol("x-opt-b").long(2);
        })
    });
    for (own, expected) in [(own.bytes(), vec![1, 3, 4]), (&[], vec![3, 4])] {
        let (message, mut merged) = ([header, own, bare].concat(), Vec::new());
        let offset = Head::parse(&message).unwrap().annotate(&added, &mut merged);
        assert_eq!(&message[offset..], bare);
        let head = Head::parse(&merged).unwrap();
        let entries = head.members(section::MESSAGE_ANNOTATIONS).raw_entries();
        let values: Vec<_> = entries.filter_map(|(_, value)| Reader::new(value).item().ok()?.integer()).collect();
        assert_eq!((values, head.annotation("x-opt-b")), (expected, Some(Item::Long(3))));
    }
}

#[test]
fn lookup_gives_the_same_answers_however_often_it_is_asked() {
    let message = Encoded::new(|writer| {
        writer.descriptor(section::APPLICATION_PROPERTIES).map(|map| {
            map.string("a").long(1).string("a").long(2);
        })
    });
    let lookup = PropertyLookup::new(Head::parse(message.bytes()).unwrap());
    for _ in 0..100 {
        assert_eq!((lookup.get("a"), lookup.get("b")), (Some(Item::Long(1)), None));
    }
}
