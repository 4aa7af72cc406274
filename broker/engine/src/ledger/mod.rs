//! The state machine. Applying a command reads no clock, disk or cache, and a command that names something that is
//! gone does nothing. So the same code serves live traffic, recovery and salvage.

mod command;
mod cursor;
mod destination;
mod messages;
mod shape;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
pub use command::Mark;
pub(crate) use command::{At, Command, Effect, Return};
pub(crate) use cursor::{Assignment, Cursor};
pub use cursor::{Subscription, SubscriptionKey};
pub use destination::{Arrivals, REMEMBERED_IDS};
pub(crate) use destination::{BUCKET_BITS, DEFAULT_PRIORITY, Destination, Standing, bucket_range};
use serde::{Deserialize, Serialize};
use weir_config::Configuration;
use weir_store::Sequences;

use crate::{BlobId, DestinationId, TransactionId};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub revision: u64,
    pub digest: String,
    configuration_json: Bytes,
    #[serde(skip)]
    pub configuration: Arc<Configuration>,
    /// Above every id that a command has brought.
    pub next_id: u64,
    pub destinations: BTreeMap<DestinationId, Destination>,
    /// The messages that open transactions have sent.
    staged: BTreeMap<TransactionId, Vec<Staged>>,
    pub blobs: BTreeMap<BlobId, BlobChunks>,
    #[serde(skip)]
    pub effects: Vec<Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Staged {
    destination: DestinationId,
    sequence: u64,
    size: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BlobChunks {
    pub chunks: Sequences,
    /// The messages whose body this is. None while it is still arriving.
    references: u32,
}

impl Ledger {
    /// Reads what [`Self::save`] wrote. Nothing is a new ledger.
    pub(crate) fn restore(bytes: &[u8]) -> Result<Self, String> {
        if bytes.is_empty() {
            let destinations = [(DestinationId::CHUNKS, Destination::default())].into();
            return Ok(Self { next_id: 1, destinations, ..Self::default() });
        }
        let mut ledger: Self = postcard::from_bytes(bytes).map_err(|error| error.to_string())?;
        ledger.destinations.values_mut().for_each(Destination::use_default_settings);
        if !ledger.configuration_json.is_empty() {
            ledger.configuration =
                serde_json::from_slice(&ledger.configuration_json).map_err(|error| error.to_string())?;
            ledger.declare_destinations(ledger.next_id);
        }
        ledger.effects.clear();
        Ok(ledger)
    }

    pub(crate) fn save(&mut self) -> Vec<u8> {
        self.destinations.values_mut().for_each(Destination::shrink);
        postcard::to_stdvec(self).expect("the ledger has only types that postcard writes")
    }

    pub(crate) fn get(&self, at: At) -> Option<(&Destination, &Cursor)> {
        let destination = self.destinations.get(&at.destination)?;
        Some((destination, destination.cursors.get(&at.cursor)?))
    }

    /// Leaves what it changed in `effects`.
    pub(crate) fn apply(&mut self, command: Command) {
        match command {
            Command::Restart => self.restart(),
            Command::Configure { json, digest, destroy, first_id } => self.configure(json, digest, &destroy, first_id),
            Command::CreateTemporary { id, kind, address, namespace } => {
                self.create_temporary(id, kind, address, namespace)
            }
            Command::Destroy { id } => self.destroy(id),
            Command::Subscribe { at, subscription } => self.subscribe(at, *subscription),
            Command::Unsubscribe { at } => self.unsubscribe(at),
            Command::Publish { destination, sequence, message, transaction, exposed, subscriptions } => {
                let queue = [(destination.queue_cursor(), exposed)];
                let cursors = if subscriptions.is_empty() { &queue[..] } else { &subscriptions };
                self.publish(destination, sequence, message, transaction, cursors);
            }
            Command::Remove { at, sequence, size } => self.remove(at, sequence, size),
            Command::Expose { at, sequences } => {
                self.change(at, Effect::Exposed(at.cursor), |cursor| {
                    cursor.exposed.add_all(&sequences.common(&cursor.live))
                });
            }
            Command::Conceal { at, except } => {
                self.change(at, Effect::Concealed(at.cursor), |cursor| cursor.exposed = except.common(&cursor.exposed));
            }
            Command::Return { at, sequence, how } => self.change(at, Effect::Returned { at, sequence }, |cursor| {
                cursor.live.contains(sequence).then(|| cursor.take_back(sequence, how));
            }),
            Command::Rested { at, until_ms } => self.rested(at, until_ms),
            Command::Due { destination, sequences } => {
                sequences.iter().for_each(|sequence| self.due(destination, sequence))
            }
            Command::Revive { at, sequence } => {
                self.change(at, Effect::Returned { at, sequence }, |cursor| cursor.revive(sequence))
            }
            Command::Commit { transaction } => self.commit(transaction),
            Command::Rollback { transaction } => self.rollback(transaction),
            Command::Chunk { blob, sequence, chunk } => self.add_chunk(blob, sequence, chunk),
            Command::Abandon { blob } => self.drop_blob_if_unused(blob),
            Command::Assign { at, sequence, assignment } => {
                if let Some(cursor) = self.cursor_mut(at).filter(|cursor| cursor.live.contains(sequence)) {
                    cursor.assigned.insert(sequence, assignment);
                }
            }
            Command::Resolve { at, bridge, target, arrived } => self.resolve(at, bridge, target, arrived),
            Command::Arrive { destination, stream, mark } => {
                self.destinations
                    .entry(destination)
                    .and_modify(|found| _ = found.streams.entry(stream).or_default().record(mark));
            }
        }
    }

    fn cursor_mut(&mut self, at: At) -> Option<&mut Cursor> {
        self.destinations.get_mut(&at.destination)?.cursors.get_mut(&at.cursor)
    }

    fn change(&mut self, at: At, effect: Effect, change: impl FnOnce(&mut Cursor)) {
        if self.cursor_mut(at).map(change).is_some() {
            self.effects.push(effect);
        }
    }

    fn saw_id(&mut self, id: u64) {
        self.next_id = self.next_id.max(id.saturating_add(1));
    }
}

/// The commands of one entry of the log.
pub(crate) fn decode(mut payload: &[u8]) -> Result<Vec<Command>, String> {
    let mut commands = Vec::new();
    while !payload.is_empty() {
        let command;
        (command, payload) = postcard::take_from_bytes(payload).map_err(|error| error.to_string())?;
        commands.push(command);
    }
    Ok(commands)
}
