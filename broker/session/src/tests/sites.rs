//! A copy of another broker's data, as a restore or a standby makes it, and its promotion.

use weir_config::site::SiteRole;
use weir_engine::{CopyError, CopyPurpose, Image, Message};

use super::branches::session::{OK, XaSession};
use super::{available, delivery_counts, fill, modified, only, texts};
use crate::rig::{Rig, queue};

const NEW_ID: u128 = 77;

fn site(bodies: &[&str]) -> Rig {
    let broker = Rig::new([queue("orders"), queue("failed")]);
    fill(&broker, "orders", bodies);
    broker
}

fn standby() -> Rig {
    let broker = site(&[]);
    broker.with_engine(|engine| engine.begin_copy(CopyPurpose::Standby));
    broker
}

/// Adds the messages that the copy lacks. Returns the state that they belong to.
fn fetch(primary: &Rig, standby: &Rig) -> Image {
    let (export, generation) = (primary.checkpoint(), primary.with_engine(|engine| engine.generation()));
    let manifest = &export.manifest;
    let image = Image::decode(manifest.store_id, manifest.covers.index, manifest.state.clone(), None).unwrap();
    let ends = standby.with_engine(|engine| {
        engine.copy_from(image.source().clone());
        engine.copy_ends()
    });
    for (key, pages) in manifest.pages.destinations() {
        let Some(destination) = generation.destination(key) else { continue };
        let is_wanted = |sequence: u64| {
            ends.get(&destination).is_none_or(|end| sequence >= *end)
                && image.live(destination).is_some_and(|live| live.contains(sequence))
        };
        for page in pages {
            let bytes = export.read_page(page).unwrap();
            let wanted = page.messages(&bytes).unwrap().into_iter().filter(|(sequence, _)| is_wanted(*sequence));
            let messages: Vec<_> = wanted.map(|(sequence, it)| (sequence, Message::try_from(it).unwrap())).collect();
            if !messages.is_empty() {
                standby.with_engine(|engine| engine.add_to_copy(destination, messages));
            }
        }
    }
    image
}

fn follow(primary: &Rig, standby: &Rig) {
    let image = fetch(primary, standby);
    standby.with_engine(|engine| engine.complete_copy(&image, 1)).unwrap();
}

fn promote(standby: &Rig) {
    standby.with_engine(|engine| engine.promote(NEW_ID)).unwrap();
    assert_eq!(standby.with_engine(|engine| engine.role()), SiteRole::Serving);
}

fn consume(broker: &Rig, count: u32) {
    let mut client = broker.connect();
    let receiver = client.receiver("orders");
    for received in client.receive(receiver, count) {
        client.settle(&received, weir_amqp::frame::Outcome::Accepted);
    }
    client.close();
}

#[test]
fn promoted_copy_has_the_last_whole_state_whenever_the_standby_crashed_or_checkpointed() {
    const STEPS: u32 = 4;
    // Each step has two bits: whether a checkpoint follows it, and whether a crash does.
    for plan in 0..1u32 << (2 * STEPS) {
        let (primary, standby) = (site(&["a", "b", "c"]), standby());
        let disturb = |step: u32| {
            if plan >> (2 * step) & 1 == 1 {
                standby.checkpoint();
            }
            if plan >> (2 * step) & 2 == 2 {
                standby.kill();
            }
        };
        follow(&primary, &standby);
        disturb(0);
        consume(&primary, 1);
        fill(&primary, "orders", &["d"]);
        follow(&primary, &standby);
        disturb(1);
        consume(&primary, 2);
        fill(&primary, "orders", &["of a round that is cut short"]);
        fetch(&primary, &standby);
        disturb(2);
        promote(&standby);
        fill(&standby, "orders", &["e"]);
        disturb(3);
        assert_eq!(texts(&available(&standby, "orders")), ["b", "c", "d", "e"], "plan {plan:#b}");
    }
}

#[test]
fn copy_keeps_delivery_counts_and_prepared_branches() {
    let (primary, standby) = (site(&["a", "b"]), standby());
    let mut session = XaSession::new(&primary);
    session.prepare(1);
    let mut client = primary.connect();
    let receiver = client.receiver("orders");
    let received = only(client.receive(receiver, 1));
    client.settle(&received, modified(true, false));
    client.close();

    follow(&primary, &standby);
    promote(&standby);
    let visible = available(&standby, "orders");
    assert_eq!((texts(&visible), delivery_counts(&visible)), (vec!["b"], vec![1]));
    assert_eq!(XaSession::new(&standby).ask("commit", 1), OK);
    assert_eq!((standby.depth("orders"), texts(&available(&standby, "failed"))), (1, vec!["result"]));
}

#[test]
fn copy_that_is_not_whole_or_would_replace_messages_is_not_promoted() {
    let (primary, standby) = (site(&["a"]), site(&["own"]));
    standby.with_engine(|engine| engine.begin_copy(CopyPurpose::Standby));
    let image = fetch(&primary, &standby);
    assert_eq!(standby.with_engine(|engine| engine.promote(NEW_ID)), Err(CopyError::Incomplete));
    standby.with_engine(|engine| engine.complete_copy(&image, 1)).unwrap();
    assert_eq!(standby.with_engine(|engine| engine.promote(NEW_ID)), Err(CopyError::HasOwnMessages(1)));

    standby.with_engine(|engine| engine.drop_copy());
    standby.checkpoint();
    standby.crash();
    assert_eq!(texts(&available(&standby, "orders")), ["own"]);
}

#[test]
fn promoted_copy_can_be_copied_in_turn() {
    let mut primary = site(&["a"]);
    for body in ["b", "c", "d"] {
        let next = standby();
        follow(&primary, &next);
        promote(&next);
        fill(&next, "orders", &[body]);
        primary = next;
    }
    assert_eq!(texts(&available(&primary, "orders")), ["a", "b", "c", "d"]);
}

#[test]
fn trimming_frees_what_an_unfinished_round_no_longer_needs_and_keeps_the_whole_state() {
    let (primary, standby) = (site(&["a"]), standby());
    follow(&primary, &standby);
    fill(&primary, "orders", &["b", "c", "d"]);
    fetch(&primary, &standby);
    standby.checkpoint();
    consume(&primary, 4);
    let (image, ends) = (fetch(&primary, &standby), standby.with_engine(|engine| engine.copy_ends()));
    standby.with_engine(|engine| engine.trim_copy(&image));
    assert_eq!(standby.with_engine(|engine| engine.copy_ends()), ends);

    promote(&standby);
    fill(&standby, "orders", &["e"]);
    standby.checkpoint();
    standby.crash();
    assert_eq!(texts(&available(&standby, "orders")), ["a", "e"]);
}
