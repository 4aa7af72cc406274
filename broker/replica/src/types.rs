//! openraft's types, and how they convert to and from ours.

use std::collections::BTreeSet;
use std::{fmt, io};

use bytes::Bytes;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, StoredMembershipOf, VoteOf};
use openraft::vote::leader_id_std;
use openraft::{EmptyNode, EntryPayload, LogId, Membership, StoredMembership};
use serde::{Deserialize, Serialize};
use weir_store::{Coverage, EntryKind, LoggedEntry};

use crate::format::{Ballot, Position, ReplicaId, Roster};
use crate::state_machine::StateMachine;

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Batch,
        R = (),
        NodeId = ReplicaId,
        Node = EmptyNode,
        LeaderId = leader_id_std::LeaderId<u64, ReplicaId>,
);

pub(crate) type Raft = openraft::Raft<Types, StateMachine>;

/// The commands of one entry. They hold users' messages and secrets, so they are never shown.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Batch(pub Bytes);

impl fmt::Display for Batch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes", self.0.len())
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Position {
    pub(crate) fn of(entry: &LoggedEntry) -> Self {
        Self { term: entry.term, index: entry.index }
    }

    pub(crate) fn covered(covers: &Coverage) -> Option<Self> {
        (covers.index > 0).then_some(Self { term: covers.term, index: covers.index })
    }
}

impl From<LogIdOf<Types>> for Position {
    fn from(id: LogIdOf<Types>) -> Self {
        Self { term: id.leader_id.term, index: id.index }
    }
}

impl From<Position> for LogIdOf<Types> {
    fn from(position: Position) -> Self {
        LogId::new(leader_id_std::CommittedLeaderId::new(position.term), position.index)
    }
}

impl From<VoteOf<Types>> for Ballot {
    fn from(vote: VoteOf<Types>) -> Self {
        Self { term: vote.leader_id.term, candidate: vote.leader_id.voted_for, elected: vote.committed }
    }
}

impl From<Ballot> for VoteOf<Types> {
    fn from(ballot: Ballot) -> Self {
        Self { committed: ballot.elected, ..Self::new(ballot.term, ballot.candidate) }
    }
}

impl Roster {
    pub(crate) fn sole(id: ReplicaId) -> Self {
        Self { voters: vec![[id].into()], learners: BTreeSet::new() }
    }

    pub(crate) fn of(membership: &Membership<ReplicaId, EmptyNode>) -> Self {
        Self { voters: membership.get_joint_config().clone(), learners: membership.learner_ids().collect() }
    }

    pub(crate) fn all_voters(&self) -> BTreeSet<ReplicaId> {
        self.voters.iter().flatten().copied().collect()
    }

    fn into_membership(self) -> Membership<ReplicaId, EmptyNode> {
        Membership::new_with_defaults(self.voters, self.learners)
    }
}

pub(crate) fn to_logged(entry: EntryOf<Types>) -> LoggedEntry {
    let (kind, payload) = match entry.payload {
        EntryPayload::Blank => (EntryKind::Blank, Bytes::new()),
        EntryPayload::Normal(batch) => (EntryKind::Commands, batch.0),
        EntryPayload::Membership(membership) => (EntryKind::Membership, Roster::of(&membership).encode().into()),
    };
    LoggedEntry { kind, term: entry.log_id.leader_id.term, index: entry.log_id.index, payload }
}

pub(crate) fn to_entry(logged: LoggedEntry) -> io::Result<EntryOf<Types>> {
    let log_id = Position::of(&logged).into();
    let payload = match logged.kind {
        EntryKind::Blank => EntryPayload::Blank,
        EntryKind::Commands => EntryPayload::Normal(Batch(logged.payload)),
        EntryKind::Membership => EntryPayload::Membership(Roster::decode(&logged.payload)?.into_membership()),
    };
    Ok(openraft::Entry { log_id, payload })
}

pub(crate) fn to_meta(covers: &Coverage) -> io::Result<SnapshotMetaOf<Types>> {
    let stored = |entry: &LoggedEntry| -> io::Result<StoredMembershipOf<Types>> {
        Ok(StoredMembership::new(Some(Position::of(entry).into()), Roster::decode(&entry.payload)?.into_membership()))
    };
    Ok(openraft::SnapshotMeta {
        last_log_id: Position::covered(covers).map(Into::into),
        last_membership: covers.membership.as_ref().map(stored).transpose()?.unwrap_or_default(),
    })
}
