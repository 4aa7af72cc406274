//! The ids that outlive a process.

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);
    };
}

id!(
    /// The store files the destination's pages under this number and a generation.
    DestinationId
);
id!(
    /// A cursor is the set of a destination's messages that one queue or subscription still has to deliver. A queue has
    /// one, and a topic has one for each subscription.
    CursorId
);
id!(TransactionId);
id!(
    /// The body of a large message.
    BlobId
);

impl DestinationId {
    /// The bodies of large messages are cut into chunks, and stored as the messages of this hidden destination.
    pub(crate) const CHUNKS: Self = Self(0);
    /// No destination ever has this id.
    pub(crate) const NONE: Self = Self(u64::MAX);

    pub fn queue_cursor(self) -> CursorId {
        CursorId(self.0)
    }
}
