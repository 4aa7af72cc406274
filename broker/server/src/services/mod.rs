//! Bridges and listeners: the broker's own clients.

use tokio::sync::oneshot;
use weir_config::status::Status;

use crate::Handle;

/// What the services last said about themselves.
#[derive(Clone, Default)]
pub(crate) struct Reports {}

impl Reports {
    pub(crate) fn complete(&self, _status: &mut Status) {}
}

/// Runs what the configuration asks for until `stopping` ends.
pub(crate) async fn run(_handle: Handle, stopping: oneshot::Receiver<()>) {
    _ = stopping.await;
}
