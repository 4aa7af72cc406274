//! Which of a cursor's messages are ready, for one message and for all at once. The two must agree.

use weir_config::WhenExhausted;
use weir_store::Sequences;

use super::{LEVELS, Levels, UnitId};
use crate::Engine;
use crate::format::At;
use crate::ledger::{DEFAULT_PRIORITY, Destination};

fn removes_held(destination: &Destination) -> bool {
    destination.settings.error_destination.is_some()
        || destination.settings.redelivery.when_exhausted == WhenExhausted::Discard
}

impl Engine {
    pub(crate) fn reconsider(&mut self, at: At, sequence: u64) {
        let (Some((destination, cursor)), Some(lane), Some(view)) =
            (self.ledger.get(at), self.lanes.get_mut(&at.cursor), self.views.get(&at.destination))
        else {
            return;
        };
        if !cursor.live.contains(sequence) || lane.busy.contains(sequence) {
            return;
        }
        lane.wake(&mut self.awake);
        let (expired, held) = (view.expired.contains(sequence), cursor.held.contains(sequence));
        let assigned = cursor.assigned.contains_key(&sequence);
        let doomed = destination.in_service() && !assigned && (expired || (held && removes_held(destination)));
        if (cursor.closing || doomed) && !destination.uncommitted.contains(sequence) {
            lane.leaving.insert(sequence);
        }
        let waits_its_turn = destination.ordered.contains(sequence) && !lane.units.has_turn(sequence);
        let waits = destination.is_unborn(sequence) || cursor.resting.contains(sequence) || waits_its_turn;
        if cursor.closing || expired || held || assigned || waits {
            lane.unready(sequence);
        } else {
            lane.make_ready(destination.level(sequence), sequence);
        }
    }

    pub(crate) fn rebuild(&mut self, at: At) {
        let (Some((destination, cursor)), Some(lane), Some(view)) =
            (self.ledger.get(at), self.lanes.get_mut(&at.cursor), self.views.get(&at.destination))
        else {
            return;
        };
        let mut free = cursor.live.without(&lane.busy).without(&destination.uncommitted);
        lane.leaving = if cursor.closing { std::mem::take(&mut free) } else { Sequences::default() };
        free.remove_all(&cursor.assigned.keys().copied().collect());
        if destination.in_service() {
            lane.leaving.add_all(&free.common(&view.expired));
            if removes_held(destination) {
                lane.leaving.add_all(&free.common(&cursor.held));
            }
        }
        let waiting_their_turn = destination.ordered.without(&lane.units.turns());
        for waiting in [
            &view.expired,
            &cursor.held,
            &cursor.resting,
            &destination.delayed,
            &destination.hidden,
            &waiting_their_turn,
        ] {
            free.remove_all(waiting);
        }
        let mut sets: [Sequences; LEVELS] = Default::default();
        for (level, members) in destination.levels() {
            sets[usize::from(level)] = free.common(members);
            free.remove_all(members);
        }
        sets[usize::from(DEFAULT_PRIORITY)] = free;
        lane.ready = Levels::from_sets(sets);
        lane.filters.values_mut().for_each(|filter| filter.ready = lane.ready.common(&filter.matched));
        lane.wake(&mut self.awake);
    }

    /// The message is no longer busy.
    pub(crate) fn release(&mut self, at: At, sequence: u64) {
        let Some(lane) = self.lanes.get_mut(&at.cursor) else { return };
        lane.busy.remove(sequence);
        lane.units.unpin(sequence);
        for filter in lane.filters.values_mut() {
            if filter.recheck.as_mut().is_some_and(|recheck| recheck.insert(sequence)) {
                filter.matched.remove(sequence);
            }
        }
        self.reconsider(at, sequence);
    }

    pub(crate) fn promote(&mut self, at: At, unit: UnitId) {
        let (Some((_, cursor)), Some(lane)) = (self.ledger.get(at), self.lanes.get_mut(&at.cursor)) else { return };
        lane.units.promote(unit, &cursor.live).inspect(|next| self.reconsider(at, *next));
    }

    /// The message cannot be read, so nothing can be done with it until the store is salvaged.
    pub(crate) fn withhold(&mut self, at: At, sequence: u64) {
        if let Some(lane) = self.lanes.get_mut(&at.cursor).filter(|lane| !lane.busy.contains(sequence)) {
            lane.take(sequence);
            lane.leaving.remove(sequence);
            lane.damaged.insert(sequence);
        }
    }
}
