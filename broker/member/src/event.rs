//! What [`Members`](crate::Members) reports to its caller.

use weir_engine::{CursorId, Ticket};

use crate::{ClientIdHolder, Denial, RemoteBrowseId, Reply};

#[derive(Debug)]
pub enum Event {
    /// The question that was asked with this ticket has been answered, or has timed out.
    Answered(Ticket, Reply),
    /// The home member no longer knows this mirror's subscriber, for this reason.
    SubscriberDetached(CursorId, Denial),
    /// The member with this index has given out a client id.
    ClientIdHeld(u32, Box<ClientIdHolder>),
    /// A browser that was waiting for another member can go on.
    BrowseReady(RemoteBrowseId),
    /// The link to the member with this index has come up (`None`), or has gone down for this reason.
    LinkChanged(u32, Option<String>),
}
