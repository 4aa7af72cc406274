//! While a queue is on hold it delivers nothing, so that no message passes one which is about to come back.

/// Why a queue is on hold. All but the last end when a command is applied.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Hold {
    /// A message is on its way back from a consumer, or is being revived.
    Return,
    /// Messages that were exposed ahead of need are being concealed again.
    Conceal,
    /// The messages that a bridge had in doubt are being resolved.
    Resolve,
    /// A message is getting annotations, and must not be delivered without them.
    Annotate,
    /// A message is on its way back from another member.
    Reclaim,
    /// The members' logic has asked for the hold, and lifts it itself.
    Members,
}

/// How many holds there are of each kind.
#[derive(Default)]
pub(super) struct Holds([u32; Hold::Members as usize + 1]);

impl Holds {
    pub(super) fn add(&mut self, hold: Hold) {
        self.0[hold as usize] += 1;
    }

    pub(super) fn lift(&mut self, hold: Hold) {
        self.0[hold as usize] -= 1;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(|count| *count == 0)
    }
}
