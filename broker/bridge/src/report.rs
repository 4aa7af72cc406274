//! A bridge's status, and the Events for its changes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weir_client::WarningThrottle;
use weir_config::status::{BridgeMode, BridgeState, BridgeStatus};
use weir_config::{QualityOfService, ResourceId};

use crate::LocalBroker;
use crate::plan::Plan;

#[derive(Clone)]
pub(crate) struct SharedStatus(Arc<Mutex<BridgeStatus>>);

impl SharedStatus {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, BridgeStatus> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Report {
    id: ResourceId,
    local_broker: Arc<dyn LocalBroker>,
    status: SharedStatus,
    running: bool,
    warnings: WarningThrottle,
    /// The last Event said that the bridge runs.
    announced: bool,
}

impl Report {
    pub(crate) fn new(id: ResourceId, local_broker: Arc<dyn LocalBroker>, status: SharedStatus) -> Self {
        Self { id, local_broker, status, running: false, warnings: WarningThrottle::default(), announced: false }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.running
    }

    pub(crate) fn planned(&mut self, plan: Option<&Plan>) {
        let mut status = self.status.lock();
        if status.effective_quality_of_service != plan.map(|plan| plan.quality) {
            (self.running, self.announced) = (false, false);
        }
        status.effective_quality_of_service = plan.map(|plan| plan.quality);
        status.effective_mode = plan.map(|plan| plan.mode);
        status.degraded = plan.is_some_and(|plan| plan.degraded.is_some());
    }

    pub(crate) fn forwarded(&self, count: u64) {
        self.status.lock().forwarded += count;
    }

    pub(crate) fn set_lag(&self, count: usize) {
        self.status.lock().lag = count as u64;
    }

    pub(crate) fn connecting(&mut self) {
        self.set(BridgeState::Connecting, "Connecting", "");
    }

    pub(crate) fn running(&mut self, plan: &Plan) {
        self.set_running(plan.quality, plan.degraded.as_deref(), plan.condition());
    }

    /// `degraded` says why the relay's quality is below the one that was asked for.
    pub(crate) fn relaying(&mut self, quality: QualityOfService, mode: BridgeMode, degraded: Option<&str>) {
        {
            let mut status = self.status.lock();
            (status.effective_quality_of_service, status.effective_mode) = (Some(quality), Some(mode));
            status.degraded = degraded.is_some();
        }
        self.set_running(quality, degraded, "");
    }

    fn set_running(&mut self, quality: QualityOfService, degraded: Option<&str>, condition: &str) {
        if self.running {
            return;
        }
        match degraded {
            Some(why) => self.set(BridgeState::Running, "QualityDegraded", why),
            None => self.set(BridgeState::Running, "Forwarding", condition),
        }
        if !std::mem::replace(&mut self.announced, true) {
            match degraded {
                Some(why) => self.local_broker.notify(&self.id, true, "QualityDegraded", why.into()),
                None => self.local_broker.notify(&self.id, false, "Forwarding", format!("forwarding as {quality:?}")),
            }
        }
    }

    pub(crate) fn stopped(&mut self) {
        if self.status.lock().state != BridgeState::Stopped {
            self.local_broker.notify(&self.id, false, "Stopped", "stopped, since started is false".into());
        }
        self.set(BridgeState::Stopped, "Stopped", "started is false");
    }

    pub(crate) fn set_failing(&mut self, state: BridgeState, reason: &'static str, message: &str) {
        self.set(state, reason, message);
        if self.warn(reason, message) {
            self.announced = false;
        }
    }

    /// Gives a warning Event unless there was one for this reason lately, and says whether it did.
    pub(crate) fn warn(&mut self, reason: &'static str, message: &str) -> bool {
        let fresh = self.warnings.admit(reason);
        if fresh {
            self.local_broker.notify(&self.id, true, reason, message.into());
        }
        fresh
    }

    /// Warns of lost messages. Unlike other warnings this one is never throttled, so that the counts add up.
    pub(crate) fn lost(&self, count: usize, cause: &str) {
        if count > 0 {
            let message = format!("{count} messages may have been lost, as AtMostOnce allows: {cause}");
            self.local_broker.notify(&self.id, true, "MessagesLost", message);
        }
    }

    fn set(&mut self, state: BridgeState, reason: &'static str, message: &str) {
        self.running = state == BridgeState::Running;
        let mut status = self.status.lock();
        (status.state, status.reason, status.message) = (state, reason.into(), message.into());
    }
}
