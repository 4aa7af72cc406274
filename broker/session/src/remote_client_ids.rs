//! The client ids that other members have given out. They show that a client has failed over from one of those members.

use rustc_hash::FxHashMap;

use crate::security::digest;

/// Up to twice this many ids are remembered. The older half is forgotten at once, which needs no order to be kept.
const GENERATION_MAX: usize = 32_768;

/// The member where a client id was in use before it came here.
#[derive(Clone, Copy)]
pub(crate) struct PreviousMember {
    pub member: u32,
    /// How often the link to that member had been lost when it announced the id.
    losses: u64,
    /// Qpid JMS made the id up for one connection, so only a failover can bring it to another member.
    is_generated: bool,
}

#[derive(Default)]
pub(crate) struct RemoteClientIds {
    newer: FxHashMap<u128, PreviousMember>,
    older: FxHashMap<u128, PreviousMember>,
    /// How often the link to each member has been lost.
    losses: FxHashMap<u32, u64>,
}

fn key(namespace: &str, client_id: &str) -> u128 {
    digest(format!("{namespace}\0{client_id}").as_bytes())
}

impl RemoteClientIds {
    pub(crate) fn record(&mut self, member: u32, namespace: &str, client_id: &str) {
        if self.newer.len() >= GENERATION_MAX {
            self.older = std::mem::take(&mut self.newer);
        }
        let is_generated = client_id.starts_with("ID:");
        let previous = PreviousMember { member, losses: self.losses_of(member), is_generated };
        self.newer.insert(key(namespace, client_id), previous);
    }

    pub(crate) fn count_loss(&mut self, member: u32) {
        *self.losses.entry(member).or_default() += 1;
    }

    pub(crate) fn take(&mut self, namespace: &str, client_id: &str) -> Option<PreviousMember> {
        let key = key(namespace, client_id);
        let older = self.older.remove(&key);
        self.newer.remove(&key).or(older)
    }

    /// Whether the client came here by failover, and not as a new connection with a client id that it always uses.
    pub(crate) fn shows_failover(&self, previous: PreviousMember) -> bool {
        previous.is_generated || self.losses_of(previous.member) > previous.losses
    }

    fn losses_of(&self, member: u32) -> u64 {
        self.losses.get(&member).copied().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chosen_client_id_shows_a_failover_only_once_its_member_has_been_lost() {
        let mut ids = RemoteClientIds::default();
        ids.count_loss(1);
        ids.record(1, "shop", "billing");
        let previous = ids.take("shop", "billing").unwrap();
        assert!(!ids.shows_failover(previous));
        ids.count_loss(1);
        assert!(ids.shows_failover(previous));
    }
}
