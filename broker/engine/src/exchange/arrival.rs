//! Taking in what another member hands over, and giving back what was only borrowed.

use std::collections::BTreeMap;

use weir_config::DestinationKind;

use crate::format::{At, Borrowed, Command, History, Receipt, Step};
use crate::lane::{Consumer, Levels};
use crate::publish::Audience;
use crate::{Account, Blob, BlobId, CursorId, DestinationId, Engine, Facts, Message, Refusal, Send, Ticket, matches};

/// How many messages may be on their way to consumers: the credit of the keenest, within these.
const ROOM: std::ops::RangeInclusive<u32> = 16..=1024;
/// The keenest is looked for among so many, since this is done at every turn.
const CONSUMERS_ASKED: usize = 8;
/// What copies may add at once to a member whose disk or buffer is full.
const SOLE_COPIES_BYTES: u64 = 16 << 10;

/// Where an arriving message goes.
#[derive(Clone, Copy, Debug)]
pub enum Landing {
    /// For good, within the destination's limits.
    Destination(DestinationId),
    /// As a copy, for a consumer of this queue or mirror. Limits do not apply, since its lender counts it.
    Borrowed(CursorId),
}

pub struct Arrival {
    /// The sender's store.
    pub source: u128,
    pub number: u64,
    pub message: Message,
    /// Its large body, as stored here.
    pub blob: Option<BlobId>,
    pub history: History,
    /// Its cursor at the sender.
    pub origin: CursorId,
}

impl Engine {
    pub fn account(&self, source: u128) -> Account {
        let exchange = &self.ledger.exchange;
        let borrowed = exchange.borrowed.values().filter(|copy| copy.source == source).map(|copy| copy.number);
        let returned = exchange.inbound.get(&source).map(|inbound| inbound.returned.clone()).unwrap_or_default();
        Account { arrived: self.arrived(source), borrowed: borrowed.collect(), returned }
    }

    pub fn arrived(&self, source: u128) -> u64 {
        self.ledger.exchange.inbound.get(&source).map_or(0, |inbound| inbound.last_number)
    }

    /// Adds a piece to a large body, unless there is no room for it.
    pub fn land_chunk(&mut self, blob: BlobId, chunk: &Message) -> Result<(), Refusal> {
        self.add_chunk(DestinationId::CHUNKS, blob, chunk.body(), 0)
    }

    /// Stores the message with its number. After an error, the caller logs the number with [`Self::decline`].
    pub fn land(&mut self, arrival: &Arrival, landing: Landing) -> Result<(), Refusal> {
        let at = match landing {
            Landing::Destination(id) => At { destination: id, cursor: id.queue_cursor() },
            Landing::Borrowed(cursor) => self.lanes.get(&cursor).ok_or(Refusal::Missing)?.at,
        };
        let kind = self.place(at.destination).ok_or(Refusal::Missing)?.settings.kind;
        let message = arrival.message.landed(arrival.blob, self.now_ms);
        let (size, borrowed) = (message.facts().size, matches!(landing, Landing::Borrowed(_)));
        let (ticket, destination) = (Ticket(0), at.destination);
        let send = Send {
            ticket,
            destination,
            message,
            transaction: None,
            timeout_ms: 0,
            container: None,
            stream: None,
            note: None,
        };
        // What fills this member may be waiting for room at home, which only the consuming of copies makes.
        let is_sole_copy = || {
            self.ledger.exchange.borrowed_at(at.cursor).next().is_none()
                && self.journal.pending_bytes() < SOLE_COPIES_BYTES
        };
        let shortfall = match borrowed {
            true => self.storage_shortfall(send.message.memory_bytes(), size).filter(|_| !is_sole_copy()),
            false => self.shortfall(&send),
        };
        let is_guest = shortfall.is_some() && !borrowed && self.has_room_for_guest(at, &send.message);
        if let Some(shortfall) = shortfall.filter(|_| !is_guest) {
            return Err(self.explain(shortfall, destination, size));
        }
        let audience = if borrowed { Audience::Only(at.cursor) } else { arrival.message.noted_audience() };
        let sequence = self.views.get(&destination).map_or(0, |view| view.next_sequence);
        if is_guest {
            self.lanes.entry(at.cursor).and_modify(|lane| lane.guest = Some(sequence));
        }
        self.journal.boundary();
        self.views.entry(destination).and_modify(|view| view.copies.extend(borrowed.then_some(sequence)));
        if !self.publish(destination, send.message, None, audience) {
            self.views.entry(destination).and_modify(|view| _ = view.copies.remove(sequence));
        }
        if let Some(lane) = self.lanes.get_mut(&at.cursor).filter(|_| borrowed && arrival.message.facts().ordered) {
            lane.last_ordered_copy = self.journal.wake_when_applied(at.cursor);
        }
        let receipt = if borrowed || kind == DestinationKind::Queue {
            Receipt::Stored {
                at,
                sequence,
                history: arrival.history,
                borrowed: borrowed.then_some((size, arrival.origin)),
            }
        } else {
            Receipt::Passed
        };
        self.propose_step(Step::Receive { source: arrival.source, number: arrival.number, receipt });
        Ok(())
    }

    /// Whether a full member takes this one message more, because a consumer here waits for it and for nothing that
    /// fills the member. Two members that are each full of the other's messages could otherwise never trade them.
    fn has_room_for_guest(&self, at: At, message: &Message) -> bool {
        let (Some(lane), Some((destination, cursor))) = (self.lanes.get(&at.cursor), self.ledger.get(at)) else {
            return false;
        };
        let has_guest =
            lane.guest.is_some_and(|guest| guest >= destination.next_sequence || cursor.live.contains(guest));
        let is_waiting = |(number, consumer): (u64, &Consumer)| {
            let finds_only_this = match lane.filters.get(&number) {
                Some(filter) => filter.ready.count() == 0 && matches(&filter.selector, message.head(), 0),
                None => lane.ready.count() == 0,
            };
            consumer.is_willing() && finds_only_this
        };
        !has_guest
            && !message.facts().ordered
            && !destination.settings.paused.consumption
            && lane.busy.len() < self.charged.messages
            && self.journal.pending_bytes() < SOLE_COPIES_BYTES
            && lane.active_consumers().any(is_waiting)
    }

    /// Logs a number whose message stays with its sender.
    pub fn decline(&mut self, source: u128, number: u64) {
        self.propose_step(Step::Receive { source, number, receipt: Receipt::Refused });
    }

    /// Logs a number whose message was for a temporary destination that is gone.
    pub fn discard(&mut self, source: u128, number: u64) {
        self.destroyed_messages += 1;
        self.propose_step(Step::Receive { source, number, receipt: Receipt::Passed });
    }

    pub fn forget_returned(&mut self, source: u128, numbers: Vec<u64>) {
        self.propose_step(Step::Forget { source, numbers });
    }

    /// Gives back the copies that no consumer here will take. Returns the numbers of the ordered ones.
    pub fn give_back_unwanted(&mut self, cursor: CursorId) -> Vec<u64> {
        let (Some(at), mut ordered) = (self.lanes.get(&cursor).map(|lane| lane.at), Vec::new()) else {
            return Vec::new();
        };
        for (sequence, is_ordered) in self.unwanted_copies(at).unwrap_or_default() {
            let Some(&Borrowed { number, size, .. }) = self.ledger.exchange.borrowed.get(&(cursor, sequence)) else {
                continue;
            };
            ordered.extend(is_ordered.then_some(number));
            self.lanes.entry(cursor).and_modify(|lane| lane.take(sequence));
            self.propose_step(Step::GiveBack { at, sequence, size });
        }
        ordered
    }

    /// A unit's copies go back all at once, or a later one would get its turn here.
    fn unwanted_copies(&self, at: At) -> Option<Vec<(u64, bool)>> {
        let (lane, (destination, state)) = (self.lanes.get(&at.cursor)?, self.ledger.get(at)?);
        let takes_all = lane.has_plain_consumer();
        if takes_all && state.held.is_empty() {
            return None;
        }
        let free = |sequence: &u64| !lane.busy.contains(*sequence) && !lane.leaving.contains(*sequence);
        let wanted = |sequence| !state.held.contains(sequence) && (takes_all || lane.may_be_selected(sequence));
        let units_known = lane.last_ordered_copy <= self.journal.applied_index
            && destination.ordered.from(lane.units.scanned_to).next().is_none();
        let mut unwanted = Vec::new();
        for (sequence, _) in self.ledger.exchange.borrowed_at(at.cursor).filter(|(it, _)| free(it) && !wanted(*it)) {
            if !destination.ordered.contains(sequence) {
                unwanted.push((sequence, false));
            } else if let Some(unit) = lane.units.led_by(sequence).filter(|_| units_known) {
                let unit: Vec<u64> = unit.filter(|member| state.live.contains(*member)).collect();
                if unit.iter().all(free) {
                    unwanted.extend(unit.into_iter().map(|member| (member, true)));
                }
            }
        }
        Some(unwanted)
    }

    /// A transaction that has acknowledged an ordered copy is lent the next of its unit, as it would be at home.
    pub(crate) fn tell_lender(&mut self, at: At, sequence: u64, acknowledged: bool) {
        if let Some(copy) = self.ledger.exchange.borrowed.get(&(at.cursor, sequence))
            && self.lanes.get(&at.cursor).is_some_and(|lane| lane.units.has_turn(sequence))
        {
            self.membership.news.acknowledged.push((copy.source, copy.number, acknowledged));
        }
    }

    /// For each selector of the cursor's consumers, how many messages may be on their way from another member. A
    /// consumer with no selector has the empty one, and then stands for all.
    pub fn demand(&self, cursor: CursorId) -> BTreeMap<String, u32> {
        let mut demand = BTreeMap::new();
        let Some((lane, (destination, _))) = self.lanes.get(&cursor).and_then(|it| Some((it, self.ledger.get(it.at)?)))
        else {
            return demand;
        };
        let room = |consumer: &Consumer, ready: &Levels| {
            let room = consumer.allowance.credit.clamp(*ROOM.start(), *ROOM.end()).next_power_of_two();
            let refused = if consumer.refused.is_empty() { 0 } else { ready.common(&consumer.refused).count() };
            if ready.count() - refused < room.into() && !destination.settings.paused.consumption { room } else { 0 }
        };
        let plain = lane.working_consumers().filter(|(number, _)| !lane.filters.contains_key(number));
        if let Some(most) = plain.take(CONSUMERS_ASKED).map(|(_, consumer)| room(consumer, &lane.ready)).max() {
            return [(String::new(), most)].into();
        }
        for (number, consumer) in lane.working_consumers() {
            if let Some(filter) = lane.filters.get(&number) {
                let most = demand.entry(filter.text.clone()).or_default();
                *most = room(consumer, &filter.ready).max(*most);
            }
        }
        demand
    }

    pub(super) fn propose_step(&mut self, step: Step) {
        self.journal.propose(Command::Exchange(Box::new(step)));
    }
}

impl Message {
    /// As this member stores it. Its expiry, its delivery time and its age stay what they were.
    fn landed(&self, blob: Option<BlobId>, now_ms: u64) -> Self {
        let (facts, (header, note, rest)) = (self.facts(), self.around_note());
        let blob = facts.blob.zip(blob).map(|(old, id)| Blob { id, ..old });
        let new = Facts { blob, due_at_ms: facts.due_at_ms.filter(|due| *due > now_ms), ..*facts };
        if note.is_none() && new == *facts {
            return self.clone();
        }
        Self::assemble(&new, &[header, rest].concat(), self.body())
    }
}
