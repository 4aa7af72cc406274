//! One member as the operator finds it, and what follows from that about its health.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use weir_api::REPLICA_COUNTS;
use weir_config::replica::{ReplicaStatus, Role};

/// The size and stage that a member's StatefulSet has been given so far. A resize changes the three counts in separate
/// steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// How many pods the member has. It is zero once the member has drained, which cannot be undone.
    pub pods: u8,
    /// How many of the first pods should vote. It is lowered before `pods` is.
    pub voters: u8,
    /// How many volumes the member has. It is lowered after `pods` is. Only the claims between the two counts are ever
    /// deleted.
    pub volumes: u8,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// The member has no configuration yet, and so no Users, so it gets no clients.
    Joining,
    Serving,
    Leaving,
}

impl Shape {
    pub fn of(replicas: u8, stage: Stage) -> Self {
        Self { pods: replicas, voters: replicas, volumes: replicas, stage }
    }

    /// Parses the annotation. Returns `None` for a shape that the operator cannot have written.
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
    /// The name of the member's StatefulSet.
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
    /// The name of the replica's pod.
    pub name: String,
    pub pod: Option<Pod>,
    pub claim: Option<Claim>,
    /// The replica's own status, if it answers.
    pub report: Option<ReplicaStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub uid: String,
    /// The pod's address if it is ready, or else why it is not.
    pub address: Result<IpAddr, String>,
    /// The pod's address while the broker's process runs, ready or not.
    pub running: Option<IpAddr>,
    pub stopping: bool,
    pub revision: String,
    /// How many voters the pod wants when it leads. `None` means a pod without peers.
    pub voters: Option<u8>,
    /// Whether the client Service selects the pod.
    pub serving: bool,
    pub restarts: u64,
}

impl Pod {
    /// The reason given for a pod that is not ready when nothing is known to be wrong.
    pub const STARTING: &str = "is starting";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub bound: bool,
    /// The claim names a volume or a snapshot, so it may hold messages even before it is bound.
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

    /// Whether the replica's claim has been deleted. Kubernetes keeps such a claim, and its volume, until the pod goes.
    pub fn loses_volume(&self) -> bool {
        self.claim.is_some_and(|claim| claim.deleting)
    }

    /// Whether the replica is certain to hold no data.
    pub fn is_blank(&self) -> bool {
        !self.is_running() && self.claim.is_none_or(|claim| !claim.bound && !claim.restored)
    }

    /// Why the replica is not a voter in sync with `leader`, or `None` if it is one. Both the replica and the leader
    /// must say so, because a leader takes a moment to notice that a replica is gone.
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
    /// The best pod to recover from, among those that answer. Recovery keeps the whole log, so how much of the log is
    /// applied does not matter.
    pub fn most_up_to_date(&self) -> Option<&str> {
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

    /// Whether a replica that should vote is about to lose its volume.
    pub fn loses_volume(&self) -> bool {
        self.voters().iter().any(Replica::loses_volume)
    }

    /// Whether `replica` votes, or the leader wants it to. The second case covers a replica that is being rebuilt,
    /// which has no vote for the moment.
    pub fn needs(&self, leader: Leader, replica: &Replica) -> bool {
        let asked = leader.replica.pod.as_ref().and_then(|pod| pod.voters).unwrap_or(1).min(self.shape.voters);
        leader.report.voters.contains(&replica.ordinal) || replica.ordinal < asked
    }

    /// Whether the member has a leader and every needed replica is in sync. New replicas do not count, since they get
    /// no vote until the leader has been restarted.
    pub fn is_steady(&self) -> bool {
        let keeps_up = |leader, it: &Replica| !self.needs(leader, it) || it.lag(Some(leader)).is_none();
        self.voters().iter().all(|it| self.leader().is_some_and(|leader| keeps_up(leader, it)))
    }

    /// The ordinals of the voters that are in sync, according to both the leader and themselves.
    pub fn in_sync(&self) -> Vec<u8> {
        let leader = self.leader();
        let keep_up = self.replicas.iter().filter(|replica| replica.lag(leader).is_none());
        keep_up.map(|replica| replica.ordinal).collect()
    }

    /// What is wrong with each replica that should vote and is not in sync.
    pub fn lag(&self) -> Option<String> {
        let leader = self.leader();
        let mut lags: Vec<String> = self.voters().iter().filter_map(|replica| replica.lag(leader)).collect();
        if lags.is_empty() {
            return None;
        }
        if let Some(fault) = leader.and_then(|leader| leader.report.fault.clone()) {
            lags.push(fault);
        }
        Some(lags.join("; "))
    }
}
