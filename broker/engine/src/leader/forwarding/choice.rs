//! Which messages may go to another member, which this one wants from the others, and which it gives back.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::interface::{Choice, ConsumerId, Recipient};
use crate::leader::dispatch::{Consumer, QueueState, ReadySet};
use crate::ledger::Ledger;

/// The messages on their way to a queue's consumers are as many as the credit of the keenest, within these bounds.
const IN_TRANSIT: RangeInclusive<u32> = 16..=1024;
/// The keenest consumer is looked for among this many, since that is done at every turn.
const CONSUMERS_ASKED: usize = 8;

/// The first messages that fit the choice, and how many were passed over to find them.
pub(crate) fn choose(ledger: &Ledger, queue: &QueueState, choice: Choice, to: Recipient) -> (Vec<u64>, usize) {
    let (at, units) = (queue.at(), queue.units());
    let Some((destination, cursor)) = ledger.get(at) else { return (Vec::new(), 0) };
    let is_own = |sequence| ledger.borrowed(at.cursor, sequence).is_none();
    let is_unordered = |sequence| !destination.ordered().contains(sequence);
    let is_movable = |sequence| {
        queue.is_free(sequence)
            && !destination.uncommitted().contains(sequence)
            && !cursor.assigned().contains_key(&sequence)
            && is_own(sequence)
    };
    match choice {
        Choice::All => first(cursor.live().iter(), to.count, is_movable),
        Choice::Ordered => first(destination.ordered().iter(), to.count, is_movable),
        Choice::Unordered => first(cursor.live().iter(), to.count, |it| is_unordered(it) && is_movable(it)),
        _ if destination.settings().paused.consumption => (Vec::new(), 0),
        Choice::Ready => {
            first(queue.ready().iter(), to.count, |it| !units.has_loans() || !units.is_lent_to_another(it, to.borrower))
        }
        Choice::Lendable(watcher) if !queue.may_work(watcher.number) => (Vec::new(), 0),
        Choice::Lendable(watcher) => {
            let Some(ready) = ready_for(queue, Some(watcher)) else { return (Vec::new(), 0) };
            first(ready.iter(), to.count, |it| !units.has_loans() || !units.is_lent_to_another(it, to.borrower))
        }
        Choice::Unwanted(watcher, end) => {
            let Some(ready) = ready_for(queue, watcher) else { return (Vec::new(), 0) };
            first(ready.iter_before(end), to.count, |it| is_unordered(it) && is_own(it) && !queue.may_be_selected(it))
        }
        Choice::Turns(_) if destination.ordered().is_empty() => (Vec::new(), 0),
        Choice::Turns(watcher) => {
            let Some(ready) = ready_for(queue, watcher) else { return (Vec::new(), 0) };
            let (turns, has_plain_consumer) = (units.turns(), queue.has_plain_consumer());
            let is_for_recipient = |sequence| match units.borrower(sequence) {
                Some(borrower) => borrower == to.borrower,
                None => !has_plain_consumer && !queue.may_be_selected(sequence),
            };
            let (chosen, skipped) =
                first(turns.iter(), to.count, |it| ready.priority_of(it).is_some() && is_for_recipient(it));
            // Gathering the turns cost as much as looking at each of them.
            (chosen, skipped + turns.len() as usize)
        }
    }
}

/// The ready messages that the watcher selects, which are all of them with no watcher. Returns `None` if it is gone.
fn ready_for(queue: &QueueState, watcher: Option<ConsumerId>) -> Option<&ReadySet> {
    match watcher {
        Some(watcher) => queue.consumer(watcher.number).map(|_| queue.ready_for(watcher.number)),
        None => Some(queue.ready()),
    }
}

fn first(
    mut candidates: impl Iterator<Item = u64>,
    count: usize,
    is_wanted: impl Fn(u64) -> bool,
) -> (Vec<u64>, usize) {
    let (mut chosen, mut skipped) = (Vec::new(), 0);
    while chosen.len() < count
        && let Some(sequence) = candidates.next()
    {
        if is_wanted(sequence) {
            chosen.push(sequence);
        } else {
            skipped += 1;
        }
    }
    (chosen, skipped)
}

/// For each selector of the queue's consumers, how many messages may be on their way from another member. A consumer with
/// no selector has the empty one, and then stands for all.
pub(crate) fn demand(ledger: &Ledger, queue: &QueueState) -> BTreeMap<String, u32> {
    let mut demand = BTreeMap::new();
    let Some((destination, _)) = ledger.get(queue.at()) else { return demand };
    let room = |consumer: &Consumer, ready: &ReadySet| {
        let room = consumer.credit().clamp(*IN_TRANSIT.start(), *IN_TRANSIT.end()).next_power_of_two();
        let refused = if consumer.refused().is_empty() { 0 } else { ready.common(consumer.refused()).count() };
        if ready.count() - refused < room.into() && !destination.settings().paused.consumption { room } else { 0 }
    };
    let plain = queue.working_consumers().filter(|(number, _)| queue.filter(*number).is_none());
    if let Some(most) = plain.take(CONSUMERS_ASKED).map(|(_, consumer)| room(consumer, queue.ready())).max() {
        return [(String::new(), most)].into();
    }
    for (number, consumer) in queue.working_consumers() {
        if let Some(filter) = queue.filter(number) {
            let most = demand.entry(filter.text().into()).or_default();
            *most = room(consumer, filter.ready()).max(*most);
        }
    }
    demand
}

/// The borrowed copies that no consumer here will take, each with whether later ones must not pass it. That holds in
/// a unit of order, and for all of a whole queue.
///
/// A unit's copies go back all at once, or a later one would get its turn here. So none of them goes back while
/// `expects_ordered_copy`, which says that one is proposed and not yet applied.
pub(crate) fn unwanted_copies(ledger: &Ledger, queue: &QueueState, expects_ordered_copy: bool) -> Vec<(u64, bool)> {
    let mut unwanted = Vec::new();
    let Some((destination, cursor)) = ledger.get(queue.at()) else { return unwanted };
    let takes_all = queue.has_plain_consumer();
    if takes_all && cursor.held().is_empty() {
        return unwanted;
    }
    let are_units_known =
        !expects_ordered_copy && destination.ordered().from(queue.units().scanned_to()).next().is_none();
    for (sequence, _) in ledger.borrowed_at(queue.at().cursor) {
        let is_wanted = || !cursor.held().contains(sequence) && (takes_all || queue.may_be_selected(sequence));
        if !queue.is_free(sequence) || is_wanted() {
            continue;
        }
        if !destination.ordered().contains(sequence) {
            let is_whole = destination.settings().is_whole();
            if !is_whole || !expects_ordered_copy {
                unwanted.push((sequence, is_whole));
            }
        } else if are_units_known && let Some(unit) = queue.units().led_by(sequence) {
            let unit: Vec<u64> = unit.filter(|member| cursor.live().contains(*member)).collect();
            if unit.iter().all(|member| queue.is_free(*member)) {
                unwanted.extend(unit.into_iter().map(|member| (member, true)));
            }
        }
    }
    unwanted
}
