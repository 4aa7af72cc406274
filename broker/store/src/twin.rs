//! A small file that is replaced whole. It holds its contents twice, so that damage to one half loses nothing.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::format::{FileHeader, HEADER_BYTES};
use crate::volume::Handle;
use crate::{StoreError, Volume};

#[derive(Clone, Copy)]
pub(crate) struct Twin {
    pub name: &'static str,
    pub next_name: &'static str,
    pub magic: &'static [u8; 8],
}

impl Twin {
    /// Also says whether both copies were sound.
    pub(crate) fn read<T: DeserializeOwned>(self, volume: &Volume) -> Result<(T, bool), StoreError> {
        let file = volume.open(self.name)?;
        let bytes = file.read_all()?;
        let (first, second) = bytes.split_at(bytes.len() / 2);
        Ok((self.decode(&bytes, &file).or_else(|_| self.decode(second, &file))?, first == second))
    }

    /// Writes and syncs the next contents. Until [`Self::commit`] the old ones hold.
    pub(crate) fn prepare(self, volume: &Volume, contents: &impl Serialize) -> Result<(), StoreError> {
        let file = volume.create(self.next_name)?;
        let payload = postcard::to_stdvec(contents).map_err(|error| file.damaged(error.to_string()))?;
        let header =
            FileHeader { magic: self.magic, check: crc32fast::hash(&payload), number: payload.len() as u64 }.encode();
        file.write(0, &[&header[..], &payload, &header, &payload].concat())?;
        file.sync()
    }

    pub(crate) fn commit(self, volume: &Volume) -> Result<(), StoreError> {
        volume.rename(self.next_name, self.name)?;
        volume.sync()
    }

    fn decode<T: DeserializeOwned>(self, bytes: &[u8], file: &Handle) -> Result<T, StoreError> {
        let header = FileHeader::decode(self.magic, bytes, file)?;
        let payload = bytes[HEADER_BYTES..].get(..header.number as usize);
        let payload = payload.filter(|payload| crc32fast::hash(payload) == header.check);
        let payload = payload.ok_or_else(|| file.damaged("both its copies fail their checksums"))?;
        postcard::from_bytes(payload).map_err(|error| file.damaged(error.to_string()))
    }
}
