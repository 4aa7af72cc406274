//! What a replica needs from the process that it runs in.

use std::io;

use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::Instant;
use weir_store::{Coverage, Import, Logged};

#[derive(Clone, Debug)]
pub struct Settings {
    pub ordinal: u8,
    /// The address of every replica, this one too, by ordinal.
    pub peers: Vec<String>,
    /// How many of the first peers should vote. The leader's number counts.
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
    /// A private, authenticated connection, whose other end is given to [`Replica::answer`](crate::Replica::answer).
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

    /// Applies committed entries, and ends when the engine can take more. The first of another term ends its lead.
    fn apply(&self, entries: Vec<Logged>) -> BoxFuture<'_, io::Result<()>>;

    /// Makes a complete import the store's checkpoint and the engine's state.
    fn install(&self, import: Import) -> BoxFuture<'_, io::Result<()>>;

    /// Lets the engine lead, and ends when it serves. It sends each entry's payload to `proposals`, and drops that when
    /// it no longer leads. It must decline if it has applied an entry of a later term.
    fn lead(&self, term: u64, proposals: mpsc::UnboundedSender<Bytes>) -> BoxFuture<'_, io::Result<()>>;

    /// No other replica can lead before this time. After it, the engine's deliveries must wait for the next call.
    fn renew_lease(&self, until: Instant);

    fn follow(&self);

    /// The store has been marked, for this reason, and the process must start again to act on that.
    fn start_again(&self, cause: &str);

    /// The replica cannot go on.
    fn fail(&self, cause: &str);
}
