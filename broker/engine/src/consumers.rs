//! Consumers come, ask and go.

use weir_selector::Selector;

use crate::buffer::Cause;
use crate::format::{At, Command};
use crate::lane::{Consumer, Deliveries, Filter, LEVELS, Stream, Unsettled};
use crate::{BlobId, ConsumerId, CursorId, DestinationId, Engine, Message, Settlement};

/// Chunks of a large message that are read ahead of the one being sent.
const CHUNKS_AHEAD: usize = 4;

#[derive(Default)]
pub struct Consume {
    /// With its text.
    pub selector: Option<(Selector, String)>,
    /// It gets copies, and settles nothing.
    pub browse: bool,
    pub resume: Option<Resume>,
    /// Its failed deliveries come back at once. It keeps their order by taking nothing for the delay itself.
    pub skips_delay: bool,
}

/// A bridge takes up its work: what it had in doubt is resolved, and with a target, what it takes is numbered.
#[derive(Clone, Copy, Debug)]
pub struct Resume {
    /// What is in doubt toward any other target is freed too, though it may have arrived there.
    pub frees_others: bool,
    pub bridge: u128,
    /// The target's identity, and the last number that arrived there.
    pub target: Option<(u128, u64)>,
}

/// What a consumer may be sent. One more message goes while any bytes are left.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    pub credit: u32,
    pub bytes: u64,
    pub drain: bool,
}

pub enum Chunk {
    /// Its body is the next piece. The number is the position to ask for next.
    Ready(Message, u64),
    /// Ask again after `Event::ChunksRead`.
    Reading,
    End,
    /// The blob is gone, or cannot be read.
    Lost,
}

impl Engine {
    /// Returns `None` if the cursor is gone.
    pub fn add_consumer(&mut self, cursor: CursorId, consume: Consume) -> Option<ConsumerId> {
        let number = self.new_id();
        let lane = self.lanes.get_mut(&cursor)?;
        self.ledger.get(lane.at).filter(|(_, state)| !state.closing)?;
        let mut consumer = Consumer {
            browse: consume.browse.then_some([0; LEVELS]),
            skips_delay: consume.skips_delay,
            willing_ms: self.now_ms,
            ..Consumer::default()
        };
        if let Some(Resume { bridge, target, frees_others }) = consume.resume {
            consumer.stream = target.map(|(target, last_number)| Stream { bridge, target, last_number, deferred: 0 });
            let (target, arrived) = target.unwrap_or_default();
            if frees_others || self.journal.format < 2 {
                self.journal.propose(Command::Resolve { at: lane.at, bridge, target, arrived });
            } else {
                self.journal.propose(Command::ResolveTarget { at: lane.at, bridge, target, arrived });
            }
            lane.holds += 1;
        }
        if let Some((selector, text)) = consume.selector {
            lane.filters.insert(number, Filter::new(selector, text));
        }
        lane.browsers += usize::from(consume.browse);
        lane.consumers.insert(number, Box::new(consumer));
        lane.wake(&mut self.awake);
        self.consumers += 1;
        Some(ConsumerId { cursor, number })
    }

    /// Replaces what the consumer may be sent. Call it only when every event has been polled.
    pub fn allow(&mut self, id: ConsumerId, mut allowance: Allowance) {
        let Some(lane) = self.lanes.get_mut(&id.cursor) else { return };
        let Some(consumer) = lane.consumers.get_mut(&id.number).filter(|consumer| !consumer.stopped) else { return };
        allowance.credit =
            allowance.credit.saturating_sub(consumer.stream.as_ref().map_or(0, |stream| stream.deferred));
        if allowance.drain && !consumer.allowance.drain {
            consumer.drain_after = self.journal.wake_when_applied(id.cursor);
            if !lane.draining.contains(&id.number) {
                lane.draining.push(id.number);
            }
        }
        consumer.allowance = allowance;
        if allowance.credit > 0 && allowance.bytes > 0 {
            consumer.willing_ms = self.now_ms;
            let was_stuck = std::mem::take(&mut consumer.stuck);
            if !std::mem::replace(&mut consumer.hungry, true) {
                lane.hungry.push_back(id.number);
            }
            if lane.ready.count() > 0 || lane.browsers > 0 || allowance.drain || was_stuck {
                lane.wake(&mut self.awake);
            }
        }
    }

    /// The consumer gets nothing more, but can still settle what it has. A subscription that is not durable ends with
    /// its last consumer.
    pub fn stop_consumer(&mut self, id: ConsumerId) {
        let Some(lane) = self.lanes.get_mut(&id.cursor) else { return };
        let Some(consumer) = lane.consumers.get_mut(&id.number) else { return };
        (consumer.stopped, consumer.allowance) = (true, Allowance::default());
        lane.filters.remove(&id.number);
        self.stir(id.cursor);
        self.end_if_unclaimed(id.cursor);
    }

    /// Settles what the consumer still has as `unsettled`.
    pub fn remove_consumer(&mut self, id: ConsumerId, unsettled: Settlement) {
        self.stop_consumer(id);
        self.settle_where(id, unsettled, |_, _| true);
        let Some(lane) = self.lanes.get_mut(&id.cursor) else { return };
        let Some(consumer) = lane.consumers.remove(&id.number) else { return };
        self.consumers -= 1;
        lane.hungry.retain(|number| *number != id.number);
        lane.browsers -= usize::from(consumer.browse.is_some());
        if consumer.browse.is_none() && lane.active_consumers().next().is_none() {
            let at = lane.at;
            self.conceal(at);
        }
    }

    /// The earliest delivery that the consumer has not settled, which is the one that it is working on if it is on any.
    pub fn oldest_unsettled(&mut self, id: ConsumerId) -> Option<u64> {
        self.lanes.get_mut(&id.cursor)?.consumers.get_mut(&id.number)?.unsettled.oldest()
    }

    /// Settles as seen what the consumer has left unsettled although it has accepted a later delivery.
    pub fn settle_passed(&mut self, id: ConsumerId) {
        self.settle_where(id, Settlement::Seen, Deliveries::is_passed);
    }

    fn settle_where(&mut self, id: ConsumerId, how: Settlement, wanted: impl Fn(&Deliveries, &Unsettled) -> bool) {
        let Some(Consumer { unsettled, .. }) = self.consumer(id) else { return };
        let found = unsettled.iter().filter(|(_, delivery)| wanted(unsettled, delivery));
        for sequence in found.map(|(sequence, _)| sequence).collect::<Vec<u64>>() {
            self.settle(id, sequence, how, None);
        }
    }

    pub fn unsettled_count(&self, id: ConsumerId) -> usize {
        self.consumer(id).map_or(0, |consumer| consumer.unsettled.len())
    }

    /// How many of a cursor's messages a bridge has in doubt that resuming like this leaves so.
    pub fn in_doubt_elsewhere(&self, cursor: CursorId, resume: Resume) -> usize {
        let Some((_, state)) = self.lanes.get(&cursor).and_then(|lane| self.ledger.get(lane.at)) else { return 0 };
        if resume.frees_others || self.journal.format < 2 {
            return 0;
        }
        let target = resume.target.map(|(target, _)| target);
        state.assigned.values().filter(|to| to.bridge == resume.bridge && Some(to.target) != target).count()
    }

    /// Frees the messages that bridges which no longer exist have left in doubt.
    pub fn release_bridge(&mut self, bridge: u128) {
        for lane in self.lanes.values_mut() {
            if self
                .ledger
                .get(lane.at)
                .is_some_and(|(_, cursor)| cursor.assigned.values().any(|found| found.bridge == bridge))
            {
                self.journal.propose(Command::Resolve { at: lane.at, bridge, target: 0, arrived: 0 });
                lane.holds += 1;
            }
        }
    }

    /// The piece of a large body at `position`, which starts at zero.
    pub fn chunk(&mut self, blob: BlobId, position: u64) -> Chunk {
        self.read_chunk(blob, position, Cause::Delivery)
    }

    pub(crate) fn read_chunk(&mut self, blob: BlobId, position: u64, cause: Cause) -> Chunk {
        const CHUNKS: DestinationId = DestinationId::CHUNKS;
        let Some(blob) = self.ledger.blobs.get(&blob) else { return Chunk::Lost };
        let upcoming: Vec<u64> = blob.chunks.from(position).take(1 + CHUNKS_AHEAD).collect();
        let Some(&next) = upcoming.first() else { return Chunk::End };
        let chunk = self.buffer.get(CHUNKS, next).cloned();
        if let Some(absent) = upcoming.iter().position(|sequence| self.buffer.get(CHUNKS, *sequence).is_none()) {
            if !self.buffer.is_damaged(CHUNKS, upcoming[absent]) {
                self.buffer.load(CHUNKS, &upcoming[absent..], cause, 1 << 20);
            } else if absent == 0 {
                return Chunk::Lost;
            }
        }
        if self.buffer.swapping {
            self.buffer.unload(CHUNKS, next);
        }
        chunk.map_or(Chunk::Reading, |chunk| Chunk::Ready(chunk, next + 1))
    }

    pub(crate) fn numbered_delivery_left(&mut self, id: ConsumerId) {
        let Some(lane) = self.lanes.get_mut(&id.cursor) else { return };
        let Some(consumer) = lane.consumers.get_mut(&id.number) else { return };
        consumer.stream.iter_mut().for_each(|stream| stream.deferred -= 1);
        if consumer.allowance.drain {
            lane.wake(&mut self.awake);
        }
    }

    /// What was exposed ahead of need, and never delivered, is not to count as redelivered after a restart.
    fn conceal(&mut self, at: At) {
        let (Some((_, cursor)), Some(lane)) = (self.ledger.get(at), self.lanes.get_mut(&at.cursor)) else { return };
        if !cursor.closing && (!cursor.exposed.is_empty() || !self.journal.is_idle()) {
            self.journal.propose(Command::Conceal { at, except: lane.busy.clone() });
            lane.holds += 1;
        }
    }

    pub(crate) fn consumer(&self, id: ConsumerId) -> Option<&Consumer> {
        self.lanes.get(&id.cursor)?.consumers.get(&id.number).map(Box::as_ref)
    }
}
