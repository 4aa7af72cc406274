//! The leader's clients: a producer, and a consumer that moves messages to a second queue in transactions.

use std::collections::{BTreeMap, BTreeSet};

use weir_config::Update;
use weir_engine::{Allowance, ConsumerId, ConsumerOptions, Engine, Event, Send, Settlement, Ticket, TransactionId};
use weir_store::LoggedEntry;

use crate::scenario::{self, ERRORS, Letter, Source, id_of};

pub const INPUT: &str = "plain";
pub const OUTPUT: &str = ERRORS;
const CHUNK_BYTES: usize = 8000;

/// A transaction that has asked to commit.
pub struct Moved {
    pub received: Vec<u64>,
    pub sent: Vec<u64>,
    pub confirmed: bool,
}

/// What every client of every leader has done and been told.
#[derive(Default)]
pub struct History {
    pub letters: BTreeMap<u64, Letter>,
    pub accepted: BTreeSet<u64>,
    pub transactions: Vec<Moved>,
    /// By a confirmed transaction.
    consumed: BTreeSet<u64>,
    entries: BTreeMap<u64, LoggedEntry>,
    /// Faults that were found where a panic would only end a task.
    pub surprises: Vec<String>,
    pub reigns: u64,
    pub installs: u64,
    /// Clients do nothing more.
    pub closed: bool,
    last_ticket: u64,
}

impl History {
    pub fn applied(&mut self, entry: &LoggedEntry) {
        if self.entries.entry(entry.index).or_insert_with(|| entry.clone()) != entry {
            self.surprises.push(format!("two replicas applied different entries at {}", entry.index));
        }
    }

    fn ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        Ticket(self.last_ticket)
    }
}

#[derive(Default)]
pub struct Clients {
    consumer: Option<ConsumerId>,
    /// Sequence and message id.
    unsettled: Vec<(u64, u64)>,
    sends: BTreeSet<Ticket>,
    /// The place of each in the history.
    commits: BTreeMap<Ticket, usize>,
}

impl Clients {
    pub fn act(&mut self, engine: &mut Engine, history: &mut History, random: &mut fastrand::Rng, now_ms: u64) {
        while let Some(event) = engine.poll_event() {
            self.hear(event, history);
        }
        if history.closed || engine.is_congested() {
            return;
        }
        let Some(input) = engine.find(INPUT).filter(|_| random.u16(..500) > 0) else {
            // It is refused while an earlier one is on its way.
            _ = engine.configure(&Update { configuration: scenario::configuration(random), ..Update::default() });
            return;
        };
        let cursor = input.id.queue_cursor();
        let consumer = *self
            .consumer
            .get_or_insert_with(|| engine.add_consumer(cursor, ConsumerOptions::default()).expect("it exists"));
        match random.u8(..4) {
            0 | 1 => self.sends.extend((0..2).filter_map(|_| send(engine, history, random, INPUT, None, now_ms))),
            2 if self.unsettled.is_empty() => {
                engine.allow(consumer, Allowance { credit: random.u32(1..20), bytes: u64::MAX, drain: false })
            }
            2 => {
                let (transaction, unsettled) = (engine.begin(), std::mem::take(&mut self.unsettled));
                for (sequence, _) in &unsettled {
                    engine.settle(consumer, *sequence, Settlement::Accept, Some(transaction));
                }
                let sent = (0..2).map(|_| Some(send(engine, history, random, OUTPUT, Some(transaction), now_ms)?.0));
                let Some(sent) = sent.collect::<Option<_>>().filter(|_| random.u8(..8) > 0) else {
                    return engine.rollback(transaction, Settlement::Fail);
                };
                let (ticket, received) = (history.ticket(), unsettled.into_iter().map(|(_, id)| id).collect());
                engine.commit(transaction, ticket);
                self.commits.insert(ticket, history.transactions.len());
                history.transactions.push(Moved { received, sent, confirmed: false });
            }
            _ => {}
        }
    }

    fn hear(&mut self, event: Event, history: &mut History) {
        match event {
            Event::Done(ticket) if self.sends.remove(&ticket) => _ = history.accepted.insert(ticket.0),
            Event::Done(ticket) => {
                if let Some(moved) = self.commits.remove(&ticket).map(|at| &mut history.transactions[at]) {
                    moved.confirmed = true;
                    history.consumed.extend(&moved.received);
                }
            }
            Event::Deliver(delivery) => {
                let id = id_of(delivery.message.head());
                if history.consumed.contains(&id) {
                    history.surprises.push(format!("{id} was delivered after its receive had been committed"));
                }
                self.unsettled.push((delivery.sequence, id));
            }
            _ => {}
        }
    }
}

fn send(
    engine: &mut Engine,
    history: &mut History,
    random: &mut fastrand::Rng,
    address: &str,
    transaction: Option<TransactionId>,
    now_ms: u64,
) -> Option<Ticket> {
    let (ticket, destination) = (history.ticket(), engine.find(address)?.id);
    let mut letter = Letter::random(ticket.0, Source::Plain, now_ms, random);
    // Nobody reads the output, and it must fit on the disk.
    letter.body_bytes /= if transaction.is_some() { 20 } else { 1 };
    let message = letter.compose(engine, destination, CHUNK_BYTES, now_ms)?;
    engine
        .send(Send {
            ticket,
            destination,
            message,
            transaction,
            timeout_ms: 0,
            container: None,
            stream: None,
            note: None,
        })
        .ok()?;
    history.letters.insert(ticket.0, letter);
    Some(ticket)
}
