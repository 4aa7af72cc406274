//! The container ids that other members have announced, to recognise a client that has failed over from one of them.

use rustc_hash::FxHashMap;

use crate::security::digest;

/// Twice this many ids are kept, and the older half goes at once.
const GENERATION_MAX: usize = 32_768;

/// Where a container id was in use before it came here.
#[derive(Clone, Copy)]
pub(crate) struct Sighting {
    pub member: u32,
    /// How often the link to that member had been lost by then.
    losses: u64,
    /// Qpid JMS made the id up for one connection, so only failover can bring it to another member.
    is_generated: bool,
}

#[derive(Default)]
pub(crate) struct Sightings {
    newer: FxHashMap<u128, Sighting>,
    older: FxHashMap<u128, Sighting>,
    losses: FxHashMap<u32, u64>,
}

fn key(namespace: &str, container: &str) -> u128 {
    digest(format!("{namespace}\0{container}").as_bytes())
}

impl Sightings {
    pub(crate) fn record(&mut self, member: u32, namespace: &str, container: &str) {
        if self.newer.len() >= GENERATION_MAX {
            self.older = std::mem::take(&mut self.newer);
        }
        let sighting = Sighting { member, losses: self.losses_of(member), is_generated: container.starts_with("ID:") };
        self.newer.insert(key(namespace, container), sighting);
    }

    pub(crate) fn lose(&mut self, member: u32) {
        *self.losses.entry(member).or_default() += 1;
    }

    pub(crate) fn take(&mut self, namespace: &str, container: &str) -> Option<Sighting> {
        let key = key(namespace, container);
        let older = self.older.remove(&key);
        self.newer.remove(&key).or(older)
    }

    /// Whether the client came here by failover, and not as a new connection with a client id that it always uses.
    pub(crate) fn shows_failover(&self, sighting: Sighting) -> bool {
        sighting.is_generated || self.losses_of(sighting.member) > sighting.losses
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
        let mut sightings = Sightings::default();
        sightings.lose(1);
        sightings.record(1, "shop", "billing");
        let sighting = sightings.take("shop", "billing").unwrap();
        assert!(!sightings.shows_failover(sighting));
        sightings.lose(1);
        assert!(sightings.shows_failover(sighting));
    }
}
