//! Starting and stopping.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::oneshot;
use weir_engine::{Engine, Notice};
use weir_format::FORMAT_VERSION;
use weir_store::disk::RealDisk;
use weir_store::{Store, StoreError, Volume};

use crate::core::{Clock, Core, Ports};
use crate::disk::Parts;
use crate::security::{ControlSecret, Keyring, random_bytes, random_seed};
use crate::{Handle, http, replica, salvage, services};

/// The process exits with this when the disk can no longer be trusted.
pub const EXIT_STORE_FAILED: i32 = 74;
const CONNECTIONS_MAX: u64 = 50_000;
/// Kept back from clients for the store, HTTP, bridges and listeners.
const FILES_RESERVED: u64 = 512;

#[derive(Clone, Debug)]
pub struct Options {
    pub data: PathBuf,
    pub amqp: SocketAddr,
    /// Bound only once TLS is configured.
    pub amqps: SocketAddr,
    pub admin: SocketAddr,
    pub metrics: SocketAddr,
    pub control: Option<Control>,
    /// Moves the store to the newest format at once, where no operator is to decide when.
    pub newest_format: bool,
    /// Salvages the store first, unless that has been done for this word before.
    pub salvage: Option<String>,
}

/// The operator's port.
#[derive(Clone, Debug)]
pub struct Control {
    pub address: SocketAddr,
    /// A folder with `tls.crt`, `tls.key` and `token`.
    pub secret: PathBuf,
    /// Replicas know each other by that secret.
    pub replication: Option<Replication>,
}

#[derive(Clone, Debug)]
pub struct Replication {
    /// Of the peer port.
    pub address: SocketAddr,
    pub settings: weir_replica::Settings,
}

#[derive(Clone, Copy, Debug)]
pub struct Addresses {
    pub amqp: SocketAddr,
    pub admin: SocketAddr,
    pub metrics: SocketAddr,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Founding(#[from] weir_replica::FoundingError),
    #[error("cannot listen on {address}: {cause}")]
    Bind { address: SocketAddr, cause: io::Error },
    #[error("cannot start: {0}")]
    Io(#[from] io::Error),
}

pub struct Broker {
    addresses: Addresses,
    handle: Handle,
    core: JoinHandle<()>,
    services: (oneshot::Sender<()>, JoinHandle<()>),
    replica: Option<replica::Running>,
}

impl Broker {
    /// Opens the store and starts serving. A panic on any of its threads ends the process.
    pub fn start(options: Options) -> Result<Self, StartError> {
        let (volume, clock) = (Volume::new(Arc::new(RealDisk::lock(&options.data)?))?, Clock::new());
        let salvaged = match &options.salvage {
            Some(request) => salvage::once(&volume, &options.data, request)?,
            None => None,
        };
        let secret = |control: &Control| ControlSecret(Arc::new(control.secret.clone()));
        let replication = options.control.as_ref().and_then(|control| Some((control, control.replication.clone()?)));
        let (opened, engine, store) = match replication {
            Some((control, Replication { address, settings })) => {
                let (opened, engine, store) = replica::Opened::new(&volume, settings, secret(control), &clock)?;
                (Some((opened, bind(address)?)), engine, store)
            }
            None => {
                let (engine, store) = Engine::recover(&volume, random_seed(), clock.last_ms())?;
                weir_replica::leave_group(&volume, engine.applied())?;
                (None, engine, store)
            }
        };
        let (amqp, admin, metrics) = (bind(options.amqp)?, bind(options.admin)?, bind(options.metrics)?);
        let control = options.control.as_ref().map(|control| bind(control.address).map(|port| (port, secret(control))));
        let addresses =
            Addresses { amqp: amqp.local_addr()?, admin: admin.local_addr()?, metrics: metrics.local_addr()? };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(4).build()?;
        let listeners = {
            let _entered = runtime.enter();
            http::Listeners::new(admin, metrics, control.transpose()?)?
        };

        let Store { id, log, checkpointer, segments, last_term, has_cut, .. } = store;
        let (log, replica_log) = if opened.is_some() { (None, Some(log)) } else { (Some(log), None) };
        let parts = Parts { id, volume: volume.clone(), checkpointer, segments, log };
        let (ports, replicated) =
            (Ports::new(amqp, options.amqps, connections_max()), opened.as_ref().map(|(opened, _)| opened.for_core()));
        let keyring = match &options.control {
            Some(control) => Keyring::of(secret(control)),
            None => Keyring::with_key(random_bytes()),
        };
        let (mut core, mut handle) = Core::new(engine, parts, replicated, ports, clock, keyring)?;
        if let Some(message) = salvaged {
            core.record(Notice { resource: None, warning: true, reason: "Salvaged", message });
        }
        if has_cut {
            let message = "the log ended in a torn write, which was cut off and kept in a cut-* file".into();
            core.record(Notice { resource: None, warning: true, reason: "LogCut", message });
        }
        if options.newest_format {
            core.upgrade(FORMAT_VERSION);
        }
        core.run_until_idle();
        let core = spawn("core", move || core.run())?;
        let replica = opened.zip(replica_log).map(|((opened, port), log)| {
            opened.start((volume, log, last_term), port, &mut handle, runtime.handle().clone())
        });
        let replica = replica.transpose()?;

        let ((stop, stopping), for_services) = (oneshot::channel(), handle.clone());
        let services = spawn("services", move || {
            runtime.block_on(async {
                listeners.serve(&for_services);
                services::run(for_services, stopping).await;
            });
            runtime.shutdown_background();
        })?;
        let Addresses { amqp, admin, metrics } = addresses;
        tracing::info!(%amqp, %admin, %metrics, data = %options.data.display(), "the broker is serving");
        Ok(Self { addresses, handle, core, services: (stop, services), replica })
    }

    pub fn addresses(&self) -> Addresses {
        self.addresses
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Answers what has been accepted and closes every connection. Then it seals the store, or as a replica hands its
    /// lead over. It blocks until that is done.
    pub fn stop(self) {
        self.replica.iter().for_each(|running| running.replica.begin_stop());
        let (stop, services) = self.services;
        drop(stop);
        _ = services.join();
        let (farewell, said) = mpsc::channel();
        self.handle.tell(|core| core.begin_stop(farewell));
        if let Some(replica) = self.replica {
            _ = said.recv();
            replica.stop();
            self.handle.tell(Core::end_replica);
        }
        _ = self.core.join();
        tracing::info!("the broker has stopped");
    }
}

pub(crate) fn bind(address: SocketAddr) -> Result<TcpListener, StartError> {
    let listen = || {
        let listener = TcpListener::bind(address)?;
        // Thousands of clients come back at once after a restart, and the usual backlog is 128.
        rustix::net::listen(&listener, 4096)?;
        listener.set_nonblocking(true).map(|()| listener)
    };
    listen().map_err(|cause| StartError::Bind { address, cause })
}

/// A broker with a thread missing would hang its clients, where a dead one is restarted.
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
