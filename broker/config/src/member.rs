//! One member's place among the servers of a broker, and what it reports about that.

use serde::{Deserialize, Serialize};

use crate::UpdateError;

pub const MEMBERS_MAX: usize = 32;
/// The member that keeps topics' subscriptions and units of order, and runs bridges and listeners. It never leaves.
pub const HOME_MEMBER: u32 = 0;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Members {
    /// The index of the member that this configuration is for.
    pub index: u32,
    /// The `host:port` of each replica's control port, for each member, including those that are leaving.
    pub addresses: Vec<Vec<String>>,
    /// Members from this index on are leaving.
    pub staying: u32,
}

impl Members {
    pub fn is_leaving(&self, index: u32) -> bool {
        index >= self.staying
    }

    /// The indexes of all members but this one.
    pub fn others(&self) -> impl Iterator<Item = u32> + use<> {
        let own = self.index;
        (0..self.addresses.len() as u32).filter(move |index| *index != own)
    }

    pub(crate) fn check(&self, current: Option<&Self>) -> Result<(), UpdateError> {
        let count = self.addresses.len();
        let fault = if count > MEMBERS_MAX {
            format!("a broker may have {MEMBERS_MAX} members")
        } else if self.index as usize >= count || !(1..=count).contains(&(self.staying as usize)) {
            format!("members.index must be below {count}, and members.staying from 1 to {count}")
        } else if self.addresses.iter().any(Vec::is_empty) {
            "every member needs an address".into()
        } else if let Some(current) = current.filter(|current| current.index != self.index) {
            format!("this store belongs to member {}, not {}", current.index, self.index)
        } else {
            return Ok(());
        };
        Err(UpdateError::Refused(fault))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MemberStatus {
    pub index: u32,
    pub state: MemberState,
    /// While the member drains, what it is waiting for.
    pub message: String,
    /// While the member drains, how many messages it still stores.
    pub remaining: u64,
    /// Messages that another member has, or may have, and that stay reserved here until it says what became of them.
    pub in_doubt: u64,
    /// Messages that moved to other members since the start, and that came from them.
    pub forwarded: u64,
    pub received: u64,
    pub others: Vec<OtherMember>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemberState {
    #[default]
    Serving,
    /// The member is leaving, and accepts no clients.
    Draining,
    /// The member stores nothing, and no other member needs anything from it.
    Drained,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OtherMember {
    pub index: u32,
    pub reachable: bool,
    /// Why the member cannot be reached, or why it refuses messages.
    pub fault: Option<String>,
}
