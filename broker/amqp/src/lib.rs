//! AMQP 1.0 for both ends of a connection: the type codec, frames, message sections, and the connection, session and
//! link state machines.
//!
//! The crate does no I/O, reads no clock and knows nothing of queues. Decoding borrows from the input, never recurses
//! further than [`codec::DEPTH_MAX`], and allocates nothing that a length on the wire alone asks for.

pub mod codec;
pub mod connection;
mod error;
pub mod frame;
pub mod message;

pub use error::{Error, condition};
