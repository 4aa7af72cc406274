//! A *leadership* is a period in which the broker serves clients. A broker without replicas has one, from its start to
//! its stop. A replica has one each time that it leads.

use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use weir_amqp::{Error, condition};
use weir_replica::StoreState;
use weir_store::{Import, LoggedEntry, Manifest};

use super::Core;
use crate::format::PortKind;
use crate::security::random_name;
use crate::system::exit_store_failed;

/// What the core and the replica's thread tell each other without waiting.
#[derive(Default)]
pub(crate) struct ReplicaState {
    pub store: StoreState,
    /// No other replica can be elected before this time.
    pub lease: Option<Instant>,
}

/// Passes a client's socket on toward the leader. It returns false if too many are being carried already.
pub(crate) type CarryToLeader = Box<dyn Fn(TcpStream, PortKind, SocketAddr) -> bool + Send>;

/// The core's side of a replica.
pub(crate) struct Replicated {
    pub(super) carry_to_leader: CarryToLeader,
    shared: Arc<Mutex<ReplicaState>>,
    /// Where the engine's entries go while it leads.
    pub(super) proposals: Option<mpsc::UnboundedSender<Bytes>>,
    /// Answered once the engine has ended what the last leader left open.
    beginning: Option<oneshot::Sender<()>>,
    /// Answered once the engine can take more entries.
    applying: Option<oneshot::Sender<()>>,
    /// The leader's checkpoint is being installed. Meanwhile none is taken here, since that would bring the old state
    /// back.
    installing: bool,
}

impl Replicated {
    pub(crate) fn new(carry_to_leader: CarryToLeader, shared: Arc<Mutex<ReplicaState>>) -> Self {
        Self { carry_to_leader, shared, proposals: None, beginning: None, applying: None, installing: false }
    }

    pub(super) fn update_store(&self, change: impl FnOnce(&mut StoreState)) {
        change(&mut self.shared.lock().unwrap_or_else(PoisonError::into_inner).store);
    }
}

impl Core {
    pub(crate) fn lead(&mut self, term: u64, proposals: mpsc::UnboundedSender<Bytes>, serving: oneshot::Sender<()>) {
        self.follow();
        let may_lead = self.stopping.is_none() && self.frontend.engine().applied().term == term;
        if may_lead && let Some(replicated) = &mut self.replicated {
            (replicated.proposals, replicated.beginning) = (Some(proposals), Some(serving));
            // The operator sees only whichever replica leads, so to it a new leader is a broker that has restarted.
            self.boot_id = random_name();
            self.history.clear();
            self.frontend.engine_mut().lead(term);
        }
    }

    /// Ends the leadership and closes every connection. A request that was not answered is in doubt, as after a crash.
    pub(crate) fn follow(&mut self) {
        let Some(replicated) = self.replicated.as_mut().filter(|replicated| replicated.proposals.is_some()) else {
            return;
        };
        (replicated.proposals, replicated.beginning) = (None, None);
        self.set_leadership(None);
        self.checkpoint_waiters.clear();
        let error = Error::new(condition::CONNECTION_FORCED, "this replica no longer leads; connect again");
        self.frontend.close_all(&error);
        self.write_sockets();
        self.sockets.close_all();
        self.frontend.step_down();
    }

    pub(crate) fn apply(&mut self, entries: &[LoggedEntry], ready: oneshot::Sender<()>) {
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
        if let Some(replicated) = &mut self.replicated {
            replicated.installing = true;
        }
        self.disk.install(import, done);
    }

    pub(super) fn installed(&mut self, manifest: &Manifest) {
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

    /// Without a lease nothing is written to clients. Another replica may be leading by now, and its clients may have
    /// consumed what this one is about to deliver.
    pub(super) fn lacks_lease(&self) -> bool {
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
        if !engine.is_behind()
            && let Some(ready) = replicated.applying.take()
        {
            _ = ready.send(());
        }
        if engine.is_idle()
            && let Some(serving) = replicated.beginning.take()
        {
            self.begin_leadership();
            _ = serving.send(());
        }
    }

    pub(super) fn begin_leadership(&mut self) {
        self.leaderships += 1;
        self.set_leadership(Some(self.leaderships));
    }

    /// The number of the leadership that is under way.
    pub(crate) fn leadership(&self) -> Option<u64> {
        self.in_force.borrow().leadership
    }

    fn set_leadership(&mut self, leadership: Option<u64>) {
        self.in_force.send_modify(|in_force| in_force.leadership = leadership);
    }
}
