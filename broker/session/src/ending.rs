//! How a link or a connection ended, and whether its client's application can be to blame.
//!
//! A message pays for a failed delivery with its redelivery limit, which is often zero. So nothing that the broker or
//! its platform does to a connection may count as one.

use weir_amqp::{Error, condition};
use weir_engine::Settlement;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The client ended it with no error.
    Clean,
    /// The client ended it with an error, or its process hung up.
    Lost,
    /// The client fell silent or broke the protocol, which may as well be the network's doing.
    Doubtful,
    /// The broker ended it, or was the cause.
    Expelled,
}

impl Ending {
    pub(crate) fn after(error: Option<&Error>) -> Self {
        if error.is_some() { Self::Lost } else { Self::Clean }
    }

    pub(crate) fn after_close(error: Option<&Error>) -> Self {
        // This is how a client says that its idle timeout ran out, so it was the broker or the network that stalled.
        if error.is_some_and(|error| error.condition == condition::RESOURCE_LIMIT_EXCEEDED) {
            return Self::Expelled;
        }
        Self::after(error)
    }

    /// What becomes of the messages that were received in the transactions which this ending rolls back.
    pub(crate) fn settlement_of_transactions(self) -> Settlement {
        match self {
            Self::Expelled => Settlement::Seen,
            Self::Doubtful => Settlement::Suspect,
            Self::Clean | Self::Lost => Settlement::Fail,
        }
    }
}
