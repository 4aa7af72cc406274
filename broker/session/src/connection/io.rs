//! A connection's bytes: when they may be read, how they become frames, and what is written back.

use weir_amqp::{Error, condition};

use super::{Connection, READ_BYTES, Stage};
use crate::ending::Ending;
use crate::links::Links;
use crate::shared::Shared;
use crate::transport::{ReadOutcome, WriteOutcome};

/// What a client may send ahead while its open waits to be answered.
const EARLY_INPUT_BYTES_MAX: usize = 16 << 10;
/// A client that leaves this much output untaken is not read either, since most frames that it sends need an answer.
const OUTPUT_BYTES_MAX: usize = 2 << 20;
/// Once selectors have cost this much in one turn, which is a few milliseconds, a connection that has added to that leaves the
/// rest of its frames for the next.
const TURN_ROUTING_COST_MAX: u64 = 32_768;
/// How long a closed connection's socket waits for the client to hang up.
const LINGER_MS: u64 = 2_000;

impl Connection {
    pub(crate) fn handle_certificate(&mut self, name: String) {
        self.login.handle_certificate(&mut self.amqp, name);
    }

    pub(crate) fn handle_carrier_lost(&mut self) {
        self.blame.excuse();
    }

    /// The broker is stopping. A client whose outcomes go unread cannot be blamed for what follows.
    pub(crate) fn stop_reading(&mut self) {
        self.has_stopped_reading = true;
        self.blame.excuse();
    }

    pub(crate) fn has_unread_frames(&self) -> bool {
        self.has_unread_frames
    }

    /// Whether its input has to stay in the socket for now. `is_congested` says that the disk is behind.
    pub(crate) fn must_wait(&self, is_congested: bool) -> bool {
        match self.stage {
            Stage::Open => {
                self.has_stopped_reading
                    || (is_congested && !self.links.producers().is_empty())
                    || self.amqp.output_length() > OUTPUT_BYTES_MAX
            }
            Stage::AwaitingClientId { .. } | Stage::AwaitingMembers => true,
            Stage::LoggingIn => self.login.awaits_keys(),
            _ => false,
        }
    }

    /// Counts the client as alive, since it is the broker that holds its input back.
    pub(crate) fn excuse_silence(&mut self, now_ms: u64) {
        self.amqp.excuse_silence();
        if self.is_open() {
            self.client_id.handle_heard(now_ms);
        }
    }

    /// Puts what was left of the last read at the start of `buffer`, and returns the room after it.
    pub(crate) fn prepare_input<'a>(&self, buffer: &'a mut [u8]) -> &'a mut [u8] {
        let (held, rest) = buffer.split_at_mut(self.unread.len());
        held.copy_from_slice(&self.unread);
        if self.has_yielded {
            return &mut [];
        }
        &mut rest[..if self.is_open() { READ_BYTES } else { EARLY_INPUT_BYTES_MAX }]
    }

    /// `buffer` is the whole one that [`Self::prepare_input`] was given.
    pub(crate) fn handle_input(&mut self, shared: &mut Shared, buffer: &[u8], outcome: ReadOutcome) {
        let new_bytes = if let ReadOutcome::Bytes(length) = outcome { length } else { 0 };
        if new_bytes > 0 && self.is_open() {
            self.client_id.handle_heard(shared.backend.now_ms());
        }
        let mut input = &buffer[..self.unread.len() + new_bytes];
        let cost_max = shared.backend.engine.routing_cost().max(TURN_ROUTING_COST_MAX);
        self.has_yielded = false;
        while matches!(self.stage, Stage::LoggingIn | Stage::Open)
            && !self.has_yielded
            && !self.login.awaits_keys()
            && let Some(event) = self.amqp.handle_input(&mut input)
        {
            self.handle_frame(shared, event);
            self.has_yielded =
                shared.backend.engine.routing_cost() > cost_max && outcome != ReadOutcome::Ended && self.is_open();
        }
        self.has_unread_frames = self.has_yielded;
        self.unread.clear();
        if outcome == ReadOutcome::Ended {
            self.lose(shared);
        } else if self.stage.is_opening() && input.len() > EARLY_INPUT_BYTES_MAX {
            let description = "too much was sent before the connection was opened";
            self.refuse(shared, &Error::new(condition::RESOURCE_LIMIT_EXCEEDED, description));
        } else if !self.stage.has_ended() {
            self.unread.extend_from_slice(input);
        }
    }

    pub(crate) fn poll_output(&mut self, shared: &mut Shared) -> &[u8] {
        // The AMQP layer closes the connection itself when a frame that has to be sent is too large for the client.
        if self.is_open() && self.amqp.is_closed() {
            self.release(shared, Ending::Expelled);
        }
        if self.is_open() {
            self.blame.handle_write(shared.backend.now_ms(), self.amqp.remote_idle_ms());
        }
        self.with_links(shared, Links::write_deliveries);
        self.amqp.output()
    }

    /// Returns whether it has more to write at once.
    pub(crate) fn handle_write(&mut self, shared: &mut Shared, outcome: WriteOutcome) -> bool {
        let linger_until_ms = shared.backend.now_ms() + LINGER_MS;
        let WriteOutcome::Written { bytes, is_writable, is_flushed } = outcome else {
            if self.is_open() {
                // The client's last outcomes, and its close, may still be unread.
                self.stage_deadline_ms = self.stage_deadline_ms.min(linger_until_ms);
            } else {
                self.lose(shared);
            }
            return false;
        };
        self.amqp.consume_output(bytes);
        if self.stage == Stage::Closing && self.amqp.is_closed() && self.amqp.output_length() == 0 && is_flushed {
            self.enter(Stage::Lingering, linger_until_ms);
        }
        is_writable && self.with_links(shared, Links::renew_allowances)
    }
}
