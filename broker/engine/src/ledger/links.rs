//! Commands about what outlasts a client's link: notes for its return, and the streams that it sent in.

use std::collections::BTreeMap;

use super::Ledger;
use super::effect::Effect;
use crate::format::{LinkNote, StreamClaim};

/// Past this many notes, the oldest quarter of them is dropped. A link that ends cleanly leaves none.
const LINK_NOTES_MAX: usize = 65_536;

impl Ledger {
    /// The last message that was noted for a link.
    pub(crate) fn link_note(&self, link: u128) -> Option<u128> {
        self.link_notes.by_link.get(&link).map(|(last_message, _)| *last_message)
    }

    /// Each claim, with the time at which its stream was last in use.
    pub(crate) fn stream_claims(&self) -> &BTreeMap<StreamClaim, u64> {
        &self.stream_claims
    }

    pub(super) fn note_link(&mut self, LinkNote { link, last_message }: LinkNote) {
        let notes = &mut self.link_notes;
        notes.written += 1;
        notes.by_link.insert(link, (last_message, notes.written));
        if notes.by_link.len() > LINK_NOTES_MAX {
            let mut ages: Vec<u64> = notes.by_link.values().map(|(_, written)| *written).collect();
            let (_, &mut first_kept, _) = ages.select_nth_unstable(LINK_NOTES_MAX / 4);
            notes.by_link.retain(|_, (_, written)| *written >= first_kept);
        }
        self.effects.push(Effect::LinkNoted(LinkNote { link, last_message }));
    }

    pub(super) fn forget_stream(&mut self, claim: StreamClaim) {
        self.stream_claims.remove(&claim);
        if let Some(destination) = self.destinations.get_mut(&claim.destination) {
            destination.forget_stream(claim);
        }
    }
}
