//! Talking to the other replicas.

mod checkpoint;
mod client;
mod connect;
mod frames;
mod pipeline;
mod serve;

pub(crate) use client::Network;
pub(crate) use connect::probe_peers;
pub(crate) use serve::answer;
