//! How the copy of a backup or of a primary stands.

use crate::format::{CopyPurpose, CopySource};

#[derive(Clone, Debug)]
pub struct CopyReport {
    pub purpose: CopyPurpose,
    /// The source of the latest messages.
    pub source: Option<CopySource>,
    /// Once the copy is whole: the time at which the source had nothing more.
    pub as_of_ms: Option<u64>,
    pub messages: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CopyError {
    /// Try again shortly.
    #[error("the broker is busy")]
    Busy,
    #[error("this broker's disk is full")]
    DiskFull,
    #[error("the source lacks some of its own messages, and needs a salvage")]
    Incomplete,
    #[error("this broker has {0} messages of its own, which would be lost")]
    HasOwnMessages(u64),
}
