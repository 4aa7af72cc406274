//! Small look-ups for administrators. They find retained destinations too.

use weir_config::{DestinationKind, ResourceId};

use crate::buffer::Cause;
use crate::{BlobId, Chunk, CursorId, DestinationId, Engine, Refusal, Subscription};

/// An older refusal says little about the present.
const REFUSAL_RELEVANT_MS: u64 = 300_000;

impl Engine {
    /// A destination's resource, kind and address.
    pub fn owner(&self, id: DestinationId) -> Option<(&ResourceId, DestinationKind, &str)> {
        self.ledger.destinations.get(&id).map(|found| (&found.owner, found.kind, found.address.as_str()))
    }

    pub fn subscriptions_of(&self, topic: DestinationId) -> Vec<(CursorId, &Subscription)> {
        let cursors = self.ledger.destinations.get(&topic).into_iter().flat_map(|found| &found.cursors);
        let open = cursors.filter(|(_, cursor)| !cursor.closing);
        open.filter_map(|(id, cursor)| Some((*id, cursor.subscription.as_ref()?))).collect()
    }

    /// The last refusal of a send, and how long ago it was, if it is recent and nothing has changed since.
    pub fn standing_refusal(&self, id: DestinationId) -> Option<(u64, Refusal)> {
        let view = self.views.get(&id)?;
        let (at_ms, progress, refusal) = view.last_refusal.as_ref()?;
        let ago_ms = self.now_ms.saturating_sub(*at_ms);
        let stands = ago_ms < REFUSAL_RELEVANT_MS && *progress == view.progress(self.ledger.revision);
        stands.then(|| (ago_ms, refusal.clone()))
    }

    /// Like [`Self::chunk`], but its reads count as browsing.
    pub fn browse_chunk(&mut self, blob: BlobId, position: u64) -> Chunk {
        self.read_chunk(blob, position, Cause::Browse)
    }
}
