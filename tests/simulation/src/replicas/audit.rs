//! Reads every replica's store by itself, and compares it with what the clients were told.

use std::collections::BTreeSet;

use weir_engine::{Allowance, ConsumerOptions, Event};
use weir_store::disk::SimulatedDisk;

use super::clients::{History, INPUT, OUTPUT};
use crate::Node;
use crate::scenario::id_of;

pub fn check<'a>(history: &History, disks: impl Iterator<Item = &'a SimulatedDisk>) {
    assert_eq!(history.surprises, [] as [String; 0]);
    let stores: Vec<[BTreeSet<u64>; 2]> = disks.map(|disk| read(history, disk)).collect();
    assert!(stores.iter().all(|store| *store == stores[0]), "the replicas hold different messages");
    let [mut input, mut output] = stores[0].clone();
    for moved in &history.transactions {
        let found = moved.sent.iter().filter(|id| output.remove(id)).count();
        assert!(found == 0 || found == moved.sent.len(), "half of a transaction survived: {:?}", moved.sent);
        assert!(found > 0 || !moved.confirmed, "a confirmed transaction was lost: {:?}", moved.sent);
        for id in moved.received.iter().filter(|_| found > 0) {
            assert!(input.insert(*id), "{id} was consumed, and is still stored or was consumed again");
        }
    }
    assert_eq!(output.first(), None, "it was never committed");
    assert_eq!(history.accepted.difference(&input).next(), None, "it was accepted, and is lost");
}

fn read(history: &History, disk: &SimulatedDisk) -> [BTreeSet<u64>; 2] {
    let now_ms = u64::from(u32::MAX);
    disk.set_capacity(64 << 20);
    let mut node = Node::start(disk, 0, now_ms).expect("the store opens");
    node.settle(now_ms);
    [INPUT, OUTPUT].map(|address| {
        let cursor = node.engine.find(address).expect("it is configured").id.queue_cursor();
        let consumer = node.engine.add_consumer(cursor, ConsumerOptions::default()).expect("its cursor exists");
        let (mut ids, mut before) = (BTreeSet::new(), None);
        while before.replace(ids.len()) != Some(ids.len()) {
            node.engine.allow(consumer, Allowance { credit: u32::MAX, bytes: u64::MAX, drain: false });
            for event in node.settle(now_ms) {
                let Event::Deliver(delivery) = event else { continue };
                let (id, blob) = (id_of(delivery.message.head()), delivery.message.metadata().blob);
                let body = blob.map_or_else(|| delivery.message.body().to_vec(), |blob| node.read_blob(blob));
                assert!(history.letters.get(&id).is_some_and(|sent| sent.body() == body), "{id} is not as it was sent");
                assert!(ids.insert(id), "{address} holds {id} twice");
            }
            node.checkpoint().expect("the disk has no fault now");
        }
        ids
    })
}
