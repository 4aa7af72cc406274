//! Consumers: the links on which a client receives messages, whether from a queue, from a subscription or by browsing.

mod link;
mod outbound;
mod outcomes;
mod registry;
mod reply_kind;
mod set;
mod stale;

pub(crate) use link::{Consumer, LinkOptions};
pub(crate) use outcomes::Disposition;
pub(crate) use registry::ConsumerRegistry;
pub(crate) use set::Consumers;
