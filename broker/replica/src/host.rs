//! What a replica needs from the process that it runs in.

use std::io;

use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::Instant;
use weir_store::{Coverage, Import, LoggedEntry};

#[derive(Clone, Debug)]
pub struct Settings {
    pub ordinal: u8,
    /// The address of every replica, this one too, by ordinal.
    pub peers: Vec<String>,
    /// How many of the first peers should vote. Only the leader's value has any effect.
    pub replicas: u8,
}

impl Settings {
    pub(crate) fn others(&self) -> impl Iterator<Item = u8> + use<> {
        let own = self.ordinal;
        (0..self.peers.len() as u8).filter(move |ordinal| *ordinal != own)
    }
}

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub trait Dial: Send + Sync + 'static {
    /// Opens an encrypted, authenticated connection. The other replica passes its end to
    /// [`Replica::answer`](crate::Replica::answer).
    fn dial(&self, ordinal: u8) -> BoxFuture<'_, io::Result<Box<dyn Socket>>>;
}

#[derive(Clone, Debug, Default)]
pub struct StoreState {
    /// What the last checkpoint covers.
    pub checkpoint: Coverage,
    pub short_of_space: bool,
    /// A file that has been found damaged.
    pub damaged: Option<String>,
}

/// The calls that reach the engine must reach it in the order in which they are made.
pub trait Host: Dial {
    /// Runs work that blocks on the disk.
    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>);

    fn store(&self) -> StoreState;

    /// Applies committed entries, and completes when the engine can take more. An engine that leads stops leading at
    /// the first entry of another term.
    fn apply(&self, entries: Vec<LoggedEntry>) -> BoxFuture<'_, io::Result<()>>;

    /// Makes a complete import the store's checkpoint and the engine's state.
    fn install(&self, import: Import) -> BoxFuture<'_, io::Result<()>>;

    /// Makes the engine lead, and completes when it serves clients. The engine sends each entry's payload to
    /// `proposals`, and drops the sender when it stops leading. It must decline if it has applied an entry of a later
    /// term.
    fn lead(&self, term: u64, proposals: mpsc::UnboundedSender<Bytes>) -> BoxFuture<'_, io::Result<()>>;

    /// No other replica can lead before `until`. After that time the engine must hold back deliveries until the next
    /// call.
    fn renew_lease(&self, until: Instant);

    /// Makes the engine stop leading.
    fn follow(&self);

    /// The store has been marked because of `cause`, and the process must restart to act on the mark.
    fn start_again(&self, cause: &str);

    /// The replica cannot go on.
    fn fail(&self, cause: &str);
}
