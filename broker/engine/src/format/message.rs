//! A stored message: its facts, then its AMQP head, then its body.
//!
//! Compaction, replicas and members copy a message as it is, so each states its own version. One of the first format
//! starts straight with its facts. A later layout starts with [`VERSIONED`] and the format that brought it.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use weir_amqp::message::Head;
use weir_format::{DecodeError, FORMAT_VERSION};
use weir_store::Stored;

use super::BlobId;
use crate::Message;

/// A zero written with a needless second byte. Postcard never writes that, so no facts of the first format start so.
const VERSIONED: [u8; 2] = [0x80, 0];
const FACTS_BYTES_MAX: usize = 96;

/// What the broker acts on, so that it need not decode the AMQP head.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    /// What byte limits count.
    pub size: u64,
    pub durable: bool,
    pub priority: u8,
    /// It belongs to a unit of order.
    pub ordered: bool,
    pub stored_at_ms: u64,
    pub expires_at_ms: Option<u64>,
    pub due_at_ms: Option<u64>,
    pub redelivery_limit: Option<u32>,
    pub blob: Option<Blob>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub id: BlobId,
    pub bytes: u64,
}

pub(crate) fn encode_message(facts: &Facts, head: &[u8], body: &[u8]) -> Stored {
    let mut room = [0; FACTS_BYTES_MAX];
    let encoded = postcard::to_slice(facts, &mut room).expect("the largest facts fit");
    Stored::new([encoded, head, body].concat(), encoded.len() + head.len())
}

/// Splits a stored head into its facts and its AMQP sections.
pub(crate) fn decode_facts(mut stored_head: &[u8]) -> Result<(Facts, &[u8]), DecodeError> {
    if let Some(mut rest) = stored_head.strip_prefix(&VERSIONED) {
        return Err(match weir_format::take(&mut rest)? {
            version if version > FORMAT_VERSION => DecodeError::TooNew(version),
            version => DecodeError::Malformed(format!("format {version} has no layout of its own for a message")),
        });
    }
    let facts = weir_format::take(&mut stored_head)
        .map_err(|error| DecodeError::Malformed(format!("a message's facts cannot be read: {error}")))?;
    Ok((facts, stored_head))
}

/// Like [`decode_facts`], and makes sure that the sections can be parsed. Everything that is read back passes through
/// here once, so the logic never meets a head that it cannot parse.
pub(crate) fn decode_head(stored_head: &[u8]) -> Result<(Facts, &[u8]), DecodeError> {
    let (facts, head) = decode_facts(stored_head)?;
    Head::parse(head).map_err(|error| DecodeError::Malformed(format!("a message's head cannot be read: {error}")))?;
    Ok((facts, head))
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.stored().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::try_from(Stored::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
