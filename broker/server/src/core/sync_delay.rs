//! Decides whether a sync should wait for more sends, so that a fast disk is not synced thousands of times a second.
//!
//! Only a stream of sends that keeps coming gains by waiting. Senders that wait for their outcomes only lose time. So
//! each wait is a trial of two short naps. It has failed if either brings no new send, and then the next trial is put
//! off.

use std::time::{Duration, Instant};

const NAP: Duration = Duration::from_micros(100);
/// A wait is tried only once this many answers depend on the next entry. A lone sender never has that many.
const ANSWERS_TO_TRY: usize = 3;
/// A wait that ends with fewer answers than this was not worth its time.
const ANSWERS_MIN: usize = 6;
/// With this many answers, or this many bytes, the entry is synced at once.
const ANSWERS_MAX: usize = 64;
const BYTES_MAX: usize = 64 << 10;
/// The bounds of the pause between a failed wait and the next trial.
const PAUSE_MIN: Duration = Duration::from_micros(500);
const PAUSE_MAX: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
struct Nap {
    until: Instant,
    answers_before: usize,
    is_last: bool,
}

pub(super) struct SyncDelay {
    nap: Option<Nap>,
    /// The last wait succeeded.
    streaming: bool,
    /// No wait is tried before this time.
    resume: Instant,
    pause: Duration,
}

impl SyncDelay {
    pub(super) fn new(now: Instant) -> Self {
        Self { nap: None, streaming: false, resume: now, pause: PAUSE_MIN }
    }

    /// While an entry waits, how long to leave the sockets alone.
    pub(super) fn nap(&self) -> Option<Duration> {
        self.nap.map(|nap| nap.until.saturating_duration_since(Instant::now()))
    }

    /// No entry waits any longer, whatever the reason.
    pub(super) fn end(&mut self) {
        self.nap = None;
    }

    /// Whether the entry that is next to be synced should wait. Once this returns false, the entry must go to the log.
    pub(super) fn waits(&mut self, answers: usize, bytes: usize, now: Instant) -> bool {
        let is_full = answers >= ANSWERS_MAX || bytes >= BYTES_MAX;
        let next = |is_last| Some(Nap { until: now + NAP, answers_before: answers, is_last });
        self.nap = match self.nap {
            _ if is_full => None,
            None if now >= self.resume && answers >= if self.streaming { 1 } else { ANSWERS_TO_TRY } => next(false),
            None => None,
            Some(nap) if now < nap.until => Some(nap),
            Some(nap) if answers > nap.answers_before && !nap.is_last => next(true),
            Some(nap) => {
                self.streaming = answers > nap.answers_before && answers >= ANSWERS_MIN;
                if self.streaming {
                    self.pause = PAUSE_MIN.max(self.pause * 7 / 8);
                } else {
                    (self.resume, self.pause) = (now + self.pause, PAUSE_MAX.min(4 * self.pause));
                }
                None
            }
        };
        self.nap.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNC: Duration = Duration::from_micros(150);

    /// How many of ten seconds' syncs wait, when so many senders each send again as soon as they are answered.
    fn waits_of(senders: usize) -> usize {
        let began = Instant::now();
        let (mut sync_delay, mut now, mut waits) = (SyncDelay::new(began), began, 0);
        while now < began + Duration::from_secs(10) {
            if sync_delay.waits(senders, senders << 10, now) {
                (now, waits) = (now + NAP, waits + 1);
                assert!(!sync_delay.waits(senders, senders << 10, now));
            }
            now += SYNC;
        }
        waits
    }

    /// The answers of the last sync, for a stream with this gap between its sends.
    fn group_of(gap_micros: u64, bytes: usize) -> usize {
        let began = Instant::now();
        let (mut sync_delay, mut group, mut answers, mut busy_until) = (SyncDelay::new(began), 0, 0, began);
        for now in (0..1000).map(|send| began + Duration::from_micros(send * gap_micros)) {
            answers += 1;
            if now >= busy_until && !sync_delay.waits(answers, answers * bytes, now) {
                (group, busy_until) = (std::mem::take(&mut answers), now + SYNC);
            }
        }
        group
    }

    #[test]
    fn lone_sender_never_waits_and_several_wait_about_four_times_a_second() {
        assert_eq!([1, 2, 8, 64].map(waits_of), [0, 0, 45, 0]);
    }

    #[test]
    fn stream_is_synced_after_two_naps_or_once_its_group_is_large() {
        assert_eq!([group_of(25, 1024), group_of(5, 100), group_of(25, 8 << 10), group_of(400, 1024)], [14, 64, 8, 1]);
    }
}
