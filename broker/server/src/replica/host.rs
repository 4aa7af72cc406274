//! What `weir-replica` needs from the broker that it runs in: the core, the store and connections to other replicas.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use weir_replica::{Dial, Socket, StoreState};
use weir_store::{Import, LoggedEntry};

use super::port::Dialer;
use crate::Stopped;
use crate::core::{Core, Mailbox, ReplicaState};
use crate::system::exit_store_failed;

pub(super) struct Host {
    pub core: Mailbox,
    pub dialer: Arc<Dialer>,
    pub shared: Arc<Mutex<ReplicaState>>,
}

impl Host {
    fn ask(&self, work: impl FnOnce(&mut Core, oneshot::Sender<()>) + Send + 'static) -> BoxFuture<'_, io::Result<()>> {
        let (reply, answer) = oneshot::channel();
        self.core.tell(|core| work(core, reply));
        Box::pin(async { answer.await.map_err(|_| io::Error::other(Stopped)) })
    }
}

impl Dial for Host {
    fn dial(&self, ordinal: u8) -> BoxFuture<'_, io::Result<Box<dyn Socket>>> {
        self.dialer.dial(ordinal)
    }
}

impl weir_replica::Host for Host {
    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(work);
    }

    fn store(&self) -> StoreState {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner).store.clone()
    }

    fn apply(&self, entries: Vec<LoggedEntry>) -> BoxFuture<'_, io::Result<()>> {
        self.ask(move |core, ready| core.apply(&entries, ready))
    }

    fn install(&self, import: Import) -> BoxFuture<'_, io::Result<()>> {
        self.ask(|core, done| core.install(import, done))
    }

    fn lead(&self, term: u64, proposals: mpsc::UnboundedSender<Bytes>) -> BoxFuture<'_, io::Result<()>> {
        self.ask(move |core, serving| core.lead(term, proposals, serving))
    }

    fn renew_lease(&self, until: tokio::time::Instant) {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner).lease = Some(until.into_std());
    }

    fn follow(&self) {
        self.core.tell(Core::follow);
    }

    /// Replaces the process with a new one, so that rebuilding the store need not wait for Kubernetes to restart it.
    fn start_again(&self, cause: &str) {
        tracing::warn!("this replica starts again: {cause}");
        let again =
            std::env::current_exe().map(|program| Command::new(program).args(std::env::args_os().skip(1)).exec());
        exit_store_failed(&format!("cannot start again: {}", again.unwrap_or_else(|error| error)))
    }

    fn fail(&self, cause: &str) {
        exit_store_failed(cause)
    }
}
