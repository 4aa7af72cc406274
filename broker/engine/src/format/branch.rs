//! XA branches, as the log holds them and as members ask each other about them.

use std::fmt;
use std::str::FromStr;

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};

use super::ids::{DestinationId, TransactionId};
use super::values::CursorRef;

/// The XA specification allows this many bytes in each of an Xid's two parts.
const XID_PART_BYTES_MAX: usize = 64;

/// A transaction manager's name for one branch of a global transaction.
///
/// As text it is the format id in decimal and the two parts in hexadecimal, with colons between them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Xid {
    format_id: i32,
    global_id: Vec<u8>,
    qualifier: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an Xid is a format id other than -1, a global id of 1 to 64 bytes and a qualifier of at most 64")]
pub struct InvalidXid;

impl FromStr for Xid {
    type Err = InvalidXid;

    fn from_str(text: &str) -> Result<Self, InvalidXid> {
        let [format_id, global_id, qualifier] = text.splitn(3, ':').collect::<Vec<_>>()[..] else {
            return Err(InvalidXid);
        };
        let decode = |part: &str| HEXLOWER.decode(part.as_bytes()).map_err(|_| InvalidXid);
        let (global_id, qualifier) = (decode(global_id)?, decode(qualifier)?);
        let format_id = format_id.parse().map_err(|_| InvalidXid)?;
        if format_id == -1 || global_id.is_empty() || global_id.len().max(qualifier.len()) > XID_PART_BYTES_MAX {
            return Err(InvalidXid);
        }
        Ok(Self { format_id, global_id, qualifier })
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (global_id, qualifier) = (HEXLOWER.encode(&self.global_id), HEXLOWER.encode(&self.qualifier));
        write!(formatter, "{}:{global_id}:{qualifier}", self.format_id)
    }
}

/// The user who started a branch.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BranchOwner {
    pub namespace: String,
    /// This is `None` for an anonymous client.
    pub login: Option<String>,
}

/// What names a branch. It includes the owner, so that no user can block or discover the Xids of another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BranchKey {
    pub xid: Xid,
    pub owner: BranchOwner,
}

/// How an administrator has ended a prepared branch, in place of its transaction manager.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Heuristic {
    Committed,
    RolledBack,
}

/// All that a new leader needs in order to commit a branch or to roll it back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PreparedBranch {
    pub id: TransactionId,
    pub client_id: String,
    pub prepared_at_ms: u64,
    /// The transactions under which the branch's sends are staged.
    pub staged: Vec<TransactionId>,
    pub receives: Vec<PreparedReceive>,
    /// The destinations that the branch has used. They decide who may see it, even after a heuristic outcome.
    pub destinations: Vec<DestinationId>,
    pub heuristic: Option<Heuristic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PreparedReceive {
    pub at: CursorRef,
    pub sequence: u64,
    pub size: u64,
    pub redelivery_limit: Option<u32>,
}

/// A step by which a transaction manager completes a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Completion {
    Prepare,
    Commit,
    CommitOnePhase,
    Rollback,
    Forget,
}

/// What a transaction manager may ask on any connection, and so of any member.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BranchRequest {
    Complete(Xid, Completion),
    /// Lists the branches that are prepared or heuristically completed, in the order of their Xids.
    Recover {
        after: Option<Xid>,
    },
}

/// An answer to [`BranchRequest::Recover`] lists at most this many branches.
pub const RECOVER_PAGE_MAX: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BranchAnswer {
    Done,
    /// The branch had done nothing, so preparing it has ended it.
    ReadOnly,
    Recovered(Vec<Xid>),
    Unknown,
    Duplicate,
    AlreadyPrepared,
    NotPrepared,
    /// A session is still at work in the branch, or has only suspended that.
    NotEnded,
    /// The session is not in the state that the request needs: in the branch, out of it, or suspended.
    WrongAssociation,
    TimedOut,
    /// The branch has been rolled back, for this reason.
    RolledBack(String),
    Heuristic(Heuristic),
    /// The user has as many branches as one may have.
    TooMany,
    /// The request may succeed later. The text says what it waits for.
    Unavailable(String),
}
