//! Who a replica is, and what it has promised. It lives and dies with the volume.

use serde::{Deserialize, Serialize};

use crate::types::Ballot;

/// Random, except that its lowest byte is the replica's ordinal.
pub(crate) type ReplicaId = u64;
/// Drawn at each founding. Replicas of different groups have logs that do not compare, so they refuse each other.
pub(crate) type GroupId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub(crate) id: ReplicaId,
    /// It is saved before the replica takes any entry or casts any vote.
    pub(crate) group: Option<GroupId>,
    pub(crate) ballot: Option<Ballot>,
    /// The group that it was in before it was recovered.
    pub(crate) supersedes: Option<GroupId>,
}

impl Identity {
    pub(crate) fn new(ordinal: u8, random: &mut fastrand::Rng) -> Self {
        Self { id: random.u64(..) << 8 | u64::from(ordinal), group: None, ballot: None, supersedes: None }
    }

    /// The same replica as the only voter of a new group, whose first entry has `term`.
    pub(crate) fn founder(self, term: u64, random: &mut fastrand::Rng) -> Self {
        let ballot = Ballot { term, candidate: self.id, elected: false };
        Self { group: Some(random.u64(..)), ballot: Some(ballot), ..self }
    }
}

pub(crate) fn ordinal(id: ReplicaId) -> u8 {
    id as u8
}
