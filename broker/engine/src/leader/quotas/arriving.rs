//! The bodies of large messages that are on the disk and not yet in a destination. They count toward limits too.

use rustc_hash::FxHashMap;

use crate::format::{BlobId, DestinationId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct ArrivingBytes {
    pub all: u64,
    /// The part whose last frame has not come. The rest belongs to sends that wait for room.
    pub unfinished: u64,
}

struct Body {
    destination: DestinationId,
    bytes: ArrivingBytes,
    began_ms: u64,
}

#[derive(Default)]
pub(super) struct Arriving {
    bodies: FxHashMap<BlobId, Body>,
    by_destination: FxHashMap<DestinationId, ArrivingBytes>,
    total: ArrivingBytes,
}

impl ArrivingBytes {
    fn replace(&mut self, old: Self, new: Self) {
        self.all = self.all - old.all + new.all;
        self.unfinished = self.unfinished - old.unfinished + new.unfinished;
    }
}

impl Arriving {
    pub(super) fn total(&self) -> ArrivingBytes {
        self.total
    }

    pub(super) fn at(&self, destination: DestinationId) -> ArrivingBytes {
        self.by_destination.get(&destination).copied().unwrap_or_default()
    }

    pub(super) fn sum_where(&self, wanted: impl Fn(DestinationId) -> bool) -> ArrivingBytes {
        let mut sum = ArrivingBytes::default();
        for (_, bytes) in self.by_destination.iter().filter(|(destination, _)| wanted(**destination)) {
            sum.replace(ArrivingBytes::default(), *bytes);
        }
        sum
    }

    /// Records that the message has `size` so far. Returns the time at which it began to be counted.
    pub(super) fn grow(&mut self, blob: BlobId, destination: DestinationId, size: u64, now_ms: u64) -> u64 {
        let new = || Body { destination, bytes: ArrivingBytes::default(), began_ms: now_ms };
        let began_ms = self.bodies.entry(blob).or_insert_with(new).began_ms;
        self.change(blob, |_| ArrivingBytes { all: size, unfinished: size });
        began_ms
    }

    /// The message's last frame has come.
    pub(super) fn finish(&mut self, blob: BlobId) {
        self.change(blob, |bytes| ArrivingBytes { unfinished: 0, ..bytes });
    }

    /// The message has been stored or given up. Returns whether it had been counted.
    pub(super) fn remove(&mut self, blob: BlobId) -> bool {
        self.change(blob, |_| ArrivingBytes::default());
        self.bodies.remove(&blob).is_some()
    }

    fn change(&mut self, blob: BlobId, change: impl FnOnce(ArrivingBytes) -> ArrivingBytes) {
        let Some(body) = self.bodies.get_mut(&blob) else { return };
        let (old, new) = (body.bytes, change(body.bytes));
        body.bytes = new;
        self.total.replace(old, new);
        let own = self.by_destination.entry(body.destination).or_default();
        own.replace(old, new);
        if own.all == 0 {
            self.by_destination.remove(&body.destination);
        }
    }
}
