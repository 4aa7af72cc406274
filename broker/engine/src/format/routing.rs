//! What the log holds of a send that goes to several destinations or may be a repeat.

use serde::{Deserialize, Serialize};

use super::ids::{CursorId, DestinationId, TransactionId};
use super::message::Message;
use super::values::Staged;

/// A message and its copies, which are stored together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Batch {
    /// The messages stay hidden until this transaction commits.
    pub transaction: Option<TransactionId>,
    /// Each different form of the message, with the places that get it. So the log has a body once for all copies.
    pub forms: Vec<(Message, Vec<Placement>)>,
    /// These are checked at `at_ms`, or in a transaction when that commits.
    pub guards: Vec<Guard>,
    pub at_ms: u64,
}

/// One destination's share of a batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Placement {
    pub destination: DestinationId,
    pub sequence: u64,
    /// For a queue, this has the effect of an `Expose` command for the message.
    pub exposed: bool,
    /// For a topic, these are the subscriptions that get the message, each with whether it is exposed there.
    pub subscriptions: Vec<(CursorId, bool)>,
}

/// The start of a SHA-256 digest. Among a million ids, two collide with a chance below 1 in 10^17.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct DeduplicationId(pub [u8; 12]);

/// Drops a message if its destination has had the same id within its window, and otherwise has the id remembered there.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Guard {
    pub destination: DestinationId,
    pub id: DeduplicationId,
    /// The message was sent to this destination, so its copies are dropped with it.
    pub covers_copies: bool,
}

/// The guards of a batch that a transaction has sent, and the messages that they may drop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Guarded {
    pub guards: Vec<Guard>,
    pub messages: Vec<Staged>,
}
