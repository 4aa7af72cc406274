//! A quick seeded run of every target, and the inputs that are known to ask for much work.

use std::time::Duration;

use weir_amqp::codec::{Encoded, Writer};
use weir_amqp::frame::{Attach, Begin, Open};
use weir_amqp::message::section;

use super::{Budget, TARGETS, Target, wire};

fn check(name: &str, input: &[u8]) {
    Target::named(name).unwrap().check(input);
}

fn frame(kind: u8, channel: u16, performative: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let mut body = Vec::new();
    performative(&mut Writer::new(&mut body));
    [&(body.len() as u32 + 8).to_be_bytes()[..], &[2, kind], &channel.to_be_bytes(), &body].concat()
}

/// An array of 1,750 arrays of 1,024 nulls, in less than the 16 KiB that a frame may have before a login.
fn nested_nulls() -> Vec<u8> {
    let inner = [0, 0, 0, 5, 0, 0, 4, 0, 0x40].repeat(1750);
    [&[0xf0][..], &(inner.len() as u32 + 5).to_be_bytes(), &1750u32.to_be_bytes(), &[0xf0], &inner].concat()
}

#[test]
fn every_target_survives_seeded_damage_to_its_example() {
    let mut random = fastrand::Rng::with_seed(1);
    for target in TARGETS {
        let example = (target.example)();
        target.check(&example);
        for _ in 0..300 {
            let mut input = example.clone();
            for _ in 0..random.u8(1..4) {
                input[random.usize(..example.len())] = random.u8(..);
            }
            target.check(&input);
        }
    }
}

#[test]
fn nested_arrays_of_nulls_cost_only_their_bytes_wherever_they_are() {
    let nulls = nested_nulls();
    let init = frame(1, 0, |writer| {
        writer.composite(0x41, |fields| _ = fields.symbol("ANONYMOUS").null().null().raw(&nulls));
    });
    check("frames", &[b"AMQP\x03\x01\x00\x00".as_slice(), &init].concat());
    for code in [section::MESSAGE_ANNOTATIONS, section::APPLICATION_PROPERTIES, section::VALUE] {
        let message = Encoded::new(|writer| writer.descriptor(code).map(|entries| _ = entries.string("k").raw(&nulls)));
        check("message", message.bytes());
        check("content", message.bytes());
    }
}

#[test]
fn beginning_and_ending_a_session_costs_nothing_for_the_other_sessions_and_links() {
    let begin = |channel| frame(0, channel, |writer| Begin { handle_max: u32::MAX, ..Begin::default() }.encode(writer));
    let mut input = b"AMQP\x00\x01\x00\x00".to_vec();
    input.extend(frame(0, 0, |writer| Open { channel_max: u16::MAX, ..Open::default() }.encode(writer)));
    input.extend((0..4095).flat_map(begin));
    input.extend(
        (0..16_000).flat_map(|handle| frame(0, 0, |writer| Attach { handle, ..Attach::default() }.encode(writer))),
    );
    let end = frame(0, 4095, |writer| _ = writer.composite(0x17, |_| ()));
    input.extend([begin(4095), end].concat().repeat(100_000));
    // A look at every session or link is quick enough to hide in the room that is left for instrumentation.
    let budget = Budget { time_per_byte: Duration::from_nanos(500), ..Budget::PARSER };
    assert_eq!(budget.spend(input.len(), || wire::frames(&input)), Ok(()));
}

#[test]
fn selector_with_many_identifiers_reads_the_properties_once() {
    let terms: Vec<String> = (0..5000).map(|number| format!("a{number}=1")).collect();
    let message = Encoded::new(|writer| {
        writer.descriptor(section::APPLICATION_PROPERTIES).map(|entries| {
            for number in 0..25_000 {
                entries.string(&format!("b{number}")).null();
            }
        })
    });
    check("selector", &[terms.join(" OR ").as_bytes(), &[0], message.bytes()].concat());
}
