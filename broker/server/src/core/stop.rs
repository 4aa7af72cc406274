//! A clean stop, step by step.

use std::sync::mpsc;

use weir_amqp::{Error, condition};

use super::Core;
use crate::system::EXIT_STORE_FAILED;

/// Clients get this long to take the last frames.
const CLOSING_MS: u64 = 1000;
/// A log that waits for disk space would otherwise never let the broker stop.
const STOP_MS_MAX: u64 = 20_000;
/// While the broker stops, the core looks this often at whether the next stage can begin.
const STOP_CHECK_MS: u64 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
enum StopStage {
    /// Sends that are on their way get their outcomes.
    Answering,
    /// Clients take their last frames.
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
    stage: StopStage,
    give_up_ms: u64,
    /// The thread that asked for the stop waits for this to be dropped.
    clients_gone: Option<mpsc::Sender<()>>,
}

impl Stopping {
    pub(super) fn checkpointed(&mut self, succeeded: bool) {
        if self.stage == StopStage::Checkpointing {
            self.stage = StopStage::Done { sealed: succeeded };
        }
    }
}

impl Core {
    pub(crate) fn begin_stop(&mut self, clients_gone: mpsc::Sender<()>) {
        self.ports.close();
        self.frontend.stop_reading();
        let give_up_ms = self.frontend.now_ms() + STOP_MS_MAX;
        self.stopping = Some(Stopping { stage: StopStage::Answering, give_up_ms, clients_gone: Some(clients_gone) });
    }

    /// A replica takes no last checkpoint, so that it still has the log for the others when it returns.
    pub(crate) fn end_replica(&mut self) {
        if let Some(stopping) = &mut self.stopping {
            stopping.stage = StopStage::Done { sealed: false };
        }
    }

    pub(super) fn stop_deadline(&self) -> Option<u64> {
        if self.stopping.is_some() { Some(self.frontend.now_ms() + STOP_CHECK_MS) } else { None }
    }

    /// Returns `None` until the stop is over, and then whether a checkpoint covers the whole log.
    pub(super) fn continue_stop(&mut self) -> Option<bool> {
        let Stopping { stage, give_up_ms, .. } = *self.stopping.as_ref()?;
        let now_ms = self.frontend.now_ms();
        let (members, engine) = self.frontend.members_and_engine();
        let started_ms = give_up_ms - STOP_MS_MAX;
        let has_left_members = members.stop(engine, now_ms > started_ms + CLOSING_MS);
        let idle = has_left_members && engine.is_idle();
        let stage = match stage {
            StopStage::Done { sealed } => return Some(sealed && self.frontend.engine().is_checkpointed()),
            _ if now_ms > give_up_ms => {
                tracing::error!("the disk did not finish in time, so the next start will recover from the log");
                std::process::exit(EXIT_STORE_FAILED);
            }
            StopStage::Answering if idle => {
                let error = Error::new(condition::CONNECTION_FORCED, "the broker is stopping");
                self.frontend.close_all(&error);
                StopStage::Closing { until_ms: now_ms + CLOSING_MS }
            }
            StopStage::Closing { until_ms } if idle && (self.frontend.has_written_all() || now_ms > until_ms) => {
                self.follow();
                self.stopping.as_mut()?.clients_gone = None;
                if self.replicated.is_some() {
                    StopStage::HandingOver
                } else if let Some(snapshot) = self.frontend.engine_mut().force_checkpoint() {
                    self.disk.checkpoint(snapshot);
                    StopStage::Checkpointing
                } else {
                    stage
                }
            }
            _ => stage,
        };
        self.stopping.as_mut()?.stage = stage;
        None
    }
}
