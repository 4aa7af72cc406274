//! What [`Members`](crate::Members) reports to its caller.

use weir_engine::{BranchAnswer, BranchRequest, CursorId, Ticket};

use crate::{Asker, ClientIdHolder, Denial, RemoteBrowseId, Reply};

#[derive(Debug)]
pub enum Event {
    /// The question that was asked with this ticket has been answered, or has timed out.
    Answered(Ticket, Reply),
    /// What all members together say of the XA branch that was asked about with this ticket.
    BranchAnswered(Ticket, BranchAnswer),
    /// Another member asks about an XA branch, for the user with this login or else for an anonymous client.
    BranchAsked(Asker, Option<String>, BranchRequest),
    /// The home member no longer knows this mirror's subscriber, for this reason.
    SubscriberDetached(CursorId, Denial),
    /// The member with this index has given out a client id.
    ClientIdHeld(u32, Box<ClientIdHolder>),
    /// A browser that was waiting for another member can go on.
    BrowseReady(RemoteBrowseId),
    /// The link to the member with this index has come up (`None`), or has gone down for this reason.
    LinkChanged(u32, Option<String>),
}
