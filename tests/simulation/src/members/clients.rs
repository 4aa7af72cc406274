//! Sessions that send, receive and commit at random, on whichever member they have reached.

use weir_engine::*;
use weir_member::{Reply, SYNC_TICKET};
use weir_selector::Selector;

use super::manager;
use super::promises::{Key, Work};
use super::{Broker, Member};
use crate::scenario::{ERRORS, EVEN, Letter, SOURCES, Source, id_of};

const CHUNK_BYTES: usize = 8000;

#[derive(Default)]
pub(super) struct Session {
    member: Option<usize>,
    reader: Option<Reader>,
    transaction: Option<(TransactionId, Work)>,
}

struct Reader {
    /// `None` is the error queue.
    source: Option<Source>,
    only_even: bool,
    mirror: Option<CursorId>,
    /// Once the home member has agreed, for a subscriber on another.
    consumer: Option<ConsumerId>,
    unsettled: Vec<(u64, Key)>,
}

pub(super) enum Awaited {
    Send(Vec<Key>),
    Commit(Work),
    Seat(CursorId),
    Branch(manager::Reply),
}

impl Broker<'_> {
    pub(super) fn act(&mut self, session: usize) {
        if self.awaits_branch(session) {
            return;
        }
        let Some(index) = self.sessions[session].member else { return self.connect_session(session) };
        match self.random.u8(..100) {
            0 => self.disconnect(session, true),
            1..12 => self.transact(session, index),
            _ if self.random.u8(..10) < self.producing => self.send(session, index),
            _ if self.sessions[session].reader.is_none() => {
                let source = SOURCES.get(self.random.usize(..=SOURCES.len())).copied();
                let only_even = matches!(source, Some(Source::Plain | Source::Ordered)) && self.random.bool();
                self.attach(session, index, source, only_even);
            }
            12..15 => self.detach(session, index, Settlement::Fail),
            15..40 => {
                let credit = self.random.u32(..40);
                self.grant(session, index, credit);
            }
            _ => (0..self.random.u8(1..8)).for_each(|_| _ = self.settle(session, index, false)),
        }
    }

    /// One session reads each source and the error queue, each on a member of its own choice.
    pub(super) fn consume_everything(&mut self) {
        for session in 0..=SOURCES.len() {
            // A commit's answer may wait for room in the home member's queue, which only this session can make. A real
            // client stops waiting for it after its time-out.
            let is_waiting = self.branches.iter().any(|branch| branch.session == session && !branch.is_committing());
            match self.sessions[session] {
                _ if is_waiting => {}
                Session { member: None, .. } => self.connect_session(session),
                Session { member: Some(index), reader: None, .. } => {
                    self.attach(session, index, SOURCES.get(session).copied(), false)
                }
                Session { member: Some(index), .. } => {
                    while self.settle(session, index, true) {}
                    self.grant(session, index, 50);
                }
            }
        }
    }

    pub(super) fn disconnect(&mut self, session: usize, at_fault: bool) {
        let Some(index) = self.sessions[session].member.take() else { return };
        let how = if at_fault { Settlement::Fail } else { Settlement::Seen };
        self.detach(session, index, how);
        self.roll_back(session, index, how);
    }

    /// The member's process has ended.
    pub(super) fn lose_sessions(&mut self, index: usize) {
        for session in self.sessions.iter_mut().filter(|session| session.member == Some(index)) {
            let Session { reader, transaction, .. } = std::mem::take(session);
            reader.iter().flat_map(|it| &it.unsettled).for_each(|(_, key)| self.promises.returned(&[*key], true));
            transaction.inspect(|(_, work)| self.promises.rolled_back(work));
        }
    }

    /// Takes the member's events, as its connections would.
    pub(super) fn hear(&mut self, index: usize) {
        loop {
            let Member { node, forwarder, .. } = &mut self.members[index];
            if let Some(event) = node.engine.poll_event() {
                self.hear_engine(index, event);
            } else if let Some(event) = forwarder.poll_event() {
                self.hear_forwarder(index, event);
            } else {
                return;
            }
        }
    }

    fn awaits_branch(&self, session: usize) -> bool {
        self.branches.iter().any(|branch| branch.session == session)
    }

    fn connect_session(&mut self, session: usize) {
        let index = self.random.usize(..self.members.len());
        self.sessions[session].member = self.members[index].takes_clients().then_some(index);
    }

    fn send(&mut self, session: usize, index: usize) {
        let (id, source) = (self.number(), SOURCES[self.random.usize(..4)]);
        let mut letter = Letter::random(id, source, self.now_ms, &mut self.random);
        if matches!(source, Source::Strict | Source::Everything) && self.random.bool() {
            letter.unit = Some(self.random.u8(..4));
        }
        letter.is_deduplicated = self.uses_routing;
        let may_repeat = !self.repeatable.is_empty() && self.sessions[session].transaction.is_none();
        if may_repeat && self.random.u8(..5) == 0 {
            let recent = self.repeatable.len().saturating_sub(10)..self.repeatable.len();
            let (source, letter) = self.repeatable[self.random.usize(recent)].clone();
            if self.promises.may_repeat(&self.keys(source, letter.id)) {
                self.tally.repeats += 1;
                self.send_letter((session, index), Ticket(id), source, letter);
            }
        } else {
            self.send_letter((session, index), Ticket(id), source, letter);
        }
    }

    /// The queues and subscriptions that get a message which is sent to the source.
    fn keys(&self, source: Source, id: u64) -> Vec<Key> {
        let mut sources = vec![source];
        if source == Source::Everything && id.is_multiple_of(2) {
            sources.push(Source::Evens);
        }
        match source {
            Source::Everything if self.uses_routing => sources.push(Source::Ordered),
            Source::Ordered if self.uses_routing && id.is_multiple_of(2) => sources.push(Source::Plain),
            _ => {}
        }
        sources.into_iter().map(|source| (source, id)).collect()
    }

    fn send_letter(&mut self, (session, index): (usize, usize), ticket: Ticket, source: Source, letter: Letter) {
        let keys = self.keys(source, letter.id);
        let Member { node: crate::Node { engine, .. }, awaited, .. } = &mut self.members[index];
        let destination = engine.find(source.address()).expect("it is configured").id;
        let message = (!engine.is_congested()).then(|| letter.compose(engine, destination, CHUNK_BYTES, self.now_ms));
        let Some(message) = message.flatten() else { return };
        let open = self.sessions[session].transaction.as_mut();
        let transaction = open.as_ref().map(|(id, _)| *id);
        let timeout_ms = if open.is_some() { 0 } else { self.random.u64(..50) };
        if engine
            .send(Send {
                ticket,
                destination,
                message,
                transaction,
                timeout_ms,
                container: None,
                stream: None,
                note: None,
            })
            .is_err()
        {
            return self.roll_back(session, index, Settlement::Fail);
        }
        self.promises.sent(&keys, &letter, open.is_some());
        if self.uses_routing && open.is_none() && matches!(source, Source::Plain | Source::Everything) {
            self.repeatable.push((source, letter));
        }
        match open {
            Some((_, work)) => work.sends.extend(keys),
            None => _ = awaited.insert(ticket, Awaited::Send(keys)),
        }
    }

    fn attach(&mut self, session: usize, index: usize, source: Option<Source>, only_even: bool) {
        let ticket = Ticket(self.number());
        let Member { node: crate::Node { engine, .. }, forwarder, awaited, .. } = &mut self.members[index];
        let resolved = engine.find(source.map_or(ERRORS, Source::address)).expect("it is configured");
        let mut reader = Reader { source, only_even, mirror: None, consumer: None, unsettled: Vec::new() };
        match source.and_then(Source::subscription) {
            Some(subscription) if engine.is_away() => {
                let mirror = forwarder.join(engine, (ticket, self.now_ms), &resolved, subscription, None);
                awaited.insert(ticket, Awaited::Seat(mirror));
                reader.mirror = Some(mirror);
            }
            subscription => {
                let cursor = subscription.map(|it| engine.subscription_cursor(&it.key).expect("it is durable"));
                let selector = only_even.then(|| (Selector::parse(EVEN).expect("it is valid"), EVEN.into()));
                let consume = ConsumerOptions { selector, ..ConsumerOptions::default() };
                reader.consumer = engine.add_consumer(cursor.unwrap_or(resolved.id.queue_cursor()), consume);
            }
        }
        self.sessions[session].reader = Some(reader);
    }

    fn detach(&mut self, session: usize, index: usize, how: Settlement) {
        let Some(Reader { mirror, consumer, unsettled, .. }) = self.sessions[session].reader.take() else { return };
        let Member { node, forwarder, .. } = &mut self.members[index];
        consumer.inspect(|consumer| node.engine.remove_consumer(*consumer, how));
        mirror.inspect(|mirror| forwarder.leave(*mirror));
        unsettled.iter().for_each(|(_, key)| self.promises.returned(&[*key], true));
    }

    fn grant(&mut self, session: usize, index: usize, credit: u32) {
        if let Some(consumer) = self.sessions[session].reader.as_ref().and_then(|reader| reader.consumer) {
            self.members[index].node.engine.allow(consumer, Allowance { credit, bytes: u64::MAX, drain: false });
        }
    }

    /// Settles the oldest delivery, if there is one. Unless `kindly`, it may release or fail it.
    fn settle(&mut self, session: usize, index: usize, kindly: bool) -> bool {
        let Session { reader: Some(reader), transaction, .. } = &mut self.sessions[session] else { return false };
        let Some(consumer) = reader.consumer.filter(|_| !reader.unsettled.is_empty()) else { return false };
        let (sequence, key) = reader.unsettled.remove(0);
        let choice = if kindly { 9 } else { self.random.usize(..10) };
        let settlement = [Settlement::Release, Settlement::Fail].get(choice).copied().unwrap_or(Settlement::Accept);
        let open = transaction.as_mut().filter(|_| settlement == Settlement::Accept);
        self.members[index].node.engine.settle(consumer, sequence, settlement, open.as_ref().map(|(id, _)| *id));
        match (settlement, open) {
            (Settlement::Accept, None) => self.promises.acknowledged(key, index),
            (Settlement::Accept, Some((_, work))) => {
                work.receives.push(key);
                self.promises.transacted(key, session);
            }
            _ => self.promises.returned(&[key], settlement == Settlement::Fail),
        }
        true
    }

    /// Begins a transaction, or ends it one way or the other.
    fn transact(&mut self, session: usize, index: usize) {
        if self.sessions[session].transaction.is_none() {
            let begins = self.random.bool();
            self.sessions[session].transaction =
                begins.then(|| (self.members[index].node.engine.begin(), Work::default()));
        } else if self.random.u8(..4) == 0 {
            self.roll_back(session, index, Settlement::Fail);
        } else if let Some((id, work)) = self.sessions[session].transaction.take() {
            if self.uses_xa && self.random.u8(..4) > 0 && self.prepare(session, index, id, &work) {
                return;
            }
            let ticket = Ticket(self.number());
            self.members[index].node.engine.commit(id, ticket);
            self.members[index].awaited.insert(ticket, Awaited::Commit(work.clone()));
            self.promises.committing(ticket.0, work);
        }
    }

    /// What the session has prefetched goes back too, as in JMS.
    fn roll_back(&mut self, session: usize, index: usize, how: Settlement) {
        let Some((id, work)) = self.sessions[session].transaction.take() else { return };
        self.release_prefetch_at(session, index);
        self.members[index].node.engine.rollback(id, how);
        self.promises.rolled_back(&work);
    }

    pub(super) fn release_prefetch(&mut self, session: usize) {
        if let Some(index) = self.sessions[session].member {
            self.release_prefetch_at(session, index);
        }
    }

    fn release_prefetch_at(&mut self, session: usize, index: usize) {
        if let Some(Reader { consumer: Some(consumer), unsettled, .. }) = &mut self.sessions[session].reader {
            for (sequence, key) in unsettled.drain(..) {
                self.members[index].node.engine.settle(*consumer, sequence, Settlement::Release, None);
                self.promises.returned(&[key], false);
            }
        }
    }

    fn find_reader(&self, index: usize, is_it: impl Fn(&Reader) -> bool) -> Option<usize> {
        self.sessions.iter().position(|it| it.member == Some(index) && it.reader.as_ref().is_some_and(&is_it))
    }

    fn hear_engine(&mut self, index: usize, event: Event) {
        let member = &mut self.members[index];
        match event {
            Event::Done(SYNC_TICKET) => member.forwarder.handle_synced(),
            Event::Done(ticket) => match member.awaited.remove(&ticket) {
                Some(Awaited::Send(keys)) => self.promises.accepted(&keys),
                Some(Awaited::Commit(work)) => self.promises.committed(ticket.0, &work),
                Some(Awaited::Branch(reply)) => self.pass_on(index, ticket, reply),
                _ => {}
            },
            Event::Refused(ticket, _) => match member.awaited.remove(&ticket) {
                Some(Awaited::Send(keys)) => self.promises.refused(&keys),
                _ => panic!("only sends wait for room"),
            },
            Event::Deliver(delivery) => self.take_delivery(index, &delivery),
            Event::Cancelled(consumer) | Event::Displaced(consumer) => {
                member.forwarder.handle_cancelled(&mut member.node.engine, consumer)
            }
            Event::Configured => {
                member.configuring = false;
                member.forwarder.configure(&mut member.node.engine, self.now_ms);
                let leaves = member.forwarder.is_leaving();
                for session in 0..self.sessions.len() {
                    if leaves && self.sessions[session].member == Some(index) {
                        self.disconnect(session, false);
                    }
                }
            }
            Event::Notice(notice) => assert!(notice.reason != "StoreDamaged", "{notice:?}"),
            Event::Aborted(..) | Event::Finished(..) => panic!("nothing should have caused {event:?}"),
            Event::Drained(_) | Event::ChunksRead | Event::ArmedChanged => {}
        }
    }

    fn take_delivery(&mut self, index: usize, delivery: &Delivery) {
        let session = self.find_reader(index, |reader| reader.consumer == Some(delivery.consumer));
        let Some((session, Some(reader))) = session.map(|it| (it, &mut self.sessions[it].reader)) else {
            panic!("only attached consumers get deliveries")
        };
        let (message, count) = (&delivery.message, reader.source.map(|_| delivery.delivery_count));
        let key = (reader.source.unwrap_or(Source::Strict), id_of(message.head()));
        assert!(key.1.is_multiple_of(2) || !reader.only_even, "{key:?} does not match the selector");
        if self.uses_routing && key.0 == Source::Plain {
            self.promises.check_alone_at_work(Source::Plain, session);
            self.tally.exclusive_deliveries += 1;
        }
        let letter = self.promises.delivered(key, session, count, self.now_ms);
        let large = message.metadata().blob.map(|blob| self.members[index].node.read_blob(blob));
        assert!(large.as_deref().unwrap_or(message.body()) == letter.body(), "the body of {letter:?} has changed");
        assert!(count.is_none() || message.head() == letter.head(), "the head of {letter:?} has changed");
        reader.unsettled.push((delivery.sequence, key));
        self.tally.copies += u64::from(reader.mirror.is_some());
    }

    fn hear_forwarder(&mut self, index: usize, event: weir_member::Event) {
        let (mirror, is_seated) = match event {
            weir_member::Event::Answered(ticket, reply) => match self.members[index].awaited.remove(&ticket) {
                Some(Awaited::Seat(mirror)) => (mirror, matches!(reply, Reply::Done)),
                _ => panic!("only seats are asked for"),
            },
            weir_member::Event::BranchAnswered(ticket, answer) => match self.members[index].awaited.remove(&ticket) {
                Some(Awaited::Branch(reply)) => return self.hear_answer(&reply, answer),
                _ => panic!("nobody asked about a branch"),
            },
            weir_member::Event::BranchAsked(asker, _, request) => {
                return self.carry_out_request(index, request, Some(asker));
            }
            weir_member::Event::SubscriberDetached(mirror, _) => (mirror, false),
            weir_member::Event::LinkChanged(..)
            | weir_member::Event::ClientIdHeld(..)
            | weir_member::Event::BrowseReady(_) => return,
        };
        let Some(session) = self.find_reader(index, |reader| reader.mirror == Some(mirror)) else { return };
        match &mut self.sessions[session].reader {
            Some(reader) if is_seated => {
                reader.consumer = self.members[index].node.engine.add_consumer(mirror, ConsumerOptions::default());
                assert!(reader.consumer.is_some(), "a mirror exists by the time of its seat");
            }
            _ => self.disconnect(session, false),
        }
    }
}
