//! What a replica knows of its group, for its status and for forwarding client connections to the leader.

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use weir_config::replica::{ReplicaStatus, Role};

use crate::context::{Context, SILENCE_MAX, State};
use crate::format::{Position, ReplicaId, Roster};
use crate::identity::{group_name, ordinal};

const FAULT_MEMORY: Duration = Duration::from_secs(5);

/// Which replica serves clients. It seldom changes, so every forwarded connection can afford to watch it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub group: Option<u64>,
    /// The leader's ordinal and term. This replica is named only while its engine serves.
    pub leader: Option<(u8, u64)>,
    /// On the leader, a bit for each ordinal that answers.
    heard: u64,
}

impl Route {
    pub fn hears(&self, ordinal: u8) -> bool {
        self.heard.checked_shr(ordinal.into()).is_some_and(|bits| bits & 1 == 1)
    }
}

impl State {
    pub(crate) fn roster(&self) -> Roster {
        let of = |raft: &crate::types::Raft| Roster::of(raft.metrics().borrow_watched().membership_config.membership());
        self.raft.as_ref().map(of).unwrap_or_default()
    }

    /// On the leader, the last entry that each other replica is known to have.
    pub(crate) fn matched(&self) -> Vec<(ReplicaId, u64)> {
        let replication = self.raft.as_ref().and_then(|raft| raft.metrics().borrow_watched().replication.clone());
        let others = replication.into_iter().flatten().filter(|(id, _)| *id != self.identity.id);
        others.map(|(id, matched)| (id, matched.map_or(0, |matched| matched.index))).collect()
    }

    /// Returns the last index that replica `id` has acknowledged to this replica as the leader of `term`, or zero.
    pub(crate) fn acknowledged_by(&self, id: ReplicaId, term: u64) -> u64 {
        let Some(metrics) = self.raft.as_ref().map(|raft| raft.metrics()) else { return 0 };
        let metrics = metrics.borrow_watched();
        let matched = metrics.replication.as_ref().and_then(|replication| *replication.get(&id)?);
        match matched {
            Some(matched) if metrics.current_term == term => matched.index,
            _ => 0,
        }
    }

    /// On the leader, the replicas that answer and keep up, itself among them.
    pub(crate) fn in_sync(&self) -> BTreeSet<ReplicaId> {
        let others =
            self.matched().into_iter().filter(|(id, index)| self.hears(*id) && *index >= self.in_sync_index.max(1));
        others.map(|(id, _)| id).chain([self.identity.id]).collect()
    }

    fn leader(&self) -> Option<(u8, u64)> {
        let heard = self.leader.filter(|(_, at)| at.elapsed() < SILENCE_MAX);
        let own = self.serving_term.map(|term| (ordinal(self.identity.id), term));
        own.or(heard.map(|(ballot, _)| (ordinal(ballot.candidate), ballot.term)))
    }

    pub(crate) fn status(&self) -> ReplicaStatus {
        let (id, mut voters) = (self.identity.id, self.roster().all_voters());
        let votes = voters.contains(&id);
        let mut in_sync = BTreeSet::new();
        // A change is over only once it is committed, and a follower may be slow to learn of that.
        if let Some(raft) = &self.raft
            && self.serving_term.is_some()
        {
            let committed = Roster::of(raft.metrics().borrow_watched().committed_membership_config.membership());
            voters.extend(committed.all_voters());
            // Until the change is committed a crash could undo it, so a new voter is not yet reported as in sync.
            in_sync = self.in_sync();
            in_sync.retain(|id| committed.voters.iter().all(|set| set.contains(id)));
        }
        let ordinals = |ids: &mut dyn Iterator<Item = &ReplicaId>| {
            ids.copied().map(ordinal).collect::<BTreeSet<u8>>().into_iter().collect()
        };
        let behind: Vec<u8> = voters.difference(&in_sync).copied().map(ordinal).collect();
        let applied = self.raft.as_ref().and_then(|raft| raft.metrics().borrow_watched().last_applied);
        let last = self.raft.as_ref().and_then(|raft| raft.data_metrics().borrow_watched().last_log);
        let last = last.map(Position::from);
        let fault = self.fault.as_ref().filter(|(_, at)| at.elapsed() < FAULT_MEMORY).map(|(fault, _)| fault.clone());
        ReplicaStatus {
            ordinal: ordinal(id),
            role: match self.serving_term {
                Some(_) => Role::Leader,
                None if votes => Role::Follower,
                None => Role::Learner,
            },
            leader: self.leader().map(|(ordinal, _)| ordinal),
            term: self.identity.ballot.map_or(0, |ballot| ballot.term),
            applied: applied.map_or(0, |applied| applied.index),
            log_term: last.map_or(0, |last| last.term),
            log_index: last.map_or(0, |last| last.index),
            voters: ordinals(&mut voters.iter()),
            // While a rebuilt replica takes its old self's place, both vote under one ordinal.
            in_sync: ordinals(&mut voters.iter().filter(|id| behind.iter().all(|other| *other != ordinal(**id)))),
            catching_up: !self.has_caught_up && self.serving_term.is_none(),
            fault,
            group: self.identity.group.map(group_name),
            supersedes: self.identity.supersedes.map(group_name),
            ..ReplicaStatus::default()
        }
    }
}

impl Context {
    /// Updates the route for those that watch it, and logs changes in the group and new faults.
    pub(crate) fn publish_status(&self) {
        let mut state = self.state();
        let heard = state.heard.keys().filter(|id| state.serving_term.is_some() && state.hears(**id));
        let heard = heard.fold(0, |bits, id| bits | 1u64.checked_shl(ordinal(*id).into()).unwrap_or(0));
        let route = Route { group: state.identity.group, leader: state.leader(), heard };
        self.route.send_if_modified(|current| std::mem::replace(current, route) != route);

        let (now, before) = (state.status(), &state.last_logged_status);
        if (now.role, now.leader, &now.voters) != (before.role, before.leader, &before.voters) {
            let ReplicaStatus { role, leader, term, voters, .. } = &now;
            tracing::info!(?role, leader, term, ?voters, "the group of replicas has changed");
        }
        if let Some(fault) = &now.fault
            && now.fault != before.fault
        {
            tracing::error!("{fault}");
        }
        state.last_logged_status = now;
    }
}
