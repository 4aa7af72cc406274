//! The consumers of all connections: which link each event is for, and the memory that they share.

use rustc_hash::FxHashMap;
use weir_engine::ConsumerId;
use weir_member::RemoteBrowseId;

use super::outbound::OUTPUT_BYTES_HIGH;
use crate::ids::LinkKey;

/// All consumers share this, which bounds the messages that wait for their sockets.
const QUEUED_BYTES_MAX: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct ConsumerRegistry {
    consumers: FxHashMap<ConsumerId, LinkKey>,
    /// The browsers that have yet to see the other members' parts of their queues.
    remote_browses: FxHashMap<RemoteBrowseId, LinkKey>,
    /// The consumers whose next chunk is being read from the disk.
    awaiting_chunks: Vec<LinkKey>,
    queued_bytes: usize,
}

impl ConsumerRegistry {
    /// `None` also for a consumer that belongs to another member.
    pub(crate) fn link_of(&self, consumer: ConsumerId) -> Option<LinkKey> {
        self.consumers.get(&consumer).copied()
    }

    pub(crate) fn link_of_remote_browse(&self, remote_browse: RemoteBrowseId) -> Option<LinkKey> {
        self.remote_browses.get(&remote_browse).copied()
    }

    pub(crate) fn take_awaiting_chunks(&mut self) -> Vec<LinkKey> {
        std::mem::take(&mut self.awaiting_chunks)
    }

    pub(super) fn insert(&mut self, link: LinkKey, consumer: ConsumerId, remote_browse: Option<RemoteBrowseId>) {
        self.consumers.insert(consumer, link);
        if let Some(remote_browse) = remote_browse {
            self.remote_browses.insert(remote_browse, link);
        }
    }

    pub(super) fn remove(&mut self, consumer: ConsumerId) {
        self.consumers.remove(&consumer);
    }

    pub(super) fn remove_remote_browse(&mut self, remote_browse: RemoteBrowseId) {
        self.remote_browses.remove(&remote_browse);
    }

    pub(super) fn await_chunk(&mut self, link: LinkKey) {
        self.awaiting_chunks.push(link);
    }

    pub(super) fn add_queued(&mut self, bytes: usize) {
        self.queued_bytes += bytes;
    }

    pub(super) fn subtract_queued(&mut self, bytes: usize) {
        self.queued_bytes -= bytes;
    }

    /// How many bytes one consumer may be given before its socket has taken them.
    pub(super) fn share_bytes(&self) -> u64 {
        (QUEUED_BYTES_MAX / self.consumers.len().max(1)).clamp(1, OUTPUT_BYTES_HIGH) as u64
    }

    /// The shares alone do not bound the memory, because a consumer with any share may be given one message of any
    /// size.
    pub(super) fn is_far_over_limit(&self) -> bool {
        self.queued_bytes > 2 * QUEUED_BYTES_MAX
    }
}
