//! What the broker asks of the operating system: ports, threads, open files and its own exit.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::thread::{self, JoinHandle};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::start_error::StartError;

/// The process exits with this when the disk can no longer be trusted.
pub const EXIT_STORE_FAILED: i32 = 74;
const CONNECTIONS_MAX: u64 = 50_000;
/// This many open files are kept back from clients, for the store, HTTP, bridges and listeners.
const FILES_RESERVED: u64 = 512;

pub(crate) fn bind(address: SocketAddr) -> Result<TcpListener, StartError> {
    let listen = || {
        let listener = TcpListener::bind(address)?;
        // Thousands of clients come back at once after a restart, and the usual backlog is 128.
        rustix::net::listen(&listener, 4096)?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    };
    listen().map_err(|cause| StartError::Bind { address, cause })
}

/// A panic on the thread ends the process. A broker with a thread missing would hang its clients, whereas a dead one is
/// restarted.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(|| {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| std::process::abort());
    })
}

/// Raises the limit on open files as far as it goes, and returns how many clients that leaves room for.
pub(crate) fn connections_max() -> usize {
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (files - FILES_RESERVED.min(files / 2)).min(CONNECTIONS_MAX) as usize
}

pub(crate) fn exit_store_failed(error: &str) -> ! {
    tracing::error!(%error, "the store has failed, so the broker stops");
    std::process::exit(EXIT_STORE_FAILED)
}
