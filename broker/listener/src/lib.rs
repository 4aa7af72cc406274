//! Listeners: each consumes from its own broker over AMQP, and hands every message to an HTTP endpoint as a CloudEvent.
//!
//! [`Listeners`] keeps one task for each listener, and the pool of threads that they share. A *thread* and a *session*
//! are only permits from a pool, which a delivery holds while it lasts; no delivery has a thread of the operating
//! system. The crate knows neither the engine nor the server.

mod body;
mod consumer;
mod endpoint;
mod event;
mod json;
mod receive_buffer;
mod report;
mod retries;
mod settings;
mod supervisor;
mod threads;
mod worker;

use std::pin::Pin;

pub use supervisor::Listeners;
use weir_config::ResourceId;

const IDENTITY_PREFIX: &str = "weir-listener:";

/// A listener's container id. It is made from the name and not the uid, so that a Listener that is deleted and applied
/// again finds its subscription.
pub fn identity(listener: &ResourceId) -> String {
    format!("{IDENTITY_PREFIX}{listener}")
}

pub fn is_identity(container: &str) -> bool {
    container.starts_with(IDENTITY_PREFIX)
}

/// One connection of a factory, which is given back when this is dropped.
pub type ConnectionPermit = Box<dyn Send + Sync>;

/// What listeners need of their broker, beyond connections to it.
pub trait LocalBroker: weir_client::LocalBroker {
    /// Waits, in turn with AMQP clients, for a connection of the factory with this uid.
    fn take_connection(&self, factory: String) -> Pin<Box<dyn Future<Output = ConnectionPermit> + Send + '_>>;
}
