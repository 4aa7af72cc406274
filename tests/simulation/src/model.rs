//! What clients have been promised.

use std::collections::BTreeMap;

use weir_config::Redelivery;
use weir_engine::ConsumerId;

use crate::scenario::{Letter, REDELIVERY_DELAY_MS, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Sent with no outcome yet. It may be delivered already.
    Unanswered,
    /// Sent in a transaction that has not asked to commit.
    Uncommitted,
    Stored,
    With(ConsumerId),
    /// Acknowledged in a transaction that has not been answered.
    Transacted(ConsumerId),
    /// Acknowledged with no promise that a crash will not undo it.
    Acknowledged,
}

/// One source's copy of a message. A message that has none must never be seen again.
#[derive(Clone, Debug)]
pub struct Copy {
    pub letter: Letter,
    pub standing: Standing,
    /// A crash may not lose it.
    pub promised: bool,
    /// A consumer has had it, and has not released it as unseen.
    pub seen: bool,
    pub failures: u32,
    /// Those of its failures that a crash may have undone.
    pub doubtful_failures: u32,
    /// It is certainly not in a redelivery delay, nor on its way back from a consumer.
    pub settled_in: bool,
    pub failed_ms: Option<u64>,
    /// Its place in arrival order, where that is known.
    pub arrival: Option<u64>,
}

#[derive(Default)]
pub struct Model {
    pub copies: BTreeMap<(Source, u64), Copy>,
    /// Commits whose outcome was never heard: the copies that each adds, and those that it removes.
    pub in_doubt: Vec<[Vec<(Source, u64)>; 2]>,
}

impl Model {
    pub fn of(&self, source: Source) -> impl Iterator<Item = &Copy> {
        self.copies.range((source, 0)..=(source, u64::MAX)).map(|(_, copy)| copy)
    }

    pub fn deliver(
        &mut self,
        source: Source,
        id: u64,
        consumer: ConsumerId,
        only_even: bool,
        count: u32,
        now_ms: u64,
    ) -> &Letter {
        let copy = self
            .copies
            .get(&(source, id))
            .unwrap_or_else(|| panic!("{source:?} delivered {id}, which it should not have"));
        let letter = &copy.letter;
        assert!(matches!(copy.standing, Standing::Stored | Standing::Unanswered), "{source:?} delivered {copy:?}");
        assert!(
            letter.due_ms <= now_ms && now_ms < letter.expires_ms,
            "delivered outside its time, at {now_ms}: {copy:?}"
        );
        assert!(!only_even || id.is_multiple_of(2), "the selector let {id} through");
        assert!(count > 0 || !copy.seen, "not marked as redelivered: {copy:?}");
        assert!(
            source != Source::Strict || copy.failures - copy.doubtful_failures < 2,
            "delivered past its limit: {copy:?}"
        );
        let rested = copy.failed_ms.is_none_or(|failed_ms| failed_ms + REDELIVERY_DELAY_MS <= now_ms);
        assert!(source != Source::Ordered || rested, "delivered during its redelivery delay: {copy:?}");
        for other in self.of(source).filter(|other| other.letter.id != id && other.promised) {
            let earlier = other.arrival.zip(copy.arrival).is_some_and(|(other, this)| other < this);
            let unfinished = matches!(other.standing, Standing::Stored | Standing::With(_))
                || matches!(other.standing, Standing::Transacted(holder) if holder != consumer);
            assert!(
                !(earlier && unfinished && letter.unit.is_some() && other.letter.unit == letter.unit),
                "{copy:?} passed {other:?} of its unit"
            );
            let is_with_another = matches!(other.standing, Standing::With(holder) if holder != consumer);
            assert!(
                !(is_with_another && letter.unit.is_some() && other.letter.unit == letter.unit),
                "{copy:?} went to one consumer while another had {other:?} of its unit"
            );
            let unhindered =
                other.letter.unit.is_none() && other.letter.due_ms == 0 && other.letter.expires_ms == u64::MAX;
            let available = other.standing == Standing::Stored
                && other.settled_in
                && unhindered
                && (!only_even || other.letter.id.is_multiple_of(2));
            // A selector's scan may not have come to the latest arrivals.
            let ahead = if other.letter.priority == letter.priority {
                earlier
            } else {
                other.letter.priority > letter.priority && !only_even
            };
            assert!(!(available && ahead), "{source:?} delivered {copy:?} before {other:?}");
        }
        let copy = self.copies.get_mut(&(source, id)).expect("it was just found");
        copy.standing = Standing::With(consumer);
        &copy.letter
    }

    pub fn edit(&mut self, key: (Source, u64), edit: impl FnOnce(&mut Copy)) {
        self.copies.get_mut(&key).map(edit);
    }

    pub fn fail(&mut self, key: (Source, u64), now_ms: u64) {
        self.edit(key, |copy| {
            (copy.standing, copy.seen, copy.failed_ms) = (Standing::Stored, true, Some(now_ms));
            copy.failures += 1;
            copy.settled_in = !matches!(key.0, Source::Ordered | Source::Strict)
                && copy.failures <= Redelivery::IMMEDIATE_REDELIVERIES;
        });
    }
}
