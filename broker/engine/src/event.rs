use bytes::Bytes;
use weir_config::ResourceId;

use crate::{Abort, ConsumerId, JobReport, Message, Refusal, Ticket};

/// What the engine has to tell its caller.
#[derive(Debug)]
pub enum Event {
    /// A send is accepted, a transaction discharged, or a barrier reached.
    Done(Ticket),
    /// A send that had been waiting.
    Refused(Ticket, Refusal),
    /// A commit that was rolled back instead.
    Aborted(Ticket, Abort),
    Deliver(Delivery),
    /// The consumer has been given all that is available.
    Drained(ConsumerId),
    /// The consumer's destination or subscription is gone. Remove the consumer.
    Cancelled(ConsumerId),
    /// Another consumer has taken the consumer's exclusive subscription over. Remove the consumer.
    Displaced(ConsumerId),
    /// A chunk that was not in memory may be now.
    ChunksRead,
    Finished(Ticket, JobReport),
    /// A new configuration is in force.
    Configured,
    /// A threshold was armed or disarmed.
    ArmedChanged,
    Notice(Box<Notice>),
}

#[derive(Debug)]
pub struct Delivery {
    pub consumer: ConsumerId,
    pub sequence: u64,
    pub message: Message,
    /// Earlier deliveries.
    pub delivery_count: u32,
    /// What earlier consumers have added to the message's annotations. See [`Delivery::added_annotations`].
    pub(crate) annotations: Option<Bytes>,
    /// The message's number in a bridge's stream.
    pub number: Option<u64>,
}

/// A change that people should hear of.
#[derive(Debug)]
pub struct Notice {
    /// `None` is the broker itself.
    pub resource: Option<ResourceId>,
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub(crate) fn notice(resource: Option<&ResourceId>, warning: bool, reason: &'static str, message: String) -> Self {
        Self::Notice(Box::new(Notice { resource: resource.cloned(), warning, reason, message }))
    }
}
