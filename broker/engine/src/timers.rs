//! Everything that happens at a time. Delivery times and expiries cost memory by the bucket, not by the message.

use std::ops::ControlFlow;

use crate::buffer::{Cause, Scan};
use crate::format::{At, Command};
use crate::ledger::{BUCKET_BITS, bucket_range};
use crate::{Abort, CursorId, DestinationId, Engine, TransactionId};

/// The deadlines that a bucket remembers. When they are used up its heads are read for the next so many.
const SOONEST_MAX: usize = 32;
/// Buckets that wait for their heads at one time.
const STALLED_MAX: usize = 8;
const TURN_TIMERS_MAX: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Transaction(TransactionId),
    Retry(CursorId),
    Unclaimed(CursorId),
    Reread(DestinationId),
    Bucket(DestinationId, u64),
}

/// A time, a message's place in its bucket, and whether it expires or comes due, packed so as to sort by time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Deadline(u64);

impl Deadline {
    fn new(time_ms: u64, sequence: u64, expires: bool) -> Self {
        Self((time_ms << BUCKET_BITS | sequence & ((1 << BUCKET_BITS) - 1)) << 1 | u64::from(expires))
    }

    fn time_ms(self) -> u64 {
        self.0 >> (BUCKET_BITS + 1)
    }

    fn sequence(self, bucket: u64) -> u64 {
        bucket << BUCKET_BITS | (self.0 >> 1) & ((1 << BUCKET_BITS) - 1)
    }

    fn expires(self) -> bool {
        self.0 & 1 == 1
    }
}

pub(crate) struct Bucket {
    /// Sorted.
    soonest: Vec<Deadline>,
    /// No deadline left out of `soonest` is earlier.
    rest_from_ms: u64,
    /// While its heads are being read: the sequence to go on from, and the deadlines found so far.
    rescan: Option<Box<(u64, Vec<Deadline>)>>,
}

impl Bucket {
    fn next_ms(&self) -> u64 {
        self.soonest.first().map_or(self.rest_from_ms, |first| first.time_ms().min(self.rest_from_ms))
    }

    fn add(&mut self, deadline: Deadline) {
        if deadline.time_ms() >= self.rest_from_ms {
            return;
        }
        if self.soonest.len() == SOONEST_MAX {
            let latest = self.soonest[SOONEST_MAX - 1].max(deadline);
            self.rest_from_ms = self.rest_from_ms.min(latest.time_ms());
            if latest == deadline {
                return;
            }
            self.soonest.pop();
        }
        self.soonest.insert(self.soonest.partition_point(|earlier| *earlier < deadline), deadline);
    }
}

impl Engine {
    pub(crate) fn run_timers(&mut self) {
        for _ in 0..TURN_TIMERS_MAX {
            let Some(&(time, timer)) = self.timers.first().filter(|(time, _)| *time <= self.now_ms) else { return };
            self.timers.remove(&(time, timer));
            match timer {
                Timer::Transaction(id) => _ = self.abort(id, Abort::TimedOut),
                Timer::Retry(cursor) => {
                    if let Some(lane) = self.lanes.get(&cursor) {
                        self.journal.propose(Command::Rested { at: lane.at, until_ms: self.now_ms });
                    }
                }
                Timer::Unclaimed(cursor) => self.end_if_unclaimed(cursor),
                Timer::Reread(destination) => self.wake_readers(destination),
                Timer::Bucket(destination, bucket) => self.run_bucket(destination, bucket),
            }
        }
    }

    pub(crate) fn schedule_retry(&mut self, at: At) {
        let first = self.ledger.get(at).and_then(|(_, cursor)| cursor.retries.keys().next());
        self.timers.extend(first.map(|time| (*time, Timer::Retry(at.cursor))));
    }

    pub(crate) fn add_deadline(&mut self, destination: DestinationId, sequence: u64, time_ms: u64, expires: bool) {
        self.edit_bucket(destination, sequence >> BUCKET_BITS, |bucket| {
            bucket.add(Deadline::new(time_ms, sequence, expires))
        });
    }

    pub(crate) fn restore_deadlines(&mut self, id: DestinationId) {
        let deadlines = self.ledger.destinations.get(&id).map(|destination| destination.deadlines.clone());
        for (bucket, time_ms) in deadlines.unwrap_or_default() {
            self.edit_bucket(id, bucket, |bucket| bucket.rest_from_ms = time_ms);
        }
    }

    pub(crate) fn drop_bucket(&mut self, destination: DestinationId, number: u64) {
        if let Some(bucket) = self.views.get_mut(&destination).and_then(|view| view.buckets.remove(&number)) {
            self.timers.remove(&(bucket.next_ms(), Timer::Bucket(destination, number)));
        }
    }

    /// Keeps the message from every consumer, and has it swept.
    pub(crate) fn expire(&mut self, destination: DestinationId, sequence: u64) {
        if self.ledger.destinations.get(&destination).is_some_and(|state| state.stored.contains(sequence)) {
            self.views.entry(destination).and_modify(|view| _ = view.expired.insert(sequence));
            self.reconsider_everywhere(destination, sequence);
        }
    }

    fn edit_bucket(&mut self, destination: DestinationId, number: u64, edit: impl FnOnce(&mut Bucket)) {
        let Some(view) = self.views.get_mut(&destination) else { return };
        let bucket =
            view.buckets.entry(number).or_insert(Bucket { soonest: Vec::new(), rest_from_ms: u64::MAX, rescan: None });
        let before = bucket.next_ms();
        edit(bucket);
        let timer = Timer::Bucket(destination, number);
        if before != bucket.next_ms() || before <= self.now_ms {
            self.timers.remove(&(before, timer));
            self.timers.extend((bucket.next_ms() < u64::MAX).then_some((bucket.next_ms(), timer)));
        }
    }

    fn run_bucket(&mut self, id: DestinationId, number: u64) {
        let now_ms = self.now_ms;
        let bucket = self.views.get_mut(&id).and_then(|view| view.buckets.get_mut(&number));
        let (Some(bucket), Some(destination)) = (bucket, self.ledger.destinations.get(&id)) else { return };
        let (mut deadlines, mut rest_from_ms) = (bucket.soonest.clone(), bucket.rest_from_ms);
        if rest_from_ms <= now_ms {
            let range = bucket_range(number);
            let start = bucket.rescan.as_ref().map_or(*range.start(), |rescan| rescan.0);
            let members = || destination.stored.from(start).take_while(|sequence| range.contains(sequence));
            if self.stalled_timers.len() >= STALLED_MAX && members().any(|member| self.buffer.get(id, member).is_none())
            {
                return self.queued_timers.push_back(Timer::Bucket(id, number));
            }
            (deadlines, rest_from_ms) = (bucket.rescan.take().map(|rescan| rescan.1).unwrap_or_default(), u64::MAX);
            let mut reached = start;
            let scan = self.buffer.scan(id, members(), Cause::Maintenance, false, |sequence, found| {
                reached = sequence + 1;
                let facts = found.map(|(facts, _)| facts).unwrap_or_default();
                let due = facts.due_at_ms.filter(|_| destination.delayed.contains(sequence));
                deadlines.extend(due.map(|time| Deadline::new(time, sequence, false)));
                deadlines.extend(facts.expires_at_ms.map(|time| Deadline::new(time, sequence, true)));
                ControlFlow::Continue(())
            });
            if scan != Scan::Finished {
                bucket.rescan = Some(Box::new((reached, deadlines)));
                return self.stalled_timers.push(Timer::Bucket(id, number));
            }
            deadlines.sort_unstable();
        }
        let (passed, coming) = deadlines.split_at(deadlines.partition_point(|deadline| deadline.time_ms() <= now_ms));
        self.edit_bucket(id, number, |bucket| {
            *bucket = Bucket { soonest: Vec::new(), rest_from_ms, rescan: None };
            coming.iter().take(SOONEST_MAX + 1).for_each(|deadline| bucket.add(*deadline));
        });
        let of_kind =
            |expires| passed.iter().filter(move |found| found.expires() == expires).map(|found| found.sequence(number));
        of_kind(true).for_each(|sequence| self.expire(id, sequence));
        if of_kind(false).next().is_some() {
            self.journal.propose(Command::Due { destination: id, sequences: of_kind(false).collect() });
        }
    }

    /// A read has ended, so the buckets that wait for one try again.
    pub(crate) fn retry_stalled_timers(&mut self) {
        self.timers.extend(self.stalled_timers.drain(..).map(|timer| (0, timer)));
    }

    /// Lets queued buckets start their reads as others finish.
    pub(crate) fn admit_queued_timers(&mut self) {
        let room = STALLED_MAX.saturating_sub(self.stalled_timers.len()).min(self.queued_timers.len());
        self.timers.extend(self.queued_timers.drain(..room).map(|timer| (0, timer)));
    }
}
