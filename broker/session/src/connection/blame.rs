//! Whether a connection's bad ending is the broker's fault, in which case its messages must not pay for it.

use crate::ending::Ending;

/// A client that the broker has neglected may take this long to give up on it.
const NEGLECT_EXCUSES_MS: u64 = 10_000;

/// The broker *neglects* a client when it does not write to it as often as the client's idle timeout asks.
#[derive(Default)]
pub(super) struct Blame {
    last_write_ms: Option<u64>,
    excused_until_ms: u64,
    is_always_excused: bool,
}

impl Blame {
    /// Whatever ends the connection from now on is not its client's fault.
    pub(super) fn excuse(&mut self) {
        self.is_always_excused = true;
    }

    /// `idle_ms` is the client's idle timeout, or zero if it has none.
    pub(super) fn handle_write(&mut self, now_ms: u64, idle_ms: u32) {
        if self.is_write_overdue(now_ms, idle_ms) {
            self.excused_until_ms = now_ms + NEGLECT_EXCUSES_MS;
        }
        self.last_write_ms = Some(now_ms);
    }

    /// The ending that the connection's messages are settled by.
    pub(super) fn judge(&self, ending: Ending, now_ms: u64, idle_ms: u32) -> Ending {
        let is_excused =
            self.is_always_excused || now_ms < self.excused_until_ms || self.is_write_overdue(now_ms, idle_ms);
        if is_excused && ending != Ending::Clean { Ending::Expelled } else { ending }
    }

    fn is_write_overdue(&self, now_ms: u64, idle_ms: u32) -> bool {
        idle_ms > 0 && self.last_write_ms.is_some_and(|last_ms| now_ms > last_ms + u64::from(idle_ms) / 2)
    }
}
