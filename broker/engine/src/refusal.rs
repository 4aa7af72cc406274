use crate::Abort;

/// A limit that can refuse a send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    MessageSize,
    Bytes,
    Messages,
    QuotaBytes,
    QuotaMessages,
    BrokerBytes,
    BrokerMessages,
    MessageBuffer,
    Disk,
    /// The sections that a message's size leaves out.
    Sections,
}

impl Limit {
    /// Its name for clients, which is its field's where it has one.
    pub fn name(self) -> &'static str {
        match self {
            Self::MessageSize => "maximumMessageSize",
            Self::Bytes => "bytes.maximum",
            Self::Messages => "messages.maximum",
            Self::QuotaBytes => "quota.bytesMaximum",
            Self::QuotaMessages => "quota.messagesMaximum",
            Self::BrokerBytes => "broker.bytes.maximum",
            Self::BrokerMessages => "broker.messages.maximum",
            Self::MessageBuffer => "messageBuffer",
            Self::Disk => "disk",
            Self::Sections => "sections",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// `retryable` says that the same message can be taken later with no change of configuration but an opened gate.
    #[error("{description}")]
    Limit { limit: Limit, retryable: bool, description: String },
    #[error("sends to {0:?} are paused")]
    Paused(String),
    #[error("the destination no longer exists")]
    Missing,
    #[error("{0}")]
    Aborted(Abort),
}

impl Refusal {
    pub fn too_large(address: &str, size: u64, maximum: u64) -> Self {
        let description =
            format!("a message of {size} bytes is over maximumMessageSize of {address:?}, which is {maximum}");
        Self::Limit { limit: Limit::MessageSize, retryable: false, description }
    }

    /// The label under which it is counted.
    pub(crate) fn reason(&self) -> &'static str {
        match self {
            Self::Limit { limit, .. } => match limit {
                Limit::MessageSize | Limit::Sections => "size",
                Limit::Bytes | Limit::Messages => "maximum",
                Limit::QuotaBytes | Limit::QuotaMessages => "quota",
                Limit::BrokerBytes | Limit::BrokerMessages => "broker_maximum",
                Limit::MessageBuffer => "buffer",
                Limit::Disk => "disk",
            },
            Self::Paused(_) => "paused",
            Self::Missing => "missing",
            Self::Aborted(_) => "transaction",
        }
    }
}
