//! An AMQP 1.0 client on tokio: sockets, TLS and SASL around [`weir_amqp`]'s connection. It has an HTTP client too.
//!
//! Bridges and listeners are clients of their own broker too, and know it only as a [`LocalBroker`]. The crate knows
//! nothing of what they do with messages.

mod client;
mod dial;
mod error;
pub mod http;
mod links;
mod liveness;
mod login;
pub mod notes;
mod receiver;
mod scram;
mod task_chain;
mod warnings;

use std::io;
use std::pin::Pin;
use std::time::Duration;

pub use client::{Client, Incoming, Transfer};
pub use dial::{Dialer, Socket};
pub use error::Error;
pub use receiver::{ReceiverOptions, head_length};
pub use task_chain::TaskChain;
use tokio::net::UnixStream;
use tokio::time::Instant;
pub use warnings::WarningThrottle;
use weir_config::ResourceId;

/// The broker that a bridge or a listener runs in.
pub trait LocalBroker: Send + Sync + 'static {
    /// The id of the broker's store, which tells this broker from any other.
    fn store_id(&self) -> &str;

    /// A connection that may use every destination that the resource's namespace reaches.
    fn connect(&self, resource: &ResourceId) -> io::Result<UnixStream>;

    /// Gives a log line and an Event.
    fn notify(&self, resource: &ResourceId, warning: bool, reason: &'static str, message: String);

    /// One of the [`notes`], which outlive a restart.
    fn read_note(&self, key: String) -> Pin<Box<dyn Future<Output = Option<Vec<u8>>> + Send + '_>>;

    /// Stores a note, or with `None` removes it. Returns whether that is on the disk.
    fn write_note(&self, key: String, value: Option<Vec<u8>>) -> Pin<Box<dyn Future<Output = bool> + Send + '_>>;
}

/// The time at which a wait ends. A configured wait may be too long to add to the clock, so it is cut to a year.
pub fn after(wait: Duration) -> Instant {
    Instant::now() + wait.min(Duration::from_secs(365 * 86_400))
}
