//! Serving and not serving. A broker without replicas serves from its start to its stop, and a replica while it leads.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use weir_amqp::{Error, condition};
use weir_replica::StoreState;
use weir_store::{Import, Logged, Manifest};

use super::Core;
use crate::disk::exit_store_failed;
use crate::replica::Carrier;
use crate::security::random_name;

/// What the core and the replica's thread tell each other without waiting.
#[derive(Default)]
pub(crate) struct Shared {
    pub store: StoreState,
    pub lease: Option<Instant>,
}

/// The core's side of a replica.
pub(crate) struct Replicated {
    pub carrier: Carrier,
    shared: Arc<Mutex<Shared>>,
    /// Where the engine's entries go while it leads.
    pub(super) proposals: Option<mpsc::UnboundedSender<Bytes>>,
    /// Answered once the engine has ended what the last leader left open.
    beginning: Option<oneshot::Sender<()>>,
    /// Answered once the engine can take more entries.
    applying: Option<oneshot::Sender<()>>,
    /// No checkpoint of the old state may follow the one that is being installed.
    installing: bool,
}

impl Replicated {
    pub(crate) fn new(carrier: Carrier, shared: Arc<Mutex<Shared>>) -> Self {
        Self { carrier, shared, proposals: None, beginning: None, applying: None, installing: false }
    }

    pub(super) fn update_store(&self, change: impl FnOnce(&mut StoreState)) {
        change(&mut self.shared.lock().unwrap_or_else(PoisonError::into_inner).store);
    }
}

impl Core {
    pub(crate) fn lead(&mut self, term: u64, proposals: mpsc::UnboundedSender<Bytes>, serving: oneshot::Sender<()>) {
        self.follow();
        let may_lead = self.stopping.is_none() && self.frontend.engine().applied().term == term;
        if let Some(replicated) = self.replicated.as_mut().filter(|_| may_lead) {
            (replicated.proposals, replicated.beginning) = (Some(proposals), Some(serving));
            // To those who watch, a new leader is a broker that has restarted.
            self.boot_id = random_name();
            self.history.clear();
            self.frontend.engine_mut().lead(term);
        }
    }

    /// Sends every client away. What they were not told is in doubt, as after a crash.
    pub(crate) fn follow(&mut self) {
        let Some(replicated) = self.replicated.as_mut().filter(|replicated| replicated.proposals.is_some()) else {
            return;
        };
        (replicated.proposals, replicated.beginning) = (None, None);
        self.set_reign(None);
        let error = Error::new(condition::CONNECTION_FORCED, "this replica no longer leads; connect again");
        self.frontend.close_all(&error);
        self.write_sockets();
        self.sockets.close_all();
        self.frontend.step_down();
    }

    pub(crate) fn apply(&mut self, entries: &[Logged], ready: oneshot::Sender<()>) {
        for entry in entries {
            if self.frontend.engine().term().is_some_and(|term| term != entry.term) {
                self.follow();
            }
            if let Err(fault) = self.frontend.engine_mut().handle_committed(entry) {
                exit_store_failed(&format!("entry {} cannot be read: {fault}", entry.index));
            }
        }
        if let Some(replicated) = &mut self.replicated {
            replicated.applying = Some(ready);
        }
    }

    pub(crate) fn install(&mut self, import: Import, done: oneshot::Sender<()>) {
        self.follow();
        self.replicated.iter_mut().for_each(|replicated| replicated.installing = true);
        self.disk.install(import, done);
    }

    pub(crate) fn installed(&mut self, manifest: &Manifest) {
        if let Err(fault) = self.frontend.engine_mut().handle_installed(manifest) {
            exit_store_failed(&format!("the leader's checkpoint cannot be read: {fault}"));
        }
        self.frontend.handle_store_replaced(manifest.store_id);
        if let Some(replicated) = &mut self.replicated {
            replicated.installing = false;
            replicated.update_store(|store| store.checkpoint = manifest.covers.clone());
        }
        self.disk.collect(manifest.covers.index);
    }

    /// Another replica may be leading by now, and its clients may have consumed what this one is about to deliver.
    pub(super) fn must_be_silent(&self) -> bool {
        self.replicated.as_ref().is_some_and(|replicated| {
            let lease = replicated.shared.lock().unwrap_or_else(PoisonError::into_inner).lease;
            lease.is_none_or(|until| until <= Instant::now())
        })
    }

    pub(super) fn is_installing(&self) -> bool {
        self.replicated.as_ref().is_some_and(|replicated| replicated.installing)
    }

    /// Ends a turn by answering what the replica waits for.
    pub(super) fn answer_replica(&mut self) {
        let (Some(replicated), engine) = (&mut self.replicated, self.frontend.engine()) else { return };
        replicated.update_store(|store| {
            store.short_of_space = engine.is_short_of_space();
            store.damaged = engine.damaged_file().map(str::to_owned);
        });
        if let Some(ready) = replicated.applying.take_if(|_| !engine.is_behind()) {
            _ = ready.send(());
        }
        if let Some(serving) = replicated.beginning.take_if(|_| engine.is_idle()) {
            self.begin_reign();
            _ = serving.send(());
        }
    }

    pub(super) fn begin_reign(&mut self) {
        self.reigns += 1;
        self.set_reign(Some(self.reigns));
    }

    /// The number of the spell of serving that is under way.
    pub(crate) fn reign(&self) -> Option<u64> {
        self.in_force.borrow().reign
    }

    fn set_reign(&mut self, reign: Option<u64>) {
        self.in_force.send_modify(|in_force| in_force.reign = reign);
    }
}
