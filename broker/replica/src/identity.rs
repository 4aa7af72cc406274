//! A replica's id, group and vote. They are stored on the volume and are lost with it.

use crate::format::{Ballot, GroupId, Identity, ReplicaId};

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

/// Formats a group's id as text, because not every JSON reader keeps 64 bits of a number.
pub(crate) fn group_name(group: GroupId) -> String {
    format!("{group:016x}")
}
