//! Talking to the other replicas.

mod answer;
mod call;
mod checkpoint;
mod link;
mod pipe;
mod wire;

pub(crate) use answer::answer;
pub(crate) use call::survey;
pub(crate) use link::Network;
pub(crate) use wire::Introduction;
