//! How a link or a connection ended, and whether its client's application can be to blame.
//!
//! A message pays for a failed delivery with its redelivery limit, which is often zero. So nothing that the broker or
//! its platform does to a connection may count as one.

use weir_amqp::{Error, condition};

use super::Peer;

/// A client that the broker has neglected may take this long to give up on it.
const NEGLECT_EXCUSES_MS: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    /// The client ended it with no error.
    Clean,
    /// The client ended it with an error, or its process hung up.
    Lost,
    /// The client fell silent or broke the protocol, which may as well be the network's doing.
    Doubtful,
    /// The broker ended it, or was the cause.
    Expelled,
}

impl Ending {
    pub(super) fn after(error: Option<&Error>) -> Self {
        if error.is_some() { Self::Lost } else { Self::Clean }
    }

    pub(super) fn after_close(error: Option<&Error>) -> Self {
        // This is how a client says that its idle timeout ran out, so it was the broker or the network that stalled.
        if error.is_some_and(|error| error.condition == condition::RESOURCE_LIMIT_EXCEEDED) {
            return Self::Expelled;
        }
        Self::after(error)
    }
}

/// Whether the broker has written to a client as often as its idle timeout asks.
#[derive(Default)]
pub(super) struct Attendance {
    served_ms: Option<u64>,
    excused_until_ms: u64,
}

impl Attendance {
    pub(super) fn serve(&mut self, now_ms: u64, idle_ms: u32) {
        if self.is_late(now_ms, idle_ms) {
            self.excused_until_ms = now_ms + NEGLECT_EXCUSES_MS;
        }
        self.served_ms = Some(now_ms);
    }

    fn is_late(&self, now_ms: u64, idle_ms: u32) -> bool {
        idle_ms > 0 && self.served_ms.is_some_and(|served_ms| now_ms > served_ms + u64::from(idle_ms) / 2)
    }

    fn is_neglected(&self, now_ms: u64, idle_ms: u32) -> bool {
        self.is_late(now_ms, idle_ms) || now_ms < self.excused_until_ms
    }
}

impl Peer {
    /// The connection's ending, less any blame that belongs to a broker.
    pub(super) fn excuse(&self, ending: Ending, now_ms: u64) -> Ending {
        let is_brokers_doing = self.deaf
            || self.is_weir
            || self.has_lost_its_carrier
            || self.attendance.is_neglected(now_ms, self.amqp.remote_idle_ms());
        if is_brokers_doing && ending != Ending::Clean { Ending::Expelled } else { ending }
    }
}
