//! The header that every file starts with.
//!
//! Its first twelve bytes, the magic number and the format version, keep their place in every format. That is how a
//! release tells a later one's file from a damaged one, whatever else has changed.

use weir_format::{DecodeError, FIRST_FORMAT_VERSION, FORMAT_VERSION};

use super::{u32_at, u64_at};

pub(crate) const HEADER_BYTES: usize = 32;
const VERSION: std::ops::Range<usize> = 8..12;
const CHECKSUM_AT: usize = 28;

pub(crate) type Magic = &'static [u8; 8];

pub(crate) const MANIFEST_MAGIC: Magic = b"WEIR-MAN";
pub(crate) const IDENTITY_MAGIC: Magic = b"WEIR-REP";
pub(crate) const LOG_MAGIC: Magic = b"WEIR-LOG";
pub(crate) const SEGMENT_MAGIC: Magic = b"WEIR-SEG";

/// In a log file, `check` is the salt and `number` the first index. In a segment, `number` is the segment's number. In
/// a `DuplicatedFile`, they are the payload's checksum and length.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct FileHeader {
    pub magic: Magic,
    pub version: u32,
    pub check: u32,
    pub number: u64,
}

impl FileHeader {
    /// A segment's header has the version of the segment layout, which no format has changed yet. Each message carries
    /// its own version, so compaction and transfer can copy messages without decoding them.
    pub(crate) fn of_segment(number: u64) -> Self {
        Self { magic: SEGMENT_MAGIC, version: FIRST_FORMAT_VERSION, check: 0, number }
    }

    pub(crate) fn encode(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[..8].copy_from_slice(self.magic);
        bytes[VERSION].copy_from_slice(&self.version.to_le_bytes());
        bytes[12..16].copy_from_slice(&self.check.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.number.to_le_bytes());
        let checksum = crc32fast::hash(&bytes[..CHECKSUM_AT]);
        bytes[CHECKSUM_AT..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    pub(crate) fn decode(magic: Magic, bytes: &[u8]) -> Result<Self, DecodeError> {
        let damaged = || DecodeError::malformed("its header fails its checksum");
        let version = stated_version(magic, bytes).ok_or_else(damaged)?;
        // If the checksum matches a version that this release knows, a different stated version is a flipped bit.
        match (FIRST_FORMAT_VERSION..=FORMAT_VERSION).find(|known| checksum_holds(bytes, *known)) {
            Some(known) if known == version => {
                Ok(Self { magic, version, check: u32_at(bytes, 12), number: u64_at(bytes, 16) })
            }
            None if version > FORMAT_VERSION => Err(DecodeError::TooNew(version)),
            _ => Err(damaged()),
        }
    }
}

/// The version that a file claims, whether or not its header is intact.
pub(super) fn stated_version(magic: Magic, bytes: &[u8]) -> Option<u32> {
    if bytes.len() < VERSION.end || !bytes.starts_with(magic) {
        return None;
    }
    Some(u32_at(bytes, VERSION.start))
}

/// Whether the header's checksum would match if the header stated `version`.
pub(super) fn checksum_holds(bytes: &[u8], version: u32) -> bool {
    let Some(mut header) = bytes.first_chunk::<HEADER_BYTES>().copied() else { return false };
    header[VERSION].copy_from_slice(&version.to_le_bytes());
    crc32fast::hash(&header[..CHECKSUM_AT]) == u32_at(&header, CHECKSUM_AT)
}
