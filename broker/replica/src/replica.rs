//! Starting and stopping.

use std::io;
use std::sync::Arc;

use futures::future::{BoxFuture, LocalBoxFuture};
use openraft::{Config, SnapshotPolicy};
use tokio::sync::watch;
use tokio::time::{sleep, sleep_until};
use weir_config::replica::ReplicaStatus;
use weir_store::{Log, Volume};

use crate::context::{Context, LEASE};
use crate::identity::{group_name, ordinal};
use crate::log::LogStore;
use crate::network::{self, Network};
use crate::state_machine::StateMachine;
use crate::types::Raft;
use crate::{
    Host, Identity, Route, Settings, Socket, founding, leadership, rebuilding, reconfiguration, retention, split_brain,
};

/// A follower asks for votes once the leader has been silent for the maximum election timeout plus the follower's own
/// random timeout, which is 1.2 to 1.6 s in all. That tolerates a busy node, and leaves time for a second round within
/// three seconds.
const HEARTBEAT_MS: u64 = 100;
const ELECTION_MS: [u64; 2] = [400, LEASE.as_millis() as u64];

/// Make one, call [`Self::run`], and give [`Self::answer`] each connection from another replica, all on one runtime.
#[derive(Clone)]
pub struct Replica(Arc<Context>);

impl Replica {
    /// `identity` is from [`prepare`](crate::prepare).
    pub fn new(host: Arc<dyn Host>, volume: Volume, settings: Settings, identity: Identity) -> Self {
        Self(Arc::new(Context::new(host, volume, settings, identity)))
    }

    /// Runs until it is stopped, or tells the host that it has failed. `seed` must be unpredictable.
    // It is boxed so that openraft's code is compiled once, with this crate.
    pub fn run(&self, log: Log, last_term: u64, seed: u64) -> LocalBoxFuture<'_, ()> {
        Box::pin(self.run_to_end(log, last_term, seed))
    }

    async fn run_to_end(&self, log: Log, last_term: u64, seed: u64) {
        let publish_status = async {
            loop {
                self.0.publish_status();
                sleep(reconfiguration::TICK).await;
            }
        };
        let ended =
            tokio::select! { ended = self.run_raft(log, last_term, seed) => ended, ended = publish_status => ended };
        if !self.0.state().stopping {
            self.0.host.fail(&ended.err().map_or("Raft has stopped".into(), |error| error.to_string()));
        }
    }

    pub fn answer(&self, socket: Box<dyn Socket>) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Err(error) = network::answer(&self.0, socket).await {
                tracing::debug!(%error, "a replica's connection has ended");
            }
        })
    }

    pub fn status(&self) -> ReplicaStatus {
        self.0.state().status()
    }

    /// Makes the replica stand down for good, if it belongs to the group named `group`.
    pub fn supersede(&self, group: &str) {
        if self.0.state().identity.group.map(group_name).as_deref() == Some(group) {
            self.0.superseded.notify_one();
        }
    }

    /// Returns each other replica's ordinal, with the newest format that the replica reads, or `None` if it does not
    /// answer.
    pub async fn announced_formats(&self) -> Vec<(u8, Option<u32>)> {
        let (settings, group) = (&self.0.settings, self.0.state().identity.group);
        let answers = network::probe_peers(&*self.0.host, settings, group, settings.others()).await;
        let announced = |other: u8| answers.iter().find(|peer| ordinal(peer.id) == other).map(|peer| peer.version);
        settings.others().map(|other| (other, announced(other))).collect()
    }

    pub fn route(&self) -> watch::Receiver<Route> {
        self.0.route.subscribe()
    }

    /// From now on the replica neither stands for election nor starts to lead. If it leads already it goes on, so that
    /// the engine can finish its work.
    pub fn begin_stop(&self) {
        self.0.state().stopping = true;
        if let Some(raft) = self.0.raft() {
            raft.runtime_config().elect(false);
        }
    }

    /// Transfers leadership to another replica, if this one leads.
    pub async fn hand_over(&self) {
        if let Some(raft) = self.0.raft() {
            reconfiguration::hand_over(&self.0, &raft, |_| true).await;
        }
    }

    pub async fn stop(&self) {
        self.begin_stop();
        let raft = self.0.state().raft.take();
        if let Some(raft) = raft {
            _ = raft.shutdown().await;
        }
    }

    async fn run_raft(&self, mut log: Log, mut last_term: u64, seed: u64) -> io::Result<()> {
        let context = &self.0;
        split_brain::stay_out_if_superseded(context).await?;
        if context.state().identity.group.is_none() {
            founding::join(context, &mut log, seed).await?;
            last_term = context.host.store().checkpoint.term;
        }
        let (log, writing) = LogStore::new(context.clone(), log, last_term);
        let (tail, network, state_machine) =
            (log.tail.clone(), Network(context.clone()), StateMachine::new(context.clone()));
        let running = async {
            let raft = Raft::new(context.id, config()?, network, log, state_machine).await.map_err(io::Error::other)?;
            context.state().raft = Some(raft.clone());
            let enable_elections = async {
                let sole = raft.with_raft_state(|state| state.membership_state.effective().voter_ids().count() == 1);
                if !sole.await.map_err(io::Error::other)? {
                    sleep_until(context.started + LEASE).await;
                }
                raft.runtime_config().elect(!context.state().stopping);
                std::future::pending().await
            };
            tokio::select! {
                ended = enable_elections => ended,
                ended = split_brain::watch_for_other_groups(context) => ended,
                ended = split_brain::stand_down_when_told(context) => ended,
                ended = split_brain::drop_needless_recovery(context) => ended,
                ended = retention::trim_log(context, &raft, tail) => ended,
                ended = rebuilding::watch_store(context, &raft) => ended,
                () = reconfiguration::reconcile_roster(context, &raft) => Ok(()),
                () = leadership::run(context, &raft) => raft.is_initialized().await.map(drop).map_err(io::Error::other),
            }
        };
        // If the log fails, Raft does too, but only the log knows why.
        let writing = async {
            writing.await?;
            std::future::pending::<io::Result<()>>().await
        };
        tokio::select! { biased; ended = writing => ended, ended = running => ended }
    }
}

fn config() -> io::Result<Arc<Config>> {
    let config = Config {
        heartbeat_interval: HEARTBEAT_MS,
        election_timeout_min: ELECTION_MS[0],
        election_timeout_max: ELECTION_MS[1],
        // A replica that was cut off must not depose a healthy leader.
        enable_pre_vote: Some(true),
        enable_elect: false,
        // A leader that can send but not receive pauses its heartbeats now and then, so that the others can replace it.
        quorum_loss_probe_interval: Some(3 * ELECTION_MS[1]),
        // After a restart a leader's log may lack entries that it sent, so it must not go on leading in the same term.
        enable_leader_restore: Some(false),
        max_payload_entries: 4096,
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        ..Config::default()
    };
    config.validate().map(Arc::new).map_err(io::Error::other)
}
