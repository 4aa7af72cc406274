//! The XA branches that are prepared, or that an administrator has ended and their manager has not yet forgotten.

use std::collections::{BTreeMap, BTreeSet};

use super::Ledger;
use crate::format::{BranchKey, Heuristic, PreparedBranch, Staged, TransactionId};

impl Ledger {
    pub(crate) fn branches(&self) -> &BTreeMap<BranchKey, PreparedBranch> {
        &self.branches
    }

    /// The messages that a transaction has sent, and that wait for its commit.
    pub(crate) fn staged(&self, transaction: TransactionId) -> &[Staged] {
        self.staged.get(&transaction).map_or(&[], Vec::as_slice)
    }

    /// The transactions that have staged messages and are part of no prepared branch. A restart rolls them back.
    pub(crate) fn unprepared_transactions(&self) -> Vec<TransactionId> {
        let prepared: BTreeSet<&TransactionId> = self.branches.values().flat_map(|branch| &branch.staged).collect();
        self.staged.keys().filter(|id| !prepared.contains(id)).copied().collect()
    }

    pub(super) fn prepare_branch(&mut self, key: BranchKey, branch: PreparedBranch) {
        // A transaction whose sends no subscription took has left no other trace, and its id must not be used again.
        for id in branch.staged.iter().chain([&branch.id]) {
            self.reserve_id(id.0);
        }
        self.branches.insert(key, branch);
    }

    pub(super) fn end_branch(&mut self, key: &BranchKey, heuristic: Option<Heuristic>) {
        if heuristic.is_none() {
            self.branches.remove(key);
        } else if let Some(branch) = self.branches.get_mut(key) {
            branch.heuristic = heuristic;
            branch.staged = Vec::new();
            branch.receives = Vec::new();
        }
    }
}
