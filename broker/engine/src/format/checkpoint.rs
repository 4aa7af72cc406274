//! The ledger as a checkpoint holds it: one part after another, and a part only from the format that added it.
//!
//! The records borrow from the ledger, so saving copies no set.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weir_config::{DestinationKind, ResourceId};
use weir_format::{DecodeError, FIRST_FORMAT_VERSION, FORMAT_VERSION, encode_into, take};
use weir_store::Sequences;

use super::command::{decode_annotations, decode_configuration};
use super::{
    Arrivals, Assignment, BlobChunks, BlobId, CursorId, DestinationId, LinkNotes, Staged, Standing, StreamClaim,
    Subscription, TransactionId,
};
use crate::ledger::{Cursor, Destination, Ledger};

#[derive(Serialize, Deserialize)]
pub(super) struct LedgerRecord<'a> {
    revision: u64,
    digest: Cow<'a, str>,
    /// Empty until the broker is first configured.
    configuration_json: Bytes,
    next_id: u64,
    destinations: Vec<(DestinationId, DestinationRecord<'a>)>,
    staged: Cow<'a, BTreeMap<TransactionId, Vec<Staged>>>,
    blobs: Cow<'a, BTreeMap<BlobId, BlobChunks>>,
}

/// The part that format 2 added.
#[derive(Serialize, Deserialize)]
pub(super) struct SecondRecord<'a> {
    link_notes: Cow<'a, LinkNotes>,
    annotations: Cow<'a, BTreeMap<(CursorId, u64), Bytes>>,
    stream_claims: Cow<'a, BTreeMap<StreamClaim, u64>>,
    upgraded_at_ms: u64,
    service_notes: Cow<'a, BTreeMap<String, Bytes>>,
}

#[derive(Serialize, Deserialize)]
struct DestinationRecord<'a> {
    standing: Standing,
    kind: DestinationKind,
    address: Cow<'a, str>,
    owner: Cow<'a, ResourceId>,
    next_sequence: u64,
    stored: Cow<'a, Sequences>,
    messages: u64,
    bytes: u64,
    priorities: Cow<'a, BTreeMap<u8, Sequences>>,
    ordered: Cow<'a, Sequences>,
    delayed: Cow<'a, Sequences>,
    uncommitted: Cow<'a, Sequences>,
    hidden: Cow<'a, Sequences>,
    deadlines: Cow<'a, BTreeMap<u64, u64>>,
    blobs: Cow<'a, BTreeMap<u64, BlobId>>,
    streams: Cow<'a, BTreeMap<u128, Arrivals>>,
    cursors: Vec<(CursorId, CursorRecord<'a>)>,
}

#[derive(Serialize, Deserialize)]
struct CursorRecord<'a> {
    subscription: Cow<'a, Option<Subscription>>,
    closing: bool,
    live: Cow<'a, Sequences>,
    exposed: Cow<'a, Sequences>,
    seen: Cow<'a, Sequences>,
    failures: Cow<'a, [Sequences]>,
    held: Cow<'a, Sequences>,
    rejected: Cow<'a, Sequences>,
    resting: Cow<'a, Sequences>,
    retries: Cow<'a, BTreeMap<u64, Sequences>>,
    assigned: Cow<'a, BTreeMap<u64, Assignment>>,
}

pub(crate) fn encode_ledger(ledger: &Ledger) -> Vec<u8> {
    let record = LedgerRecord {
        revision: ledger.revision,
        digest: Cow::Borrowed(&ledger.digest),
        configuration_json: ledger.configuration_json.clone(),
        next_id: ledger.next_id,
        destinations: ledger.destinations.iter().map(|(id, found)| (*id, DestinationRecord::of(found))).collect(),
        staged: Cow::Borrowed(&ledger.staged),
        blobs: Cow::Borrowed(&ledger.blobs),
    };
    let mut bytes = weir_format::encode(&(record, &ledger.exchange, &ledger.armed));
    if ledger.format >= 2 {
        encode_into(&ledger.format, &mut bytes);
        let record = SecondRecord {
            link_notes: Cow::Borrowed(&ledger.link_notes),
            annotations: Cow::Borrowed(ledger.annotations.all()),
            stream_claims: Cow::Borrowed(&ledger.stream_claims),
            upgraded_at_ms: ledger.upgraded_at_ms,
            service_notes: Cow::Borrowed(&ledger.service_notes),
        };
        encode_into(&record, &mut bytes);
    }
    bytes
}

/// The destinations come back with default settings.
pub(crate) fn decode_ledger(mut bytes: &[u8]) -> Result<Ledger, DecodeError> {
    let record: LedgerRecord = take(&mut bytes)?;
    let mut ledger = Ledger {
        format: FIRST_FORMAT_VERSION,
        revision: record.revision,
        digest: record.digest.into_owned(),
        configuration_json: record.configuration_json,
        next_id: record.next_id,
        staged: record.staged.into_owned(),
        blobs: record.blobs.into_owned(),
        ..Ledger::default()
    };
    // The first format may leave out these two parts where they are empty, and has none after them.
    if !bytes.is_empty() {
        ledger.exchange = take(&mut bytes)?;
    }
    if !bytes.is_empty() {
        ledger.armed = take(&mut bytes)?;
    }
    if !bytes.is_empty() {
        ledger.format = take(&mut bytes)?;
    }
    if ledger.format > FORMAT_VERSION {
        return Err(DecodeError::TooNew(ledger.format));
    }
    if ledger.format >= 2 {
        let record: SecondRecord = take(&mut bytes)?;
        ledger.link_notes = record.link_notes.into_owned();
        ledger.stream_claims = record.stream_claims.into_owned();
        ledger.upgraded_at_ms = record.upgraded_at_ms;
        ledger.service_notes = record.service_notes.into_owned();
        for ((cursor, sequence), annotations) in record.annotations.into_owned() {
            decode_annotations(&annotations)?;
            ledger.annotations.set(cursor, sequence, annotations);
        }
    }
    if ledger.format < FIRST_FORMAT_VERSION || !bytes.is_empty() {
        return Err(DecodeError::malformed("the ledger has a part that its format does not"));
    }
    if !ledger.configuration_json.is_empty() {
        ledger.configuration = decode_configuration(&ledger.configuration_json)?;
    }
    for (id, destination) in record.destinations {
        ledger.destinations.insert(id, Box::new(destination.restore()?));
    }
    Ok(ledger)
}

impl<'a> DestinationRecord<'a> {
    fn of(destination: &'a Destination) -> Self {
        Self {
            standing: destination.standing,
            kind: destination.kind,
            address: Cow::Borrowed(&destination.address),
            owner: Cow::Borrowed(&destination.owner),
            next_sequence: destination.next_sequence,
            stored: Cow::Borrowed(&destination.stored),
            messages: destination.messages,
            bytes: destination.bytes,
            priorities: Cow::Borrowed(&destination.priorities),
            ordered: Cow::Borrowed(&destination.ordered),
            delayed: Cow::Borrowed(&destination.delayed),
            uncommitted: Cow::Borrowed(&destination.uncommitted),
            hidden: Cow::Borrowed(&destination.hidden),
            deadlines: Cow::Borrowed(&destination.deadlines),
            blobs: Cow::Borrowed(&destination.blobs),
            streams: Cow::Borrowed(&destination.streams),
            cursors: destination.cursors.iter().map(|(id, cursor)| (*id, CursorRecord::of(cursor))).collect(),
        }
    }

    fn restore(self) -> Result<Destination, DecodeError> {
        let mut destination = Destination {
            standing: self.standing,
            kind: self.kind,
            address: self.address.into_owned(),
            owner: self.owner.into_owned(),
            next_sequence: self.next_sequence,
            stored: self.stored.into_owned(),
            messages: self.messages,
            bytes: self.bytes,
            priorities: self.priorities.into_owned(),
            ordered: self.ordered.into_owned(),
            delayed: self.delayed.into_owned(),
            uncommitted: self.uncommitted.into_owned(),
            hidden: self.hidden.into_owned(),
            deadlines: self.deadlines.into_owned(),
            blobs: self.blobs.into_owned(),
            streams: self.streams.into_owned(),
            settings: Default::default(),
            cursors: BTreeMap::new(),
        };
        destination.use_default_settings();
        for (id, cursor) in self.cursors {
            destination.cursors.insert(id, Box::new(cursor.restore()?));
        }
        Ok(destination)
    }
}

impl<'a> CursorRecord<'a> {
    fn of(cursor: &'a Cursor) -> Self {
        Self {
            subscription: Cow::Borrowed(&cursor.subscription),
            closing: cursor.closing,
            live: Cow::Borrowed(&cursor.live),
            exposed: Cow::Borrowed(&cursor.exposed),
            seen: Cow::Borrowed(&cursor.seen),
            failures: Cow::Borrowed(&cursor.failures),
            held: Cow::Borrowed(&cursor.held),
            rejected: Cow::Borrowed(&cursor.rejected),
            resting: Cow::Borrowed(&cursor.resting),
            retries: Cow::Borrowed(&cursor.retries),
            assigned: Cow::Borrowed(&cursor.assigned),
        }
    }

    fn restore(self) -> Result<Cursor, DecodeError> {
        if let Some(subscription) = &*self.subscription {
            subscription.check()?;
        }
        Ok(Cursor {
            subscription: self.subscription.into_owned(),
            closing: self.closing,
            live: self.live.into_owned(),
            exposed: self.exposed.into_owned(),
            seen: self.seen.into_owned(),
            failures: self.failures.into_owned(),
            held: self.held.into_owned(),
            rejected: self.rejected.into_owned(),
            resting: self.resting.into_owned(),
            retries: self.retries.into_owned(),
            assigned: self.assigned.into_owned(),
        })
    }
}
