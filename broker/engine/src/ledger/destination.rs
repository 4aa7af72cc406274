use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use weir_config::status::Usage;
use weir_config::{DestinationKind, Order, ResourceId};
use weir_store::{Sequences, Shelf, Stored};

use super::{Arrivals, Cursor, Mark, Standing};
use crate::{BlobId, CursorId, DestinationId, Facts};

/// Message ids that are remembered for each stream.
pub const REMEMBERED_IDS: usize = 20_000;
pub(crate) const DEFAULT_PRIORITY: u8 = 4;
/// Timers are kept for buckets of 1,024 consecutive sequences, not for messages.
pub(crate) const BUCKET_BITS: u32 = 10;

pub(crate) fn bucket_range(bucket: u64) -> RangeInclusive<u64> {
    bucket << BUCKET_BITS..=((bucket + 1) << BUCKET_BITS) - 1
}

impl Arrivals {
    /// Returns the id that it forgets to make room.
    pub fn record(&mut self, mark: Mark) -> Option<u128> {
        match mark {
            Mark::Number(number) => self.last_number = number,
            Mark::Id(id) => self.ids.push_back(id),
        }
        (self.ids.len() > REMEMBERED_IDS).then(|| self.ids.pop_front()).flatten()
    }
}

/// A destination's messages, as sets of their sequence numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Destination {
    pub standing: Standing,
    pub kind: DestinationKind,
    pub address: String,
    pub owner: ResourceId,
    /// Taken from the configuration.
    pub settings: Arc<weir_config::Destination>,
    pub next_sequence: u64,
    pub stored: Sequences,
    pub messages: u64,
    pub bytes: u64,
    /// Every priority but the default.
    pub priorities: BTreeMap<u8, Sequences>,
    pub ordered: Sequences,
    /// Waiting for their delivery time.
    pub delayed: Sequences,
    pub uncommitted: Sequences,
    /// Added while insertion was paused.
    pub hidden: Sequences,
    /// For each bucket, a time before which none of its messages expires or comes due.
    pub deadlines: BTreeMap<u64, u64>,
    pub blobs: BTreeMap<u64, BlobId>,
    pub streams: BTreeMap<u128, Arrivals>,
    /// Boxed, because a queue has one and the map takes room for eleven.
    pub cursors: BTreeMap<CursorId, Box<Cursor>>,
}

impl Destination {
    pub(super) fn new(
        id: DestinationId,
        standing: Standing,
        kind: DestinationKind,
        address: String,
        owner: ResourceId,
    ) -> Self {
        let cursors =
            (kind == DestinationKind::Queue).then(|| (id.queue_cursor(), Box::default())).into_iter().collect();
        let mut destination = Self { standing, kind, address, owner, cursors, ..Self::default() };
        destination.use_default_settings();
        destination
    }

    pub(crate) fn use_default_settings(&mut self) {
        let (id, kind, address) = (self.owner.clone(), self.kind, self.address.clone());
        self.settings = Arc::new(weir_config::Destination { id, kind, address, ..Default::default() });
    }

    pub(crate) fn in_service(&self) -> bool {
        matches!(self.standing, Standing::Declared | Standing::Temporary)
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage { messages: self.messages, bytes: self.bytes }
    }

    /// What the store needs to know of it at a checkpoint.
    pub(crate) fn shelf(&self, id: DestinationId, fresh: Vec<(u64, Stored)>) -> Shelf {
        // Sizes leave out the usual headers, and chunks have none.
        let live_bytes = (id != DestinationId::CHUNKS).then(|| self.bytes.saturating_add(256 * self.messages));
        Shelf { id: id.0, live: self.stored.clone(), live_bytes, fresh }
    }

    /// The priority that orders a message's delivery.
    pub(crate) fn level(&self, sequence: u64) -> u8 {
        let found = self.levels().find(|(_, members)| members.contains(sequence));
        found.map_or(DEFAULT_PRIORITY, |(priority, _)| priority)
    }

    /// The messages that are not on the default level.
    pub(crate) fn levels(&self) -> impl Iterator<Item = (u8, &Sequences)> {
        let by_priority = self.settings.order == Order::Priority;
        self.priorities.iter().filter(move |_| by_priority).map(|(priority, members)| (*priority, members))
    }

    /// Whether the message is not yet there, as far as any consumer is concerned.
    pub(crate) fn is_unborn(&self, sequence: u64) -> bool {
        self.delayed.contains(sequence) || self.uncommitted.contains(sequence) || self.hidden.contains(sequence)
    }

    /// Whether a cursor other than `from` has the message. Subscriptions mostly finish with one in their order or against
    /// it, so the search goes outward, and a topic's thousands do not each look through all the others.
    pub(super) fn is_held_near(&self, from: CursorId, sequence: u64) -> bool {
        if self.cursors.len() == 1 {
            return false;
        }
        let mut later = self.cursors.range(from..).skip(1).map(|(_, cursor)| cursor.live.contains(sequence));
        let mut earlier = self.cursors.range(..from).rev().map(|(_, cursor)| cursor.live.contains(sequence));
        loop {
            match (later.next(), earlier.next()) {
                (Some(true), _) | (_, Some(true)) => return true,
                (None, None) => return false,
                _ => {}
            }
        }
    }

    pub(super) fn add(&mut self, sequence: u64, facts: &Facts) {
        self.stored.insert(sequence);
        self.messages += 1;
        self.bytes += facts.size;
        if facts.priority != DEFAULT_PRIORITY {
            self.priorities.entry(facts.priority.min(9)).or_default().insert(sequence);
        }
        if facts.ordered {
            self.ordered.insert(sequence);
        }
        if facts.due_at_ms.is_some() {
            self.delayed.insert(sequence);
        }
        for time in [facts.due_at_ms, facts.expires_at_ms].into_iter().flatten() {
            let deadline = self.deadlines.entry(sequence >> BUCKET_BITS).or_insert(time);
            *deadline = time.min(*deadline);
        }
        self.blobs.extend(facts.blob.map(|blob| (sequence, blob.id)));
    }

    pub(super) fn hide_if_paused(&mut self, sequence: u64) {
        if self.settings.paused.insertion {
            self.hidden.insert(sequence);
        }
    }

    /// Returns the message's blob, if it has one.
    pub(super) fn free(&mut self, sequence: u64, size: u64) -> Option<BlobId> {
        self.messages -= u64::from(self.stored.remove(sequence));
        self.bytes = self.bytes.saturating_sub(size);
        self.priorities.retain(|_, members| !(members.remove(sequence) && members.is_empty()));
        for set in [&mut self.ordered, &mut self.delayed, &mut self.uncommitted, &mut self.hidden] {
            set.remove(sequence);
        }
        let bucket = sequence >> BUCKET_BITS;
        if self.deadlines.contains_key(&bucket) && self.stored.count_within(bucket_range(bucket)) == 0 {
            self.deadlines.remove(&bucket);
        }
        self.blobs.remove(&sequence)
    }

    pub(super) fn shrink(&mut self) {
        let sets = [&mut self.stored, &mut self.ordered, &mut self.delayed, &mut self.hidden];
        sets.into_iter().chain(self.priorities.values_mut()).for_each(Sequences::shrink);
        self.cursors.values_mut().for_each(|cursor| cursor.shrink());
    }
}
