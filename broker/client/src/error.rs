use std::io;

use weir_amqp::connection::LinkId;

/// Why a client, or one of its links, cannot go on. No variant holds a credential.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Trying again cannot help until the configuration changes.
    #[error("{0}")]
    Settings(String),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("TLS failed: {0}")]
    Tls(io::Error),
    #[error("{0}")]
    Login(String),
    #[error("it did not answer {0}")]
    Silent(&'static str),
    #[error("it broke the protocol: {0}")]
    Protocol(weir_amqp::Error),
    #[error("it failed a transaction: {0}")]
    Transaction(weir_amqp::Error),
    #[error("it took back messages that were not acknowledged in time")]
    Withdrawn,
    #[error("it closed the connection{}", because(.0))]
    Closed(Option<weir_amqp::Error>),
    #[error("it ended the session{}", because(.0))]
    Ended(Option<weir_amqp::Error>),
    #[error("it closed the link{}", because(.1))]
    Detached(LinkId, Option<weir_amqp::Error>),
}

impl Error {
    /// The error condition that the peer gave.
    pub fn condition(&self) -> Option<&str> {
        match self {
            Self::Closed(error) | Self::Ended(error) | Self::Detached(_, error) => Some(&error.as_ref()?.condition),
            _ => None,
        }
    }
}

fn because(error: &Option<weir_amqp::Error>) -> String {
    error.as_ref().map(|error| format!(": {error}")).unwrap_or_default()
}
