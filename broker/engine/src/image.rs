//! Another store's ledger at one instant, as a backup or a primary gives it.

use std::collections::BTreeMap;

use bytes::Bytes;
use weir_config::site::SiteRole;
use weir_format::DecodeError;
use weir_store::Sequences;

use crate::format::{CopySource, DestinationId, Position};
use crate::ledger::Ledger;

pub struct Image {
    state: Bytes,
    ledger: Ledger,
    source: CopySource,
}

impl Image {
    /// `state` is that of a checkpoint which covers the log up to `index`. `backup` names the backup that it is from.
    pub fn decode(volume_id: u128, index: u64, state: Bytes, backup: Option<String>) -> Result<Self, DecodeError> {
        let ledger = Ledger::restore(&state)?;
        let source = CopySource { ids: ledger.ids(volume_id), position: ledger.position(volume_id, index), backup };
        Ok(Self { state, ledger, source })
    }

    pub fn source(&self) -> &CopySource {
        &self.source
    }

    pub fn role(&self) -> SiteRole {
        self.ledger.role()
    }

    /// Whether the store has been at that position, so that this state follows from it.
    pub fn continues(&self, earlier: Position) -> bool {
        self.ledger.has_been_at(self.source.position, earlier)
    }

    /// The messages of a destination.
    pub fn live(&self, destination: DestinationId) -> Option<&Sequences> {
        Some(self.ledger.destination(destination)?.stored())
    }

    /// How many messages it has, without the pieces of large ones and the copies that another member has lent.
    pub fn messages(&self) -> u64 {
        let all = self.ledger.destinations().filter(|(id, _)| *id != DestinationId::CHUNKS);
        all.map(|(_, it)| it.usage().messages.saturating_sub(self.ledger.borrowed_usage(it).messages)).sum()
    }

    pub(crate) fn all_live(&self) -> BTreeMap<DestinationId, Sequences> {
        let occupied = self.ledger.destinations().filter(|(_, destination)| !destination.stored().is_empty());
        occupied.map(|(id, destination)| (id, destination.stored().clone())).collect()
    }

    pub(crate) fn state(&self) -> &Bytes {
        &self.state
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }
}
