//! The state machine. Applying a command reads no clock, disk or cache, and a command that names something that is
//! gone does nothing. So the same code serves live traffic, recovery and salvage.

mod command;
mod cursor;
mod destination;
mod exchange;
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
pub(crate) use exchange::{Borrowed, Exchange, Receipt, Step};
pub use exchange::{Fate, History};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weir_config::Configuration;
use weir_config::status::Armed;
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
    /// Boxed, so that a search stays within a few pages.
    pub destinations: BTreeMap<DestinationId, Box<Destination>>,
    /// The messages that open transactions have sent.
    staged: BTreeMap<TransactionId, Vec<Staged>>,
    pub blobs: BTreeMap<BlobId, BlobChunks>,
    /// These two are saved after the rest, as far as the last that is not empty.
    #[serde(skip)]
    pub exchange: Exchange,
    /// By messages and by bytes, for each destination and for the broker. Only what is armed is here.
    #[serde(skip)]
    armed: BTreeMap<Option<DestinationId>, (bool, bool)>,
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
    pub(crate) fn restore(mut bytes: &[u8]) -> Result<Self, String> {
        if bytes.is_empty() {
            let destinations = [(DestinationId::CHUNKS, Box::default())].into();
            return Ok(Self { next_id: 1, destinations, ..Self::default() });
        }
        let mut ledger: Self = take_part(&mut bytes)?;
        (ledger.exchange, ledger.armed) = (take_part(&mut bytes)?, take_part(&mut bytes)?);
        if !bytes.is_empty() {
            return Err("the ledger has a part that this release does not know".into());
        }
        ledger.destinations.values_mut().for_each(|destination| destination.use_default_settings());
        if !ledger.configuration_json.is_empty() {
            ledger.configuration =
                serde_json::from_slice(&ledger.configuration_json).map_err(|error| error.to_string())?;
            ledger.declare_destinations(ledger.next_id);
        }
        ledger.effects.clear();
        Ok(ledger)
    }

    pub(crate) fn save(&mut self) -> Vec<u8> {
        self.destinations.values_mut().for_each(|destination| destination.shrink());
        self.armed.retain(|id, _| id.is_none_or(|id| self.destinations.contains_key(&id)));
        let saved = match (self.exchange == Exchange::default(), self.armed.is_empty()) {
            (true, true) => postcard::to_stdvec(self),
            (false, true) => postcard::to_stdvec(&(&*self, &self.exchange)),
            (_, false) => postcard::to_stdvec(&(&*self, &self.exchange, &self.armed)),
        };
        saved.expect("the ledger has only types that postcard writes")
    }

    pub(crate) fn armed(&self, destination: Option<DestinationId>) -> Armed {
        let (messages, bytes) = self.armed.get(&destination).copied().unwrap_or_default();
        Armed { messages, bytes }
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
            Command::Exchange(step) => self.exchange(*step),
            Command::Arm { destination, messages: false, bytes: false } => _ = self.armed.remove(&destination),
            Command::Arm { destination, messages, bytes } => _ = self.armed.insert(destination, (messages, bytes)),
        }
    }

    fn cursor_mut(&mut self, at: At) -> Option<&mut Cursor> {
        self.destinations.get_mut(&at.destination)?.cursors.get_mut(&at.cursor).map(Box::as_mut)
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

/// The next part of a saved ledger. One that is left out is empty.
fn take_part<T: Default + DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, String> {
    let mut part = T::default();
    if !bytes.is_empty() {
        (part, *bytes) = postcard::take_from_bytes(bytes).map_err(|error| error.to_string())?;
    }
    Ok(part)
}

/// The commands of one entry of the log.
pub(crate) fn decode(mut payload: &[u8]) -> Result<Vec<Command>, String> {
    let mut commands = Vec::new();
    while !payload.is_empty() {
        let command;
        (command, payload) = postcard::take_from_bytes(payload).map_err(|error| error.to_string())?;
        // Going on without it would drop every message for the destinations that it declares.
        if let Command::Configure { json, .. } = &command {
            serde_json::from_slice::<Configuration>(json)
                .map_err(|error| format!("this release does not know its configuration: {error}"))?;
        }
        commands.push(command);
    }
    Ok(commands)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn configuration_of_a_later_release_is_an_error_and_is_not_skipped() {
        let configuration = Configuration { destinations: vec![Default::default()], ..Configuration::default() };
        let known = serde_json::to_string(&configuration).unwrap();
        let entry = |json: String| {
            let command = Command::Configure { json: json.into(), digest: "".into(), destroy: Vec::new(), first_id: 1 };
            decode(&postcard::to_stdvec(&command).unwrap())
        };
        assert!(entry(known.replace("\"Queue\"", "\"Stream\"")).unwrap_err().contains("unknown variant `Stream`"));
        assert_eq!(entry(known).unwrap().len(), 1);
    }

    #[test]
    fn ledger_with_a_further_part_is_an_error_and_is_not_cut_short() {
        let mut ledger = Ledger::restore(&[]).unwrap();
        ledger.apply(Command::Arm { destination: None, messages: true, bytes: false });
        let mut saved = ledger.save();
        assert!(Ledger::restore(&saved).is_ok());
        saved.push(1);
        assert_eq!(Ledger::restore(&saved).err().unwrap(), "the ledger has a part that this release does not know");
    }
}
