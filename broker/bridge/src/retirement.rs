//! What a bridge leaves at a source that it will not read again.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use weir_client::Error;
use weir_config::{DestinationKind, QualityOfService};

use crate::plan::is_move;
use crate::run::{Run, STOP_TIMEOUT, connect};
use crate::source::{Source, reading};

/// The Bridge is gone, so nobody would see it trying for ever.
const ATTEMPTS: u32 = 3;
const ATTEMPT_PAUSE: Duration = Duration::from_secs(1);

impl Run {
    /// Settles or frees what the bridge had in doubt at a queue, so that other consumers can have it. What is in doubt
    /// in a subscription concerns nobody else, and stays for the bridge's return.
    pub(crate) async fn leave_queue(&mut self) {
        let bridge = &self.bridge;
        let numbered = bridge.quality_of_service == QualityOfService::ExactlyOnce && !is_move(bridge);
        if bridge.source.kind != DestinationKind::Queue {
            return;
        }
        if numbered && !matches!(timeout(STOP_TIMEOUT, self.attach()).await, Ok(Ok(_))) {
            self.close().await;
            if self.bridge.source.remote.is_some() {
                let _ = timeout(STOP_TIMEOUT, self.free_remote()).await;
            }
        }
        self.close().await;
        if self.bridge.source.remote.is_none() {
            self.home.release(&self.identity);
        }
    }

    /// Destroys the durable subscription with its messages.
    pub(crate) async fn unsubscribe(&mut self) {
        let reading = reading(&self.bridge);
        for attempt in (1..=ATTEMPTS).filter(|_| reading.is_subscription()) {
            let unsubscribe = async {
                let client = connect(&*self.home, &self.bridge, &self.bridge.source, &self.identity).await?;
                client.unsubscribe(&reading.name()).await
            };
            match unsubscribe.await {
                Ok(()) => return,
                Err(error) if attempt == ATTEMPTS => self.report_subscription_left(&format!("source: {error}")),
                Err(_) => sleep(ATTEMPT_PAUSE).await,
            }
        }
    }

    pub(crate) fn report_subscription_left(&self, why: &str) {
        let (address, identity) = (&self.bridge.source.address, &self.identity);
        let message = format!("the subscription of client {identity} to {address} stays and keeps messages: {why}");
        self.home.notify(&self.bridge.id, true, "SubscriptionLeft", message);
    }

    async fn free_remote(&mut self) -> Result<(), Error> {
        let client = connect(&*self.home, &self.bridge, &self.bridge.source, &self.identity).await?;
        let source = self.source.insert(Source::new(client, &self.bridge));
        source.attach(&self.bridge, &self.home, &self.identity, None).await
    }
}
