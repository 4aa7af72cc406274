//! The ids that last only as long as a leader does.

use crate::CursorId;

/// The caller's name for something that finishes later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConsumerId {
    pub cursor: CursorId,
    pub number: u64,
}
