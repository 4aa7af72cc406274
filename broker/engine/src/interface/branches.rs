//! How sessions do their work in XA branches.

use crate::format::{BranchKey, Heuristic};

/// The most branches that one user may have on one member, in any state.
pub const BRANCHES_MAX: usize = 10_000;
/// The most sessions that may work in one branch.
pub const BRANCH_SESSIONS_MAX: usize = 1024;

/// One session's part in a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Association {
    /// The caller's number for the session's connection.
    pub connection: u64,
    /// The client's number for the session.
    pub session: u64,
}

/// How a session begins to work in a branch.
#[derive(Clone, Debug)]
pub enum BranchStart {
    /// The branch is new. Its time-out is `timeout_ms`, unless `limit_ms` or else the broker's is shorter.
    New {
        client_id: String,
        timeout_ms: u64,
        limit_ms: Option<u64>,
    },
    Join,
    Resume,
}

/// How a session stops working in a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchEnd {
    Success,
    Suspend,
    /// The branch can only roll back from now on.
    Fail,
}

/// What a client says about a local transaction just before it commits that.
#[derive(Clone, Debug)]
pub struct Marker {
    /// How many messages the application has received in the transaction. If the broker has fewer acknowledgements, one
    /// was lost in a failover, and committing would let that message be consumed twice.
    pub receives: u64,
    /// With this, the commit does not take effect. It hands the transaction's work over to the branch.
    pub handover: Option<Handover>,
}

#[derive(Clone, Debug)]
pub struct Handover {
    pub key: BranchKey,
    pub association: Association,
    pub end: BranchEnd,
}

/// What administrators are told of a branch, beside what they are told of any transaction.
#[derive(Clone, Debug)]
pub struct BranchReport {
    pub key: BranchKey,
    pub client_id: String,
    pub is_prepared: bool,
    pub heuristic: Option<Heuristic>,
}
