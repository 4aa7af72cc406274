//! The manifest: the last checkpoint. The file holds it twice, so that damage to one half loses nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::format::{FileHeader, HEADER_BYTES, MANIFEST, NEXT_MANIFEST};
use crate::volume::Handle;
use crate::{PageTable, StoreError, Volume};

const MAGIC: &[u8; 8] = b"WEIR-MAN";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub store_id: u128,
    /// Of the last entry that the checkpoint covers.
    pub term: u64,
    pub index: u64,
    pub next_segment: u64,
    /// The length of each segment that a page lies in.
    pub segments: BTreeMap<u64, u64>,
    pub pages: Arc<PageTable>,
    pub state: Bytes,
}

impl Manifest {
    /// Also says whether both copies were sound.
    pub(crate) fn read(volume: &Volume) -> Result<(Self, bool), StoreError> {
        let file = volume.open(MANIFEST)?;
        let bytes = file.read_all()?;
        let (first, second) = bytes.split_at(bytes.len() / 2);
        Ok((Self::decode(&bytes, &file).or_else(|_| Self::decode(second, &file))?, first == second))
    }

    fn decode(bytes: &[u8], file: &Handle) -> Result<Self, StoreError> {
        let header = FileHeader::decode(MAGIC, bytes, file)?;
        let payload = bytes[HEADER_BYTES..].get(..header.number as usize);
        let payload = payload.filter(|payload| crc32fast::hash(payload) == header.check);
        let payload = payload.ok_or_else(|| file.damaged("both its copies fail their checksums"))?;
        postcard::from_bytes(payload).map_err(|error| file.damaged(error.to_string()))
    }

    /// Writes and syncs the next manifest. Until [`Self::commit`] the old one holds.
    pub(crate) fn prepare(&self, volume: &Volume) -> Result<(), StoreError> {
        let file = volume.create(NEXT_MANIFEST)?;
        let payload = postcard::to_stdvec(self).map_err(|error| file.damaged(error.to_string()))?;
        let header =
            FileHeader { magic: MAGIC, check: crc32fast::hash(&payload), number: payload.len() as u64 }.encode();
        file.write(0, &[&header[..], &payload, &header, &payload].concat())?;
        file.sync()
    }

    pub(crate) fn commit(volume: &Volume) -> Result<(), StoreError> {
        volume.rename(NEXT_MANIFEST, MANIFEST)?;
        volume.sync()
    }
}
