//! The broker's side of AMQP: logins, connections, producers, consumers and transactions, over the engine.
//!
//! The crate opens no socket, starts no thread and reads no clock. Its caller gives a [`Frontend`] the time and the
//! bytes that clients have sent, and takes from it the bytes to send back. So the server, the tests and the simulation
//! all run the same code.

mod frontend;
mod ids;
mod peer;
#[cfg(any(test, feature = "rig"))]
pub mod rig;
pub mod security;
#[cfg(test)]
mod tests;
mod transport;

pub use frontend::{Denied, Event, Frontend, PoolWaiter};
pub use ids::ConnectionId;
pub use transport::{Origin, ReadOutcome, WriteOutcome};
