//! The XA branches, and the state that each is in.
//!
//! An *open* branch gathers its work in a transaction with the branch's id, so it times out and is aborted as any
//! transaction is. Preparing moves that work here, where only the branch's completion can reach it.

mod associations;
mod prepared;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use rustc_hash::FxHashMap;

use self::associations::Associations;
pub(crate) use self::prepared::Prepared;
use crate::format::{BranchAnswer, BranchKey, BranchOwner, Heuristic, TransactionId, Xid};
use crate::interface::{Association, BRANCHES_MAX, BranchEnd, BranchReport, BranchStart, Marker, TransactionReport};
use crate::leader::timers::{Timer, Timers};
use crate::leader::transactions::Work;
use crate::ledger::Ledger;

/// A branch that has timed out is remembered for this much longer, so that its manager hears why it has failed.
const REMEMBER_MS: u64 = 600_000;

/// How far a branch has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// A session works in the branch, or has suspended its work.
    Active,
    Idle,
    Prepared,
    Heuristic(Heuristic),
}

#[derive(Default)]
pub(crate) struct Branches {
    ids: BTreeMap<BranchKey, TransactionId>,
    branches: FxHashMap<TransactionId, Branch>,
    counts: BTreeMap<BranchOwner, usize>,
    /// Each connection with the open branches that it has worked in.
    by_connection: BTreeSet<(u64, TransactionId)>,
    /// The markers of local transactions whose commit has yet to come.
    markers: FxHashMap<TransactionId, Marker>,
}

struct Branch {
    key: BranchKey,
    client_id: String,
    state: State,
}

enum State {
    Open { associations: Associations, forget_at_ms: u64 },
    Prepared(Prepared),
}

impl Branches {
    /// Takes over the branches that an earlier leader has prepared.
    pub(crate) fn new(ledger: &Ledger) -> Self {
        let mut branches = Self::default();
        for (key, record) in ledger.branches() {
            let state = State::Prepared(Prepared::restore(ledger, record));
            branches.insert(record.id, Branch { key: key.clone(), client_id: record.client_id.clone(), state });
        }
        branches
    }

    pub(crate) fn find(&self, key: &BranchKey) -> Option<TransactionId> {
        self.ids.get(key).copied()
    }

    pub(crate) fn key(&self, id: TransactionId) -> Option<&BranchKey> {
        Some(&self.branches.get(&id)?.key)
    }

    /// The branches in the order of their Xids, from the first that has this Xid or a later one.
    pub(crate) fn starting_at(&self, xid: Option<&Xid>) -> impl Iterator<Item = (&BranchKey, TransactionId)> {
        let first = xid.map(|xid| BranchKey { xid: xid.clone(), owner: BranchOwner::default() });
        let start = first.map_or(Bound::Unbounded, Bound::Included);
        self.ids.range((start, Bound::Unbounded)).map(|(key, id)| (key, *id))
    }

    pub(crate) fn phase(&self, id: TransactionId) -> Option<Phase> {
        Some(match &self.branches.get(&id)?.state {
            State::Open { associations, .. } if associations.are_ended() => Phase::Idle,
            State::Open { .. } => Phase::Active,
            State::Prepared(prepared) => prepared.heuristic().map_or(Phase::Prepared, Phase::Heuristic),
        })
    }

    /// Whether the key is free, and its owner may have another branch.
    pub(crate) fn check_new(&self, key: &BranchKey) -> Result<(), BranchAnswer> {
        if self.ids.contains_key(key) {
            return Err(BranchAnswer::Duplicate);
        }
        if self.counts.get(&key.owner).is_some_and(|count| *count >= BRANCHES_MAX) {
            return Err(BranchAnswer::TooMany);
        }
        Ok(())
    }

    /// Adds a branch that times out at `deadline_ms`. No session is in it yet.
    pub(crate) fn open(
        &mut self,
        id: TransactionId,
        key: BranchKey,
        client_id: String,
        deadline_ms: u64,
        timers: &mut Timers,
    ) {
        let forget_at_ms = deadline_ms.saturating_add(REMEMBER_MS);
        timers.set(forget_at_ms, Timer::Branch(id));
        let state = State::Open { associations: Associations::default(), forget_at_ms };
        self.insert(id, Branch { key, client_id, state });
    }

    pub(crate) fn associate(
        &mut self,
        id: TransactionId,
        association: Association,
        start: &BranchStart,
    ) -> Result<(), BranchAnswer> {
        self.associations(id)?.start(association, start)?;
        self.by_connection.insert((association.connection, id));
        Ok(())
    }

    pub(crate) fn dissociate(
        &mut self,
        id: TransactionId,
        association: Association,
        end: BranchEnd,
    ) -> Result<(), BranchAnswer> {
        self.associations(id)?.end(association, end)
    }

    /// Forgets a connection. Returns the open branches that it has worked in, each with whether it still did.
    pub(crate) fn remove_connection(&mut self, connection: u64) -> Vec<(TransactionId, bool)> {
        let own = (connection, TransactionId(0))..=(connection, TransactionId(u64::MAX));
        let mut found = Vec::new();
        for (_, id) in self.by_connection.extract_if(own, |_| true).collect::<Vec<_>>() {
            if let Ok(associations) = self.associations(id) {
                found.push((id, associations.remove_connection(connection)));
            }
        }
        found
    }

    /// Makes an open branch a prepared one. Returns the id of the client that started it.
    pub(crate) fn prepare(&mut self, id: TransactionId, prepared: Prepared, timers: &mut Timers) -> String {
        let Some(branch) = self.remove(id, timers) else { return String::new() };
        let client_id = branch.client_id.clone();
        self.insert(id, Branch { state: State::Prepared(prepared), ..branch });
        client_id
    }

    pub(crate) fn prepared(&self, id: TransactionId) -> Option<&Prepared> {
        match &self.branches.get(&id)?.state {
            State::Prepared(prepared) => Some(prepared),
            State::Open { .. } => None,
        }
    }

    /// The branches that are prepared or heuristically completed.
    pub(crate) fn all_prepared(&self) -> impl Iterator<Item = (TransactionId, &Prepared)> {
        self.branches.keys().filter_map(|id| Some((*id, self.prepared(*id)?)))
    }

    /// Gives up a prepared branch's work, to be carried out or undone. The branch stays only with a heuristic outcome.
    pub(crate) fn complete(&mut self, id: TransactionId, heuristic: Option<Heuristic>, timers: &mut Timers) -> Work {
        let Some(Branch { state: State::Prepared(prepared), .. }) = self.branches.get_mut(&id) else {
            return Work::default();
        };
        let work = prepared.complete(heuristic);
        if heuristic.is_none() {
            self.remove(id, timers);
        }
        work
    }

    /// Forgets an open branch.
    pub(crate) fn discard(&mut self, id: TransactionId, timers: &mut Timers) {
        self.remove(id, timers);
    }

    /// Adds what is known of a branch to the report of its transaction. Any other report is left as it is.
    pub(crate) fn describe(&self, report: &mut TransactionReport) {
        let Some(Branch { key, client_id, .. }) = self.branches.get(&report.id) else { return };
        let prepared = self.prepared(report.id);
        report.branch = Some(BranchReport {
            key: key.clone(),
            client_id: client_id.clone(),
            is_prepared: prepared.is_some(),
            heuristic: prepared.and_then(Prepared::heuristic),
        });
    }

    /// A later marker replaces an earlier one, which a client may have repeated after a failover.
    pub(crate) fn mark(&mut self, transaction: TransactionId, marker: Marker) {
        self.markers.insert(transaction, marker);
    }

    pub(crate) fn is_marked(&self, transaction: TransactionId) -> bool {
        self.markers.contains_key(&transaction)
    }

    pub(crate) fn take_marker(&mut self, transaction: TransactionId) -> Option<Marker> {
        self.markers.remove(&transaction)
    }

    fn associations(&mut self, id: TransactionId) -> Result<&mut Associations, BranchAnswer> {
        match &mut self.branches.get_mut(&id).ok_or(BranchAnswer::Unknown)?.state {
            State::Open { associations, .. } => Ok(associations),
            State::Prepared(_) => Err(BranchAnswer::AlreadyPrepared),
        }
    }

    fn insert(&mut self, id: TransactionId, branch: Branch) {
        *self.counts.entry(branch.key.owner.clone()).or_default() += 1;
        self.ids.insert(branch.key.clone(), id);
        self.branches.insert(id, branch);
    }

    fn remove(&mut self, id: TransactionId, timers: &mut Timers) -> Option<Branch> {
        let branch = self.branches.remove(&id)?;
        self.ids.remove(&branch.key);
        match self.counts.get_mut(&branch.key.owner) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.counts.remove(&branch.key.owner),
        }
        if let State::Open { associations, forget_at_ms } = &branch.state {
            timers.cancel(*forget_at_ms, Timer::Branch(id));
            for connection in associations.connections() {
                self.by_connection.remove(&(connection, id));
            }
        }
        Some(branch)
    }
}
