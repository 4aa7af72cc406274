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
use crate::machine::Machine;
use crate::network::{self, Network};
use crate::types::Raft;
use crate::{Host, Identity, Route, Settings, Socket, founding, keeper, rebuilding, reign, retention, rivals};

/// A follower asks for votes once the leader has been silent for the longer timeout and then its own, so after 1.2 to
/// 1.6 s. That rides out a busy node, and leaves time for a second round within three seconds.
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
        let publish = async {
            loop {
                self.0.publish();
                sleep(keeper::TICK).await;
            }
        };
        let ended = tokio::select! { ended = self.take_part(log, last_term, seed) => ended, ended = publish => ended };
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

    /// Stands down for good, if it is in the group of this name.
    pub fn supersede(&self, group: &str) {
        if self.0.state().identity.group.map(group_name).as_deref() == Some(group) {
            self.0.superseded.notify_one();
        }
    }

    /// Each other replica's ordinal, with the newest format that it reads if it answers.
    pub async fn announced_formats(&self) -> Vec<(u8, Option<u32>)> {
        let (settings, group) = (&self.0.settings, self.0.state().identity.group);
        let answers = network::survey(&*self.0.host, settings, group, settings.others()).await;
        let announced = |other: u8| answers.iter().find(|found| ordinal(found.id) == other).map(|found| found.version);
        settings.others().map(|other| (other, announced(other))).collect()
    }

    pub fn route(&self) -> watch::Receiver<Route> {
        self.0.route.subscribe()
    }

    /// From now on it begins no reign and stands in no election. A reign under way goes on, so the engine can finish.
    pub fn begin_stop(&self) {
        self.0.state().stopping = true;
        self.0.raft().inspect(|raft| raft.runtime_config().elect(false));
    }

    /// Passes the lead on, if it has it.
    pub async fn hand_over(&self) {
        if let Some(raft) = self.0.raft() {
            keeper::hand_over(&self.0, &raft, |_| true).await;
        }
    }

    pub async fn stop(&self) {
        self.begin_stop();
        let raft = self.0.state().raft.take();
        if let Some(raft) = raft {
            _ = raft.shutdown().await;
        }
    }

    async fn take_part(&self, mut log: Log, mut last_term: u64, seed: u64) -> io::Result<()> {
        let context = &self.0;
        rivals::stay_out_if_superseded(context).await?;
        if context.state().identity.group.is_none() {
            founding::join(context, &mut log, seed).await?;
            last_term = context.host.store().checkpoint.term;
        }
        let (log, writing) = LogStore::new(context.clone(), log, last_term);
        let (tail, network, machine) = (log.tail.clone(), Network(context.clone()), Machine::new(context.clone()));
        let running = async {
            let raft = Raft::new(context.id, config()?, network, log, machine).await.map_err(io::Error::other)?;
            context.state().raft = Some(raft.clone());
            let stand = async {
                let sole = raft.with_raft_state(|state| state.membership_state.effective().voter_ids().count() == 1);
                if !sole.await.map_err(io::Error::other)? {
                    sleep_until(context.started + LEASE).await;
                }
                raft.runtime_config().elect(!context.state().stopping);
                std::future::pending().await
            };
            tokio::select! {
                ended = stand => ended,
                ended = rivals::watch_strangers(context) => ended,
                ended = rivals::stand_down_when_told(context) => ended,
                ended = rivals::drop_needless_recovery(context) => ended,
                ended = retention::trim_log(context, &raft, tail) => ended,
                ended = rebuilding::watch_store(context, &raft) => ended,
                () = keeper::keep_roster(context, &raft) => Ok(()),
                () = reign::run(context, &raft) => raft.is_initialized().await.map(drop).map_err(io::Error::other),
            }
        };
        // If the log fails, Raft does too, but only the log knows why.
        let writing = async { writing.await.and(Ok(std::future::pending::<io::Result<()>>()))?.await };
        tokio::select! { biased; ended = writing => ended, ended = running => ended }
    }
}

fn config() -> io::Result<Arc<Config>> {
    let config = Config {
        heartbeat_interval: HEARTBEAT_MS,
        election_timeout_min: ELECTION_MS[0],
        election_timeout_max: ELECTION_MS[1],
        // A replica that was cut off must not depose a leader who is well.
        enable_pre_vote: Some(true),
        enable_elect: false,
        // A leader who can speak but not hear falls silent now and then, so that the others can replace it.
        quorum_loss_probe_interval: Some(3 * ELECTION_MS[1]),
        // After a restart its log may lack entries that it sent, so it must not go on in the same term.
        enable_leader_restore: Some(false),
        max_payload_entries: 4096,
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        ..Config::default()
    };
    config.validate().map(Arc::new).map_err(io::Error::other)
}
