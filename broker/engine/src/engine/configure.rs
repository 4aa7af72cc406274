//! Changes to what the broker serves.

use std::sync::Arc;

use weir_config::format::AddedSetting;
use weir_config::{Configuration, DestinationKind, TEMPORARY_PREFIX, Update, UpdateError};
use weir_store::Volume;

use super::Engine;
use crate::format::{Command, CopyPurpose, DestinationId, Lifecycle, SiteCommand};
use crate::interface::Event;
use crate::leader::copy_routes::CopyRoutes;
use crate::ledger::Destination;

impl Engine {
    pub fn configuration(&self) -> &Arc<Configuration> {
        self.ledger.configuration()
    }

    /// How many configurations have been applied, and the digest of the last.
    pub fn revision(&self) -> (u64, &str) {
        (self.ledger.revision(), self.ledger.digest())
    }

    /// The format whose commands and settings may be used.
    pub fn format(&self) -> u32 {
        self.ledger.format()
    }

    /// Proposes a configuration. It is in force at the next [`Event::Configured`].
    pub fn configure(&mut self, update: &Update) -> Result<(), UpdateError> {
        let is_new = self.ledger.revision() == 0 && self.ledger.site().ancestry.is_none();
        let journal = &mut self.leader.journal;
        let actual = self.ledger.revision() + u64::from(journal.is_configuring());
        let expected = update.expected_revision.unwrap_or(self.ledger.revision());
        if expected != actual || journal.is_configuring() || journal.is_promoting() {
            return Err(UpdateError::Conflict { expected, actual });
        }
        let mut configuration = update.resolve(self.ledger.configuration())?;
        configuration.drop_defaults_newer_than(journal.format());
        if let Some((id, AddedSetting { field, format })) = configuration.settings_newer_than(journal.format()).next() {
            let cause = format!("{field} of {:?} needs format {format}, and the upgrade is not final", id.name);
            return Err(UpdateError::Refused(cause));
        }
        if let Some(AddedSetting { field, format }) = configuration.broker.newer_than(journal.format()) {
            return Err(UpdateError::Refused(format!("{field} needs format {format}, and the upgrade is not final")));
        }
        let json = serde_json::to_vec(&configuration).map_err(|error| UpdateError::Refused(error.to_string()))?;
        if is_new && configuration.broker.restore_from.is_some() {
            journal.propose(Command::Site(Box::new(SiteCommand::BeginCopy(CopyPurpose::Restore))));
        }
        let first_id = journal.new_ids(configuration.destinations.len() as u64);
        journal.propose(Command::Configure {
            json: json.into_boxed_slice().into(),
            digest: update.digest.clone(),
            destroy: update.destroy.iter().cloned().collect(),
            first_id,
            configuration: Arc::new(configuration),
        });
        journal.require_sync();
        Ok(())
    }

    /// Proposes to move to a newer format, which every replica and member must be able to read. There is no way back.
    pub fn upgrade(&mut self, volume: &Volume, format: u32) {
        let journal = &mut self.leader.journal;
        if format > journal.format() {
            volume.raise_format(format);
            journal.propose(Command::Upgrade { format, at_ms: self.now_ms });
            journal.require_sync();
        }
    }

    /// Proposes a temporary destination, and returns its address too. `name` must be new and hard to guess.
    pub fn create_temporary(&mut self, kind: DestinationKind, namespace: &str, name: &str) -> (DestinationId, String) {
        // The address names a member that is away, so that the others know where to send replies.
        let address = match &self.configuration().members {
            Some(members) if self.is_away() => format!("{TEMPORARY_PREFIX}{}/{name}", members.index),
            _ => format!("{TEMPORARY_PREFIX}{name}"),
        };
        let journal = &mut self.leader.journal;
        let id = DestinationId(journal.new_id());
        journal.propose(Command::CreateTemporary { id, kind, address: address.clone(), namespace: namespace.into() });
        (id, address)
    }

    /// Proposes to destroy a temporary or a retained destination with its messages. Returns false for any other.
    pub fn destroy(&mut self, id: DestinationId) -> bool {
        let is_allowed = match self.ledger.destination(id).map(Destination::lifecycle) {
            // The configuration on its way may be about to declare the destination again.
            Some(Lifecycle::Retained) => !self.leader.journal.is_configuring(),
            None | Some(Lifecycle::Temporary) => true,
            Some(Lifecycle::Declared | Lifecycle::Hidden) => false,
        };
        if is_allowed {
            self.leader.journal.propose(Command::Destroy { id });
        }
        is_allowed
    }

    /// The ledger has a new configuration, which each part now takes up.
    pub(super) fn handle_configured(&mut self) {
        let (configuration, leader) = (self.ledger.configuration().clone(), &mut self.leader);
        let broker = &configuration.broker;
        leader.journal.handle_configured();
        leader.catalog.configure(&self.ledger);
        leader.statistics.configure(&self.ledger);
        leader.copy_routes = CopyRoutes::new(&self.ledger);
        leader.quotas.configure(&self.ledger);
        leader.dispatch.configure(&self.ledger, &mut self.events);
        leader.transactions.set_timeout(broker.transaction_timeout_ms);
        self.cache.configure(broker.message_buffer_bytes, broker.swapping);
        for (id, destination) in self.ledger.destinations() {
            leader.overflow.review(&self.ledger, id);
            leader.on_demand.review(id, destination.settings(), &mut leader.timers, self.now_ms);
            leader.quotas.check_thresholds(id, &mut leader.journal, &mut self.events);
            self.cache.set_paging(id, leader.quotas.is_paging(id));
        }
        if !broker.swapping && leader.quotas.total().bytes > broker.message_buffer_bytes {
            let message = "swapping is off, but the stored messages exceed messageBuffer; some are served from disk";
            self.events.push_back(Event::notice(None, true, "BacklogExceedsBuffer", message.into()));
        }
        self.destroy_empty_retained();
        self.configure_replies();
        self.events.push_back(Event::Configured);
    }

    /// A retained destination that holds no message, no subscription and no bridge's stream is not worth listing.
    fn destroy_empty_retained(&mut self) {
        let mut empty = Vec::new();
        for (id, destination) in self.ledger.destinations().filter(|(_, it)| it.lifecycle() == Lifecycle::Retained) {
            let mut subscriptions = destination.cursors().filter_map(|(_, cursor)| cursor.subscription());
            let has_subscription = subscriptions.any(|subscription| !subscription.is_members());
            if !has_subscription && destination.streams().is_empty() && self.leader.quotas.is_empty(id) {
                empty.push(id);
            }
        }
        for id in empty {
            self.destroy(id);
        }
    }
}
