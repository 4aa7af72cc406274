//! A set of sequence numbers is stored as a portable 64-bit Roaring bitmap, however it is kept in memory.

use std::borrow::Cow;

use roaring::RoaringTreemap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Sequences;

#[derive(Serialize, Deserialize)]
struct Bitmap<'a>(Cow<'a, RoaringTreemap>);

impl Serialize for Sequences {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Bitmap(self.bitmap()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Sequences {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Bitmap::deserialize(deserializer).map(|bitmap| Self::of(bitmap.0.into_owned()))
    }
}
