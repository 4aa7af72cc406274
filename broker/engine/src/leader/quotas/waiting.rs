//! The sends that wait for room, in the order in which they came.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weir_config::status::Usage;

use super::shortfall::{Scope, Shortfall};
use crate::format::DestinationId;
use crate::interface::{Send, Ticket};

/// Waiting sends are held in memory, so past these a send that does not fit is refused at once. The second half is kept
/// for destinations that have used `LITTLE`, so that one which is flooded does not take away the others' wait.
const WAITING_MAX: Usage = Usage { messages: 20_000, bytes: 32 << 20 };
const LITTLE: Usage = Usage { messages: 100, bytes: 1 << 20 };

pub(crate) struct WaitingSend {
    pub send: Send,
    pub deadline_ms: u64,
}

#[derive(Default)]
pub(super) struct Waiting {
    sends: VecDeque<WaitingSend>,
    bytes: u64,
    by_destination: FxHashMap<DestinationId, Usage>,
    /// The scopes in which a send waits, each with what the first such send lacks.
    blocked: FxHashMap<Scope, Shortfall>,
    earliest_deadline_ms: Option<u64>,
    has_room_changed: bool,
}

impl Waiting {
    pub(super) fn sends(&self) -> impl Iterator<Item = &Send> {
        self.sends.iter().map(|waiting| &waiting.send)
    }

    /// Whether one more send to the destination may wait.
    pub(super) fn has_room(&self, destination: DestinationId) -> bool {
        let own = self.by_destination.get(&destination).copied().unwrap_or_default();
        let divisor = if own.messages < LITTLE.messages && own.bytes < LITTLE.bytes { 1 } else { 2 };
        (self.sends.len() as u64) < WAITING_MAX.messages / divisor && self.bytes < WAITING_MAX.bytes / divisor
    }

    pub(super) fn add(&mut self, waiting: WaitingSend, shortfall: Shortfall) {
        let (destination, bytes) = (waiting.send.destination, waiting.send.message.memory_bytes());
        *self.by_destination.entry(destination).or_default() += Usage { messages: 1, bytes };
        self.bytes += bytes;
        self.blocked.entry(shortfall.scope()).or_insert(shortfall);
        self.blocked.entry(Scope::Destination(destination)).or_insert(shortfall);
        self.earliest_deadline_ms = Some(self.earliest_deadline_ms.unwrap_or(u64::MAX).min(waiting.deadline_ms));
        self.sends.push_back(waiting);
    }

    /// What an earlier send lacks that waits in any scope of the destination, whose quota is at the position given.
    pub(super) fn blocker(&self, destination: DestinationId, quota: Option<usize>) -> Option<Shortfall> {
        if self.blocked.is_empty() {
            return None;
        }
        let scopes = [Some(Scope::Destination(destination)), quota.map(Scope::Quota), Some(Scope::Broker)];
        scopes.into_iter().flatten().find_map(|scope| self.blocked.get(&scope).copied())
    }

    pub(super) fn handle_room_changed(&mut self) {
        self.has_room_changed = true;
    }

    /// When the sends have to be looked at again. It is zero if that is at once.
    pub(super) fn review_ms(&self) -> Option<u64> {
        if self.has_room_changed && !self.sends.is_empty() { Some(0) } else { self.earliest_deadline_ms }
    }

    pub(super) fn take_all(&mut self) -> VecDeque<WaitingSend> {
        std::mem::take(self).sends
    }

    pub(super) fn withdraw(&mut self, mut is_gone: impl FnMut(Ticket) -> bool) -> Vec<Send> {
        let (withdrawn, kept): (VecDeque<_>, _) = self.sends.drain(..).partition(|it| is_gone(it.send.ticket));
        self.sends = kept;
        if self.sends.is_empty() {
            *self = Self::default();
        } else if !withdrawn.is_empty() {
            // The review that this brings about also puts the counts right.
            self.has_room_changed = true;
        }
        withdrawn.into_iter().map(|waiting| waiting.send).collect()
    }
}
