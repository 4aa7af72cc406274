use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weir_config::DestinationKind;
use weir_store::Sequences;

use super::{Assignment, Fate, Step, Subscription};
use crate::view::Removal;
use crate::{BlobId, CursorId, DestinationId, Message, TransactionId};

/// One step of the ledger. An entry of the log holds several, which take effect together or not at all.
///
/// This is a disk format: variants are numbered by position, so add new ones last and change none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// The broker started, so all that lived only as long as a connection ends.
    Restart,
    /// New destinations take ids from `first_id` on.
    Configure {
        json: Bytes,
        digest: String,
        destroy: Vec<String>,
        first_id: u64,
    },
    CreateTemporary {
        id: DestinationId,
        kind: DestinationKind,
        address: String,
        namespace: String,
    },
    Destroy {
        id: DestinationId,
    },
    /// Makes the subscription, or changes it and keeps its messages.
    Subscribe {
        at: At,
        subscription: Box<Subscription>,
    },
    /// The subscription takes no more messages, and goes once it has been emptied.
    Unsubscribe {
        at: At,
    },
    Publish {
        destination: DestinationId,
        sequence: u64,
        message: Message,
        /// It stays hidden until this commits.
        transaction: Option<TransactionId>,
        /// For a queue: as if followed by `Expose`.
        exposed: bool,
        /// For a topic: who gets it, and whether exposed.
        subscriptions: Vec<(CursorId, bool)>,
    },
    Remove {
        at: At,
        sequence: u64,
        size: u64,
    },
    /// A consumer may see these from now on, so after a crash they count as redelivered.
    Expose {
        at: At,
        sequences: Sequences,
    },
    /// No consumer holds any message but these.
    Conceal {
        at: At,
        except: Sequences,
    },
    Return {
        at: At,
        sequence: u64,
        how: Return,
    },
    /// Redelivery delays up to this time are over.
    Rested {
        at: At,
        until_ms: u64,
    },
    /// These messages' delivery times have come.
    Due {
        destination: DestinationId,
        sequences: Sequences,
    },
    /// The message is as new again: no failures, delay, hold or assignment.
    Revive {
        at: At,
        sequence: u64,
    },
    Commit {
        transaction: TransactionId,
    },
    Rollback {
        transaction: TransactionId,
    },
    Chunk {
        blob: BlobId,
        sequence: u64,
        chunk: Message,
    },
    /// The blob's message was never published.
    Abandon {
        blob: BlobId,
    },
    /// A bridge is about to send the message under this number, and it is in doubt until that is resolved.
    Assign {
        at: At,
        sequence: u64,
        assignment: Assignment,
    },
    /// The bridge's target has everything up to `arrived`, and nothing later.
    Resolve {
        at: At,
        bridge: u128,
        target: u128,
        arrived: u64,
    },
    /// The message published just before came in a bridge's stream.
    Arrive {
        destination: DestinationId,
        stream: u128,
        mark: Mark,
    },
    /// Between members.
    Exchange(Box<Step>),
    /// Which thresholds of a destination, or of the broker, are armed. Between low and high, nothing else can tell.
    Arm {
        destination: Option<DestinationId>,
        messages: bool,
        bytes: bool,
    },
}

/// How a bridge tells its messages apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mark {
    Number(u64),
    Id(u128),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct At {
    pub destination: DestinationId,
    pub cursor: CursorId,
}

/// How a message came back from a consumer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Return {
    /// It counts as redelivered, but not toward its limit.
    Seen,
    Failed {
        retry_at_ms: Option<u64>,
    },
    Exhausted,
    Rejected,
}

/// What applying a command changed, for those who keep views of the ledger.
#[derive(Debug)]
pub(crate) enum Effect {
    Configured,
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
