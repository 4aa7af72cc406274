//! Changes to what the broker serves.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use weir_config::format::AddedSetting;
use weir_config::status::Usage;
use weir_config::{DestinationKind, ResourceId, TEMPORARY_PREFIX, Update, UpdateError};
use weir_store::Volume;

use crate::format::{At, Command, Standing};
use crate::{DestinationId, Engine, Event, Facts};

impl Engine {
    /// Proposes a configuration. It is in force at the next [`Event::Configured`].
    pub fn configure(&mut self, update: &Update) -> Result<(), UpdateError> {
        let actual = self.ledger.revision + u64::from(self.configuring);
        let expected = update.expected_revision.unwrap_or(self.ledger.revision);
        if expected != actual || self.configuring {
            return Err(UpdateError::Conflict { expected, actual });
        }
        let mut configuration = update.resolve(&self.ledger.configuration)?;
        configuration.drop_defaults_newer_than(self.journal.format);
        for destination in &configuration.destinations {
            if let Some(AddedSetting { field, format, .. }) = destination.setting_newer_than(self.journal.format) {
                let address = &destination.address;
                let cause = format!("{field} of {address:?} needs format {format}, and the upgrade is not final");
                return Err(UpdateError::Refused(cause));
            }
        }
        let json = serde_json::to_vec(&configuration).map_err(|error| UpdateError::Refused(error.to_string()))?;
        let (digest, destroy) = (update.digest.clone(), update.destroy.iter().cloned().collect());
        let (first_id, configuration) = (self.next_id, Arc::new(configuration));
        self.next_id += configuration.destinations.len() as u64;
        self.journal.propose(Command::Configure { json: json.into(), digest, destroy, first_id, configuration });
        self.journal.require_sync();
        self.configuring = true;
        Ok(())
    }

    /// Proposes to move to a newer format, which every replica and member must read. There is no way back.
    pub fn upgrade(&mut self, volume: &Volume, format: u32) {
        if format > self.journal.format {
            volume.raise_format(format);
            self.journal.format = format;
            self.journal.propose(Command::Upgrade { format, at_ms: self.now_ms });
            self.journal.require_sync();
        }
    }

    /// The format whose commands and settings may be used.
    pub fn format(&self) -> u32 {
        self.ledger.format
    }

    /// Tells a message from an earlier one that had the same sequence, as there can be after a store has gone back in
    /// time. It is zero for what was stored on the first format, whose delivery tags must stay what they were.
    pub fn stamp(&self, facts: &Facts) -> u64 {
        let is_stamped = self.ledger.format >= 2 && facts.stored_at_ms > self.ledger.upgraded_at_ms;
        if is_stamped { facts.stored_at_ms } else { 0 }
    }

    /// Counts updates, and names the last.
    pub fn revision(&self) -> (u64, &str) {
        (self.ledger.revision, &self.ledger.digest)
    }

    /// Proposes a temporary destination, and returns its address too. `name` must be new and hard to guess.
    pub fn create_temporary(&mut self, kind: DestinationKind, namespace: &str, name: &str) -> (DestinationId, String) {
        let away = self.ledger.configuration.members.as_ref().filter(|_| self.is_away());
        let owner = away.map(|members| format!("{}/", members.index)).unwrap_or_default();
        let (id, address) = (DestinationId(self.new_id()), format!("{TEMPORARY_PREFIX}{owner}{name}"));
        self.journal.propose(Command::CreateTemporary {
            id,
            kind,
            address: address.clone(),
            namespace: namespace.into(),
        });
        (id, address)
    }

    /// Proposes to destroy a temporary or retained destination with its messages. Returns whether it is one.
    pub fn destroy(&mut self, id: DestinationId) -> bool {
        let allowed = match self.ledger.destinations.get(&id).map(|destination| destination.standing) {
            // The configuration on its way may be about to declare it again.
            Some(Standing::Retained) => !self.configuring,
            None | Some(Standing::Temporary) => true,
            Some(Standing::Declared | Standing::Hidden) => false,
        };
        if allowed {
            self.journal.propose(Command::Destroy { id });
        }
        allowed
    }

    /// The retained destinations at an address, with their last owners.
    pub fn find_retained(&self, address: &str) -> Vec<(DestinationId, ResourceId)> {
        let retained = self.ledger.destinations.iter().filter(|(_, found)| found.standing == Standing::Retained);
        retained.filter(|(_, found)| found.address == address).map(|(id, found)| (*id, found.owner.clone())).collect()
    }

    pub(crate) fn configured(&mut self) {
        self.configuring = false;
        let configuration = self.ledger.configuration.clone();
        let quotas: FxHashMap<&str, usize> = configuration
            .quotas
            .iter()
            .enumerate()
            .map(|(position, quota)| (quota.id.uid.as_str(), position))
            .collect();
        self.pools = vec![Usage::default(); configuration.quotas.len()];
        self.addresses.clear();
        let (mut changed, mut stale_lanes) = (Vec::new(), Vec::new());
        for (&id, destination) in &self.ledger.destinations {
            let Some(view) = self.views.get_mut(&id) else { continue };
            if destination.in_service() {
                self.addresses.insert(destination.address.clone(), id);
            }
            view.quota = destination.settings.quota.as_deref().and_then(|uid| quotas.get(uid).copied());
            if let Some(quota) = view.quota {
                self.pools[quota].messages += view.charged.messages;
                self.pools[quota].bytes += view.charged.bytes;
            }
            let edited = !Arc::ptr_eq(&view.settings, &destination.settings);
            view.settings = destination.settings.clone();
            // An error destination may have come into service for messages that were waiting for it.
            let parked = |held: bool| held || !view.expired.is_empty();
            let stale = destination.cursors.iter().filter(|(_, cursor)| edited || parked(!cursor.held.is_empty()));
            stale_lanes.extend(stale.map(|(&cursor, _)| (At { destination: id, cursor }, destination.in_service())));
            changed.push(id);
        }
        for (at, in_service) in stale_lanes {
            if !in_service {
                self.cancel_consumers(at.cursor);
            }
            self.rebuild(at);
        }
        self.buffer.configure(configuration.broker.message_buffer_bytes, configuration.broker.swapping);
        for id in changed {
            self.check_thresholds(id);
            self.page_out_if_armed(id);
        }
        if !configuration.broker.swapping && self.charged.bytes > configuration.broker.message_buffer_bytes {
            let message = "swapping is off, but the stored messages exceed messageBuffer; some are served from disk";
            self.events.push_back(Event::notice(None, true, "BacklogExceedsBuffer", message.into()));
        }
        self.drop_empty_retained();
        self.configure_replies();
        self.waiting.room_changed();
        self.events.push_back(Event::Configured);
    }

    /// Retained destinations that hold nothing are not worth listing.
    fn drop_empty_retained(&mut self) {
        let empty = self.ledger.destinations.iter().filter(|(id, found)| {
            let mut subscriptions = found.cursors.values().filter_map(|cursor| cursor.subscription.as_ref());
            let keeps_promises = !found.streams.is_empty() || subscriptions.any(|found| !found.is_members());
            found.standing == Standing::Retained
                && !keeps_promises
                && self.views.get(id).is_some_and(|view| view.is_empty())
        });
        empty.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| _ = self.destroy(id));
    }
}
