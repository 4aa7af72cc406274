//! Commands about what outlasts a client's link: notes for its return, and the streams that it sent in.

use super::{Arrivals, Effect, Ledger, LinkNote, StreamClaim};

/// Past this the quarter of the notes that were written longest ago go. A link that ends cleanly leaves none.
const LINK_NOTES_MAX: usize = 65_536;

impl Ledger {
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
        let Some(destination) = self.destinations.get_mut(&claim.destination) else { return };
        let Some(arrivals) = destination.streams.get_mut(&claim.stream) else { return };
        if claim.numbered {
            arrivals.last_number = 0;
        } else {
            arrivals.ids = Default::default();
        }
        if *arrivals == Arrivals::default() {
            destination.streams.remove(&claim.stream);
        }
    }
}
