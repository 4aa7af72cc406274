//! A small store with XA branches in each state, in its checkpoint and again in its log. Format 1 has none.

use weir_config::Update;
use weir_engine::*;
use weir_store::disk::SimulatedDisk;

use super::{NOW_MS, Sampler, VOLUME_BYTES};
use crate::node::Node;
use crate::scenario;

/// Branches 1 and 4 are prepared, 2 and 5 were committed by an administrator, and 3 and 6 by their manager. Each has
/// received one message from `plain`, and sent one to `strict`.
pub fn write_branches() -> SimulatedDisk {
    let disk = SimulatedDisk::new(0, VOLUME_BYTES);
    let mut sampler =
        Sampler { node: Node::start(&disk, 0, NOW_MS).expect("a new store opens"), now_ms: NOW_MS, last_id: 0 };
    sampler.node.upgrade();
    let configuration = scenario::configuration(&mut fastrand::Rng::with_seed(0));
    sampler.node.engine.configure(&Update { configuration, ..Update::default() }).expect("it is valid");
    sampler.settle();
    sampler.add_branches(1);
    sampler.node.checkpoint().expect("the disk has no fault");
    sampler.add_branches(4);
    disk
}

pub(super) fn key(number: u8) -> BranchKey {
    let owner = BranchOwner { namespace: "shop".into(), login: Some("ann".into()) };
    BranchKey { xid: format!("1:{number:02x}:ff").parse().expect("it is valid"), owner }
}

impl Sampler {
    fn add_branches(&mut self, first: u8) {
        self.prepare(key(first));
        let forced = self.prepare(key(first + 1));
        assert!(self.node.engine.force_branch(forced, Heuristic::Committed));
        self.prepare(key(first + 2));
        assert_eq!(
            self.node.engine.complete_branch(&key(first + 2), Completion::Commit, Ticket(0)),
            BranchAnswer::Done
        );
        self.settle();
    }

    fn prepare(&mut self, key: BranchKey) -> TransactionId {
        let engine = &mut self.node.engine;
        let [plain, strict] = ["plain", "strict"].map(|name| engine.find(name).expect("it is configured").id);
        let transaction = engine.begin();
        let consumer = engine.add_consumer(plain.queue_cursor(), ConsumerOptions::default()).expect("the queue exists");
        engine.allow(consumer, Allowance { credit: 1, bytes: 1, drain: false });
        self.send(plain, None, None, |_| ());
        self.send(strict, Some(transaction), None, |_| ());
        self.settle();

        let engine = &mut self.node.engine;
        let sequence = engine.oldest_unsettled(consumer).expect("a message has been delivered");
        engine.settle(consumer, sequence, Settlement::Accept, Some(transaction));
        engine.remove_consumer(consumer, Settlement::Release);
        let association = Association { connection: 0, session: 0 };
        engine.start_branch(
            &key,
            association,
            &BranchStart::New { client_id: "sample".into(), timeout_ms: 1000, limit_ms: None },
        );
        let handover = Some(Handover { key: key.clone(), association, end: BranchEnd::Success });
        engine.mark(transaction, Marker { receives: 1, handover });
        engine.commit(transaction, Ticket(0));
        assert_eq!(engine.complete_branch(&key, Completion::Prepare, Ticket(0)), BranchAnswer::Done);
        let is_this = |report: &TransactionReport| report.branch.as_ref().is_some_and(|branch| branch.key == key);
        engine.transactions().into_iter().find(is_this).expect("it is prepared").id
    }
}
