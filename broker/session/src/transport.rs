//! What the caller reports about a connection's socket.

use std::net::SocketAddr;

use crate::security::Principal;

/// Where a new connection comes from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// `None` for a connection from inside the broker's own process.
    pub address: Option<SocketAddr>,
    pub is_tls: bool,
    /// Given for a connection that the broker has made itself, which needs no password.
    pub principal: Option<Principal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadOutcome {
    /// This many bytes were put at the start of the input buffer. It may be zero.
    Bytes(usize),
    /// The client has hung up, or the socket has failed.
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteOutcome {
    Written {
        bytes: usize,
        /// The socket would take more without blocking.
        is_writable: bool,
        /// About how much the layers between the caller and the socket, such as TLS, still hold.
        held_bytes: usize,
    },
    /// The caller should go on reading, because the client's last outcomes may still be in the socket.
    Failed,
}
