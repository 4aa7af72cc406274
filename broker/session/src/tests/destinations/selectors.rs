//! Consumers with selectors get exactly what the plain evaluator would give them, whether or not an index serves them.

use std::collections::BTreeMap;

use weir_amqp::codec::Encoded;
use weir_amqp::frame::Outcome;

use crate::rig::{Handle, Received, Rig, message, queue, topic};
use crate::tests::ACCEPTED;

type Takes = fn(i64) -> bool;

/// Each selector, and the same as a test of `n`. Some can be indexed, and some overlap.
const SELECTORS: [(&str, Takes); 8] = [
    ("n = 0", |n| n == 0),
    ("n = 1", |n| n == 1),
    ("n = 1.0 OR n = 2", |n| n == 1 || n == 2),
    ("tag IN ('t3', 't4')", |n| n == 3 || n == 4),
    ("tag = 't4' AND n > 3", |n| n == 4),
    ("tag LIKE ('t5%')", |n| n == 5),
    ("n > 5 AND n < 8", |n| n == 6 || n == 7),
    ("n = 99", |_| false),
];

/// The body is the message's number and its `n`.
fn numbered(number: u32, n: i64, priority: u8) -> Vec<u8> {
    message(&format!("{number} {n}{:1000}", ""), |draft| {
        draft.header.priority = Some(priority);
        draft.application.set("n", Encoded::long(n));
        draft.application.set("tag", Encoded::string(&format!("t{n}")));
    })
}

fn parse(received: &Received) -> (u32, i64) {
    let (number, n) = received.text().trim_end().split_once(' ').unwrap();
    (number.parse().unwrap(), n.parse().unwrap())
}

struct Consumer {
    link: Handle,
    takes: Takes,
    credit: usize,
    held: Vec<Received>,
}

#[test]
fn queue_leaves_no_message_waiting_that_a_consumer_with_credit_would_take() {
    for seed in 0..40 {
        let (mut random, broker) = (fastrand::Rng::with_seed(seed), Rig::new([queue("orders")]));
        if seed % 2 == 0 {
            broker.configure(|configuration| configuration.broker.message_buffer_bytes = 32 << 10);
        }
        let mut client = broker.connect();
        let (sender, mut consumers) = (client.sender("orders"), Vec::<Consumer>::new());
        let mut waiting = BTreeMap::new();
        for number in 0..400 {
            let at = random.usize(..consumers.len().max(1));
            match random.u8(..12) {
                0 => {
                    let (selector, takes) = SELECTORS[random.usize(..SELECTORS.len())];
                    let link = client.receiver_with("orders", |_, source| {
                        source.set_selector(selector);
                        source.default_outcome = Some(Outcome::Released);
                    });
                    consumers.push(Consumer { link, takes, credit: 0, held: Vec::new() });
                }
                1 if consumers.len() > 4 => {
                    let leaving = consumers.swap_remove(at);
                    client.detach(leaving.link, true);
                    waiting.extend(leaving.held.iter().map(parse));
                }
                2..=4 if !consumers.is_empty() => {
                    consumers[at].credit = random.usize(..6);
                    client.flow(consumers[at].link, consumers[at].credit as u32);
                }
                5 | 6 if !consumers.is_empty() => {
                    for received in consumers[at].held.drain(..) {
                        let outcome = if random.bool() { Outcome::Accepted } else { Outcome::Released };
                        waiting.extend(Some(parse(&received)).filter(|_| outcome == Outcome::Released));
                        client.settle(&received, outcome);
                    }
                }
                _ => {
                    let (n, priority) = (random.i64(..10).rem_euclid(10), [4, 4, 4, 7][random.usize(..4)]);
                    assert_eq!(client.send(sender, &numbered(number, n, priority)), ACCEPTED);
                    waiting.insert(number, n);
                }
            }
            for consumer in &mut consumers {
                for received in client.arrived(consumer.link) {
                    let (number, n) = parse(&received);
                    assert!((consumer.takes)(n) && waiting.remove(&number).is_some(), "seed {seed}: {number}");
                    consumer.credit -= 1;
                    consumer.held.push(received);
                }
            }
            for consumer in consumers.iter().filter(|it| it.credit > 0) {
                assert!(!waiting.values().any(|n| (consumer.takes)(*n)), "seed {seed}, step {number}");
            }
        }
    }
}

#[test]
fn late_consumer_gets_its_share_of_a_paged_backlog_by_priority_and_then_in_order() {
    let broker = Rig::new([queue("orders")]);
    broker.configure(|configuration| configuration.broker.message_buffer_bytes = 32 << 10);
    let mut client = broker.connect();
    let (sender, priority) = (client.sender("orders"), |number: u32| if number.is_multiple_of(7) { 8 } else { 4 });
    for number in 0..500 {
        assert_eq!(client.send(sender, &numbered(number, i64::from(number % 10), priority(number))), ACCEPTED);
    }
    for (selector, takes) in [0, 2, 3, 5, 6].map(|at| SELECTORS[at]) {
        let receiver = client.receiver_with("orders", |_, source| source.set_selector(selector));
        let mut expected: Vec<_> = (0..500).filter(|number| takes(i64::from(number % 10))).collect();
        expected.sort_by_key(|number| std::cmp::Reverse(priority(*number)));
        assert_eq!(client.receive(receiver, 500).iter().map(|it| parse(it).0).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn each_subscription_gets_all_that_its_selector_takes() {
    let broker = Rig::new([topic("news")]);
    let mut client = broker.connect();
    let subscribers = SELECTORS.map(|(text, _)| client.receiver_with("news", |_, source| source.set_selector(text)));
    let sender = client.sender("news");
    for n in 0..10 {
        assert_eq!(client.send(sender, &numbered(0, n, 4)), ACCEPTED);
    }
    for (subscriber, (selector, takes)) in subscribers.into_iter().zip(SELECTORS) {
        let got: Vec<_> = client.receive(subscriber, 10).iter().map(|it| parse(it).1).collect();
        assert_eq!(got, (0..10).filter(|n| takes(*n)).collect::<Vec<_>>(), "{selector}");
    }
}
