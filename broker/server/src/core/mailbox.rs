//! How other threads have work done on the core's thread.

use std::sync::{Arc, mpsc};

use super::Core;

pub(super) type Task = Box<dyn FnOnce(&mut Core) + Send>;

/// The channel has no limit of its own. It is bounded because each sender waits for its last task, or has few in
/// flight.
#[derive(Clone)]
pub(crate) struct Mailbox {
    tasks: mpsc::Sender<Task>,
    waker: Arc<mio::Waker>,
    /// If this is given, tasks are dropped once that leadership is over.
    leadership: Option<u64>,
}

impl Mailbox {
    pub(super) fn new(tasks: mpsc::Sender<Task>, waker: mio::Waker) -> Self {
        Self { tasks, waker: Arc::new(waker), leadership: None }
    }

    /// A mailbox whose tasks run only for as long as this leadership lasts.
    pub(crate) fn during(&self, leadership: u64) -> Self {
        Self { leadership: Some(leadership), ..self.clone() }
    }

    pub(crate) fn leadership(&self) -> Option<u64> {
        self.leadership
    }

    pub(crate) fn tell(&self, task: impl FnOnce(&mut Core) + Send + 'static) {
        let leadership = self.leadership;
        let checked = move |core: &mut Core| {
            if leadership.is_none() || core.leadership() == leadership {
                task(core);
            }
        };
        if self.tasks.send(Box::new(checked)).is_ok() {
            _ = self.waker.wake();
        }
    }
}
