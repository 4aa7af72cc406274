//! Takes out the messages that leave without a consumer, and moves those that have an error destination there.

use super::{Engine, Fetch, MOVE_STEP_BYTES};
use crate::cache::{ReadCause, Scan};
use crate::format::{CursorId, CursorRef, DestinationId, Message};
use crate::leader::dispatch::{Disposal, Redirects};
use crate::ledger::Removal;
use crate::message::Audience;

impl Engine {
    pub(super) fn sweep(&mut self, at: CursorRef) {
        let Some((destination, _)) = self.ledger.get(at) else { return };
        let [errors, expiries] = self.leader.catalog.redirects(&self.ledger, destination.settings());
        let (redirects, can_copy) = (Redirects { errors, expiries }, self.can_copy());
        let Some(dispatcher) = self.leader.dispatch.dispatcher(&self.ledger, at.cursor) else { return };
        if !can_copy && dispatcher.would_redirect_first(redirects) {
            self.leader.dispatch.wait_for_disk(at.cursor);
            return;
        }
        let (plan, scan) = dispatcher.plan_disposals(&mut self.cache, redirects);
        let redirected = plan.iter().filter(|(.., disposal)| matches!(disposal, Disposal::Redirect(..)));
        let mut to_copy: &[u64] = &redirected.map(|(sequence, ..)| *sequence).collect::<Vec<_>>();
        let (mut copied_bytes, mut may_copy, mut has_more) = (0, true, scan == Scan::Unfinished);
        for (sequence, size, disposal) in plan {
            match disposal {
                Disposal::Remove(reason) => self.take_out(at, sequence, size, reason),
                Disposal::Stay => {
                    if let Some(mut dispatcher) = self.dispatcher(at.cursor) {
                        dispatcher.keep(sequence);
                    }
                }
                Disposal::Damaged => self.withhold(at.cursor, sequence),
                Disposal::Redirect(..) if !may_copy => {}
                Disposal::Redirect(errors, reason) => {
                    match self.fetch(at.destination, to_copy, true) {
                        Fetch::Ready(message) => {
                            copied_bytes += message.memory_bytes();
                            self.redirect(at, sequence, message, (errors, reason));
                            self.take_out(at, sequence, size, Removal::Redirected);
                            may_copy = copied_bytes < MOVE_STEP_BYTES;
                            has_more |= !may_copy;
                        }
                        Fetch::Damaged => self.withhold(at.cursor, sequence),
                        // The queue is woken once the read has ended or the disk has caught up.
                        waiting @ (Fetch::Reading | Fetch::DiskBehind) => {
                            may_copy = false;
                            has_more = false;
                            if matches!(waiting, Fetch::DiskBehind) {
                                self.leader.dispatch.wait_for_disk(at.cursor);
                            }
                        }
                    }
                    to_copy = &to_copy[1..];
                }
            }
        }
        if has_more {
            self.leader.dispatch.wake(at.cursor);
        }
    }

    /// Publishes a copy of the message to its error destination, which says where it came from and why.
    fn redirect(&mut self, at: CursorRef, sequence: u64, message: Message, (errors, reason): (DestinationId, &str)) {
        let Some((destination, cursor)) = self.ledger.get(at) else { return };
        let mut subscription = None;
        if cursor.subscription().is_some() {
            subscription = self.subscription_at_home(at, sequence).map(|cursor| cursor.0.to_string());
        }
        let message = self.ledger.annotations().merged_into(message, at.cursor, sequence);
        let message = message.redirected(destination.address(), subscription.as_deref(), reason, self.now_ms);
        self.publish_moved(errors, message, Audience::AllBut(None));
    }

    /// The subscription that a topic's message is for, as the home member knows it. One in an outbox is for all of them.
    fn subscription_at_home(&self, at: CursorRef, sequence: u64) -> Option<CursorId> {
        match self.ledger.borrowed(at.cursor, sequence) {
            Some(copy) => Some(copy.cursor),
            None if self.ledger.is_kept_at_home(at.destination) => None,
            None => Some(at.cursor),
        }
    }

    /// The first of `wanted`, whole. If it has to be read, those after it are read with it. `is_to_store` says that a copy of
    /// it is to be published.
    pub(super) fn fetch(&mut self, destination: DestinationId, wanted: &[u64], is_to_store: bool) -> Fetch {
        match self.cache.get(destination, wanted[0]) {
            Some(_) if is_to_store && !self.can_copy() => Fetch::DiskBehind,
            Some(message) => Fetch::Ready(message.clone()),
            None if self.cache.is_damaged(destination, wanted[0]) => Fetch::Damaged,
            None => {
                let cause = if is_to_store { ReadCause::Maintenance } else { ReadCause::Browse };
                self.cache.load(destination, wanted, cause, MOVE_STEP_BYTES as usize);
                Fetch::Reading
            }
        }
    }

    fn can_copy(&self) -> bool {
        // A configuration on its way might destroy the destination that the copy is for.
        !self.leader.journal.is_configuring() && !self.is_congested() && self.disk_has_room(0)
    }

    /// Proposes to remove a message that no consumer has.
    pub(super) fn take_out(&mut self, at: CursorRef, sequence: u64, size: u64, reason: Removal) {
        let leader = &mut self.leader;
        let Some(mut dispatcher) = leader.dispatch.dispatcher(&self.ledger, at.cursor) else { return };
        dispatcher.remove(sequence, size, &mut leader.journal);
        leader.statistics.count_removed(&self.ledger, at.destination, reason, 1);
        // The queue's consumers may have room for other members' messages now.
        leader.forwarding.note_changed(&self.ledger, at.cursor);
    }

    pub(super) fn withhold(&mut self, cursor: CursorId, sequence: u64) {
        if let Some(mut dispatcher) = self.dispatcher(cursor) {
            dispatcher.withhold(sequence);
        }
    }
}
