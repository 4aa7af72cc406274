//! A replica's threads: one runs Raft, and one carries clients to and from the leader.

mod carry;
mod host;
mod port;

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use carry::Carrier;
use tokio::runtime::{self, Runtime};
use weir_engine::Engine;
use weir_replica::{FoundingError, Identity, Replica, Settings, StoreState};
use weir_store::{Log, StartupMark, Store, StoreError, Volume};

use self::carry::CarryQueue;
use self::host::Host;
use self::port::Dialer;
use crate::core::{Clock, ReplicaState, Replicated};
use crate::handle::Handle;
use crate::security::{ControlSecret, random_seed};
use crate::start_error::StartError;
use crate::system::spawn;

/// A replica that finds its store damaged waits this long for the others to have a leader.
const REBUILD_PATIENCE: Duration = Duration::from_secs(30);
/// Looking up a name that has no answer holds one of these for seconds, and the log must not wait behind that.
const BLOCKING_THREADS_MAX: usize = 64;

/// A replica whose store is open.
pub(crate) struct OpenedReplica {
    runtime: Runtime,
    dialer: Arc<Dialer>,
    settings: Settings,
    identity: Identity,
    shared: Arc<Mutex<ReplicaState>>,
    carrier: Carrier,
    carrying: CarryQueue,
}

pub(crate) struct RunningReplica {
    pub replica: Replica,
    runtime: runtime::Handle,
}

fn new_runtime() -> io::Result<Runtime> {
    runtime::Builder::new_current_thread().enable_all().max_blocking_threads(BLOCKING_THREADS_MAX).build()
}

impl OpenedReplica {
    pub(crate) fn new(
        volume: &Volume,
        settings: Settings,
        secret: ControlSecret,
        clock: &Clock,
    ) -> Result<(Self, Engine, Store), StartError> {
        let (runtime, dialer) = (new_runtime()?, Arc::new(Dialer::new(settings.peers.clone(), secret)));
        let open = async || {
            let mut identity = weir_replica::prepare(volume, &settings, &*dialer, random_seed()).await?;
            let (engine, store) = Engine::recover_replica(volume, random_seed(), clock.last_ms())?;
            if store.has_cut {
                identity = weir_replica::rejoin_after_cut(volume, &settings, &*dialer, identity, random_seed()).await?;
            }
            Ok((identity, (engine, store)))
        };
        let (identity, (engine, store)) = runtime.block_on(async {
            let damage = match open().await {
                Err(FoundingError::Store(damage @ StoreError::Damaged { .. })) => damage,
                opened => return opened,
            };
            tracing::error!(
                file = damage.file(),
                "the store is damaged, and will be rebuilt if the others have a leader"
            );
            let give_up = Instant::now() + REBUILD_PATIENCE;
            while !weir_replica::may_start_empty(volume, &settings, &*dialer).await {
                if Instant::now() > give_up {
                    return Err(damage.into());
                }
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            volume.mark(StartupMark::Discarded)?;
            open().await
        })?;
        let state = StoreState { checkpoint: engine.applied().clone(), ..StoreState::default() };
        let shared = Arc::new(Mutex::new(ReplicaState { store: state, lease: None }));
        let (carrier, carrying) = Carrier::new(dialer.clone(), settings.ordinal);
        Ok((Self { runtime, dialer, settings, identity, shared, carrier, carrying }, engine, store))
    }

    pub(crate) fn for_core(&self) -> Replicated {
        let carrier = self.carrier.clone();
        Replicated::new(Box::new(move |stream, port, client| carrier.send(stream, port, client)), self.shared.clone())
    }

    /// Starts the replica's threads, and lets `handle` reach it. Admin requests that are carried here run on
    /// `services`.
    pub(crate) fn start(
        self,
        (volume, log, last_term): (Volume, Log, u64),
        listener: std::net::TcpListener,
        handle: &mut Handle,
        services: runtime::Handle,
    ) -> io::Result<RunningReplica> {
        let Self { runtime, dialer, settings, identity, shared, carrier, carrying } = self;
        let secret = dialer.secret.clone();
        let host = Arc::new(Host { core: handle.mailbox.clone(), dialer, shared });
        let replica = Replica::new(host, volume, settings, identity);
        handle.replica = Some((replica.clone(), carrier.clone()));
        let (handle, route, carrying_runtime) = (handle.clone(), replica.route(), new_runtime()?);
        spawn("carry", move || carrying_runtime.block_on(carrying.run(handle, route, services)))?;
        let running = RunningReplica { replica: replica.clone(), runtime: runtime.handle().clone() };
        spawn("replica", move || {
            runtime.block_on(async {
                let serving = port::serve(listener, &replica, &secret, move |client| carrier.receive(client));
                tokio::join!(replica.run(log, last_term, random_seed()), serving);
            })
        })?;
        Ok(running)
    }
}

impl RunningReplica {
    /// Blocks until another replica leads, if this one did, and Raft has stopped.
    pub(crate) fn stop(self) {
        self.runtime.block_on(async {
            self.replica.hand_over().await;
            // A log that waits for disk space would otherwise never let it end.
            _ = tokio::time::timeout(Duration::from_secs(2), self.replica.stop()).await;
        });
    }
}
