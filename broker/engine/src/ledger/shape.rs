//! Commands that add and remove destinations and subscriptions.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use weir_config::{DestinationKind, ResourceId};

use super::{At, Destination, Effect, Ledger, Standing, Subscription};
use crate::DestinationId;
use crate::exchange::REPLIES_PREFIX;

impl Ledger {
    pub(super) fn restart(&mut self) {
        self.staged.keys().copied().collect::<Vec<_>>().into_iter().for_each(|transaction| self.rollback(transaction));
        self.blobs.keys().copied().collect::<Vec<_>>().into_iter().for_each(|blob| self.drop_blob_if_unused(blob));
        self.destroy_where(|found| found.standing == Standing::Temporary && !found.address.starts_with(REPLIES_PREFIX));
        let mut volatile = Vec::new();
        for (&destination, state) in &mut self.destinations {
            for (&cursor, state) in &mut state.cursors {
                state.restart();
                if state.subscription.as_ref().is_some_and(|subscription| !subscription.key.durable) {
                    volatile.push(At { destination, cursor });
                }
            }
        }
        volatile.into_iter().for_each(|at| self.unsubscribe(at));
    }

    /// Puts the configuration that has just been stored in force.
    pub(super) fn configure(&mut self, destroy: &[String], first_id: u64) {
        self.revision += 1;
        let declared =
            |destination: &Destination| matches!(destination.standing, Standing::Declared | Standing::Retained);
        self.destroy_where(|destination| declared(destination) && destroy.contains(&destination.owner.uid));
        self.declare_destinations(first_id);
        self.effects.push(Effect::Configured);
    }

    /// Gives each configured destination its settings, and retains the rest.
    pub(super) fn declare_destinations(&mut self, mut next_id: u64) {
        let configuration = self.configuration.clone();
        let key = |settings: &weir_config::Destination| {
            (settings.id.namespace.clone(), settings.kind, settings.address.clone())
        };
        let mut wanted: FxHashMap<_, _> =
            configuration.destinations.iter().map(|settings| (key(settings), settings)).collect();
        for destination in self.destinations.values_mut() {
            if matches!(destination.standing, Standing::Declared | Standing::Retained) {
                match wanted.remove(&key(&destination.settings)) {
                    Some(settings) => destination.declare(settings),
                    None => {
                        destination.standing = Standing::Retained;
                        destination.use_default_settings();
                    }
                }
            }
        }
        for settings in &configuration.destinations {
            if wanted.remove(&key(settings)).is_some() {
                let id = DestinationId(next_id);
                let mut destination = Destination::new(
                    id,
                    Standing::Declared,
                    settings.kind,
                    settings.address.clone(),
                    settings.id.clone(),
                );
                destination.declare(settings);
                self.add_destination(id, destination);
                next_id = next_id.saturating_add(1);
            }
        }
    }

    pub(super) fn create_temporary(
        &mut self,
        id: DestinationId,
        kind: DestinationKind,
        address: String,
        namespace: String,
    ) {
        let owner = ResourceId { namespace, ..ResourceId::default() };
        self.add_destination(id, Destination::new(id, Standing::Temporary, kind, address, owner));
    }

    fn add_destination(&mut self, id: DestinationId, destination: Destination) {
        self.saw_id(id.0);
        self.effects.push(Effect::DestinationAdded(id));
        self.effects
            .extend(destination.cursors.keys().map(|&cursor| Effect::CursorAdded(At { destination: id, cursor })));
        self.destinations.insert(id, Box::new(destination));
    }

    fn destroy_where(&mut self, doomed: impl Fn(&Destination) -> bool) {
        let ids: Vec<_> =
            self.destinations.iter().filter(|(_, destination)| doomed(destination)).map(|(id, _)| *id).collect();
        ids.into_iter().for_each(|id| self.destroy(id));
    }

    pub(super) fn destroy(&mut self, id: DestinationId) {
        let cursors = self.destinations.get(&id).into_iter().flat_map(|found| found.cursors.keys().copied());
        cursors.collect::<Vec<_>>().into_iter().for_each(|cursor| self.return_loans(At { destination: id, cursor }));
        let Some(destination) = self.destinations.remove(&id) else { return };
        for cursor in destination.cursors.into_keys() {
            self.annotations.remove_cursor(cursor);
            self.effects.push(Effect::CursorDropped(cursor));
        }
        self.effects.push(Effect::DestinationDropped { id, messages: destination.messages });
        destination.blobs.into_values().for_each(|blob| self.release_blob(blob));
    }

    pub(super) fn subscribe(&mut self, at: At, subscription: Subscription) {
        self.saw_id(at.cursor.0);
        if let Some(destination) = self.destinations.get_mut(&at.destination) {
            destination.cursors.entry(at.cursor).or_default().subscription = Some(subscription);
            self.effects.push(Effect::CursorAdded(at));
        }
    }

    pub(super) fn unsubscribe(&mut self, at: At) {
        self.return_loans(at);
        self.change(at, Effect::CursorClosing(at), |cursor| cursor.closing = true);
        self.drop_cursor_if_closed(at);
    }

    pub(super) fn drop_cursor_if_closed(&mut self, at: At) {
        if let Some(destination) = self.destinations.get_mut(&at.destination)
            && destination.cursors.get(&at.cursor).is_some_and(|cursor| cursor.closing && cursor.live.is_empty())
        {
            destination.cursors.remove(&at.cursor);
            self.effects.push(Effect::CursorDropped(at.cursor));
        }
    }
}

impl Destination {
    fn declare(&mut self, settings: &weir_config::Destination) {
        self.standing = Standing::Declared;
        if *self.settings != *settings {
            self.owner = settings.id.clone();
            self.settings = Arc::new(settings.clone());
        }
        if !settings.paused.insertion {
            self.hidden = Default::default();
        }
    }
}
