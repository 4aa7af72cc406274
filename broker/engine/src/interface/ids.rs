//! The ids that last only as long as a leader does.

use crate::format::CursorId;

/// The caller's name for a request that is answered later, by an event with the same ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConsumerId {
    pub cursor: CursorId,
    pub number: u64,
}
