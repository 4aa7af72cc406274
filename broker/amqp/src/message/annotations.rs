//! Changing a message's annotations, which are outside the bare message.

use std::collections::HashSet;

use super::{Head, section};
use crate::codec::{Item, Items, Map, Reader, Writer};

impl Head<'_> {
    /// Appends this head's message annotations merged with `added`: a value in `added` replaces the one with the same
    /// key. Returns the offset at which the bare message starts, which is to follow unchanged. The caller writes the
    /// header first.
    pub fn annotate(&self, added: &Map, output: &mut Vec<u8>) -> usize {
        let replaced: HashSet<&str> = added.iter().map(|(key, _)| key).collect();
        let own = self.members(section::MESSAGE_ANNOTATIONS);
        write_annotations(own, |key| key.text().is_none_or(|key| !replaced.contains(key)), added, output);
        let before_bare = section::HEADER..=section::MESSAGE_ANNOTATIONS;
        before_bare.map(|code| self.encoded(code).len()).sum()
    }
}

/// Appends a section of the entries of `own` whose keys are `kept`, and then `added`. An empty one is left out.
pub(super) fn write_annotations(own: Items<'_>, kept: impl Fn(Item<'_>) -> bool, added: &Map, output: &mut Vec<u8>) {
    let mut own = own.raw_entries().filter(|(key, _)| Reader::new(key).item().is_ok_and(&kept)).peekable();
    if own.peek().is_none() && added.is_empty() {
        return;
    }
    Writer::new(output).descriptor(section::MESSAGE_ANNOTATIONS).map(|entries| {
        for (key, value) in own {
            entries.raw(key).raw(value);
        }
        for (key, value) in added.iter() {
            entries.symbol(key).raw(value.bytes());
        }
    });
}
