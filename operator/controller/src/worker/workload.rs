//! The loop that keeps a broker's Kubernetes objects.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use weir_api::{Broker, Key};

use super::{
    Wake, Worker,
    pass::{PassState, WorkloadPass},
    rate_limit::Backoff,
};
use crate::{
    context::lock,
    status::{Problem, Workload},
};

/// How often a broker looks again while it waits for its replicas, or for another's upgrade. No watch reports either.
const POLL: Duration = Duration::from_millis(500);
/// Keeps a fight with another controller over one object from becoming a flood.
pub const PASS_GAP: Duration = Duration::from_millis(100);

/// A Broker's uid and generation.
pub type Version = (Option<String>, Option<i64>);

/// The outcome of the last pass.
#[derive(Clone, PartialEq, Eq)]
pub struct Applied {
    of: Version,
    outcome: Result<Progress, Problem>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Progress {
    Current,
    Changing(Problem),
    AwaitingUpgrade(Key),
    /// The Broker is paused or faulty, so its objects were left as they are.
    Held,
}

/// Whether the objects match the current version of the Broker.
pub fn state(worker: &Worker) -> Workload {
    let (cache, key) = (worker.context.cache(), &worker.key);
    let Some(broker) = cache.resources.live::<Broker>(&key.namespace, &key.name) else { return Workload::Pending };
    let applied = lock(&worker.applied).clone().filter(|applied| applied.of == version(broker) && !broker.is_paused());
    match applied.map(|applied| applied.outcome) {
        None | Some(Ok(Progress::Held)) => Workload::Pending,
        Some(Err(problem)) => Workload::Failed(problem),
        Some(Ok(Progress::AwaitingUpgrade(other))) => Workload::AwaitingUpgrade(other),
        Some(Ok(Progress::Changing(why))) => Workload::Changing(why),
        Some(Ok(Progress::Current)) => Workload::Current,
    }
}

pub fn version(broker: &Broker) -> Version {
    (broker.metadata.uid.clone(), broker.metadata.generation)
}

pub async fn run(worker: &Worker) {
    let (mut state, mut backoff) = (PassState::default(), Backoff::default());
    loop {
        let broker = worker.context.cache().resources.live::<Broker>(&worker.key.namespace, &worker.key.name).cloned();
        let mut retry = None;
        if let Some((valid, broker)) = broker.and_then(|broker| Some((worker.is_valid(&broker)?, broker))) {
            let outcome = WorkloadPass { worker, broker: &broker, valid, state: &mut state }.all().await;
            match &outcome {
                Ok(Progress::Current | Progress::Held) => backoff = Backoff::default(),
                Ok(Progress::Changing(_) | Progress::AwaitingUpgrade(_)) => {
                    backoff = Backoff::default();
                    retry = Some(POLL);
                }
                Err(problem) => {
                    tracing::warn!("Broker {}: {}", worker.key, problem.message);
                    retry = Some(backoff.fail());
                }
            }
            let applied = Applied { of: version(&broker), outcome };
            if lock(&worker.applied).replace(applied.clone()) != Some(applied) {
                // The members' roles in the status should be no older than the progress beside them.
                lock(&worker.due).contact |= state.has_several_pods;
                worker.wake(Wake::Statuses);
            }
        }
        sleep(PASS_GAP).await;
        _ = timeout(retry.unwrap_or(Duration::MAX), worker.workload_woken.notified()).await;
    }
}
