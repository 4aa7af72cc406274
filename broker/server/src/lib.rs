//! The running broker: its threads, sockets and ports.
//!
//! One thread, the *core*, owns every AMQP socket and the `weir_session::Frontend`, which holds the engine and the
//! connections, so no message crosses a lock. Three more do what blocks
//! on the disk, and one runs HTTP, bridges and listeners, which reach the core through a [`Handle`].
//! A replica has two more, for Raft and for carrying clients to the leader. The crate knows nothing of Kubernetes.

mod broker;
pub mod content;
mod core;
mod disk;
mod format;
mod handle;
mod http;
#[cfg(feature = "fuzzing")]
pub mod parsers;
mod replica;
mod salvage;
mod security;
mod services;
mod upgrade;

pub use broker::{Addresses, Broker, Control, EXIT_STORE_FAILED, Options, Replication, StartError};
pub use handle::{Handle, Stopped};
