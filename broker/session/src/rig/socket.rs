//! A socket in memory, between a test's client and the broker.

use std::cell::RefCell;
use std::rc::Rc;

use crate::{ConnectionId, Frontend, ReadOutcome, WriteOutcome};

pub(super) type SharedSocket = Rc<RefCell<Socket>>;

#[derive(Default)]
pub(super) struct Socket {
    pub to_broker: Vec<u8>,
    pub to_client: Vec<u8>,
    pub client_has_hung_up: bool,
    pub broker_has_hung_up: bool,
    /// The socket takes no output, as when the client has stopped reading.
    pub is_blocked: bool,
}

impl Socket {
    pub(super) fn has_input(&self, frontend: &Frontend, id: ConnectionId) -> bool {
        !self.to_broker.is_empty() || self.client_has_hung_up || frontend.has_unread_frames(id)
    }

    pub(super) fn read(&mut self, frontend: &mut Frontend, id: ConnectionId) {
        let Some(buffer) = frontend.input_buffer(id) else { return };
        let length = buffer.len().min(self.to_broker.len());
        buffer[..length].copy_from_slice(&self.to_broker[..length]);
        self.to_broker.drain(..length);
        let has_ended = length == 0 && !buffer.is_empty() && self.client_has_hung_up;
        frontend.handle_input(id, if has_ended { ReadOutcome::Ended } else { ReadOutcome::Bytes(length) });
    }

    pub(super) fn write(&mut self, frontend: &mut Frontend, id: ConnectionId) {
        if let Some(output) = frontend.poll_output(id) {
            let bytes = if self.is_blocked { 0 } else { output.len() };
            self.to_client.extend_from_slice(&output[..bytes]);
            let outcome = WriteOutcome::Written { bytes, is_writable: bytes == output.len(), held_bytes: 0 };
            self.broker_has_hung_up |= frontend.handle_write(id, outcome);
        }
    }
}
