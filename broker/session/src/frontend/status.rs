//! The part of the broker's status that the engine and the connections know.

use rustc_hash::FxHashMap;
use weir_config::status::{Counters, FactoryStatus, Status};
use weir_engine::DestinationId;

use super::Frontend;

impl Frontend {
    pub fn counters(&self) -> Counters {
        self.shared.admission.counters
    }

    /// How many producers are attached to a destination.
    pub fn producer_count(&self, destination: DestinationId) -> u64 {
        let targets = self.connections.iter().flat_map(|connection| connection.links().producers().targets());
        targets.filter(|target| *target == destination).count() as u64
    }

    /// The caller adds what only it knows: the revision, the version and the recent events.
    pub fn status(&mut self) -> Status {
        let (mut status, ids) = self.engine_mut().status();
        let mut producers = FxHashMap::<DestinationId, u64>::default();
        let mut sessions = FxHashMap::<&str, u32>::default();
        for connection in self.connections.iter() {
            for destination in connection.links().producers().targets() {
                *producers.entry(destination).or_default() += 1;
            }
            if let Some(factory) = connection.pool() {
                *sessions.entry(factory).or_default() += connection.session_count();
            }
            status.connections += u64::from(connection.is_open());
        }
        for (destination, id) in status.destinations.iter_mut().zip(ids) {
            destination.producers = producers.get(&id).copied().unwrap_or(0);
        }
        status.sum_queue_patterns();
        let configuration = self.engine().configuration();
        status.store.lost_store.clone_from(&configuration.lost_store);
        let factories = configuration.factories.iter().map(|factory| {
            let (connections, waiting) = self.shared.admission.pools.usage(&factory.id.uid);
            let sessions = sessions.get(factory.id.uid.as_str()).copied().unwrap_or(0);
            FactoryStatus { id: factory.id.clone(), connections, waiting, sessions }
        });
        Status {
            member: self.members().status(self.engine(), self.now_ms()),
            counters: self.counters(),
            factories: factories.collect(),
            ..status
        }
    }
}
