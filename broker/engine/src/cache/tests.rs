use super::*;
use crate::testing::{FIRST, message};

/// A cache with room for five messages, which has ten fresh ones.
fn overfull() -> Cache {
    let mut cache = Cache::default();
    cache.configure(5 * message().memory_bytes(), true);
    for sequence in 0..10 {
        cache.insert(FIRST, sequence, message());
    }
    cache
}

#[test]
fn fresh_messages_stay_until_a_checkpoint_and_then_the_newest_are_evicted() {
    let mut cache = overfull();
    cache.trim();
    assert_eq!(cache.count(FIRST), 10);
    cache.set_pages(Arc::default(), &[(FIRST.0, 10)]);
    cache.trim();
    assert!(cache.message_bytes() <= cache.budget_bytes());
    assert!(cache.get(FIRST, 0).is_some() && cache.get(FIRST, 9).is_none());
}

#[test]
fn destination_that_is_paging_asks_for_a_checkpoint_and_keeps_nothing_after_it() {
    let mut cache = overfull();
    cache.set_paging(FIRST, true);
    assert!(cache.wants_checkpoint());
    cache.set_pages(Arc::default(), &[(FIRST.0, 10)]);
    assert_eq!((cache.message_bytes(), cache.wants_checkpoint()), (0, false));
}

#[test]
fn removing_a_destination_frees_its_fresh_and_its_kept_messages() {
    let mut cache = overfull();
    cache.set_pages(Arc::default(), &[(FIRST.0, 4)]);
    cache.remove(FIRST, 0);
    cache.remove(FIRST, 9);
    assert_eq!(cache.fresh_bytes(), 5 * message().memory_bytes());
    cache.remove_destination(FIRST);
    assert_eq!(cache.message_bytes(), 0);
}
