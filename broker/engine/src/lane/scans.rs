//! Scans of heads that tell a lane which unit each message is in, and which messages each selector takes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;

use weir_amqp::message::{Head, Property};
use weir_selector::Selector;

use super::Filter;
use crate::buffer::{Cause, Scan};
use crate::format::At;
use crate::{Engine, matches};

/// A consumer's scan rests while it has found this many messages to take.
const MATCHES_AHEAD: u64 = 4096;
/// The scan for units rests likewise, once this many messages wait their turn: in many units, each can cost 60 bytes.
const WAITING_AHEAD: u64 = 50_000;

impl Engine {
    /// Returns the sequence from which messages may not be delivered yet, lest they pass an ordered one.
    pub(crate) fn scan_units(&mut self, at: At) -> u64 {
        // Away from home only copies take turns. The other ordered messages wait to go there.
        let copies = self.is_kept_at_home(at.destination).then_some(&self.ledger.exchange.borrowed);
        let (Some((destination, cursor)), Some(lane)) = (self.ledger.get(at), self.lanes.get_mut(&at.cursor)) else {
            return 0;
        };
        let units = &mut lane.units;
        let Some(first) = destination.ordered.from(units.scanned_to).next().filter(|_| !cursor.closing) else {
            return u64::MAX;
        };
        let has_enough =
            lane.ready.count() >= MATCHES_AHEAD && lane.ready.first().is_some_and(|next| next < units.scanned_to);
        if has_enough && units.waiting >= WAITING_AHEAD && lane.filters.is_empty() {
            return units.scanned_to;
        }
        let start = cursor.live.from(first).next().unwrap_or(destination.next_sequence);
        let unscanned = destination.ordered.from(start).filter(|sequence| cursor.live.contains(*sequence));
        let unscanned = unscanned.filter(|next| copies.is_none_or(|copies| copies.contains_key(&(at.cursor, *next))));
        let (mut given_turns, mut damaged, mut full) = (Vec::new(), Vec::new(), false);
        let ahead = !units.is_full();
        let scan = self.buffer.scan(at.destination, unscanned, Cause::Delivery, ahead, |sequence, found| {
            let Some((_, head)) = found else {
                damaged.push(sequence);
                units.scanned_to = sequence + 1;
                return ControlFlow::Continue(());
            };
            let mut hasher = DefaultHasher::new();
            Head::parse(head).unwrap_or_default().property(Property::GroupId).text().hash(&mut hasher);
            let Some(has_turn) = units.add(hasher.finish(), sequence) else {
                full = true;
                return ControlFlow::Break(());
            };
            given_turns.extend(has_turn.then_some(sequence));
            units.scanned_to = sequence + 1;
            ControlFlow::Continue(())
        });
        if scan == Scan::Finished {
            units.scanned_to = destination.next_sequence;
        }
        let limit = if scan == Scan::Finished || full { u64::MAX } else { units.scanned_to.max(start) };
        if scan == Scan::Unfinished && !full {
            lane.wake(&mut self.awake);
        }
        given_turns.into_iter().for_each(|sequence| self.reconsider(at, sequence));
        damaged.into_iter().for_each(|sequence| self.withhold(at, sequence));
        limit
    }

    pub(crate) fn scan_filters(&mut self, at: At) {
        let (Some((destination, cursor)), Some(lane)) = (self.ledger.get(at), self.lanes.get_mut(&at.cursor)) else {
            return;
        };
        let mut unfinished = false;
        let is_due = |filter: &Filter| !filter.caught_up || !filter.is_current(destination.next_sequence);
        for (number, filter) in lane.filters.iter_mut().filter(|(_, filter)| is_due(filter)) {
            let Some(consumer) = lane.consumers.get(number) else { continue };
            let has_enough = filter.ready.count() >= MATCHES_AHEAD + consumer.refused.len();
            if has_enough && !lane.scans_all && consumer.browse.is_none() && destination.levels().next().is_none() {
                continue;
            }
            let Filter { selector, scanned_to, matched, ready, recheck, .. } = filter;
            let again: Vec<u64> = recheck.iter().flat_map(|set| set.from(0)).take(1024).collect();
            let start = *scanned_to;
            again.iter().filter(|old| **old >= start || !cursor.live.contains(**old)).for_each(|old| {
                recheck.as_mut().map(|set| set.remove(*old));
            });
            let again = again.into_iter().filter(|old| *old < start && cursor.live.contains(*old));
            let scan = self.buffer.scan(
                at.destination,
                again.chain(cursor.live.from(start)),
                Cause::Selector,
                true,
                |sequence, found| {
                    *scanned_to = (sequence + 1).max(*scanned_to);
                    let count = recheck.as_mut().map_or(0, |set| {
                        set.remove(sequence);
                        cursor.delivery_count(sequence)
                    });
                    if found.is_some_and(|(_, head)| matches(selector, head, count)) {
                        matched.insert(sequence);
                        lane.ready.level_of(sequence).inspect(|level| ready.insert(*level, sequence));
                    }
                    ControlFlow::Continue(())
                },
            );
            if scan == Scan::Finished {
                (filter.scanned_to, filter.caught_up) = (destination.next_sequence, true);
            }
            unfinished |=
                scan == Scan::Unfinished || (scan == Scan::Finished && !filter.is_current(destination.next_sequence));
        }
        if unfinished {
            lane.wake(&mut self.awake);
        }
    }
}

impl Filter {
    pub(crate) fn new(selector: Selector, text: String) -> Self {
        let recheck = (text.contains("JMSXDeliveryCount") || text.contains("JMSRedelivered")).then(Default::default);
        let (matched, ready) = Default::default();
        Self { selector, text, scanned_to: 0, caught_up: false, matched, ready, recheck }
    }

    pub(crate) fn is_current(&self, next_sequence: u64) -> bool {
        self.scanned_to >= next_sequence && self.recheck.as_ref().is_none_or(|recheck| recheck.is_empty())
    }
}
