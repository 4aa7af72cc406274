//! A bridge makes a message's id from its delivery tag, so a target would drop a new message that had an old tag.

use super::{available, fill, only, orders};
use crate::rig::Rig;

fn tag_of_the_only_message(broker: &Rig) -> Vec<u8> {
    only(available(broker, "orders")).tag
}

#[test]
fn tag_is_the_same_at_every_delivery_even_after_a_power_cut() {
    let (broker, _) = orders(&[]);
    broker.pass(1000);
    fill(&broker, "orders", &["a"]);
    let tag = tag_of_the_only_message(&broker);
    broker.pass(1000);
    assert_eq!(tag_of_the_only_message(&broker), tag);
    broker.crash();
    assert_eq!(tag_of_the_only_message(&broker), tag);
}

#[test]
fn store_that_has_gone_back_in_time_gives_an_old_sequence_a_new_tag() {
    // Two rigs with the same history have the same store, so the second stands for a copy that is restored later.
    let tags = [1000, 2000].map(|elapsed_ms| {
        let (broker, _) = orders(&[]);
        broker.pass(elapsed_ms);
        fill(&broker, "orders", &["a"]);
        tag_of_the_only_message(&broker)
    });
    assert_eq!(tags[0][8..], tags[1][8..], "the sequence is the same");
    assert_ne!(tags[0], tags[1]);
}
