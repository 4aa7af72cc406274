//! One member as the operator finds it, and what follows from that about its health.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use weir_api::REPLICA_COUNTS;
use weir_config::replica::{ReplicaStatus, Role};

/// What a member's StatefulSet has been asked for so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// None once it has drained. There is no way back from there.
    pub pods: u8,
    /// How many of the first pods should vote. It is lowered before `pods` is.
    pub voters: u8,
    /// It is lowered after `pods` is. Only the claims between the two are ever deleted.
    pub volumes: u8,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It knows no User yet, so it gets no clients.
    Joining,
    Serving,
    Leaving,
}

impl Shape {
    pub fn of(replicas: u8, stage: Stage) -> Self {
        Self { pods: replicas, voters: replicas, volumes: replicas, stage }
    }

    /// `None` unless the operator could have written it.
    pub fn read(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|&Self { pods, voters, volumes, stage }| {
            let retired = (pods, voters, stage) == (0, 0, Stage::Leaving);
            let counts = if retired { &[volumes][..] } else { &[voters, pods, volumes] };
            counts.is_sorted() && counts.iter().all(|count| REPLICA_COUNTS.contains(count))
        })
    }
}

#[derive(Clone, Debug)]
pub struct Member {
    pub index: u32,
    /// Of its StatefulSet.
    pub name: String,
    pub shape: Shape,
    /// The revision that its pods should have, where that is known.
    pub revision: Option<String>,
    /// One for each of `shape.volumes`.
    pub replicas: Vec<Replica>,
}

#[derive(Clone, Debug)]
pub struct Replica {
    pub ordinal: u8,
    /// Of its pod.
    pub name: String,
    pub pod: Option<Pod>,
    pub claim: Option<Claim>,
    /// What it says of itself, if it answers.
    pub report: Option<ReplicaStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub uid: String,
    /// Where it serves, or else why it is not ready.
    pub address: Result<IpAddr, String>,
    /// Its address while the broker's process runs, ready or not.
    pub running: Option<IpAddr>,
    pub stopping: bool,
    pub revision: String,
    /// How many voters it wants when it leads. `None` is a pod without peers.
    pub voters: Option<u8>,
    /// Whether the Service selects it.
    pub serving: bool,
    pub restarts: u64,
}

impl Pod {
    /// Why one is not ready, where nothing is known to be wrong.
    pub const STARTING: &str = "is starting";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub bound: bool,
    /// It names a volume or a snapshot, so it may have messages before it is bound.
    pub restored: bool,
    pub deleting: bool,
}

#[derive(Clone, Copy)]
pub struct Leader<'a> {
    pub replica: &'a Replica,
    pub report: &'a ReplicaStatus,
}

impl Replica {
    pub fn is_running(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.running.is_some() && !pod.stopping)
    }

    pub fn is_ready(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.address.is_ok() && !pod.stopping)
    }

    pub fn cannot_start(&self) -> bool {
        self.pod
            .as_ref()
            .is_some_and(|pod| !pod.stopping && pod.address.as_ref().is_err_and(|why| why != Pod::STARTING))
    }

    /// Kubernetes keeps a deleted claim until its pod goes.
    pub fn loses_volume(&self) -> bool {
        self.claim.is_some_and(|claim| claim.deleting)
    }

    /// Whether it is certain to hold nothing.
    pub fn is_blank(&self) -> bool {
        !self.is_running() && self.claim.is_none_or(|claim| !claim.bound && !claim.restored)
    }

    /// Why it is not a voter that keeps up with `leader`, if it is not. Both must say that it is, because a leader
    /// takes a moment to miss a replica.
    pub fn lag(&self, leader: Option<Leader>) -> Option<String> {
        let why = match (&self.pod, &self.report, leader) {
            (None, ..) => "does not exist yet; the events of its StatefulSet may say why",
            (_, Some(ReplicaStatus { fault: Some(fault), role: Role::Learner, .. }), _) => {
                &format!("is kept out: {fault}")
            }
            (Some(Pod { address: Err(why), .. }), None, _) => why,
            (_, None, _) => "does not answer",
            (_, _, None) => "hears no leader",
            (_, Some(own), _) if own.role == Role::Learner => "does not vote yet",
            (_, Some(own), Some(Leader { report, .. }))
                if own.term != report.term || !report.in_sync.contains(&self.ordinal) =>
            {
                "is catching up"
            }
            (Some(pod), ..) => pod.address.as_ref().err()?,
        };
        Some(format!("pod {} {why}", self.name))
    }
}

impl Member {
    /// The pod to recover from, of those that answer. Recovery keeps a whole log, so what is applied does not count.
    pub fn furthest_on(&self) -> Option<&str> {
        let rank = |own: &ReplicaStatus| (own.log_term, own.log_index, own.role != Role::Learner);
        let ranked = self.replicas.iter().filter_map(|it| Some((rank(it.report.as_ref()?), it.name.as_str())));
        ranked.max().map(|(_, name)| name)
    }

    pub fn leader(&self) -> Option<Leader<'_>> {
        let reports =
            self.replicas.iter().filter_map(|replica| Some(Leader { replica, report: replica.report.as_ref()? }));
        reports.filter(|it| it.report.serves()).max_by_key(|it| it.report.term)
    }

    /// The replicas that should vote.
    pub fn voters(&self) -> &[Replica] {
        &self.replicas[..self.shape.voters.into()]
    }

    /// Whether one of those is about to lose its volume.
    pub fn loses_volume(&self) -> bool {
        self.voters().iter().any(Replica::loses_volume)
    }

    /// Whether it votes, or the leader wants it to. One that is being rebuilt has no vote for the moment.
    pub fn needs(&self, leader: Leader, replica: &Replica) -> bool {
        let asked = leader.replica.pod.as_ref().and_then(|pod| pod.voters).unwrap_or(1).min(self.shape.voters);
        leader.report.voters.contains(&replica.ordinal) || replica.ordinal < asked
    }

    /// Whether all is well but for new replicas, which get no vote until the leader has been restarted.
    pub fn is_steady(&self) -> bool {
        let keeps_up = |leader, it: &Replica| !self.needs(leader, it) || it.lag(Some(leader)).is_none();
        self.voters().iter().all(|it| self.leader().is_some_and(|leader| keeps_up(leader, it)))
    }

    /// The ordinals of the voters that keep up, by the leader's word and by their own.
    pub fn in_sync(&self) -> Vec<u8> {
        let leader = self.leader();
        let keep_up = self.replicas.iter().filter(|replica| replica.lag(leader).is_none());
        keep_up.map(|replica| replica.ordinal).collect()
    }

    /// What is wrong with each replica that should vote and is not in sync.
    pub fn lag(&self) -> Option<String> {
        let leader = self.leader();
        let mut lags: Vec<String> = self.voters().iter().filter_map(|replica| replica.lag(leader)).collect();
        if !lags.is_empty() {
            lags.extend(leader.and_then(|leader| leader.report.fault.clone()));
        }
        (!lags.is_empty()).then(|| lags.join("; "))
    }
}
