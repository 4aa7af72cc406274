//! The annotations that consumers have added to messages which they gave back.

use std::collections::BTreeMap;

use bytes::Bytes;
use weir_amqp::codec::Map;

use crate::format::{CursorId, Message, decode_annotations};

/// What an entry costs beside its bytes.
const ENTRY_BYTES: u64 = 96;

/// Annotations belong to a cursor, since one subscriber's outcome must not change another's message.
#[derive(Debug, Default)]
pub(crate) struct Annotations {
    by_message: BTreeMap<(CursorId, u64), Bytes>,
    memory_bytes: u64,
}

impl Annotations {
    pub(crate) fn cost(annotations: &[u8]) -> u64 {
        annotations.len() as u64 + ENTRY_BYTES
    }

    pub(super) fn all(&self) -> &BTreeMap<(CursorId, u64), Bytes> {
        &self.by_message
    }

    pub(crate) fn memory_bytes(&self) -> u64 {
        self.memory_bytes
    }

    pub(crate) fn get(&self, cursor: CursorId, sequence: u64) -> Option<&Bytes> {
        self.by_message.get(&(cursor, sequence))
    }

    pub(crate) fn decoded(&self, cursor: CursorId, sequence: u64) -> Option<Map> {
        Some(decode_annotations(self.get(cursor, sequence)?).expect("annotations are checked when they are read"))
    }

    /// The message as it is to leave the cursor, for another destination or another member.
    pub(crate) fn merged_into(&self, message: Message, cursor: CursorId, sequence: u64) -> Message {
        match self.decoded(cursor, sequence) {
            Some(added) => message.annotated(&added),
            None => message,
        }
    }

    pub(super) fn set(&mut self, cursor: CursorId, sequence: u64, annotations: Bytes) {
        self.remove(cursor, sequence);
        self.memory_bytes += Self::cost(&annotations);
        self.by_message.insert((cursor, sequence), annotations);
    }

    pub(super) fn remove(&mut self, cursor: CursorId, sequence: u64) {
        if let Some(annotations) = self.by_message.remove(&(cursor, sequence)) {
            self.memory_bytes -= Self::cost(&annotations);
        }
    }

    pub(super) fn remove_cursor(&mut self, cursor: CursorId) {
        for (_, annotations) in self.by_message.extract_if((cursor, 0)..=(cursor, u64::MAX), |_, _| true) {
            self.memory_bytes -= Self::cost(&annotations);
        }
    }
}
