//! A listener's status, and the Events for its changes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weir_client::WarningThrottle;
use weir_config::status::{ListenerState, ListenerStatus};

use crate::LocalBroker;

#[derive(Default)]
pub(crate) struct SharedStatus {
    pub status: ListenerStatus,
    /// The uid of the factory whose connection the listener holds.
    pub factory: Option<String>,
    warnings: WarningThrottle,
    /// The last Event said that the listener runs.
    announced: bool,
}

#[derive(Clone)]
pub(crate) struct Report {
    local_broker: Arc<dyn LocalBroker>,
    shared: Arc<Mutex<SharedStatus>>,
}

impl Report {
    pub(crate) fn new(local_broker: Arc<dyn LocalBroker>) -> Self {
        Self { local_broker, shared: Arc::default() }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, SharedStatus> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether the state or the reason has changed.
    pub(crate) fn set(&self, state: ListenerState, reason: &str, message: &str) -> bool {
        let status = &mut self.lock().status;
        let changed = status.state != state || status.reason != reason;
        (status.state, status.reason, status.message) = (state, reason.into(), message.into());
        changed
    }

    pub(crate) fn running(&self) {
        self.set(ListenerState::Running, "Delivering", "");
        if !std::mem::replace(&mut self.lock().announced, true) {
            self.notify(false, "Delivering", "delivering messages to its endpoint");
        }
    }

    /// Enters a state that lasts until the listener is edited. Such a change is rare, so its Event is not throttled.
    pub(crate) fn ended(&self, state: ListenerState, reason: &'static str, message: &str) {
        if self.set(state, reason, message) {
            self.lock().announced = false;
            self.notify(state == ListenerState::Halted, reason, message);
        }
    }

    pub(crate) fn set_failing(&self, state: ListenerState, reason: &'static str, message: &str) {
        self.set(state, reason, message);
        if self.warn(reason, message) {
            self.lock().announced = false;
        }
    }

    /// Gives a warning Event unless there was one for this reason lately, and says whether it did.
    pub(crate) fn warn(&self, reason: &'static str, message: &str) -> bool {
        let fresh = self.lock().warnings.admit(reason);
        if fresh {
            self.notify(true, reason, message);
        }
        fresh
    }

    fn notify(&self, warning: bool, reason: &'static str, message: &str) {
        let id = self.lock().status.id.clone();
        self.local_broker.notify(&id, warning, reason, message.into());
    }
}
