use super::{At, Fate, LinkNote};
use crate::view::Removal;
use crate::{CursorId, DestinationId, Message};

/// What applying a command changed, for those who keep views of the ledger.
#[derive(Debug)]
pub(crate) enum Effect {
    Configured,
    LinkNoted(LinkNote),
    Annotated {
        cursor: CursorId,
        bytes: u64,
    },
    DestinationAdded(DestinationId),
    DestinationDropped {
        id: DestinationId,
        messages: u64,
    },
    CursorAdded(At),
    CursorClosing(At),
    CursorDropped(CursorId),
    Stored {
        destination: DestinationId,
        sequence: u64,
        message: Message,
    },
    /// The cursor gained the message, or something that held it back has changed.
    Changed {
        at: At,
        sequence: u64,
    },
    Left {
        cursor: CursorId,
        sequence: u64,
    },
    /// These two stand for `Changed` and `Left` at every cursor, of which a topic can have thousands.
    Revealed {
        destination: DestinationId,
        sequence: u64,
    },
    LeftAll {
        destination: DestinationId,
        sequence: u64,
    },
    /// A message left for a reason that whoever proposed the command could not know.
    Dropped {
        destination: DestinationId,
        reason: Removal,
    },
    /// No cursor holds the message any more, or none took it.
    Freed {
        destination: DestinationId,
        sequence: u64,
        size: u64,
    },
    Returned {
        at: At,
        sequence: u64,
    },
    Exposed(CursorId),
    Concealed(CursorId),
    Rested(At),
    /// The message is reserved for another member.
    Handed {
        at: At,
        sequence: u64,
    },
    /// A number has come from another member.
    Received,
    Decided {
        source: u128,
        number: u64,
        fate: Fate,
    },
}
