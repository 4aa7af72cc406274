//! What the engine keeps as one member of several. The logic that talks to the others is in `weir-member`.

mod choice;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

pub(crate) use self::choice::{choose, demand, unwanted_copies};
use crate::format::{Assignment, CursorId, DestinationId, Fate};
use crate::interface::{Event, ForwardingUpdates, Ticket};
use crate::leader::dispatch::QueueState;
use crate::leader::journal::Journal;
use crate::ledger::Ledger;

#[derive(Default)]
pub(crate) struct Forwarding {
    updates: ForwardingUpdates,
    /// The ordered messages whose senders are answered only once the home member has them.
    homeward: FxHashMap<(DestinationId, u64), Ticket>,
    /// How many such messages each answer still waits for.
    awaited: FxHashMap<Ticket, usize>,
    /// The store that each member had when it last connected, by the member's index.
    stores: FxHashMap<u128, u128>,
    /// For each cursor, the last message that was let in past a limit because a consumer was waiting for it.
    over_limit: FxHashMap<CursorId, u64>,
    /// For each cursor, the index of the entry that brings its last ordered copy from the home member.
    last_ordered_copy: FxHashMap<CursorId, u64>,
}

impl Forwarding {
    pub(crate) fn has_updates(&self) -> bool {
        let ForwardingUpdates { changed_cursors, decided, acknowledged, annotated, received } = &self.updates;
        *received
            || !changed_cursors.is_empty()
            || !decided.is_empty()
            || !acknowledged.is_empty()
            || !annotated.is_empty()
    }

    pub(crate) fn take_updates(&mut self) -> ForwardingUpdates {
        std::mem::take(&mut self.updates)
    }

    /// The cursor's messages or consumers may have changed. A broker with one member has nobody to tell.
    pub(crate) fn note_changed(&mut self, ledger: &Ledger, cursor: CursorId) {
        if ledger.configuration().members.is_some() && self.updates.changed_cursors.last() != Some(&cursor) {
            self.updates.changed_cursors.push(cursor);
        }
    }

    pub(crate) fn note_received(&mut self) {
        self.updates.received = true;
    }

    pub(crate) fn note_decided(&mut self, source: u128, number: u64, fate: Fate) {
        self.updates.decided.push((source, number, fate));
    }

    /// If the message is an ordered copy, its lender has to hear whether a transaction has acknowledged it. The lender then
    /// lends the next of its unit to that transaction, as it would to one of its own.
    pub(crate) fn note_acknowledged(
        &mut self,
        ledger: &Ledger,
        queue: &QueueState,
        sequence: u64,
        is_acknowledged: bool,
    ) {
        if let Some(copy) = ledger.borrowed(queue.at().cursor, sequence)
            && queue.units().has_turn(sequence)
        {
            self.updates.acknowledged.push((copy.source, copy.number, is_acknowledged));
        }
    }

    /// If the message is a copy, its lender has to hear of the annotations that consumers here have added.
    pub(crate) fn note_annotated(&mut self, ledger: &Ledger, cursor: CursorId, sequence: u64, annotations: &[u8]) {
        if let Some(copy) = ledger.borrowed(cursor, sequence) {
            self.updates.annotated.push((copy.source, copy.number, annotations.to_vec()));
        }
    }

    /// Gives [`Event::Done`] once these ordered messages have gone home. If their sender were answered sooner, it could send
    /// the next of the unit to another member, from where that one might get home first.
    pub(crate) fn answer_once_home(
        &mut self,
        ticket: Ticket,
        messages: impl IntoIterator<Item = (DestinationId, u64)>,
        journal: &mut Journal,
    ) {
        // A message may also leave by expiring here, which answers its sender with no help from the home member's disk.
        journal.require_sync();
        for message in messages {
            self.homeward.insert(message, ticket);
            *self.awaited.entry(ticket).or_default() += 1;
        }
    }

    /// Whether a sender waits for its ordered message to reach the home member.
    pub(crate) fn awaits_home(&self) -> bool {
        !self.awaited.is_empty()
    }

    pub(crate) fn handle_freed(&mut self, id: DestinationId, sequence: u64, events: &mut VecDeque<Event>) {
        if !self.homeward.is_empty()
            && let Some(ticket) = self.homeward.remove(&(id, sequence))
            && self.count_gone(ticket)
        {
            events.push_back(Event::Done(ticket));
        }
    }

    /// Stops waiting for the messages that will not be forwarded. A commit that is then answered may not be
    /// in the log yet, so its answer follows a sync.
    pub(crate) fn give_up_on(&mut self, stays_here: impl Fn(DestinationId, u64) -> bool, journal: &mut Journal) {
        let stranded: Vec<_> =
            self.homeward.extract_if(|(destination, sequence), _| stays_here(*destination, *sequence)).collect();
        for (_, ticket) in stranded {
            if self.count_gone(ticket) {
                journal.require_sync();
                journal.defer(Event::Done(ticket));
            }
        }
    }

    /// Returns whether that was the last message which the answer waited for.
    fn count_gone(&mut self, ticket: Ticket) -> bool {
        let Some(count @ 2..) = self.awaited.remove(&ticket) else { return true };
        self.awaited.insert(ticket, count - 1);
        false
    }

    pub(crate) fn remove_cursor(&mut self, cursor: CursorId) {
        self.over_limit.remove(&cursor);
        self.last_ordered_copy.remove(&cursor);
    }

    pub(crate) fn set_store(&mut self, member: u32, store: u128) {
        self.stores.insert(member.into(), store);
    }

    /// Whether the message is reserved for one of the present members, and not for a bridge or for a store that is lost.
    pub(crate) fn is_with_member(&self, ledger: &Ledger, assignment: &Assignment) -> bool {
        let members = ledger.configuration().members.as_ref();
        members.is_some_and(|all| assignment.bridge < all.addresses.len() as u128)
            && !self.is_with_lost_store(assignment)
    }

    /// Whether the message was handed to a member that has come back with another store since.
    pub(crate) fn is_with_lost_store(&self, assignment: &Assignment) -> bool {
        self.stores.get(&assignment.bridge).is_some_and(|store| *store != assignment.target)
    }

    /// The last message that was let into the cursor past a limit. It may have left since.
    pub(crate) fn over_limit(&self, cursor: CursorId) -> Option<u64> {
        self.over_limit.get(&cursor).copied()
    }

    pub(crate) fn set_over_limit(&mut self, cursor: CursorId, sequence: u64) {
        self.over_limit.insert(cursor, sequence);
    }

    /// An ordered copy has been proposed for the cursor.
    pub(crate) fn note_ordered_copy(&mut self, cursor: CursorId, journal: &mut Journal) {
        self.last_ordered_copy.insert(cursor, journal.wake_when_applied(cursor));
    }

    pub(crate) fn has_ordered_copy_on_its_way(&self, cursor: CursorId, journal: &Journal) -> bool {
        self.last_ordered_copy.get(&cursor).is_some_and(|index| *index > journal.applied_index())
    }
}
