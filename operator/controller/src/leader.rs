//! Leader election. A leader that cannot be sure of its Lease ends its process, so two never configure one broker.

use std::time::Duration;

use anyhow::anyhow;
use kube::Client;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::time::{Instant, sleep, timeout};

use crate::options::Options;

const LEASE_SECONDS: u64 = 15;
/// The Lease is renewed when this much of its duration is left, which is enough for two requests to time out.
const GRACE_SECONDS: u64 = 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
/// A `LeaseManager` sleeps until the Lease expires. A candidate therefore makes a new one this often, to notice when
/// the leader resigns.
const CANDIDATE_PERIOD: Duration = Duration::from_secs(2);

pub struct Election {
    client: Client,
    options: Options,
    won: Option<LeaseManager>,
}

impl Election {
    pub fn new(mut configuration: kube::Config, options: &Options) -> kube::Result<Self> {
        configuration.connect_timeout = Some(REQUEST_TIMEOUT);
        configuration.read_timeout = Some(REQUEST_TIMEOUT);
        configuration.write_timeout = Some(REQUEST_TIMEOUT);
        configuration.default_retry = false;
        Ok(Self { client: configuration.try_into()?, options: options.clone(), won: None })
    }

    pub async fn win(&mut self) {
        while self.won.is_none() {
            if let Err(error) = self.campaign().await {
                tracing::warn!("cannot stand for leader: {error}");
                sleep(CANDIDATE_PERIOD).await;
            }
        }
    }

    async fn campaign(&mut self) -> kube_lease_manager::Result<()> {
        let manager = LeaseManagerBuilder::new(self.client.clone(), &self.options.lease)
            .with_namespace(&self.options.namespace)
            .with_identity(&self.options.identity)
            .with_duration(LEASE_SECONDS)
            .with_grace(GRACE_SECONDS)
            .build()
            .await?;
        if timeout(CANDIDATE_PERIOD, manager.changed()).await.unwrap_or(Ok(false))? {
            self.won = Some(manager);
        }
        Ok(())
    }

    /// Renews the Lease, and returns once it is or may be lost.
    pub async fn hold(&self) -> anyhow::Error {
        let Some(manager) = &self.won else { return anyhow!("this replica is not the leader") };
        let mut last_failure: Option<Instant> = None;
        loop {
            let Err(error) = manager.changed().await else { return anyhow!("another replica took the Lease") };
            if last_failure.is_some_and(|at| at.elapsed().as_secs() < LEASE_SECONDS) {
                return anyhow!("cannot renew the Lease: {error}");
            }
            tracing::warn!("cannot renew the Lease, and will try once more: {error}");
            last_failure = Some(Instant::now());
            sleep(Duration::from_millis(500)).await;
        }
    }

    pub async fn resign(&self) {
        if let Some(manager) = &self.won
            && let Err(error) = manager.release().await
        {
            tracing::warn!("cannot release the Lease, so the next leader waits for it to expire: {error}");
        }
    }
}
