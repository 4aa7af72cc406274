//! Producers, consumers and transactions that act at random, and tell the model what they hear.

use std::collections::BTreeMap;

use weir_engine::*;
use weir_selector::Selector;

use crate::model::{Copy, Standing};
use crate::scenario::{EVEN, Letter, SOURCES, Source, id_of};
use crate::world::World;

const CHUNK_BYTES: usize = 8000;

type Key = (Source, u64);

#[derive(Default)]
pub struct Clients {
    pub consumers: BTreeMap<ConsumerId, Consumer>,
    /// The copies that each unanswered send would make, and whether it is in the transaction.
    sends: BTreeMap<Ticket, (Vec<Key>, bool)>,
    transaction: Option<Transaction>,
    committing: Option<(Ticket, Transaction)>,
}

pub struct Consumer {
    source: Source,
    only_even: bool,
    /// Sequence and message id, and for a large message, its blob.
    unsettled: Vec<(u64, u64, Option<Blob>)>,
    /// It gives back what it had prefetched when a transaction rolled back, since that may have lost its turn.
    to_release: usize,
}

struct Transaction {
    id: TransactionId,
    sends: Vec<Key>,
    receives: Vec<Key>,
}

impl Clients {
    /// What a commit that is still unanswered would add and remove.
    pub fn into_doubt(self) -> Option<[Vec<Key>; 2]> {
        self.committing.map(|(_, transaction)| [transaction.sends, transaction.receives])
    }

    pub fn has_unsettled(&self) -> bool {
        self.consumers.values().any(|consumer| !consumer.unsettled.is_empty())
    }
}

impl World<'_> {
    pub fn send(&mut self) {
        let source = SOURCES[self.random.usize(..4)];
        let (ticket, engine) = (self.ticket(), &mut self.node.engine);
        let letter = Letter::random(ticket.0, source, self.now_ms, &mut self.random);
        let destination = engine.find(source.address()).expect("it is configured").id;
        let Some(message) = letter.compose(engine, destination, CHUNK_BYTES, self.now_ms) else { return };
        let transaction = self.clients.transaction.as_mut().filter(|_| self.random.bool());
        // A transaction is lost with any send of its that is refused, so those do not wait to hear later.
        let timeout_ms = if transaction.is_some() { 0 } else { self.random.u64(..50) };
        let send = Send {
            ticket,
            destination,
            message,
            transaction: transaction.as_ref().map(|open| open.id),
            timeout_ms,
            container: None,
            stream: None,
            note: None,
        };
        let waits = match engine.send(send) {
            Ok(waits) => waits,
            Err(refusal) => {
                *(if matches!(refusal, Refusal::Limit { limit: Limit::Disk, .. }) {
                    &mut self.tally.disk_refusals
                } else {
                    &mut self.tally.quota_refusals
                }) += 1;
                if transaction.is_some() {
                    self.roll_back();
                }
                return;
            }
        };
        let evens = (source == Source::Everything && letter.id.is_multiple_of(2)).then_some(Source::Evens);
        let keys: Vec<Key> = [source].into_iter().chain(evens).map(|source| (source, letter.id)).collect();
        let standing = if transaction.is_some() { Standing::Uncommitted } else { Standing::Unanswered };
        let arrival = (!waits).then_some(letter.id);
        let copy = Copy {
            letter,
            standing,
            promised: false,
            seen: false,
            failures: 0,
            doubtful_failures: 0,
            settled_in: true,
            failed_ms: None,
            arrival,
        };
        self.model.copies.extend(keys.iter().map(|key| (*key, copy.clone())));
        self.clients.sends.insert(ticket, (keys.clone(), transaction.is_some()));
        transaction.into_iter().for_each(|transaction| transaction.sends.extend(&keys));
    }

    pub fn attach(&mut self, source: Source, only_even: bool) {
        let consume = ConsumerOptions {
            selector: only_even.then(|| (Selector::parse(EVEN).expect("it is valid"), EVEN.into())),
            ..ConsumerOptions::default()
        };
        let cursor = self.cursor(source);
        let id = self.node.engine.add_consumer(cursor, consume).expect("its cursor exists");
        self.clients.consumers.insert(id, Consumer { source, only_even, unsettled: Vec::new(), to_release: 0 });
    }

    pub fn detach(&mut self, id: ConsumerId) {
        let Some(consumer) = self.clients.consumers.remove(&id) else { return };
        self.node.engine.remove_consumer(id, Settlement::Fail);
        consumer.unsettled.iter().for_each(|(_, message, _)| self.model.fail((consumer.source, *message), self.now_ms));
    }

    pub fn grant(&mut self, id: ConsumerId, credit: u32) {
        self.node.engine.allow(id, Allowance { credit, bytes: u64::MAX, drain: false });
    }

    pub fn any_consumer(&mut self) -> Option<ConsumerId> {
        self.random.choice(self.clients.consumers.keys().copied())
    }

    /// Settles the consumer's oldest delivery. Unless `kindly`, it may release or fail it, or use the transaction.
    pub fn settle(&mut self, id: ConsumerId, kindly: bool) -> bool {
        let Some(consumer) = self.clients.consumers.get_mut(&id).filter(|consumer| !consumer.unsettled.is_empty())
        else {
            return false;
        };
        let (sequence, message, blob) = consumer.unsettled.remove(0);
        let (key, must_release) = ((consumer.source, message), consumer.to_release > 0);
        consumer.to_release = consumer.to_release.saturating_sub(1);
        if let Some(blob) = blob {
            assert!(
                self.node.read_blob(blob) == self.model.copies[&key].letter.body(),
                "the large body of {key:?} has changed"
            );
        }
        let choice = match (must_release, kindly) {
            (true, _) => 0,
            (false, true) => 9,
            (false, false) => self.random.u8(..10),
        };
        let transaction = self.clients.transaction.as_mut().filter(|_| (2..5).contains(&choice));
        let settlement =
            [Settlement::Release, Settlement::Fail].get(usize::from(choice)).copied().unwrap_or(Settlement::Accept);
        self.node.engine.settle(id, sequence, settlement, transaction.as_ref().map(|open| open.id));
        match (settlement, transaction) {
            (Settlement::Release, _) => self.model.edit(key, |copy| copy.standing = Standing::Stored),
            (Settlement::Fail, _) => self.model.fail(key, self.now_ms),
            (_, None) => self.model.edit(key, |copy| (copy.standing, copy.seen) = (Standing::Acknowledged, true)),
            (_, Some(transaction)) => {
                transaction.receives.push(key);
                self.model.edit(key, |copy| (copy.standing, copy.seen) = (Standing::Transacted(id), true));
            }
        }
        true
    }

    /// Begins the transaction, or ends it one way or the other.
    pub fn transact(&mut self) {
        if self.clients.transaction.is_none() {
            let begins = self.clients.committing.is_none();
            self.clients.transaction =
                begins.then(|| Transaction { id: self.node.engine.begin(), sends: Vec::new(), receives: Vec::new() });
        } else if self.random.u8(..4) == 0 {
            self.roll_back();
        } else if let Some(transaction) = self.clients.transaction.take() {
            let ticket = self.ticket();
            self.node.engine.commit(transaction.id, ticket);
            transaction.sends.iter().for_each(|key| self.model.edit(*key, |copy| copy.standing = Standing::Unanswered));
            transaction
                .receives
                .iter()
                .for_each(|key| self.model.edit(*key, |copy| copy.standing = Standing::Acknowledged));
            self.clients.committing = Some((ticket, transaction));
        }
    }

    pub fn roll_back(&mut self) {
        let Some(transaction) = self.clients.transaction.take() else { return };
        self.node.engine.rollback(transaction.id, Settlement::Fail);
        for consumer in self.clients.consumers.values_mut() {
            consumer.to_release = consumer.unsettled.len();
        }
        transaction.sends.iter().for_each(|key| _ = self.model.copies.remove(key));
        transaction.receives.iter().for_each(|key| self.model.fail(*key, self.now_ms));
    }

    pub fn hear(&mut self, event: Event) {
        match event {
            Event::Done(ticket) => self.done(ticket),
            Event::Refused(ticket, _) => self
                .clients
                .sends
                .remove(&ticket)
                .iter()
                .flat_map(|(keys, _)| keys)
                .for_each(|key| _ = self.model.copies.remove(key)),
            Event::Deliver(Delivery { consumer: id, sequence, message, delivery_count, .. }) => {
                let consumer = self.clients.consumers.get_mut(&id).expect("only attached consumers get deliveries");
                let letter = self.model.deliver(
                    consumer.source,
                    id_of(message.head()),
                    id,
                    consumer.only_even,
                    delivery_count,
                    self.now_ms,
                );
                let blob = message.metadata().blob;
                assert!(
                    message.head() == letter.head() && (blob.is_some() || message.body() == letter.body()),
                    "{letter:?} has changed"
                );
                consumer.unsettled.push((sequence, letter.id, blob));
                self.tally.deliveries += 1;
            }
            Event::Finished(_, report) => self.report = Some(report),
            Event::Aborted(..) | Event::Cancelled(_) | Event::Displaced(_) => {
                panic!("nothing should have caused {event:?}")
            }
            Event::Notice(notice) => assert!(notice.reason != "StoreDamaged", "{notice:?}"),
            Event::Drained(_) | Event::ChunksRead | Event::Configured | Event::ArmedChanged => {}
        }
    }

    fn done(&mut self, ticket: Ticket) {
        let accept = |copy: &mut Copy, promised: bool| {
            copy.promised = promised;
            if copy.standing == Standing::Unanswered {
                copy.standing = Standing::Stored;
            }
        };
        if let Some((keys, false)) = self.clients.sends.remove(&ticket) {
            keys.into_iter().for_each(|key| self.model.edit(key, |copy| accept(copy, true)));
            self.tally.accepted += 1;
        } else if let Some((_, transaction)) = self.clients.committing.take_if(|(committing, _)| *committing == ticket)
        {
            transaction.sends.into_iter().for_each(|key| self.model.edit(key, |copy| accept(copy, true)));
            transaction.receives.iter().for_each(|key| _ = self.model.copies.remove(key));
            self.tally.commits += 1;
        }
    }
}
