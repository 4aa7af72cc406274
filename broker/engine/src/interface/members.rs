//! What the members' logic in `weir-member` and the engine exchange.
//!
//! The *home* member keeps every subscription and every unit of order, and every other member is *away*. On a member
//! that is away, a topic has an *outbox* for what is published there and a *mirror* for each subscriber there. A queue's
//! ordered messages only wait to go home, as all of a whole queue's do. Replies to another member's temporary destinations wait in a hidden queue.

use std::sync::Arc;

use weir_config::Destination;

use super::ids::ConsumerId;
use crate::format::{BlobId, CursorId, DestinationId, Fate, History, Message};

/// What a cursor is for.
pub enum CursorRole {
    Queue(Arc<Destination>),
    /// It holds what was published to this topic here, until that has gone home.
    Outbox(Arc<Destination>),
    /// It holds replies for the temporary destinations of the member with this index.
    Replies(u32),
    /// It holds copies for one subscriber of a subscription that is at home.
    Mirror,
    Subscription,
    /// Its destination is temporary, or out of service.
    Other,
}

/// What has happened in the engine since the members' logic last asked.
#[derive(Default)]
pub struct ForwardingUpdates {
    /// Cursors whose messages or consumers may have changed.
    pub changed_cursors: Vec<CursorId>,
    /// A sender's store, its number for a message, and what became of that message here. It may not be on the disk yet.
    pub decided: Vec<(u128, u64, Fate)>,
    /// A sender's store, its number for an ordered copy, and whether an open transaction has acknowledged the copy.
    pub acknowledged: Vec<(u128, u64, bool)>,
    /// A sender's store, its number for a copy, and all the annotations that consumers here have added to the copy.
    pub annotated: Vec<(u128, u64, Vec<u8>)>,
    /// A number from another member has been logged.
    pub received: bool,
}

/// A message that another member has sent.
pub struct Arrival {
    /// The id of the sender's store.
    pub source: u128,
    pub number: u64,
    pub message: Message,
    /// The message's large body, as it has been stored here.
    pub blob: Option<BlobId>,
    pub history: History,
    /// The cursor that holds the message on the sender.
    pub origin: CursorId,
}

/// Where an arriving message goes.
#[derive(Clone, Copy, Debug)]
pub enum ArrivalTarget {
    /// It moves into this destination for good, within the destination's limits.
    Destination(DestinationId),
    /// It is a copy for a consumer of this queue or mirror. Limits do not apply, since the lender counts it.
    Borrowed(CursorId),
}

/// Which of a cursor's messages may go to another member.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    /// Every message, in any state, in the order of arrival.
    All,
    /// Like `All`, but only messages in a unit of order.
    Ordered,
    /// Like `All`, but only messages in no unit of order.
    Unordered,
    /// The messages that a consumer could have now.
    Ready,
    /// Ready messages before a sequence and in no unit of order, if the watcher selects them and no consumer here does.
    Unwanted(Option<ConsumerId>, u64),
    /// Ready messages that have their turn in a unit of order, if the watcher selects them and no consumer here does.
    Turns(Option<ConsumerId>),
    /// The ready messages of a whole queue that the watcher selects, unless the queue is exclusive to another consumer.
    Lendable(ConsumerId),
}

/// The member that messages are chosen for.
#[derive(Clone, Copy, Debug)]
pub struct Recipient {
    pub member: u32,
    pub store: u128,
    pub last_number: u64,
    /// Stands for the member's consumers where a unit of order is lent to a transaction. No consumer here has this number.
    pub borrower: u64,
    /// The most messages to take.
    pub count: usize,
    /// No more messages are taken once they add up to this.
    pub bytes: u64,
}

/// A message that is reserved for another member. It may be sent once all that has been proposed is on the disk.
pub struct Departure {
    pub sequence: u64,
    pub message: Message,
    pub history: History,
}

#[derive(Default)]
pub struct Departures {
    /// The messages, which are numbered from one past the recipient's `last_number`.
    pub messages: Vec<Departure>,
    /// How many messages were passed over, which tells what the choice cost.
    pub skipped: usize,
}

/// Names a message that is reserved for another member, and the number under which it was sent.
#[derive(Clone, Copy, Debug)]
pub struct Reservation {
    pub cursor: CursorId,
    pub sequence: u64,
    pub store: u128,
    pub number: u64,
}
