//! All that the engine stores or gives to other members: commands, messages and the ledger's checkpoint.
//!
//! `docs/disk-format.md` says how to change it.

mod checkpoint;
mod command;
mod ids;
mod message;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use checkpoint::{decode_ledger, encode_ledger};
pub(crate) use command::{Command, Receipt, Return, Step, decode_annotations, decode_entry};
pub use ids::{BlobId, CursorId, DestinationId, TransactionId};
pub use message::{Blob, Facts};
pub(crate) use message::{decode_facts, decode_head, encode_message};
pub use values::{
    Account, Arrivals, Fate, History, LinkNote, Mark, StreamClaim, SubscribeError, Subscription, SubscriptionKey,
};
pub(crate) use values::{Assignment, At, BlobChunks, Borrowed, Exchange, LinkNotes, Staged, Standing};
