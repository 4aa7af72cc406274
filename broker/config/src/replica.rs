//! What one replica says of itself and its group: the body of `GET /v1/replica`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It was started without peers, and serves its own store.
    #[default]
    Alone,
    /// It serves clients, and a majority hears it.
    Leader,
    /// It votes, and carries its clients to the leader.
    Follower,
    /// It does not vote: it waits to be added, is catching up, or has been removed.
    Learner,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ReplicaStatus {
    pub ordinal: u8,
    pub role: Role,
    /// The ordinal of the leader, while one is heard from.
    pub leader: Option<u8>,
    pub term: u64,
    /// The last entry of the log that this replica has applied.
    pub applied: u64,
    /// The term of the last entry in its log, applied or not.
    pub log_term: u64,
    /// That entry's index.
    pub log_index: u64,
    /// The ordinals that vote, rising. During a change these are the old voters and the new.
    pub voters: Vec<u8>,
    /// Only the leader says: the voters that answer and keep up, itself among them.
    pub in_sync: Vec<u8>,
    /// Since it started it has not yet had all that is committed, so another replica's absence could stall sends.
    pub catching_up: bool,
    /// What keeps this replica, or one that it leads, out of the group until somebody acts.
    pub fault: Option<String>,
    /// Names its group. Each founding and each recovery makes a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The group that it was in before it was recovered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<String>,
    /// The newest format version that its release reads.
    #[serde(default = "crate::format::unannounced")]
    pub newest_format: u32,
    /// Since its process started.
    pub uptime_ms: u64,
}

/// The body of `PUT /v1/replica/superseded`: a replica of this group is to stand down, since another has been recovered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Superseded {
    pub group: String,
}

impl ReplicaStatus {
    /// What to tell this replica, if it still votes in a group that one of the others was recovered from.
    pub fn superseded_by<'a>(&self, mut others: impl Iterator<Item = &'a Self>) -> Option<Superseded> {
        let group = self.group.clone().filter(|_| self.role != Role::Learner)?;
        others.any(|other| other.supersedes.as_ref() == Some(&group)).then_some(Superseded { group })
    }

    /// Whether it answers for the configuration and the messages.
    pub fn serves(&self) -> bool {
        matches!(self.role, Role::Alone | Role::Leader)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_voter_of_the_group_that_was_recovered_from_is_superseded() {
        let replica = |role, group: &str, supersedes: Option<&str>| ReplicaStatus {
            role,
            group: Some(group.into()),
            supersedes: supersedes.map(String::from),
            ..ReplicaStatus::default()
        };
        let all = [
            replica(Role::Leader, "new", Some("old")),
            replica(Role::Leader, "old", None),
            replica(Role::Learner, "old", None),
            replica(Role::Follower, "other", None),
        ];
        let told = all.each_ref().map(|replica| replica.superseded_by(all.iter()).is_some());
        assert_eq!(told, [false, true, false, false]);
    }
}
