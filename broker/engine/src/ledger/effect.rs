//! What applying a command changed. The cache and the leader's parts keep in step with the ledger by these.

use weir_store::Sequences;

use crate::format::{CursorId, CursorRef, DestinationId, Fate, LinkNote, Message};

#[derive(Debug)]
pub(crate) enum Effect {
    Configured,
    LinkNoted(LinkNote),
    /// An `Annotate` command has been applied, whose annotations cost this many bytes.
    Annotated {
        cursor: CursorId,
        bytes: u64,
    },
    DestinationAdded(DestinationId),
    /// A `MakeOnDemand` command has been applied, whether or not it could make the destination.
    DemandAnswered(DestinationId),
    /// The destination has got its first deduplication id, or has some left after forgetting.
    HasIds(DestinationId),
    DestinationDropped {
        id: DestinationId,
        messages: u64,
    },
    CursorAdded(CursorRef),
    CursorClosing(CursorRef),
    CursorDropped(CursorId),
    Stored {
        destination: DestinationId,
        sequence: u64,
        message: Message,
    },
    /// The message has another delivery count than when selectors last saw it.
    Recounted {
        cursor: CursorId,
        sequence: u64,
    },
    /// The cursor gained the message, or something that held the message back has changed.
    Changed {
        at: CursorRef,
        sequence: u64,
    },
    /// The cursor no longer has the message.
    Left {
        cursor: CursorId,
        sequence: u64,
    },
    /// This stands for `Changed` at every cursor of the destination, of which a topic can have thousands.
    ChangedEverywhere {
        destination: DestinationId,
        sequence: u64,
    },
    /// This stands for `Left` at every cursor of the destination.
    LeftEverywhere {
        destination: DestinationId,
        sequence: u64,
    },
    /// A message left for a reason that whoever proposed the command could not know, so it has not been counted yet.
    Dropped {
        destination: DestinationId,
        reason: Removal,
    },
    /// No cursor has the message any more, or none took it.
    Freed {
        destination: DestinationId,
        sequence: u64,
        size: u64,
    },
    /// A `Return` or a `Revive` command has been applied.
    Returned {
        at: CursorRef,
        sequence: u64,
    },
    /// A message has been added to the copy.
    Copied {
        destination: DestinationId,
        sequence: u64,
        message: Message,
    },
    /// The copy has begun, become whole or been dropped.
    CopyChanged,
    /// The copy has replaced the ledger.
    Promoted,
    /// Whether clients are served may have changed.
    RoleChanged,
    Exposed(CursorId, Sequences),
    Concealed(CursorId),
    /// What a bridge had in doubt has been resolved.
    Resolved(CursorId),
    /// A message that was reserved for another member is this member's again.
    Reclaimed(CursorId),
    /// The time at which the cursor's next redelivery delay ends may have changed.
    RetriesChanged(CursorRef),
    /// The message is reserved for another member.
    Reserved {
        at: CursorRef,
        sequence: u64,
    },
    /// A number has come from another member.
    Received,
    /// The fate of a message that another member sent is now known.
    Decided {
        source: u128,
        number: u64,
        fate: Fate,
    },
}

/// Why a message left a queue or a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Removal {
    Consumed,
    Expired,
    Discarded,
    Redirected,
    Deleted,
    Moved,
    Unsubscribed,
    NoSubscriber,
    RolledBack,
    /// The message went to another member.
    Forwarded,
    /// The message was a borrowed copy, and went back to the home member.
    GivenBack,
    /// The message repeated a deduplication id.
    Duplicate,
    /// No subscription of its topic wanted the message, but copies of it went elsewhere.
    Copied,
}

impl Removal {
    /// The metric labels, in the order of the variants.
    pub(crate) const NAMES: [&str; 13] = [
        "consumed",
        "expired",
        "discarded",
        "redirected",
        "deleted",
        "moved",
        "unsubscribed",
        "no_subscriber",
        "rolled_back",
        "forwarded",
        "given_back",
        "duplicate",
        "copied",
    ];

    /// Whether a message that was accepted has reached nobody, and is nowhere else.
    pub(crate) fn is_loss(self) -> bool {
        matches!(self, Self::Expired | Self::Discarded | Self::Deleted | Self::Unsubscribed | Self::NoSubscriber)
    }
}
