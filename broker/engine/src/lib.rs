//! The broker without its I/O: destinations, quotas, thresholds, dispatch, transactions and timers.
//!
//! The *ledger* is a deterministic state machine over the log, and all that survives a restart. The rest of the
//! [`Engine`] decides what to propose to it, and can be rebuilt from it. The crate opens no socket, reads no clock and,
//! once recovered, touches no disk: it hands out entries to write, reads to make and snapshots to save.

mod admission;
mod annotate;
mod arriving;
mod buffer;
mod checkpoints;
mod configure;
mod consumers;
mod dispatch;
mod effects;
mod engine;
mod event;
mod exchange;
mod format;
mod ids;
mod inspect;
mod jobs;
mod journal;
mod lane;
mod ledger;
mod link_notes;
mod message;
mod publish;
mod recovery;
mod refusal;
mod report;
mod role;
mod salvage;
mod selection;
mod service_notes;
mod settlement;
mod streams;
mod subscriptions;
mod sweep;
mod thresholds;
mod timers;
mod transactions;
mod view;

pub use annotate::AnnotateError;
pub use buffer::{Cause, Read, ReadResult};
pub use consumers::{Allowance, Chunk, Consume, Resume};
pub use engine::{Engine, Place};
pub use event::{Delivery, Event, Notice};
pub use exchange::{Arrival, Choice, Handed, Landing, News, Parcel, Part, Picked, Recipient};
pub use format::{
    Account, Arrivals, Blob, BlobId, CursorId, DestinationId, Facts, Fate, History, LinkNote, Mark, StreamClaim,
    SubscribeError, Subscription, SubscriptionKey, TransactionId,
};
pub use ids::{ConsumerId, Ticket};
pub use jobs::{Job, JobAction, JobReport, Listed};
pub use ledger::REMEMBERED_IDS;
pub use message::{Message, ORIGINAL_DESTINATION, REDELIVERY_LIMIT, REDIRECT_REASON};
pub use publish::Send;
pub use recovery::set_membership;
pub use refusal::{Limit, Refusal};
pub use report::{ConsumerReport, CursorReport, TransactionReport};
pub use salvage::{Salvaged, salvage};
pub use selection::matches;
pub use settlement::Settlement;
pub use streams::{DEDUPLICATED_STREAMS_MAX, NUMBERED_STREAMS_MAX};
pub use transactions::{Abort, TRANSACTION_OPERATIONS_MAX};
