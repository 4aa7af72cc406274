//! A clean stop, step by step.

use std::sync::mpsc;

use weir_amqp::{Error, condition};

use super::Core;

/// Clients get this long to take the last frames.
const FAREWELL_MS: u64 = 1000;
/// A log that waits for disk space would otherwise never let the broker stop.
const STOP_MS_MAX: u64 = 20_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// Sends that are on their way get their outcomes.
    Answering,
    Closing {
        until_ms: u64,
    },
    Checkpointing,
    /// A replica goes on applying entries until Raft has stopped.
    HandingOver,
    Done {
        sealed: bool,
    },
}

pub(super) struct Stopping {
    step: Step,
    give_up_ms: u64,
    /// Dropped once the clients are gone.
    farewell: Option<mpsc::Sender<()>>,
}

impl Stopping {
    pub(super) fn checkpointed(&mut self, succeeded: bool) {
        if self.step == Step::Checkpointing {
            self.step = Step::Done { sealed: succeeded };
        }
    }
}

impl Core {
    pub(crate) fn begin_stop(&mut self, farewell: mpsc::Sender<()>) {
        self.ports.close();
        self.frontend.stop_reading();
        let give_up_ms = self.frontend.now_ms() + STOP_MS_MAX;
        self.stopping = Some(Stopping { step: Step::Answering, give_up_ms, farewell: Some(farewell) });
    }

    /// A replica takes no last checkpoint, so that it still has the log for the others when it returns.
    pub(crate) fn end_replica(&mut self) {
        self.stopping.iter_mut().for_each(|stopping| stopping.step = Step::Done { sealed: false });
    }

    pub(super) fn stop_deadline(&self) -> Option<u64> {
        self.stopping.as_ref().map(|_| self.frontend.now_ms() + 5)
    }

    /// Once it is over, says whether a checkpoint covers the whole log.
    pub(super) fn continue_stop(&mut self) -> Option<bool> {
        let Stopping { step, give_up_ms, .. } = *self.stopping.as_ref()?;
        let now_ms = self.frontend.now_ms();
        let (members, engine) = self.frontend.members_and_engine();
        let alone = members.stop(engine, now_ms + STOP_MS_MAX > give_up_ms + FAREWELL_MS);
        let idle = alone && self.frontend.engine().is_idle();
        let step = match step {
            Step::Done { sealed } => return Some(sealed && self.frontend.engine().is_checkpointed()),
            _ if now_ms > give_up_ms => {
                tracing::error!("the disk did not finish in time, so the next start will recover from the log");
                std::process::exit(crate::EXIT_STORE_FAILED);
            }
            Step::Answering if idle => {
                let error = Error::new(condition::CONNECTION_FORCED, "the broker is stopping");
                self.frontend.close_all(&error);
                Step::Closing { until_ms: now_ms + FAREWELL_MS }
            }
            Step::Closing { until_ms } if idle && (self.frontend.has_written_all() || now_ms > until_ms) => {
                self.follow();
                self.stopping.as_mut()?.farewell = None;
                match self.replicated.is_none().then(|| self.frontend.engine_mut().force_checkpoint()) {
                    None => Step::HandingOver,
                    Some(None) => step,
                    Some(Some(snapshot)) => {
                        self.disk.checkpoint(snapshot);
                        Step::Checkpointing
                    }
                }
            }
            _ => step,
        };
        self.stopping.as_mut()?.step = step;
        None
    }
}
