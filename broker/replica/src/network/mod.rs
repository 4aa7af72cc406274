//! Talking to the other replicas.

mod answer;
mod call;
mod checkpoint;
mod frames;
mod link;
mod pipe;

pub(crate) use answer::answer;
pub(crate) use call::survey;
pub(crate) use link::Network;
