//! What every task shares.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use kube::Client;
use tokio::sync::Semaphore;

use crate::{
    cache::Cache,
    events::Events,
    metrics::Metrics,
    options::Options,
    worker::{Throttle, Workers},
};

/// The most writes in flight: enough to keep an API server busy, and few enough to stay within one client's fair share.
const WRITES_IN_FLIGHT_MAX: usize = 16;
const FIGURE_WRITES_PER_SECOND: u32 = 20;
const API_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Context {
    pub client: Client,
    pub options: Options,
    pub metrics: Metrics,
    pub events: Events,
    pub workers: Workers,
    pub write_slots: Semaphore,
    /// Paces the status writes in which only figures change.
    pub figure_writes: Throttle,
    /// Held while deciding to restart a broker for an upgrade of the operator.
    pub upgrade_turn: tokio::sync::Mutex<()>,
    cache: Mutex<Cache>,
}

impl Context {
    pub fn new(client: Client, options: Options) -> Arc<Self> {
        let metrics = Metrics::new();
        Arc::new(Self {
            events: Events::start(client.clone(), options.identity.clone(), metrics.events_dropped.clone()),
            client,
            options,
            metrics,
            workers: Workers::default(),
            write_slots: Semaphore::new(WRITES_IN_FLIGHT_MAX),
            figure_writes: Throttle::per_second(FIGURE_WRITES_PER_SECOND),
            upgrade_turn: tokio::sync::Mutex::default(),
            cache: Mutex::default(),
        })
    }

    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        lock(&self.cache)
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("the API server cannot be reached: {}", root_cause(.0))]
    Unreachable(Box<kube::Error>),
    #[error("the API server did not answer in time")]
    TimedOut,
}

impl ApiError {
    /// Whether the object changed or went away first. A watch event follows, so there is nothing to retry.
    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Refused(status) if matches!(status.code, 404 | 409))
    }

    /// Whether the failure is likely to be temporary, because the API server gave no verdict on the object itself.
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::Refused(status) if status.code < 500 && !matches!(status.code, 401 | 429))
    }
}

/// The innermost cause of an error. The Kubernetes client's own errors say little more than "connect".
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Makes a request to the API server, with a time limit.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match tokio::time::timeout(API_TIMEOUT, request).await {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(kube::Error::Api(status))) => Err(ApiError::Refused(status)),
        Ok(Err(error)) => Err(ApiError::Unreachable(Box::new(error))),
        Err(_) => Err(ApiError::TimedOut),
    }
}
