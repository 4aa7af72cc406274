//! The engine's output to its caller.

use weir_config::ResourceId;

use super::consumers::Delivery;
use super::ids::{ConsumerId, Ticket};
use super::jobs::JobReport;
use super::refusal::{Abort, Refusal};

/// What the engine has to tell its caller.
#[derive(Debug)]
pub enum Event {
    /// A send is accepted, a transaction discharged, or a barrier reached.
    Done(Ticket),
    /// A send that had been waiting for room is refused.
    Refused(Ticket, Refusal),
    /// The transaction was rolled back instead of committed.
    Aborted(Ticket, Abort),
    Deliver(Delivery),
    /// The consumer has been given all that is available.
    Drained(ConsumerId),
    /// The consumer's destination or subscription is gone. Remove the consumer.
    Cancelled(ConsumerId),
    /// Another consumer has taken the consumer's exclusive subscription over. Remove the consumer.
    Displaced(ConsumerId),
    /// A read has ended, so a chunk that was not in memory may be there now.
    ChunksRead,
    /// An administrator's job has ended.
    Finished(Ticket, JobReport),
    /// A new configuration is in force.
    Configured,
    /// A threshold was armed or disarmed.
    ArmedChanged,
    Notice(Box<Notice>),
}

/// A change that people should hear of.
#[derive(Debug)]
pub struct Notice {
    /// The resource that the notice is about. `None` means the broker itself.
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
