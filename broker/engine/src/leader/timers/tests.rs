use super::*;
use crate::testing::*;

/// Runs every timer that is due, and returns the messages that have expired.
fn expired(timers: &mut Timers, fixture: &mut Fixture, now_ms: u64) -> Vec<u64> {
    let mut expired = Vec::new();
    while let Some(Timer::Bucket(id, number)) = timers.poll(now_ms) {
        expired.extend(timers.run_bucket(&fixture.ledger, &mut fixture.cache, (id, number), now_ms).expired);
    }
    expired
}

#[test]
fn timers_come_in_the_order_of_their_times_unless_they_are_cancelled() {
    let (mut timers, [early, cancelled, late]) = (Timers::default(), [1, 2, 3].map(|id| Timer::Retry(CursorId(id))));
    for (time_ms, timer) in [(30, late), (10, early), (20, cancelled)] {
        timers.set(time_ms, timer);
    }
    timers.cancel(20, cancelled);
    assert_eq!([9, 29, 29, 30].map(|now_ms| timers.poll(now_ms)), [None, Some(early), None, Some(late)]);
}

#[test]
fn each_message_expires_at_its_time_though_a_bucket_remembers_only_the_soonest() {
    let (mut fixture, mut timers) = (Fixture::with([queue("q")]), Timers::default());
    let count = 3 * SOONEST_MAX as u64;
    for sequence in 0..count {
        let message = expiring_at(1000 - sequence);
        timers.add_message(FIRST, sequence, message.metadata(), 0);
        fixture.publish(message);
    }
    for sequence in (0..count).rev() {
        assert_eq!(timers.next_ms(), Some(1000 - sequence));
        assert_eq!(expired(&mut timers, &mut fixture, 1000 - sequence), [sequence]);
        fixture.apply(crate::format::Command::Remove { at: QUEUE, sequence, size: 10 });
        timers.remove_message(&fixture.ledger, FIRST, sequence);
    }
    assert!(timers.next_ms().is_none() && timers.buckets.is_empty());
}

#[test]
fn new_leader_finds_the_expiries_from_the_ledger_and_the_heads() {
    let (mut fixture, mut timers) = (Fixture::with([queue("q")]), Timers::default());
    for time_ms in [300, 100, 200] {
        fixture.publish(expiring_at(time_ms));
    }
    timers.add_destination(FIRST, fixture.ledger.destination(FIRST).unwrap(), 0);
    assert_eq!(expired(&mut timers, &mut fixture, 250), [1, 2]);
    assert_eq!(timers.next_ms(), Some(300));
}
