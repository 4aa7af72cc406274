//! A message is delivered once it is exposed in the log and is in memory. Both are arranged ahead of need, so that a steady
//! consumer waits for neither.

use std::ops::RangeInclusive;

use weir_store::Sequences;

use super::{Dispatcher, Turn};
use crate::cache::ReadCause;
use crate::format::Command;

/// At most this many messages are exposed and read ahead at once.
const LOOK_AHEAD_MAX: u64 = 4096;
/// A queue reads ahead its consumers' share of an eighth of the cache, within these bounds.
const READ_AHEAD_BYTES: RangeInclusive<u64> = 8 << 10..=2 << 20;
/// A smaller read costs about as much, so it is worth making only where memory is short.
const CHEAP_READ_BYTES: usize = 32 << 10;

impl Dispatcher<'_> {
    /// Exposes the messages that the consumer is about to take, and has the first that are not in memory read.
    pub(super) fn look_ahead(&mut self, number: u64, turn: &mut Turn<'_>) {
        let queue = &*self.queue;
        let Some(consumer) = queue.consumer(number) else { return };
        // Consumers without selectors take the same messages in turn, so one look serves them all.
        let is_plain = !consumer.is_browser() && queue.filter(number).is_none();
        let others = queue.selecting_count() + queue.browser_count;
        let plain_among = |count: usize| if is_plain { count.saturating_sub(others) as u64 } else { 0 };
        let demand = consumer.expected_demand().max(plain_among(queue.rotation.len())).min(LOOK_AHEAD_MAX);
        let sharers = plain_among(queue.consumers.len()).max(1);
        let upcoming: Vec<u64> = self.upcoming(number).take(demand as usize).collect();
        let (is_browser, is_numbered) = (consumer.is_browser(), consumer.is_numbered());
        if !is_browser && !is_numbered {
            for &sequence in upcoming.iter().filter(|it| !self.cursor.exposed().contains(**it)) {
                if self.queue.exposing.insert(sequence) {
                    turn.to_expose.insert(sequence);
                }
            }
        }

        let ahead_bytes = self.read_ahead_bytes(sharers, turn);
        let (id, unread) = (self.queue.at.destination, self.unread_among(&upcoming, ahead_bytes, turn));
        if is_browser || is_plain {
            let cause = if is_browser { ReadCause::Browse } else { ReadCause::Delivery };
            let least_bytes = if turn.cache.has_room_to_read() { CHEAP_READ_BYTES } else { 0 };
            turn.cache.load(id, unread, cause, least_bytes.max(ahead_bytes as usize / 2));
        } else {
            // What is gathered is read by sequence, so older messages of a lower priority would be read before the next one.
            turn.to_read.extend(turn.cache.within_first_page(id, unread).filter(|sequence| *sequence >= unread[0]));
        }
    }

    /// Proposes and reads what the turn's looks ahead have gathered.
    pub(super) fn request_gathered(&mut self, turn: &mut Turn<'_>) {
        if !turn.to_expose.is_empty() {
            turn.journal.propose(Command::Expose { at: self.queue.at, sequences: std::mem::take(&mut turn.to_expose) });
            if turn.has_durable {
                turn.journal.require_sync();
            }
        }
        let mut wanted = std::mem::take(&mut turn.to_read);
        wanted.sort_unstable();
        wanted.dedup();
        let (id, mut rest) = (self.queue.at.destination, &wanted[..]);
        while !rest.is_empty() {
            let (in_page, later) = rest.split_at(turn.cache.within_first_page(id, rest).count().max(1));
            let sharers = self.queue.selecting_count().min(in_page.len()) as u64;
            turn.cache.load(id, in_page, ReadCause::Delivery, self.read_ahead_bytes(sharers, turn) as usize / 2);
            rest = later;
        }
    }

    /// An `Expose` command for these messages has been applied.
    pub(crate) fn handle_exposed(&mut self, sequences: &Sequences) {
        self.queue.exposing.remove_all(sequences);
        self.wake();
    }

    /// How much may be in memory ahead of `sharers` consumers.
    fn read_ahead_bytes(&self, sharers: u64, turn: &Turn<'_>) -> u64 {
        let share = turn.cache.budget_bytes() / 8 / self.shared.consumer_count().max(1) * sharers;
        share.clamp(*READ_AHEAD_BYTES.start(), *READ_AHEAD_BYTES.end())
    }

    /// The upcoming messages from the first that has to be read. There are none while `ahead_bytes` of them are in memory.
    fn unread_among<'u>(&mut self, upcoming: &'u [u64], ahead_bytes: u64, turn: &Turn<'_>) -> &'u [u64] {
        let (id, cache) = (self.queue.at.destination, &*turn.cache);
        if cache.count(id) == self.destination.usage().messages {
            self.queue.until_look_ahead = (upcoming.len() as u64 / 2).max(1);
            return &[];
        }
        let (mut resident, mut bytes) = (0, 0);
        while bytes < ahead_bytes
            && let Some(message) = upcoming.get(resident).and_then(|next| cache.get(id, *next))
        {
            resident += 1;
            bytes += message.memory_bytes();
        }
        self.queue.until_look_ahead = (resident as u64 / 2).max(1);
        let is_due = bytes < ahead_bytes && upcoming.get(resident).is_some_and(|next| !cache.is_damaged(id, *next));
        if is_due { &upcoming[resident..] } else { &[] }
    }
}
