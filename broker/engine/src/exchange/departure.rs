//! Choosing messages for another member, reserving them, and acting on what became of them.

use weir_config::DestinationKind;
use weir_selector::Selector;

use crate::buffer::Cause;
use crate::format::{Assignment, At, Fate, History, Step};
use crate::lane::{Consumer, Filter};
use crate::view::Removal;
use crate::{ConsumerId, CursorId, Engine, Message};

/// A consumer that has not been ready for a message for this long no longer keeps any on its member.
const STUCK_MS: u64 = 5_000;
const READ_AHEAD_BYTES: usize = 1 << 20;

/// Which of a cursor's messages may go.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    /// In any state, in the order of their arrival: all, those in units of order, or those in none.
    All,
    Ordered,
    Unordered,
    /// What a consumer could have now.
    Ready,
    /// Likewise, if the watcher selects it and no consumer here does: messages before a sequence and in no unit of order,
    /// or those that have their turn in one.
    Unwanted(Option<ConsumerId>, u64),
    Turns(Option<ConsumerId>),
}

#[derive(Clone, Copy, Debug)]
pub struct Recipient {
    pub member: u32,
    pub store: u128,
    pub last_number: u64,
    /// Stands for its consumers where a unit of order is lent to a transaction. No consumer here has this number.
    pub borrower: u64,
    /// The most messages to take, and the bytes after which to take no more.
    pub count: usize,
    pub bytes: u64,
}

/// A reserved message. It may be sent once all that has been proposed is on the disk.
pub struct Parcel {
    pub sequence: u64,
    pub message: Message,
    pub history: History,
}

#[derive(Default)]
pub struct Picked {
    /// Numbered from one past `last_number`.
    pub parcels: Vec<Parcel>,
    /// Messages that were passed over, which is what the choice cost.
    pub skipped: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Handed {
    pub cursor: CursorId,
    pub sequence: u64,
    pub store: u128,
    pub number: u64,
}

impl Engine {
    /// Keeps track of the messages that a consumer on another member would select. End it as a consumer.
    pub fn watch(&mut self, cursor: CursorId, text: &str) -> Option<ConsumerId> {
        let (number, selector) = (self.new_id(), Selector::parse(text).ok()?);
        let lane = self.lanes.get_mut(&cursor)?;
        lane.filters.insert(number, Filter::new(selector, text.into()));
        lane.consumers.insert(number, Box::new(Consumer { stopped: true, remote: true, ..Consumer::default() }));
        lane.wake(&mut self.awake);
        self.consumers += 1;
        Some(ConsumerId { cursor, number })
    }

    /// A consumer that takes nothing, and holds a subscription for one on another member.
    pub fn add_seat(&mut self, cursor: CursorId) -> Option<ConsumerId> {
        let id = self.add_consumer(cursor, Default::default())?;
        self.lanes.get_mut(&cursor)?.consumers.get_mut(&id.number)?.remote = true;
        Some(id)
    }

    /// Marks the consumers of a queue that are stuck. Returns whether another is on its way to that.
    pub fn find_stuck(&mut self, cursor: CursorId) -> bool {
        let mut is_pending = false;
        for consumer in self.lanes.get_mut(&cursor).into_iter().flat_map(|lane| lane.consumers.values_mut()) {
            let is_unwilling = !consumer.is_willing() && !consumer.stopped;
            consumer.stuck = is_unwilling && self.now_ms >= consumer.willing_ms + STUCK_MS;
            is_pending |= is_unwilling && !consumer.stuck;
        }
        is_pending
    }

    /// The sequence of the next message, and how many are ready; or nothing while a consumer here takes any message.
    pub fn unattended(&self, cursor: CursorId) -> Option<(u64, u64)> {
        let lane = self.lanes.get(&cursor).filter(|lane| !lane.has_plain_consumer())?;
        Some((self.ledger.get(lane.at)?.0.next_sequence, lane.ready.count()))
    }

    /// Reserves messages for another member. Where some have to be read first, the cursor is stirred once they are.
    pub fn hand_over(&mut self, cursor: CursorId, choice: Choice, to: Recipient) -> Picked {
        let mut picked = Picked::default();
        let Some(at) = self.lanes.get(&cursor).filter(|lane| lane.holds == 0).map(|lane| lane.at) else {
            return picked;
        };
        if let (Choice::Unwanted(..), Some(lane)) = (choice, self.lanes.get_mut(&cursor))
            && !std::mem::replace(&mut lane.scans_all, true)
        {
            lane.wake(&mut self.awake);
        }
        let chosen = self.choose(at, choice, to, &mut picked.skipped).unwrap_or_default();
        let mut bytes = 0;
        for (position, &sequence) in chosen.iter().enumerate() {
            // One that waits for its error destination goes, and waits there.
            let is_parked = self.views.get(&at.destination).is_some_and(|view| view.expired.contains(sequence));
            let message = match self.buffer.get(at.destination, sequence) {
                _ if bytes >= to.bytes => break,
                Some(message) if message.facts().has_expired(self.now_ms) && !is_parked => {
                    self.expire(at.destination, sequence);
                    continue;
                }
                Some(message) => message.clone(),
                None if self.buffer.is_damaged(at.destination, sequence) => {
                    self.withhold(at, sequence);
                    self.wake(cursor);
                    continue;
                }
                None => {
                    self.buffer.load(at.destination, &chosen[position..], Cause::Delivery, READ_AHEAD_BYTES);
                    break;
                }
            };
            let Some((destination, state)) = self.ledger.get(at) else { break };
            let (history, facts) = (state.history(sequence), message.facts());
            if self.buffer.swapping && destination.kind == DestinationKind::Queue {
                self.buffer.unload(at.destination, sequence);
            }
            let number = to.last_number + picked.parcels.len() as u64 + 1;
            let assignment = Assignment { bridge: to.member.into(), target: to.store, number, size: facts.size };
            self.lanes.entry(cursor).and_modify(|lane| lane.take(sequence));
            self.propose_step(Step::Hand { at, sequence, assignment });
            bytes += message.memory_bytes() + facts.blob.map_or(0, |blob| blob.bytes);
            let message = self.with_added_annotations(at, sequence, message);
            picked.parcels.push(Parcel { sequence, message, history });
        }
        picked
    }

    /// What is reserved for a member, as far as the ledger has come.
    pub fn handed_to(&self, member: u32) -> Vec<Handed> {
        let cursors = self.ledger.destinations.values().flat_map(|destination| &destination.cursors);
        let assigned = cursors.flat_map(|(&cursor, state)| state.assigned.iter().map(move |found| (cursor, found)));
        let handed = assigned.filter(|(_, (_, found))| found.bridge == u128::from(member));
        handed
            .map(|(cursor, (&sequence, found))| Handed { cursor, sequence, store: found.target, number: found.number })
            .collect()
    }

    /// The member now has this store. What was handed to an earlier one stays in doubt until somebody decides.
    pub fn meet_member(&mut self, member: u32, store: u128) {
        self.membership.stores.insert(member.into(), store);
    }

    pub fn is_handed(&self, handed: &Handed) -> bool {
        self.assignment(handed).is_some()
    }

    /// Ends a reservation: the message goes, or is ready here again in its old place.
    pub fn conclude_handover(&mut self, handed: &Handed, fate: Fate) {
        let Some((at, size)) = self.assignment(handed) else { return };
        let history = match fate {
            Fate::Taken => {
                // The other member's log is proof enough, so the next of its unit need not wait for this one's.
                let unit = self.lanes.get_mut(&at.cursor).and_then(|lane| lane.units.remove(handed.sequence));
                unit.inspect(|unit| self.promote(at, *unit));
                return self.take_out(at, handed.sequence, size, Removal::Forwarded);
            }
            Fate::Refused => None,
            Fate::Returned(history) => {
                self.lend_unit(handed, None);
                Some(history)
            }
        };
        self.propose_step(Step::Reclaim { at, sequence: handed.sequence, history });
        self.lanes.entry(at.cursor).and_modify(|lane| lane.holds += 1);
    }

    /// A transaction there has acknowledged the message, so the next of its unit is for that borrower; or with none, it
    /// no longer is.
    pub fn lend_unit(&mut self, handed: &Handed, borrower: Option<u64>) {
        let (Some((at, _)), Some(lane)) = (self.assignment(handed), self.lanes.get_mut(&handed.cursor)) else { return };
        match borrower {
            Some(borrower) => _ = lane.units.lend(handed.sequence, borrower).map(|unit| self.promote(at, unit)),
            None => lane.end_loan(handed.sequence),
        }
    }

    pub fn has_lent_units(&self, cursor: CursorId) -> bool {
        self.lanes.get(&cursor).is_some_and(|lane| lane.units.has_loans())
    }

    /// The message's large body cannot be read.
    pub fn withhold_handed(&mut self, handed: &Handed) {
        self.assignment(handed).inspect(|(at, _)| self.withhold(*at, handed.sequence));
    }

    pub(crate) fn assignment(&self, handed: &Handed) -> Option<(At, u64)> {
        let at = self.lanes.get(&handed.cursor)?.at;
        let found = self.ledger.get(at)?.1.assigned.get(&handed.sequence)?;
        ((found.target, found.number) == (handed.store, handed.number)).then_some((at, found.size))
    }

    fn choose(&self, at: At, choice: Choice, to: Recipient, skipped: &mut usize) -> Option<Vec<u64>> {
        let ((destination, cursor), lane) = (self.ledger.get(at)?, self.lanes.get(&at.cursor)?);
        let own = |sequence| !self.ledger.exchange.borrowed.contains_key(&(at.cursor, sequence));
        let free = |sequence| {
            let withheld = [&lane.busy, &lane.leaving, &destination.uncommitted];
            !withheld.iter().any(|set| set.contains(sequence))
                && !cursor.assigned.contains_key(&sequence)
                && own(sequence)
        };
        let plain = |sequence| !destination.ordered.contains(sequence);
        let unlent = |sequence| !lane.units.has_loans() || !lane.units.is_lent_to_another(sequence, to.borrower);
        let ready_for = |watcher: Option<ConsumerId>| match watcher {
            Some(watcher) => lane.filters.get(&watcher.number).map(|filter| &filter.ready),
            None => Some(&lane.ready),
        };
        let mut first = |candidates: &mut dyn Iterator<Item = u64>, wanted: &dyn Fn(u64) -> bool| {
            let counted = |sequence: &u64| {
                let wanted = wanted(*sequence);
                *skipped += usize::from(!wanted);
                wanted
            };
            candidates.filter(counted).take(to.count).collect::<Vec<_>>()
        };
        Some(match choice {
            Choice::All => first(&mut cursor.live.iter(), &free),
            Choice::Ordered => first(&mut destination.ordered.iter(), &free),
            Choice::Unordered => first(&mut cursor.live.iter(), &|sequence| plain(sequence) && free(sequence)),
            _ if destination.settings.paused.consumption => Vec::new(),
            Choice::Ready => first(&mut lane.ready.iter(), &unlent),
            Choice::Unwanted(watcher, end) => first(&mut ready_for(watcher)?.iter_before(end), &|sequence| {
                plain(sequence) && own(sequence) && !lane.may_be_selected(sequence)
            }),
            Choice::Turns(_) if destination.ordered.is_empty() => Vec::new(),
            Choice::Turns(watcher) => {
                let (ready, turns, attended) = (ready_for(watcher)?, lane.units.turns(), lane.has_plain_consumer());
                let chosen = first(&mut turns.iter(), &|sequence| {
                    let unwanted = || !attended && !lane.may_be_selected(sequence);
                    let borrower = lane.units.borrower(sequence);
                    ready.level_of(sequence).is_some() && borrower.map_or_else(unwanted, |it| it == to.borrower)
                });
                *skipped += turns.len() as usize;
                chosen
            }
        })
    }
}
