//! The messages that an `AtMostOnce` bridge has consumed at its source and could not send, while it has no connections.
//!
//! A stop stores them in a note. The note is removed before any of them is sent, so a crash loses them and repeats none.

use weir_client::notes::PARKED;
use weir_config::{ResourceId, UPDATE_BYTES_MAX};

use crate::LocalBroker;

/// A note is one entry of the log, as a configuration is.
const NOTE_BYTES_MAX: usize = UPDATE_BYTES_MAX;

#[derive(Default)]
pub(crate) struct Parking {
    pub messages: Vec<Vec<u8>>,
    is_stored: bool,
}

/// The key is made from the name and not the uid, so that a Bridge that is deleted and applied again finds its
/// messages.
fn key(bridge: &ResourceId) -> String {
    format!("{PARKED}{bridge}")
}

impl Parking {
    pub(crate) async fn load(local_broker: &dyn LocalBroker, bridge: &ResourceId) -> Self {
        let Some(note) = local_broker.read_note(key(bridge)).await else { return Self::default() };
        let (mut messages, mut rest) = (Vec::new(), note.as_slice());
        while let Some((length, tail)) = rest.split_first_chunk()
            && let Some((message, tail)) = tail.split_at_checked(u32::from_be_bytes(*length) as usize)
        {
            messages.push(message.to_vec());
            rest = tail;
        }
        Self { messages, is_stored: true }
    }

    /// Removes the note, and returns whether the messages may now be sent.
    pub(crate) async fn claim(&mut self, local_broker: &dyn LocalBroker, bridge: &ResourceId) -> bool {
        if self.is_stored && local_broker.write_note(key(bridge), None).await {
            self.is_stored = false;
        }
        !self.is_stored
    }

    /// Returns whether the messages are on the disk.
    pub(crate) async fn store(self, local_broker: &dyn LocalBroker, bridge: &ResourceId) -> bool {
        let mut note = Vec::new();
        for message in &self.messages {
            note.extend((message.len() as u32).to_be_bytes());
            note.extend(message);
        }
        note.len() <= NOTE_BYTES_MAX && local_broker.write_note(key(bridge), Some(note)).await
    }
}
