use std::collections::BTreeMap;

use weir_store::Sequences;

use super::{Assignment, History, Return, Subscription};

/// The messages that one queue or subscription still has to deliver, and what has happened to each.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Cursor {
    pub subscription: Option<Subscription>,
    pub closing: bool,
    pub live: Sequences,
    pub exposed: Sequences,
    /// Exposed before a restart, or returned as seen.
    pub seen: Sequences,
    /// Counts of failed deliveries, one set for each binary digit, so that they cost bits and not objects.
    pub failures: Vec<Sequences>,
    /// Past the redelivery limit, or rejected.
    pub held: Sequences,
    pub rejected: Sequences,
    /// In a redelivery delay.
    pub resting: Sequences,
    pub retries: BTreeMap<u64, Sequences>,
    pub assigned: BTreeMap<u64, Assignment>,
}

impl Cursor {
    pub(crate) fn failures(&self, sequence: u64) -> u32 {
        self.failures.iter().enumerate().map(|(digit, set)| u32::from(set.contains(sequence)) << digit).sum()
    }

    /// The first of the messages with the most failures that are not held, and that number.
    pub(crate) fn most_failed(&self) -> Option<(u64, u32)> {
        let mut leaders: Option<Sequences> = None;
        for digit in self.failures.iter().rev() {
            let with_digit = match &leaders {
                Some(leaders) => leaders.common(digit),
                None => digit.without(&self.held),
            };
            if !with_digit.is_empty() {
                leaders = Some(with_digit);
            }
        }
        let sequence = leaders?.first()?;
        Some((sequence, self.failures(sequence)))
    }

    /// Earlier deliveries, as a consumer is told.
    pub(crate) fn delivery_count(&self, sequence: u64) -> u32 {
        self.failures(sequence).saturating_add(self.seen.contains(sequence).into())
    }

    pub(crate) fn history(&self, sequence: u64) -> History {
        let retry = || self.retries.iter().rev().find(|(_, due)| due.contains(sequence)).map(|(time, _)| *time);
        History {
            failures: self.failures(sequence),
            seen: self.seen.contains(sequence),
            held: self.held.contains(sequence),
            rejected: self.rejected.contains(sequence),
            retry_at_ms: self.resting.contains(sequence).then(retry).flatten(),
        }
    }

    pub(super) fn set_history(&mut self, sequence: u64, history: &History) {
        self.revive(sequence);
        let digits = (u32::BITS - history.failures.leading_zeros()) as usize;
        self.failures.resize_with(digits.max(self.failures.len()), Sequences::default);
        let failures = self.failures.iter_mut().zip(0..).map(|(set, digit)| (set, history.failures >> digit & 1 == 1));
        let flags = [
            (&mut self.seen, history.seen),
            (&mut self.held, history.held),
            (&mut self.rejected, history.rejected),
            (&mut self.resting, history.retry_at_ms.is_some()),
        ];
        failures.chain(flags).filter(|(_, is_in)| *is_in).for_each(|(set, _)| _ = set.insert(sequence));
        history.retry_at_ms.map(|time| self.retries.entry(time).or_default().insert(sequence));
    }

    pub(super) fn take_back(&mut self, sequence: u64, how: Return) {
        // This delivery is now counted, so a crash must not count it again.
        self.exposed.remove(sequence);
        match how {
            Return::Seen => {
                self.seen.insert(sequence);
                return;
            }
            Return::Failed { retry_at_ms: None } => {}
            Return::Failed { retry_at_ms: Some(time) } => {
                self.resting.insert(sequence);
                self.retries.entry(time).or_default().insert(sequence);
            }
            Return::Exhausted => _ = self.held.insert(sequence),
            Return::Rejected => {
                self.held.insert(sequence);
                self.rejected.insert(sequence);
                self.assigned.remove(&sequence);
            }
        }
        // Adds one: clear the ones up to the first zero, and set that.
        if !self.failures.iter_mut().any(|digit| !digit.remove(sequence) && digit.insert(sequence))
            && self.failures.len() < 32
        {
            self.failures.push([sequence].into_iter().collect());
        }
    }

    /// Returns the messages whose delay is over.
    pub(super) fn rest_until(&mut self, until_ms: u64) -> Sequences {
        let mut rested = Sequences::default();
        self.retries.extract_if(..=until_ms, |_, _| true).for_each(|(_, due)| rested.add_all(&due));
        let rested = rested.common(&self.resting);
        self.resting.remove_all(&rested);
        rested
    }

    pub(super) fn revive(&mut self, sequence: u64) {
        for set in [&mut self.held, &mut self.rejected, &mut self.resting].into_iter().chain(&mut self.failures) {
            set.remove(sequence);
        }
        self.assigned.remove(&sequence);
    }

    pub(super) fn remove(&mut self, sequence: u64) -> bool {
        self.revive(sequence);
        self.exposed.remove(sequence);
        self.seen.remove(sequence);
        self.live.remove(sequence)
    }

    pub(super) fn restart(&mut self) {
        self.seen.add_all(&std::mem::take(&mut self.exposed));
    }

    pub(super) fn shrink(&mut self) {
        let sets = [&mut self.live, &mut self.exposed, &mut self.seen, &mut self.held, &mut self.resting];
        sets.into_iter().chain(&mut self.failures).for_each(Sequences::shrink);
    }
}
