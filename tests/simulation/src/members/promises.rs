//! What clients have been told, and the checks of each delivery against that. It knows nothing of where a message is.

use std::collections::BTreeMap;

use crate::scenario::{Letter, Source};

/// One message, as one queue or subscription owes it.
pub(super) type Key = (Source, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sending {
    Uncommitted,
    /// It may or may not be delivered.
    Doubtful,
    /// Since this moment it must be.
    Promised(u64),
    /// It must not be.
    Void,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Receiving {
    Waiting,
    /// By this session, and likewise in its open transaction.
    Held(usize),
    Transacted(usize),
    /// It comes back only if this member crashes.
    Acknowledged(usize),
    Doubtful,
    /// Its branch is to be rolled back, which may not have happened yet.
    Returning,
    Consumed,
}

#[derive(Debug)]
struct Debt {
    letter: Letter,
    sent_at: u64,
    sending: Sending,
    receiving: Receiving,
    /// An application has had it.
    seen: bool,
    was_delivered: bool,
    /// It has been sent more than once, so the refusal of one send says nothing of the others.
    is_repeated: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Work {
    pub sends: Vec<Key>,
    pub receives: Vec<Key>,
}

#[derive(Default)]
pub(super) struct Promises {
    debts: BTreeMap<Key, Debt>,
    /// Commits with no answer, by ticket. The first delivery of a send or of a receive shows how each went.
    undecided: BTreeMap<u64, Work>,
    /// Orders sends and their answers.
    moment: u64,
}

impl Promises {
    pub(super) fn sent(&mut self, keys: &[Key], letter: &Letter, transacted: bool) {
        self.moment += 1;
        let sending = if transacted { Sending::Uncommitted } else { Sending::Doubtful };
        let debt = || Debt {
            letter: letter.clone(),
            sent_at: self.moment,
            sending,
            receiving: Receiving::Waiting,
            seen: false,
            was_delivered: false,
            is_repeated: false,
        };
        for key in keys {
            self.debts.entry(*key).and_modify(|debt| debt.is_repeated = true).or_insert_with(debt);
        }
    }

    pub(super) fn may_repeat(&self, keys: &[Key]) -> bool {
        keys.iter().all(|key| self.debts[key].sending != Sending::Void)
    }

    pub(super) fn accepted(&mut self, keys: &[Key]) {
        let promised = Sending::Promised(self.moment);
        self.edit(keys, |debt| debt.sending = promised);
    }

    pub(super) fn refused(&mut self, keys: &[Key]) {
        self.edit(keys, |debt| {
            if !debt.is_repeated {
                debt.sending = Sending::Void;
            }
        });
    }

    pub(super) fn acknowledged(&mut self, key: Key, member: usize) {
        self.edit(&[key], |debt| (debt.receiving, debt.seen) = (Receiving::Acknowledged(member), true));
    }

    pub(super) fn transacted(&mut self, key: Key, session: usize) {
        self.edit(&[key], |debt| (debt.receiving, debt.seen) = (Receiving::Transacted(session), true));
    }

    pub(super) fn returned(&mut self, keys: &[Key], seen: bool) {
        self.edit(keys, |debt| (debt.receiving, debt.seen) = (Receiving::Waiting, debt.seen || seen));
    }

    pub(super) fn rolled_back(&mut self, work: &Work) {
        self.refused(&work.sends);
        self.returned(&work.receives, true);
    }

    /// A manager has decided to roll the work back, and has yet to reach the member that has it.
    pub(super) fn rolling_back(&mut self, work: &Work) {
        self.refused(&work.sends);
        self.edit(&work.receives, |debt| debt.receiving = Receiving::Returning);
    }

    pub(super) fn finish_rolling_back(&mut self, work: &Work) {
        self.edit(&work.receives, |debt| {
            if debt.receiving == Receiving::Returning {
                debt.receiving = Receiving::Waiting;
            }
        });
    }

    pub(super) fn committing(&mut self, ticket: u64, work: Work) {
        self.edit(&work.sends, |debt| debt.sending = Sending::Doubtful);
        self.edit(&work.receives, |debt| debt.receiving = Receiving::Doubtful);
        self.undecided.insert(ticket, work);
    }

    /// The client has its answer.
    pub(super) fn committed(&mut self, ticket: u64, work: &Work) {
        self.undecided.remove(&ticket);
        self.take_effect(work, self.moment);
    }

    /// The client knows that the commit took effect, but not that its ordered messages have reached the home member.
    pub(super) fn committed_unanswered(&mut self, ticket: u64, work: &Work) {
        self.undecided.remove(&ticket);
        self.take_effect(work, u64::MAX);
    }

    pub(super) fn crashed(&mut self, member: usize) {
        let unsure = self.debts.values_mut().filter(|debt| debt.receiving == Receiving::Acknowledged(member));
        unsure.for_each(|debt| debt.receiving = Receiving::Doubtful);
    }

    /// `delivery_count` is `None` for a message from the error queue, which starts afresh there.
    pub(super) fn delivered(&mut self, key: Key, session: usize, delivery_count: Option<u32>, now_ms: u64) -> &Letter {
        self.decide_by(key);
        let debt = self.debts.get(&key).unwrap_or_else(|| panic!("{key:?} was never sent"));
        assert!(!matches!(debt.sending, Sending::Uncommitted | Sending::Void), "{key:?} was revived: {debt:?}");
        assert!(
            matches!(debt.receiving, Receiving::Waiting | Receiving::Doubtful | Receiving::Returning),
            "{key:?} came twice: {debt:?}"
        );
        if let Some(count) = delivery_count {
            let Letter { due_ms, expires_ms, .. } = debt.letter;
            assert!((due_ms..expires_ms).contains(&now_ms), "{key:?} came at {now_ms}: {debt:?}");
            assert!(count > 0 || !debt.seen, "{key:?} is not marked redelivered: {debt:?}");
        }
        // What is redirected leaves its unit unseen.
        if key.0 != Source::Strict && debt.letter.unit.is_some() {
            self.check_turn(key, debt, session);
        }
        self.edit(&[key], |debt| (debt.receiving, debt.was_delivered) = (Receiving::Held(session), true));
        &self.debts[&key].letter
    }

    pub(super) fn check_alone_at_work(&self, source: Source, session: usize) {
        for (key, debt) in self.debts.range((source, 0)..=(source, u64::MAX)) {
            if let Receiving::Held(by) | Receiving::Transacted(by) = debt.receiving {
                assert_eq!(by, session, "two sessions are at work on an exclusive queue: {key:?}");
            }
        }
    }

    pub(super) fn check_all_kept(&self) {
        let mut were_delivered = BTreeMap::new();
        for (key, debt) in &self.debts {
            let as_others = *were_delivered.entry(key.1).or_insert(debt.was_delivered);
            assert_eq!(debt.was_delivered, as_others, "{key:?} did not share the fate of its copies: {debt:?}");
            let is_owed = matches!(debt.sending, Sending::Promised(_)) && debt.receiving == Receiving::Waiting;
            assert!(!is_owed, "{key:?} was lost: {debt:?}");
        }
        let is_promised = |key: &Key| matches!(self.debts[key].sending, Sending::Promised(_));
        for work in self.undecided.values() {
            assert!(work.sends.is_empty() || !work.receives.iter().any(is_promised), "{work:?} is torn");
        }
    }

    fn check_turn(&self, key: Key, debt: &Debt, session: usize) {
        let precedes = |one: &Debt, other: &Debt| matches!(one.sending, Sending::Promised(at) if at < other.sent_at);
        let of_source = self.debts.range((key.0, 0)..=(key.0, u64::MAX)).map(|(_, other)| other);
        for other in of_source.filter(|other| other.letter.unit == debt.letter.unit) {
            let is_due = match other.receiving {
                Receiving::Waiting | Receiving::Held(_) => true,
                Receiving::Transacted(by) => by != session,
                _ => false,
            };
            assert!(!(precedes(other, debt) && is_due), "{key:?} passed {other:?}");
            assert!(!(precedes(debt, other) && other.receiving == Receiving::Consumed), "{key:?} came after {other:?}");
        }
    }

    fn decide_by(&mut self, key: Key) {
        let involved = |_: &u64, work: &mut Work| work.sends.contains(&key) || work.receives.contains(&key);
        for (_, work) in self.undecided.extract_if(.., involved).collect::<Vec<_>>() {
            // Until its client is answered, nothing that is sent must come after it.
            if work.sends.contains(&key) { self.take_effect(&work, u64::MAX) } else { self.rolled_back(&work) }
        }
    }

    fn take_effect(&mut self, work: &Work, moment: u64) {
        self.edit(&work.sends, |debt| {
            assert_ne!(debt.sending, Sending::Void, "{work:?} is torn");
            debt.sending = Sending::Promised(moment);
        });
        self.edit(&work.receives, |debt| {
            assert!(matches!(debt.receiving, Receiving::Doubtful | Receiving::Consumed), "{debt:?} came again");
            debt.receiving = Receiving::Consumed;
        });
    }

    fn edit(&mut self, keys: &[Key], change: impl Fn(&mut Debt)) {
        keys.iter().for_each(|key| change(self.debts.get_mut(key).expect("it was sent")));
    }
}
