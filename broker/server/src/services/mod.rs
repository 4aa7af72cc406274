//! Bridges and listeners: the broker's own clients.

mod home;
mod lag;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;
use weir_bridge::Bridges;
use weir_config::status::Status;
use weir_listener::Listeners;

use self::home::Home;
use crate::Handle;
use crate::core::Core;

struct Services {
    bridges: Bridges,
    listeners: Listeners,
}

/// The way to the services' status from any thread. It is empty until they run, and once they have stopped.
#[derive(Clone, Default)]
pub(crate) struct Reports(Arc<Mutex<Option<Services>>>);

impl Reports {
    /// The core's status, with that of the services.
    pub(crate) fn status(&self, core: &mut Core) -> Status {
        let mut status = core.status();
        if let Some(services) = &*self.lock() {
            status.bridges = services.bridges.status();
            services.listeners.complete(&mut status);
        }
        lag::measure(&core.hub.engine, &status.revision.store_id, &mut status.bridges);
        status
    }

    fn lock(&self) -> MutexGuard<'_, Option<Services>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs what the configuration asks for until `stopping` ends, and then lets it finish what it has in flight.
pub(crate) async fn run(handle: Handle, mut stopping: oneshot::Receiver<()>) {
    let Ok(revision) = handle.revision().await else { return };
    let (reports, mut in_force) = (handle.services.clone(), handle.in_force.clone());
    let home = Arc::new(Home { handle, store_id: revision.store_id });
    *reports.lock() = Some(Services { bridges: Bridges::new(home.clone()), listeners: Listeners::new(home) });
    loop {
        let now = in_force.borrow_and_update().clone();
        if let Some(services) = &mut *reports.lock() {
            services.bridges.configure(&now.configuration.bridges, &now.destroyed);
            services.listeners.configure(&now.configuration, &now.destroyed);
        }
        tokio::select! {
            _ = &mut stopping => break,
            Ok(()) = in_force.changed() => {}
        }
    }
    let services = reports.lock().take();
    if let Some(mut services) = services {
        tokio::join!(services.bridges.stop(), services.listeners.stop());
    }
}
