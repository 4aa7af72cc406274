//! One replica's part in its group: openraft over the store's own log and checkpoints.
//!
//! The store's log is the Raft log, the engine's batches are its entries, and a checkpoint is its snapshot. A replica
//! draws a new id whenever its volume is empty, so a replica that has lost its disk has no vote until it has caught up.
//! The crate opens no socket and starts no thread: a [`Host`] provides those, and runs the engine.

mod context;
mod format;
mod founding;
mod host;
mod identity;
mod leadership;
mod log;
mod network;
mod rebuilding;
mod reconfiguration;
mod replica;
mod retention;
mod roster;
mod split_brain;
mod state_machine;
mod status;
mod types;

pub use format::{Identity, is_frame};
pub use founding::{FoundingError, leave_group, may_salvage, prepare};
pub use host::{Dial, Host, Settings, Socket, StoreState};
pub use rebuilding::{may_start_empty, rejoin_after_cut};
pub use replica::Replica;
pub use status::Route;
