//! Producers: the links on which a client sends messages to the broker.

mod compose;
mod credit;
mod directives;
mod link;
mod ordering;
mod pacer;
mod partial;
mod replay;
mod set;

pub(crate) use link::Producer;
pub(crate) use ordering::Ordering;
pub(crate) use partial::PartialBytes;
pub(crate) use replay::Replay;
pub(crate) use set::Producers;
