//! A bridge with an end at a JMS provider. Its relay does the work, and the broker only shows how that goes.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use weir_config::QualityOfService;
use weir_config::status::{BridgeMode, BridgeState};

use crate::task::BridgeTask;

const POLL: Duration = Duration::from_millis(250);
/// A relay's pod may have to pull its images first.
const START_GRACE: Duration = Duration::from_secs(30);

impl BridgeTask {
    /// Never returns.
    pub(crate) async fn follow_relay(&mut self) {
        let mut absent_from = Instant::now() + START_GRACE;
        let earlier = self.local_broker.relay_report(self.bridge.id.uid.clone()).await;
        let mut counted = earlier.map_or(0, |relay| relay.forwarded);
        let mode = if self.bridge.async_enabled { BridgeMode::Asynchronous } else { BridgeMode::Synchronous };
        self.report.connecting();
        loop {
            sleep(POLL).await;
            let Some(relay) = self.local_broker.relay_report(self.bridge.id.uid.clone()).await else {
                if Instant::now() >= absent_from {
                    let name = &self.bridge.id.name;
                    let message =
                        format!("its relay does not report; see the Deployment {name}-relay, or the log of `weir run`");
                    self.report.set_failing(BridgeState::Retrying, "RelayAbsent", &message);
                }
                continue;
            };
            absent_from = Instant::now();
            // A relay that has started again counts from zero.
            let before = std::mem::replace(&mut counted, relay.forwarded);
            self.report.forwarded(relay.forwarded.checked_sub(before).unwrap_or(relay.forwarded));
            self.report.set_lag(relay.lag as usize);
            match relay.state {
                (BridgeState::Running, "QualityDegraded") => {
                    self.report.relaying(QualityOfService::DuplicateOkay, mode, Some(&relay.message));
                }
                (BridgeState::Running, _) => self.report.relaying(self.bridge.quality_of_service, mode, None),
                (BridgeState::Connecting, _) => self.report.connecting(),
                (state, reason) => self.report.set_failing(state, reason, &relay.message),
            }
        }
    }
}
