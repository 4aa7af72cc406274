//! What a replica's tasks share.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, oneshot, watch};
use tokio::time::Instant;
use weir_config::replica::ReplicaStatus;
use weir_store::{Mark, Volume};

use crate::format::{Ballot, GroupId, Identity, ReplicaId};
use crate::types::Raft;
use crate::{Host, Route, Settings};

/// A replica that has not been heard from for this long is taken to be gone. It is longer than an election takes to
/// begin, so that a leader who is only slow is replaced before its clients are cut off.
pub(crate) const SILENCE_MAX: Duration = Duration::from_secs(2);

/// A replica gives no vote for this long after it has heard a leader, or after it has started and so forgotten.
pub(crate) const LEASE: Duration = Duration::from_millis(800);

pub(crate) struct Context {
    pub host: Arc<dyn Host>,
    pub volume: Volume,
    pub settings: Settings,
    pub id: ReplicaId,
    pub started: Instant,
    pub route: watch::Sender<Route>,
    /// The first group to have called on an empty replica.
    pub invitation: watch::Sender<Option<GroupId>>,
    /// A replica of another group has been seen.
    pub met_stranger: Notify,
    /// The operator has seen a replica that was recovered from this group.
    pub superseded: Notify,
    /// Held while a checkpoint is being received.
    pub importing: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub identity: Identity,
    /// From when it has a group until it stops.
    pub raft: Option<Raft>,
    /// When each replica last answered this one.
    pub heard: BTreeMap<ReplicaId, Instant>,
    /// The last leader whose entries it took, and when.
    pub leader: Option<(Ballot, Instant)>,
    /// At some time since it started, it has had all that its leader had committed.
    pub has_caught_up: bool,
    /// The term in which its engine serves.
    pub reign: Option<u64>,
    /// What was committed a moment ago. A replica that has this keeps up.
    pub pace: u64,
    /// For each replica that is catching up by way of a checkpoint, the last entry that it has or is being sent.
    pub copies: BTreeMap<ReplicaId, u64>,
    /// The log up to here is to be purged. A replica that still needs it will get a checkpoint.
    pub given_up: u64,
    /// An old part of the log cannot be read, so none of it is worth keeping.
    pub log_is_damaged: bool,
    /// Why the store must be emptied and copied anew.
    pub unsound: Option<String>,
    pub fault: Option<(String, Instant)>,
    /// The last term in which it named an heir, who is elected with no regard for the lease.
    pub handed_over: Option<u64>,
    pub stopping: bool,
    pub logged: ReplicaStatus,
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
            reign: None,
            pace: 0,
            copies: BTreeMap::new(),
            given_up: 0,
            log_is_damaged: false,
            unsound: None,
            fault: None,
            handed_over: None,
            stopping: false,
            logged: ReplicaStatus::default(),
        };
        Self {
            host,
            volume,
            settings,
            id: identity.id,
            started: Instant::now(),
            route: watch::Sender::default(),
            invitation: watch::Sender::default(),
            met_stranger: Notify::new(),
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

    /// Ends only if the mark cannot be made.
    pub(crate) async fn start_again(&self, mark: Mark, cause: &str) -> io::Result<()> {
        self.on_disk(move |volume| volume.mark(mark)).await?.map_err(io::Error::other)?;
        self.host.start_again(cause);
        std::future::pending().await
    }

    pub(crate) async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Volume) -> T + Send + 'static,
    ) -> io::Result<T> {
        let ((reply, answer), volume) = (oneshot::channel(), self.volume.clone());
        self.host.run_blocking(Box::new(move || _ = reply.send(work(&volume))));
        answer.await.map_err(|_| io::Error::other("the process is stopping"))
    }
}
