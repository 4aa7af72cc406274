use std::time::Duration;

use tokio::time::Instant;

/// How long a peer has to answer a check: as long as the quiet that led to it, within these bounds.
const ANSWER_MIN: Duration = Duration::from_secs(2);
const ANSWER_MAX: Duration = Duration::from_secs(20);

/// Decides when a quiet peer is to be asked for a sign of life, and when it has failed to give one.
pub(crate) struct Liveness {
    quiet_max: Option<Duration>,
    heard_at: Instant,
    asked_at: Option<Instant>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum LivenessAction {
    Nothing,
    Probe,
    GiveUp,
}

impl Liveness {
    pub(crate) fn new(quiet_max: Option<Duration>, now: Instant) -> Self {
        Self { quiet_max, heard_at: now, asked_at: None }
    }

    pub(crate) fn heard(&mut self, now: Instant) {
        (self.heard_at, self.asked_at) = (now, None);
    }

    /// What to do now, and how soon to call again.
    pub(crate) fn tick(&mut self, now: Instant) -> (LivenessAction, Duration) {
        let Some(quiet_max) = self.quiet_max else { return (LivenessAction::Nothing, Duration::MAX) };
        let answer_timeout = quiet_max.clamp(ANSWER_MIN, ANSWER_MAX);
        match self.asked_at {
            Some(asked_at) if now - asked_at >= answer_timeout => (LivenessAction::GiveUp, Duration::MAX),
            Some(asked_at) => (LivenessAction::Nothing, answer_timeout - (now - asked_at)),
            None if now - self.heard_at >= quiet_max => {
                self.asked_at = Some(now);
                (LivenessAction::Probe, quiet_max.min(answer_timeout))
            }
            None => (LivenessAction::Nothing, quiet_max - (now - self.heard_at)),
        }
    }
}
