//! What one replica says of itself and its group: the body of `GET /v1/replica`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The replica was started without peers, and serves its own store.
    #[default]
    Alone,
    /// The replica serves clients, and a majority answers it.
    Leader,
    /// The replica votes, and forwards its clients' connections to the leader.
    Follower,
    /// The replica does not vote: it waits to be added, is catching up, or has been removed.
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
    /// The ordinals of the voters, in ascending order. During a change these are both the old voters and the new.
    pub voters: Vec<u8>,
    /// The voters that answer and keep up, including the leader. Only the leader reports this.
    pub in_sync: Vec<u8>,
    /// The replica has not had every committed entry at any time since it started, so another replica's absence could
    /// stall sends.
    pub catching_up: bool,
    /// What keeps this replica, or one that it leads, out of the group until somebody acts.
    pub fault: Option<String>,
    /// The name of the replica's group. Each founding and each recovery makes a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The group that the replica was in before it was recovered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<String>,
    /// The newest format version that its release reads.
    #[serde(default = "crate::format::unannounced")]
    pub newest_format: u32,
    /// The time since the replica's process started.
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
        if self.role == Role::Learner {
            return None;
        }
        let group = self.group.clone()?;
        if others.any(|other| other.supersedes.as_ref() == Some(&group)) { Some(Superseded { group }) } else { None }
    }

    /// Whether this replica is the one that holds the current configuration and serves the messages.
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
