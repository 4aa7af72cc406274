//! What [`Members`](crate::Members) reports to its caller.

use weir_engine::{CursorId, Ticket};

use crate::{Denial, Holder, Reply, TourId};

#[derive(Debug)]
pub enum Event {
    /// The question that was asked with this ticket has been answered, or has timed out.
    Answered(Ticket, Reply),
    /// The home member no longer knows this mirror's subscriber, for this reason.
    Unseated(CursorId, Denial),
    /// The member with this index has given out a client id.
    Held(u32, Box<Holder>),
    /// A browser that was waiting for another member can go on.
    Toured(TourId),
    /// The link to the member with this index has come up (`None`), or has gone down for this reason.
    Reach(u32, Option<String>),
}
