//! What a store remembers of where its data came from, and the copy that it may be taking of another's.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weir_store::Sequences;

use super::ids::{DestinationId, TransactionId};
use super::message::Message;

/// Sets the pages of a copy apart from the store's own, which may have the same destination ids. The store files a page
/// under its generation and its destination. A store's first data has generation 0, and each copy takes the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generation(pub u16);

impl Generation {
    const SHIFT: u32 = 48;

    pub(crate) fn key(self, destination: DestinationId) -> u64 {
        u64::from(self.0) << Self::SHIFT | destination.0
    }

    /// The destination that the store files under this key, if it is of this generation.
    pub fn destination(self, key: u64) -> Option<DestinationId> {
        if key >> Self::SHIFT == u64::from(self.0) { Some(DestinationId(key % (1 << Self::SHIFT))) } else { None }
    }
}

/// The names by which others know a store. All three are its volume's id until it takes another store's data over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoreIds {
    /// Names this run of sequences and of bridges' numbers. It is new after a restore or a promotion, because those go
    /// back in time.
    pub data: u128,
    /// Is part of the client ids of its bridges. A promoted standby keeps it, and so their subscriptions.
    pub bridges: u128,
    /// What the other members know it by. A restore keeps it, since they all go back to the same instant.
    pub member: u128,
}

/// The time from one start or failover to the next. A store that is put back to an older state begins another epoch
/// there, so a copy can tell whether its source still continues it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Epoch {
    pub began_at_ms: u64,
    /// The last entry of the epoch before.
    pub after_index: u64,
}

/// A place in the history of a store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub data_id: u128,
    /// When the epoch began. It is zero before the first.
    pub epoch_ms: u64,
    pub index: u64,
}

/// Where the pages of a copy come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopySource {
    pub ids: StoreIds,
    pub position: Position,
    /// The name of the backup, for a restore.
    pub backup: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CopyPurpose {
    Restore,
    Standby,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CopyRecord {
    pub purpose: CopyPurpose,
    pub generation: Generation,
    /// The source of the latest pages, which may be ahead of `whole`.
    pub source: Option<CopySource>,
    /// The messages that are here: those of `whole`, and those that have come since.
    pub held: BTreeMap<DestinationId, Sequences>,
    pub whole: Option<WholeCopy>,
}

/// A state of the source whose messages are all here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WholeCopy {
    pub source: CopySource,
    /// The source's ledger, as its checkpoint holds it.
    pub state: Bytes,
    pub messages: u64,
    /// By this broker's clock, the source had nothing at this time that the state lacks.
    pub as_of_ms: u64,
}

/// What a store had in common with its source when it took the copy over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ancestry {
    pub ids: StoreIds,
    pub source: CopySource,
    /// For each destination, the first sequence that the copy lacked, and the earlier ones that were not committed.
    pub ends: BTreeMap<DestinationId, (u64, Sequences)>,
    pub branches: Vec<TransactionId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SiteRecord {
    pub generation: Generation,
    pub last_generation: Generation,
    /// The latest epochs, oldest first.
    pub epochs: VecDeque<Epoch>,
    pub copy: Option<CopyRecord>,
    pub ancestry: Option<Ancestry>,
    /// The namespace that the data came from. The next configuration moves it to the broker's own.
    pub former_namespace: Option<String>,
    pub is_superseded: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum SiteCommand {
    BeginEpoch(Epoch),
    /// Starts an empty copy, in place of any other.
    BeginCopy(CopyPurpose),
    /// The messages that follow come from here.
    SetSource(CopySource),
    AddToCopy {
        destination: DestinationId,
        messages: Vec<(u64, Message)>,
    },
    /// The copy has every message of this state. `live` lists them, and the others go.
    CompleteCopy {
        whole: WholeCopy,
        live: BTreeMap<DestinationId, Sequences>,
    },
    /// The copy keeps only these messages, which include all of its whole state.
    TrimCopy(BTreeMap<DestinationId, Sequences>),
    DropCopy,
    /// The whole copy replaces the ledger, under this store's configuration.
    Promote(StoreIds),
    /// This store's standby has been promoted.
    Supersede,
}
