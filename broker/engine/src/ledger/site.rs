//! Commands about the store's history, and about the copy that it takes of a backup or of its primary.
//!
//! A copy lies beside the ledger's own destinations and is not served. New messages are added first, and a state of the
//! source is taken only once all its messages are here. So a copy that has once been whole can always be promoted.

use std::collections::BTreeMap;

use weir_config::site::SiteRole;

use super::Ledger;
use super::effect::Effect;
use crate::format::{CopyPurpose, CopyRecord, Generation, Position, SiteCommand, SiteRecord, StoreIds};

/// A standby that has missed this many starts and failovers of its primary cannot go on from its copy.
const EPOCHS_MAX: usize = 1024;

impl Ledger {
    pub(crate) fn site(&self) -> &SiteRecord {
        &self.site
    }

    pub(crate) fn role(&self) -> SiteRole {
        match self.site.copy.as_ref().map(|copy| copy.purpose) {
            _ if self.configuration.broker.standby_of.is_some() => SiteRole::Standby,
            Some(CopyPurpose::Standby) => SiteRole::Standby,
            Some(CopyPurpose::Restore) => SiteRole::Restoring,
            None if self.site.is_superseded => SiteRole::Superseded,
            None => SiteRole::Serving,
        }
    }

    pub(crate) fn ids(&self, volume_id: u128) -> StoreIds {
        let first = StoreIds { data: volume_id, bridges: volume_id, member: volume_id };
        self.site.ancestry.as_ref().map_or(first, |ancestry| ancestry.ids)
    }

    /// Where the ledger is, once it has applied the log up to `index`.
    pub(crate) fn position(&self, volume_id: u128, index: u64) -> Position {
        let epoch_ms = self.site.epochs.back().map_or(0, |epoch| epoch.began_at_ms);
        Position { data_id: self.ids(volume_id).data, epoch_ms, index }
    }

    /// Whether the ledger, which is at `own`, has been at `earlier`.
    pub(crate) fn has_been_at(&self, own: Position, earlier: Position) -> bool {
        let epochs = &self.site.epochs;
        let next = match epochs.iter().position(|epoch| epoch.began_at_ms == earlier.epoch_ms) {
            Some(found) => epochs.get(found + 1),
            None if earlier.epoch_ms == 0 && epochs.len() < EPOCHS_MAX => epochs.front(),
            None => return false,
        };
        own.data_id == earlier.data_id && earlier.index <= next.map_or(own.index, |epoch| epoch.after_index)
    }

    pub(super) fn apply_site(&mut self, command: SiteCommand) {
        let site = &mut self.site;
        match (command, &mut site.copy) {
            (SiteCommand::BeginEpoch(epoch), _) => {
                site.epochs.drain(..site.epochs.len().saturating_sub(EPOCHS_MAX - 1));
                site.epochs.push_back(epoch);
            }
            (SiteCommand::BeginCopy(purpose), copy) => {
                site.last_generation = Generation(site.last_generation.0.wrapping_add(1));
                let generation = site.last_generation;
                *copy = Some(CopyRecord { purpose, generation, source: None, held: BTreeMap::new(), whole: None });
                site.is_superseded = false;
                self.effects.extend([Effect::CopyChanged, Effect::RoleChanged]);
            }
            (SiteCommand::SetSource(source), Some(copy)) => copy.source = Some(source),
            (SiteCommand::AddToCopy { destination, messages }, Some(copy)) => {
                let held = copy.held.entry(destination).or_default();
                for (sequence, message) in messages {
                    held.insert(sequence);
                    self.effects.push(Effect::Copied { destination, sequence, message });
                }
                held.shrink();
            }
            (SiteCommand::CompleteCopy { whole, live }, Some(copy)) => {
                (copy.whole, copy.held) = (Some(whole), live);
                self.effects.push(Effect::CopyChanged);
            }
            (SiteCommand::TrimCopy(kept), Some(copy)) => {
                copy.held = kept;
                self.effects.push(Effect::CopyChanged);
            }
            (SiteCommand::DropCopy, copy) => {
                *copy = None;
                self.effects.extend([Effect::CopyChanged, Effect::RoleChanged]);
            }
            (SiteCommand::Promote(ids), _) => self.promote(ids),
            (SiteCommand::Supersede, _) => {
                site.is_superseded = true;
                self.effects.push(Effect::RoleChanged);
            }
            // The other commands are about a copy that has been dropped.
            (_, None) => {}
        }
    }
}
