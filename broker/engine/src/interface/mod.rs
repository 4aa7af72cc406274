//! The plain values that callers give to the engine and get back from it. None of them holds any state.

mod branches;
mod consumers;
mod destination;
mod event;
mod ids;
mod jobs;
mod members;
mod refusal;
mod reports;
mod send;
mod site;

pub use self::branches::{
    Association, BRANCH_SESSIONS_MAX, BRANCHES_MAX, BranchEnd, BranchReport, BranchStart, Handover, Marker,
};
pub use self::consumers::{Allowance, AnnotateError, Chunk, ConsumerOptions, Delivery, Resume, Settlement};
pub(crate) use self::consumers::{BROKER_ANNOTATION_BYTES_MAX, MESSAGE_ANNOTATION_BYTES_MAX};
pub use self::destination::DestinationInfo;
pub use self::event::{Event, Notice};
pub use self::ids::{ConsumerId, Ticket};
pub use self::jobs::{Job, JobAction, JobReport, Listed};
pub use self::members::{
    Arrival, ArrivalTarget, Choice, CursorRole, Departure, Departures, ForwardingUpdates, Recipient, Reservation,
};
pub use self::refusal::{Abort, Limit, Refusal, TRANSACTION_OPERATIONS_MAX};
pub use self::reports::{ConsumerReport, CursorReport, ExclusiveReport, TransactionReport};
pub use self::send::Send;
pub use self::site::{CopyError, CopyReport};
