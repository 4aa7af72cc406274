//! `deduplicationWindow`: a repeat is accepted and not stored.

use weir_amqp::frame::Outcome;
use weir_config::Destination;

use super::{addressed, contents, copying, queue_pattern, removed, topic_pattern, with_property};
use crate::rig::{Rig, queue};
use crate::tests::branches::session::{OK, XaSession};
use crate::tests::{ACCEPTED, fill, only, post};

const WINDOW_MS: u64 = 30_000;

fn guarded(destination: Destination) -> Destination {
    Destination { deduplication_window_ms: WINDOW_MS, ..destination }
}

fn with_id(body: &str, id: &str) -> Vec<u8> {
    with_property(body, "weir_deduplication_id", id)
}

#[test]
fn repeat_is_dropped_within_the_window_even_after_the_first_has_gone_and_after_a_crash() {
    let broker = Rig::new([guarded(queue("orders")), queue("plain")]);
    post(&broker, "orders", &with_id("first", "a"));
    let mut client = broker.connect();
    let receiver = client.receiver("orders");
    let first = only(client.receive(receiver, 1));
    client.settle(&first, Outcome::Accepted);
    fill(&broker, "orders", &["anonymous", "anonymous"]);
    broker.pass(WINDOW_MS - 1);
    broker.crash();
    for address in ["orders", "plain", "plain"] {
        post(&broker, address, &with_id("repeat", "a"));
    }
    post(&broker, "orders", &with_id("other", "b"));
    assert_eq!(["orders", "plain"].map(|it| contents(&broker, it)), ["anonymous anonymous other", "repeat repeat"]);
    assert_eq!((removed(&broker, "orders", "duplicate"), broker.status("orders").deduplication_ids), (1, 2));

    broker.pass(2 * WINDOW_MS);
    broker.pass(WINDOW_MS);
    assert_eq!(broker.status("orders").deduplication_ids, 0);
    post(&broker, "orders", &with_id("again", "a"));
    assert_eq!(contents(&broker, "orders"), "anonymous anonymous other again");
}

#[test]
fn repeat_is_not_accepted_before_the_first_is_safe_and_a_waiting_consumer_never_sees_it() {
    let broker = Rig::new([guarded(queue("orders"))]);
    let mut client = broker.connect();
    let (sender, receiver) = (client.sender("orders"), client.receiver("orders"));
    client.flow(receiver, 10);
    broker.hold_log(true);
    let sends = ["first", "repeat"].map(|body| client.start_send(sender, &with_id(body, "a"), |_| ()));
    assert_eq!(sends.map(|it| client.state_of(it)), [None, None]);
    broker.hold_log(false);
    assert_eq!(sends.map(|it| client.state_of(it)), [ACCEPTED, ACCEPTED]);
    assert_eq!(only(client.arrived(receiver)).text(), "first");
    assert_eq!(broker.depth("orders"), 1);
}

#[test]
fn of_two_transactions_the_first_to_commit_stores_it_and_a_rollback_leaves_no_trace() {
    for (first_fails, expected) in [(false, "one"), (true, "two")] {
        let broker = Rig::new([guarded(queue("orders"))]);
        let mut client = broker.connect();
        let (coordinator, sender) = (client.coordinator(), client.sender("orders"));
        let (one, two) = (client.declare(coordinator), client.declare(coordinator));
        for (transaction, body) in [(&two, "two"), (&one, "one"), (&one, "twice in one")] {
            client.send_in(transaction, sender, &with_id(body, "a"));
        }
        assert_eq!(client.discharge(coordinator, &one, first_fails), ACCEPTED);
        assert_eq!(client.discharge(coordinator, &two, false), ACCEPTED);
        assert_eq!((contents(&broker, "orders").as_str(), broker.depth("orders")), (expected, 1));
        broker.crash();
        assert_eq!(contents(&broker, "orders"), expected);
    }
}

#[test]
fn prepared_send_commits_as_a_repeat_if_another_came_first() {
    for (other_comes_first, expected) in [(true, "plain"), (false, "prepared")] {
        let broker = Rig::new([guarded(queue("orders")), copying("audit", &[("orders", "")])]);
        let mut session = XaSession::new(&broker);
        assert_eq!(session.ask("start", 1), OK);
        let sender = session.client.sender("orders");
        session.client.send_in(&session.transaction, sender, &with_id("prepared", "a"));
        assert_eq!([session.end(1, "success"), session.ask("prepare", 1)], [OK, OK]);
        broker.crash();
        if other_comes_first {
            post(&broker, "orders", &with_id("plain", "a"));
        }
        assert_eq!(XaSession::new(&broker).ask("commit", 1), OK);
        post(&broker, "orders", &with_id("late", "a"));
        assert_eq!(["orders", "audit"].map(|it| contents(&broker, it)), [expected; 2]);
        assert_eq!(["orders", "audit"].map(|it| broker.depth(it)), [1; 2]);
    }
}

#[test]
fn window_of_a_copying_queue_drops_only_its_own_copy() {
    let broker = Rig::new([queue("orders"), guarded(copying("audit", &[("orders", "")]))]);
    for body in ["1", "2"] {
        post(&broker, "orders", &with_id(body, "a"));
    }
    assert_eq!(["orders", "audit"].map(|it| contents(&broker, it)), ["1 2", "1"]);
}

#[test]
fn each_address_of_a_pattern_has_ids_of_its_own() {
    let broker = Rig::new([guarded(topic_pattern("prices.*")), guarded(queue_pattern("reply.*", 9))]);
    let mut client = broker.connect();
    let subscriber = client.receiver("prices.*");
    for address in ["prices.eu", "prices.us", "prices.eu", "reply.a", "reply.b", "reply.a"] {
        post(&broker, address, &with_id("m", "a"));
    }
    assert_eq!(addressed(&client.receive(subscriber, 10)), ["m to prices.eu", "m to prices.us"]);
    assert_eq!(["reply.a", "reply.b"].map(|it| contents(&broker, it)), ["m", "m"]);
}

#[test]
fn large_repeat_leaves_nothing_behind() {
    let broker = Rig::new([guarded(queue("orders"))]);
    // Together these are twice the disk.
    for _ in 0..32 {
        post(&broker, "orders", &with_id(&"x".repeat(2 << 20), "a"));
        broker.pass(500);
    }
    assert_eq!((broker.depth("orders"), broker.status("orders").arriving_bytes), (1, 0));
}
