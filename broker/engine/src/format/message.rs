//! A stored message: its metadata, then its AMQP head, then its body.
//!
//! Compaction, replicas and members copy a message as it is, so each states its own version. One of the first format
//! starts straight with its metadata. A later layout starts with [`VERSIONED`] and the format that brought it.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use weir_amqp::message::Head;
use weir_format::{DecodeError, FORMAT_VERSION};
use weir_store::Stored;

use super::ids::BlobId;

/// A zero written with a needless second byte. Postcard never writes that, so no message of the first format starts so.
const VERSIONED: [u8; 2] = [0x80, 0];
const METADATA_BYTES_MAX: usize = 96;

/// What the broker acts on, so that it need not decode the AMQP head.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    /// The bytes that count toward limits.
    pub size: u64,
    pub durable: bool,
    pub priority: u8,
    /// The message belongs to a unit of order.
    pub ordered: bool,
    pub stored_at_ms: u64,
    pub expires_at_ms: Option<u64>,
    pub due_at_ms: Option<u64>,
    pub redelivery_limit: Option<u32>,
    pub blob: Option<Blob>,
}

/// The body of a large message, which is stored in chunks apart from the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub id: BlobId,
    pub bytes: u64,
}

/// A message as it is stored. Clones share its bytes, so they are cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Message(Arc<Parsed>);

#[derive(Debug, PartialEq)]
struct Parsed {
    metadata: Metadata,
    /// The AMQP sections start after this many bytes.
    metadata_bytes: usize,
    stored: Stored,
}

impl Message {
    pub(crate) fn assemble(metadata: &Metadata, head: &[u8], body: &[u8]) -> Self {
        let mut room = [0; METADATA_BYTES_MAX];
        let encoded = postcard::to_slice(metadata, &mut room).expect("the largest metadata fits");
        let metadata_bytes = encoded.len();
        let stored = Stored::new([encoded, head, body].concat(), metadata_bytes + head.len());
        Self(Arc::new(Parsed { metadata: *metadata, metadata_bytes, stored }))
    }

    pub fn metadata(&self) -> &Metadata {
        &self.0.metadata
    }

    /// Whether the two share their bytes, as clones do.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn stored(&self) -> &Stored {
        &self.0.stored
    }

    /// The AMQP sections before the body.
    pub fn head(&self) -> &[u8] {
        &self.0.stored.head()[self.0.metadata_bytes..]
    }

    /// The AMQP sections from the body on. They are empty if the body is in a [`Blob`].
    pub fn body(&self) -> &[u8] {
        self.0.stored.body()
    }

    /// The head and the body together.
    pub fn sections(&self) -> &[u8] {
        &self.0.stored.bytes()[self.0.metadata_bytes..]
    }

    /// The memory that holding the message takes, with an estimate for the allocator and the cache's index.
    pub fn memory_bytes(&self) -> u64 {
        self.0.stored.bytes().len() as u64 + 240
    }
}

impl TryFrom<Stored> for Message {
    type Error = DecodeError;

    fn try_from(stored: Stored) -> Result<Self, DecodeError> {
        let (metadata, head) = decode_head(stored.head())?;
        Ok(Self(Arc::new(Parsed { metadata, metadata_bytes: stored.head().len() - head.len(), stored })))
    }
}

/// Splits a stored head into its metadata and its AMQP sections.
pub(crate) fn decode_metadata(mut stored_head: &[u8]) -> Result<(Metadata, &[u8]), DecodeError> {
    if let Some(mut rest) = stored_head.strip_prefix(&VERSIONED) {
        return Err(match weir_format::take(&mut rest)? {
            version if version > FORMAT_VERSION => DecodeError::TooNew(version),
            version => DecodeError::Malformed(format!("format {version} has no layout of its own for a message")),
        });
    }
    let metadata = weir_format::take(&mut stored_head)
        .map_err(|error| DecodeError::Malformed(format!("a message's facts cannot be read: {error}")))?;
    Ok((metadata, stored_head))
}

/// Like [`decode_metadata`], and makes sure that the sections can be parsed. Everything that is read back passes through
/// here once, so the logic never meets a head that it cannot parse.
pub(crate) fn decode_head(stored_head: &[u8]) -> Result<(Metadata, &[u8]), DecodeError> {
    let (metadata, head) = decode_metadata(stored_head)?;
    Head::parse(head).map_err(|error| DecodeError::Malformed(format!("a message's head cannot be read: {error}")))?;
    Ok((metadata, head))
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
