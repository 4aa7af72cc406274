//! The sessions and links of one connection: attaching them, routing frames to them, and ending them.
//!
//! What a link does once it is attached is in `producer`, `consumer` and `coordinator`.

mod attach_consumer;
mod attach_producer;
mod bridge_locks;
mod context;
mod link;
mod sessions;
mod set;
mod subscription;
mod temporaries;

pub(crate) use context::{LinkContext, LinkRegistry};
pub(crate) use set::Links;
