//! A producer's request to store a message.

use std::sync::Arc;

use super::ids::Ticket;
use crate::format::{DestinationId, LinkNote, Message, StreamMark, TransactionId};

#[derive(Debug)]
pub struct Send {
    pub ticket: Ticket,
    pub destination: DestinationId,
    pub message: Message,
    pub transaction: Option<TransactionId>,
    /// How long the send may wait for room.
    pub timeout_ms: u64,
    /// The sender's container id. Subscriptions that leave out their own container's messages compare against it.
    pub container: Option<Arc<str>>,
    /// A bridge's stream and the message's mark in it. They are logged with the message, so that repeats can be found.
    pub stream: Option<(u128, StreamMark)>,
    /// This is logged with the message, so that its link can tell afterwards whether the message was stored.
    pub note: Option<LinkNote>,
}
