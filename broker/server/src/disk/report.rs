//! What the disk's threads tell the core.

use std::sync::Arc;

use tokio::sync::oneshot;
use weir_engine::ReadResult;
use weir_store::{CheckpointOutcome, Coverage, Entry, Manifest, StoreError, VolumeSpace};

use crate::system::exit_store_failed;

pub(crate) enum DiskReport {
    /// The entries come back so that their buffers can be used again.
    Written {
        last_index: u64,
        entries: Vec<(Entry, bool)>,
    },
    Read(ReadResult),
    /// `outcome` is `None` if the disk had no room for the checkpoint.
    CheckpointOutcome {
        covers: Coverage,
        outcome: Option<CheckpointOutcome>,
        room: VolumeSpace,
    },
    /// The leader's checkpoint has replaced the store. The sender is to be answered once the engine has loaded it.
    Installed(Box<Manifest>, oneshot::Sender<()>),
    VolumeSpace(VolumeSpace),
    /// The scrub has found a damaged file.
    Damaged(StoreError),
}

pub(crate) type Reporter = Arc<dyn Fn(DiskReport) + Send + Sync>;

/// An error of the store is not reported. It ends the process, because the log can no longer be trusted.
pub(super) fn or_exit(result: Result<(), StoreError>) {
    if let Err(error) = result {
        exit_store_failed(&error.to_string());
    }
}
