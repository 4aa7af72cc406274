//! Finding many application properties of one message.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use super::Head;
use crate::codec::Item;

/// Most selectors name fewer properties than this, and for those a scan is quicker than making an index.
const SCANS_MAX: u32 = 16;

/// Looks up application properties. After a few scans it builds an index, so that the cost is not the number of
/// look-ups times the number of properties.
pub struct PropertyLookup<'a> {
    head: Head<'a>,
    scans: Cell<u32>,
    index: OnceCell<HashMap<&'a str, Item<'a>>>,
}

impl<'a> PropertyLookup<'a> {
    pub fn new(head: Head<'a>) -> Self {
        Self { head, scans: Cell::new(0), index: OnceCell::new() }
    }

    pub fn get(&self, key: &str) -> Option<Item<'a>> {
        if self.scans.get() < SCANS_MAX {
            self.scans.set(self.scans.get() + 1);
            return self.head.application_property(key);
        }
        let index = self.index.get_or_init(|| {
            let mut index = HashMap::new();
            // If a key is repeated, keep the first value, which is the one that a scan finds.
            for (key, value) in self.head.application_properties() {
                index.entry(key).or_insert(value);
            }
            index
        });
        index.get(key).copied()
    }
}
