//! One replica's part in its group: openraft over the store's own log and checkpoints.
//!
//! The store's log is the Raft log, the engine's batches are its entries, and a checkpoint is its snapshot. A replica's
//! id is drawn anew whenever its volume is empty, so one that has lost its disk is a stranger until it has caught up.
//! The crate opens no socket and starts no thread: a [`Host`] lends it those, and runs the engine.

mod context;
mod format;
mod founding;
mod host;
mod identity;
mod keeper;
mod log;
mod machine;
mod network;
mod rebuilding;
mod reign;
mod replica;
mod retention;
mod rivals;
mod roster;
mod status;
mod types;

pub use format::{Identity, is_frame};
pub use founding::{FoundingError, leave_group, may_salvage, prepare};
pub use host::{Dial, Host, Settings, Socket, StoreState};
pub use rebuilding::{may_start_empty, rejoin_after_cut};
pub use replica::Replica;
pub use status::Route;
