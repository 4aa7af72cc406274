//! What a replica's tasks share.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, oneshot, watch};
use tokio::time::Instant;
use weir_config::replica::ReplicaStatus;
use weir_store::{StartupMark, Volume};

use crate::format::{Ballot, GroupId, Identity, ReplicaId};
use crate::types::Raft;
use crate::{Host, Route, Settings};

/// A replica that has not been heard from for this long is taken to be gone. It is longer than an election takes to
/// begin, so that a leader who is only slow is replaced before its clients are cut off.
pub(crate) const SILENCE_MAX: Duration = Duration::from_secs(2);

/// A replica gives no vote for this long after hearing from a leader. The same applies after it starts, because it has
/// forgotten when it last heard from one.
pub(crate) const LEASE: Duration = Duration::from_millis(800);

pub(crate) struct Context {
    pub host: Arc<dyn Host>,
    pub volume: Volume,
    pub settings: Settings,
    pub id: ReplicaId,
    pub started: Instant,
    pub route: watch::Sender<Route>,
    /// On an empty replica, the group of the first leader that connected. The replica joins that group.
    pub invited_group: watch::Sender<Option<GroupId>>,
    /// Notified when a replica of another group has been seen.
    pub met_other_group: Notify,
    /// Notified when the operator has seen a replica that was recovered from this group.
    pub superseded: Notify,
    /// Held while a checkpoint is being received.
    pub importing: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub identity: Identity,
    /// Present from when the replica has a group until the replica stops.
    pub raft: Option<Raft>,
    /// When each replica last answered this one.
    pub heard: BTreeMap<ReplicaId, Instant>,
    /// The last leader whose entries this replica accepted, and when.
    pub leader: Option<(Ballot, Instant)>,
    /// Whether this replica has had everything that its leader had committed, at any time since it started.
    pub has_caught_up: bool,
    /// The term in which this replica's engine serves clients as the leader.
    pub serving_term: Option<u64>,
    /// The index that was applied about a second ago. A replica whose log reaches it counts as in sync.
    pub in_sync_index: u64,
    /// For each replica that is catching up by way of a checkpoint, the last entry that it has or is being sent.
    pub checkpoint_copies: BTreeMap<ReplicaId, u64>,
    /// The log is to be purged through this index. A replica that still needs those entries gets a checkpoint.
    pub purge_target: u64,
    /// An old part of the log cannot be read, so the log behind the checkpoint is not worth keeping.
    pub log_is_damaged: bool,
    /// Why the store must be emptied and copied anew.
    pub rebuild_cause: Option<String>,
    /// A problem that needs a person, and when it was last noted.
    pub fault: Option<(String, Instant)>,
    /// The last term in which this replica transferred leadership. The successor is elected without waiting for the
    /// lease, so the lease must not be renewed in that term.
    pub handed_over: Option<u64>,
    pub stopping: bool,
    /// The status at the last call of `publish_status`, which logs only what has changed.
    pub last_logged_status: ReplicaStatus,
}

impl State {
    pub(crate) fn hears(&self, id: ReplicaId) -> bool {
        self.heard.get(&id).is_some_and(|at| at.elapsed() < SILENCE_MAX)
    }
}

impl Context {
    pub(crate) fn new(host: Arc<dyn Host>, volume: Volume, settings: Settings, identity: Identity) -> Self {
        let state = State {
            identity,
            raft: None,
            heard: BTreeMap::new(),
            leader: None,
            has_caught_up: false,
            serving_term: None,
            in_sync_index: 0,
            checkpoint_copies: BTreeMap::new(),
            purge_target: 0,
            log_is_damaged: false,
            rebuild_cause: None,
            fault: None,
            handed_over: None,
            stopping: false,
            last_logged_status: ReplicaStatus::default(),
        };
        Self {
            host,
            volume,
            settings,
            id: identity.id,
            started: Instant::now(),
            route: watch::Sender::default(),
            invited_group: watch::Sender::default(),
            met_other_group: Notify::new(),
            superseded: Notify::new(),
            importing: tokio::sync::Mutex::default(),
            state: Mutex::new(state),
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn raft(&self) -> Option<Raft> {
        self.state().raft.clone()
    }

    /// Notes something that only a person can put right. It is forgotten soon after it was last noted.
    pub(crate) fn note_fault(&self, fault: String) {
        self.state().fault = Some((fault, Instant::now()));
    }

    /// Leaves `mark` on the volume and asks the host to restart the process. Returns only if the mark cannot be
    /// written.
    pub(crate) async fn start_again(&self, mark: StartupMark, cause: &str) -> io::Result<()> {
        self.on_disk(move |volume| volume.mark(mark)).await?.map_err(io::Error::other)?;
        self.host.start_again(cause);
        std::future::pending().await
    }

    /// Runs `work` where it may block on the disk.
    pub(crate) async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Volume) -> T + Send + 'static,
    ) -> io::Result<T> {
        let ((reply, answer), volume) = (oneshot::channel(), self.volume.clone());
        self.host.run_blocking(Box::new(move || {
            _ = reply.send(work(&volume));
        }));
        answer.await.map_err(|_| io::Error::other("the process is stopping"))
    }
}
