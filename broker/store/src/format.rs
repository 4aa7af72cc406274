//! What all files share: their names, and a header of magic number, version, two numbers and a checksum.

use crate::StoreError;
use crate::volume::Handle;

pub const FORMAT_VERSION: u32 = 1;
pub(crate) const HEADER_BYTES: usize = 32;

pub(crate) const MANIFEST: &str = "manifest";
pub(crate) const NEXT_MANIFEST: &str = "manifest.next";
pub(crate) const RESERVE: &str = "reserve";

/// A kind of file that is told from its siblings by a number.
#[derive(Clone, Copy)]
pub(crate) struct Series(&'static str);

pub(crate) const LOGS: Series = Series("log-");
pub(crate) const SPARES: Series = Series("spare-");
pub(crate) const SEGMENTS: Series = Series("segment-");
pub(crate) const INCOMING: Series = Series("incoming-");

impl Series {
    pub(crate) fn name(self, number: u64) -> String {
        format!("{}{number:016}", self.0)
    }

    /// The numbers of the files of this kind, rising.
    pub(crate) fn among(self, names: &[String]) -> Vec<u64> {
        let mut numbers: Vec<u64> = names.iter().filter_map(|name| name.strip_prefix(self.0)?.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }
}

pub(crate) struct FileHeader {
    pub magic: &'static [u8; 8],
    pub check: u32,
    pub number: u64,
}

impl FileHeader {
    pub(crate) fn encode(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[..8].copy_from_slice(self.magic);
        bytes[8..12].copy_from_slice(&FORMAT_VERSION.to_le_bytes());
        bytes[12..16].copy_from_slice(&self.check.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.number.to_le_bytes());
        let checksum = crc32fast::hash(&bytes[..28]);
        bytes[28..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    pub(crate) fn decode(magic: &'static [u8; 8], bytes: &[u8], file: &Handle) -> Result<Self, StoreError> {
        if bytes.len() < HEADER_BYTES || !bytes.starts_with(magic) || u32_at(bytes, 28) != crc32fast::hash(&bytes[..28])
        {
            return Err(file.damaged("its header fails its checksum"));
        }
        match u32_at(bytes, 8) {
            FORMAT_VERSION => Ok(Self { magic, check: u32_at(bytes, 12), number: u64_at(bytes, 16) }),
            version => Err(StoreError::Version { file: file.path(), version }),
        }
    }
}

pub(crate) fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

pub(crate) fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from(u32_at(bytes, at)) | u64::from(u32_at(bytes, at + 4)) << 32
}
