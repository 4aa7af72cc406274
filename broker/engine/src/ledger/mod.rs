//! The state machine. Applying a command reads no clock, disk or cache, and a command that names something that is
//! gone does nothing. So the same code serves live traffic, recovery and salvage.

mod annotations;
mod cursor;
mod destination;
mod effect;
mod exchange;
mod links;
mod messages;
mod shape;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use annotations::Annotations;
use bytes::Bytes;
pub(crate) use cursor::Cursor;
pub use destination::REMEMBERED_IDS;
pub(crate) use destination::{BUCKET_BITS, DEFAULT_PRIORITY, Destination, bucket_range};
pub(crate) use effect::Effect;
use weir_config::Configuration;
use weir_config::status::Armed;
use weir_format::{DecodeError, FIRST_FORMAT_VERSION};

use crate::format::{
    self, Arrivals, Assignment, At, BlobChunks, Borrowed, Command, Exchange, Fate, History, LinkNote, LinkNotes, Mark,
    Receipt, Return, Staged, Standing, Step, StreamClaim, Subscription,
};
use crate::{BlobId, DestinationId, TransactionId};

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// The format whose commands and settings may be used.
    pub format: u32,
    pub revision: u64,
    pub digest: String,
    pub configuration_json: Bytes,
    pub configuration: Arc<Configuration>,
    /// Above every id that a command has brought.
    pub next_id: u64,
    /// Boxed, so that a search stays within a few pages.
    pub destinations: BTreeMap<DestinationId, Box<Destination>>,
    /// The messages that open transactions have sent.
    pub staged: BTreeMap<TransactionId, Vec<Staged>>,
    pub blobs: BTreeMap<BlobId, BlobChunks>,
    pub exchange: Exchange,
    /// By messages and by bytes, for each destination and for the broker. Only what is armed is here.
    pub armed: BTreeMap<Option<DestinationId>, (bool, bool)>,
    pub link_notes: LinkNotes,
    pub annotations: Annotations,
    /// With when each was last in use.
    pub stream_claims: BTreeMap<StreamClaim, u64>,
    /// When it left the first format.
    pub upgraded_at_ms: u64,
    pub service_notes: BTreeMap<String, Bytes>,
    pub effects: Vec<Effect>,
}

impl Ledger {
    /// Reads what [`Self::save`] wrote. Nothing is a new ledger.
    pub(crate) fn restore(bytes: &[u8]) -> Result<Self, DecodeError> {
        if bytes.is_empty() {
            let destinations = [(DestinationId::CHUNKS, Box::default())].into();
            return Ok(Self { format: FIRST_FORMAT_VERSION, next_id: 1, destinations, ..Self::default() });
        }
        let mut ledger = format::decode_ledger(bytes)?;
        ledger.declare_destinations(ledger.next_id);
        ledger.effects.clear();
        Ok(ledger)
    }

    pub(crate) fn save(&mut self) -> Vec<u8> {
        self.destinations.values_mut().for_each(|destination| destination.shrink());
        self.armed.retain(|id, _| id.is_none_or(|id| self.destinations.contains_key(&id)));
        self.stream_claims.retain(|claim, _| self.destinations.contains_key(&claim.destination));
        format::encode_ledger(self)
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
            Command::Configure { json, digest, destroy, first_id, configuration } => {
                (self.configuration, self.configuration_json, self.digest) = (configuration, json, digest);
                self.configure(&destroy, first_id);
            }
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
            Command::Resolve { at, bridge, target, arrived } => {
                self.resolve(at, target, arrived, |assignment| assignment.bridge == bridge);
            }
            Command::ResolveTarget { at, bridge, target, arrived } => {
                self.resolve(at, target, arrived, |assignment| {
                    (assignment.bridge, assignment.target) == (bridge, target)
                });
            }
            Command::NoteService { key, value: Some(value) } => _ = self.service_notes.insert(key, value),
            Command::NoteService { key, value: None } => _ = self.service_notes.remove(&key),
            Command::Arrive { destination, stream, mark } => {
                self.destinations
                    .entry(destination)
                    .and_modify(|found| _ = found.streams.entry(stream).or_default().record(mark));
            }
            Command::Exchange(step) => self.exchange(*step),
            Command::Arm { destination, messages: false, bytes: false } => _ = self.armed.remove(&destination),
            Command::Arm { destination, messages, bytes } => _ = self.armed.insert(destination, (messages, bytes)),
            Command::Upgrade { format, at_ms } => {
                if self.format == FIRST_FORMAT_VERSION {
                    self.upgraded_at_ms = at_ms;
                }
                self.format = self.format.max(format);
            }
            Command::NoteLink(note) => self.note_link(note),
            Command::ForgetLink { link } => _ = self.link_notes.by_link.remove(&link),
            Command::Annotate { at, sequence, annotations } => {
                self.effects.push(Effect::Annotated { cursor: at.cursor, bytes: Annotations::cost(&annotations) });
                if self.get(at).is_some_and(|(_, cursor)| cursor.live.contains(sequence)) {
                    self.annotations.set(at.cursor, sequence, annotations);
                }
            }
            Command::ClaimStream { claim, used_ms } => _ = self.stream_claims.insert(claim, used_ms),
            Command::ForgetStream(claim) => self.forget_stream(claim),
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
