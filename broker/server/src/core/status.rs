//! What the broker says about itself.

use rustc_hash::FxHashMap;
use weir_config::status::{Event, FactoryStatus, Revision, Status};
use weir_engine::{DestinationId, Notice};

use super::Core;

const HISTORY_MAX: usize = 256;

impl Core {
    pub(crate) fn revision(&self) -> Revision {
        let (revision, digest) = self.hub.engine.revision();
        Revision {
            boot_id: self.boot_id.clone(),
            store_id: self.hub.store_id.clone(),
            revision,
            // The operator then sees that this is not what it sent, and sends it again.
            digest: if self.hub.lacks_secrets { String::new() } else { digest.into() },
            format: self.hub.engine.format(),
        }
    }

    pub(crate) fn status(&mut self) -> Status {
        let (mut status, ids) = self.hub.engine.status();
        let (mut producers, mut sessions) =
            (FxHashMap::<DestinationId, u64>::default(), FxHashMap::<&str, u32>::default());
        for peer in self.peers.values() {
            peer.producers().for_each(|destination| *producers.entry(destination).or_default() += 1);
            peer.pool().inspect(|factory| *sessions.entry(factory).or_default() += peer.session_count());
            status.connections += u64::from(peer.is_open());
        }
        for (destination, id) in status.destinations.iter_mut().zip(ids) {
            destination.producers = producers.get(&id).copied().unwrap_or(0);
        }
        status.store.lost_store.clone_from(&self.hub.engine.configuration().lost_store);
        let factories = self.hub.engine.configuration().factories.iter().map(|factory| {
            let (connections, waiting) = self.hub.pools.usage(&factory.id.uid);
            let sessions = sessions.get(factory.id.uid.as_str()).copied().unwrap_or(0);
            FactoryStatus { id: factory.id.clone(), connections, waiting, sessions }
        });
        Status {
            revision: self.revision(),
            version: env!("CARGO_PKG_VERSION").into(),
            member: self.hub.members.status(&self.hub.engine, self.hub.now_ms),
            counters: self.hub.counters,
            factories: factories.collect(),
            events: self.history.iter().cloned().collect(),
            ..status
        }
    }

    pub(crate) fn record(&mut self, notice: Notice) {
        let Notice { resource, warning, reason, message } = notice;
        let (subject, text) = (resource.as_ref().map(ToString::to_string), message.replace(char::is_control, " "));
        if warning {
            tracing::warn!(reason, resource = subject, "{text}");
        } else {
            tracing::info!(reason, resource = subject, "{text}");
        }
        let number = self.history.back().map_or(1, |last| last.number + 1);
        self.history.drain(..self.history.len().saturating_sub(HISTORY_MAX - 1));
        self.history.push_back(Event {
            number,
            at_ms: self.hub.now_ms,
            resource,
            warning,
            reason: reason.into(),
            message: text,
        });
    }
}
